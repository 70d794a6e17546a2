"""Probabilities from scores, their calibration, and how often they are right."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_CALIBRATION_BINS = 15


@dataclass(frozen=True, slots=True)
class Share:
    """`hits` out of `total`, with Wilson's 95% interval."""

    hits: int
    total: int

    @classmethod
    def of(cls, hits: NDArray[np.bool_]) -> Share:
        return cls(int(hits.sum()), len(hits))

    @property
    def value(self) -> float:
        return self.hits / self.total

    @property
    def interval(self) -> tuple[float, float]:
        z, n = 1.959964, self.total
        reach = z * math.sqrt(self.hits * (n - self.hits) / n + z * z / 4)
        return (
            max((self.hits + z * z / 2 - reach) / (n + z * z), 0.0),
            min((self.hits + z * z / 2 + reach) / (n + z * z), 1.0),
        )

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.value:.2%} of {self.total:,} (95% interval {low:.2%} to {high:.2%})"


def softmax(scores: NDArray[Any]) -> NDArray[Any]:
    """Probabilities along the last axis."""
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def log_loss(probabilities: NDArray[Any], labels: Sequence[int] | NDArray[np.intp]) -> float:
    """The mean negative log-likelihood, as a calibration should lower it.

    As in Platt's method, one sample's worth of doubt is spread over the targets. Otherwise a small
    validation set with no error would drive every probability to 0 or 1.
    """
    logs, doubt = np.log(probabilities + 1e-30), 1 / (len(labels) + 2)
    return -float((1 - doubt) * logs[np.arange(len(labels)), labels].mean() + doubt * logs.mean())


def fit_temperature(log_scores: Floats, labels: Sequence[int] | NDArray[np.intp]) -> float:
    """The temperature of greatest likelihood (Guo et al., 2017)."""
    from scipy.optimize import minimize_scalar

    def loss(log_temperature: float) -> float:
        return log_loss(softmax(log_scores.astype(float) / math.exp(log_temperature)), labels)

    return math.exp(minimize_scalar(loss, bounds=(-4, 5), method="bounded").x)


def calibration_error(confidence: NDArray[Any], right: NDArray[np.bool_]) -> float:
    """The expected gap between confidence and accuracy, over 15 equal bins."""
    bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(confidence))


def balanced_accuracy(truth: NDArray[np.intp], right: NDArray[np.bool_]) -> float:
    """The mean recall of the classes that occur in `truth`."""
    classes = np.unique(truth, return_inverse=True)[1]
    return float((np.bincount(classes, right) / np.bincount(classes)).mean())
