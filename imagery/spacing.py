"""Positions as points in metres, for telling a place's neighbours from its rivals."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from geo.imagery.distance import coordinates
from geo.imagery.photo import Position

Metres = NDArray[np.float64]

SAME_PLACE_M = 100.0
"""An answer within this distance is right, and a place beyond it is a rival."""

FRAME_M = 10.0
_DIAMETER_M = 12_742_000.0


def to_points(positions: Sequence[Position | None]) -> Metres:
    """Shape (n, 3). A walk without GPS becomes a line far from the globe, 10 m to the frame."""
    known = [position or Position() for position in positions]
    points = coordinates(known)
    for row in np.flatnonzero(np.isnan(points[:, 0])).tolist():
        points[row] = (known[row].frame or 0) * FRAME_M, 0, -1e8
    return points


def ground_m(points: Metres, others: Metres) -> NDArray[np.float64]:
    """The distances along the ground between points that pair up or broadcast."""
    chords = np.linalg.norm(points - others, axis=-1)
    arcs = _DIAMETER_M * np.arcsin(np.minimum(chords / _DIAMETER_M, 1))
    on_globe = (np.abs(points[..., 2]) < _DIAMETER_M) & (chords < 2 * _DIAMETER_M)
    return np.asarray(np.where(on_globe, arcs, chords))


def distances_m(points: Metres, others: Metres) -> Metres:
    """The (n, m) distances between two sets of points."""
    squares = sum((points[:, None, axis] - others[:, axis]) ** 2 for axis in range(3))
    return np.asarray(np.sqrt(squares))
