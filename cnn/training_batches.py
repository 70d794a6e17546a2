"""What a net learns from, and making its batches ahead of it."""

import math
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Load = Callable[[NDArray[np.intp], np.random.Generator], tuple[Any, Any]]
"""Makes the inputs and targets of some samples, drawing only on the generator that it is given."""

Feed = Callable[[Sequence[NDArray[np.intp]], tuple[int, int]], Any]
"""Makes a Keras data set of some batches and a seed."""

_forked: list[Load] = []


@dataclass(frozen=True, slots=True)
class Samples:
    """Data that is loaded one batch at a time, so that it may stay on disk.

    `repeats[i]` is how often sample `i` comes up in an epoch, on average; by default once.
    """

    count: int
    load: Load
    repeats: NDArray[np.float64] | None = None

    @property
    def per_epoch(self) -> int:
        return self.count if self.repeats is None else round(float(self.repeats.sum()))

    def shuffled(self, rng: np.random.Generator) -> NDArray[np.intp]:
        """One epoch's samples. Systematic sampling gives each its share, rounded up or down."""
        if self.repeats is None:
            return rng.permutation(self.count)
        order = rng.permutation(self.count)
        edges = np.cumsum(self.repeats[order])
        marks = (np.arange(self.per_epoch) + rng.random()) * edges[-1] / self.per_epoch
        return rng.permutation(order[np.searchsorted(edges[:-1], marks, side="right")])

    def full_batches(
        self, steps: int, size: int, rng: np.random.Generator
    ) -> list[NDArray[np.intp]]:
        """Batches of one size, which are compiled once and steady batch normalisation."""
        passes = math.ceil(steps * size / self.per_epoch)
        order = np.concatenate([self.shuffled(rng) for _ in range(passes)])
        return list(order[: steps * size].reshape(steps, size))


def feed(load: Load, threads: int = 1) -> Feed:
    """Batches that are the same whichever thread makes them."""
    import keras

    def dataset(batches: Sequence[NDArray[np.intp]], seed: tuple[int, int]) -> Any:
        class Batches(keras.utils.PyDataset):  # type: ignore[misc]
            def __len__(self) -> int:
                return len(batches)

            def __getitem__(self, step: int) -> tuple[Any, Any]:
                return load(batches[step], np.random.default_rng((*seed, step + 1)))

        return Batches(workers=threads, max_queue_size=64)

    return dataset


@contextmanager
def loading(load: Load, processes: int) -> Iterator[Feed]:
    """Like `feed`, in processes that last the whole run: on a GPU, forking outlasts an epoch."""
    if processes < 2:
        yield feed(load)
        return
    with multiprocessing.get_context("fork").Pool(processes, _forked.append, (load,)) as pool:
        yield feed(lambda *batch: pool.apply(_load_forked, batch), processes)


def _load_forked(indices: NDArray[np.intp], rng: np.random.Generator) -> tuple[Any, Any]:
    return _forked[0](indices, rng)
