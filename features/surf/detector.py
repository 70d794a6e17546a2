"""The fast-Hessian detector: box filters on an integral image, then peaks in space and scale.

Inner loops run over slices from index 0, which is what lets Numba vectorise them.
"""

import numpy as np

from geo.features.arrays import Bytes, Floats, Ints
from geo.features.kernel import kernel

LAYERS = 5
"""Filter sizes per octave. Peaks are sought in the inner three."""

SIGMA_PER_SIZE = 1.2 / 9
"""A 9×9 box filter stands for Gaussian derivatives of deviation 1.2."""


@kernel
def _filter_size(octave: int, layer: int) -> int:
    return (9 + 6 * layer) << octave


@kernel
def _ninths(count: int, size: int) -> int:
    """Where an edge of the 9×9 filter falls in a larger one."""
    return (2 * count * size + 9) // 18


@kernel
def _column_sums(integral: Ints, top: int, size: int, sums: Ints) -> None:
    """The vertical half of the separable Dxx, Dyy and Dxy filters, for one row of filters."""
    r0, r1, r2 = integral[top], integral[top + _ninths(1, size)], integral[top + _ninths(2, size)]
    r3, r4 = integral[top + _ninths(3, size)], integral[top + _ninths(4, size)]
    r5, r6 = integral[top + _ninths(5, size)], integral[top + _ninths(6, size)]
    r7, r8 = integral[top + _ninths(7, size)], integral[top + _ninths(8, size)]
    r9 = integral[top + size]
    xx, yy, xy = sums[0], sums[1], sums[2]
    for x in range(len(xx)):
        xx[x] = r7[x] - r2[x]
    for x in range(len(yy)):
        yy[x] = r9[x] - r0[x] - 3 * (r6[x] - r3[x])
    for x in range(len(xy)):
        xy[x] = r4[x] - r1[x] - r8[x] + r5[x]


@kernel
def _determinants(sums: Ints, size: int, out: Floats) -> None:
    """The horizontal half of the filters, and det H = Dxx Dyy - (0.9 Dxy)²."""
    e1, e2, e3, e4 = _ninths(1, size), _ninths(2, size), _ninths(3, size), _ninths(4, size)
    e5, e6, e7, e8 = _ninths(5, size), _ninths(6, size), _ninths(7, size), _ninths(8, size)
    straight = np.float32(1.0 / (e3 * (e7 - e2)) ** 2)
    diagonal = np.float32(0.81 / (e4 - e1) ** 4)
    xx0, xx3, xx6, xx9 = sums[0], sums[0, e3:], sums[0, e6:], sums[0, size:]
    yy2, yy7 = sums[1, e2:], sums[1, e7:]
    xy1, xy4, xy5, xy8 = sums[2, e1:], sums[2, e4:], sums[2, e5:], sums[2, e8:]
    for x in range(len(out)):
        dxx = np.float32(np.int32(xx9[x] - xx0[x] - 3 * (xx6[x] - xx3[x])))
        dyy = np.float32(np.int32(yy7[x] - yy2[x]))
        dxy = np.float32(np.int32(xy4[x] - xy1[x] - xy8[x] + xy5[x]))
        out[x] = straight * dxx * dyy - diagonal * dxy * dxy


