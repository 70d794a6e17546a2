"""Fit each method's confidence, and print the calibrations for retrieval/methods.py.

    python scripts/calibrate_confidence.py WORKSPACE QUERIES [--check]

WORKSPACE holds real references. QUERIES are validation photos of the same streets on other days,
with positions. Each is searched as it is, and again with all references within 500 m left out.
Small workspaces are built from the same references, since few photos give another vocabulary.
With --check nothing is fitted: the calibrations in the code are scored, on the whole workspace.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from geo import api
from geo.features.local import WORKING_SIDE_PX
from geo.imagery.image import load_image
from geo.imagery.sources import scan
from geo.imagery.spacing import SAME_PLACE_M, Metres, distances_m, to_points
from geo.retrieval.confidence import LOCATED_CONFIDENCE, Calibration, Standing
from geo.retrieval.memo import Memo
from geo.retrieval.methods import METHODS, indexed_methods
from geo.retrieval.searcher import Observation, Searcher
from geo.retrieval.threads import map_on_cores
from geo.workspace.snapshot import Snapshot

HIT_M, ABSENT_M = 25, 500
SMALL_WORKSPACES = {2: 16, 10: 12, 50: 6, 250: 2}  # How many of each size.


@dataclass(frozen=True)
class Trial:
    workspace: str
    present: bool
    standing: Standing
    error_m: float


class Trials:
    def __init__(self, workspace: Path, queries: Path) -> None:
        self.snapshot = Snapshot(workspace)
        self.methods = indexed_methods(self.snapshot)
        self.memo = Memo(workspace)
        self.searcher = self.open(self.snapshot)
        photos = scan([queries]).photos
        self.points = to_points([photo.position for photo in photos])
        images = (load_image(photo.path, WORKING_SIDE_PX) for photo in photos)
        self.raws = list(map_on_cores(self.searcher.extract, images))
        self.query_count = len(photos)
        self.found: dict[str, list[Trial]] = defaultdict(list)

    def open(self, snapshot: Snapshot) -> Searcher:
        """One searcher with every method's features, so that each look-up serves them all."""
        return Searcher(snapshot, [METHODS[name] for name in self.methods], memo=self.memo)

    def run(
        self, label: str, snapshot: Snapshot, searcher: Searcher, queries: Any, present: bool
    ) -> None:
        positions = snapshot.read_positions()

        def search(query: int) -> list[Trial]:
            view = Observation(searcher.look_up(self.raws[query]), None, blank=False)
            rankings = [searcher.rank(method, [view], 1) for method in searcher.methods]
            answers = to_points([positions[int(ranking.places[0])] for ranking in rankings])
            errors_m = distances_m(self.points[[query]], answers)[0]
            pairs = zip(rankings, errors_m, strict=True)
            return [Trial(label, present, ranking.standing, error) for ranking, error in pairs]

        for trials in map_on_cores(search, queries):
            for name, trial in zip(self.methods, trials, strict=True):
                self.found[name].append(trial)

    def run_whole(self) -> None:
        self.run("whole", self.snapshot, self.searcher, range(self.query_count), present=True)
        for group in neighbourhoods(self.points[: self.query_count]):
            away = self.searcher.away_from(self.points[group], ABSENT_M)
            self.run("whole", self.snapshot, away, group, present=False)

    def run_copies(self, count: int = 80) -> None:
        """Search for trimmed copies of references: weak methods are sure of nothing else."""
        ids = list(self.snapshot.read_positions())
        places = [self.snapshot.place(place) for place in ids[:: max(1, len(ids) // count)]]
        images = [
            load_image(place.photos[0].path, WORKING_SIDE_PX)[2:, 3:].copy() for place in places
        ]
        queries = range(len(self.raws), len(self.raws) + len(places))
        self.raws += map_on_cores(self.searcher.extract, images)
        self.points = np.concatenate([self.points, to_points([place.position for place in places])])
        self.run("copies", self.snapshot, self.searcher, queries, present=True)

    def run_small(self, size: int, seed: int) -> None:
        """Index one stretch of street, or photos from all over, and search near and far."""
        random = np.random.default_rng([size, seed])
        places = [self.snapshot.place(place) for place in self.snapshot.read_positions()]
        apart_m = distances_m(
            self.points[: self.query_count], to_points([place.position for place in places])
        )
        if seed % 2:
            chosen = np.argsort(apart_m[random.integers(len(apart_m))])[:size]
        else:
            chosen = random.permutation(np.flatnonzero(apart_m.min(axis=0) < HIT_M))[:size]
        nearest_m = apart_m[:, chosen].min(axis=1)
        near = random.permutation(np.flatnonzero(nearest_m <= HIT_M))[: 10 + size // 2]
        far = random.permutation(np.flatnonzero(nearest_m > ABSENT_M))[: 10 + size // 2]
        with tempfile.TemporaryDirectory() as folder:
            paths = [photo.path for place in chosen for photo in places[place].photos]
            api.index(paths, methods=self.methods, workspace=folder)
            snapshot = Snapshot(Path(folder))
            searcher = self.open(snapshot)
            self.run(f"{size} photos", snapshot, searcher, near, present=True)
            self.run(f"{size} photos", snapshot, searcher, far, present=False)


def neighbourhoods(points: Metres) -> Iterator[Any]:
    """Groups of queries within 50 m of one, which can share the references that are left out."""
    left = np.arange(len(points))
    while len(left):
        near = distances_m(points[left[:1]], points[left])[0] <= 50
        yield left[near]
        left = left[~near]


def fit(trials: Sequence[Trial]) -> Calibration:
    from sklearn.linear_model import LogisticRegression

    rivals = [trial.standing.rival for trial in trials if trial.workspace == "whole"]
    least_rival = round(float(np.percentile(rivals, 10)), 3)
    terms = np.array([trial.standing.terms(least_rival) for trial in trials])
    right = [trial.error_m <= SAME_PLACE_M for trial in trials]
    model = LogisticRegression(C=1e4, fit_intercept=False, max_iter=2000).fit(terms, right)
    return Calibration(least_rival, tuple(model.coef_[0].round(2).tolist()))


def report(trials: Sequence[Trial], calibration: Calibration) -> None:
    for label in dict.fromkeys(trial.workspace for trial in trials):
        rows = [trial for trial in trials if trial.workspace == label]
        present = np.array([trial.present for trial in rows])
        errors_m = np.array([trial.error_m for trial in rows])
        located = np.array([calibration.confidence(t.standing) for t in rows]) >= LOCATED_CONFIDENCE
        right = (errors_m[present & located] <= SAME_PLACE_M).sum()
        absent = (~present).sum()
        print(
            f"  {label}: recall@1 {(errors_m[present] <= HIT_M).mean():.1%} of {present.sum()}, "
            f"located {located[present].mean():.1%}, "
            f"of which right {right / max((present & located).sum(), 1):.1%}; "
            f"absent but located {located[~present].sum() / max(absent, 1):.1%} of {absent}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_args()
    trials = Trials(arguments.workspace.resolve(), arguments.queries)
    trials.run_whole()
    if not arguments.check:
        for size, count in SMALL_WORKSPACES.items():
            for seed in range(count):
                trials.run_small(size, seed)
        trials.run_copies()
    for name, found in trials.found.items():
        calibration = METHODS[name].calibration if arguments.check else fit(found)
        print(name, calibration)
        report(found, calibration)


if __name__ == "__main__":
    main()
