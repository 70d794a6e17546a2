"""`geo bench`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from geo import api
from geo.cli.options import WorkspaceOption
from geo.cli.output import JsonFlag, note, print_json, print_table, progress_bars, say

app = typer.Typer(help="Measure geo.", no_args_is_help=True)


@app.command()
def speed(
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Photos to time. Default: the workspace's.")
    ] = None,
    photos: Annotated[int, typer.Option(min=1, help="The most photos to index.")] = 2000,
    surf_python: Annotated[
        Path | None, typer.Option(metavar="PYTHON", help="An interpreter with OpenCV 3.4.2.")
    ] = None,
    torch_python: Annotated[
        Path | None, typer.Option(metavar="PYTHON", help="An interpreter with PyTorch.")
    ] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Time features, indexing and search beside their peers, on the same photos."""
    with progress_bars() as progress:
        result = api.bench_speed(
            data,
            photos=photos,
            surf_python=surf_python,
            torch_python=torch_python,
            workspace=workspace,
            progress=progress,
        )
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
