"""Search by one vector per view: an exact scan of inner products in FAISS."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from geo.features.arrays import Floats
from geo.retrieval.feature import Evidence, Feature, Raw, Store, ViewIds
from geo.retrieval.segments import make_segment, read_index
from geo.workspace.bundles import Bundle


class VectorFeature(Feature[Raw]):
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

    def open(self, vocabulary: Bundle, segments: Sequence[Bundle]) -> "VectorStore[Raw]":
        return VectorStore(self, vocabulary, segments)


class VectorStore(Store[Raw]):
    def __init__(
        self, feature: VectorFeature[Raw], vocabulary: Bundle, segments: Sequence[Bundle]
    ) -> None:
        self.feature, self.vocabulary, self.segments = feature, vocabulary, segments
        self.indexes = [read_index(segment) for segment in segments]
        self._orders = [np.argsort(segment["views"]) for segment in segments]

    def look_up(self, raw: Raw) -> "VectorEvidence":
        return VectorEvidence(self, self.feature.vectors(self.vocabulary, [raw])[0])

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

    def shortlist(self, count: int) -> ViewIds:
        scores, views = [], []
        for index, segment in zip(self.store.indexes, self.store.segments, strict=True):
            products, rows = index.search(self.vector[None], min(count, index.ntotal))
            scores.append(products[0])
            views.append(segment["views"][rows[0]])
        return np.concatenate(views)[np.argsort(-np.concatenate(scores), kind="stable")[:count]]

    def similarity(self, views: ViewIds) -> Floats:
        products = np.zeros(len(views), np.float32)
        for number, found, rows in self.store.find(views):
            products[found] = self.store.indexes[number].reconstruct_batch(rows) @ self.vector
        return products
