"""Calibrating a model on held-out signs, and scoring it on labelled ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geo.cnn.scores import Share, calibration_error, fit_temperature
from geo.cnn.signs.model import Manifest, SignModel, sureness
from geo.imagery.errors import GeoError
from geo.imagery.signs.records import Sign

BATCH = 64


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


def calibrated(model: SignModel, held_out: Sequence[Sign], known_share: float) -> Manifest:
    """The model's manifest, with a temperature and a threshold fitted on signs new to it.

    The threshold lets `known_share` of them through. The shortcuts rely on it, so are not taken.
    """
    scores = np.concatenate([model.log_scores(b, shortcuts=False) for b in batches(held_out)])
    labels = np.searchsorted(model.manifest.class_ids, [sign.class_id for sign in held_out])
    sure = sureness(scores, len(model.manifest.class_ids))
    # However weak the net, a sign is not known while "none of these" may be ahead.
    threshold = max(float(np.quantile(sure, 1 - known_share)), 0.5)
    temperature = fit_temperature(scores, labels)
    return replace(model.manifest, temperature=temperature, known_from=threshold)


def score(model: SignModel, signs: Sequence[Sign]) -> Score:
    """Run the model on labelled signs, exactly as it predicts."""
    truth = np.array([sign.class_id for sign in signs])
    own = np.isin(truth, model.manifest.class_ids)
    if not own.any():
        raise GeoError("None of the signs to score belongs to a class of the model.")
    answers = [model(batch) for batch in batches(signs)]
    probabilities = np.concatenate([answer.probabilities for answer in answers])
    known = np.concatenate([answer.known for answer in answers])
    right = np.take(model.manifest.class_ids, probabilities.argmax(axis=1)) == truth
    return Score(
        accuracy=Share.of(right[own]),
        recalls={int(c): Share.of(right[truth == c]) for c in np.unique(truth[own])},
        known=Share.of(known[own]),
        others_not_known=None if own.all() else Share.of(~known[~own]),
        calibration_error=calibration_error(probabilities.max(axis=1)[own], right[own]),
    )


def batches(signs: Sequence[Sign]) -> list[list[np.ndarray]]:
    return [[sign.image for sign in signs[i : i + BATCH]] for i in range(0, len(signs), BATCH)]
