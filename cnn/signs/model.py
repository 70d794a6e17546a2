"""A trained sign model on disk, and running it without TensorFlow.

A model is a folder with `signs.json` and the LiteRT files that it names.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.cnn.lite import LiteModel
from geo.cnn.scores import softmax
from geo.cnn.signs.pixels import PREPROCESSING, Box, Floats, Image, cut, whole, widened
from geo.imagery.errors import GeoError

SHIPPED = Path(__file__).parents[1] / "data"
MANIFEST = "signs.json"
FORMAT = 1

LOCATOR_SIDE = 32
VIEW_MARGINS = (0.04, 0.0, 0.1)
"""How much surrounds the located sign in each view. The first is the one trained on."""

_SURE_LEAD = 4.0


@dataclass(frozen=True, slots=True)
class Member:
    """One net of a model. Without a `locator` to find the sign, it sees the whole picture."""

    net: str
    locator: str | None
    side: int
    preprocessing: str
    seed: int


@dataclass(frozen=True, slots=True)
class Manifest:
    """All that a model is, besides its weights. `training` records how it was made.

    A net may have one output more than there are classes, for "none of these". A sign is known
    when its best class has a probability of `known_from`, before calibration.
    """

    class_ids: list[int]
    class_names: list[str]
    members: list[Member]
    temperature: float = 1.0
    known_from: float = 0.5
    training: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1) + "\n"


@dataclass(frozen=True, slots=True)
class Answers:
    """For each picture, the probabilities in the manifest's order, and whether it is known."""

    probabilities: Floats
    known: NDArray[np.bool_]


def read_manifest(folder: Path) -> Manifest:
    """The manifest of the model in `folder`."""
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields.pop("format") != FORMAT:
            raise GeoError(f"{folder} was made by another version of geo. Train it again.")
        return Manifest(**fields | {"members": [Member(**member) for member in fields["members"]]})
    except ValueError, TypeError, KeyError, AttributeError:
        raise GeoError(f"{folder / MANIFEST} is damaged. Run its training command again.") from None


class SignModel:
    """One net or an ensemble, which any number of threads may call at once."""

    def __init__(self, folder: Path, manifest: Manifest | None = None) -> None:
        self.manifest = manifest or read_manifest(folder)
        self._nets = [_Net(folder, member) for member in self.manifest.members]

    def __call__(self, images: Sequence[Image]) -> Answers:
        """Classify RGB pictures of any size."""
        scores, classes = self.log_scores(images), len(self.manifest.class_ids)
        probabilities = softmax(scores / np.float32(self.manifest.temperature))[:, :classes]
        return Answers(probabilities, sureness(scores, classes) >= self.manifest.known_from)

    def locate(self, image: Image) -> Box:
        """Where the first member, which must have a locator, finds the sign."""
        return self._nets[0].locate([image])[0]

    def log_scores(self, images: Sequence[Image]) -> Floats:
        """The logarithm of the members' mean probabilities, before calibration.

        Most pictures are easy, so a model with a locator lets its first net look once, and asks
        for all members and views only where that one has doubts.
        """
        first = self._nets[0]
        if first.locator is None:
            views = [net.classify(images, list(map(whole, images))) for net in self._nets]
            return _log(np.mean(views, axis=0))
        boxes = [widened(box, VIEW_MARGINS[0]) for box in first.locate(images)]
        scores = _log(first.classify(images, boxes))
        doubtful = _lead(scores, len(self.manifest.class_ids)) < _SURE_LEAD
        if hard := [images[i] for i in np.flatnonzero(doubtful).tolist()]:
            scores[doubtful] = _log(np.mean([net.consider(hard) for net in self._nets], axis=0))
        return scores


def sureness(log_scores: Floats, classes: int) -> Floats:
    """The best class's probability. It tells unknown signs apart better than that class's lead."""
    return np.asarray(np.exp(log_scores[:, :classes].max(axis=1)))


def _lead(log_scores: Floats, classes: int) -> Floats:
    """By how much the best class leads the next output, which may be "none of these"."""
    rows, best = np.arange(len(log_scores)), log_scores[:, :classes].argmax(axis=1)
    others = log_scores.copy()
    others[rows, best] = -np.inf
    return np.asarray(log_scores[rows, best] - others.max(axis=1))


def _log(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, np.float32(1e-30)))


class _Net:
    def __init__(self, folder: Path, member: Member) -> None:
        self.member = member
        self.net = LiteModel(folder / member.net)
        self.locator = LiteModel(folder / member.locator) if member.locator else None

    def classify(self, images: Sequence[Image], boxes: Sequence[Box]) -> Floats:
        return softmax(self.net(self._inputs(images, boxes, self.member.side)))

    def consider(self, images: Sequence[Image]) -> Floats:
        """The mean over several framings, each weighed by how sure it is to show a known sign.

        The last is the picture less GTSRB's usual border, in case the locator was misled.
        """
        boxes = self.locate(images)
        framings = [[widened(box, margin) for box in boxes] for margin in VIEW_MARGINS]
        framings.append([widened(whole(image), -0.09) for image in images])
        views = np.array([self.classify(images, framing) for framing in framings])
        weights = views[..., :-1].sum(axis=-1, keepdims=True) + np.float32(1e-6)
        return np.asarray((views * weights).sum(axis=0) / weights.sum(axis=0))

    def locate(self, images: Sequence[Image]) -> list[Box]:
        """The sign's box in each picture. A small sign gets a second, closer look."""
        boxes = self._locate_within(images, list(map(whole, images)))
        small = [
            i
            for i, ((left, top, right, bottom), image) in enumerate(zip(boxes, images, strict=True))
            if min((right - left) / image.shape[1], (bottom - top) / image.shape[0]) < 0.55
        ]
        if small:
            frames = [widened(boxes[i], 0.25) for i in small]
            closer = self._locate_within([images[i] for i in small], frames)
            for i, box in zip(small, closer, strict=True):
                boxes[i] = box
        return boxes

    def _locate_within(self, images: Sequence[Image], frames: Sequence[Box]) -> list[Box]:
        assert self.locator is not None
        found = self.locator(self._inputs(images, frames, LOCATOR_SIDE))
        found[:, 2:] = np.maximum(found[:, 2:], found[:, :2] + 0.2)
        corners = np.array(frames).reshape(-1, 2, 2)
        boxes = corners[:, :1] + found.reshape(-1, 2, 2) * np.diff(corners, axis=1)
        return list(map(tuple, boxes.reshape(-1, 4).tolist()))

    def _inputs(self, images: Sequence[Image], boxes: Sequence[Box], side: int) -> Floats:
        views = [cut(image, box, side) for image, box in zip(images, boxes, strict=True)]
        return PREPROCESSING[self.member.preprocessing](np.stack(views))
