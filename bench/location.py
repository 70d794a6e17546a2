"""The location task: how often a search finds the place, and how that holds up under changes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geo.bench.metrics import Bootstrap, Values, recall_at, share_within
from geo.bench.results import BenchResult, Cost, Kind, LocationDetail, LocationRow, RobustnessRow
from geo.bench.searches import Searches
from geo.bench.settings import BenchSettings
from geo.bench.trials import Trial
from geo.bench.verdict import distance_text, error_metric, judge, share_metric
from geo.imagery.photo import Place
from geo.imagery.spacing import FRAME_M, SAME_PLACE_M, Metres, ground_m
from geo.imagery.splits import resampling_units
from geo.retrieval.changes import SPOILINGS, UNCHANGED, Spoiling
from geo.retrieval.confidence import LOCATED_CONFIDENCE
from geo.retrieval.references import Rankings
from geo.retrieval.searcher import STEADY_TOP

_CHANGED_VIEWS = 100

NO_ANSWER = 1e9
"""The error of a query that got no answer, or one that cannot be compared with its position."""


@dataclass(frozen=True)
class _Sample:
    """The queries that are changed for the robustness table."""

    protocol: str
    split: str | None
    queries: list[Place]
    points_m: Metres


class LocationBench:
    def __init__(
        self, searches: Searches, trials: Sequence[Trial], settings: BenchSettings
    ) -> None:
        self._searches, self._trials, self._settings = searches, trials, settings
        self._survey = searches.stage.survey
        on_a_walk = all(
            place.position and place.position.lat is None and place.position.east_m is None
            for place in self._survey.places
        )
        self._unit, self._unit_m = ("frames", FRAME_M) if on_a_walk else ("m", 1.0)
        self._tolerance = settings.frames if on_a_walk else settings.radius_m
        self._sample = self._draw_sample()

    def expected_s(self) -> float:
        expect, sample = self._searches.expected_s, self._sample
        seconds = sum(expect(t.split, t.queries) + expect(t.split, ()) for t in self._trials)
        return seconds + sum(expect(sample.split, sample.queries, s) for s in self._spoilings())

    def run(self, result: BenchResult) -> None:
        judged = False
        for trial in self._trials:
            rows, errors = self._score(trial, result)
            result.location += rows
            if not judged and trial.info.protocol != "random":
                judged = True
                metric, outcomes = error_metric(self._unit), dict[str, Values](errors)
                if rows[0].out_of_range < rows[0].queries:
                    within = distance_text(self._tolerance, self._unit)
                    metric = share_metric(f"recall at 1 within {within}")
                    outcomes = {name: found <= self._tolerance for name, found in errors.items()}
                result.verdicts.append(judge("location", rows, outcomes, metric, trial.bootstrap))
        if not judged:
            result.skipped.append("A verdict on location: it never rests on the random protocol.")
        result.robustness += self._robustness()

    def _score(
        self, trial: Trial, result: BenchResult
    ) -> tuple[list[LocationRow], dict[str, NDArray[np.float64]]]:
        from scipy.spatial import KDTree

        protocol, count = trial.info.protocol, len(trial.queries)
        random = np.random.default_rng(self._settings.seed)
        top = min(STEADY_TOP, len(trial.training))
        drawn = np.array([random.choice(trial.training, top, replace=False) for _ in range(count)])
        rankings = {"chance": Rankings(drawn, np.full(count, np.nan))}
        rankings |= self._searches.rank(trial.split, trial.queries, f"Searching: {protocol}")
        nearest_m = KDTree(self._survey.points_m[trial.training]).query(trial.points_m)[0]
        kinds: dict[str, Kind] = {"chance": "chance", **self._searches.kinds}
        rows, firsts = [], {}
        for name, ranking in rankings.items():
            errors = self._errors(ranking, trial.points_m)
            first = firsts[name] = errors[:, 0]
            median_interval = trial.bootstrap.interval(first, np.median)
            measurable = median_interval[1] < NO_ANSWER / 4
            located = ranking.confidence >= LOCATED_CONFIDENCE
            right = first[located] * self._unit_m <= SAME_PLACE_M
            rows.append(
                LocationRow(
                    protocol=protocol,
                    method=name,
                    kind=kinds[name],
                    split=trial.info.fingerprint,
                    queries=count,
                    out_of_range=int((nearest_m / self._unit_m > self._tolerance).sum()),
                    unit=self._unit,
                    tolerance=self._tolerance,
                    recall=recall_at(errors, self._tolerance),
                    recall_interval=trial.bootstrap.interval(first <= self._tolerance),
                    median_error=float(np.median(first)) if measurable else None,
                    median_error_interval=median_interval if measurable else None,
                    within=share_within(first) if self._unit == "m" else None,
                    located_coverage=None
                    if name not in self._searches.names
                    else located.mean().item(),
                    located_precision=right.mean().item() if located.any() else None,
                    cost=Cost() if name == "chance" else self._searches.cost(trial.split, name),
                )
            )
        best = {name: ranking.rows[:, 0] for name, ranking in rankings.items()}
        result.details.append(
            LocationDetail(protocol, self._survey.places, trial.roles, trial.queries, best, firsts)
        )
        return rows, firsts

    def _errors(self, rankings: Rankings, truth_m: Metres) -> NDArray[np.float64]:
        errors_m = ground_m(self._survey.points_m[rankings.rows], truth_m[:, None])
        return np.where((rankings.rows < 0) | (errors_m > 5e7), NO_ANSWER, errors_m / self._unit_m)

    def _draw_sample(self) -> _Sample:
        """Revisits if there are any. Else the indexed photos, which should find themselves."""
        first = self._trials[0]
        if first.info.protocol == "revisit":
            protocol, queries, points_m = "revisit", first.queries, first.points_m
        else:
            protocol, points_m = "self", self._survey.points_m[first.training]
            queries = [self._survey.places[row] for row in first.training.tolist()]
        order = np.random.default_rng(self._settings.seed).permutation(len(queries))
        count = self._settings.robustness
        if count is None:
            snapshot = self._survey.snapshot
            count = math.ceil(_CHANGED_VIEWS * snapshot.count("places") / snapshot.view_count)
        rows = np.sort(order[:count])
        return _Sample(protocol, first.split, [queries[row] for row in rows], points_m[rows])

    def _spoilings(self) -> list[Spoiling]:
        if not self._sample.queries:
            return []
        several = any(len(query.photos) > 1 for query in self._sample.queries)
        several |= self._survey.snapshot.view_count > self._survey.snapshot.count("photos")
        return [UNCHANGED, *(s for s in SPOILINGS if several or s.change != "views")]

    def _robustness(self) -> Iterator[RobustnessRow]:
        sample = self._sample
        units = resampling_units(sample.points_m, [query.sequence for query in sample.queries])
        bootstrap = Bootstrap(units, self._settings.seed)
        for spoiling in self._spoilings():
            title = f"Searching with queries {spoiling.label}"
            found = self._searches.rank(sample.split, sample.queries, title, spoiling)
            for name, ranking in found.items():
                hits = self._errors(ranking, sample.points_m)[:, 0] <= self._tolerance
                yield RobustnessRow(
                    *(sample.protocol, name, spoiling.change, spoiling.strength, spoiling.label),
                    queries=len(hits),
                    recall=float(hits.mean()),
                    recall_interval=bootstrap.interval(hits),
                )
