"""The classical entries of the class tables: hand-made features under a linear classifier."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from geo.cnn.scores import fit_temperature, softmax
from geo.cnn.signs.pixels import cut, whole, widened
from geo.features.aggregation import Vlad, fit_vlad, sample_rows
from geo.features.arrays import Bytes, Floats, resized, to_grey, unit_rows
from geo.features.hog import hog
from geo.features.hsv import hsv_histogram
from geo.features.local import LocalKind, local_features, working_image
from geo.features.surf.descriptor import describe
from geo.imagery.signs.records import USUAL_BOX
from geo.retrieval.feature import Sample, from_bundle
from geo.retrieval.vectors import VectorFeature
from geo.workspace.bundles import Bundle

SIGN_FEATURES = ("hsv", "hog", "surf")

_SIGN_PX = 40
# The geometry of the GTSRB competition's HOG. Signed gradients, which OpenCV's has and ours lacks,
# gain 1.6 points on the validation tracks.
_SIGN_HOG = cv2.HOGDescriptor(
    (_SIGN_PX, _SIGN_PX), (10, 10), (5, 5), (5, 5), 8, 1, -1, 0, 0.2, True, 64, True
)
_SIGN_GRID = np.array(
    [(x, y, 1.3, 0) for y in range(12, 53, 10) for x in range(12, 53, 10)], np.float32
)


def sign_features(image: Bytes, names: Sequence[str]) -> Floats:
    """A sign is too small for SURF's detector, so SURF describes a grid of 5×5 points.

    HSV and HOG see the picture less its usual border, as in the competition.
    """
    small = cut(image, widened(whole(image), -USUAL_BOX[0]), _SIGN_PX)
    parts: dict[str, Callable[[], Floats]] = {
        "hsv": lambda: np.sqrt(hsv_histogram(small)),
        "hog": lambda: np.ravel(_SIGN_HOG.compute(small)),
        "surf": lambda: describe(resized(to_grey(image), 64, 64), _SIGN_GRID).ravel(),
    }
    return np.concatenate([parts[name]() for name in names])


@dataclass(frozen=True)
class StreetFeatures(VectorFeature[tuple[Floats, Floats]]):
    """A view's HSV histogram, its coarse HOG, and a VLAD of its local features, side by side."""

    name = "street"

    kind: LocalKind = "surf"

    def extract(self, images: Sequence[Bytes]) -> list[tuple[Floats, Floats]]:
        raws = []
        for image in images:
            gradients = hog(resized(to_grey(image), 128, 80))
            parts = (
                unit_rows(np.sqrt(hsv_histogram(image))),
                unit_rows(gradients - gradients.mean()),
            )
            found = local_features(working_image(image), self.kind, 500)
            raws.append((np.concatenate(parts), found.descriptors))
        return raws

    def fit(self, sample: Sample[tuple[Floats, Floats]]) -> Bundle:
        return vars(fit_vlad(sample_rows([points for _, points in sample.raws], 30_000), 48, 32))

    def vectors(self, vocabulary: Bundle, raws: Sequence[tuple[Floats, Floats]]) -> Floats:
        vlad = from_bundle(Vlad, vocabulary)
        rows = [(whole, vlad(points, np.ones(len(points), np.float32))) for whole, points in raws]
        return unit_rows(np.array(list(map(np.concatenate, rows))))


@dataclass(frozen=True)
class Linear:
    """A fitted and calibrated linear classifier, as plain arrays."""

    weights: Floats
    offsets: Floats

    def __call__(self, vectors: Floats) -> Floats:
        return softmax(vectors @ self.weights + self.offsets)

    @property
    def bytes(self) -> int:
        return self.weights.nbytes + self.offsets.nbytes


Labelled = tuple[Floats, NDArray[np.intp]]


def fit_lda(training: Labelled, held_out: Labelled, classes: int) -> Linear:
    """Linear discriminant analysis. A small set needs more shrinkage to be solvable."""
    from sklearn.covariance import ShrunkCovariance
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    count, size = training[0].shape
    spread = ShrunkCovariance(store_precision=False, shrinkage=size / (size + 4 * count))
    lda = LinearDiscriminantAnalysis("lsqr", covariance_estimator=spread)
    return _calibrated(lda, training, held_out, classes, training)


def fit_logistic(training: Labelled, held_out: Labelled, classes: int, final: Labelled) -> Linear:
    """Logistic regression on the `final` set, with the penalty and calibration of a trial run."""
    from sklearn.linear_model import LogisticRegression

    def hits(model: Any) -> int:
        return int(
            (_fit(model, training, classes)(held_out[0]).argmax(axis=1) == held_out[1]).sum()
        )

    best = max((LogisticRegression(C=c) for c in (100, 1000, 10)), key=hits)
    return _calibrated(best, training, held_out, classes, final)


def _calibrated(
    model: Any, training: Labelled, held_out: Labelled, classes: int, final: Labelled
) -> Linear:
    linear, temperature = _fit(model, training, classes), 1.0
    if (learnt := np.isin(held_out[1], training[1])).any():
        logits = held_out[0][learnt] @ linear.weights + linear.offsets
        temperature = fit_temperature(logits, held_out[1][learnt])
    if len(final[1]) > len(training[1]):
        linear = _fit(model, final, classes)
    return Linear(linear.weights / temperature, linear.offsets / temperature)


def _fit(model: Any, training: Labelled, classes: int) -> Linear:
    with warnings.catch_warnings(action="ignore"):  # Such as of a class with one sample.
        model.fit(*training)
    weights = np.zeros((training[0].shape[1], classes), np.float32)
    offsets = np.full(classes, -1e9, np.float32)
    offsets[model.classes_] = 0
    scored = model.classes_[-len(model.coef_) :]  # Of two classes, only the second is scored.
    weights[:, scored], offsets[scored] = model.coef_.T, model.intercept_
    return Linear(weights, offsets)
