"""What is fitted to a set of descriptors: whitening, and vocabularies of visual words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from geo.features.arrays import Floats, unit_rows


@dataclass(frozen=True)
class Whitening:
    """Centres descriptors, projects them on scaled principal axes, and gives them length 1."""

    mean: Floats
    axes: Floats

    def __call__(self, descriptors: Floats) -> Floats:
        return unit_rows((descriptors - self.mean) @ self.axes)


def fit_whitening(sample: Floats, size: int, strength: float = 0.5) -> Whitening:
    """Fit the `size` main axes of (n, d) descriptors, largest first.

    `strength` 1 evens out their variances, and 0 leaves them. The covariance is shrunk towards
    a sphere as if by d more samples, so that few samples, or none, change little.
    """
    count, dimensions = sample.shape
    mean = sample.sum(axis=0) / np.float32(count + 1)
    centred = sample - mean
    scatter = (centred.T @ centred).astype(np.float64)
    scatter += np.eye(dimensions) * (np.trace(scatter) / (count + 1) + 1e-9)
    variances, axes = np.linalg.eigh(scatter)
    axes = axes / (variances / variances.mean()) ** (strength / 2)
    return Whitening(mean, np.ascontiguousarray(axes[:, ::-1][:, :size], np.float32))


def sample_rows(groups: Sequence[NDArray[Any]], limit: int) -> Floats:
    """About `limit` rows at most, drawn evenly from the groups, the same on every run."""
    random, share = np.random.default_rng(0), -(-limit // len(groups))
    rows = [group[random.permutation(len(group))[:share]] for group in groups]
    return np.concatenate(rows, dtype=np.float32)


def padded(sample: Floats, rows: int) -> Floats:
    """The sample, filled up to `rows` with random unit vectors so that clustering can run."""
    shape = (max(0, rows - len(sample)), sample.shape[1])
    filler = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    return np.concatenate([sample, unit_rows(filler)])


def fit_words(sample: Floats, words: int) -> Floats:
    """A vocabulary of shape (words, d): the k-means centres of the sample."""
    clustering = faiss.Kmeans(sample.shape[1], words, niter=6, min_points_per_centroid=1)
    clustering.train(padded(sample, words))
    return np.asarray(clustering.centroids, np.float32)


@dataclass(frozen=True)
class Vlad:
    """VLAD (Jégou et al. 2010) with weighted descriptors and a whitening for each word.

    `words` is (k, d) and `word_axes` is (k, d, size). A vector has k × size values.
    """

    words: Floats
    word_axes: Floats

    def __call__(self, descriptors: Floats, weights: Floats) -> Floats:
        members = _memberships(descriptors, self.words)
        weighted = members * weights
        mass = weighted.sum(axis=1, keepdims=True)
        residuals = (weighted @ descriptors - mass * self.words)[:, None] @ self.word_axes
        # A word counts by its mean weight, and barely by how often it repeats.
        counts = np.maximum(members.sum(axis=1, keepdims=True), 1)
        scaled = unit_rows(residuals[:, 0]) * mass / counts**0.75
        return unit_rows(np.asarray(scaled, np.float32).ravel())


def fit_vlad(sample: Floats, words: int, size: int) -> Vlad:
    """Fit `words` words, each with `size` axes, to (n, d) descriptors."""
    centres = fit_words(sample, words)
    axes = [fit_whitening(sample[row > 0], size).axes for row in _memberships(sample, centres)]
    return Vlad(centres, np.stack(axes))


def _memberships(descriptors: Floats, words: Floats) -> Floats:
    """(k, n): 1 where a word is the descriptor's nearest."""
    nearest = (descriptors @ words.T - (words * words).sum(axis=1) / 2).argmax(axis=1)
    return np.asarray(nearest == np.arange(len(words))[:, None], np.float32)


def gem(patches: Floats, power: float = 3.0) -> Floats:
    """Generalised-mean pooling (Radenović et al. 2018) of (..., d) activations to a unit vector."""
    rows = np.maximum(patches.reshape(-1, patches.shape[-1]), 0)
    return unit_rows(np.asarray((rows**power).mean(axis=0) ** (1 / power), np.float32))


@dataclass(frozen=True)
class Damping:
    """Whitening for long vectors and few samples: it shrinks the main axes and drops none.

    What a set never showed is kept at full strength, so queries from another season or hour
    do not lose what tells them apart.
    """

    centre: Floats
    main_axes: Floats
    cuts: Floats

    def __call__(self, vectors: Floats) -> Floats:
        centred = vectors - self.centre
        return unit_rows(centred - (centred @ self.main_axes * self.cuts) @ self.main_axes.T)


def fit_damping(sample: Floats, strength: float = 0.5) -> Damping:
    """Fit to (n, d) vectors. A quarter as many axes as samples are damped, up to 256."""
    centre = sample.sum(axis=0) / np.float32(len(sample) + 1)
    centred = sample - centre
    count = min(256, len(sample) // 4, sample.shape[1] // 2)
    variances, mixes = np.linalg.eigh(centred @ centred.T)
    variances = np.maximum(variances[::-1][:count], 1e-3 * variances[-1] + 1e-12)
    axes = unit_rows(mixes[:, ::-1][:, :count].T @ centred).T
    cuts = 1 - (variances[-1:] / variances) ** (strength / 2)
    return Damping(centre, np.ascontiguousarray(axes), cuts.astype(np.float32))
