"""Verification, the combining of views, and confidence."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geo.cli.options import METHOD_NAMES
from geo.retrieval.confidence import LOCATED_CONFIDENCE, Standing
from geo.retrieval.methods import METHODS
from geo.retrieval.ranking import add_neighbours, score_places
from geo.retrieval.verification import grid_agreement, layout_agreement

COMPASS = np.array([0.0, 90, 180, 270])
UNKNOWN = np.full(4, np.nan)


def verify(query, reference):
    weights, runs = np.ones(len(query), np.float32), np.array([[0, len(query)]])
    return layout_agreement(np.float32(query), np.float32(reference), weights, runs)


def agreement(query, reference):
    return verify(query, reference)[0][0]


def frames(count, seed=0):
    return np.random.default_rng(seed).uniform((0, 0, 0.004), (1.3, 1, 0.01), (count, 3))


@given(st.floats(0.6, 1.6), st.floats(-0.5, 0.5), st.integers(0, 50))
def test_a_shifted_and_zoomed_layout_beats_a_random_one(zoom, shift, seed):
    query = frames(40, seed)
    moved = agreement(query, query * zoom + (shift, -shift, 0))
    assert moved == pytest.approx(agreement(query, query), rel=0.02)
    assert verify(query, query * zoom)[1][0] == pytest.approx(zoom, rel=1e-3)
    assert moved > 4 * agreement(query, frames(40, seed + 100))


def test_matches_crowded_on_one_logo_count_little():
    logo = frames(40) * (0.06, 0.06, 1)
    assert agreement(logo, logo) < agreement(frames(40), frames(40)) / 5


def test_one_match_or_none_proves_nothing():
    assert agreement(frames(0), frames(0)) == agreement(frames(1), frames(1)) == 0


def test_grid_agreement_by_hand():
    ones = np.ones(4, np.float32)
    # Four patches in a row, each backed by the other three.
    assert grid_agreement(np.eye(4, dtype="f"), ones, ones, 4, 4) == pytest.approx(4 * 3**0.5)
    assert grid_agreement(np.eye(4, dtype="f")[::-1], ones, ones, 4, 4) == 0


def test_known_angles_reject_a_place_whose_views_match_in_the_wrong_order():
    turned, mirrored = np.roll(np.eye(4), 1, axis=1), np.eye(4)[::-1] * 1.1
    scores, starts, stored = np.float32(np.hstack([turned, mirrored])), [0, 4], np.tile(COMPASS, 2)
    np.testing.assert_allclose(score_places(scores, starts, COMPASS, stored), [1, 0.55])
    np.testing.assert_allclose(score_places(scores, starts, UNKNOWN, stored), [1, 1.1])
    np.testing.assert_allclose(score_places(scores, starts, COMPASS, stored * np.nan), [1, 1.1])


@given(st.floats(0, 360), st.permutations(range(4)), st.integers(0, 99))
def test_neither_a_compass_error_nor_the_order_of_views_matters(error_deg, order, seed):
    scores = np.random.default_rng(seed).random((4, 12), np.float32)
    starts, stored = [0, 4, 8], np.tile(COMPASS, 3)
    np.testing.assert_allclose(
        score_places(scores[order], starts, (COMPASS[order] + error_deg) % 360, stored),
        score_places(scores, starts, COMPASS, stored),
        1e-5,
    )


def test_neighbours_outvote_a_lone_match_but_not_a_clear_one():
    points = np.array([[5000.0, 0, 0], [0, 0, 0], [5, 0, 0], [10, 0, 0]])
    backed = add_neighbours(np.float32([1.1, 1, 1, 1]), points, 0.3)
    assert backed.argmax() == 2
    assert backed[0] == pytest.approx(1.1)
    assert add_neighbours(np.float32([0, 3, 1, 1]), points, 0.3).argmax() == 1


@pytest.mark.parametrize("method", METHODS.values(), ids=list(METHODS))
def test_a_tie_with_a_distant_place_is_never_located(method):
    for peak in np.linspace(0, 10 * method.calibration.least_rival, 20):
        tie = method.calibration.confidence(Standing(peak, peak, peak, 1, 1000))
        clear = method.calibration.confidence(Standing(peak, peak, peak / 2, 1, 1000))
        assert 0 <= tie <= clear <= 1
        assert tie < LOCATED_CONFIDENCE


def test_the_help_names_every_method():
    assert set(METHOD_NAMES.replace(" or", ",").split(", ")) == set(METHODS)
