"""`geo predict county`, and what `geo train-cnn county` prints."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geo import api
from geo.cli.options import EachOption, QueryArgument, WorkspaceOption
from geo.cli.output import JsonFlag, count, print_json, print_table, progress_bars, say
from geo.cli.photos import report_problems
from geo.cli.reports import ReportOption, save_report
from geo.cli.search import query_name

if TYPE_CHECKING:
    from geo.api.county import CountyTraining
    from geo.api.county_prediction import CountyPredictions

_SHOWN = 5


def predict_county(
    query: QueryArgument,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A model or its folder. Default: the last one trained."),
    ] = None,
    each: EachOption = False,
    top: Annotated[
        int | None,
        typer.Option(min=1, metavar="K", help="Regions to list. Default: 5, or in JSON all."),
    ] = None,
    no_vote: Annotated[
        bool, typer.Option("--no-vote", help="The net alone, without the nearest places' vote.")
    ] = False,
    geojson: Annotated[
        bool, typer.Option("--geojson", help="Print the regions and probabilities as GeoJSON.")
    ] = False,
    report: ReportOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Name the county, or other region, in which a photo was taken."""
    with progress_bars() as progress:
        found = api.predict_county(
            query,
            model,
            each=each,
            top=None if report else top,  # The map colours every region.
            vote=not no_vote,
            workspace=workspace,
            progress=progress,
        )
    report_problems(found.skipped, found.notes)
    if report:
        save_report(api.show_county(query, found, each=each), report)
        found = replace(found, results=[replace(r, top=r.top[:top]) for r in found.results])
    if geojson:
        print_json(found.geojson())
    elif as_json:
        fields = asdict(replace(found, regions=[]))
        del fields["regions"]
        print_json(fields)
    else:
        _print_predictions(found, query.resolve() if each else None, top or (1 if each else _SHOWN))


def _print_predictions(found: CountyPredictions, root: Path | None, top: int) -> None:
    names = {region.id: region.name for region in found.regions}
    rows = [
        (
            query_name(result.query, root) if root and not rank else "",
            guess.name,
            "" if guess.id == guess.name else guess.id,
            f"{min(guess.probability, 0.999):.1%}",
            names[result.truth] if result.truth and not rank else "",
        )
        for result in found.results
        for rank, guess in enumerate(result.top[:top])
    ]
    print_table(("Query", "Region", "Id", "Probability", "True region"), rows)
    vote = f" with the vote of the nearest places ({found.vote})" if found.vote else " alone"
    say(f"\nFrom {found.model}{vote}{', trained on synthetic places' if found.synthetic else ''}.")


def print_training(trained: CountyTraining, as_json: bool) -> None:
    if as_json:
        print_json(asdict(trained))
        return
    noun = "synthetic place" if trained.synthetic else "place"
    if trained.held_out:
        where = "in areas never seen" if trained.split == "spatial" else "drawn at random"
        say(f"On {count(trained.held_out[0].places, f'held-out {noun}')} {where}:\n")
        rows = [
            (
                score.method,
                f"{score.accuracy:.1%}",
                "{:.0%} to {:.0%}".format(*score.accuracy_interval),
                f"{score.balanced_accuracy:.1%}",
                f"{score.calibration_error:.3f}",
            )
            for score in trained.held_out
        ]
        print_table(("Method", "Accuracy", "95% interval", "Balanced", "Calibration error"), rows)
        say()
    say(f"Refitted on all {count(trained.places, noun)}, and saved in {trained.folder}")
    say(f"Use it with: geo predict county QUERY --model {trained.name}")
