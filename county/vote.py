"""The vote of the nearest indexed places on a query's region, and blending it with a net."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.cnn.scores import log_loss

Probabilities = NDArray[np.float64]


@dataclass(frozen=True)
class Votes:
    """Each query's `shares` of the vote by region, and its search's confidence."""

    shares: Probabilities
    confidence: NDArray[Any]


def votes_of(regions: NDArray[np.intp], confidence: NDArray[Any], region_count: int) -> Votes:
    """Count the regions of each query's ranked places, by the inverse cube of their ranks.

    A region of -1 abstains. Where the best place does, the search's confidence says nothing.
    """
    tally = np.zeros((len(regions), region_count + 1))
    weights = np.arange(1.0, regions.shape[1] + 1) ** -3
    np.add.at(tally, (np.arange(len(regions))[:, None], regions), weights)
    shares = tally[:, :-1] / np.maximum(tally[:, :-1].sum(axis=1, keepdims=True), 1e-12)
    return Votes(shares, np.where(regions[:, 0] < 0, 0, confidence))


@dataclass(frozen=True)
class Blend:
    """The vote counts by `weight` times the search's confidence that it has found the place."""

    method: str
    weight: float

    def __call__(self, probabilities: Probabilities, votes: Votes) -> Probabilities:
        share = self.weight * votes.confidence[:, None]
        return np.asarray((1 - share) * probabilities + share * votes.shares)


def fit_blend(
    method: str, probabilities: Probabilities, votes: Votes, truth: NDArray[np.intp]
) -> Blend | None:
    """The strongest blend that makes held-out answers likelier and no less often right."""
    hits = (probabilities.argmax(axis=1) == truth).sum()
    for blend in (Blend(method, weight) for weight in (0.99, 0.5, 0.25)):
        mixed = blend(probabilities, votes)
        likelier = log_loss(mixed, truth) < log_loss(probabilities, truth)
        if likelier and (mixed.argmax(axis=1) == truth).sum() >= hits:
            return blend
    return None
