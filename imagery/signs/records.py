"""Labelled pictures of signs, in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geo.imagery.photo import Skipped

SHORT_SIDE_PX = 128
"""Larger pictures are shrunk to this, which is enough for a sign that fills a third of one."""

USUAL_BOX = (0.1, 0.1, 0.9, 0.9)
"""Where a sign is taken to be when the data does not say: GTSRB leaves a border of a tenth."""


@dataclass(frozen=True, slots=True)
class Sign:
    """An RGB picture of one sign.

    `box` is the sign's left, top, right and bottom, as fractions of the picture. Pictures of one
    class with the same `track` show the same physical sign.
    """

    image: NDArray[np.uint8]
    class_id: int
    box: tuple[float, float, float, float] = USUAL_BOX
    track: int | None = None

    @property
    def box_px(self) -> tuple[float, float, float, float]:
        height, width = self.image.shape[:2]
        left, top, right, bottom = self.box
        return left * width, top * height, right * width, bottom * height


@dataclass(frozen=True, slots=True)
class SignData:
    """A data set as it was found. `validation` is empty unless the data comes with such a split.

    `layout` says what was recognised. `test` is empty unless it was asked for.
    """

    layout: str
    class_names: dict[int, str]
    is_gtsrb: bool
    train: Sequence[Sign]
    validation: Sequence[Sign] = ()
    test: Sequence[Sign] = ()
    skipped: Sequence[Skipped] = ()


def fingerprint(signs: Sequence[Sign]) -> str:
    """A digest of the pixels, labels and boxes, the same in whichever layout they were stored."""
    digest = hashlib.sha256()
    for sign in signs:
        digest.update(repr((sign.class_id, sign.box, sign.image.shape)).encode())
        digest.update(sign.image.tobytes())
    return digest.hexdigest()[:16]
