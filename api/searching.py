"""Finding where photos were taken."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from geo.api.paths import PathLike
from geo.imagery.distance import distance_m, map_link
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.photo import Place, Position, Skipped
from geo.imagery.progress import Progress, silent
from geo.imagery.queries import read_queries
from geo.retrieval.answering import answer_queries
from geo.retrieval.confidence import LOCATED_CONFIDENCE
from geo.retrieval.methods import default_method, find_method, indexed_methods, views_lacking
from geo.retrieval.searcher import Searcher
from geo.workspace.location import workspace_folder
from geo.workspace.snapshot import Snapshot


@dataclass(frozen=True)
class Match:
    """An indexed place. Scores compare only within one method.

    `error_m`, or `error_frames` on a walk, is the distance to the query's own position if it has
    one. `east_m` and `north_m` are set for places on a plain grid.
    """

    place: str
    images: list[Path]
    lat: float | None
    lon: float | None
    frame: int | None
    score: float
    error_m: float | None
    error_frames: int | None
    east_m: float | None
    north_m: float | None
    map_url: str | None


@dataclass(frozen=True)
class QueryResult:
    """`confidence` is the probability that the first match is within 100 m of the query."""

    query: list[Path]
    located: bool
    confidence: float
    matches: list[Match]


@dataclass(frozen=True)
class SearchResult:
    """One result per query, and the files that could not be read."""

    method: str
    results: list[QueryResult]
    skipped: list[Skipped]
    notes: list[str]
    synthetic: bool
    local_feature: str | None


def search(
    query: PathLike,
    *,
    method: str | None = None,
    top: int = 10,
    each: bool = False,
    workspace: PathLike | None = None,
    progress: Progress = silent,
) -> SearchResult:
    """Rank the indexed places for a photo, a 360° photo, or a folder of views of one place.

    With `each`, every photo or place in the folder is a query of its own. The default method is
    the most accurate one indexed. A query's own position only adds the errors to the result.

    Raises:
        GeoError: there is no workspace, the method is not indexed, or no photo can be read.
    """
    if top < 1:
        raise UsageError(f"top must be at least 1, not {top}.")
    chosen = find_method(method) if method else None
    snapshot = Snapshot(workspace_folder(workspace))
    chosen = chosen or find_method(default_method(snapshot))
    add_it = f"Run `geo index --method {chosen.name}`"
    if chosen.name not in indexed_methods(snapshot):
        raise GeoError(
            f"The workspace has {', '.join(indexed_methods(snapshot))}, but not {chosen.name}. "
            f"{add_it} to add it."
        )
    lacking = views_lacking(snapshot, chosen.name)
    queries, skipped = read_queries(Path(query).expanduser(), each)
    photo_count = sum(len(query.photos) for query in queries)
    try:
        searcher = Searcher(snapshot, [chosen], photo_count, progress)
    except GeoError as error:
        others = [name for name in indexed_methods(snapshot) if name != chosen.name]
        if method or not others:
            raise
        raise GeoError(f"{error}\nOr choose another --method: {', '.join(others)}.") from error
    place = cache(snapshot.place)
    results = []
    for done, answer in enumerate(answer_queries(searcher, queries, top), 1):
        skipped += answer.skipped
        for ranking in answer.rankings:
            matches = [
                _match(place(place_id), score, queries[done - 1].position)
                for place_id, score in zip(
                    ranking.places.tolist(), ranking.scores.tolist(), strict=True
                )
            ]
            located = ranking.confidence >= LOCATED_CONFIDENCE
            results.append(QueryResult(answer.paths, located, ranking.confidence, matches))
        if each:
            progress("Searching", done, len(queries))
    if not results:
        raise GeoError(f"{skipped[0].path}: {skipped[0].reason}")
    return SearchResult(
        method=chosen.name,
        results=results,
        skipped=skipped,
        notes=[f"{chosen.name} lacks {lacking:,} view(s). {add_it} to finish it."]
        if lacking
        else [],
        synthetic=snapshot.synthetic,
        local_feature=getattr(searcher.features.get("surf"), "kind", None),
    )


def _match(place: Place, score: float, truth: Position | None) -> Match:
    at, truth = place.position or Position(), truth or Position()
    return Match(
        place=place.name,
        images=[photo.path for photo in place.photos],
        lat=at.lat,
        lon=at.lon,
        frame=at.frame,
        score=score,
        error_m=distance_m(at, truth),
        error_frames=None
        if at.frame is None or truth.frame is None
        else abs(at.frame - truth.frame),
        east_m=at.east_m,
        north_m=at.north_m,
        map_url=map_link(at),
    )
