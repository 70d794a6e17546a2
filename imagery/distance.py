"""Distances between positions, on the globe or on a plain grid."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from geo.imagery.photo import Position

_EQUATORIAL_RADIUS_M = 6_378_137.0  # WGS 84
_ECCENTRICITY_SQUARED = 6.694_379_990_14e-3
_GRID_HEIGHT_M = 1e8  # Plain grids lie in a plane this far out, near no point of the globe.


def coordinates(positions: Sequence[Position]) -> NDArray[np.float64]:
    """Points of shape (n, 3), in metres, whose Euclidean distance is true at short range.

    Latitudes and longitudes become earth-centred points on the WGS 84 ellipsoid; a chord is
    1 m short of the ground distance at 100 km. A position with only a frame gives NaN.
    Keep the result in float64: float32 resolves no better than half a metre here.
    """
    lat = np.radians(np.array([p.lat for p in positions], dtype=np.float64))
    lon = np.radians(np.array([p.lon for p in positions], dtype=np.float64))
    normal_m = _EQUATORIAL_RADIUS_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(lat) ** 2)
    axial_m = normal_m * np.cos(lat)
    polar_m = normal_m * (1 - _ECCENTRICITY_SQUARED) * np.sin(lat)
    points = np.stack([axial_m * np.cos(lon), axial_m * np.sin(lon), polar_m], axis=1)
    for row in np.flatnonzero(np.isnan(points[:, 0])).tolist():
        east_m, north_m = positions[row].east_m, positions[row].north_m
        if east_m is not None and north_m is not None:
            points[row] = east_m, north_m, _GRID_HEIGHT_M
    return points


def distance_m(a: Position, b: Position) -> float | None:
    """The ground distance, or None unless both lie on the globe or both on a plain grid.

    On the globe it is within 0.2% of the geodesic, and within a millimetre up to 10 km.
    """
    if a.lat is not None and b.lat is not None:
        start, end = coordinates([a, b])
        half_angle = math.atan2(math.hypot(*np.cross(start, end)), start @ end) / 2
        return math.dist(start, end) / float(np.sinc(half_angle / math.pi))
    if a.east_m is None or a.north_m is None or b.east_m is None or b.north_m is None:
        return None
    return math.hypot(a.east_m - b.east_m, a.north_m - b.north_m)


def map_link(position: Position) -> str | None:
    """The position as a marker on OpenStreetMap, if it lies on the globe."""
    if position.lat is None or position.lon is None:
        return None
    lat, lon = f"{position.lat:.6f}", f"{position.lon:.6f}"
    return f"https://www.openstreetmap.org/?mlat={lat}&mlon={lon}#map=18/{lat}/{lon}"
