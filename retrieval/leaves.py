"""The inverted file of a large workspace: each word's list cut into leaves, read from the disk.

The codes are those of the small index. A descriptor is compared with the leaves nearest to it
until a fixed number of codes has been seen, so the time hardly grows with the workspace. FAISS
would copy fast-scan lists into memory, and build its tables again for every segment; this scans
them where they lie.

A segment has `ids` in the order of their leaves, the row at which each leaf `starts`, and the
codes in `blocks` of shape (n, code bytes, `LANES`).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from geo.features.aggregation import fit_words
from geo.features.arrays import Bytes, Floats, Ints
from geo.features.kernel import kernel
from geo.retrieval.lookup import LANES, sum_lookups
from geo.workspace.bundles import Bundle

Ids = NDArray[np.int64]
Centres = NDArray[np.int8]
"""(words, values, `LEAVES`): each leaf's offset from its word, times `_CENTRE_SCALE`."""

LEAVES = 64
SCANNED_CODES = 40_000
"""For each descriptor of a query. It is about all that its words hold among 8,000 views."""

_LEAST_LEAVES = 8
_SAMPLE_PER_WORD = 2000
_CENTRE_SCALE = np.float32(200)
_FAR = 255


@dataclass(frozen=True)
class Rows:
    """Codes in blocks of any width, their ids, and the leaf of each, or -1 to leave it out."""

    blocks: Bytes
    ids: Ids
    leaves: Ints


def rows_of(segment: Bundle) -> Rows:
    sizes = np.diff(segment["starts"])
    leaves = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return Rows(segment["blocks"], segment["ids"], leaves)


