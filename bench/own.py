"""A user's own method: a Python object that describes a view, or a file of vectors."""

import copy
import time
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from geo.bench.results import Cost
from geo.county.inputs import Encoder, readable_views
from geo.features.arrays import Bytes, Floats, unit_rows
from geo.imagery.errors import GeoError
from geo.imagery.photo import Place
from geo.retrieval.answering import Change, load_query
from geo.retrieval.ranking import score_places
from geo.retrieval.references import Rankings
from geo.retrieval.searcher import STEADY_TOP

MAX_FILE_BYTES = 8_000_000_000


class Describer(Protocol):
    """Gives each view a vector. Views are compared by the cosine of their vectors.

    If it has a method `fit(images)`, a copy of it is fitted to each split's training views first.
    """

    name: str

    def describe(self, image: Bytes) -> ArrayLike:
        """The vector of an (height, width, 3) RGB picture."""


class VectorFile:
    """A `.npz` file with `vectors`, a row per photo, and `images`, their paths.

    A path may lack leading folders, as long as it tells the photo from the others.
    """

    def __init__(self, path: Path) -> None:
        self.name, self._path = path.stem, path
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(item.file_size for item in archive.infolist()) > MAX_FILE_BYTES:
                    raise GeoError(f"{path} unpacks to more than {MAX_FILE_BYTES // 10**9} GB.")
            with np.load(path) as saved:
                images, vectors = saved["images"].astype(str), saved["vectors"].astype(np.float32)
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise GeoError(
                f"{path} must be made by numpy.savez(path, images=[text, ...], vectors=array): "
                f"{error}"
            ) from error
        if vectors.ndim != 2 or images.shape != vectors.shape[:1]:
            raise GeoError(f"{path} must have one row of `vectors` for each of its `images`.")
        self._vectors: dict[tuple[str, ...], list[Floats]] = defaultdict(list)
        for image, vector in zip(images.tolist(), vectors, strict=True):
            parts = PurePosixPath(image.replace("\\", "/")).parts
            self._vectors[tuple(part for part in parts if part != "..")].append(vector)
        self._owners: dict[tuple[str, ...], Path] = {}

    def vectors_of(self, place: Place) -> list[Floats]:
        return [vector for photo in place.photos for vector in self._find(photo.path)]

    def _find(self, path: Path) -> list[Floats]:
        for start in range(len(path.parts)):
            if (key := path.parts[start:]) in self._vectors:
                if self._owners.setdefault(key, path) != path:
                    raise GeoError(
                        f"{self._path}: {'/'.join(key)} could be {path} or {self._owners[key]}. "
                        "Give its folder too."
                    )
                return self._vectors[key]
        raise GeoError(f"{self._path} has no vector for {path}.")


OwnMethod = Describer | VectorFile


class OwnIndex:
    """An exact search by a user's vectors, among the `places` in these `rows`."""

    def __init__(self, method: OwnMethod, places: Sequence[Place], rows: Any) -> None:
        chosen = [places[row] for row in rows]
        started = time.perf_counter()
        if hasattr(method, "fit"):
            method = copy.deepcopy(method)
            method.fit(v.pixels for p in chosen for v in readable_views(p, Encoder.side_px))
        self._method, self._fit_s = method, time.perf_counter() - started
        self._describing_s: list[float] = []
        self._query_s: list[float] = []
        found = [self._vectors(place, stored=True) for place in chosen]
        self._rows = rows[[len(vectors) > 0 for vectors in found]]
        self._starts = np.cumsum([0, *(len(vectors) for vectors in found if vectors)])[:-1]
        self._stored = self._checked([vector for vectors in found for vector in vectors])

    def rank(self, queries: Sequence[Place], change: Change | None = None) -> Rankings:
        rows = np.full((len(queries), STEADY_TOP), -1, np.intp)
        for row, query in zip(rows, queries, strict=True):
            started = time.perf_counter()
            if vectors := self._vectors(query, stored=False, change=change):
                products = self._checked([self._stored[0], *vectors])[1:] @ self._stored.T
                scores = score_places(products, self._starts, np.empty(0), np.empty(0))
                best = self._rows[np.argsort(-scores, kind="stable")[:STEADY_TOP]]
                row[: len(best)] = best
            self._query_s.append(time.perf_counter() - started)
        return Rankings(rows, np.full(len(queries), np.nan))

    def cost(self) -> Cost:
        size = self._stored.nbytes
        cost = Cost(stored_bytes=size, bytes_per_place=size / len(self._rows))
        if isinstance(self._method, VectorFile):
            return cost
        times_ms = [1e3 * float(np.median(s)) for s in (self._describing_s, self._query_s)]
        return replace(cost, extraction_ms=times_ms[0], fit_s=self._fit_s, query_ms=times_ms[1])

    def _vectors(self, place: Place, stored: bool, change: Change | None = None) -> list[Any]:
        if isinstance(self._method, VectorFile):
            return self._method.vectors_of(place)
        if stored:
            images = [view.pixels for view in readable_views(place, Encoder.side_px)]
        else:
            sights = load_query(place)[2]
            images = [pixels for pixels, _ in (change(sights) if change else sights)]
        vectors = []
        for image in images:
            started = time.perf_counter()
            vectors.append(np.ravel(self._method.describe(image)))
            self._describing_s.append(time.perf_counter() - started)
        return vectors

    def _checked(self, vectors: Sequence[Any]) -> Floats:
        if len(set(map(len, vectors))) != 1 or not all(np.isfinite(v).all() for v in vectors):
            raise GeoError(f"The vectors of {self._method.name} must be finite and of one length.")
        return unit_rows(np.array(vectors, np.float32))
