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

from geo.cnn.scores import softmax
from geo.cnn.signs.member import LoadedMember, Member
from geo.cnn.signs.pixels import Box, Floats, Image, whole
from geo.imagery.errors import GeoError

SHIPPED = Path(__file__).parents[1] / "data"
MANIFEST = "signs.json"
FORMAT = 1

# The lead in log probability with which each round of asking answers, chosen on validation.
# With less, the small nets would call more unknown signs known.
_PEEK_LEAD = 4.0
_GLANCE_LEAD = 4.25
_FIRST_NET_LEAD = 4.0
_ENSEMBLE_LEAD = 1.0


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
        self._members = [LoadedMember(folder, member) for member in self.manifest.members]

    def __call__(self, images: Sequence[Image]) -> Answers:
        """Classify RGB pictures of any size."""
        scores, classes = self.log_scores(images), len(self.manifest.class_ids)
        probabilities = softmax(scores / np.float32(self.manifest.temperature))[:, :classes]
        return Answers(probabilities, sureness(scores, classes) >= self.manifest.known_from)

    def locate(self, image: Image) -> Box:
        """Where the first member, which must have a locator, finds the sign."""
        return self._members[0].locate([image])[0]

    def log_scores(self, images: Sequence[Image], shortcuts: bool = True) -> Floats:
        """The logarithm of the members' mean probabilities, before calibration.

        Most pictures are easy, so a model with a locator asks in rounds, each passing on only what
        it doubts: the `shortcuts` of peek and glance, the first net, one more member at a time,
        then all in all framings.
        """
        first = self._members[0]
        if first.locator is None:
            views = [member.classify(images, list(map(whole, images))) for member in self._members]
            return _log(np.mean(views, axis=0))
        if not shortcuts or first.peek is None:
            return self._ask_located(images, shortcuts)
        scores = _log(softmax(first.peek(first.middles(images))))
        if len(left := self._unsettled(scores, _PEEK_LEAD)):
            scores[left] = self._ask_located(_pick(images, left), shortcuts)
        return scores

    def _unsettled(self, scores: Floats, lead: float) -> NDArray[np.intp]:
        """The pictures that a small net passes on. It never has the last word on unknown signs."""
        classes = len(self.manifest.class_ids)
        unknown = sureness(scores, classes) < self.manifest.known_from
        return np.flatnonzero(unknown | (_lead(scores, classes) < lead))

    def _ask_located(self, images: Sequence[Image], shortcuts: bool) -> Floats:
        first, classes = self._members[0], len(self.manifest.class_ids)
        boxes = first.locate(images)
        inputs, left = first.framed(images, boxes), np.arange(len(images))
        scores = np.empty((len(images), classes + 1), np.float32)
        if shortcuts and first.glance is not None:
            scores = _log(softmax(first.glance(inputs)))
            left = self._unsettled(scores, _GLANCE_LEAD)
        if len(left):
            scores[left] = _log(first.read(inputs[left]))
            left = left[_lead(scores[left], classes) < _FIRST_NET_LEAD]
        if len(left):
            doubted = _pick(images, left), [_pick(boxes, left)], [np.exp(scores[left])]
            scores[left] = _log(self._ask_others(*doubted))
        return scores

    def _ask_others(
        self, images: list[Image], boxes: list[list[Box]], views: list[Floats]
    ) -> Floats:
        """Go on from the members that have looked, whose `boxes` and probabilities are given."""
        if len(views) == len(self._members):
            looks = zip(self._members, boxes, views, strict=True)
            return np.asarray(np.mean([m.consider(images, b, v) for m, b, v in looks], axis=0))
        member = self._members[len(views)]
        boxes = [*boxes, member.locate(images)]
        views = [*views, member.read(member.framed(images, boxes[-1]))]
        mean: Floats = np.mean(views, axis=0)
        left = np.flatnonzero(_lead(_log(mean), len(self.manifest.class_ids)) < _ENSEMBLE_LEAD)
        if len(left):
            mean[left] = self._ask_others(
                _pick(images, left), [_pick(b, left) for b in boxes], [v[left] for v in views]
            )
        return mean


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


def _pick[Item](items: Sequence[Item], numbers: NDArray[np.intp]) -> list[Item]:
    return [items[number] for number in numbers]
