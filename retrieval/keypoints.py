"""Search by local features: each keypoint of the query votes for the views of its neighbours.

All descriptors lie in one FAISS inverted file, 16 bytes each, with their view and position packed
into their id. A neighbour's vote is how much nearer it is than the last one found (McCann and
Lowe 2012), so what recurs everywhere, such as a watermark or a bonnet, counts for nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import faiss
import numpy as np
from numpy.typing import NDArray

from geo.features.aggregation import Whitening, fit_whitening, fit_words, padded, sample_rows
from geo.features.arrays import Bytes, Floats
from geo.features.local import WORKING_SIDE_PX, LocalKind, local_features, working_image
from geo.retrieval.feature import (
    GROWTH,
    Evidence,
    Feature,
    Sample,
    Store,
    ViewIds,
    from_bundle,
    is_grown,
)
from geo.retrieval.leaves import Centres, LeafIndex, cut_into_leaves, fit_leaves
from geo.retrieval.quantising import add_descriptors
from geo.retrieval.segments import VIEW_SHIFT, joined, make_segment, read_index
from geo.retrieval.verification import layout_agreement, layout_support
from geo.workspace.bundles import Bundle

_SIZE = 64
_SUBSPACES = 32
_MAX_WORDS = 1024
_PROBED_WORDS = 5
_NEIGHBOURS = 48
_VOTING_NEIGHBOURS = 20
_SAME_ZOOM = 0.12

_MAX_DISTANCE = 0.85
"""Squared distance past which a neighbour is no match, however small the workspace."""


@dataclass(frozen=True)
class Points:
    """A view's keypoints, (n, 3) as x, y and σ in working pixels, with descriptors and weights."""

    frames: Floats
    descriptors: Floats
    weights: Floats


