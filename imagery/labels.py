"""Which region each place belongs to, with no effort from the user."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.imagery.counties import EDITION, counties_at, read_counties
from geo.imagery.errors import GeoError
from geo.imagery.photo import Place, Position
from geo.imagery.regions import Region, read_regions, regions_at

THIN_PLACES = 10
"""A region with fewer places than this is too thin to learn."""

_MAX_CELLS = 64
_NAMED_IN_NOTES = 8


@dataclass(frozen=True)
class Labels:
    """The regions that hold places, and each place's region by its number there, or -1.

    `source` says where the regions came from. `outline` is None for a region with no position on
    the globe. With `by_column`, a place's `region` value counts before any outline.
    """

    source: str
    regions: list[Region]
    of_place: NDArray[np.intp]
    by_column: bool = False

    def find(self, places: Sequence[Place]) -> NDArray[np.intp]:
        """The regions of other places, such as queries."""
        return find_regions(self.regions, places, self.by_column)

    def notes(self, places: Sequence[Place]) -> list[str]:
        """What the user should know: the source, places outside all regions, and thin regions."""
        notes = [f"Regions: {len(self.regions):,}, from {self.source}."]
        if outside := [places[row].name for row in np.flatnonzero(self.of_place < 0).tolist()]:
            notes.append(f"In no region, so left out: {_some(outside, 'place')}.")
        counts = np.bincount(self.of_place[self.of_place >= 0])
        if thin := [self.regions[row].name for row in np.flatnonzero(counts < THIN_PLACES)]:
            notes.append(
                f"Too thin to learn well, with under {THIN_PLACES} places: {_some(thin, 'region')}."
            )
        return notes


def label_places(places: Sequence[Place], file: Path | None = None) -> Labels:
    """Label by the `file`, else the `region` column, else US counties, else balanced cells.

    Raises:
        GeoError: the places cannot be put into two or more regions.
    """
    if file is not None:
        labels = _by_outlines(file.name, read_regions(file), places)
        if not labels.regions:
            raise GeoError(f"No indexed place lies in a region of {file}.")
    elif len({_key(_column(place)) for place in places} - {""}) > 1:
        labels = _by_column(places)
    else:
        labels = _by_outlines(f"the county outlines of the {EDITION}", read_counties(), places)
        if (labels.of_place >= 0).mean() < 0.5:
            return _by_cells(places, "most places lie outside the US counties")
    if len(labels.regions) < 2:
        return _by_cells(places, f"all places lie in {labels.regions[0].name}")
    return labels


def find_regions(
    regions: Sequence[Region], places: Sequence[Place], by_column: bool
) -> NDArray[np.intp]:
    """The number of each place's region, or -1."""
    found = regions_at(regions, [place.position or Position() for place in places])
    if by_column:
        rows = {_key(region.id): row for row, region in enumerate(regions)}
        names = (_key(_column(place)) for place in places)
        found = [rows.get(name) if name else row for name, row in zip(names, found, strict=True)]
    return np.array([-1 if row is None else row for row in found], np.intp)


