"""A trained county net on disk, and running it without TensorFlow.

A model is a folder with `county.json` and the files that it names.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.cnn.county.lesson import Views, by_heading
from geo.cnn.county.settings import NETS
from geo.cnn.lite import LiteModel
from geo.cnn.scores import log_loss, softmax
from geo.county.inputs import Descriptors, Encoder, Thumbnails
from geo.county.vote import Blend, Probabilities
from geo.features.arrays import Floats
from geo.imagery.errors import GeoError
from geo.imagery.progress import Progress, silent
from geo.imagery.regions import Region
from geo.retrieval.memo import Memo
from geo.retrieval.patches import Dinov2
from geo.workspace.files import write_json

MANIFEST = "county.json"
FORMAT = 1


@dataclass(frozen=True)
class Tuning:
    """The mean score of `n` views is multiplied by `n ** view_power / temperature`.

    A share `doubt` of the probability then goes to the regions by their sizes.
    """

    temperature: float = 1.0
    view_power: float = 0.5
    doubt: float = 0.01


@dataclass(frozen=True)
class Manifest:
    """All that a model is, besides its weights. `training` records what it was trained on.

    Each of the `regions` has an `id`, a `name`, an `outline` in hexadecimal WKB, and the number
    of its training `places`. `backbone` and `vocabulary` belong to a pretrained net.
    """

    net: str
    weights: str
    regions: list[dict[str, Any]]
    output_regions: list[int]
    by_column: bool
    synthetic: bool
    backbone: dict[str, Any] | None = None
    vocabulary: str | None = None
    tuning: Tuning = Tuning()
    blend: Blend | None = None
    training: dict[str, Any] = field(default_factory=dict)

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, {"format": FORMAT, **asdict(self)})


def read_manifest(folder: Path) -> Manifest:
    """The manifest of the model in `folder`."""
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields.pop("format") != FORMAT:
            raise GeoError(f"A newer geo made {folder}. Upgrade.")
        blend = fields["blend"] and Blend(**fields["blend"])
        return Manifest(**fields | {"tuning": Tuning(**fields["tuning"]), "blend": blend})
    except ValueError, TypeError, KeyError, AttributeError:
        raise GeoError(f"{folder / MANIFEST} is damaged. Run its training command again.") from None


class CountyModel:
    """A calibrated net, which any number of threads may call at once."""

    def __init__(self, folder: Path, manifest: Manifest | None = None) -> None:
        self.folder, self.manifest = folder, manifest or read_manifest(folder)
        self.prior = prior_of([region["places"] for region in self.manifest.regions])

    @cached_property
    def regions(self) -> list[Region]:
        import shapely

        listed = self.manifest.regions
        return [Region(r["id"], r["name"], shapely.from_wkb(r["outline"])) for r in listed]

    @cached_property
    def _net(self) -> LiteModel:
        return LiteModel(self.folder / self.manifest.weights)

    def encoder(
        self, views: int = 2, progress: Progress = silent, memo: Memo | None = None
    ) -> Encoder:
        """What turns pixels into the net's inputs, ready for about that many `views`."""
        if self.manifest.backbone is None:
            return Thumbnails()
        feature = Dinov2(**self.manifest.backbone)
        with np.load(self.folder / str(self.manifest.vocabulary)) as saved:
            vocabulary = dict(saved)
        return Descriptors(feature.prepare(views=views, progress=progress, memo=memo), vocabulary)

    def scores(self, views: Views) -> Floats:
        """The mean of the views' logits, before calibration."""
        if not len(views.inputs):
            return np.zeros(len(self.manifest.output_regions), np.float32)
        whole = NETS[self.manifest.net].by_heading
        return np.asarray(self._net(by_heading(views)[None] if whole else views.inputs).mean(0))

    def probabilities(self, places: Sequence[Views]) -> Probabilities:
        """Shape (places, regions). A place with no view gets each region's share of the places."""
        return self._tuned(self.manifest.tuning, *self._scored(places))

    def fit_tuning(self, places: Sequence[Views], regions: NDArray[np.intp]) -> Tuning:
        """The tuning of greatest likelihood for held-out places, and for single views of them."""
        from scipy.optimize import minimize

        several = [row for row, views in enumerate(places) if len(views.inputs) > 1]
        singles = [
            Views(*(part[[row % len(part)]] for part in places[row])) for row in several[::3]
        ]
        scores, counts = self._scored([*places, *singles])
        truth = np.r_[regions, regions[several[::3]]]

        def tuning(values: Sequence[float]) -> Tuning:
            return Tuning(float(np.exp(values[0])), float(values[1]), float(np.exp(values[2])))

        def loss(values: Sequence[float]) -> float:
            return log_loss(self._tuned(tuning(values), scores, counts), truth)

        return tuning(minimize(loss, (0, 0.5, -3), bounds=((-4, 4), (0, 1), (-7, -0.7))).x)

    def _scored(self, places: Sequence[Views]) -> tuple[NDArray[Any], NDArray[np.intp]]:
        scores = np.array(list(map(self.scores, places)), np.float64)
        return scores, np.array([len(views.inputs) for views in places])

    def _tuned(
        self, tuning: Tuning, scores: NDArray[Any], counts: NDArray[np.intp]
    ) -> Probabilities:
        outputs = softmax(scores * counts[:, None] ** tuning.view_power / tuning.temperature)
        regions = outputs @ np.eye(len(self.prior))[self.manifest.output_regions]
        doubt = np.where(counts[:, None] > 0, tuning.doubt, 1)
        return np.asarray((1 - doubt) * regions + doubt * self.prior)


def prior_of(place_counts: Sequence[int] | NDArray[np.intp]) -> Probabilities:
    """Each region's share of the places, as if each had one more."""
    counts = np.add(place_counts, 1.0)
    return np.asarray(counts / counts.sum())
