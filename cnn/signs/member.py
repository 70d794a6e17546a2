"""One member of a sign model: its files, and finding, framing and reading a sign with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from geo.cnn.lite import LiteModel
from geo.cnn.scores import softmax
from geo.cnn.signs.pixels import PREPROCESSING, Box, Floats, Image, cut, whole, widened

LOCATOR_SIDE = 32
VIEW_MARGINS = (0.04, 0.0, 0.1)
"""How much surrounds the located sign in each view. The first is the one trained on."""

PEEK_SIDE = 32
PEEK_MARGIN = -0.07
"""What the peek leaves off each edge of the picture."""

_AT_ONCE = 64


@dataclass(frozen=True, slots=True)
class Member:
    """One net of a model. Without a `locator` to find the sign, it sees the whole picture.

    A `glance` is a far smaller net with the same input and outputs. A `peek` is smaller still, and
    sees the middle of the picture, so that it needs no locator.
    """

    net: str
    locator: str | None
    side: int
    preprocessing: str
    seed: int
    glance: str | None = None
    peek: str | None = None

    @property
    def files(self) -> list[str]:
        return [file for file in (self.net, self.locator, self.glance, self.peek) if file]


class LoadedMember:
    """A member's nets, ready to run."""

    def __init__(self, folder: Path, member: Member) -> None:
        self.member = member
        self.net = LiteModel(folder / member.net)
        self.locator = LiteModel(folder / member.locator) if member.locator else None
        self.glance = LiteModel(folder / member.glance) if member.glance else None
        self.peek = LiteModel(folder / member.peek) if member.peek else None

    def classify(self, images: Sequence[Image], boxes: Sequence[Box]) -> Floats:
        return self.read(self._inputs(images, boxes, self.member.side))

    def read(self, inputs: Floats) -> Floats:
        """The net's probabilities. A few at a time, as its working memory grows with the batch."""
        parts = [self.net(inputs[i : i + _AT_ONCE]) for i in range(0, len(inputs), _AT_ONCE)]
        return softmax(np.concatenate(parts))

    def framed(self, images: Sequence[Image], boxes: Sequence[Box]) -> Floats:
        """The net's inputs for located signs, in the framing that it was trained on."""
        frames = [widened(box, VIEW_MARGINS[0]) for box in boxes]
        return self._inputs(images, frames, self.member.side)

    def middles(self, images: Sequence[Image]) -> Floats:
        """The peek's inputs."""
        return self._inputs(images, [widened(whole(i), PEEK_MARGIN) for i in images], PEEK_SIDE)

    def consider(self, images: Sequence[Image], boxes: Sequence[Box], first_view: Floats) -> Floats:
        """The mean over several framings, each weighed by how sure it is to show a known sign.

        The answer for the first is given. The last is the picture less GTSRB's usual border, in
        case the locator was misled.
        """
        frames = [widened(box, margin) for margin in VIEW_MARGINS[1:] for box in boxes]
        frames += [widened(whole(image), -0.09) for image in images]
        others = self.classify([*images] * len(VIEW_MARGINS), frames)
        views = np.concatenate([first_view, others]).reshape(-1, *first_view.shape)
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
