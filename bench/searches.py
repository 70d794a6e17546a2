"""The search methods of a run, ours and the user's, behind one face."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from geo.bench.cost import Probe, measure
from geo.bench.own import OwnIndex, OwnMethod, VectorFile
from geo.bench.results import Cost, Kind
from geo.bench.trials import Trial
from geo.imagery.photo import Place
from geo.retrieval.answering import Change, load_query
from geo.retrieval.learned import Learned
from geo.retrieval.methods import METHODS
from geo.retrieval.references import Rankings, Stage
from geo.retrieval.registry import FEATURES
from geo.retrieval.searcher import STEADY_TOP, Searcher
from geo.retrieval.threads import core_count
from geo.workspace.files import cache_of, cached_arrays
from geo.workspace.snapshot import Snapshot

# Seconds of one core for a view, for saying how long a run will take.
_VIEW_S = {"hsv": 0.003, "hog": 0.006, "surf": 0.03, "resnet": 0.04, "dinov2": 0.22}


class Searches:
    """`names` are methods of `geo`. Queries' costs are measured once, in the trial `probed`."""

    def __init__(
        self, stage: Stage, names: Sequence[str], own: Sequence[OwnMethod], probed: Trial
    ) -> None:
        self.stage, self.names, self._own, self._probed = stage, list(names), own, probed
        self._indexes: dict[tuple[str | None, str], OwnIndex] = {}
        self.kinds: dict[str, Kind] = {name: _kind(name) for name in names}
        self.kinds |= {method.name: "own" for method in own}

    def rank(
        self, split: str | None, queries: Sequence[Place], title: str, change: Change | None = None
    ) -> dict[str, Rankings]:
        """Every method's rankings. A file of vectors has none for changed queries."""
        references = self.stage.references(split)
        rankings = references.rank(self.names, queries, title, change)
        for method in self._own:
            if change is None or not isinstance(method, VectorFile):
                if (key := (split, method.name)) not in self._indexes:
                    self._indexes[key] = OwnIndex(method, self.stage.survey.places, references.rows)
                rankings[method.name] = self._indexes[key].rank(queries, change)
        return rankings

    def cost(self, split: str | None, name: str) -> Cost:
        """The cost of a method that has ranked in this split."""
        if (split, name) in self._indexes:
            return self._indexes[split, name].cost()
        folder = cache_of(self.stage.survey.snapshot.folder) / "costs"
        references = self.stage.references(self._probed.split)
        timed = measure(
            folder / f"time-{references.state(name)}.npz",
            lambda: partial(_probe, references.snapshot([name]).folder, name),
            self._probed.queries,
        )
        references = self.stage.references(split)

        def sizes() -> dict[str, float]:
            snapshot, features = references.snapshot([name]), METHODS[name].features
            return {
                "fit_s": sum(snapshot.fact(f"fit_s {feature}") or 0 for feature in features),
                "bytes": sum(snapshot.features[feature].bytes for feature in features),
            }

        found = cached_arrays(folder / f"size-{references.state(name)}.npz", sizes)
        size = int(found["bytes"])
        return replace(
            timed,
            fit_s=float(found["fit_s"]),
            stored_bytes=size,
            bytes_per_place=size / len(references.rows),
        )

    def expected_s(
        self, split: str | None, queries: Sequence[Place], change: Change | None = None
    ) -> float:
        """Roughly how long `rank` would take. With no queries, how long the index would."""
        references, views = self.stage.references(split), dict[str, float]()
        per_place = self.stage.survey.snapshot.view_count / len(self.stage.survey.places)
        for name in self.names:
            if queries:
                count = sum(len(q.photos) for q in references.unanswered(name, queries, change))
                views |= dict.fromkeys(METHODS[name].features if count else (), count)
            else:
                views |= dict.fromkeys(references.unindexed(name), per_place * len(references.rows))
        return sum(_VIEW_S[feature] * count for feature, count in views.items()) / core_count()


def _kind(name: str) -> Kind:
    learned = any(issubclass(FEATURES[feature], Learned) for feature in METHODS[name].features)
    return "neural" if learned else "classical"


def _probe(folder: Path, name: str) -> Probe:
    searcher = Searcher(Snapshot(folder), [METHODS[name]])

    def answer(query: Place) -> object:
        seen = [searcher.observe(*sight) for sight in load_query(query)[2]]
        return seen and searcher.rank(METHODS[name], seen, STEADY_TOP)

    return Probe(lambda query: [view for view, _ in load_query(query)[2]], searcher.extract, answer)