def balanced_groups(points: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """Number (n, d) points by up to `count` compact groups of equal size."""
    groups = np.zeros(len(points), np.intp)
    for number, (rows, _, _) in enumerate(_halved(points, np.arange(len(points)), count)):
        groups[rows] = number
    return groups


def _halved(
    points: NDArray[np.float64], rows: NDArray[np.intp], count: int, bounds: Any = None
) -> list[tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]]:
    """Cut across the longest side until there are `count` boxes: their rows and two corners."""
    low, high = bounds or (points.min(axis=0), points.max(axis=0))
    axis = np.ptp(points[rows], axis=0).argmax()
    values = np.sort(points[rows, axis])
    steps = np.flatnonzero(np.diff(values)) + 1
    if count < 2 or not len(steps):
        return [(rows, low, high)]
    step = steps[np.abs(steps - len(rows) * (count // 2) / count).argmin()]
    cut = np.where(np.arange(len(low)) == axis, values[step - 1 : step + 1].mean(), np.nan)
    below = points[rows, axis] < values[step]
    return [
        *_halved(points, rows[below], count // 2, (low, np.fmin(high, cut))),
        *_halved(points, rows[~below], count - count // 2, (np.fmax(low, cut), high)),
    ]


def _by_outlines(source: str, regions: Sequence[Region], places: Sequence[Place]) -> Labels:
    found = find_regions(regions, places, by_column=False)
    used = np.unique(found[found >= 0])
    of_place = np.where(found < 0, -1, np.searchsorted(used, found))
    return Labels(source, [regions[row] for row in used], of_place)


def _by_column(places: Sequence[Place]) -> Labels:
    """A region takes the outline of the county of its name, or else the ground nearest to it."""
    import shapely

    spellings = {_key(name): name for name in reversed(list(map(_column, places))) if name}
    numbers = {key: row for row, key in enumerate(sorted(spellings))}
    of_place = np.array([numbers.get(_key(_column(place)), -1) for place in places], np.intp)
    counties = counties_at([place.position or Position() for place in places])
    grounds = _nearest_ground(places)
    regions = []
    for key, number in numbers.items():
        rows, name = np.flatnonzero(of_place == number), spellings[key]
        short = key.removesuffix(" county")
        around = (county for row in rows if (county := counties[row]))
        if county := next(
            (c for c in around if short == _key(c.name) or key.zfill(5) == c.id), None
        ):
            regions.append(Region(name, county.name, county.outline))
        else:
            ground = shapely.union_all(grounds[rows])
            regions.append(Region(name, name, None if ground.is_empty else ground))
    return Labels("the table's region column", regions, of_place, by_column=True)


def _nearest_ground(places: Sequence[Place]) -> Any:
    """Each place's Voronoi cell, within reach of the places; None off the globe."""
    import shapely

    grounds = np.full(len(places), None)
    rows, points, scale = _on_plane(places)
    if len(rows):
        distinct, inverse = np.unique(points.round(7), axis=0, return_inverse=True)
        sites = shapely.multipoints(distinct)
        reach = sites.convex_hull.buffer(_margin(points))
        cells = shapely.get_parts(shapely.voronoi_polygons(sites, extend_to=reach, ordered=True))
        cells = shapely.intersection(cells, reach) if len(cells) else np.array([reach])
        grounds[rows] = shapely.transform(cells, lambda xy: xy / scale)[inverse]
    return grounds


def _by_cells(places: Sequence[Place], reason: str) -> Labels:
    import shapely

    rows, points, scale = _on_plane(places)
    if len(np.unique(points, axis=0)) < 2:
        raise GeoError(
            "Regions need places at two or more latitudes and longitudes, or a `region` column."
        )
    count = min(max(round(math.sqrt(len(rows)) / 4), 2), _MAX_CELLS)
    bounds = points.min(axis=0) - _margin(points), points.max(axis=0) + _margin(points)
    regions, of_place = [], np.full(len(places), -1, np.intp)
    for number, (held, low, high) in enumerate(
        _halved(points, np.arange(len(rows)), count, bounds)
    ):
        lon, lat = np.median(points[held], axis=0) / scale
        name = f"Cell {number + 1} (round {lat:.3f}, {(lon + 180) % 360 - 180:.3f})"
        regions.append(Region(f"cell-{number + 1}", name, shapely.box(*low / scale, *high / scale)))
        of_place[rows[held]] = number
    return Labels(f"balanced geographic cells, as {reason}", regions, of_place)


def _on_plane(
    places: Sequence[Place],
) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]:
    """The places on the globe: their rows, their degrees times a scale that evens out the axes."""
    positions = [place.position or Position() for place in places]
    degrees = np.array([(position.lon, position.lat) for position in positions], np.float64)
    rows = np.flatnonzero(np.isfinite(degrees[:, 0]))
    degrees, scale = degrees[rows], np.ones(2)
    if len(rows):
        if np.ptp(degrees[:, 0] % 360) < np.ptp(degrees[:, 0]) - 1:  # They span longitude 180.
            degrees[:, 0] %= 360
        scale[0] = max(math.cos(math.radians(np.median(degrees[:, 1]))), 0.05)
    return rows, degrees * scale, scale


def _margin(points: NDArray[np.float64]) -> float:
    return max(0.05 * float(np.ptp(points, axis=0).max()), 0.001)


def _column(place: Place) -> str:
    return next((photo.region for photo in place.photos if photo.region), "")


def _key(name: str) -> str:
    return " ".join(name.casefold().split())


def _some(names: Sequence[str], noun: str) -> str:
    more = ", ..." if len(names) > _NAMED_IN_NOTES else ""
    plural = "s" * (len(names) > 1)
    return f"{len(names):,} {noun}{plural} ({', '.join(names[:_NAMED_IN_NOTES])}{more})"
