"""Keeping what a search found of each pair of views, so that a page can show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock

import numpy as np

from geo.features.arrays import Floats
from geo.imagery.progress import Progress
from geo.retrieval.keypoints import KeypointEvidence, Keypoints
from geo.retrieval.methods import Method
from geo.retrieval.searcher import Observation, Ranking, Searcher
from geo.workspace.snapshot import Snapshot

_VIEWS_OF_PLACE = (
    "SELECT views.id, (SELECT count(*) FROM photos AS other "
    "WHERE other.place_id = photos.place_id AND other.id < photos.id), stamp "
    "FROM photos JOIN views ON photos.id = photo_id WHERE place_id = ? ORDER BY views.id"
)


@dataclass(frozen=True)
class Pairing:
    """The query's view and the place's that are most alike. The latter is a `cut` of a `photo`.

    `stamp` is that photo's `file_stamp` when it was indexed. `correspondences` are those of
    `KeypointEvidence`, for the first place and a method that verifies keypoints.
    """

    query_view: int = 0
    photo: int = 0
    cut: int = 0
    stamp: str | None = None
    correspondences: Floats | None = None


@dataclass(frozen=True)
class PairedRanking(Ranking):
    pairings: list[Pairing]


class PairingSearcher(Searcher):
    """Ranks as a `Searcher` does, and then pairs the views of each place that it gives."""

    def __init__(
        self, snapshot: Snapshot, methods: Sequence[Method], query_views: int, progress: Progress
    ) -> None:
        super().__init__(snapshot, methods, query_views, progress)
        self._catalogue, self._catalogue_lock = snapshot.database, Lock()

    def rank(self, method: Method, observations: Sequence[Observation], top: int) -> PairedRanking:
        ranking = super().rank(method, observations, top)
        with self._catalogue_lock:
            places = [
                self._catalogue.execute(_VIEWS_OF_PLACE, (place,)).fetchall()
                for place in ranking.places.tolist()
            ]
        verifies = any(term.verified and term.feature == Keypoints.name for term in method.terms)
        feature = Keypoints.name if verifies else method.terms[0].feature
        evidence = [observation.evidence[feature] for observation in observations]
        views = np.array([view for rows in places for view, _, _ in rows])
        scores = np.array(
            [e.agreement(views) if verifies else e.similarity(views) for e in evidence]
        )
        scores[[observation.blank for observation in observations]] = -np.inf
        parts = np.split(scores, np.cumsum(list(map(len, places)))[:-1], axis=1)
        pairings: list[Pairing] = []
        for rows, part in zip(places, parts, strict=True):
            query_view, column = divmod(int(part.argmax()), len(rows))
            view, photo, stamp = rows[column]
            cut = sum(other == photo for _, other, _ in rows[:column])
            source, found = evidence[query_view], None
            if verifies and not pairings and isinstance(source, KeypointEvidence):
                found = source.correspondences(view)
            pairings.append(Pairing(query_view, photo, cut, stamp, found))
        return PairedRanking(**vars(ranking), pairings=pairings)
