"""Calibrating a model on held-out signs, and scoring it on labelled ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geo.cnn.signs.model import Manifest, SignModel, lead
from geo.cnn.signs.pixels import Floats
from geo.imagery.errors import GeoError
from geo.imagery.signs.records import Sign

KNOWN_SHARE = 0.98
"""The share of held-out signs that the threshold for `known` lets through."""

BATCH = 64


@dataclass(frozen=True, slots=True)
class Share:
    """`hits` out of `total`, with Wilson's 95% interval."""

    hits: int
    total: int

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


@dataclass(frozen=True, slots=True)
class Score:
    """All but `others_not_known` are about the signs of the model's own classes.

    `accuracy` counts the best class, whether or not the sign was called known.
    """

    accuracy: Share
    recalls: dict[int, Share]
    known: Share
    others_not_known: Share | None
    calibration_error: float


def calibrated(model: SignModel, held_out: Sequence[Sign]) -> Manifest:
    """The model's manifest, with a temperature and a threshold fitted on signs new to it."""
    scores = np.concatenate([model.log_scores(batch) for batch in _batches(held_out)])
    labels = np.searchsorted(model.manifest.class_ids, [sign.class_id for sign in held_out])
    leads = lead(scores, len(model.manifest.class_ids))
    # However weak the net, a sign is not known while "none of these" is ahead.
    threshold = max(float(np.quantile(leads, 1 - KNOWN_SHARE)), 0.0)
    temperature = fit_temperature(scores, labels.tolist())
    return replace(model.manifest, temperature=temperature, known_lead=threshold)


def fit_temperature(log_scores: Floats, labels: Sequence[int]) -> float:
    """The temperature of greatest likelihood (Guo et al., 2017).

    As in Platt's method, one sample's worth of doubt is spread over the targets. Otherwise a small
    validation set with no error would drive every probability to 0 or 1.
    """
    from scipy.optimize import minimize_scalar

    doubt = 1 / (len(labels) + 2)
    targets = np.full(log_scores.shape, doubt / log_scores.shape[1])
    targets[range(len(labels)), labels] += 1 - doubt

    def loss(log_temperature: float) -> float:
        scaled = log_scores.astype(np.float64) / math.exp(log_temperature)
        return float(np.logaddexp.reduce(scaled, axis=1).sum() - (targets * scaled).sum())

    return math.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x)


def score(model: SignModel, signs: Sequence[Sign]) -> Score:
    """Run the model on labelled signs, exactly as it predicts."""
    truth = np.array([sign.class_id for sign in signs])
    own = np.isin(truth, model.manifest.class_ids)
    if not own.any():
        raise GeoError("None of the signs to score belongs to a class of the model.")
    answers = [model(batch) for batch in _batches(signs)]
    probabilities = np.concatenate([answer.probabilities for answer in answers])
    known = np.concatenate([answer.known for answer in answers])
    right = np.take(model.manifest.class_ids, probabilities.argmax(axis=1)) == truth
    confidence = probabilities.max(axis=1)[own]
    gaps = np.bincount(np.minimum(confidence * 15, 14).astype(int), confidence - right[own])
    return Score(
        accuracy=_share(right[own]),
        recalls={int(c): _share(right[truth == c]) for c in np.unique(truth[own])},
        known=_share(known[own]),
        others_not_known=None if own.all() else _share(~known[~own]),
        calibration_error=float(np.abs(gaps).sum() / len(confidence)),
    )


def _share(hits: np.ndarray) -> Share:
    return Share(int(hits.sum()), len(hits))


def _batches(signs: Sequence[Sign]) -> list[list[np.ndarray]]:
    return [[sign.image for sign in signs[i : i + BATCH]] for i in range(0, len(signs), BATCH)]
