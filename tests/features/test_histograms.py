"""HSV and HOG against OpenCV and scikit-image."""

import cv2
import numpy as np
import pytest
import skimage.feature
from hypothesis import given
from hypothesis import strategies as st

from geo.features.hog import PUBLISHED_HOG, HogSettings, hog
from geo.features.hsv import hsv_counts, hsv_histogram


def opencv_counts(image, regions):
    height, width = image.shape[:2]
    x, y = width // 2, height // 2
    ellipse = np.zeros((height, width), np.uint8)
    if regions == 5:
        cv2.ellipse(
            ellipse, (x, y), (int(width * 0.75) // 2, int(height * 0.75) // 2), 0, 0, 360, 1, -1
        )
    masks = []
    for corner in (np.s_[:y, :x], np.s_[:y, x:], np.s_[y:, x:], np.s_[y:, :x]):
        masks.append(np.zeros_like(ellipse))
        masks[-1][corner] = 1 - ellipse[corner]
    hsv, bounds = cv2.cvtColor(image, cv2.COLOR_RGB2HSV), [0, 180, 0, 256, 0, 256]
    masks = [*masks, ellipse][:regions]
    return np.array([cv2.calcHist([hsv], [0, 1, 2], m, [8, 8, 3], bounds).ravel() for m in masks])


@given(st.integers(2, 90), st.integers(2, 90), st.sampled_from([4, 5]), st.integers(0, 99))
def test_hsv_counts_equal_opencv(height, width, regions, seed):
    image = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    np.testing.assert_array_equal(hsv_counts(image, regions), opencv_counts(image, regions))


@pytest.mark.parametrize(("regions", "size"), [(5, 960), (4, 768)])
def test_each_hsv_region_has_length_one(texture, regions, size):
    histogram = hsv_histogram(texture(0), regions)
    assert histogram.shape == (size,)
    np.testing.assert_allclose(np.linalg.norm(histogram.reshape(regions, -1), axis=1), 1, 1e-5)


@given(
    orientations=st.sampled_from([1, 4, 6, 8, 9, 12]),
    cell=st.tuples(st.integers(2, 9), st.integers(2, 9)),
    block=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    shape=st.tuples(st.integers(27, 60), st.integers(27, 60)),
    levels=st.sampled_from([1, 3, 256]),  # Few levels put many gradients on the edges of bins.
)
def test_hog_equals_scikit_image(orientations, cell, block, shape, levels):
    grey = np.random.default_rng(0).integers(0, levels, shape, np.uint8)
    expected = skimage.feature.hog(grey, orientations, cell, block)
    np.testing.assert_allclose(
        hog(grey, HogSettings(orientations, cell, block)), expected, atol=1e-4
    )


def test_published_hog_of_a_colour_picture(texture):
    expected = skimage.feature.hog(cv2.cvtColor(texture(1), cv2.COLOR_RGB2GRAY), 8, (8, 8), (4, 4))
    np.testing.assert_allclose(hog(texture(1), PUBLISHED_HOG), expected, atol=1e-4)


@pytest.mark.parametrize("function", [hog, hsv_counts])
@pytest.mark.parametrize("image", [np.zeros((64, 64, 3)), np.zeros((0, 9, 3), np.uint8)])
def test_other_arrays_are_refused(function, image):
    with pytest.raises(ValueError, match="expected uint8"):
        function(image)


def test_hog_refuses_a_picture_smaller_than_a_block():
    with pytest.raises(ValueError, match="smaller than one block"):
        hog(np.zeros((31, 100), np.uint8))
