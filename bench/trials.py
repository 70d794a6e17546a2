"""The protocols: which places a method may learn from, which queries it gets, and what leaks."""

from collections.abc import Sequence
from dataclasses import dataclass

import faiss
import numpy as np
from numpy.typing import NDArray

from geo.bench.metrics import Bootstrap
from geo.bench.results import BenchResult, SplitInfo
from geo.bench.settings import PROTOCOLS, BenchSettings
from geo.cnn.county.lesson import Views
from geo.county.inputs import InputCache, Thumbnails
from geo.features.arrays import resized
from geo.imagery.photo import Place
from geo.imagery.spacing import Metres, to_points
from geo.imagery.splits import LEARNT_FROM, NoSplitError, Role, Split, resampling_units
from geo.retrieval.references import Stage
from geo.workspace.files import cache_of, cached_arrays, digest
from geo.workspace.splits import place_stamp

_COPY_LEVELS = 3.0
"""Thumbnails that differ by less than this, as a root mean square, show one photo."""


@dataclass(frozen=True)
class Trial:
    """`split` names the stored split, or is None if the queries come from outside."""

    split: str | None
    roles: list[str]
    training: NDArray[np.intp]
    queries: list[Place]
    points_m: Metres
    bootstrap: Bootstrap
    info: SplitInfo


def make_trials(
    stage: Stage, outside: Sequence[Place] | None, settings: BenchSettings, result: BenchResult
) -> list[Trial]:
    """The trials that the data allows, the most telling first. `result` hears of the others."""
    trials = []
    for protocol in (name for name in PROTOCOLS if name in settings.protocols):
        try:
            trials.append(_trial(stage, protocol, outside, settings.seed))
        except NoSplitError as error:
            result.skipped.append(f"The {protocol} protocol: {error}.")
    return trials


def _trial(stage: Stage, protocol: str, outside: Sequence[Place] | None, seed: int) -> Trial:
    survey = stage.survey
    if given := protocol == "revisit" and outside is not None:
        split = Split(protocol, np.full(len(survey.places), Role.TRAIN))
        queries, description = list(outside or ()), "the given queries, among all indexed places"
    else:
        split = stage.split(protocol)
        queries = [survey.places[row] for row in split.rows(Role.TEST).tolist()]
        description = {
            "revisit": f"known places on another {split.held_out_by}",
            "spatial": f"areas at least {split.gap_m:,.0f} m from all that was learnt",
            "random": "places drawn at random, as published; it flatters every method",
        }[protocol]
    learnt = [survey.places[row] for row in split.rows(*LEARNT_FROM).tolist()]
    copies = _find_copies(stage, learnt, queries)
    leaks = [str(query.photos[0].path) for query, copy in zip(queries, copies, strict=True) if copy]
    queries = [query for query, copy in zip(queries, copies, strict=True) if not copy]
    if not queries:
        raise NoSplitError("every query is a copy of an indexed photo, which is a leak")
    points_m = to_points([query.position for query in queries])
    units = resampling_units(points_m, [query.sequence for query in queries])
    sequences = {place.sequence for place in learnt} - {None}
    fingerprint = survey.fingerprint(split)
    if given or leaks:
        fingerprint = digest(fingerprint, [query.position for query in queries])[:12]
    info = SplitInfo(
        task="places",
        protocol=protocol,
        fingerprint=fingerprint,
        description=description,
        training=len(split.rows(Role.TRAIN)),
        test=len(queries),
        units=len(set(units.tolist())),
        duplicates=leaks,
        shared_sequences=sum(query.sequence in sequences for query in queries),
    )
    return Trial(
        None if given else protocol,
        split.roles.tolist(),
        split.rows(Role.TRAIN),
        queries,
        points_m,
        Bootstrap(units, seed),
        info,
    )


def _find_copies(stage: Stage, learnt: Sequence[Place], queries: Sequence[Place]) -> list[bool]:
    """Which queries hold a photo that a learnt place has too, even resized or saved anew."""
    workspace = stage.survey.snapshot.folder

    def compute() -> dict[str, list[bool]]:
        thumbnails = InputCache(workspace, Thumbnails())
        known, asked = (thumbnails.views(places, stage.progress) for places in (learnt, queries))
        stored = [image for views in known for image in views.inputs]
        if not stored:
            return {"copies": [False] * len(queries)}
        index = faiss.IndexFlatL2(_sketches(stored[:1]).shape[1])
        index.add(_sketches(stored))

        def is_copy(views: Views) -> bool:
            if not len(views.inputs):
                return False
            nearest = index.search(_sketches(views.inputs), 1)[1][:, 0]
            gaps = views.inputs.astype(np.float32) - [stored[row] for row in nearest.tolist()]
            return bool((np.square(gaps).mean(axis=(1, 2, 3)) < _COPY_LEVELS**2).any())

        return {"copies": list(map(is_copy, asked))}

    key = digest(*(list(map(place_stamp, places)) for places in (learnt, queries)))
    found = cached_arrays(cache_of(workspace) / "leaks" / f"{key}.npz", compute)
    return list(found["copies"].tolist())


def _sketches(images: Sequence[NDArray[np.uint8]] | NDArray[np.uint8]) -> NDArray[np.float32]:
    return np.array([resized(image, 10, 6).ravel() for image in images], np.float32)
