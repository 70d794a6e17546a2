"""The index of a large workspace answers as that of a small one does."""

import faiss
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geo import api
from geo.features.arrays import unit_rows
from geo.retrieval import leaves, storing
from geo.retrieval.feature import GROWTH
from geo.retrieval.histograms import Hog
from geo.retrieval.leaves import LeafIndex, cut_into_leaves, fit_leaves
from geo.retrieval.segments import VIEW_SHIFT, merge, without

REACH = 0.85


def clustered(random, count, size, clusters, noise):
    centres = unit_rows(np.random.default_rng(0).standard_normal((clusters, size), np.float32))
    offsets = random.standard_normal((count, size), np.float32) * np.float32(noise / size**0.5)
    return unit_rows(centres[random.integers(clusters, size=count)] + offsets)


@pytest.fixture(scope="module")
def codes():
    """FAISS's own index of 6,000 descriptors, 100 to a view, and the same cut into leaves."""
    descriptors = clustered(np.random.default_rng(1), 6000, 64, 40, 0.6)
    index = faiss.index_factory(64, "IVF8,PQ32x4np")
    index.train(descriptors)
    index.add_with_ids(descriptors, np.arange(6000) // 100 << VIEW_SHIFT | np.arange(6000))
    index.nprobe, centres = 3, fit_leaves(index)
    segment = {"views": np.arange(60), **cut_into_leaves(index, centres)}
    return descriptors, index, centres, segment


@settings(max_examples=6)
@given(seed=st.integers(0, 99), cut=st.integers(1, 59))
def test_a_full_scan_of_the_leaves_gives_faiss_s_distances(codes, seed, cut):
    _, index, centres, segment = codes
    queries = clustered(np.random.default_rng(seed), 20, 64, 40, 0.6)
    parts = [without(segment, np.arange(cut)), without(segment, np.arange(cut, 60))]
    expected, expected_ids = index.search(queries, 40)
    for segments in (parts, [merge(parts)]):
        found, ids = LeafIndex(index, centres, segments).search(queries, 10, 3, REACH, exact=True)
        assert found == pytest.approx(expected[:, :10], abs=0.03)
        assert all(set(row) <= set(wide) for row, wide in zip(ids, expected_ids, strict=True))


def test_a_short_scan_still_finds_a_descriptor_s_twin(codes, monkeypatch):
    descriptors, index, centres, segment = codes
    monkeypatch.setattr(leaves, "SCANNED_CODES", 1)
    ids = LeafIndex(index, centres, [segment]).search(descriptors[::20], 1, 3, REACH)[1]
    assert np.mean(ids[:, 0] & 0xFFFF == np.arange(0, 6000, 20)) > 0.97


def test_sketches_keep_the_best_of_an_exact_scan():
    random, feature = np.random.default_rng(2), Hog()
    vectors, vocabulary = clustered(random, 3000, 500, 30, 1.5), {"mean": np.zeros(500, "f")}
    parts = [feature.encode(vocabulary, vectors[v], v) for v in np.split(np.arange(3000), 3)]
    vocabulary[GROWTH] = feature.fit_growth(parts)
    store = feature.open(vocabulary, [feature.grow(vocabulary, [part]) for part in parts])
    for query in clustered(random, 10, 500, 30, 1.5):
        products = vectors @ query
        assert products[store.nearest(query, 5)] == pytest.approx(-np.sort(-products)[:5], abs=3e-3)


def test_a_workspace_grows_by_itself_and_can_still_change(street, revisit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(storing, "GROWN_VIEWS", 10)

    def grown(seeds):
        return {f.grown for f in api.index(street(tmp_path / "p", seeds)).info.features}

    def answer(seed, **options):
        (result,) = api.search(revisit(seed), **options).results
        return result.matches[0].place, result.located

    assert grown(range(9)) == {False}
    assert grown(range(12)) == grown(range(14)) == {True}
    for seed in (0, 10, 13):
        assert answer(seed) == answer(seed, exact=True) == (f"p{seed}.jpg", True)
    api.remove("p/p10.jpg")
    assert {feature.views for feature in api.info().features} == {13}
    assert answer(11, report="report.html") == ("p11.jpg", True)
    assert not answer(10)[1]
