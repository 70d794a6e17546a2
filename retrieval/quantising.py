"""Encoding descriptors for an inverted file with 4-bit product codes, about twice as fast as
FAISS, whose general encoder is slow on subspaces of two values."""

from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from geo.features.arrays import Floats
from geo.features.kernel import kernel

_BLOCK = 256  # So that a block's distances to the words stay in the processor's cache.


def add_descriptors(index: Any, descriptors: Floats, ids: NDArray[np.int64]) -> None:
    """As `index.add_with_ids`, for an `IndexIVFPQ` with two values and four bits a subspace."""
    words = index.quantizer.reconstruct_n(0, index.nlist)
    columns, halves = np.ascontiguousarray(words.T), (words * words).sum(axis=1) / 2
    nearest = np.empty(len(descriptors), "<u4")
    for start in range(0, len(descriptors), _BLOCK):
        products = descriptors[start : start + _BLOCK] @ columns
        products -= halves
        nearest[start : start + _BLOCK] = products.argmax(axis=1)
    centres = faiss.vector_to_array(index.pq.centroids).reshape(index.pq.M, 16, 2)
    residuals = np.ascontiguousarray((descriptors - words[nearest]).T)
    codes = np.empty((index.pq.M, len(descriptors)), np.uint8)
    _nearest_centres(residuals, centres, codes)
    lists = nearest.view(np.uint8).reshape(-1, 4)[:, : index.coarse_code_size()]
    index.add_sa_codes(np.hstack([lists, (codes[::2] | codes[1::2] << 4).T]), ids)


@kernel
def _nearest_centres(values: Floats, centres: Floats, codes: NDArray[np.uint8]) -> None:
    """`values` is (2 × subspaces, n), so that the loop over descriptors can be vectorised."""
    for space in range(len(centres)):
        xs, ys, out, own = values[2 * space], values[2 * space + 1], codes[space], centres[space]
        for i in range(len(out)):
            least, code = np.float32(1e30), 0
            for centre in range(16):
                dx, dy = xs[i] - own[centre, 0], ys[i] - own[centre, 1]
                distance = dx * dx + dy * dy
                code = centre if distance < least else code
                least = min(distance, least)
            out[i] = code
