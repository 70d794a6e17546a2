"""What the names of files say about position and heading."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from geo.imagery.angles import compass_deg, from_utm
from geo.imagery.delimited import parse_decimal
from geo.imagery.errors import NoPositionError
from geo.imagery.photo import Photo, Position
from geo.imagery.times import parse_timestamp

MAX_VIEWS = 12

_DEGREES = r"([-+]?\d{1,3}\.\d+)"
_COORDINATES = re.compile(
    rf"(?:lat_?)?{_DEGREES}, ?(?:(?:long?|lng)_?)?{_DEGREES}(?:[_ ](.*))?", re.IGNORECASE
)


def read_name(path: Path) -> Photo:
    """Read a name like `39.74,-104.99_N.png`, `lat_39.74,long_-104.99_N.png` or `@...@.jpg`.

    The heading after the coordinates is left to `headings_after_coordinates`.

    Raises:
        NoPositionError: the name holds degrees that are out of range.
    """
    match = _COORDINATES.fullmatch(path.stem)
    if match is None:
        return read_at_name(path)
    lat, lon = float(match[1]), float(match[2])
    if abs(lat) > 90 or abs(lon) > 180:
        raise NoPositionError("its name is out of range; are latitude and longitude swapped?")
    return Photo(path, Position(lat, lon))


def headings_after_coordinates(names: Iterable[str]) -> dict[str, float]:
    """The headings in one folder's names like `39.74,-104.99_N.png`.

    A number may only count the photos, so those of one position must go evenly round the circle.
    """
    headings = {}
    numbered: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name in names:
        if (match := _COORDINATES.fullmatch(name.rpartition(".")[0])) and match[3]:
            if (point := compass_deg(match[3].strip())) is not None:
                headings[name] = point
            else:
                numbered[match[1], match[2]][name] = match[3]
    for views in numbered.values():
        headings.update(zip(views, named_headings(list(views.values())) or (), strict=False))
    return headings


def read_at_name(path: Path) -> Photo:
    """Read a name like `@east@north@zone@band@lat@lon@id@tile@heading@...@.jpg`.

    This is the naming of the VPR data sets (Berton et al., CVPR 2022). Any other name gives
    a photo of which nothing is known.
    """
    if not path.name.startswith("@"):
        return Photo(path)
    fields = path.stem.split("@") + [""] * 13
    east_m, north_m, lat, lon, heading = (parse_decimal(fields[i]) for i in (1, 2, 5, 6, 9))
    position = None
    if lat is not None and lon is not None and abs(lat) <= 90 and abs(lon) <= 180:
        position = Position(lat, lon)
    elif east_m is not None and north_m is not None and max(abs(east_m), abs(north_m)) <= 1e8:
        position = from_utm(east_m, north_m, fields[3] + fields[4])
        position = position or Position(east_m=east_m, north_m=north_m)
    heading_deg = None if heading is None else heading % 360
    return Photo(path, position, heading_deg, time=parse_timestamp(fields[13]))


def named_headings(stems: Sequence[str]) -> list[float] | None:
    """The headings of one folder's photos, if all are named for one.

    They are points of the compass, or numbers spaced evenly round the circle, perhaps after a
    shared prefix such as `view_`.
    """
    if not 0 < len(stems) <= MAX_VIEWS:
        return None
    headings = _headings(stems)
    if headings is None and len(stems) > 1:
        for separator in re.finditer(r"[-_ ]", stems[0]):
            prefix = stems[0][: separator.end()]
            if headings is None and all(stem.startswith(prefix) for stem in stems):
                headings = _headings([stem.removeprefix(prefix) for stem in stems])
    return headings


def _headings(words: Sequence[str]) -> list[float] | None:
    points = [point for word in words if (point := compass_deg(word)) is not None]
    if len(points) == len(words):
        return points
    numbers = [n % 360 for w in words if (n := parse_decimal(w)) is not None and 0 <= n <= 360]
    if len(numbers) != len(words) or len(numbers) < 2:
        return None
    step = 360 / len(numbers)
    even = all(abs(n - min(numbers) - i * step) < 1 for i, n in enumerate(sorted(numbers)))
    return numbers if even else None
