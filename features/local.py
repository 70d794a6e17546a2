"""Local features as search uses them: SURF or SIFT, at one working size and tone."""

from typing import Literal

import cv2
import numpy as np

from geo.features.arrays import Bytes, resized, to_grey, unit_rows
from geo.features.surf import LocalFeatures, SurfSettings, surf

LocalKind = Literal["surf", "sift"]

WORKING_SIDE_PX = 512
"""The short side at which features are found. Enlarging a small photo finds its fine detail."""

# A square root lifts the shadows, so that dark façades get their share of the keypoints.
_TONE_CURVE = (255 * np.sqrt(np.arange(256) / 255)).round().astype(np.uint8)


def working_image(image: Bytes) -> Bytes:
    """The grey picture in whose pixels `local_features` reports keypoints."""
    grey = np.asarray(cv2.LUT(to_grey(image), _TONE_CURVE), np.uint8)
    scale = WORKING_SIDE_PX / min(grey.shape)
    width, height = round(grey.shape[1] * scale), round(grey.shape[0] * scale)
    if scale > 1:
        return np.asarray(cv2.resize(grey, (width, height), interpolation=cv2.INTER_CUBIC))
    return resized(grey, width, height)


def local_features(grey: Bytes, kind: LocalKind = "surf", points: int = 1000) -> LocalFeatures:
    """The strongest upright features of a `working_image`.

    Street photos are close to level, and a small window changes less with the viewpoint.
    """
    if kind == "sift":
        return _upright_sift(grey, points)
    return surf(grey, SurfSettings(2, octaves=3, upright=True, max_points=points, window=0.7))


def _upright_sift(grey: Bytes, points: int) -> LocalFeatures:
    """OpenCV's SIFT, as RootSIFT (Arandjelović and Zisserman 2012)."""
    sift = cv2.SIFT.create(contrastThreshold=0.01)
    # SIFT repeats a point for each of its orientations.
    distinct = {(point.pt, point.size): point for point in sift.detect(grey)}
    chosen = sorted(distinct.values(), key=lambda point: -point.response)[:points]
    if not chosen:
        return LocalFeatures(np.empty((0, 4), np.float32), np.empty((0, 128), np.float32))
    for point in chosen:
        point.angle = 0
    described, descriptors = sift.compute(grey, chosen)
    keypoints = np.array([(*point.pt, point.size / 2, 0) for point in described], np.float32)
    return LocalFeatures(keypoints, unit_rows(np.sqrt(np.asarray(descriptors, np.float32))))
