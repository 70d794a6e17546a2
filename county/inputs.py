"""What the county nets read of each view, computed once and streamed from the cache."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from geo.cnn.county.lesson import HEADINGS, THUMBNAIL_PX, Views
from geo.features.arrays import Bytes, is_blank, resized
from geo.features.local import WORKING_SIDE_PX
from geo.imagery.errors import GeoError, PhotoError
from geo.imagery.photo import Place, Skipped
from geo.imagery.progress import Progress
from geo.imagery.spacing import to_points
from geo.imagery.views import View, load_views
from geo.retrieval.builder import REFIT_GROWTH
from geo.retrieval.extraction import facing_deg
from geo.retrieval.feature import Sample
from geo.retrieval.threads import map_on_cores
from geo.retrieval.vectors import VectorFeature
from geo.workspace.bundles import Bundle, map_array
from geo.workspace.files import cache_of, digest, write_arrays, write_whole
from geo.workspace.splits import place_stamp

_CHUNK_PLACES = 256


class Encoder(ABC):
    """Turns RGB views into arrays of one shape. `key` changes whenever they would."""

    side_px: ClassVar[int] = WORKING_SIDE_PX

    @property
    @abstractmethod
    def key(self) -> str: ...

    @abstractmethod
    def __call__(self, images: Sequence[Bytes]) -> NDArray[Any]: ...

    def encode(
        self,
        place: Place,
        skipped: list[Skipped] | None = None,
        alter: Callable[[Bytes], Bytes] = np.asarray,
    ) -> Views:
        """The place's views, less blank ones. Photos that cannot be read go to `skipped`."""
        views = [v for v in readable_views(place, self.side_px, skipped) if not is_blank(v.pixels)]
        inputs = self([alter(view.pixels) for view in views]) if views else np.empty(0)
        return Views(inputs, np.array(list(map(facing_deg, views)), np.float32))


class Thumbnails(Encoder):
    side_px = 2 * THUMBNAIL_PX[1]
    key = "thumbnails"

    def __call__(self, images: Sequence[Bytes]) -> NDArray[Any]:
        return np.stack([resized(image, *THUMBNAIL_PX) for image in images])


@dataclass(frozen=True)
class Descriptors(Encoder):
    """One vector for each view, from a feature that is prepared."""

    feature: VectorFeature[Any]
    vocabulary: Bundle

    @property
    def key(self) -> str:
        return f"{self.feature.name}-{self.vocabulary['key'].item()}"

    def __call__(self, images: Sequence[Bytes]) -> NDArray[Any]:
        vectors = self.feature.vectors(self.vocabulary, self.feature.extract(images))
        return vectors.astype(np.float16)


def readable_views(place: Place, side_px: int, skipped: list[Skipped] | None = None) -> list[View]:
    """The views of those of the place's photos that can be read. The others go to `skipped`."""
    views = []
    for photo in place.photos:
        try:
            views += load_views(photo, side_px, HEADINGS)
        except PhotoError as error:
            if skipped is not None:
                skipped.append(Skipped(photo.path, str(error)))
    return views


def fit_descriptors(
    feature: VectorFeature[Any],
    training: Sequence[Place],
    workspace: Path,
    name: str,
    progress: Progress,
) -> Descriptors:
    """Fit the feature's vocabulary to a sample of `training`, or use the one kept under `name`.

    That one serves while all that it saw is still for training, and the set has not outgrown it.
    """
    path = cache_of(workspace) / f"vocabulary-{name}-{feature.name}-{feature.identity}.npz"
    # Shuffled by position, so that a copy of the photos gives the same sample.
    stamps = {place_stamp(p): p for p in sorted(training, key=lambda p: digest(p.position))}
    if path.exists():
        with np.load(path) as saved:
            kept = dict(saved)
        seen = set(kept["seen"].tolist())
        if seen <= stamps.keys() and (kept["full"] or len(stamps) < REFIT_GROWTH * len(seen)):
            return Descriptors(feature, kept)

    def extract(place: Place) -> list[Any]:
        return feature.extract([view.pixels for view in readable_views(place, Encoder.side_px)])

    raws: list[Any] = []
    positions, used = [], []
    for stamp, found in zip(stamps, map_on_cores(extract, stamps.values()), strict=True):
        raws += found
        positions += [stamps[stamp].position] * len(found)
        used.append(stamp)
        wanted = min(feature.sample_views, len(raws) * len(stamps) // len(used))
        progress(f"Fitting the {feature.name} vocabulary", min(len(raws), wanted), wanted)
        if full := len(raws) >= feature.sample_views:
            break
    if not raws:
        raise GeoError("None of the training photos can be read. Have they moved?")
    vocabulary = {
        **feature.fit(Sample(raws, to_points(positions), len(raws))),
        "key": np.array(digest(feature.identity, used)),
        "seen": np.array(used),
        "full": np.array(full),
    }
    write_arrays(path, **vocabulary)
    return Descriptors(feature, vocabulary)


class InputCache:
    """One encoder's views by place, in files that are mapped into memory."""

    def __init__(self, workspace: Path, encoder: Encoder) -> None:
        self._encoder = encoder
        self._folder = cache_of(workspace) / f"inputs-{encoder.key}"
        self._views: dict[str, Views] = {}
        for path in self._folder.glob("[!.]*.npz"):
            self._map(path)

    def views(self, places: Sequence[Place], progress: Progress) -> list[Views]:
        """Each place's views. A place with no usable photo has none."""
        stamps = list(map(place_stamp, places))
        fresh = [(s, p) for s, p in zip(stamps, places, strict=True) if s not in self._views]
        for start in range(0, len(fresh), _CHUNK_PLACES):
            chunk, found = dict(fresh[start : start + _CHUNK_PLACES]), []
            for views in map_on_cores(self._encoder.encode, chunk.values()):
                found.append(views)
                progress("Reading views", start + len(found), len(fresh))
            # The list of places is written last, and so vouches for the inputs.
            path = self._folder / f"{uuid.uuid4().hex}.npz"
            inputs = np.concatenate([v.inputs for v in found if len(v.inputs)] or [np.zeros(1)])
            write_whole(path.with_suffix(".npy"), partial(np.save, arr=inputs))
            facing = np.concatenate([views.facing_deg for views in found])
            ends = np.cumsum([len(views.inputs) for views in found])
            write_arrays(path, places=list(chunk), ends=ends, facing_deg=facing)
            self._map(path)
        return [self._views[stamp] for stamp in stamps]

    def _map(self, path: Path) -> None:
        inputs = map_array(path.with_suffix(".npy"))
        with np.load(path) as saved:
            ends, facing = saved["ends"].tolist(), saved["facing_deg"]
            for stamp, start, end in zip(saved["places"].tolist(), [0, *ends], ends, strict=False):
                self._views[stamp] = Views(inputs[start:end], facing[start:end])
