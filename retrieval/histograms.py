"""The whole-picture classical features: colour and gradient histograms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from geo.features.arrays import Bytes, Floats, resized, to_grey, unit_rows
from geo.features.hog import HogSettings, hog
from geo.features.hsv import hsv_histogram
from geo.retrieval.feature import Sample
from geo.retrieval.vectors import VectorFeature
from geo.workspace.bundles import Bundle


@dataclass(frozen=True)
class Hsv(VectorFeature[Floats]):
    """The published histogram. All have one length, so inner products rank as distances do."""

    name = "hsv"
    sample_views = 0
    settled_photos = 0

    regions: Literal[4, 5] = 5

    def extract(self, images: Sequence[Bytes]) -> list[Floats]:
        return [hsv_histogram(image, self.regions) for image in images]

    def fit(self, sample: Sample[Floats]) -> Bundle:
        return {}

    def vectors(self, vocabulary: Bundle, raws: Sequence[Floats]) -> Floats:
        return unit_rows(np.stack(raws))

    def byte_range(self, size: int) -> tuple[float, float]:
        return 0, 0.5


@dataclass(frozen=True)
class Hog(VectorFeature[Floats]):
    """HOG of the view at one size, less the references' mean: what all streets share."""

    name = "hog"

    width_px: int = 256
    height_px: int = 160
    cell_px: int = 16
    block_cells: int = 2
    orientations: int = 9

    def extract(self, images: Sequence[Bytes]) -> list[Floats]:
        geometry = HogSettings(self.orientations, (self.cell_px,) * 2, (self.block_cells,) * 2)
        return [hog(resized(to_grey(i), self.width_px, self.height_px), geometry) for i in images]

    def fit(self, sample: Sample[Floats]) -> Bundle:
        # One even histogram joins the sample, so that a lone photo is not its own mean.
        even = np.float32(1 / math.sqrt(self.orientations * self.block_cells**2))
        return {"mean": (np.sum(sample.raws, axis=0) + even) / np.float32(len(sample.raws) + 1)}

    def vectors(self, vocabulary: Bundle, raws: Sequence[Floats]) -> Floats:
        return unit_rows(np.stack(raws) - vocabulary["mean"])

    def byte_range(self, size: int) -> tuple[float, float]:
        return -6 / math.sqrt(size), 6 / math.sqrt(size)
