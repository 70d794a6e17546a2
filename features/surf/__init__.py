"""Speeded-Up Robust Features (Bay, Tuytelaars and Van Gool 2006; with Ess, 2008)."""

from dataclasses import dataclass

import cv2
import numpy as np

from geo.features.arrays import Bytes, Floats, to_grey
from geo.features.surf.descriptor import describe
from geo.features.surf.detector import detect
from geo.features.surf.orientation import orient


@dataclass(frozen=True)
class SurfSettings:
    """`threshold` is the least Hessian determinant of a keypoint, on OpenCV's scale.

    `window` is the side of the patch that is described, in units of 24σ. The paper's 20σ is 0.83;
    a little less matches better across scales.
    """

    threshold: float = 100.0
    octaves: int = 4
    upright: bool = False
    extended: bool = False
    max_points: int | None = None
    window: float = 0.75


@dataclass(frozen=True)
class LocalFeatures:
    """Keypoints, strongest first, and their descriptors.

    `keypoints` is (n, 4): x, y and scale σ in pixels, and the angle in radians, clockwise on the
    screen. `descriptors` is (n, d) with rows of length 1.
    """

    keypoints: Floats
    descriptors: Floats


def surf(image: Bytes, settings: SurfSettings | None = None) -> LocalFeatures:
    """Detect and describe the blobs of a uint8 picture, (H, W) grey or (H, W, 3) RGB.

    Descriptors have 64 values, or 128 if `extended`. `upright` skips the orientation, which is
    faster and more distinctive while the camera is level to within about 15°.
    """
    settings = settings or SurfSettings()
    grey = to_grey(image)
    # Sums may wrap around in a huge picture; the differences that are taken of them do not.
    integral = np.asarray(cv2.integral(grey, sdepth=cv2.CV_32S), np.int32)
    blobs = detect(integral, settings.threshold, settings.octaves)
    keypoints = blobs[np.argsort(-blobs[:, 3])[: settings.max_points]]
    keypoints[:, 3] = 0 if settings.upright else orient(integral, keypoints)
    windows = keypoints * np.array([1, 1, settings.window, 1], np.float32)
    return LocalFeatures(keypoints, describe(grey, windows, settings.extended))
