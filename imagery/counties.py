"""The counties of the United States, from the Census Bureau's 2017 outlines.

The outlines are simplified and lie on a grid of about 300 × 95 m, so a position that near a
border may fall on the wrong side. `scripts/make_counties.py` makes the data file.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

import numpy as np

from geo.imagery.photo import Position

EDITION = "US Census 2017"


@dataclass(frozen=True)
class County:
    """A county. Names repeat, so `id`, the five-digit FIPS code, is the key.

    `outline` is a Shapely MultiPolygon of longitudes and latitudes.
    """

    id: str
    name: str
    state: str
    outline: Any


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
        labels = (data[key].tolist() for key in ("ids", "names", "states"))
        return tuple(County(*fields) for fields in zip(*labels, outlines, strict=True))


def counties_at(positions: Sequence[Position]) -> list[County | None]:
    """The county in which each position lies, if any."""
    import shapely

    counties = read_counties()
    points = shapely.points(np.array([(p.lon, p.lat) for p in positions], float).reshape(-1, 2))
    hits = shapely.STRtree(points).query([c.outline for c in counties], predicate="intersects")
    found = {point: counties[county] for county, point in hits.T.tolist()}
    return [found.get(index) for index in range(len(positions))]