def gather(parts: Sequence[Rows], leaf_count: int) -> dict[str, NDArray[Any]]:
    """The `starts`, `blocks` and `ids` of a segment with all these rows."""
    starts = np.zeros(leaf_count + 1, np.int64)
    for part in parts:
        _count(part.leaves, starts[1:])
    np.cumsum(starts, out=starts)
    blocks = np.zeros((-(-starts[-1] // LANES), parts[0].blocks.shape[1], LANES), np.uint8)
    ids, cursors = np.empty(starts[-1], np.int64), starts.copy()
    for part in parts:
        _scatter(_frozen(part.blocks), _frozen(part.ids), part.leaves, cursors, blocks, ids)
    return {"starts": starts.astype(np.int32), "blocks": blocks, "ids": ids}


def fit_leaves(index: Any) -> Centres:
    """Cluster what each word holds in an `IndexIVFPQ`."""
    centres = []
    for codes, _ in _lists(index):
        offsets = _decode(index, codes[:: len(codes) // _SAMPLE_PER_WORD + 1])
        centres.append(fit_words(offsets, LEAVES).T)
    return np.asarray(np.clip(np.rint(np.array(centres) * _CENTRE_SCALE), -127, 127), np.int8)


def cut_into_leaves(index: Any, centres: Centres) -> dict[str, NDArray[Any]]:
    """What `gather` gives for the contents of an `IndexIVFPQ`."""
    lists, leaves = list(_lists(index)), []
    for word, (codes, _) in enumerate(lists):
        own = centres[word] / _CENTRE_SCALE
        products = _decode(index, codes) @ own - (own * own).sum(axis=0) / 2
        leaves.append(word * LEAVES + products.argmax(axis=1))
    codes, ids = map(np.concatenate, zip(*lists, strict=True))
    rows = Rows(codes[..., None], ids, np.concatenate(leaves, dtype=np.int32))
    return gather([rows], len(centres) * LEAVES)


class LeafIndex:
    """Searches segments that were cut from `index`, an `IndexIVFPQ` that may be empty."""

    def __init__(self, index: Any, centres: Centres, segments: Sequence[Bundle]) -> None:
        self._index, self._centres, self._segments = index, _frozen(centres), segments
        self._words = index.quantizer.reconstruct_n(0, index.nlist)
        self._codebook = np.ascontiguousarray(_codebook(index).transpose(0, 2, 1))
        self._sizes = np.sum([np.diff(segment["starts"]) for segment in segments], 0, np.int64)

    def search(
        self, descriptors: Floats, count: int, probes: int, reach: float, exact: bool = False
    ) -> tuple[Floats, Ids]:
        """Squared distances and ids of the nearest codes within `reach`, else -1, nearest first.

        With `exact`, all leaves of the `probes` nearest words are scanned.
        """
        words = self._index.quantizer.search(descriptors, probes)[1]
        offsets = descriptors[:, None] - self._words[words]
        tables = np.empty((*words.shape, len(self._codebook), 16), np.uint8)
        apart = np.empty((len(words), probes * LEAVES), np.float32)
        _measure(offsets, words, self._centres, self._codebook, _FAR / reach, apart, tables)
        leaves, runs = np.empty(apart.shape, np.int32), np.empty(len(words), np.int32)
        budget = np.iinfo(np.int64).max if exact else SCANNED_CODES
        order = apart.argsort(axis=1)
        _choose(order, words, self._sizes, budget, leaves, runs)
        steps = np.full((len(words), count), _FAR, np.uint8)
        rows, first = np.full(steps.shape, -1, np.int64), 0
        # Descriptors of one word take turns, so that its leaves stay in the processor's cache.
        turns, sums = words[:, 0].argsort(), np.empty(LANES, np.uint8)
        for segment in self._segments:
            stored = _frozen(segment["blocks"]), _frozen(segment["starts"]), first
            _scan(*stored, turns, order, leaves, runs, tables, sums, steps, rows)
            first += len(segment["ids"])
        ids = np.full_like(rows, -1)
        for segment in self._segments:
            inside = (rows >= 0) & (rows < len(segment["ids"]))
            ids[inside] = segment["ids"][rows[inside]]
            rows -= len(segment["ids"])
        return steps * np.float32(reach / _FAR), ids


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Numba would compile a kernel twice, for mapped arrays and for those that can be written."""
    view = array.view()
    view.flags.writeable = False
    return view


def list_ids(lists: Any, word: int) -> Ids:
    """The ids in one of FAISS's inverted lists."""
    size = lists.list_size(word)
    return np.asarray(faiss.rev_swig_ptr(lists.get_ids(word), size) if size else (), np.int64)


def _lists(index: Any) -> Iterator[tuple[Bytes, Ids]]:
    """Each word's codes and ids. They point into the index."""
    lists, width = index.invlists, index.code_size
    for word in range(index.nlist):
        ids = list_ids(lists, word)
        codes = faiss.rev_swig_ptr(lists.get_codes(word), len(ids) * width) if len(ids) else ()
        yield np.asarray(codes, np.uint8).reshape(-1, width), ids


def _codebook(index: Any) -> Floats:
    return np.asarray(faiss.vector_to_array(index.pq.centroids).reshape(index.pq.M, 16, 2))


def _decode(index: Any, codes: Bytes) -> Floats:
    offsets = np.empty((len(codes), index.d), np.float32)
    _look_up_centres(np.ascontiguousarray(codes), _codebook(index), offsets)
    return offsets


@kernel
def _look_up_centres(codes: Bytes, codebook: Floats, offsets: Floats) -> None:
    for row in range(len(codes)):
        for space in range(len(codebook)):
            code = codes[row, space >> 1] >> 4 * (space & 1) & 15
            offsets[row, 2 * space] = codebook[space, code, 0]
            offsets[row, 2 * space + 1] = codebook[space, code, 1]


@kernel
def _count(leaves: Ints, sizes: Ids) -> None:
    for leaf in leaves:
        if leaf >= 0:
            sizes[leaf] += 1


@kernel
def _scatter(
    blocks: Bytes, ids: Ids, leaves: Ints, cursors: Ids, all_blocks: Bytes, all_ids: Ids
) -> None:
    for row, leaf in enumerate(leaves):
        if leaf >= 0:
            block, lane = divmod(row, blocks.shape[2])
            target = cursors[leaf]
            cursors[leaf] += 1
            all_ids[target] = ids[row]
            for byte in range(blocks.shape[1]):
                all_blocks[target // LANES, byte, target % LANES] = blocks[block, byte, lane]


@kernel
def _measure(
    offsets: Floats,
    words: Ids,
    centres: Centres,
    codebook: Floats,
    scale: float,
    apart: Floats,
    tables: Bytes,
) -> None:
    """Each descriptor's distances to its words' leaves, and in steps to the subspaces' centres."""
    for point in range(len(words)):
        for probe in range(words.shape[1]):
            offset, own = offsets[point, probe], centres[words[point, probe]]
            out = apart[point, probe * LEAVES :]
            for leaf in range(LEAVES):
                out[leaf] = 0
            for axis in range(len(offset)):
                value, row = offset[axis] * _CENTRE_SCALE, own[axis]
                for leaf in range(len(row)):
                    gap = value - np.float32(row[leaf])
                    out[leaf] += gap * gap
            for space in range(len(codebook)):
                x, y, table = offset[2 * space], offset[2 * space + 1], tables[point, probe, space]
                xs, ys = codebook[space, 0], codebook[space, 1]
                for code in range(16):
                    dx, dy = x - xs[code], y - ys[code]
                    step = (dx * dx + dy * dy) * np.float32(scale) + np.float32(0.5)
                    table[code] = np.int32(min(step, np.float32(_FAR)))


@kernel
def _choose(order: Ids, words: Ids, sizes: Ids, budget: int, leaves: Ints, runs: Ints) -> None:
    """For each descriptor, its leaves nearest first, and how many of them the budget allows."""
    for point in range(len(order)):
        seen = run = 0
        while run < order.shape[1] and (seen < budget or run < _LEAST_LEAVES):
            probe, leaf = divmod(order[point, run], LEAVES)
            leaves[point, run] = words[point, probe] * LEAVES + leaf
            seen += sizes[leaves[point, run]]
            run += 1
        runs[point] = run


@kernel
def _scan(
    blocks: Bytes,
    starts: Ints,
    first: int,
    turns: Ids,
    order: Ids,
    leaves: Ints,
    runs: Ints,
    tables: Bytes,
    sums: Bytes,
    steps: Bytes,
    rows: Ids,
) -> None:
    """Keep each descriptor's least distances in `steps`, and `first` plus their rows in `rows`."""
    last = steps.shape[1] - 1
    for point in turns:
        for run in range(runs[point]):
            start, end = starts[leaves[point, run]], starts[leaves[point, run] + 1]
            table = tables[point, order[point, run] // LEAVES]
            for block in range(start // LANES, (end + LANES - 1) // LANES if end > start else 0):
                if sum_lookups(blocks, block, table, sums) >= steps[point, last]:
                    continue
                for row in range(max(start, block * LANES), min(end, (block + 1) * LANES)):
                    step, rank = sums[row - block * LANES], last
                    if step < steps[point, last]:
                        while rank and steps[point, rank - 1] > step:
                            steps[point, rank] = steps[point, rank - 1]
                            rows[point, rank] = rows[point, rank - 1]
                            rank -= 1
                        steps[point, rank], rows[point, rank] = step, first + row
