"""Features from pretrained nets."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from geo.features.aggregation import Damping, fit_damping, gem
from geo.features.arrays import Bytes, Floats
from geo.imagery.errors import GeoError
from geo.imagery.progress import Progress, silent
from geo.retrieval.feature import Sample, from_bundle
from geo.retrieval.memo import Memo
from geo.retrieval.threads import core_count
from geo.retrieval.vectors import VectorFeature
from geo.workspace.bundles import Bundle

if TYPE_CHECKING:
    from geo.cnn.backbones import Backbone


@dataclass(frozen=True)
class Learned[Raw](VectorFeature[Raw]):
    """`weights` is a Hugging Face name or a folder. `prepare` fills in what is left as None.

    The `fingerprint` is what identifies the weights, wherever they lie.
    """

    sample_views: ClassVar[int] = 1200
    settled_photos: ClassVar[int] = 800

    weights: str = field(default="", compare=False)
    fingerprint: str | None = None
    depth: int | None = None
    cells: int | None = None

    def prepare(self, *, views: int, progress: Progress = silent, memo: Memo | None = None) -> Self:
        from geo.cnn.backbones import load_backbone

        if "_backbone" in vars(self):
            return self
        backbone = load_backbone(
            self.weights,
            depth=self.depth,
            cells=self.cells,
            threads=core_count() if views == 1 else 1,
            gpu=views > 100,
            progress=progress,
        )
        if backbone.family != self.name:
            raise GeoError(f"{self.weights} holds a {backbone.family}, not a {self.name}.")
        if self.fingerprint not in (None, backbone.fingerprint):
            raise GeoError(
                f"{self.weights} no longer holds the weights that made the workspace's vectors. "
                f"Run `geo index --method {self.name} --weights FOLDER` with the earlier weights "
                "to go on, or with these to compute the vectors anew."
            )
        local = Path(self.weights).expanduser()
        ready = replace(
            self,
            weights=str(local.resolve()) if local.exists() else self.weights,
            fingerprint=backbone.fingerprint,
            depth=backbone.depth,
            cells=backbone.cells,
        )
        vars(ready).update(_backbone=backbone, _memo=memo)  # Not settings, so not fields.
        return ready

    def extract(self, images: Sequence[Bytes]) -> list[Raw]:
        backbone: Backbone = vars(self)["_backbone"]
        memo: Memo | None = vars(self)["_memo"]

        def run(views: Sequence[Bytes]) -> list[Any]:
            return list(map(self.reduce, backbone.patches(views)))

        net = f"{self.fingerprint} {self.depth} {self.cells}"
        return memo.outputs(net, images, run) if memo else run(images)

    @abstractmethod
    def reduce(self, grid: Floats) -> Raw:
        """The array that is kept of a view's (rows, columns, channels) grid of features."""


@dataclass(frozen=True)
class Resnet(Learned[Floats]):
    """GeM of a ResNet's feature map."""

    name = "resnet"

    weights: str = field(default="timm/resnet50.a1_in1k", compare=False)

    def reduce(self, grid: Floats) -> Floats:
        return gem(grid)

    def fit(self, sample: Sample[Floats]) -> Bundle:
        return vars(fit_damping(np.stack(sample.raws)))

    def vectors(self, vocabulary: Bundle, raws: Sequence[Floats]) -> Floats:
        return from_bundle(Damping, vocabulary)(np.stack(raws))
