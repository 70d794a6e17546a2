"""Segments: the stored vectors of some views.

A segment is a bundle with `index`, a serialised FAISS index, `views`, the ids of its views, and
perhaps more arrays with one row per view. A flat index has one vector per view, in that order.
An inverted index has many, and carries the view's id in the upper half of each vector's id.

Once a feature has grown, a flat index has `sketches` beside it, and an inverted one is replaced
by the arrays of `geo.retrieval.leaves`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from geo.imagery.errors import GeoError
from geo.retrieval.feature import ViewIds, is_grown
from geo.retrieval.leaves import gather, list_ids, rows_of
from geo.workspace.bundles import Bundle
from geo.workspace.catalogue import StoredFeature

VIEW_SHIFT = 32

MAX_SEGMENT_VIEWS = 4096
"""Bounds the memory and time that merging or editing a segment takes."""

_MAX_GROWN_VIEWS = 16_384
_MAX_GROWN_BYTES = 400_000_000
_INDEX_KEYS = {"index", "sketches"}
_LEAF_KEYS = {"starts", "blocks", "ids"}


def make_segment(index: Any, views: ViewIds, **rows: NDArray[Any]) -> Bundle:
    return {"index": faiss.serialize_index(index), "views": views, **rows}


def read_index(bundle: Bundle, key: str = "index", editable: bool = False) -> Any:
    """The FAISS index of a bundle. Unless `editable`, it may point into the bundle's memory."""
    data = bundle[key]
    try:
        if editable:
            return faiss.deserialize_index(np.asarray(data))
        index = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(data), data.size))
    except RuntimeError as error:
        raise GeoError(
            "The workspace is damaged: a stored index cannot be read. Restore it from a copy, "
            "or index the photos into a new workspace."
        ) from error
    faiss.add_to_referenced_objects(index, data)
    return index


def merge(segments: Sequence[Bundle]) -> Bundle:
    """One segment, ready to store, with the views of all. They must share a vocabulary."""
    first = segments[0]
    merged = {key: np.concatenate([s[key] for s in segments]) for key in _row_keys(first)}
    if "starts" in first:
        return merged | gather(list(map(rows_of, segments)), len(first["starts"]) - 1)
    return merged | {key: _packed(joined(segments, key)) for key in first if key in _INDEX_KEYS}


def joined(segments: Sequence[Bundle], key: str = "index") -> Any:
    """One index that can be edited, with the contents of these segments' indexes."""
    index = _unpacked(segments[0], key)
    for segment in segments[1:]:
        index.merge_from(_unpacked(segment, key), 0)
    return index


def without(segment: Bundle, views: ViewIds) -> Bundle:
    """The segment less these views."""
    gone = np.isin(segment["views"], views)
    if not gone.any():
        return segment
    rest = {key: segment[key][~gone] for key in _row_keys(segment)}
    if "starts" in segment:
        rows = rows_of(segment)
        rows.leaves[np.isin(rows.ids >> VIEW_SHIFT, views)] = -1
        return rest | gather([rows], len(segment["starts"]) - 1)
    for key in _INDEX_KEYS & segment.keys():
        index = _unpacked(segment, key)
        if isinstance(index, faiss.IndexIVF):
            ids = np.concatenate([list_ids(index.invlists, word) for word in range(index.nlist)])
            index.remove_ids(ids[np.isin(ids >> VIEW_SHIFT, views)])
        else:
            index.remove_ids(np.flatnonzero(gone))
        rest[key] = _packed(index)
    return rest


def most_views(stored: StoredFeature) -> int:
    """How many views one of the feature's segments may hold."""
    if not (is_grown(stored.vocabulary) and stored.segments):
        return MAX_SEGMENT_VIEWS
    largest = max(stored.segments.values(), key=lambda segment: len(segment["views"]))
    view_bytes = sum(array.nbytes for array in largest.values()) / len(largest["views"])
    return min(_MAX_GROWN_VIEWS, int(_MAX_GROWN_BYTES / view_bytes))


def plan_merges(sizes: Mapping[str, int], most: int = MAX_SEGMENT_VIEWS) -> list[list[str]]:
    """Groups of segments worth merging. A large one is not rewritten to take in a few views."""
    groups: list[list[str]] = []
    total = 0
    for name in sorted(sizes, key=sizes.__getitem__):
        if groups and sizes[name] <= 8 * total and total + sizes[name] <= most:
            groups[-1].append(name)
            total += sizes[name]
        else:
            groups.append([name])
            total = sizes[name]
    # Oldest first, so that the result does not depend on where a run's checkpoints fell.
    return [[name for name in sizes if name in group] for group in groups if len(group) > 1]


def _row_keys(segment: Bundle) -> list[str]:
    return [key for key in segment if key not in _INDEX_KEYS | _LEAF_KEYS]


def _packed(index: Any) -> NDArray[np.uint8]:
    """An inverted index is stored in FAISS's fast-scan layout, which searches four times faster."""
    inverted = isinstance(index, faiss.IndexIVFPQ)
    return np.asarray(faiss.serialize_index(faiss.IndexIVFPQFastScan(index) if inverted else index))


def _unpacked(segment: Bundle, key: str) -> Any:
    """An index that can be edited. FAISS 1.16 overruns a buffer when it merges fast-scan lists."""
    packed = read_index(segment, key, editable=True)
    if not isinstance(packed, faiss.IndexIVFPQFastScan):
        return packed
    quantizer = faiss.clone_index(packed.quantizer)
    index = faiss.IndexIVFPQ(quantizer, packed.d, packed.nlist, packed.pq.M, packed.pq.nbits)
    index.pq, index.is_trained, index.ntotal = packed.pq, True, packed.ntotal
    lists = faiss.downcast_InvertedLists(packed.invlists)
    packer = lists.packer
    for word in range(packed.nlist):
        ids = list_ids(lists, word)
        if len(ids):
            codes = np.zeros((-(-len(ids) // packer.nvec), packer.nvec, packer.code_size), np.uint8)
            blocks = faiss.rev_swig_ptr(lists.get_codes(word), len(codes) * packer.block_size)
            for block, flat in zip(blocks.reshape(len(codes), -1), codes, strict=True):
                packer.unpack_all(faiss.swig_ptr(block), faiss.swig_ptr(flat))
            index.invlists.add_entries(word, len(ids), faiss.swig_ptr(ids), faiss.swig_ptr(codes))
    return index
