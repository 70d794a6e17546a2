"""Search by DINOv2 patches: a VLAD vector finds views, and the patches themselves verify them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from geo.features.aggregation import (
    Damping,
    Vlad,
    Whitening,
    fit_damping,
    fit_vlad,
    fit_whitening,
    sample_rows,
)
from geo.features.arrays import Floats, unit_rows
from geo.features.saliency import Saliency, fit_saliency
from geo.imagery.spacing import SAME_PLACE_M, distances_m
from geo.retrieval.feature import Sample, ViewIds, from_bundle
from geo.retrieval.learned import Learned
from geo.retrieval.vectors import VectorEvidence, VectorStore
from geo.retrieval.verification import grid_agreement
from geo.workspace.bundles import Bundle

Grid = NDArray[np.float16]

_PATCH_SIZE = 96
_WORDS = 64
_WORD_SIZE = 64
_WORD_SAMPLE = 60_000


@dataclass(frozen=True)
class Dinov2(Learned[Grid]):
    """Stores a vector per view, and its whitened patches at one byte a value."""

    name = "dinov2"

    weights: str = field(default="facebook/dinov2-base", compare=False)

    def reduce(self, grid: Floats) -> Grid:
        return grid.astype(np.float16)

    def fit(self, sample: Sample[Grid]) -> Bundle:
        grids = [grid.reshape(-1, grid.shape[2]) for grid in sample.raws]
        whitening = fit_whitening(sample_rows(grids, 30_000), _PATCH_SIZE)
        views = [_whitened(grid, whitening) for grid in sample.raws]
        saliency = fit_saliency(views, distances_m(sample.points_m, sample.points_m) > SAME_PLACE_M)
        patches = sample_rows(views, 3 * _WORD_SAMPLE)
        # Words go to what matters: a patch is drawn by the square of its weight.
        draws = np.random.default_rng(0).exponential(size=len(patches))
        chosen = np.argsort(draws / (saliency(patches) ** 2 + 1e-9))
        vlad = fit_vlad(patches[chosen[: max(len(patches) // 4, 2000)]], _WORDS, _WORD_SIZE)
        damping = fit_damping(np.stack([vlad(view, saliency(view)) for view in views]))
        return vars(whitening) | vars(saliency) | vars(vlad) | vars(damping)

    def vectors(self, vocabulary: Bundle, raws: Sequence[Grid]) -> Floats:
        whitening = from_bundle(Whitening, vocabulary)
        return _aggregate(vocabulary, [_whitened(grid, whitening) for grid in raws])

    def encode(self, vocabulary: Bundle, raws: Sequence[Grid], views: ViewIds) -> Bundle:
        whitening = from_bundle(Whitening, vocabulary)
        whitened = [_whitened(grid, whitening) for grid in raws]
        codes = np.zeros((len(raws), self.cells or 0, whitening.axes.shape[1]), np.int8)
        for row, patches in zip(codes, whitened, strict=True):
            peaks = np.maximum(np.abs(patches).max(axis=1, keepdims=True), 1e-9)
            row[: len(patches)] = np.rint(127 * patches / peaks)
        shapes = np.array([grid.shape[:2] for grid in raws], np.int16)
        segment = self.segment(_aggregate(vocabulary, whitened), views)
        return {**segment, "patches": codes, "grids": shapes}

    def open(self, vocabulary: Bundle, segments: Sequence[Bundle]) -> PatchStore:
        return PatchStore(self, vocabulary, segments)


def _whitened(grid: Grid, whitening: Whitening) -> Floats:
    return whitening(grid.reshape(-1, grid.shape[2]).astype(np.float32))


def _aggregate(vocabulary: Bundle, views: Sequence[Floats]) -> Floats:
    saliency, vlad = from_bundle(Saliency, vocabulary), from_bundle(Vlad, vocabulary)
    vectors = np.stack([vlad(patches, saliency(patches)) for patches in views])
    return from_bundle(Damping, vocabulary)(vectors)


class PatchStore(VectorStore[Grid]):
    def look_up(self, raw: Grid, exact: bool = False) -> PatchEvidence:
        patches = _whitened(raw, from_bundle(Whitening, self.vocabulary))
        vector = _aggregate(self.vocabulary, [patches])[0]
        return PatchEvidence(self, vector, exact, patches, raw.shape[1])


@dataclass(frozen=True)
class PatchEvidence(VectorEvidence):
    patches: Floats
    columns: int

    def agreement(self, views: ViewIds) -> Floats:
        saliency = from_bundle(Saliency, self.store.vocabulary)
        weights = saliency(self.patches)
        scores = np.zeros(len(views), np.float32)
        for number, found, rows in self.store.find(views):
            segment = self.store.segments[number]
            for slot, codes, (height, width) in zip(
                found, segment["patches"][rows], segment["grids"][rows].tolist(), strict=True
            ):
                stored = unit_rows(codes[: height * width].astype(np.float32))
                scores[slot] = grid_agreement(
                    self.patches @ stored.T, weights, saliency(stored), self.columns, width
                )
        return scores
