"""Recognising four views that were pasted side by side into one picture."""

import cv2
import numpy as np
from numpy.typing import NDArray

from geo.imagery.panorama import wraps_around

STRIP_VIEWS = 4
MIN_STRIP_ASPECT = 2.9
"""Four upright 3:4 photos make the narrowest strip."""


def split_strip(pixels: NDArray[np.uint8]) -> list[NDArray[np.uint8]] | None:
    """The four views of a strip, from the left; None for any other picture.

    Either the picture breaks at its quarters, or its views go all the way round, so that its two
    ends meet. A phone's sweep panorama does neither.
    """
    height, width = pixels.shape[:2]
    if width < max(MIN_STRIP_ASPECT * height, 64):
        return None
    seams = [round(width * view / STRIP_VIEWS) for view in range(1, STRIP_VIEWS)]
    bands = cv2.resize(pixels, (width, 32), interpolation=cv2.INTER_AREA).astype(np.float32)
    # A resize smears a seam over three columns; in a sharp, busy picture only one stands out.
    broken = any(_breaks_at(bands, seams, span) for span in (1, 3))
    if not (broken or _ends_nearly_meet(bands) or wraps_around(pixels)):
        return None
    return [np.ascontiguousarray(view) for view in np.split(pixels, seams, axis=1)]


def _breaks_at(bands: NDArray[np.float32], columns: list[int], span: int) -> bool:
    """Whether the steps across these columns stand out from those around them."""
    steps = np.abs(bands[:, span:] - bands[:, :-span]).mean(axis=(0, 2))
    reach = bands.shape[1] // 12
    contrasts = [
        steps[column - (span + 1) // 2]
        / (np.quantile(steps[column - reach : column + reach], 0.9) + 0.5)
        for column in columns
    ]
    return bool(min(contrasts) > 0.9 and np.prod(contrasts) > 1.4 ** len(columns))


def _ends_nearly_meet(bands: NDArray[np.float32]) -> bool:
    """Whether the two ends are more alike than nearly all pairs of columns that lie far apart."""
    columns = bands[:, :: max(1, bands.shape[1] // 128)]
    shifts = (columns.shape[1] * eighths // 8 for eighths in (2, 3, 4))
    far = [np.abs(columns - np.roll(columns, shift, 1)).mean(axis=(0, 2)) for shift in shifts]
    return bool(np.abs(bands[:, 0] - bands[:, -1]).mean() < 0.7 * np.quantile(far, 0.05))
