"""Colour histograms of a picture's regions, in hue, saturation and value."""

from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from geo.features.arrays import Bytes, Floats, Ints, unit_rows
from geo.features.kernel import kernel

BINS = 8 * 8 * 3
"""Hue × saturation × value bins of one region, hue slowest."""

_LANES = 4


@lru_cache(maxsize=8)
def region_map(height: int, width: int, regions: Literal[4, 5] = 5) -> Bytes:
    """Each pixel's region: the corners clockwise from the top left, then the central ellipse."""
    labels = np.zeros((height, width), np.uint8)
    x, y = width // 2, height // 2
    labels[:y, x:], labels[y:, x:], labels[y:, :x] = 1, 2, 3
    if regions == 5:
        cv2.ellipse(
            labels, (x, y), (int(width * 0.75) // 2, int(height * 0.75) // 2), 0, 0, 360, 4, -1
        )
    labels.flags.writeable = False
    return labels


@kernel
def _count(hsv: Bytes, labels: Bytes, bins: NDArray[np.uint16], counts: Ints) -> None:
    for y in range(len(labels)):
        pixels, regions = hsv[y], labels[y]
        for x in range(len(bins)):
            hue = pixels[3 * x] * 1457 >> 15  # Equals h * 8 // 180, without a division.
            colour = hue * 24 + (pixels[3 * x + 1] >> 5) * 3 + (pixels[3 * x + 2] * 3 >> 8)
            # Neighbours mostly share a bin; separate counters spare each waiting for the last.
            bins[x] = (regions[x] * BINS + colour) * _LANES + x % _LANES
        for x in range(len(bins)):
            counts[bins[x]] += 1


def hsv_counts(image: Bytes, regions: Literal[4, 5] = 5) -> Ints:
    """Pixel counts of shape (regions, 192) for a uint8 (H, W, 3) RGB picture.

    With five regions, an ellipse spanning 75% of each side is cut out of the four corners.
    """
    if regions not in (4, 5):
        raise ValueError(f"a picture is cut into 4 or 5 regions, not {regions}")
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise ValueError(f"expected uint8 (H, W, 3), got {image.dtype} {image.shape}")
    height, width = image.shape[:2]
    hsv = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), np.uint8).reshape(height, -1)
    counts = np.zeros(regions * BINS * _LANES, np.int32)
    _count(hsv, region_map(height, width, regions), np.empty(width, np.uint16), counts)
    return np.asarray(counts.reshape(regions, BINS, _LANES).sum(axis=2, dtype=np.int32))


def hsv_histogram(image: Bytes, regions: Literal[4, 5] = 5) -> Floats:
    """`hsv_counts` with each region scaled to length 1: 960 values, or 768 for four regions."""
    return unit_rows(hsv_counts(image, regions).astype(np.float32)).ravel()
