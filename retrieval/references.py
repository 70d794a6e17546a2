"""Searching among some of a workspace's places, with vocabularies that saw no others."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from geo.features.arrays import Floats
from geo.imagery.errors import GeoError
from geo.imagery.photo import Place
from geo.imagery.progress import Progress, silent
from geo.imagery.splits import Role
from geo.retrieval.answering import Change, answer_queries
from geo.retrieval.builder import Builder
from geo.retrieval.feature import AnyFeature
from geo.retrieval.memo import Memo
from geo.retrieval.methods import METHODS
from geo.retrieval.registry import FEATURES, restore
from geo.retrieval.searcher import STEADY_TOP, Searcher
from geo.retrieval.storing import remove_photos
from geo.workspace.catalogue import NoWorkspaceError
from geo.workspace.files import cache_of, digest, write_arrays
from geo.workspace.snapshot import Snapshot
from geo.workspace.splits import Survey, place_stamp
from geo.workspace.writer import file_stamp, open_writer

_REVISION = 1  # Raise this when search answers differently, so that cached answers are not used.
_CHUNK_QUERIES = 256
"""Answers are saved after this many queries."""


@dataclass(frozen=True)
class Rankings:
    """For each query, the best places by their rows in the survey, or -1, and the confidence."""

    rows: NDArray[np.intp]
    confidence: Floats

    def __getitem__(self, chosen: NDArray[np.intp] | slice) -> Rankings:
        return Rankings(self.rows[chosen], self.confidence[chosen])


class References:
    """The places in these `rows` of a survey, searchable by any method.

    Unless they are all the places and the method is indexed, they get an index of their own in the
    cache, under `name`. It is built when first needed, and kept up like a workspace.
    """

    def __init__(
        self, survey: Survey, rows: NDArray[np.intp], name: str, progress: Progress = silent
    ) -> None:
        self.survey, self.rows, self._progress = survey, rows, progress
        self._cache = cache_of(survey.snapshot.folder)
        self._folder = self._cache / f"index-{name}"
        self._key = digest([survey.stamps[row] for row in rows.tolist()])
        self._searchers: dict[tuple[str, ...], tuple[Searcher, dict[int, int]]] = {}

    def rank(
        self,
        methods: Sequence[str],
        queries: Sequence[Place],
        stage: str,
        change: Change | None = None,
    ) -> dict[str, Rankings]:
        """Each method's rankings, read from the cache where they were worked out before.

        The `repr` of a `change` must say what it does.
        """
        parts: dict[str, list[Rankings]] = {method: [] for method in methods}
        for start, chunk, paths in self._chunks(methods, queries, change):
            lacking = [method for method in methods if not paths[method].exists()]
            for own in (True, False):
                if group := tuple(m for m in lacking if self._is_own(m) == own):
                    self._searcher(group, change is None)
                    self._progress(stage, start, len(queries))
                    self._answer(group, chunk, change, paths)
                    self._progress(stage, start + len(chunk), len(queries))
            for method in methods:
                with np.load(paths[method]) as saved:
                    rows = np.append(self.rows, -1)[saved["places"]]
                    parts[method].append(Rankings(rows, saved["confidence"]))
        return {
            method: Rankings(
                np.concatenate([np.empty((0, STEADY_TOP), np.intp), *(p.rows for p in found)]),
                np.concatenate([np.empty(0, np.float32), *(p.confidence for p in found)]),
            )
            for method, found in parts.items()
        }

    def close(self) -> None:
        """Let go of the loaded index."""
        self._searchers = {}

    def unanswered(
        self, method: str, queries: Sequence[Place], change: Change | None = None
    ) -> list[Place]:
        """The queries that `rank` would have to search for."""
        chunks = self._chunks([method], queries, change)
        return [q for _, chunk, paths in chunks if not paths[method].exists() for q in chunk]

    def unindexed(self, method: str) -> list[str]:
        """The method's features that are yet to be computed for the references."""
        held: set[str] = set()
        with suppress(NoWorkspaceError):
            held = set(Snapshot(self._folder).features)
        return [] if self._is_own(method) else sorted(set(METHODS[method].features) - held)

    def snapshot(self, methods: Sequence[str]) -> Snapshot:
        """An index of the references that has these methods."""
        if all(map(self._is_own, methods)):
            return self.survey.snapshot
        photos = [photo for row in self.rows.tolist() for photo in self.survey.places[row].photos]
        stamps = {photo: file_stamp(photo.path) for photo in photos}
        if gone := [photo.path for photo, stamp in stamps.items() if stamp is None]:
            raise GeoError(
                f"{len(gone):,} indexed photos are out of reach, such as {gone[0]}. Bring them "
                "back, or take them out with `geo remove`."
            )
        with open_writer(self._folder, create=True) as writer:
            stored = {feature.name: feature for feature in writer.read_features()}
            if strangers := writer.entries.keys() - {photo.path for photo in photos}:
                remove_photos(writer, writer.read_features(), sorted(strangers))
                writer.commit()
            features = {n: self._feature(n) for m in methods for n in METHODS[m].features}
            wanted = {
                n: f for n, f in features.items() if n not in stored or f != restore(stored[n])
            }
            held = {(entry.photo, entry.stamp) for entry in writer.entries.of().values()}
            fresh = {p: stamp for p, stamp in stamps.items() if stamp and (p, stamp) not in held}
            Builder(writer, self._progress, Memo(self.survey.snapshot.folder)).build(wanted, fresh)
        return Snapshot(self._folder)

    def state(self, method: str) -> str:
        """Changes when the method's answers may."""
        stored = self.survey.snapshot.features
        return digest(
            _REVISION,
            self._key,
            METHODS[method],
            [
                (self._feature(name), self._is_own(method) and stored[name].id)
                for name in METHODS[method].features
            ],
        )

    def _is_own(self, method: str) -> bool:
        """Whether the workspace's own index serves."""
        snapshot = self.survey.snapshot
        return len(self.rows) == len(self.survey.places) and all(
            name in snapshot.features and snapshot.features[name].view_count == snapshot.view_count
            for name in METHODS[method].features
        )

    def _feature(self, name: str) -> AnyFeature:
        stored = self.survey.snapshot.features.get(name)
        return restore(stored) if stored else FEATURES[name]()

    def _chunks(
        self, methods: Sequence[str], queries: Sequence[Place], change: Change | None
    ) -> Iterator[tuple[int, Sequence[Place], dict[str, Path]]]:
        states = {method: self.state(method) for method in methods}
        for start in range(0, len(queries), _CHUNK_QUERIES):
            chunk = queries[start : start + _CHUNK_QUERIES]
            asked = digest(change, list(map(place_stamp, chunk)))
            names = {method: f"{method}-{digest(states[method], asked)}.npz" for method in methods}
            yield start, chunk, {m: self._cache / "rankings" / name for m, name in names.items()}

    def _searcher(
        self, methods: tuple[str, ...], remember: bool
    ) -> tuple[Searcher, dict[int, int]]:
        """A searcher, and for each of its place ids the number among the references."""
        key = (*methods, str(remember))
        if key not in self._searchers:
            snapshot = self.snapshot(methods)
            memo = Memo(self.survey.snapshot.folder) if remember else None
            searcher = Searcher(snapshot, [METHODS[m] for m in methods], 2, self._progress, memo)
            numbers = {
                photo.path: number
                for number, row in enumerate(self.rows.tolist())
                for photo in self.survey.places[row].photos
            }
            firsts = ((id_, snapshot.place(id_).photos[0]) for id_ in snapshot.read_positions())
            self._searchers = {key: (searcher, {id_: numbers[p.path] for id_, p in firsts})}
        return self._searchers[key]

    def _answer(
        self,
        methods: tuple[str, ...],
        queries: Sequence[Place],
        change: Change | None,
        paths: dict[str, Path],
    ) -> None:
        searcher, numbers = self._searcher(methods, change is None)
        places = np.full((len(methods), len(queries), STEADY_TOP), -1, np.intp)
        confidence = np.zeros(places.shape[:2], np.float64)
        answers = answer_queries(searcher, queries, STEADY_TOP, change)
        for query, answer in enumerate(answers):
            for method, ranking in enumerate(answer.rankings):
                found = [numbers[place] for place in ranking.places.tolist()]
                places[method, query, : len(found)] = found
                confidence[method, query] = ranking.confidence
        for name, found_places, sure in zip(methods, places, confidence, strict=True):
            write_arrays(paths[name], places=found_places, confidence=sure)


class Stage:
    """A survey with its splits, and the references of each."""

    def __init__(self, survey: Survey, progress: Progress = silent) -> None:
        self.survey, self.progress = survey, progress
        self.everything = np.arange(len(survey.places))
        self.split = cache(survey.split)
        self._references: dict[str | None, References] = {}

    def references(self, protocol: str | None) -> References:
        """The training places of a split, or all places."""
        if protocol not in self._references:
            rows = self.split(protocol).rows(Role.TRAIN) if protocol else self.everything
            name = protocol or "all"
            self._references[protocol] = References(self.survey, rows, name, self.progress)
        self.close(but=self._references[protocol])
        return self._references[protocol]

    def close(self, but: References | None = None) -> None:
        """Let go of the loaded indexes."""
        for references in self._references.values():
            if references is not but:
                references.close()
