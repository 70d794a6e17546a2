"""Which patches tell places apart, learnt from nothing but the references' positions.

A patch that has a close twin in a similar-looking view from somewhere else is road, sky or
traffic. A linear model of that closeness weighs every patch, in references and queries alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geo.features.arrays import Floats, unit_rows

_LEAST_VIEWS = 20
_MOST_VIEWS = 800


@dataclass(frozen=True)
class Saliency:
    """Gives (n, d) patches weights between 0 and 1."""

    slope: Floats
    offset: Floats

    def __call__(self, patches: Floats) -> Floats:
        return np.asarray((1 + np.tanh((patches @ self.slope + self.offset) / 2)) / 2, np.float32)


def fit_saliency(views: Sequence[Floats], elsewhere: NDArray[np.bool_]) -> Saliency:
    """Fit to each view's (n, d) unit patches. `elsewhere[i, j]` says that two views lie far apart.

    With too few such pairs, every weight is a half.
    """
    size = views[0].shape[1]
    usable = np.flatnonzero(elsewhere.any(axis=1))[:_MOST_VIEWS]
    if len(usable) < _LEAST_VIEWS:
        return Saliency(np.zeros(size, np.float32), np.zeros(1, np.float32))
    pooled = np.stack([patches.mean(axis=0) for patches in views])
    pooled = unit_rows(pooled - pooled.mean(axis=0))
    lookalike = np.where(elsewhere, pooled @ pooled.T, -2).argmax(axis=1)
    patches = np.concatenate([views[i] for i in usable])
    twins = np.concatenate([(views[i] @ views[lookalike[i]].T).max(axis=1) for i in usable])
    ridge = 10 * np.eye(size, dtype=np.float32)
    slope = np.linalg.solve(patches.T @ patches + ridge, patches.T @ (twins.mean() - twins))
    slope *= 1.5 / ((patches @ slope).std() + 1e-6)
    return Saliency(slope.astype(np.float32), -(patches @ slope).mean(keepdims=True))
