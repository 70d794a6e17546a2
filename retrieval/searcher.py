"""Ranking a workspace's places for the views of one query."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.features.arrays import Bytes, Floats, is_blank
from geo.imagery.progress import Progress, silent
from geo.imagery.spacing import SAME_PLACE_M, Metres, distances_m
from geo.retrieval.confidence import Standing
from geo.retrieval.feature import Evidence, Store, ViewIds
from geo.retrieval.memo import Memo
from geo.retrieval.methods import Method
from geo.retrieval.ranking import add_neighbours, score_places
from geo.retrieval.registry import restore
from geo.retrieval.segments import without
from geo.workspace.bundles import Bundle
from geo.workspace.snapshot import Snapshot

STEADY_TOP = 20
"""Up to this many places can be asked for without changing which are considered."""

_NEARBY_M = 50.0


@dataclass(frozen=True)
class Observation:
    """What each feature says of one query view, which way it faces, and whether it is blank."""

    evidence: Mapping[str, Evidence]
    facing_deg: float | None
    blank: bool


@dataclass(frozen=True)
class Ranking:
    """Place ids with their scores, best first, and the confidence in the first."""

    places: NDArray[np.int64]
    scores: Floats
    standing: Standing
    confidence: float


class Searcher:
    """A snapshot's vectors for some methods, loaded. Safe to share between threads.

    About `query_views` views will be observed.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        methods: Sequence[Method],
        query_views: int = 2,
        progress: Progress = silent,
        memo: Memo | None = None,
    ) -> None:
        self.methods = methods
        self._stored = {name: snapshot.features[name] for m in methods for name in m.features}
        self.features = {
            name: restore(stored).prepare(views=query_views, progress=progress, memo=memo)
            for name, stored in self._stored.items()
        }
        self._stores = self._open(lambda segment: segment)
        outline = snapshot.outline
        self._views, self._facing_deg = outline.views, outline.facing_deg
        self._place_ids, self._points_m = outline.places, outline.points_m
        self._places = np.searchsorted(outline.places, outline.view_places)
        self._widest_place = int(np.bincount(self._places).max())

    def away_from(self, points_m: Metres, radius_m: float) -> Searcher:
        """A searcher that lacks the places near any of these points, for testing false answers."""
        near = distances_m(self._points_m[self._places], points_m).min(axis=1) <= radius_m
        other = copy.copy(self)
        other._stores = self._open(lambda segment: without(segment, self._views[near]))
        other._views, other._places = self._views[~near], self._places[~near]
        other._facing_deg = self._facing_deg[~near]
        return other

    def _open(self, edit: Callable[[Bundle], Bundle]) -> dict[str, Store[Any]]:
        stores = {}
        for name, stored in self._stored.items():
            segments = [kept for kept in map(edit, stored.segments.values()) if len(kept["views"])]
            stores[name] = self.features[name].open(stored.vocabulary, segments)
        return stores

    def extract(self, pixels: Bytes) -> dict[str, Any]:
        """The methods' features of an RGB view."""
        return {name: feature.extract([pixels])[0] for name, feature in self.features.items()}

    def look_up(self, raws: Mapping[str, Any]) -> dict[str, Evidence]:
        """Compare a view's features with the stored ones."""
        exact = any(method.exact for method in self.methods)
        return {name: store.look_up(raws[name], exact) for name, store in self._stores.items()}

    def observe(self, pixels: Bytes, facing_deg: float | None = None) -> Observation:
        """Extract and look up one view. This is the costly step, and views are independent."""
        return Observation(self.look_up(self.extract(pixels)), facing_deg, is_blank(pixels))

    def rank(self, method: Method, observations: Sequence[Observation], top: int) -> Ranking:
        """Combine the views of one query, and give the `top` places."""
        useful = [view for view in observations if not view.blank] or observations
        rows = self._candidates(method, useful, max(top, STEADY_TOP))
        scores = np.stack([_score(method, view.evidence, self._views[rows]) for view in useful])
        places, totals, backed = self._combine(method, useful, rows, scores)
        first = backed.argmax()
        apart_m = distances_m(self._points_m[places[[first]]], self._points_m[places])[0]
        standing = Standing(
            peak=float(scores[:, self._places[rows] == places[first]].max()),
            score=float(backed[first]),
            rival=float(backed[apart_m > SAME_PLACE_M].max(initial=-np.inf)),
            query_views=len(useful),
            stored_views=len(self._views),
        )
        confidence = 0.0 if useful[0].blank else method.calibration.confidence(standing)

        # Views from further along the street match well too. Prefer one from the same distance.
        if method.closeness and np.count_nonzero(apart_m <= _NEARBY_M) > 1:
            near = np.isin(self._places[rows], places[apart_m <= _NEARBY_M])
            views = self._views[rows[near]]
            bonus = [sum(e.closeness(views) for e in view.evidence.values()) for view in useful]
            refined = scores[:, near] + method.closeness * np.array(bonus, np.float32)
            nearby, _, backed = self._combine(method, useful, rows[near], refined)
            first = np.searchsorted(places, nearby[backed.argmax()])

        # Neighbours only choose the winner; they would crowd other candidates out of the list.
        totals[first] = np.inf
        order = np.argsort(-totals, kind="stable")[:top]
        totals[first] = standing.score
        return Ranking(self._place_ids[places[order]], totals[order], standing, confidence)

    def _combine(
        self,
        method: Method,
        observations: Sequence[Observation],
        rows: NDArray[np.intp],
        scores: Floats,
    ) -> tuple[NDArray[np.intp], Floats, Floats]:
        """The places of these rows, and their scores without and with their neighbours' support."""
        places, starts = np.unique(self._places[rows], return_index=True)
        query_deg = np.array([view.facing_deg for view in observations], np.float64)
        totals = score_places(scores, starts, query_deg, self._facing_deg[rows])
        if method.softness is None:
            return places, totals, totals
        return places, totals, add_neighbours(totals, self._points_m[places], method.softness)

    def _candidates(
        self, method: Method, observations: Sequence[Observation], top: int
    ) -> NDArray[np.intp]:
        """The rows of all views of the shortlisted places, place by place."""
        first, *others = method.terms
        counts = [max(first.shortlist, top * self._widest_place), *(t.shortlist for t in others)]
        shortlists = [
            view.evidence[term.feature].shortlist(count)
            for view in observations
            for term, count in zip(method.terms, counts, strict=True)
            if count
        ]
        places = self._places[np.searchsorted(self._views, np.concatenate(shortlists))]
        rows = np.flatnonzero(np.isin(self._places, places))
        return rows[np.argsort(self._places[rows], kind="stable")]


def _score(method: Method, evidence: Mapping[str, Evidence], views: ViewIds) -> Floats:
    scores = np.zeros(len(views), np.float32)
    for term in method.terms:
        chosen = np.argsort(-scores, kind="stable")[: term.limit]
        source = evidence[term.feature]
        values = (source.agreement if term.verified else source.similarity)(views[chosen])
        scores[chosen] += term.weight * (np.log1p(values / term.knee) if term.knee else values)
    return scores
