"""`geo bench`."""

import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from geo import api
from geo.bench.settings import PROTOCOLS, BenchSettings
from geo.cli.options import RegionsOption, WorkspaceOption, refuse_options
from geo.cli.output import JsonFlag, note, print_json, print_table, progress_bars, say
from geo.cli.reports import ReportOption, save_report

if TYPE_CHECKING:
    from geo.api.speed import SpeedResult
    from geo.bench.results import BenchResult

_SPEED: dict[str, Any] = {"rich_help_panel": "Speed"}


def bench(
    task: Annotated[
        Literal["location", "county", "signs", "speed"] | None,
        typer.Argument(help="Default: location and county.", show_default=False),
    ] = None,
    queries: Annotated[
        Path | None,
        typer.Option(metavar="SOURCE", help="Later photos of the indexed streets, with positions."),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="M",
            help="A method, a net, or your own vectors as FILE.npz. Repeat for several.",
        ),
    ] = None,
    everything: Annotated[
        bool,
        typer.Option(
            "--all", help="Every method and net, which can take hours; for speed, every command."
        ),
    ] = False,
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The signs; for speed, the photos to time.")
    ] = None,
    regions: RegionsOption = None,
    protocol: Annotated[
        list[str] | None,
        typer.Option(
            metavar="P", help=f"{', '.join(PROTOCOLS)}. Default: all that the data allows."
        ),
    ] = None,
    radius: Annotated[float, typer.Option(metavar="METRES", help="How near a hit is.")] = 25,
    frames: Annotated[int, typer.Option(help="The same, on a walk without GPS.")] = 2,
    robustness: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Queries to shift, zoom, darken and so on. Default: 100 views."
        ),
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="Shorten the nets' training.")] = None,
    seed: Annotated[int, typer.Option(help="Of the nets and the bootstrap.")] = 0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write JSON, CSV, Markdown, LaTeX and HTML there."),
    ] = None,
    report: ReportOption = None,
    photos: Annotated[int, typer.Option(min=1, help="The most photos to index.", **_SPEED)] = 2000,
    surf_python: Annotated[
        Path | None,
        typer.Option(metavar="PYTHON", help="An interpreter with OpenCV 3.4.2.", **_SPEED),
    ] = None,
    torch_python: Annotated[
        Path | None, typer.Option(metavar="PYTHON", help="An interpreter with PyTorch.", **_SPEED)
    ] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score classical and neural methods on the same splits, or time geo beside its peers."""
    peers: dict[str, Any] = {"surf_python": surf_python, "torch_python": torch_python}
    if task == "speed":
        refuse_options("the other tasks", method=method, regions=regions, report=report)
        with progress_bars() as progress:
            timed = api.bench_speed(
                data,
                queries=queries,
                everything=everything,
                photos=photos,
                out=out,
                workspace=workspace,
                progress=progress,
                **peers,
            )
        _print_speed(timed, as_json)
        return
    refuse_options("geo bench speed", **peers)
    settings = BenchSettings(tuple(protocol or PROTOCOLS), radius, frames, robustness, epochs, seed)
    with progress_bars() as progress:
        result = api.bench(
            task,
            settings,
            queries=queries,
            methods=method or (),
            data=data,
            regions=regions,
            everything=everything,
            out=out,
            workspace=workspace,
            progress=progress,
            notify=note,
        )
    _print_scores(result, as_json)
    if out:
        note(f"The tables and bench.html are in {out}")
    if report:
        save_report(api.show_bench(result), report)


def _print_scores(result: BenchResult, as_json: bool) -> None:
    from geo.report.tables import bench_json, bench_tables, remarks

    if as_json:
        print_json(bench_json(result))
        return
    for table in bench_tables(result):
        say(f"{table.title}\n{_wrapped(table.caption)}\n")
        print_table(table.header, table.rows)
        say()
    for line in remarks(result):
        say(_wrapped(line))
    for verdict in result.verdicts:
        say(f"\n{_wrapped(verdict.text)}")
    if result.synthetic:
        say("\nThese photos are synthetic, and say nothing of accuracy on real ones.")


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def _print_speed(result: SpeedResult, as_json: bool) -> None:
    for reason in result.skipped:
        note(f"Left out: {reason}")
    if as_json:
        print_json(asdict(result))
        return
    say(f"{'Synthetic photos' if result.synthetic else 'Photos'} at 640×400; {result.machine}.\n")
    rows = [
        (
            row.step,
            f"{row.geo_ms:,.2f}",
            row.peer or "",
            f"{row.peer_ms:,.2f}" if row.peer_ms else "",
            f"{row.ratio:.1f}×" if row.ratio else "",
            row.check,
        )
        for row in result.speed
    ]
    print_table(("Step", "geo ms", "Peer", "Peer ms", "Speed-up", "Check"), rows)
    if result.commands:
        say("\nIn a synthetic demo, unless it says otherwise:\n")
        times = [
            (
                row.command,
                *(f"{ms / 1000:,.2f}" for ms in (row.first_ms, row.second_ms, row.call_ms)),
                f"{row.peak_mb:,.0f}" if row.peak_mb else "",
            )
            for row in result.commands
        ]
        print_table(("Command", "First s", "Second s", "From Python s", "Peak MB"), times)