@dataclass(frozen=True)
class Keypoints(Feature[Points]):
    """SURF, or SIFT in its stead."""

    name = "surf"

    kind: LocalKind = "surf"
    points: int = 1000

    def extract(self, images: Sequence[Bytes]) -> list[Points]:
        extracted = []
        for grey in map(working_image, images):
            found = local_features(grey, self.kind, self.points)
            # Road paint is the same all over a country, and it makes the strongest false matches.
            weights = np.interp(found.keypoints[:, 1] / len(grey), (0.45, 0.8), (1, 0.15))
            frames = np.ascontiguousarray(found.keypoints[:, :3])
            extracted.append(Points(frames, found.descriptors, weights.astype(np.float32)))
        return extracted

    def fit(self, sample: Sample[Points]) -> Bundle:
        descriptors = sample_rows([points.descriptors for points in sample.raws], 30_000)
        whitening = fit_whitening(descriptors, _SIZE)
        # Each subspace of the product quantiser gets a strong axis and a weak one.
        order = np.stack([np.arange(_SUBSPACES), _SIZE - 1 - np.arange(_SUBSPACES)], axis=1)
        whitening = Whitening(
            whitening.mean, np.ascontiguousarray(whitening.axes[:, order.ravel()])
        )
        words = min(max(sample.total_views // 3, 8), _MAX_WORDS)
        index = faiss.index_factory(_SIZE, f"IVF{words},PQ{_SUBSPACES}x4np")
        whitened = padded(whitening(descriptors), 256)
        index.quantizer.add(fit_words(whitened, words))
        index.pq.cp.niter, index.pq.cp.min_points_per_centroid = 8, 1
        index.train(whitened)
        return {"index": faiss.serialize_index(index), **vars(whitening)}

    def encode(self, vocabulary: Bundle, raws: Sequence[Points], views: ViewIds) -> Bundle:
        index = read_index(vocabulary, editable=True)
        whitening = from_bundle(Whitening, vocabulary)
        ids = [_pack(view, points.frames) for view, points in zip(views, raws, strict=True)]
        descriptors = np.concatenate([whitening(points.descriptors) for points in raws])
        add_descriptors(index, descriptors, np.concatenate(ids))
        return make_segment(index, views)

    def fit_growth(self, segments: Sequence[Bundle]) -> Centres:
        return fit_leaves(joined(segments))

    def grow(self, vocabulary: Bundle, segments: Sequence[Bundle]) -> Bundle:
        views = np.concatenate([segment["views"] for segment in segments])
        return {"views": views, **cut_into_leaves(joined(segments), vocabulary[GROWTH])}

    def open(self, vocabulary: Bundle, segments: Sequence[Bundle]) -> KeypointStore:
        return KeypointStore(vocabulary, segments)


def _pack(view: int, frames: Floats) -> NDArray[np.int64]:
    """Ids of 32 bits for the view, 12 each for x and y in steps of 2 pixels, and 8 for log σ."""
    x, y = np.clip(np.rint(frames[:, :2] / 2), 0, 4095).astype(np.int64).T
    scale = np.clip(np.rint(np.log2(frames[:, 2]) * 32 + 32), 0, 255).astype(np.int64)
    return np.asarray(view << VIEW_SHIFT | x << 20 | y << 8 | scale)


def _unpack(ids: NDArray[np.int64]) -> Floats:
    columns = (2 * (ids >> 20 & 4095), 2 * (ids >> 8 & 4095), np.exp2((ids & 255) / 32 - 1))
    return np.stack(columns, axis=1, dtype=np.float32)


class KeypointStore(Store[Points]):
    def __init__(self, vocabulary: Bundle, segments: Sequence[Bundle]) -> None:
        self._whitening = from_bundle(Whitening, vocabulary)
        self._leaves, self._indexes = None, []
        if is_grown(vocabulary):
            self._leaves = LeafIndex(read_index(vocabulary), vocabulary[GROWTH], segments)
        else:
            self._indexes = [read_index(segment) for segment in segments]
        self._views = np.sort(np.concatenate([segment["views"] for segment in segments]))
        for index in self._indexes:
            index.nprobe = _PROBED_WORDS

    def look_up(self, raw: Points, exact: bool = False) -> KeypointEvidence:
        distances, ids = self._neighbours(self._whitening(raw.descriptors), exact)
        margins = (np.minimum(distances[:, -1:], _MAX_DISTANCE) - distances) * raw.weights[:, None]
        points, ranks = np.nonzero((margins > 0) & (ids >= 0))
        ids, margins = ids[points, ranks], margins[points, ranks]
        # Of a keypoint's neighbours in one view, only the nearest counts.
        _, kept = np.unique((ids >> VIEW_SHIFT << VIEW_SHIFT) + points, return_index=True)
        points, ranks, ids, margins = points[kept], ranks[kept], ids[kept], margins[kept]
        lead = distances[points, _VOTING_NEIGHBOURS] - distances[points, ranks]
        lead = np.minimum(np.maximum(lead, 0) * raw.weights[points], margins)
        votes = np.bincount(ids >> VIEW_SHIFT, lead, minlength=self._views[-1] + 1)
        return KeypointEvidence(self._views, votes[self._views], raw.frames[points], ids, margins)

    def _neighbours(self, descriptors: Floats, exact: bool) -> tuple[Floats, NDArray[np.int64]]:
        """Squared distances and ids, nearest first. Where too few are found, the id is -1."""
        found = [index.search(descriptors, _NEIGHBOURS) for index in self._indexes]
        if leaves := self._leaves:
            found = [leaves.search(descriptors, _NEIGHBOURS, _PROBED_WORDS, _MAX_DISTANCE, exact)]
        distances, ids = found[0]
        if len(found) > 1:
            distances, ids = faiss.merge_knn_results(*map(np.stack, zip(*found, strict=True)))
        distances = np.where(ids < 0, np.float32(4), np.maximum(distances, 0))
        # Within a view, ties go by the keypoint, and not by where the segments were cut.
        keys = distances.view(np.int32).astype(np.int64) << VIEW_SHIFT | ids % (1 << VIEW_SHIFT)
        return distances, np.take_along_axis(ids, keys.argsort(axis=1), axis=1)


@dataclass(frozen=True)
class KeypointEvidence(Evidence):
    """The `votes` for each of the stored `views`, and the matches behind them, ordered by view."""

    views: ViewIds
    votes: NDArray[np.floating]
    query_frames: Floats
    ids: NDArray[np.int64]
    weights: Floats

    def shortlist(self, count: int) -> ViewIds:
        bar = np.sort(self.votes)[-count:][0]
        rows = np.flatnonzero(self.votes >= bar)
        return self.views[rows[np.argsort(-self.votes[rows], kind="stable")[:count]]]

    def similarity(self, views: ViewIds) -> Floats:
        rows = np.searchsorted(self.views, views) % len(self.views)
        return np.where(self.views[rows] == views, self.votes[rows], 0).astype(np.float32)

    def agreement(self, views: ViewIds) -> Floats:
        return self._verify(views)[0]

    def closeness(self, views: ViewIds) -> Floats:
        # A bonus for no zoom, and no growing penalty: another lens zooms every view alike.
        scores, zooms = self._verify(views)
        return np.asarray(np.exp(-((np.log(zooms) / _SAME_ZOOM) ** 2)) * (scores > 0))

    def correspondences(self, view: int) -> Floats:
        """The matches that count towards a view's `agreement`, those that count most first.

        A row has x and y in the query and in the view, as fractions of their short sides, and the
        match's part in the cube of the agreement.
        """
        query, stored, weights, _ = self._matches(np.array([view]))
        support = layout_support(query, stored, weights)
        order = np.argsort(-support, kind="stable")[: np.count_nonzero(support)]
        return np.column_stack([query[:, :2], stored[:, :2], support])[order]

    def _verify(self, views: ViewIds) -> tuple[Floats, Floats]:
        return layout_agreement(*self._matches(views))

    def _matches(self, views: ViewIds) -> tuple[Floats, Floats, Floats, NDArray[np.intp]]:
        owners = self.ids >> VIEW_SHIFT
        chosen = np.flatnonzero(np.isin(owners, views))
        chosen = chosen[np.argsort(-self.weights[chosen], kind="stable")]
        # Likewise, a stored keypoint answers only to its strongest match.
        chosen = chosen[np.unique(self.ids[chosen], return_index=True)[1]]
        chosen = chosen[np.lexsort((-self.weights[chosen], owners[chosen]))]
        return (
            self.query_frames[chosen] / np.float32(WORKING_SIDE_PX),
            _unpack(self.ids[chosen]) / np.float32(WORKING_SIDE_PX),
            self.weights[chosen],
            np.searchsorted(owners[chosen], np.stack([views, views + 1], axis=1)),
        )
