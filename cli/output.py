"""Printing: results to standard output, progress and warnings to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, NoReturn

import typer

from geo.imagery.progress import Progress

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def printable(text: str) -> str:
    """Escape control characters, so that a file or place name cannot steer the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def count(number: int, noun: str, plural: str | None = None) -> str:
    """`1 photo`, `1,200 photos`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def say(text: str = "") -> None:
    """Print a line of the result."""
    print(printable(text))


def note(text: str) -> None:
    """Print a warning or hint."""
    print(printable(text), file=sys.stderr)


def fail(message: str, status: int) -> NoReturn:
    """Print an error and exit."""
    note(f"Error: {message}")
    raise SystemExit(status)


def print_json(result: object) -> None:
    """Print plain containers as JSON; paths become strings."""
    print(json.dumps(result, default=str, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print the columns that have a value. Cells are never cut or wrapped, so paths stay whole."""
    cells = [map(printable, row) for row in (header, *rows)]
    columns = [column for column in zip(*cells, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for line in zip(*columns, strict=True):
        print("  ".join(map(str.ljust, line, widths, strict=True)).rstrip())


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Show one bar per stage on a terminal, and one line per stage elsewhere."""
    if not sys.stderr.isatty():
        announced: set[str] = set()

        def announce(stage: str, done: int, total: int) -> None:
            if stage not in announced:
                announced.add(stage)
                note(f"{stage}...")

        yield announce
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def update(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield update