@kernel
def _response_row(
    integral: Ints, row: int, size: int, step: int, sums: Ints, dense: Floats, out: Floats
) -> None:
    """One row of a response map that is sampled every `step` pixels."""
    margin = size // 2 // step
    _column_sums(integral, (row - margin) * step, size, sums)
    fits = integral.shape[1] - size
    inside = out[margin : margin + (fits - 1) // step + 1]
    if step == 1:
        _determinants(sums, size, inside)
    else:
        _determinants(sums, size, dense[:fits])
        for x in range(len(inside)):
            inside[x] = dense[np.uint64(x * step)]


@kernel
def _mark_peaks(
    above: Floats, middle: Floats, below: Floats, threshold: np.float32, marks: Bytes
) -> None:
    """Mark the responses that pass the threshold and beat their eight neighbours in one layer.

    Of equals the first is marked, so that a blob halfway between two pixels is found once.
    """
    for x in range(len(marks)):
        earlier = max(above[x], above[x + 1], above[x + 2], middle[x], threshold)
        later = max(below[x], below[x + 1], below[x + 2], middle[x + 2])
        marks[x] = (middle[x + 1] > earlier) & (middle[x + 1] >= later)


@kernel
def _beats_other_scales(rows: Floats, layer: int, y: int, x: int) -> bool:
    rival = np.float32(-1e30)
    for row in range(3):
        for column in range(x - 1, x + 2):
            rival = max(rival, rows[layer - 1, row, column], rows[layer + 1, row, column])
    return bool(rows[layer, y, x] > rival)


@kernel
def _refine(rows: Floats, s: int, up: int, y: int, down: int, x: int) -> tuple[float, float, float]:
    """Offset in (x, y, scale) of the peak of a quadratic through the 3×3×3 neighbourhood."""
    gx = (rows[s, y, x + 1] - rows[s, y, x - 1]) / 2
    gy = (rows[s, down, x] - rows[s, up, x]) / 2
    gs = (rows[s + 1, y, x] - rows[s - 1, y, x]) / 2
    xx = rows[s, y, x + 1] + rows[s, y, x - 1] - 2.0 * rows[s, y, x]
    yy = rows[s, down, x] + rows[s, up, x] - 2.0 * rows[s, y, x]
    ss = rows[s + 1, y, x] + rows[s - 1, y, x] - 2.0 * rows[s, y, x]
    xy = (rows[s, down, x + 1] - rows[s, down, x - 1] - rows[s, up, x + 1] + rows[s, up, x - 1]) / 4
    xs = rows[s + 1, y, x + 1] - rows[s + 1, y, x - 1] - rows[s - 1, y, x + 1]
    xs = (xs + rows[s - 1, y, x - 1]) / 4
    ys = (rows[s + 1, down, x] - rows[s + 1, up, x] - rows[s - 1, down, x] + rows[s - 1, up, x]) / 4
    # Cramer's rule on the symmetric 3×3 system.
    cxx, cxy, cxs = yy * ss - ys * ys, xs * ys - xy * ss, xy * ys - xs * yy
    cyy, cys, css = xx * ss - xs * xs, xy * xs - xx * ys, xx * yy - xy * xy
    determinant = xx * cxx + xy * cxy + xs * cxs
    if abs(determinant) < 1e-12:
        return 2.0, 2.0, 2.0
    return (
        -(cxx * gx + cxy * gy + cxs * gs) / determinant,
        -(cxy * gx + cyy * gy + cys * gs) / determinant,
        -(cxs * gx + cys * gy + css * gs) / determinant,
    )


@kernel
def _collect_peaks(
    rows: Floats, octave: int, layer: int, row: int, threshold: float, marks: Bytes, found: Floats
) -> int:
    """Write the refined peaks of one row of one layer to `found`, and return their number."""
    step, size = 1 << octave, _filter_size(octave, layer)
    margin = _filter_size(octave, layer + 1) // 2 // step + 1
    up, y, down, first = (row + 2) % 3, row % 3, (row + 1) % 3, margin - 1
    marks = marks[: rows.shape[2] - 2 * margin]
    above, middle, below = (
        rows[layer, up, first:],
        rows[layer, y, first:],
        rows[layer, down, first:],
    )
    _mark_peaks(above, middle, below, np.float32(threshold), marks)
    centre = (size - 1) / 2 - size // 2 // step * step
    count = 0
    for mark in range(len(marks)):
        x = mark + margin
        if marks[mark] and _beats_other_scales(rows, layer, y, x):
            dx, dy, ds = _refine(rows, layer, up, y, down, x)
            if max(abs(dx), abs(dy), abs(ds)) <= 1:
                found[count, 0] = (x + dx) * step + centre
                found[count, 1] = (row + dy) * step + centre
                found[count, 2] = (size + ds * 6 * step) * SIGMA_PER_SIZE
                found[count, 3] = rows[layer, y, x]
                count += 1
    return count


@kernel
def _scan_octave(
    integral: Ints,
    octave: int,
    threshold: float,
    rows: Floats,
    sums: Ints,
    dense: Floats,
    marks: Bytes,
    found: Floats,
) -> int:
    """Sweep down the picture, keeping only three rows of each layer, which stay in the cache."""
    step = 1 << octave
    height, width = integral.shape[0] - 1, integral.shape[1] - 1
    count = 0
    for row in range(height // step):
        for layer in range(LAYERS):
            size = _filter_size(octave, layer)
            top = (row - size // 2 // step) * step
            if top >= 0 and top + size <= height and size <= width:
                _response_row(integral, row, size, step, sums, dense, rows[layer, row % 3])
        for layer in range(1, LAYERS - 1):
            margin = _filter_size(octave, layer + 1) // 2 // step + 1
            if margin <= row - 1 < height // step - margin and 2 * margin < width // step:
                count += _collect_peaks(
                    rows, octave, layer, row - 1, threshold, marks, found[count:]
                )
    return count


def detect(integral: Ints, threshold: float, octaves: int) -> Floats:
    """Blobs of a picture, given its (H + 1, W + 1) integral image.

    Returns (n, 4): x, y and scale σ in pixels, and the Hessian's determinant.
    """
    height, width = integral.shape[0] - 1, integral.shape[1] - 1
    sums = np.empty((3, width + 1), np.int32)
    dense, marks = np.empty(width, np.float32), np.empty(width, np.uint8)
    # A 2×2×2 block holds at most one peak, which bounds their number.
    found = np.empty(((height + 1) * (width + 1) // 2, 4), np.float32)
    blobs = []
    for octave in range(octaves):
        rows = np.zeros((LAYERS, 3, width >> octave), np.float32)
        count = _scan_octave(integral, octave, float(threshold), rows, sums, dense, marks, found)
        blobs.append(found[:count].copy())
    return np.concatenate(blobs)
