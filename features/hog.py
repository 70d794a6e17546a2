"""Histograms of oriented gradients (Dalal and Triggs 2005), with scikit-image's conventions."""

import math
from dataclasses import dataclass

import numpy as np

from geo.features.arrays import Bytes, Floats, to_grey
from geo.features.kernel import kernel


@dataclass(frozen=True)
class HogSettings:
    """Cells and blocks are (rows, columns). Blocks overlap, one cell apart."""

    orientations: int = 9
    cell_px: tuple[int, int] = (16, 16)
    block_cells: tuple[int, int] = (2, 2)

    def __post_init__(self) -> None:
        if min(self.orientations, *self.cell_px, *self.block_cells) < 1:
            raise ValueError(f"every size must be at least 1: {self}")


PUBLISHED_HOG = HogSettings(orientations=8, cell_px=(8, 8), block_cells=(4, 4))
"""The geometry of the published Colorado system."""


@kernel
def _row_gradients(grey: Bytes, y: int, dx: Floats, dy: Floats, magnitude: Floats) -> None:
    """Central differences, zero across the picture's edge, turned into the range [0°, 180°)."""
    edge = y == 0 or y == len(grey) - 1
    row, above, below = grey[y], grey[y if edge else y - 1], grey[y if edge else y + 1]
    dx[0] = dx[-1] = 0
    for x in range(len(row) - 2):
        dx[x + 1] = np.float32(row[x + 2]) - np.float32(row[x])
    for x in range(len(row)):
        across, down = dx[x], np.float32(below[x]) - np.float32(above[x])
        magnitude[x] = math.sqrt(across * across + down * down)
        dx[x] = abs(across) if down == 0 else (across if down > 0 else -across)
        dy[x] = abs(down)


@kernel
def _add_row(dx: Floats, dy: Floats, magnitude: Floats, cotangents: Floats, past: Floats) -> None:
    """Add to `past[k]` the gradients at or past the start of bin k. No arctangent is needed."""
    everything = past[0]
    for x in range(len(dx)):
        everything[x] += magnitude[x]
    for k in range(len(cotangents)):
        sums, cotangent = past[k + 1], cotangents[k]
        for x in range(len(dx)):
            sums[x] += magnitude[x] * np.float32(dy[x] * cotangent >= dx[x])


@kernel
def _fill_cells(
    grey: Bytes,
    rows: int,
    columns: int,
    cotangents: Floats,
    work: Floats,
    past: Floats,
    out: Floats,
) -> None:
    for cell_y in range(out.shape[0]):
        for y in range(cell_y * rows, (cell_y + 1) * rows):
            _row_gradients(grey, y, work[0], work[1], work[2])
            _add_row(work[0], work[1], work[2], cotangents, past)
        for k in range(out.shape[2]):
            here, beyond = past[k], past[k + 1]
            for x in range(len(here)):
                here[x] -= beyond[x]
            for cell_x in range(out.shape[1]):
                total = np.float32(0)
                for x in range(columns):
                    total += here[np.uint64(cell_x * columns + x)]
                out[cell_y, cell_x, k] = total / (rows * columns)
            for x in range(len(here)):
                here[x] = 0


@kernel
def _scale_and_clip(block: Floats, ceiling: np.float32) -> None:
    energy = np.float32(1e-10)
    for i in range(len(block)):
        energy += block[i] * block[i]
    scale = np.float32(1) / math.sqrt(energy)
    for i in range(len(block)):
        block[i] = min(block[i] * scale, ceiling)


@kernel
def _fill_blocks(cells: Floats, rows: int, orientations: int, out: Floats) -> None:
    """Gather each block from the flattened rows of cells, and normalise it by L2-Hys."""
    run = out.shape[2] // rows
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            block = out[y, x]
            for row in range(rows):
                for i in range(run):
                    block[np.uint64(row * run + i)] = cells[
                        y + row, np.uint64(x * orientations + i)
                    ]
            _scale_and_clip(block, np.float32(0.2))
            _scale_and_clip(block, np.float32(1))


def hog_cells(image: Bytes, settings: HogSettings | None = None) -> Floats:
    """The mean gradient magnitude by unsigned direction: (cell rows, cell columns, orientations).

    `image` is uint8, (H, W) grey or (H, W, 3) RGB. Pixels past the last whole cell are ignored.
    """
    settings = settings or HogSettings()
    grey, (rows, columns), bins = to_grey(image), settings.cell_px, settings.orientations
    height, width = grey.shape
    # Rounded, so that gradients at exactly 45° or 90° fall in the bin that starts there.
    cotangents = (1 / np.tan(np.pi * np.arange(1, bins) / bins)).round(12).astype(np.float32)
    cells = np.empty((height // rows, width // columns, bins), np.float32)
    work, past = np.empty((3, width), np.float32), np.zeros((bins + 1, width), np.float32)
    _fill_cells(grey, rows, columns, cotangents, work, past, cells)
    return cells


def hog(image: Bytes, settings: HogSettings | None = None) -> Floats:
    """The flat HOG vector: `hog_cells` in overlapping blocks, each normalised by L2-Hys.

    The values and their order are those of `skimage.feature.hog` on the grey picture.
    """
    settings = settings or HogSettings()
    cells, (rows, columns) = hog_cells(image, settings), settings.block_cells
    grid = (cells.shape[0] - rows + 1, cells.shape[1] - columns + 1)
    if min(grid) < 1:
        raise ValueError(
            f"a picture of shape {image.shape} is smaller than one block of {settings}"
        )
    blocks = np.empty((*grid, rows * columns * settings.orientations), np.float32)
    _fill_blocks(cells.reshape(len(cells), -1), rows, settings.orientations, blocks)
    return blocks.ravel()
