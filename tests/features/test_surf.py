"""SURF against worked cases, and against its definition in plain NumPy."""

import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from geo.features.arrays import to_grey
from geo.features.local import local_features, working_image
from geo.features.surf import SurfSettings, surf


def blob(x, y, sigma):
    rows, columns = np.indices((200, 240))
    bump = np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2))
    return np.rint(20 + 220 * bump).astype(np.uint8)


@given(st.floats(100, 140), st.floats(85, 115), st.floats(3.2, 9))
@example(100, 85.5, 4)
@example(100.5, 85.5, 4)
def test_a_blob_is_found_between_pixels(x, y, sigma):
    found_x, found_y, scale, _ = surf(blob(x, y, sigma)).keypoints[0]
    assert np.hypot(found_x - x, found_y - y) < 0.1 * sigma
    # The box filters answer most to a blob somewhat wider than their nominal σ.
    assert 0.6 < scale / sigma < 0.85


def box_determinant(grey, x, y, size):
    """det H at one pixel, from the paper's filters drawn out in full."""
    edge = [round(ninth * size / 9) for ninth in range(10)]
    dxx, dxy = np.zeros((size, size)), np.zeros((size, size))
    dxx[edge[2] : edge[7]] = np.repeat([1, -2, 1], size // 3) / (edge[3] * (edge[7] - edge[2]))
    lobes = np.zeros(size)
    lobes[edge[1] : edge[4]], lobes[edge[5] : edge[8]] = 1, -1
    dxy = np.outer(lobes, lobes) / (edge[4] - edge[1]) ** 2
    patch = grey[y - size // 2 :, x - size // 2 :][:size, :size]
    return (patch * dxx).sum() * (patch * dxx.T).sum() - (0.9 * (patch * dxy).sum()) ** 2


def test_the_threshold_is_the_determinant_of_the_box_filters():
    grey = blob(120, 100, 4.0)
    peak = max(box_determinant(grey, 120, 100, size) for size in (15, 21, 27))
    assert len(surf(grey, SurfSettings(peak * 0.999, octaves=1)).keypoints) == 1
    assert len(surf(grey, SurfSettings(peak * 1.001, octaves=1)).keypoints) == 0


def share_matched(before, after, warp):
    """The share of the keypoints still in view whose nearest descriptor is in the right spot."""
    expected = before.keypoints[:, :2] @ warp[:, :2].T + warp[:, 2]
    inside = ((expected > 20) & (expected < 300)).all(axis=1)
    nearest = (before.descriptors @ after.descriptors.T).argmax(axis=1)
    return (np.linalg.norm(after.keypoints[nearest, :2] - expected, axis=1) < 4)[inside].mean()


@pytest.mark.parametrize("extended", [False, True])
@pytest.mark.parametrize(("turn_deg", "zoom"), [(90, 1), (35, 1), (200, 1.2), (0, 1.5)])
def test_oriented_descriptors_survive_turning_and_zooming(texture, turn_deg, zoom, extended):
    picture, warp = texture(0, 320, 320), cv2.getRotationMatrix2D((160, 160), turn_deg, zoom)
    settings = SurfSettings(400, extended=extended)
    before, after = (
        surf(p, settings) for p in (picture, cv2.warpAffine(picture, warp, (320, 320)))
    )
    assert before.descriptors.shape[1] == (128 if extended else 64)
    assert share_matched(before, after, warp) > 0.35


def test_upright_descriptors_tell_a_turned_picture_apart(texture):
    picture, warp = texture(0, 320, 320), cv2.getRotationMatrix2D((160, 160), 90, 1)
    settings = SurfSettings(400, upright=True)
    before, after = (
        surf(p, settings) for p in (picture, cv2.warpAffine(picture, warp, (320, 320)))
    )
    assert not before.keypoints[:, 3].any()
    assert share_matched(before, after, warp) < 0.1


@pytest.mark.parametrize("angle", [0.0, 1.0, 2.5, -2.0])
def test_the_orientation_follows_the_gradient(angle):
    rows, columns = np.indices((200, 240))
    ramp = 4 * ((columns - 120) * np.cos(angle) + (rows - 100) * np.sin(angle))
    grey = np.clip(110 + ramp + blob(120, 100, 4.0) / 6, 0, 255).astype(np.uint8)
    keypoints = surf(grey, SurfSettings(10)).keypoints
    centre = keypoints[np.linalg.norm(keypoints[:, :2] - (120, 100), axis=1).argmin()]
    assert abs(np.angle(np.exp(1j * (centre[3] - angle)))) < 0.15


def test_descriptors_ignore_brightness_and_contrast(texture):
    grey = to_grey(texture(2)) // 2
    dim, bright = surf(grey, SurfSettings(50)), surf(grey * 2 + 1, SurfSettings(200))
    np.testing.assert_allclose(dim.keypoints[:, :3], bright.keypoints[:, :3], atol=1e-2)
    assert np.median((dim.descriptors * bright.descriptors).sum(axis=1)) > 0.999


def test_the_extended_descriptor_splits_the_plain_one(texture):
    plain, extended = (
        surf(texture(3), SurfSettings(extended=e)).descriptors for e in (False, True)
    )
    joined = extended.reshape(-1, 16, 2, 4).sum(axis=2).reshape(-1, 64)
    np.testing.assert_allclose(joined / np.linalg.norm(joined, axis=1)[:, None], plain, atol=1e-4)


@given(st.integers(1, 130), st.integers(1, 130))
def test_any_size_gives_unit_descriptors_inside_the_picture(height, width):
    grey = np.random.default_rng(0).integers(0, 256, (height, width), np.uint8)
    found = surf(grey, SurfSettings(0, max_points=50))
    assert len(found.keypoints) == len(found.descriptors) <= 50
    assert ((found.keypoints[:, :2] >= 0) & (found.keypoints[:, :2] < (width, height))).all()
    np.testing.assert_allclose(np.linalg.norm(found.descriptors, axis=1), 1, 1e-4)


def test_the_kernels_stay_within_their_arrays(tmp_path):
    program = """
import numpy as np
from geo.features.surf import SurfSettings, surf
random = np.random.default_rng(0)
sizes = [(1, 1), (8, 300), (300, 9), *random.integers(20, 330, (25, 2))]
images = (random.integers(0, 256, size, np.uint8) for size in sizes)
print(sum(len(surf(image, SurfSettings(0)).keypoints) for image in images))
"""
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert int(subprocess.check_output([sys.executable, "-c", program], env=checked)) > 1000


def test_the_run_that_compiles_gives_the_bits_of_later_ones(texture, tmp_path):
    np.save(picture := tmp_path / "picture.npy", texture(0))
    program = """
import sys, numpy as np
from geo.features.local import local_features, working_image
found = local_features(working_image(np.load(sys.argv[1])), "surf")
sys.stdout.buffer.write(found.descriptors.tobytes())
"""
    shell = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", program, picture]
    first, second = (subprocess.check_output(command, env=shell) for _ in range(2))
    assert first and first == second


@pytest.mark.parametrize(("kind", "size"), [("surf", 64), ("sift", 128)])
def test_search_features_are_limited_and_absent_from_a_flat_picture(texture, kind, size):
    assert local_features(working_image(texture(0)), kind, 100).descriptors.shape == (100, size)
    flat = working_image(np.full((50, 80, 3), 9, np.uint8))
    assert local_features(flat, kind).descriptors.shape == (0, size)
