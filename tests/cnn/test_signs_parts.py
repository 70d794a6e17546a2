from random import Random

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, special, stats

from geo.cnn.scores import Share, fit_temperature
from geo.cnn.signs import pixels, published
from geo.cnn.signs.augment import loose_view, sign_view
from geo.cnn.signs.negatives import clutter, repainted
from geo.cnn.signs.settings import AUGMENT_NAMES, SignSettings
from geo.imagery.errors import UsageError

NOISE = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)


def test_cut_is_a_slice_or_an_average():
    assert np.array_equal(pixels.cut(NOISE[0], (3, 5, 19, 21), 16), NOISE[0, 5:21, 3:19])
    means = NOISE[0].reshape(8, 4, 8, 4, 3).mean(axis=(1, 3))
    assert np.abs(pixels.cut(NOISE[0], (0, 0, 32, 32), 8) - means).max() <= 0.5


def local_contrast(image, deviation_px):
    def blur(values):
        def gaussian(x):
            return ndimage.gaussian_filter(x, deviation_px, mode="constant", truncate=6)

        return gaussian(values) / gaussian(np.ones_like(values))

    grey = image @ np.array([0.299, 0.587, 0.114])
    detail = grey - blur(grey)
    return detail / (np.sqrt(blur(detail**2)) + 1)


@pytest.mark.parametrize(
    ("name", "deviation_px"), [("lcn", 3.2), ("fine-lcn", 1.6), ("colour-lcn", 3.2)]
)
def test_the_local_contrast_that_a_saved_model_names_matches_scipy(name, deviation_px):
    found = pixels.PREPROCESSING[name](NOISE)[1, ..., -1]
    np.testing.assert_allclose(found, local_contrast(NOISE[1], deviation_px), atol=1e-3)


def test_colour_is_standardised():
    both = pixels.colour_and_contrast(NOISE)[1]
    colour = (NOISE[1] - NOISE[1].mean()) / (NOISE[1].std() + 1)
    np.testing.assert_allclose(both[..., :3], colour, atol=1e-3)


@pytest.mark.parametrize("name", pixels.PREPROCESSING)
def test_flat_pictures_give_finite_inputs(name):
    flat = np.stack([np.full((32, 32, 3), level, np.uint8) for level in (0, 255)])
    assert np.abs(pixels.PREPROCESSING[name](flat)).max() <= 1


@given(st.integers(1, 60), st.integers(1, 60), st.integers(0, 10**6))
def test_any_picture_can_be_augmented(height, width, seed):
    rng, box = Random(seed), (0.1 * width, 0.1 * height, 0.9 * width, 0.9 * height)
    image = cv2.resize(NOISE[0], (width, height))
    before = image.copy()
    backdrop = clutter(image, 32, rng)
    views = (
        backdrop,
        sign_view(image, box, 32, 0.04, rng),
        loose_view(image, box, backdrop, 32, rng)[0],
    )
    assert {(view.shape, view.dtype.name) for view in views} == {((32, 32, 3), "uint8")}
    fake = repainted(image, box, rng)
    assert fake is None or fake.shape == image.shape
    assert np.array_equal(image, before)


@given(st.integers(0, 10**6))
def test_a_loose_view_says_where_the_sign_is(seed):
    image = np.zeros((50, 60, 3), np.uint8)
    image[5:45, 10:50] = 255
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("geo.cnn.signs.augment.DAMAGE", ())
        backdrop = np.zeros((64, 64, 3), np.uint8)
        view, box = loose_view(image, (10, 5, 50, 45), backdrop, 64, Random(seed))
    x, y, width, height = cv2.boundingRect((view[..., 0] > 127).astype(np.uint8))
    np.testing.assert_allclose((x, y, x + width, y + height), np.clip(box, 0, 1) * 64, atol=1.5)


def test_a_blank_sign_is_not_repainted():
    assert repainted(np.full((50, 50, 3), 200, np.uint8), (5, 5, 45, 45), Random(0)) is None


def test_fourfold_keeps_the_originals_and_adds_three_copies():
    result = published.fourfold(NOISE, np.random.default_rng(0))
    assert np.array_equal(result[:3], NOISE)
    assert len({image.tobytes() for image in result}) == len(result) == 12


def test_each_listed_augmentation_changes_the_picture():
    assert {*published.AUGMENTATIONS, "replicate"} == set(AUGMENT_NAMES)
    for change in published.AUGMENTATIONS.values():
        changed = change(NOISE[0], np.random.default_rng(1))
        assert changed.shape == NOISE[0].shape and not np.array_equal(changed, NOISE[0])


def test_the_published_nets_have_their_published_sizes():
    convolutions = (49 + 1) * 100 + (1600 + 1) * 150 + (600 + 1) * 250
    assert published.ciresan_net(43).count_params() == convolutions + 1001 * 300 + 301 * 43
    inception = published.inception_net(43)
    modules = [layer.output.shape[1:] for layer in inception.layers if "concat" in layer.name]
    assert modules == [(16, 16, 256), (16, 16, 480)]
    assert [layer.units for layer in inception.layers if "dense" in layer.name] == [
        200,
        400,
        300,
        43,
    ]


@given(st.integers(0, 500), st.integers(1, 500))
def test_the_interval_is_wilsons(hits, misses):
    expected = stats.binomtest(hits, hits + misses).proportion_ci(method="wilson")
    assert Share(hits, hits + misses).interval == pytest.approx(tuple(expected), abs=1e-6)


def test_the_temperature_is_recovered():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (5000, 6))
    labels = rng.multinomial(1, special.softmax(logits / 2, axis=1)).argmax(axis=1)
    assert fit_temperature(logits, labels) == pytest.approx(2, rel=0.05)


def test_few_faultless_samples_do_not_give_certainty():
    logits = 5 * np.eye(4)
    assert special.softmax(logits[0] / fit_temperature(logits, range(4))).max() < 0.9


@pytest.mark.parametrize(
    "wrong",
    [
        {"net": "lenet"},
        {"epochs": 0},
        {"members": 0},
        {"seed": -1},
        {"preprocessing": "clahe"},
        {"batch_norm": True},
        {"net": "inception", "augment": ("blur",)},
        {"net": "inception", "l2": float("nan")},
    ],
)
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(UsageError):
        SignSettings(**wrong)
