"""The counties of the United States, from the Census Bureau's 2017 outlines.

The outlines are simplified and lie on a grid of about 300 × 95 m, so a position that near a
border may fall on the wrong side. `scripts/make_counties.py` makes the data file.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources

import numpy as np

from geo.imagery.photo import Position
from geo.imagery.regions import Region, regions_at, repaired

EDITION = "US Census 2017"


@dataclass(frozen=True)
class County(Region):
    """A county, whose `id` is its five-digit FIPS code."""

    state: str


@cache
def read_counties() -> tuple[County, ...]:
    """All counties, in the order of their ids."""
    import shapely

    source = resources.files("geo.imagery") / "data" / "counties.npz"
    with source.open("rb") as file, np.load(file) as data:
        points = data["steps"].cumsum(axis=1).T.copy() * data["scale"] + data["translate"]
        offsets = [
            np.r_[0, data[f"{part}_sizes"].cumsum()] for part in ("ring", "polygon", "county")
        ]
        outlines = shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, points, offsets)
        broken = ~shapely.is_valid(outlines)  # Simplifying has collapsed some small rings.
        outlines[broken] = repaired(outlines[broken])
        ids, names, states = (data[key].tolist() for key in ("ids", "names", "states"))
        return tuple(map(County, ids, names, outlines, states, strict=True))


def counties_at(positions: Sequence[Position]) -> list[County | None]:
    """The county in which each position lies, if any."""
    counties = read_counties()
    return [None if row is None else counties[row] for row in regions_at(counties, positions)]
