"""The area to collect in, and the boxes that it is searched by."""

import difflib
import math
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from geo.imagery.counties import read_counties
from geo.imagery.errors import UsageError
from geo.imagery.regions import read_regions

Outline = Any
"""A Shapely shape in longitudes from -180 to 180 and latitudes."""

_METRES_PER_DEGREE = 111_320
_POSTAL_CODES = (  # In the order of the states' FIPS codes, from 01; dashes are unused codes.
    "AL AK - AZ AR CA - CO CT DE DC FL GA - HI ID IL IN IA KS KY LA ME MD MA MI MN MS MO MT NE NV "
    "NH NJ NM NY NC ND OH OK OR PA - RI SC SD TN TX UT VT VA - WA WV WI WY"
)
_STATE_FIPS = {code: f"{n:02}" for n, code in enumerate(_POSTAL_CODES.split(), 1) if code != "-"}
_COUNTY_KINDS = (" county", " parish", " borough", " census area")


class Box(NamedTuple):
    """Edges in degrees. As text it is the `bbox` that the services take."""

    west: float
    south: float
    east: float
    north: float

    def __str__(self) -> str:
        return ",".join(f"{edge:.7f}" for edge in self)

    @property
    def side_m(self) -> float:
        """The length of the longer side."""
        return max(self._sides_m())

    def split(self) -> list[Box]:
        """The four quarters, or the two halves of a box that is long and narrow."""
        width_m, height_m = self._sides_m()
        lons = _cut(self.west, self.east, 2 if 2 * width_m > height_m else 1)
        lats = _cut(self.south, self.north, 2 if 2 * height_m > width_m else 1)
        return [Box(west, south, east, north) for west, east in lons for south, north in lats]

    def touches(self, outline: Outline) -> bool:
        return bool(shapely.intersects(outline, shapely.box(*self)))

    def _sides_m(self) -> tuple[float, float]:
        shrink = math.cos(math.radians((self.south + self.north) / 2))
        width, height = (self.east - self.west) * shrink, self.north - self.south
        return width * _METRES_PER_DEGREE, height * _METRES_PER_DEGREE


def find_area(
    bbox: Sequence[float] | None, regions: Path | None, state: str | None, county: str | None
) -> Outline:
    """The outline of a box, of all regions in a file, or of a US state or county.

    Raises:
        UsageError: not exactly one area is given, or it is invalid, unknown or ambiguous.
    """
    if (bbox is not None) + (regions is not None) + bool(state or county) != 1:
        raise UsageError("Give one area: --bbox W,S,E,N, --regions FILE, or --state or --county.")
    if bbox is not None:
        outline = _box_outline(bbox)
    elif regions is not None:
        outline = shapely.union_all([region.outline for region in read_regions(regions)])
    else:
        outline = _us_outline(state, county)
    world = shapely.box(-180, -90, 180, 90)
    turned = (shapely.transform(outline, lambda xy, t=t: xy + t) for t in ((-360, 0), (360, 0)))
    parts = shapely.get_parts(shapely.intersection([outline, *turned], world))
    outline = shapely.union_all(parts[shapely.area(parts) > 0])
    if outline.is_empty:
        raise UsageError("The area is empty.")
    shapely.prepare(outline)
    return outline


def cover(outline: Outline, max_side_deg: float, box: Box | None = None) -> Iterator[Box]:
    """Boxes of at most this side that together hold the outline."""
    box = box or Box(*outline.bounds)
    if not box.touches(outline):
        return
    width, height = box.east - box.west, box.north - box.south
    tiles = math.ceil(max(width, height) / max_side_deg - 1e-9)
    if tiles <= 1:
        yield box
        return
    step = max(width, height) * (tiles // 2) / tiles
    if width > height:
        halves = box._replace(east=box.west + step), box._replace(west=box.west + step)
    else:
        halves = box._replace(north=box.south + step), box._replace(south=box.south + step)
    for half in halves:
        yield from cover(outline, max_side_deg, half)


def _cut(low: float, high: float, parts: int) -> list[tuple[float, float]]:
    return [(low, high)] if parts == 1 else [(low, (low + high) / 2), ((low + high) / 2, high)]


def _box_outline(bbox: Sequence[float]) -> Outline:
    if len(bbox) != 4 or not all(map(math.isfinite, bbox)):
        raise UsageError("A box is four numbers: west,south,east,north, like 4.8,45.7,4.9,45.8.")
    west, south, east, north = bbox
    if max(abs(south), abs(north)) > 90 or max(abs(west), abs(east)) > 180:
        raise UsageError("The box is out of range. Longitude comes first: west,south,east,north.")
    # West lies beyond east in a box across longitude 180; one round half the globe is a slip.
    if south >= north or west == east or 0 < west - east < 180:
        raise UsageError("The box is empty. Give its edges as west,south,east,north.")
    return shapely.box(west, south, east if west < east else east + 360, north)


def _us_outline(state: str | None, county: str | None) -> Outline:
    if county and not state and "," in county:
        county, _, state = county.rpartition(",")
    counties = list(read_counties())
    if state:
        fips = _STATE_FIPS.get(state.strip().upper())
        found = [c for c in counties if _fold(c.state) == _fold(state) or c.id[:2] == fips]
        if not found:
            raise _unknown("US state", state, {c.state for c in counties})
        counties = found
    if county:
        name = _fold(county)
        names = (name, *map(name.removesuffix, _COUNTY_KINDS))
        found = [c for c in counties if _fold(c.name) in names or c.id == name]
        if not found:
            kind = f"county of {counties[0].state}" if state else "US county"
            raise _unknown(kind, county, {c.name for c in counties})
        if len(found) > 1:
            choices = "; ".join(f"{c.state} {c.id}" for c in found)
            raise UsageError(
                f"{len(found)} counties are called {found[0].name}. "
                f"Add --state, or give the FIPS code as --county: {choices}."
            )
        counties = found
    # Simplifying has left some outlines with crossed or collapsed rings.
    outlines = [c.outline for c in counties]
    return shapely.union_all(shapely.make_valid(outlines, method="structure", keep_collapsed=False))


def _fold(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return " ".join(plain.replace(".", " ").replace("saint ", "st ").split())


def _unknown(kind: str, name: str, known: set[str]) -> UsageError:
    near = difflib.get_close_matches(name.strip().title(), sorted(known))
    guess = f" Did you mean {' or '.join(near)}?" if near else ""
    return UsageError(f"No {kind} is called {name.strip()!r}.{guess}")
