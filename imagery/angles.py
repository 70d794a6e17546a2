"""Headings and coordinates as people write them."""

import re
from functools import cache
from typing import TYPE_CHECKING

from geo.imagery.delimited import parse_decimal
from geo.imagery.photo import Position

if TYPE_CHECKING:
    from pyproj import Proj

_POINTS = "n nne ne ene e ese se sse s ssw sw wsw w wnw nw nnw"
_COMPASS_DEG = {name: 22.5 * step for step, name in enumerate(_POINTS.split())}
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_SEXAGESIMAL = re.compile(
    rf"([nsew+\-\u2212]?) ?{_NUMBER}(?:[°º:d ]+(?:{_NUMBER}(?:['\u2032’: ]+(?:{_NUMBER})?)?)?)?"
    r"['\"\u2033\u201d ]*([nsew]?)"
)
_BANDS = "CDEFGHJKLMNPQRSTUVWX"


def compass_deg(text: str) -> float | None:
    """The bearing that `N`, `north` or `South-West` names, or None."""
    letters = re.sub(r"(?<=n)orth|(?<=e)ast|(?<=s)outh|(?<=w)est|[-_ ]", "", text.lower())
    return _COMPASS_DEG.get(letters)


def parse_degrees(text: str, hemispheres: str = "") -> float | None:
    """Read `-3.5`, `3,5° W` or `3°30'0"W`; `hemispheres` is `ns`, `ew` or empty."""
    if (plain := parse_decimal(text)) is not None:
        return plain
    match = _SEXAGESIMAL.fullmatch(text.lower()) if len(text) < 60 else None
    if match is None:
        return None
    before, *numbers, after = match.groups("")
    degrees, minutes, seconds = (parse_decimal(number) or 0.0 for number in numbers)
    sign = before + after
    if sign not in ("", "+", "-", "\u2212", *hemispheres) or max(minutes, seconds) > 60:
        return None
    if minutes and not degrees.is_integer():
        return None  # Two coordinates in one cell.
    value = degrees + minutes / 60 + seconds / 3600
    return -value if sign in ("-", "\u2212", "s", "w") else value


def from_utm(east_m: float, north_m: float, zone: str) -> Position | None:
    """The position of UTM coordinates in a zone such as `10S` or `33 south`; None if invalid.

    A letter is a latitude band, so `S` is north of the equator. But where the northing
    cannot lie in band S, the writer meant the southern hemisphere.
    """
    match = re.fullmatch(rf"(\d\d?) ?([{_BANDS}]|NORTH|SOUTH)", zone.upper())
    if match is None or not 1 <= int(match[1]) <= 60:
        return None
    if not (0 < east_m < 1e6 and 0 <= north_m <= 1e7):
        return None
    band = match[2]
    south = band == "SOUTH" or band < "N" or (band == "S" and not 3.5e6 < north_m < 4.47e6)
    lon, lat = _projection(int(match[1]), south)(east_m, north_m, inverse=True)
    return Position(lat, lon)


@cache
def _projection(zone: int, south: bool) -> Proj:
    from pyproj import Proj

    return Proj(f"EPSG:{(32700 if south else 32600) + zone}")
