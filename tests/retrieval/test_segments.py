"""Merging and editing segments gives what encoding afresh gives."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geo.features.arrays import unit_rows
from geo.retrieval.feature import Sample
from geo.retrieval.histograms import Hsv
from geo.retrieval.keypoints import Keypoints, Points
from geo.retrieval.segments import MAX_SEGMENT_VIEWS, merge, plan_merges, without

VIEWS = np.arange(1, 13)


def points(seed):
    random = np.random.default_rng(seed)
    count = 0 if seed == 5 else 600
    frames = random.uniform((0, 0, 2), (800, 500, 9), (count, 3)).astype(np.float32)
    descriptors = unit_rows(random.standard_normal((count, 64), dtype=np.float32))
    return Points(frames, descriptors, np.ones(count, np.float32))


@pytest.fixture(scope="module", params=["keypoints", "vectors"])
def encode(request):
    feature, raws = Keypoints(), {view: points(view) for view in VIEWS}
    if request.param == "vectors":
        feature, raws = Hsv(), {v: np.random.default_rng(v).random(960, "f") for v in VIEWS}
    vocabulary = feature.fit(Sample(list(raws.values()), np.zeros((12, 3)), 12))
    return lambda views: feature.encode(vocabulary, [raws[view] for view in views], views)


def contents(segment):
    return segment["views"].tolist(), segment["index"].tobytes()


@settings(max_examples=8)
@given(cut=st.integers(1, 11))
def test_merging_stored_segments_equals_encoding_together(encode, cut):
    halves = [merge([encode(VIEWS[:cut])]), merge([encode(VIEWS[cut:])])]
    assert contents(merge(halves)) == contents(merge([encode(VIEWS)]))


@settings(max_examples=8)
@given(cut=st.integers(1, 11))
def test_removing_views_equals_never_adding_them(encode, cut):
    rest = without(merge([encode(VIEWS)]), VIEWS[cut:])
    assert contents(rest) == contents(merge([encode(VIEWS[:cut])]))


@given(st.lists(st.integers(1, MAX_SEGMENT_VIEWS), max_size=20))
def test_merges_are_disjoint_and_bounded(counts):
    sizes = {str(number): count for number, count in enumerate(counts)}
    groups = plan_merges(sizes)
    names = [name for group in groups for name in group]
    assert len(names) == len(set(names))
    assert all(sum(map(sizes.get, group)) <= MAX_SEGMENT_VIEWS for group in groups)


def test_a_large_segment_is_not_rewritten_for_a_few_views():
    assert plan_merges({"large": 3000, "a": 10, "b": 20}) == [["a", "b"]]


def test_tied_keypoints_match_alike_wherever_the_segments_are_cut():
    feature, raws = Keypoints(), [points(view) for view in VIEWS]
    vocabulary = feature.fit(Sample(raws, np.zeros((12, 3)), 12))
    for raw in raws:  # Like a row of windows.
        raw.descriptors[:] = np.repeat(raw.descriptors[::3], 3, axis=0)

    def matches(*cuts):
        parts = np.split(VIEWS, cuts)
        segments = [feature.encode(vocabulary, [raws[v - 1] for v in p], p) for p in parts]
        found = feature.open(vocabulary, [merge([s]) for s in segments]).look_up(raws[2])
        return found.ids.tolist(), found.weights.tolist(), found.votes.tolist()

    assert len(matches()[0]) > 300
    assert matches() == matches(1) == matches(3, 8)
