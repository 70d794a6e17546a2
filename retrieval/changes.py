"""Ways to spoil a query's views: to measure robustness, or to mimic a later visit."""

from dataclasses import dataclass

import cv2
import numpy as np

from geo.features.arrays import Bytes
from geo.retrieval.answering import Sight

_LABELS = {
    "none": "unchanged",
    "shift": "shifted {:.0%}",
    "zoom": "zoomed {:g}×",
    "turn": "turned {:g}°",
    "darken": "darkened to {:.0%}",
    "blur": "blurred {:.1%}",
    "views": "{:.0%} of the views",
}


@dataclass(frozen=True)
class Spoiling:
    """A shift is sideways and a blur is a Gaussian's σ, both as shares of the picture's width.

    A turn is about the line of sight. What comes into the frame has the picture's mean colour.
    """

    change: str
    strength: float

    @property
    def label(self) -> str:
        return _LABELS[self.change].format(self.strength)

    def __call__(self, sights: list[Sight]) -> list[Sight]:
        if self.change == "views":
            return sights[: max(round(self.strength * len(sights)), 1)]
        return [(self.apply(pixels), facing_deg) for pixels, facing_deg in sights]

    def apply(self, pixels: Bytes) -> Bytes:
        """Change one picture."""
        height, width = pixels.shape[:2]
        if self.change == "darken":
            return np.asarray(cv2.convertScaleAbs(pixels, alpha=self.strength))
        if self.change == "blur":
            return np.asarray(cv2.GaussianBlur(pixels, (0, 0), self.strength * width))
        moves = {"shift": 0.0, "zoom": 1.0, "turn": 0.0, self.change: self.strength}
        centre = (width - 1) / 2, (height - 1) / 2
        matrix = cv2.getRotationMatrix2D(centre, moves["turn"], moves["zoom"])
        matrix[0, 2] += moves["shift"] * width
        return np.asarray(
            cv2.warpAffine(pixels, matrix, (width, height), borderValue=cv2.mean(pixels))
        )


UNCHANGED = Spoiling("none", 0)
SPOILINGS = tuple(
    Spoiling(change, strength)
    for change, strengths in {
        "shift": (0.05, 0.15, 0.3),
        "zoom": (1.25, 2),
        "turn": (10, 30),
        "darken": (0.3, 0.1),
        "blur": (0.003, 0.01),
        "views": (0.5, 0.25),
    }.items()
    for strength in strengths
)
