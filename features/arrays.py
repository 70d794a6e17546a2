"""Array types and the small operations that every feature shares."""

import cv2
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Ints = NDArray[np.int32]


def to_grey(image: Bytes) -> Bytes:
    """An (H, W, 3) RGB or (H, W) grey picture as contiguous (H, W) grey."""
    if image.dtype != np.uint8 or not image.size or image.shape[2:] not in {(), (3,)}:
        raise ValueError(f"expected uint8 (H, W) or (H, W, 3), got {image.dtype} {image.shape}")
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return np.ascontiguousarray(grey, dtype=np.uint8)


def resized(image: Bytes, width: int, height: int) -> Bytes:
    """The picture at another size, without aliasing."""
    # Exact halvings and one bilinear step are several times faster than a general area filter.
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = np.asarray(cv2.resize(image, half, interpolation=cv2.INTER_LINEAR))
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR))


def is_blank(image: Bytes) -> bool:
    """Whether the picture is all of one colour, as with a covered lens."""
    return bool(cv2.meanStdDev(image)[1].max() < 2)


def unit_rows(vectors: Floats) -> Floats:
    """Scale the last axis to length 1. Zero vectors stay zero."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return np.asarray(vectors / np.maximum(lengths, 1e-12)[..., None], dtype=np.float32)
