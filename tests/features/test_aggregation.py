import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from geo.features.aggregation import Vlad, fit_damping, fit_vlad, fit_whitening, fit_words, gem
from geo.features.arrays import unit_rows
from geo.features.saliency import fit_saliency


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def test_full_whitening_points_where_scikit_learns_does():
    sample = normal(20_000, 4) * np.float32([1, 5, 2, 3]) + 1
    expected = unit_rows(PCA(3, whiten=True).fit_transform(sample))
    np.testing.assert_allclose(abs(fit_whitening(sample, 3, 1.0)(sample)), abs(expected), atol=0.02)


@given(st.integers(0, 12), st.booleans())
def test_tiny_and_degenerate_samples_give_finite_vectors(rows, identical):
    sample = unit_rows(normal(rows, 8) * (not identical) + 1)
    queries = unit_rows(normal(5, 8, seed=1))
    assert np.isfinite(fit_whitening(sample, 8)(queries)).all()
    assert np.isfinite(fit_vlad(sample, 16, 4)(queries, np.ones(5, np.float32))).all()
    if rows:
        np.testing.assert_allclose(np.linalg.norm(fit_damping(sample)(queries), axis=1), 1, 1e-4)


def test_words_are_the_centres_of_clusters():
    sample = np.concatenate([normal(200, 2) / 10 + 5, normal(200, 2) / 10 - 5])
    np.testing.assert_allclose(np.sort(fit_words(sample, 2), axis=0), [[-5, -5], [5, 5]], atol=0.05)


def test_vlad_by_hand():
    vlad = Vlad(np.float32([[0, 0], [10, 0], [0, 50]]), np.stack([np.eye(2, dtype="f")] * 3))
    vector = vlad(np.float32([[3, 4], [10, -2]]), np.float32([1, 1]))
    np.testing.assert_allclose(vector, np.array([0.6, 0.8, 0, -1, 0, 0]) / np.sqrt(2), atol=1e-6)


def test_gem_by_hand():
    pooled = np.array([np.cbrt((1 + 27) / 2), np.cbrt(8 / 2)])
    np.testing.assert_allclose(
        gem(np.float32([[[1, 2], [3, 0]]])), pooled / np.hypot(*pooled), 1e-5
    )


def test_damping_shrinks_the_common_axis_and_keeps_an_unseen_one():
    sample = normal(400, 6) * np.float32([16, 1, 1, 1, 1, 0])
    damping = fit_damping(sample)
    damped = damping(damping.centre + np.float32([1, 0, 0, 0, 0, 1]))
    assert damped[0] / damped[5] == pytest.approx(1 / 4, abs=0.03)


def test_saliency_prefers_patches_that_do_not_recur_elsewhere():
    road = np.eye(16, dtype="f")[0]
    views = [
        unit_rows(np.concatenate([road + normal(10, 16, seed=n) / 20, normal(10, 16, seed=99 + n)]))
        for n in range(30)
    ]
    weights = fit_saliency(views, ~np.eye(30, dtype=bool))(views[0])
    assert weights[:10].mean() < 0.3 < 0.6 < weights[10:].mean()
    assert (fit_saliency(views, np.zeros((30, 30), bool))(views[0]) == 0.5).all()
