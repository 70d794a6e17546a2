"""The dominant direction of the Haar-wavelet responses around a keypoint."""

import math

import numpy as np

from geo.features.arrays import Floats, Ints
from geo.features.kernel import kernel

_BINS = 72
_WINDOW_BINS = 12  # The paper's sliding sector of 60°.
_RADIUS = 6

_SAMPLES = np.array(
    [
        (x, y, math.exp(-(x * x + y * y) / (2 * 2.5**2)))
        for y in range(-_RADIUS, _RADIUS + 1)
        for x in range(-_RADIUS, _RADIUS + 1)
        if x * x + y * y <= _RADIUS**2
    ],
    np.float32,
)


@kernel
def _direction_bin(dx: float, dy: float) -> int:
    """The bin of atan2(dy, dx), by a polynomial that is right to a tenth of a degree."""
    ratio = min(abs(dx), abs(dy)) / (max(abs(dx), abs(dy)) + 1e-12)
    turns = ratio * (0.125 + (1 - ratio) * (0.03895 + 0.01055 * ratio))
    turns = 0.25 - turns if abs(dy) > abs(dx) else turns
    turns = 0.5 - turns if dx < 0 else turns
    turns = 1 - turns if dy < 0 else turns
    return min(int(turns * _BINS), _BINS - 1)


@kernel
def _bin_responses(integral: Ints, x: float, y: float, scale: float, bins: Floats) -> None:
    """Sum the Gaussian-weighted responses to wavelets of side 4σ by their direction."""
    half = max(1, int(2 * scale + 0.5))
    for sample in range(len(_SAMPLES)):
        u = int(x + _SAMPLES[sample, 0] * scale + 1)
        v = int(y + _SAMPLES[sample, 1] * scale + 1)
        if not (half <= u < integral.shape[1] - half and half <= v < integral.shape[0] - half):
            continue
        left, middle, right = np.uint64(u - half), np.uint64(u), np.uint64(u + half)
        top, level, bottom = np.uint64(v - half), np.uint64(v), np.uint64(v + half)
        falling = integral[bottom, right] - integral[top, left]
        rising = integral[bottom, left] - integral[top, right]
        dx = np.int32(falling + rising - 2 * (integral[bottom, middle] - integral[top, middle]))
        dy = np.int32(falling - rising - 2 * (integral[level, right] - integral[level, left]))
        direction = np.uint64(_direction_bin(float(dx), float(dy)))
        bins[direction, 0] += dx * _SAMPLES[sample, 2]
        bins[direction, 1] += dy * _SAMPLES[sample, 2]


@kernel
def _longest_sector(bins: Floats) -> float:
    """The direction of the longest summed response in any sector."""
    dx = dy = best_dx = best_dy = 0.0
    for end in range(_BINS + _WINDOW_BINS):
        dx += bins[end % _BINS, 0]
        dy += bins[end % _BINS, 1]
        if end >= _WINDOW_BINS:
            dx -= bins[end - _WINDOW_BINS, 0]
            dy -= bins[end - _WINDOW_BINS, 1]
            if dx * dx + dy * dy > best_dx * best_dx + best_dy * best_dy:
                best_dx, best_dy = dx, dy
    return math.atan2(best_dy, best_dx)


@kernel
def _orient(integral: Ints, blobs: Floats, bins: Floats, angles: Floats) -> None:
    for index in range(len(blobs)):
        for direction in range(_BINS):
            bins[direction, 0] = bins[direction, 1] = 0
        _bin_responses(integral, blobs[index, 0], blobs[index, 1], blobs[index, 2], bins)
        angles[index] = _longest_sector(bins)


def orient(integral: Ints, blobs: Floats) -> Floats:
    """The angle in radians, clockwise on the screen, of each (x, y, σ, ...) row."""
    angles = np.empty(len(blobs), np.float32)
    _orient(integral, blobs, np.empty((_BINS, 2), np.float32), angles)
    return angles
