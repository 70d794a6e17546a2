"""The `--report` option that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geo.cli.output import note
from geo.report.destination import checked_page

if TYPE_CHECKING:
    from geo.report.page import Page


def checked(path: Path | None) -> Path | None:
    """Refuses a bad path while the options are read, and so before any work."""
    return path and checked_page(path)


ReportOption = Annotated[
    Path | None,
    typer.Option(
        "--report", metavar="FILE.html", callback=checked, help="Also write a page of pictures."
    ),
]


def save_report(page: "Page", path: Path) -> None:
    note(f"Wrote {page.save(path)}")
