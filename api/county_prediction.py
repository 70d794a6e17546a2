"""Naming the region in which photos were taken."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from geo.api.models import find_model, trained_models
from geo.api.paths import PathLike
from geo.county.model import CountyModel
from geo.county.vote import Votes, votes_of
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.labels import find_regions
from geo.imagery.photo import Place, Skipped
from geo.imagery.progress import Progress, silent
from geo.imagery.queries import read_queries
from geo.imagery.regions import Region
from geo.retrieval.answering import answer_queries
from geo.retrieval.memo import Memo
from geo.retrieval.methods import METHODS, indexed_methods
from geo.retrieval.searcher import STEADY_TOP, Searcher
from geo.retrieval.threads import map_on_cores
from geo.workspace.catalogue import NoWorkspaceError
from geo.workspace.location import workspace_folder
from geo.workspace.snapshot import Snapshot
from geo.workspace.splits import place_stamp

_CHUNK_QUERIES = 32


@dataclass(frozen=True)
class CountyGuess:
    id: str
    name: str
    probability: float


@dataclass(frozen=True)
class CountyPrediction:
    """`top` has the likeliest region first. `truth` is the region of the query's own position."""

    query: list[Path]
    top: list[CountyGuess]
    truth: str | None


@dataclass(frozen=True)
class CountyPredictions:
    """`vote` is the search method whose neighbours' vote was blended in, if any."""

    model: str
    vote: str | None
    results: list[CountyPrediction]
    skipped: list[Skipped]
    notes: list[str]
    synthetic: bool
    regions: list[Region] = field(repr=False)

    def geojson(self) -> dict[str, Any]:
        """The regions with their probabilities; with several queries, each one's best region."""
        from shapely import orient_polygons
        from shapely.geometry import mapping

        outlines = {r.id: r.outline and mapping(orient_polygons(r.outline)) for r in self.regions}
        features = [
            {
                "type": "Feature",
                "geometry": outlines[guess.id],
                "properties": {
                    **vars(guess),
                    "query": str(result.query[0]),
                    "synthetic": self.synthetic,
                },
            }
            for result in self.results
            for guess in result.top[: None if len(self.results) == 1 else 1]
        ]
        return {"type": "FeatureCollection", "features": features}


def predict_county(
    query: PathLike,
    model: PathLike | None = None,
    *,
    each: bool = False,
    top: int | None = None,
    vote: bool = True,
    workspace: PathLike | None = None,
    progress: Progress = silent,
) -> CountyPredictions:
    """The probability of every region, or of the `top` ones. Needs no TensorFlow.

    `model` defaults to the county model that was trained last. Without `vote`, the net answers
    alone. A query's own position only fills in `truth`.

    Raises:
        GeoError: there is no such model, or no photo can be read.
    """
    if top is not None and top < 1:
        raise UsageError("The number of regions to show must be at least 1.")
    if model is None:
        if not (trained := trained_models("county", workspace)):
            Snapshot(workspace_folder(workspace))  # Says so if there is no workspace at all.
            raise GeoError("The workspace has no county model yet. Run `geo train-cnn`.")
        model = trained[-1]
    net = CountyModel(find_model("county", model, workspace))
    queries, skipped = read_queries(Path(query).expanduser(), each)
    # The net and the search may share a backbone, which then sees each view once.
    memo, photos = Memo(None), sum(len(place.photos) for place in queries)
    encoder, blend, notes = net.encoder(photos, progress, memo), net.manifest.blend, []
    voter = _Voter.open(net, workspace, photos, progress, memo) if vote else None
    if vote and blend and not voter:
        notes.append(f"The workspace has no {blend.method} index, so the net answers alone.")

    results, regions = [], net.regions
    for start in range(0, len(queries), _CHUNK_QUERIES):
        chunk = queries[start : start + _CHUNK_QUERIES]
        chances = net.probabilities(list(map_on_cores(lambda q: encoder.encode(q, skipped), chunk)))
        failed = {file.path for file in skipped}
        if voter and blend:
            chances = blend(chances, voter(chunk))
        truths = find_regions(regions, chunk, net.manifest.by_column).tolist()
        for place, row, truth in zip(chunk, chances, truths, strict=True):
            paths = [photo.path for photo in place.photos if photo.path not in failed]
            best = np.argsort(-row, kind="stable")[:top].tolist()
            guesses = [CountyGuess(regions[n].id, regions[n].name, float(row[n])) for n in best]
            if paths:
                results.append(
                    CountyPrediction(paths, guesses, regions[truth].id if truth >= 0 else None)
                )
        if each:
            progress("Naming regions", start + len(chunk), len(queries))
    if not results:
        raise GeoError(f"{skipped[0].path}: {skipped[0].reason}")
    if learnt := len(set(net.manifest.training["places"]).intersection(map(place_stamp, queries))):
        notes.append(f"The model was trained on {learnt:,} of these places, so they are no test.")
    method = blend.method if voter and blend else None
    return CountyPredictions(
        net.folder.name, method, results, skipped, notes, net.manifest.synthetic, regions
    )


@dataclass(frozen=True)
class _Voter:
    """Asks the nearest indexed places for their regions."""

    net: CountyModel
    snapshot: Snapshot
    searcher: Searcher

    @classmethod
    def open(
        cls,
        net: CountyModel,
        workspace: PathLike | None,
        views: int,
        progress: Progress,
        memo: Memo,
    ) -> _Voter | None:
        if not (blend := net.manifest.blend):
            return None
        try:
            snapshot = Snapshot(workspace_folder(workspace))
        except NoWorkspaceError:
            return None
        if blend.method not in indexed_methods(snapshot):
            return None
        return cls(
            net, snapshot, Searcher(snapshot, [METHODS[blend.method]], views, progress, memo)
        )

    def __call__(self, queries: Sequence[Place]) -> Votes:
        regions, confidence = np.full((len(queries), STEADY_TOP), -1), np.zeros(len(queries))
        for row, answer in enumerate(answer_queries(self.searcher, queries, STEADY_TOP)):
            for ranking in answer.rankings:
                places = list(map(self.snapshot.place, ranking.places.tolist()))
                found = find_regions(self.net.regions, places, self.net.manifest.by_column)
                regions[row, : len(found)], confidence[row] = found, ranking.confidence
        return votes_of(regions, confidence, len(self.net.regions))
