"""Geometric verification of matched points.

A street is not a plane, so no homography holds across it. Instead each pair of matches is checked:
the step from one point to the other should be the same in both pictures, allowing for the points'
own change of scale and for an error that grows with the step.
"""

import math

import numpy as np
from numpy.typing import NDArray

from geo.features.arrays import Floats
from geo.features.kernel import kernel

_MAX_MATCHES = 300

# Lengths are fractions of the picture's short side.
_SLACK = np.float32(0.02)
_SLACK_PER_STEP = np.float32(0.4)
_MIN_STEP = np.float32(0.03)
_CROWD_RADIUS = np.float32(0.08)
_MAX_ZOOM_RATIO = np.float32(1.35)  # Between square roots of zooms.
_ZERO, _ONE = np.float32(0), np.float32(1)


@kernel
def _compare_pairs(matches: Floats, i: int, start: int, consistency: Floats) -> float:
    """How consistent match i is with each from `start` on, 0 to 1. Returns how crowded it is."""
    x, y, u, v = matches[0, start:], matches[1, start:], matches[2, start:], matches[3, start:]
    roots = matches[4, start:]
    xi, yi, ui, vi, root = x[i], y[i], u[i], v[i], roots[i]
    crowd = _ZERO
    for j in range(len(consistency)):
        dx, dy, zoom = x[j] - xi, y[j] - yi, root * roots[j]
        crowd += max(_ZERO, _ONE - (dx * dx + dy * dy) / (_CROWD_RADIUS * _CROWD_RADIUS))
        step = math.sqrt(zoom * (dx * dx + dy * dy))
        error_x, error_y = u[j] - ui - zoom * dx, v[j] - vi - zoom * dy
        allowed = _SLACK + _SLACK_PER_STEP * step
        fit = _ONE - (error_x * error_x + error_y * error_y) / (zoom * allowed * allowed)
        alike = max(root, roots[j]) < _MAX_ZOOM_RATIO * min(root, roots[j])
        consistency[j] = max(fit, _ZERO) * np.float32(alike & (step > _MIN_STEP))
    return float(crowd)


@kernel
def _support(consistency: Floats, weights: Floats) -> float:
    total = _ZERO
    for j in range(len(weights)):
        total += consistency[j] * weights[j]
    return float(total)


@kernel
def _spread(x: Floats, y: Floats, pairs: Floats, weights: Floats) -> float:
    """The summed length of the steps between consistent matches, in one of the pictures."""
    total = _ZERO
    for i in range(len(weights)):
        consistency, row = pairs[i], _ZERO
        for j in range(i):
            dx, dy = x[j] - x[i], y[j] - y[i]
            row += consistency[j] * weights[j] * math.sqrt(dx * dx + dy * dy)
        total += weights[i] * row
    return float(total) + 1e-9


@kernel
def _score_runs(
    matches: Floats, runs: NDArray[np.intp], pairs: Floats, work: Floats, scores: Floats
) -> None:
    for run in range(len(runs)):
        start, count = runs[run, 0], min(runs[run, 1] - runs[run, 0], _MAX_MATCHES)
        weights, backed = work[0, :count], work[1, :count]
        for i in range(count):
            # A sign or a logo gives many matches in one spot; together they count as few.
            crowd = _compare_pairs(matches, i, start, pairs[i, :count])
            weights[i] = matches[5, start + i] / crowd**0.85
        for i in range(count):
            backed[i] = math.sqrt(weights[i] * _support(pairs[i], weights))
        total = 0.0
        for i in range(count):
            total += backed[i] * _support(pairs[i], backed)
        before = _spread(matches[0, start:], matches[1, start:], pairs, backed)
        after = _spread(matches[2, start:], matches[3, start:], pairs, backed)
        scores[0, run], scores[1, run] = total ** (1 / 3), after / before


def layout_agreement(
    query: Floats, reference: Floats, weights: Floats, runs: NDArray[np.intp]
) -> tuple[Floats, Floats]:
    """Score runs of matches by the weight of those that agree with each other.

    `query` and `reference` are (n, 3): each match's x, y and scale in the two pictures, as
    fractions of their short sides. `runs` is (views, 2): where each view's matches, strongest
    first, start and end. Returns each run's score, which grows in proportion to the number of
    true matches, and its zoom: how much larger the reference shows what they share.
    """
    scores = _verify_runs(query, reference, weights, runs)[0]
    return scores[0], scores[1]


def layout_support(query: Floats, reference: Floats, weights: Floats) -> Floats:
    """What each match of one run adds to the cube of its `layout_agreement`; 0 if rejected."""
    _, pairs, backed = _verify_runs(query, reference, weights, np.array([[0, len(weights)]]))
    count, support = min(len(weights), _MAX_MATCHES), np.zeros(len(weights), np.float32)
    support[:count] = backed[:count] * (pairs[:count, :count] @ backed[:count])
    return support


def _verify_runs(
    query: Floats, reference: Floats, weights: Floats, runs: NDArray[np.intp]
) -> tuple[Floats, Floats, Floats]:
    """The scores and zooms; and of the last run, each pair's consistency and each match's say."""
    roots = np.sqrt(reference[:, 2] / query[:, 2])
    matches = np.array([*query[:, :2].T, *reference[:, :2].T, roots, weights], np.float32)
    pairs = np.empty((_MAX_MATCHES, _MAX_MATCHES), np.float32)
    scores = np.empty((2, len(runs)), np.float32)
    work = np.empty((2, _MAX_MATCHES), np.float32)
    _score_runs(matches, runs, pairs, work, scores)
    return scores, pairs, work[1]


def grid_agreement(
    similarity: Floats,
    query_weights: Floats,
    reference_weights: Floats,
    query_columns: int,
    reference_columns: int,
) -> float:
    """Score two grids of patches by their mutual best matches.

    `similarity` is (query patches, reference patches), each in reading order. A match counts by
    how many others within three cells of it moved the same way, to within one cell.
    """
    nearest = similarity.argmax(axis=1)
    best = similarity[np.arange(len(nearest)), nearest]
    query = np.flatnonzero(best >= similarity.max(axis=0)[nearest])
    reference = nearest[query]
    cells = np.array(np.divmod(query, query_columns), np.int16)
    shifts = np.array(np.divmod(reference, reference_columns), np.int16) - cells
    alike = (np.abs(cells[:, None] - cells[..., None]) <= 3).all(axis=0)
    alike &= (np.abs(shifts[:, None] - shifts[..., None]) <= 1).all(axis=0)
    weights = np.maximum(best[query], 0) ** 2 * query_weights[query] * reference_weights[reference]
    return float(weights @ np.sqrt(alike.sum(axis=1) - 1))
