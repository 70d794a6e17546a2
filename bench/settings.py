"""What can be chosen for a run of the bench. Light to import."""

import math
from dataclasses import dataclass

from geo.imagery.errors import UsageError

PROTOCOLS = ("revisit", "spatial", "random")


@dataclass(frozen=True)
class BenchSettings:
    """A hit lies within `radius_m` or, on a walk without GPS, within `frames`.

    `robustness` is the number of queries that are changed, by default as many as have about 100
    views. `epochs` shortens every net.
    """

    protocols: tuple[str, ...] = PROTOCOLS
    radius_m: float = 25.0
    frames: int = 2
    robustness: int | None = None
    epochs: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.protocols or set(self.protocols) - set(PROTOCOLS):
            raise UsageError(f"The protocols are {', '.join(PROTOCOLS)}.")
        if not 0 < self.radius_m < math.inf:
            raise UsageError("The radius must be more than 0 m.")
        if min(self.frames, self.robustness or 0, self.seed) < 0:
            raise UsageError("The frame tolerance, query count and seed cannot be negative.")
        if self.epochs is not None and self.epochs < 1:
            raise UsageError("The number of epochs must be at least 1.")
