"""What is fitted to a set of descriptors: whitening, and vocabularies of visual words."""

from collections.abc import Sequence
from dataclasses import dataclass

import faiss
import numpy as np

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


def sample_rows(groups: Sequence[Floats], limit: int) -> Floats:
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
