"""Finding where photos were taken."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from geo.api.exports import checked_exports
from geo.api.paths import PathLike
from geo.imagery.distance import distance_m, map_link
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.photo import Place, Position, Skipped
from geo.imagery.progress import Progress, silent
from geo.imagery.queries import read_queries
from geo.report.destination import checked_page
from geo.report.words import basis_text, error_text, skipped_lines
from geo.retrieval.answering import answer_queries
from geo.retrieval.confidence import LOCATED_CONFIDENCE
from geo.retrieval.methods import default_method, find_method, indexed_methods, views_lacking
from geo.retrieval.searcher import Ranking, Searcher
from geo.workspace.files import write_whole
from geo.workspace.location import workspace_folder
from geo.workspace.snapshot import Snapshot

if TYPE_CHECKING:
    from geo.report.page import Page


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
    exact: bool = False,
    report: PathLike | None = None,
    geojson: PathLike | None = None,
    csv: PathLike | None = None,
    workspace: PathLike | None = None,
    progress: Progress = silent,
) -> SearchResult:
    """Rank the indexed places for a photo, a 360° photo, or a folder of views of one place.

    With `each`, every photo or place in the folder is a query of its own. The default method is
    the most accurate one indexed. A query's own position only adds the errors to the result.
    `exact` scans a large workspace as fully as a small one, which takes longer.
    `report` names an HTML file to write, and `geojson` and `csv` files for the matches.

    Raises:
        GeoError: there is no workspace, the method is not indexed, or no photo can be read.
    """
    page = None if report is None else checked_page(report)
    exports = checked_exports(geojson, csv)
    run = _run(query, method, top, each, workspace, progress, paired=page is not None, exact=exact)
    for path, write in exports.items():
        write_whole(path, partial(write, run.found))
    if page:
        _page(run, each, progress).save(page)
    return run.found


def show_search(
    query: PathLike,
    *,
    method: str | None = None,
    top: int = 10,
    each: bool = False,
    workspace: PathLike | None = None,
    progress: Progress = silent,
) -> Page:
    """Search, and return the report. It shows itself in a notebook."""
    return _page(_run(query, method, top, each, workspace, progress, paired=True), each, progress)


@dataclass(frozen=True)
class _Run:
    """For each result, `ranked` has its query, its ranking and the places in that."""

    found: SearchResult
    snapshot: Snapshot
    ranked: list[tuple[Place, Ranking, list[Place]]]


def _run(
    query: PathLike,
    method: str | None,
    top: int,
    each: bool,
    workspace: PathLike | None,
    progress: Progress,
    paired: bool,
    exact: bool = False,
) -> _Run:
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
    kind: Callable[..., Searcher] = Searcher
    if paired:
        from geo.report.pairing import PairingSearcher

        kind = PairingSearcher
    try:
        searcher = kind(snapshot, [replace(chosen, exact=exact)], photo_count, progress)
    except GeoError as error:
        others = [name for name in indexed_methods(snapshot) if name != chosen.name]
        if method or not others:
            raise
        raise GeoError(f"{error}\nOr choose another --method: {', '.join(others)}.") from error
    place = cache(snapshot.place)
    results, ranked = [], []
    for done, answer in enumerate(answer_queries(searcher, queries, top), 1):
        skipped += answer.skipped
        for ranking in answer.rankings:
            asked, places = queries[done - 1], list(map(place, ranking.places.tolist()))
            scored = zip(places, ranking.scores.tolist(), strict=True)
            matches = [_match(*pair, asked.position) for pair in scored]
            ranked.append((asked, ranking, places))
            located = ranking.confidence >= LOCATED_CONFIDENCE
            results.append(QueryResult(answer.paths, located, ranking.confidence, matches))
        if each:
            progress("Searching", done, len(queries))
    if not results:
        raise GeoError(f"{skipped[0].path}: {skipped[0].reason}")
    found = SearchResult(
        method=chosen.name,
        results=results,
        skipped=skipped,
        notes=[f"{chosen.name} lacks {lacking:,} view(s). {add_it} to finish it."]
        if lacking
        else [],
        synthetic=snapshot.synthetic,
        local_feature=getattr(searcher.features.get("surf"), "kind", None),
    )
    return _Run(found, snapshot, ranked)


def _page(run: _Run, each: bool, progress: Progress) -> Page:
    from geo.report.pairing import PairedRanking
    from geo.report.search import Candidate, Finding, search_page

    found, findings = run.found, []
    for result, (query, ranking, places) in zip(found.results, run.ranked, strict=True):
        assert isinstance(ranking, PairedRanking)
        candidates = [
            Candidate(place, match.score, error_text(match.error_m, match.error_frames), pairing)
            for place, match, pairing in zip(places, result.matches, ranking.pairings, strict=True)
        ]
        read = replace(query, photos=tuple(p for p in query.photos if p.path in result.query))
        findings.append(Finding(read, result.located, result.confidence, candidates))
    return search_page(
        findings,
        list(run.snapshot.read_positions().values()),
        basis_text(found.method, found.local_feature, found.synthetic),
        each=each,
        synthetic=found.synthetic,
        notes=[*found.notes, *skipped_lines(found.skipped)],
        progress=progress,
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
