"""The shortlist of a large workspace: a scan of one-bit sketches, for exact re-scoring.

A vector is turned at random, cut to at most 2,048 values and kept as their signs (RaBitQ; Gao and
Long 2024). Nothing but a centre is learnt, so the sketches suit photos of any later kind.
"""

from collections.abc import Sequence
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from geo.features.arrays import Floats

_BITS = 2048
_CHUNK = 256


class Sketcher:
    """Sketches vectors that lie about a `centre`."""

    def __init__(self, centre: Floats) -> None:
        self._rotation = faiss.HadamardRotation(len(centre), 0)
        self._centre = self.turn(centre[None])

    def turn(self, vectors: Floats) -> Floats:
        return np.ascontiguousarray(self._rotation.apply(vectors)[:, :_BITS])

    def sketch(self, stored: Any) -> Any:
        """An index of sketches of the vectors in a flat FAISS index."""
        index = faiss.IndexRaBitQ(self._centre.shape[1], faiss.METRIC_INNER_PRODUCT)
        index.train(self._centre)
        for start in range(0, stored.ntotal, _CHUNK):
            index.add(self.turn(stored.reconstruct_n(start, min(_CHUNK, stored.ntotal - start))))
        return index

    def candidates(
        self, indexes: Sequence[Any], vector: Floats, count: int
    ) -> list[NDArray[np.int64]]:
        """For each index, its rows among the `count` best sketches of all."""
        query, bar = self.turn(vector[None]), -np.inf
        scores, rows = np.empty(0, np.float32), np.empty(0, np.int64)
        for number, index in enumerate(indexes):
            # Only what beats the best so far comes back, which is soon very little.
            _, products, found = index.range_search(query, bar)
            scores, rows = np.append(scores, products), np.append(rows, number << 32 | found)
            if len(rows) > count:
                best = np.argpartition(scores, -count)[-count:]
                scores, rows = scores[best], rows[best]
                bar = float(scores.min())
        rows.sort()
        return np.split(rows & 0xFFFFFFFF, np.searchsorted(rows >> 32, range(1, len(indexes))))
