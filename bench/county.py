"""The county task: naming a place's region by a vote, a linear classifier, or a net."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.bench.cost import Probe, measure
from geo.bench.linear import Linear, StreetFeatures, fit_logistic
from geo.bench.metrics import Bootstrap, score_classes
from geo.bench.results import BenchResult, Cost, Kind
from geo.bench.searches import Searches
from geo.bench.settings import BenchSettings
from geo.bench.trials import Trial
from geo.bench.verdict import judge, share_metric
from geo.cnn.county.lesson import Views
from geo.cnn.county.settings import NETS, CountySettings
from geo.cnn.scores import fit_temperature, softmax
from geo.county.inputs import Descriptors, Encoder, fit_descriptors, readable_views
from geo.county.model import MANIFEST, CountyModel, prior_of
from geo.county.study import CountyStudy
from geo.county.vote import Blend, Probabilities, Votes, votes_of
from geo.features.arrays import Floats
from geo.imagery.errors import GeoError
from geo.imagery.photo import Place, Position
from geo.imagery.regions import Region
from geo.imagery.spacing import ground_m, to_points
from geo.imagery.splits import NoSplitError, Role
from geo.retrieval.threads import core_count
from geo.workspace.files import cache_of, cached_arrays, digest
from geo.workspace.splits import place_stamp

LINEAR = "logistic"

_QUICK_VIEWS = 200_000
"""`small` sees about this many views in all, however large the workspace."""

# Seconds of one core for a view in an epoch, for saying how long a run will take.
_EPOCH_VIEW_S = {"small": 0.001, "pretrained": 0.03, "towers": 0.09}

_Entry = tuple[str, Kind, Probabilities, Cost]


class CountyBench:
    """`learners` are nets or `LINEAR`. With outside queries, they learn from all places, and keep
    the calibration that they got on the spatial split, or failing that the random one."""

    def __init__(
        self,
        study: CountyStudy,
        searches: Searches,
        learners: Sequence[str],
        trials: Sequence[Trial],
        settings: BenchSettings,
    ) -> None:
        self._study, self._searches, self._learners = study, searches, learners
        self._trials = [trial for trial in trials if trial.split != "revisit"]
        self._settings, self._labels = settings, study.labels
        self._workspace = study.survey.snapshot.folder
        try:
            self._tuning_split = study.stage.split("spatial").protocol
        except NoSplitError:
            self._tuning_split = study.stage.split("random").protocol

    def expected_s(self) -> float:
        seconds, views = 0.0, self._study.survey.snapshot.view_count
        for trial in self._trials:
            for net in (self._net(name, trial) for name in self._learners if name in NETS):
                if not (self._study.run_folder(net, trial.split is None) / MANIFEST).exists():
                    seconds += 10 + views * net.epoch_count * _EPOCH_VIEW_S[net.net] / core_count()
        return seconds

    def run(self, result: BenchResult) -> None:
        judged = False
        regions = self._labels.regions
        for trial in self._trials:
            if trial.split is None:
                truth = self._labels.find(trial.queries)
            else:
                rows = dict(zip(self._study.survey.places, self._labels.of_place, strict=True))
                truth = np.array([rows[query] for query in trial.queries])
            protocol, known = trial.info.protocol, truth >= 0
            if not known.all():
                result.notes.append(
                    f"County, {protocol}: {(~known).sum():,} of {len(known):,} queries lie in no "
                    "region that has indexed places, and are left out."
                )
            if not known.any():
                continue
            bootstrap = Bootstrap(trial.bootstrap.units[known], self._settings.seed)
            queries = [query for query, kept in zip(trial.queries, known, strict=True) if kept]
            classes, truth = [(region.id, region.name) for region in regions], truth[known]
            if ceiling := self._study.ceiling_note(trial.split, truth):
                result.notes.append(f"County, {protocol}: {ceiling}")
            table, outcomes = [], {}
            for name, kind, probabilities, cost in self._entries(trial, result):
                named = probabilities[known].argmax(axis=1)
                outcomes[name] = named == truth
                distance_km = _distance_km(regions, queries, named, truth)
                scored = probabilities[known], truth, bootstrap, cost, distance_km
                table.append(score_classes(name, kind, trial.info, classes, *scored))
            result.county += table
            if not judged and protocol != "random" and len(table) > 1:
                judged = True
                metric = share_metric("accuracy")
                result.verdicts.append(judge("county", table, outcomes, metric, bootstrap))
        if not judged:
            result.skipped.append(
                "A verdict on county: it needs --queries or the spatial protocol."
            )

    def _entries(self, trial: Trial, result: BenchResult) -> Iterator[_Entry]:
        labels = self._labels.of_place[self._study.rows(trial.split, Role.TRAIN)]
        prior = prior_of(np.bincount(labels, minlength=len(self._labels.regions)))
        yield "largest region", "chance", np.tile(prior, (len(trial.queries), 1)), Cost()
        for name in ("the votes", *self._learners):
            try:
                if name in NETS:
                    yield from self._net_entries(name, trial)
                else:
                    yield from (
                        [self._linear(trial)] if name == LINEAR else self._votes(trial, prior)
                    )
            except GeoError as error:
                result.skipped.append(f"County, {trial.info.protocol}, {name}: {error}")

    def _votes(self, trial: Trial, prior: Probabilities) -> Iterator[_Entry]:
        """Each search's vote, calibrated like the others on places that were held out for that."""
        tuned_on, regions = trial.split or self._tuning_split, np.append(self._labels.of_place, -1)
        held = self._study.tuning_rows(tuned_on)

        def votes(split: str | None, places: Sequence[Place]) -> dict[str, Votes]:
            found = self._searches.rank(split, places, f"Finding neighbours: {split or 'revisit'}")
            return {
                name: votes_of(regions[ranked.rows], np.nan_to_num(ranked.confidence), len(prior))
                for name, ranked in found.items()
            }

        def logits(vote: Votes) -> Any:
            return np.log(vote.shares + prior / 20)

        tuning = votes(tuned_on, self._study.places(held)) if len(held) else {}
        for name, vote in votes(trial.split, trial.queries).items():
            temperature = fit_temperature(logits(tuning[name]), regions[held]) if tuning else 1
            # As far as the search is sure of the place, its vote needs no tempering.
            chances = Blend(name, 1)(softmax(logits(vote) / temperature).astype(float), vote)
            kind, cost = self._searches.kinds[name], self._searches.cost(trial.split, name)
            yield f"{name} vote", kind, chances, cost

    def _net(self, name: str, trial: Trial) -> CountySettings:
        epochs = self._settings.epochs
        if name == "small" and epochs is None:
            quick = max(_QUICK_VIEWS // self._study.survey.snapshot.view_count, 3)
            epochs = min(NETS[name].epochs, quick)
        return CountySettings(name, epochs, self._settings.seed, trial.split or self._tuning_split)

    def _net_entries(self, name: str, trial: Trial) -> Iterator[_Entry]:
        settings, refit = self._net(name, trial), trial.split is None
        model = self._study.model(settings, refit)
        manifest = model.manifest
        probabilities = self._study.probabilities(settings, trial.queries, refit)
        timed = measure(
            model.folder / "cost.npz", lambda: partial(_net_probe, model.folder), trial.queries
        )
        files = [file for file in (manifest.weights, manifest.vocabulary) if file]
        cost = _sized(
            timed,
            sum(epoch["wall_s"] for epoch in manifest.training["history"]),
            sum((model.folder / file).stat().st_size for file in files),
            len(manifest.training["places"]),
        )
        yield name, "neural", probabilities, cost
        for method in self._searches.names[-1:]:
            if blend := self._study.blend(settings, method):
                mixed = blend(probabilities, self._study.votes(trial.split, method, trial.queries))
                both = _together(cost, self._searches.cost(trial.split, method))
                yield f"{name} + {method} vote", "neural", mixed, both

    def _linear(self, trial: Trial) -> _Entry:
        study, tuned_on = self._study, trial.split or self._tuning_split
        stored = study.survey.snapshot.features.get("surf")
        feature = StreetFeatures(stored.settings["kind"] if stored else "surf")
        parts = study.rows(trial.split, Role.TRAIN), study.tuning_rows(tuned_on)
        unlearnt = study.rows(tuned_on, Role.TRAIN)
        encoder = fit_descriptors(
            feature, study.places(unlearnt), self._workspace, tuned_on, study.stage.progress
        )

        def vectors(places: Sequence[Place]) -> Floats:
            return _place_vectors(encoder, study.views(encoder, places))

        def compute() -> dict[str, Any]:
            rows = unlearnt, parts[1], parts[0]
            trial_set, held, whole = (
                (vectors(study.places(r)), study.labels.of_place[r]) for r in rows
            )
            if len(set(trial_set[1].tolist())) < 2:
                raise GeoError("the training places lie in fewer than two regions.")
            started = time.perf_counter()
            linear = fit_logistic(trial_set, held, len(study.labels.regions), whole)
            fit_s = time.perf_counter() - started
            return {**vars(linear), "fit_s": fit_s, "answers": linear(vectors(trial.queries))}

        key = digest(
            encoder.key,
            study.survey.stamps,
            [rows.tolist() for rows in parts],
            study.labels.of_place.tolist(),
            list(map(place_stamp, trial.queries)),
        )
        folder = cache_of(self._workspace) / "linear"
        found = cached_arrays(folder / f"{key}.npz", compute)
        linear = Linear(found["weights"], found["offsets"])
        timed = measure(
            folder / f"cost-{feature.identity}.npz",
            lambda: partial(_linear_probe, encoder, linear),
            trial.queries,
        )
        cost = _sized(timed, float(found["fit_s"]), linear.bytes, len(parts[0]))
        return LINEAR, "classical", found["answers"].astype(float), cost


def _place_vectors(encoder: Encoder, places: Sequence[Views]) -> Floats:
    """The mean of each place's views."""
    size = encoder([np.zeros((8, 8, 3), np.uint8)]).shape[1]
    vectors = np.zeros((len(places), size), np.float32)
    for vector, views in zip(vectors, places, strict=True):
        if len(views.inputs):
            vector[:] = views.inputs.mean(axis=0, dtype=np.float32)
    return vectors


def _distance_km(
    regions: Sequence[Region],
    queries: Sequence[Place],
    named: NDArray[np.intp],
    truth: NDArray[np.intp],
) -> float | None:
    """The mean distance from the queries to the regions that were named: 0 for a right answer."""
    import shapely

    positions = [query.position or Position() for query in queries]
    if any(p.lat is None for p in positions) or any(r.outline is None for r in regions):
        return None
    distances_m = np.zeros(len(queries))
    for number in np.unique(named[named != truth]).tolist():
        outline, rows = (
            regions[number].outline,
            np.flatnonzero((named == number) & (named != truth)),
        )
        edge = shapely.get_coordinates(outline.segmentize(outline.length / 1000))
        edge_m = to_points([Position(lat, lon) for lon, lat in edge.tolist()])
        for row, point_m in zip(rows, to_points([positions[row] for row in rows]), strict=True):
            distances_m[row] = ground_m(edge_m, point_m).min()
    return float(distances_m.mean() / 1000)


def _sized(timed: Cost, fit_s: float, size: int, places: int) -> Cost:
    return replace(timed, fit_s=fit_s, stored_bytes=size, bytes_per_place=size / places)


def _together(one: Cost, other: Cost) -> Cost:
    """The sum of two costs, which for memory is an upper bound."""
    pairs = zip(vars(one).values(), vars(other).values(), strict=True)
    return Cost(*(None if a is None or b is None else a + b for a, b in pairs))


def _probe(encoder: Encoder, classify: Any) -> Probe:
    return Probe(
        lambda query: [view.pixels for view in readable_views(query, encoder.side_px)],
        lambda image: encoder([image]),
        lambda query: classify([encoder.encode(query)]),
    )


def _net_probe(folder: Path) -> Probe:
    model = CountyModel(folder)
    return _probe(model.encoder(), model.probabilities)


def _linear_probe(encoder: Descriptors, linear: Linear) -> Probe:
    return _probe(encoder, lambda places: linear(places[0].inputs.mean(axis=0)))
