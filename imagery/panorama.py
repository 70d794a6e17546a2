"""Recognising 360° photos, and cutting flat views out of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from geo.imagery.metadata import gpano_number

VIEW_ASPECT = 8 / 5
_SIZES = (
    *("FullPanoWidthPixels", "FullPanoHeightPixels"),
    *("CroppedAreaImageWidthPixels", "CroppedAreaImageHeightPixels"),
)


@dataclass(frozen=True)
class Coverage:
    """The part of the equirectangular sphere that a picture holds, in fractions of its sides.

    `certain` is false while only the picture's shape suggests a sphere.
    """

    left: float
    top: float
    width: float
    height: float
    certain: bool

    def holds(self, yaw_deg: float) -> bool:
        """Whether the direction `yaw_deg` right of the sphere's centre is pictured."""
        return (0.5 + yaw_deg / 360 - self.left) % 1 <= self.width


def find_coverage(gpano: Mapping[str, str], width: int, height: int) -> Coverage | None:
    """What a picture of this upright size may cover, or None if it is flat."""
    projection = gpano.get("ProjectionType", "").lower()
    if projection not in ("", "equirectangular"):
        return None
    full_w, full_h, crop_w, crop_h = (gpano_number(gpano, name) or 0 for name in _SIZES)
    # A resize leaves the sizes stale but in proportion; a later crop makes them worthless.
    if 0 < crop_w <= full_w and crop_h > 0 and abs(height * crop_w / width / crop_h - 1) < 0.02:
        sphere_h = full_w / 2
        top = gpano_number(gpano, "CroppedAreaTopPixels")
        top = (
            (sphere_h - crop_h) / 2 if top is None else top + (sphere_h - (full_h or sphere_h)) / 2
        )
        left = gpano_number(gpano, "CroppedAreaLeftPixels")
        left = (full_w - crop_w) / 2 if left is None else left
        part = Coverage(left / full_w % 1, top / sphere_h, crop_w / full_w, crop_h / sphere_h, True)
        # Less than a view's width, or no horizon, is of more use as a flat photo.
        usable = part.width >= 0.25 and part.top < 0.5 < part.top + part.height
        return part if usable else None
    if abs(width - 2 * height) <= 2:
        return Coverage(0, 0, 1, 1, certain=bool(projection))
    if projection and width > 2 * height:
        return Coverage(0, 0.5 - height / width, 1, 2 * height / width, certain=False)
    return None


def wraps_around(pixels: NDArray[np.uint8]) -> bool:
    """Whether the right edge continues into the left, as in a sphere and in no flat photo.

    The step across the seam must be like that between neighbouring columns and well below that
    between opposite ones. Sky and road can pass that in a flat photo too, so unless the step is
    tiny, the two edges must also show the same detail.
    """
    width = pixels.shape[1]
    samples = np.linspace(0, width - 2, 32).astype(int)

    def columns(indices: NDArray[np.int_]) -> NDArray[np.float32]:
        picked = np.ascontiguousarray(pixels[:, indices % width], np.float32)
        return np.asarray(cv2.resize(picked, (len(indices), 128), interpolation=cv2.INTER_AREA))

    def step(start: NDArray[np.int_], offset: int) -> NDArray[np.float32]:
        return np.asarray(np.abs(columns(start) - columns(start + offset)).mean(axis=(0, 2)))

    seam = step(samples[:1], -1)[0]
    neighbouring = np.quantile(step(samples, 1), 0.9) + 0.5
    opposite = np.median(step(samples, width // 2))
    left, right = (np.diff(columns(samples[:1] - edge), axis=0).ravel() for edge in (0, 1))
    same_detail = 2 * (left @ right) > 0.4 * (left @ left + right @ right)
    return bool(seam < 3 * neighbouring and seam < (0.6 if same_detail else 0.15) * opposite)


def sphere_height(view_height: int) -> int:
    """The height of a sphere whose pixels are as fine as those at the centre of a view."""
    return math.ceil(math.pi * view_height * VIEW_ASPECT / 2)


def fill_sphere(pixels: NDArray[np.uint8], coverage: Coverage) -> NDArray[np.uint8]:
    """Put a cropped panorama in its place on a whole sphere, black where nothing is known."""
    if coverage.width == coverage.height == 1 and coverage.left == coverage.top == 0:
        return pixels
    rows, columns = pixels.shape[:2]
    width, height = round(columns / coverage.width), round(rows / coverage.height)
    top = round(coverage.top * height)
    kept = pixels[max(-top, 0) : height - top]
    sphere = np.zeros((height, width, 3), np.uint8)
    sphere[max(top, 0) :][: len(kept), :columns] = kept
    return np.roll(sphere, round(coverage.left * width), axis=1)


def cut_view(sphere: NDArray[np.uint8], yaw_deg: float, height: int) -> NDArray[np.uint8]:
    """The level perspective view, 90° wide, that faces `yaw_deg` right of the sphere's centre."""
    map_x, map_y = _grid(sphere.shape[1], sphere.shape[0], height)
    shift = np.float32(((yaw_deg + 180) % 360 - 180) / 360 * sphere.shape[1])
    view = cv2.remap(sphere, map_x + shift, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return np.asarray(view, np.uint8)


@lru_cache(maxsize=8)
def _grid(columns: int, rows: int, height: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Where each pixel of the view that faces the centre lies on the sphere."""
    width = round(height * VIEW_ASPECT)
    right, down = np.meshgrid(
        *((np.arange(n) - (n - 1) / 2) / (width / 2) for n in (width, height))
    )
    map_x = (0.5 + np.arctan(right) / (2 * np.pi)) * columns - 0.5
    map_y = (0.5 + np.arctan2(down, np.hypot(right, 1)) / np.pi) * rows - 0.5
    return map_x.astype(np.float32), map_y.astype(np.float32)
