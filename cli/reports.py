"""The `--report` option that several commands share, and the group of `geo show`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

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


class ShowGroup(TyperGroup):
    """Loads its many commands only when it is called, so that no other command waits for that."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        from geo.cli import show

        self.commands = typer.main.get_group(show.app).commands
        return super().parse_args(ctx, args)


def save_report(page: Page, path: Path) -> None:
    note(f"Wrote {page.save(path)}")
