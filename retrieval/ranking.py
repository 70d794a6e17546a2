"""From scores of view pairs to scores of places."""

import numpy as np
from numpy.typing import NDArray

from geo.features.arrays import Floats
from geo.imagery.spacing import Metres, distances_m

_LEADERS = 40
_REACH_M = 30.0
_NEIGHBOUR_SHARE = 0.8

_TURNS_DEG = np.arange(0, 360, 15)
_OVERLAP_DEG = 55
"""How far apart two views may face and still be compared; it allows for a poor compass."""


def score_places(
    scores: Floats,
    starts: NDArray[np.intp],
    query_deg: NDArray[np.float64],
    stored_deg: NDArray[np.float64],
) -> Floats:
    """Each place's mean, over the query's views, of the score of the view that suits it best.

    `scores` is (query views, stored views), with each place's views side by side from `starts`.
    Where both sides know their views' angles (others are NaN), one turn of the whole query must
    explain all the pairs. Only differences of angles are used, never a compass bearing. A query
    view that looks where a place has no view counts as a middling match.
    """
    if np.isfinite(query_deg).sum() < 2:
        return np.asarray(np.maximum.reduceat(scores, starts, axis=1).mean(axis=0))
    middling = np.sort(scores, axis=1)[:, [(scores.shape[1] - 1) // 2]]
    first_deg = query_deg[np.isfinite(query_deg)][0]
    offsets_deg = stored_deg - (query_deg - first_deg)[:, None]
    best = np.full(len(starts), -np.inf, np.float32)
    for turn_deg in _TURNS_DEG:
        apart = np.abs((offsets_deg - turn_deg + 180) % 360 - 180) > _OVERLAP_DEG
        paired = np.maximum.reduceat(np.where(apart, -np.inf, scores), starts, axis=1)
        best = np.maximum(best, np.where(np.isinf(paired), middling, paired).mean(axis=0))
    return best


def add_neighbours(scores: Floats, points_m: Metres, softness: float) -> Floats:
    """Let places that match well lend support to those a few steps away.

    Scores are read as `softness` × log-odds. A lone place keeps its score, and a neighbour counts
    for less than the place itself, so a clear best match stays first.
    """
    leaders = np.argsort(-scores, kind="stable")[:_LEADERS]
    odds = np.exp((scores.astype(np.float64) - scores.max()) / softness)
    shares = _NEIGHBOUR_SHARE * np.exp(
        -((distances_m(points_m, points_m[leaders]) / _REACH_M) ** 2)
    )
    shares[leaders, np.arange(len(leaders))] = 0
    supported = np.log(odds + shares @ odds[leaders] + 1e-300)
    return np.asarray(np.maximum(scores.max() + softness * supported, scores), np.float32)
