import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from geo.bench.metrics import Bootstrap, recall_at, score_classes, share_within
from geo.bench.results import Cost, SplitInfo
from geo.cnn.scores import calibration_error
from geo.county.vote import Votes, fit_blend, votes_of
from geo.retrieval.changes import Spoiling

SPLIT = SplitInfo("places", "random", "abc", "", 1, 1, 1, [], 0)


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@given(st.integers(0, 999), st.integers(6, 12))
def test_class_scores_are_scikit_learns(seed, count):
    random, labels = np.random.default_rng(seed), list(range(count))
    truth = random.integers(count - 1, size=40)
    chances = random.dirichlet(np.ones(count), 40) + 0.1 * np.eye(count)[truth]
    named, classes = chances.argmax(axis=1), [(label, str(label)) for label in labels]
    bootstrap = Bootstrap(np.arange(40), 0)
    row = score_classes("m", "own", SPLIT, classes, chances, truth, bootstrap, Cost())
    assert row.accuracy == metrics.accuracy_score(truth, named)
    assert row.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, named))
    assert row.top5 == metrics.top_k_accuracy_score(truth, chances, k=5, labels=labels)
    assert row.confusion == metrics.confusion_matrix(truth, named, labels=labels).tolist()
    expected = metrics.precision_recall_fscore_support(
        truth, named, labels=labels, average=None, zero_division=0
    )
    found = [(c.precision, c.recall, c.f1, c.support) for c in row.classes]
    np.testing.assert_allclose(found, np.transpose(expected))


def test_worked_cases():
    errors = np.full((4, 20), 900.0)
    errors[0, 0], errors[1, 4], errors[2, 5] = 25, 3, 0
    assert recall_at(errors, 25) == {"1": 0.25, "5": 0.5, "10": 0.75, "20": 0.75}
    shares = share_within(np.array([10, 1e3, 3e4, 1e6]))
    assert shares == {"25": 0.25, "1000": 0.5, "25000": 0.5, "200000": 0.75, "750000": 0.75}
    # Half are sure to 0.9 and right once in two; half are sure to 0.3 and never right.
    right = np.array([True, False, False, False])
    assert calibration_error(np.array([0.9, 0.9, 0.3, 0.3]), right) == pytest.approx(0.35)


def test_intervals_count_units_and_not_frames():
    hits = np.arange(100) < 60
    exact = stats.binomtest(60, 100).proportion_ci(method="wilson")
    alone = Bootstrap(np.arange(100), 0).interval(hits)
    assert alone == pytest.approx((exact.low, exact.high), abs=0.02)
    assert Bootstrap(np.repeat(np.arange(100), 9), 0).interval(np.repeat(hits, 9)) == alone
    assert 0.95 < Bootstrap(np.arange(100), 0).interval(np.ones(100, bool))[0] < 0.97


def test_a_paired_difference_sees_what_separate_intervals_hide():
    bootstrap, rank = Bootstrap(np.arange(200), 0), np.arange(200)
    better, worse = rank < 110, rank < 100
    assert bootstrap.interval(better)[0] < bootstrap.interval(worse)[1]
    assert bootstrap.difference("worse", better, worse).beyond_noise
    assert not bootstrap.difference("other", better, worse[::-1]).beyond_noise
    assert not Bootstrap(rank[:3], 0).difference("few", better[:3], ~better[:3]).beyond_noise


def test_a_vote_is_blended_in_only_if_it_helps():
    votes = votes_of(np.array([[1, 0], [-1, 0]]), np.array([0.9, 0.9]), 2)
    np.testing.assert_allclose(votes.shares, [[1 / 9, 8 / 9], [1, 0]])
    assert votes.confidence.tolist() == [0.9, 0]
    truth = np.arange(50) % 2
    net = 0.4 + 0.2 * np.eye(2)[truth]
    assert fit_blend("m", net, Votes(np.eye(2)[truth], np.ones(50)), truth).weight > 0.9
    assert fit_blend("m", net, Votes(np.eye(2)[1 - truth], np.ones(50)), truth) is None


def test_changes_move_the_picture_as_they_say():
    picture = np.zeros((101, 201, 3), np.uint8)
    picture[50, 120] = 255
    for spoiling, spot in {
        Spoiling("shift", 10 / 201): (50, 130),
        Spoiling("zoom", 2): (50, 140),
        Spoiling("turn", 90): (30, 100),
    }.items():
        assert np.unravel_index(spoiling.apply(picture)[..., 0].argmax(), (101, 201)) == spot
    assert Spoiling("darken", 0.2).apply(picture).max() == 51
    assert len(Spoiling("views", 0.5)([(picture, 0)] * 4)) == 2
