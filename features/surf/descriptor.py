"""SURF's descriptor: sums of Haar-wavelet responses in a 4×4 grid around a keypoint.

The window is resampled at steps of σ from an image pyramid, so that a wavelet of side 2σ is a
difference within 2×2 samples at any scale and angle. The sub-regions overlap, each under its own
Gaussian, so that a response near a border does not jump from one to the next.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from geo.features.arrays import Bytes, Floats
from geo.features.kernel import kernel

Quads = NDArray[np.uint32]

_SIDE = 24  # Samples along the window's side; responses lie between them.
_AREA = _SIDE * _SIDE
_GRID = 4

_STEPS = np.arange(_SIDE, dtype=np.float32) - (_SIDE - 1) / 2
_ACROSS, _DOWN = np.tile(_STEPS, _SIDE), np.repeat(_STEPS, _SIDE)


# A sub-region's weight is negligible outside ten rows, which start at these.
_FIRST_ROW = np.array([0, 4, 9, 13])
_CELL_AREA = 10 * _SIDE


def _cell_weights() -> Floats:
    """(16, 10 × side): the share of each response in each sub-region."""
    centres = 5 * (np.arange(_GRID)[:, None] - 1.5)
    along = np.exp(-((_STEPS + 0.5 - centres) ** 2) / (2 * 2.2**2) - centres**2 / (2 * 7.5**2))
    along[:, -1] = 0
    rows = [along[row, first : first + 10] for row, first in enumerate(_FIRST_ROW)]
    return np.array([np.outer(row, column).ravel() for row in rows for column in along], np.float32)


_CELL_WEIGHTS = _cell_weights()


@kernel
def _pack_quads(level: Bytes, quads: Quads) -> None:
    """Hold each pixel with its three next neighbours, so that one read serves an interpolation."""
    for y in range(quads.shape[0]):
        top, bottom, out = level[y], level[y + 1], quads[y]
        for x in range(len(out)):
            out[x] = top[x] | top[x + 1] << 8 | bottom[x] << 16 | bottom[x + 1] << 24


@kernel
def _sample_window(quads: Quads, frame: Floats, cells: Quads, work: Floats) -> None:
    """Fill `work[0]` with the window at (x, y, step, angle). The picture's edge is repeated."""
    x, y = frame[0], frame[1]
    cosine, sine = frame[2] * math.cos(frame[3]), frame[2] * math.sin(frame[3])
    window, right, lower = work[0], work[1], work[2]
    zero, width = np.float32(0), np.int32(quads.shape[1])
    last_u, last_v = np.float32(width - 0.01), np.float32(quads.shape[0] - 0.01)
    for i in range(_AREA):
        u = min(max(x + cosine * _ACROSS[i] - sine * _DOWN[i], zero), last_u)
        v = min(max(y + sine * _ACROSS[i] + cosine * _DOWN[i], zero), last_v)
        right[i], lower[i] = u - np.floor(u), v - np.floor(v)
        cells[i] = np.int32(v) * width + np.int32(u)
    flat = quads.reshape(-1)
    for i in range(_AREA):
        cells[i] = flat[cells[i]]
    for i in range(_AREA):
        quad = cells[i]
        a, b = np.float32(np.uint8(quad)), np.float32(np.uint8(quad >> 8))
        c, d = np.float32(np.uint8(quad >> 16)), np.float32(np.uint8(quad >> 24))
        top, bottom = a + (b - a) * right[i], c + (d - c) * right[i]
        window[i] = top + (bottom - top) * lower[i]


@kernel
def _haar_responses(window: Floats, extended: bool, responses: Floats) -> None:
    """dx, dy, |dx| and |dy|; if extended, each split by the sign of the other response."""
    for i in range(_AREA - _SIDE - 1):
        falling = window[i + _SIDE + 1] - window[i]
        rising = window[i + 1] - window[i + _SIDE]
        dx, dy = falling + rising, falling - rising
        responses[0, i], responses[1, i] = dx, dy
        responses[2, i], responses[3, i] = abs(dx), abs(dy)
    if extended:
        for i in range(_AREA):
            dx, dy = responses[0, i], responses[1, i]
            for channel in range(4):
                moved = responses[channel, i] if (dx if channel & 1 else dy) < 0 else np.float32(0)
                responses[channel + 4, i] = moved
                responses[channel, i] -= moved


@kernel
def _pool(responses: Floats, out: Floats) -> None:
    """Sum each channel over the 4×4 sub-regions, and scale the whole to length 1."""
    channels = len(responses)
    for channel in range(channels):
        response = responses[channel]
        for cell in range(_GRID * _GRID):
            first = np.uint64(_FIRST_ROW[cell // _GRID] * _SIDE)
            total = np.float32(0)
            for i in range(_CELL_AREA):
                total += response[first + np.uint64(i)] * _CELL_WEIGHTS[cell, i]
            out[cell * channels + channel] = total
    energy = np.float32(1e-12)
    for i in range(len(out)):
        energy += out[i] * out[i]
    for i in range(len(out)):
        out[i] /= math.sqrt(energy)


@kernel
def _describe_level(
    quads: Quads, frames: Floats, cells: Quads, work: Floats, responses: Floats, out: Floats
) -> None:
    for index in range(len(frames)):
        _sample_window(quads, frames[index], cells, work)
        _haar_responses(work[0], len(responses) == 8, responses)
        _pool(responses, out[index])


def describe(grey: Bytes, keypoints: Floats, extended: bool = False) -> Floats:
    """Unit descriptors, (n, 64) or (n, 128), of (n, 4) keypoints: x, y, σ, angle in radians."""
    channels = 8 if extended else 4
    descriptors = np.empty((len(keypoints), _GRID * _GRID * channels), np.float32)
    cells, work = np.empty(_AREA, np.uint32), np.empty((3, _AREA), np.float32)
    responses = np.zeros((channels, _AREA), np.float32)
    depths = np.log2(np.maximum(keypoints[:, 2] * 1.2, 1)).astype(np.int64)
    level = grey
    for depth in range(int(depths.max(initial=-1)) + 1):
        level = np.asarray(cv2.pyrDown(level)) if depth else level
        chosen = np.flatnonzero(depths == depth)
        if len(chosen):
            quads = np.empty((level.shape[0] - 1, level.shape[1] - 1), np.uint32)
            _pack_quads(level, quads)
            frames = keypoints[chosen]
            frames[:, :3] /= 1 << depth
            out = np.empty((len(chosen), descriptors.shape[1]), np.float32)
            _describe_level(quads, frames, cells, work, responses, out)
            descriptors[chosen] = out
    return descriptors
