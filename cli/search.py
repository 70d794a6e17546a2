"""`geo search` and `geo demo`."""

import os
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geo import api
from geo.cli.options import METHOD_NAMES, EachOption, QueryArgument, WorkspaceOption
from geo.cli.output import JsonFlag, count, note, print_json, print_table, progress_bars, say
from geo.cli.photos import describe, report_problems
from geo.cli.reports import ReportOption
from geo.imagery.photo import Position
from geo.report import words

if TYPE_CHECKING:
    from geo.api.searching import Match, SearchResult


def search(
    query: QueryArgument,
    method: Annotated[
        str | None,
        typer.Option(metavar="M", help=f"{METHOD_NAMES}. Default: the best one indexed."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, metavar="K", help="How many places to list.")] = 10,
    each: EachOption = False,
    exact: Annotated[
        bool,
        typer.Option("--exact", help="Take no short cuts in a large workspace. Slower."),
    ] = False,
    report: ReportOption = None,
    geojson: Annotated[
        Path | None, typer.Option(metavar="FILE.geojson", help="Also write the matches as points.")
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Also write the matches as a table.")
    ] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Find where a photo was taken, among the indexed places."""
    with progress_bars() as progress:
        found = api.search(
            query,
            method=method,
            top=top,
            each=each,
            exact=exact,
            report=report,
            geojson=geojson,
            csv=csv,
            workspace=workspace,
            progress=progress,
        )
    report_problems(found.skipped, found.notes)
    for path in filter(None, (report, geojson, csv)):
        note(f"Wrote {path}")
    if as_json:
        print_json(asdict(found))
    elif each:
        _print_overview(found, query.resolve())
    else:
        _print_answer(found)


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to build it.")] = Path(
        "geo-demo"
    ),
    places: Annotated[int, typer.Option(help="How many places, up to 20,000.")] = 200,
    seed: Annotated[int, typer.Option(help="Another seed gives another world.")] = 0,
    workspace: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The workspace. Default: .geo in the demo.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Build a synthetic Colorado, index it and search it. Needs no network."""
    with progress_bars() as progress:
        result = api.demo(folder, places=places, seed=seed, workspace=workspace, progress=progress)
    if as_json:
        print_json(asdict(result))
        return
    say(describe(result.info))
    say("\nWhere was panorama/ taken? It is a later visit, in other light.")
    _print_answer(result.search)
    say(f"\nSee the photos, their matches and a map in a browser:\n  {result.report}")
    elsewhere = workspace or os.environ.get("GEO_WORKSPACE")
    option = f" --workspace {shlex.quote(str(result.info.workspace))}" if elsewhere else ""
    say(f"\nTry next:\n  cd {shlex.quote(str(folder))}")
    for command in (
        "search panorama/",
        "bench",
        "train-cnn --net small",
        "predict county panorama/",
    ):
        say(f"  geo {command}{option}")
    say("Then, in another folder, on your own geotagged photos:\n  geo index FOLDER")


def _print_answer(found: SearchResult) -> None:
    (result,) = found.results
    best = result.matches[0]
    say(f"{words.verdict_text(result.located, best.place)}: {_position(best)}")
    say(f"Confidence {words.confidence_text(result.confidence)}, from {_basis(found)}.")
    if best.map_url:
        say(best.map_url)
    say()
    rows = [
        (str(rank), match.place, _position(match), f"{match.score:.3f}", _error(match))
        for rank, match in enumerate(result.matches, 1)
    ]
    print_table(("Rank", "Place", "Position", "Score", "Error"), rows)


def _print_overview(found: SearchResult, root: Path) -> None:
    rows = []
    for result in found.results:
        best, name = result.matches[0], query_name(result.query, root)
        verdict = "yes" if result.located else "no"
        rows.append(
            (
                name,
                verdict,
                words.confidence_text(result.confidence),
                best.place,
                _position(best),
                _error(best),
            )
        )
    print_table(("Query", "Located", "Confidence", "Best place", "Position", "Error"), rows)
    located = sum(result.located for result in found.results)
    say(f"\nLocated {located:,} of {count(len(rows), 'query', 'queries')}, by {_basis(found)}.")


def query_name(photos: list[Path], root: Path) -> str:
    """A query's photo, or the folder of its several, from the folder that was given."""
    path = photos[0].parent if len(photos) > 1 else photos[0]
    return str(path.relative_to(root) if root in path.parents else path)


def _basis(found: SearchResult) -> str:
    return words.basis_text(found.method, found.local_feature, found.synthetic)


def _position(match: Match) -> str:
    at = Position(match.lat, match.lon, match.east_m, match.north_m, match.frame)
    return words.position_text(at)


def _error(match: Match) -> str:
    return words.error_text(match.error_m, match.error_frames)
