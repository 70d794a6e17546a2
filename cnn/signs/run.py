"""One member's training: what every recipe is given, and where its steps are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.cnn.lite import Precision, export_lite
from geo.cnn.signs.settings import SignSettings
from geo.cnn.training import Recipe, Schedule, train
from geo.cnn.training_batches import Samples
from geo.cnn.training_device import Device
from geo.imagery.progress import Progress
from geo.imagery.signs.records import Sign
from geo.imagery.signs.split import Split


@dataclass(frozen=True, slots=True)
class Run:
    """A recipe trains the step `net`, and may add a `locator`, a `refit`, a `glance` and a `peek`.

    `mirrored` gives the class of a class's mirror image, where that is known.
    """

    settings: SignSettings
    seed: int
    preprocessing: str
    split: Split
    class_ids: Sequence[int]
    mirrored: dict[int, int]
    folder: Path
    device: Device
    progress: Progress

    @property
    def is_first(self) -> bool:
        """Whether this member is the first of its model, whose glance and peek alone are used."""
        return self.seed == self.settings.seed

    def labels(self, signs: Sequence[Sign]) -> NDArray[np.intp]:
        """The number of the net's output for each sign."""
        return np.searchsorted(self.class_ids, [sign.class_id for sign in signs])

    def train(
        self,
        step: str,
        recipe: Recipe,
        samples: Samples,
        validation: Samples | None,
        schedule: Schedule,
        stored_as: Precision = "float16",
        start_from: Any = None,
    ) -> Any:
        """Train one step, or pick it up where it stands, and export it. Returns the Keras model."""
        model, _ = train(
            recipe,
            samples,
            validation,
            schedule,
            self.folder / step,
            self.device,
            start_from=start_from,
            stage=f"Training {self.settings.net}, seed {self.seed}: {step}",
            progress=self.progress,
        )
        if not self.exported(step).exists():
            export_lite(model, self.exported(step), stored_as)
        return model

    def exported(self, step: str) -> Path:
        return self.folder / step / "net.tflite"
