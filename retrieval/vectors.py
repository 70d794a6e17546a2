"""Search by one vector per view: inner products in FAISS, all of them until the set is large."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from geo.features.arrays import Floats
from geo.retrieval.feature import GROWTH, Evidence, Feature, Store, ViewIds, is_grown
from geo.retrieval.segments import make_segment, merge, read_index
from geo.retrieval.sketches import Sketcher
from geo.workspace.bundles import Bundle

_CENTRE_SAMPLE = 256
_DECODED_ROWS = 64
_RESCORED_PER_RESULT = 20
_RESCORED_PER_ROOT = 2
"""Times the square root of the stored views: more of them hide a match among more sketches."""


class VectorFeature[Raw](Feature[Raw]):
    """A feature that gives each view one vector of length 1."""

    @abstractmethod
    def vectors(self, vocabulary: Bundle, raws: Sequence[Raw]) -> Floats:
        """The vectors, of shape (views, d)."""

    def byte_range(self, size: int) -> tuple[float, float] | None:
        """The range of the values, if one byte each is enough; else they are stored as float16."""
        return None

    def encode(self, vocabulary: Bundle, raws: Sequence[Raw], views: ViewIds) -> Bundle:
        return self.segment(self.vectors(vocabulary, raws), views)

    def segment(self, vectors: Floats, views: ViewIds) -> Bundle:
        size = vectors.shape[1]
        bounds, kinds = self.byte_range(size), faiss.ScalarQuantizer
        kind = kinds.QT_8bit_uniform if bounds else kinds.QT_fp16
        index = faiss.IndexScalarQuantizer(size, kind, faiss.METRIC_INNER_PRODUCT)
        if bounds:
            index.train(np.repeat(np.array(bounds, np.float32)[:, None], size, axis=1))
        index.add(vectors)
        return make_segment(index, views)

    def fit_growth(self, segments: Sequence[Bundle]) -> Floats:
        samples = [
            index.reconstruct_batch(np.arange(0, index.ntotal, index.ntotal // _CENTRE_SAMPLE + 1))
            for index in map(read_index, segments)
        ]
        return np.asarray(np.concatenate(samples).mean(axis=0))

    def grow(self, vocabulary: Bundle, segments: Sequence[Bundle]) -> Bundle:
        segment = merge(segments)
        sketches = Sketcher(vocabulary[GROWTH]).sketch(read_index(segment))
        return {**segment, "sketches": faiss.serialize_index(sketches)}

    def open(self, vocabulary: Bundle, segments: Sequence[Bundle]) -> VectorStore[Raw]:
        return VectorStore(self, vocabulary, segments)


class VectorStore[Raw](Store[Raw]):
    def __init__(
        self, feature: VectorFeature[Raw], vocabulary: Bundle, segments: Sequence[Bundle]
    ) -> None:
        self.feature, self.vocabulary, self.segments = feature, vocabulary, segments
        self.indexes = [read_index(segment) for segment in segments]
        self._orders = [np.argsort(segment["views"]) for segment in segments]
        self._sketcher = Sketcher(vocabulary[GROWTH]) if is_grown(vocabulary) else None
        self._sketches = [read_index(s, "sketches") for s in segments if self._sketcher]
        self._view_count = sum(map(len, self._orders))

    def look_up(self, raw: Raw, exact: bool = False) -> VectorEvidence:
        return VectorEvidence(self, self.feature.vectors(self.vocabulary, [raw])[0], exact)

    def nearest(self, vector: Floats, count: int, exact: bool = False) -> ViewIds:
        """The ids of up to `count` views with the largest inner products, the largest first."""
        found = []
        if self._sketcher and not exact:
            rescored = max(
                _RESCORED_PER_RESULT * count, _RESCORED_PER_ROOT * math.isqrt(self._view_count)
            )
            candidates = self._sketcher.candidates(self._sketches, vector, rescored)
            for index, rows in zip(self.indexes, candidates, strict=True):
                found.append((_products(index, rows, vector), rows))
        else:
            for index in self.indexes:
                products, rows = index.search(vector[None], min(count, index.ntotal))
                found.append((products[0], rows[0]))
        views = [s["views"][rows] for s, (_, rows) in zip(self.segments, found, strict=True)]
        scores = np.concatenate([products for products, _ in found])
        return np.concatenate(views)[np.argsort(-scores, kind="stable")[:count]]

    def find(self, views: ViewIds) -> Iterator[tuple[int, NDArray[np.intp], NDArray[np.intp]]]:
        """For each segment that has some: its number, their places in `views`, and their rows."""
        for number, (segment, order) in enumerate(zip(self.segments, self._orders, strict=True)):
            stored = segment["views"]
            rows = order[np.searchsorted(stored, views, sorter=order) % len(order)]
            found = np.flatnonzero(stored[rows] == views)
            if len(found):
                yield number, found, rows[found]


@dataclass(frozen=True)
class VectorEvidence(Evidence):
    store: VectorStore[Any]
    vector: Floats
    exact: bool

    def shortlist(self, count: int) -> ViewIds:
        return self.store.nearest(self.vector, count, self.exact)

    def similarity(self, views: ViewIds) -> Floats:
        products = np.zeros(len(views), np.float32)
        for number, found, rows in self.store.find(views):
            products[found] = _products(self.store.indexes[number], rows, self.vector)
        return products


def _products(index: Any, rows: NDArray[np.integer], vector: Floats) -> Floats:
    """The vector's inner products with some rows of a flat index."""
    blocks = np.array_split(rows, len(rows) // _DECODED_ROWS + 1)
    return np.concatenate([index.reconstruct_batch(block) @ vector for block in blocks])
