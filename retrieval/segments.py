"""Segments: the stored vectors of some views.

A segment is a bundle with `index`, a serialised FAISS index, `views`, the ids of its views, and
perhaps more arrays with one row per view. A flat index has one vector per view, in that order.
An inverted index has many, and carries the view's id in the upper half of each vector's id.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from geo.imagery.errors import GeoError
from geo.retrieval.feature import ViewIds
from geo.workspace.bundles import Bundle

VIEW_SHIFT = 32

MAX_SEGMENT_VIEWS = 4096
"""Bounds the memory and time that merging or editing a segment takes."""


def make_segment(index: Any, views: ViewIds, **rows: NDArray[Any]) -> Bundle:
    return {"index": faiss.serialize_index(index), "views": views, **rows}


def read_index(bundle: Bundle, editable: bool = False) -> Any:
    """The FAISS index of a bundle. Unless `editable`, it may point into the bundle's memory."""
    data = bundle["index"]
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
    index = _unpacked(segments[0])
    for segment in segments[1:]:
        index.merge_from(_unpacked(segment), 0)
    keys = [key for key in segments[0] if key != "index"]
    return _packed(index, {key: np.concatenate([s[key] for s in segments]) for key in keys})


def without(segment: Bundle, views: ViewIds) -> Bundle:
    """The segment less these views."""
    gone = np.isin(segment["views"], views)
    if not gone.any():
        return segment
    index = _unpacked(segment)
    if isinstance(index, faiss.IndexIVF):
        ids = np.concatenate([_list_ids(index.invlists, word) for word in range(index.nlist)])
        index.remove_ids(ids[np.isin(ids >> VIEW_SHIFT, views)])
    else:
        index.remove_ids(np.flatnonzero(gone))
    return _packed(index, {key: rows[~gone] for key, rows in segment.items() if key != "index"})


def plan_merges(sizes: Mapping[str, int]) -> list[list[str]]:
    """Groups of segments worth merging. A large one is not rewritten to take in a few views."""
    groups: list[list[str]] = []
    total = 0
    for name in sorted(sizes, key=sizes.__getitem__):
        if groups and sizes[name] <= 8 * total and total + sizes[name] <= MAX_SEGMENT_VIEWS:
            groups[-1].append(name)
            total += sizes[name]
        else:
            groups.append([name])
            total = sizes[name]
    return [group for group in groups if len(group) > 1]


def _packed(index: Any, rows: Mapping[str, NDArray[Any]]) -> Bundle:
    """An inverted index is stored in FAISS's fast-scan layout, which searches four times faster."""
    inverted = isinstance(index, faiss.IndexIVFPQ)
    return make_segment(faiss.IndexIVFPQFastScan(index) if inverted else index, **rows)


def _unpacked(segment: Bundle) -> Any:
    """An index that can be edited. FAISS 1.16 overruns a buffer when it merges fast-scan lists."""
    packed = read_index(segment, editable=True)
    if not isinstance(packed, faiss.IndexIVFPQFastScan):
        return packed
    quantizer = faiss.clone_index(packed.quantizer)
    index = faiss.IndexIVFPQ(quantizer, packed.d, packed.nlist, packed.pq.M, packed.pq.nbits)
    index.pq, index.is_trained, index.ntotal = packed.pq, True, packed.ntotal
    lists = faiss.downcast_InvertedLists(packed.invlists)
    packer = lists.packer
    for word in range(packed.nlist):
        ids = _list_ids(lists, word)
        if len(ids):
            codes = np.zeros((-(-len(ids) // packer.nvec), packer.nvec, packer.code_size), np.uint8)
            blocks = faiss.rev_swig_ptr(lists.get_codes(word), len(codes) * packer.block_size)
            for block, flat in zip(blocks.reshape(len(codes), -1), codes, strict=True):
                packer.unpack_all(faiss.swig_ptr(block), faiss.swig_ptr(flat))
            index.invlists.add_entries(word, len(ids), faiss.swig_ptr(ids), faiss.swig_ptr(codes))
    return index


def _list_ids(lists: Any, word: int) -> NDArray[np.int64]:
    size = lists.list_size(word)
    return np.asarray(faiss.rev_swig_ptr(lists.get_ids(word), size) if size else (), np.int64)
