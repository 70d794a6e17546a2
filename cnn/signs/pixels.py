"""From a photo to a net's input: cutting out a box, and the preprocessing of each net.

A box is `(left, top, right, bottom)` in pixels, counted from the picture's outer corner.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]
Floats = NDArray[np.float32]
Box = tuple[float, float, float, float]

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def whole(image: Image) -> Box:
    """The box of the whole picture."""
    return 0, 0, image.shape[1], image.shape[0]


def widened(box: Sequence[float], margin: float) -> Box:
    """Move every edge outwards by `margin` times the box's size."""
    left, top, right, bottom = box
    x, y = margin * (right - left), margin * (bottom - top)
    return left - x, top - y, right + x, bottom + y


def cut(image: Image, box: Sequence[float], side: int, warp: Floats | None = None) -> Image:
    """The box as a square of `side` pixels. Beyond the picture, its edge is repeated.

    `warp` is a 2×2 matrix that turns or shears the box about its centre.
    """
    left, top, right, bottom = box
    step_x, step_y = (right - left) / side, (bottom - top) / side
    if max(step_x, step_y) > 1.5:
        # Bilinear sampling would skip pixels, so average them first.
        height, width = image.shape[:2]
        size = max(round(width / max(step_x, 1)), 1), max(round(height / max(step_y, 1)), 1)
        image = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
        x, y = size[0] / width, size[1] / height
        left, right, step_x = left * x, right * x, step_x * x
        top, bottom, step_y = top * y, bottom * y, step_y * y
    a, b, c, d = (1, 0, 0, 1) if warp is None else warp.ravel().tolist()
    a, b, c, d, middle = a * step_x, b * step_x, c * step_y, d * step_y, (side - 1) / 2
    matrix = np.array(
        [
            [a, b, (left + right - 1) / 2 - (a + b) * middle],
            [c, d, (top + bottom - 1) / 2 - (c + d) * middle],
        ]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(
        cv2.warpAffine(image, matrix, (side, side), None, flags, cv2.BORDER_REPLICATE)
    )


def scaled(images: Image) -> Floats:
    """Colours from 0 to 1. Like the functions below, it takes a batch, `(n, side, side, 3)`."""
    return images.astype(np.float32) / np.float32(255)


def local_contrast(images: Image, reach: float) -> Floats:
    """Grey, less its Gaussian-weighted local mean, over its Gaussian-weighted local deviation.

    `reach` is the Gaussian's own deviation, as a share of the side.
    """
    return _local_contrast(images.astype(np.float32) @ _LUMA, reach)[..., None]


def clahe(images: Image) -> Floats:
    """Grey, with contrast-limited adaptive histogram equalisation, from -1 to 1."""
    equalise = cv2.createCLAHE(clipLimit=8.0, tileGridSize=(4, 4)).apply
    grey = np.stack([equalise(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)) for image in images])
    return np.asarray(grey[..., None] / np.float32(127.5) - 1, np.float32)


def colour_and_contrast(images: Image) -> Floats:
    """Colour standardised over each picture, and local contrast, which sees into shadow."""
    colour = images.astype(np.float32)
    contrast = _local_contrast(colour @ _LUMA, 0.1)
    flat = colour.reshape(len(images), -1)
    flat -= flat.mean(axis=1, keepdims=True)
    flat /= np.sqrt(np.vecdot(flat, flat) / flat.shape[1])[:, None] + 1
    both = cv2.merge([colour.reshape(len(images), -1, 3), contrast.reshape(len(images), -1)])
    return np.asarray(both, np.float32).reshape(*images.shape[:3], 4)


PREPROCESSING: dict[str, Callable[[Image], Floats]] = {
    "scaled": scaled,
    "lcn": partial(local_contrast, reach=0.1),
    "fine-lcn": partial(local_contrast, reach=0.05),
    "clahe": clahe,
    "colour-lcn": colour_and_contrast,
}
"""Saved models name these, so none may change or go."""


def _local_contrast(grey: Floats, reach: float) -> Floats:
    blur = _gaussian_rows(grey.shape[1], reach)
    detail = grey - blur @ grey @ blur.T
    deviation = np.sqrt(blur @ np.square(detail) @ blur.T)
    # One grey level is added, so that rounding noise in a flat patch is not blown up.
    return np.asarray(detail / (deviation + 1), np.float32)


@cache
def _gaussian_rows(side: int, reach: float) -> Floats:
    """Row `i` weighs the pixels round pixel `i`."""
    offsets = np.arange(side)[:, None] - np.arange(side)
    weights = np.exp(-0.5 * (offsets / (side * reach)) ** 2)
    weights[weights < 1e-6] = 0  # Denormal numbers are very slow.
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
