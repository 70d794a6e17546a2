"""Tables as people save them: any common separator, a title above the header, empty rows."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from geo.imagery.errors import GeoError

MAX_TABLE_BYTES = 256 * 2**20
HEADER_WITHIN_LINES = 50

_SEPARATORS = ",;\t| "
_BLANKS = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"))
_TYPOGRAPHY = str.maketrans("\u2212\u2013", "--", "'\u2019\u00a0\u202f\u2009")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([., ])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_FRACTION = re.compile(r"[-+]?\d+([.,])\d+")


@dataclass(frozen=True, slots=True)
class Row:
    """One row: its line in the file, from 1, and its trimmed cells by column name."""

    line: int
    cells: dict[str, str]
    table: "Table" = field(repr=False, compare=False)

    def text(self, column: str) -> str:
        """The cell as written; empty if the table lacks the column."""
        return self.cells.get(column, "")

    def is_blank(self, column: str) -> bool:
        """Whether the cell is empty or says so (`NA`, `null`). Not for names: NA is Namibia."""
        return self.text(column).lower() in _BLANKS

    def number(self, column: str) -> float | None:
        """The cell as a finite number, with either decimal mark and grouped thousands."""
        if self.is_blank(column):
            return None
        text = self.text(column).translate(_TYPOGRAPHY)
        if _AMBIGUOUS.fullmatch(text):
            mark = self.table.decimal_mark
            if mark is None and "," in text:
                raise self.error(column, "has a comma for decimals or for thousands; remove it")
            if (mark or ".") not in text:
                text = text[:-4] + text[-3:]
        elif grouped := _GROUPED.fullmatch(text):
            text = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
        value = parse_decimal(text)
        if value is None:
            raise self.error(column, "is not a number")
        return value

    def integer(self, column: str) -> int | None:
        """The cell as a whole number; `7.0` counts."""
        value = self.number(column)
        if value is not None and not (value.is_integer() and abs(value) < 2**53):
            raise self.error(column, "is not a whole number of at most 15 digits")
        return None if value is None else int(value)

    def error(self, column: str, cause: str) -> GeoError:
        """An error that names the file, line, column and value, followed by `cause`."""
        heading = self.table.headings.get(column, column)
        value = self.text(column)[:60]
        return GeoError(f"{self.table.path}, line {self.line}, column {heading}: {value!r} {cause}")


@dataclass(frozen=True)
class Table:
    """The rows of a file. `headings` gives each column that was found as the file spells it."""

    path: Path
    headings: dict[str, str]
    rows: list[Row]

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that the table's unambiguous fractions agree on, if they do."""
        marks = {
            fraction[1]
            for row in self.rows
            for text in row.cells.values()
            if (fraction := _FRACTION.fullmatch(text)) and not _AMBIGUOUS.fullmatch(text)
        }
        return marks.pop() if len(marks) == 1 else None


def parse_decimal(text: str) -> float | None:
    """A finite number with a decimal point or comma and no grouping, or None."""
    if not text.isascii():
        text = text.translate(_TYPOGRAPHY)
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in text else None


def read_delimited(
    path: Path, columns: Mapping[str, Sequence[str]], required: Collection[str] = ()
) -> Table:
    """Read the wanted columns of a table, wherever its header is and whatever separates them.

    `columns` maps each name to its other spellings, the most telling first. Letter case,
    punctuation and a unit in brackets do not count, so `Roi.X1` is `roi_x1`.

    Raises:
        GeoError: the file is unreadable or malformed, or lacks a `required` column.
    """
    lines = io.StringIO(_read_text(path), newline=None).readlines()
    start, separator, header, found = _find_header(lines, columns)
    missing = [name for name in required if name not in found]
    if missing or not found:
        seen = f"; line {start + 1} has {', '.join(header)[:200]}" if found else ""
        raise GeoError(f"{path}: no header with a column {', '.join(missing or columns)}{seen}")
    keys = [_key(cell) for cell in header]
    table = Table(path, {name: header[index] for name, index in found.items()}, [])
    twins = [
        (name, other)
        for name, index in found.items()
        for other, key in enumerate(keys)
        if other != index and key == keys[index]
    ]
    for line, cells in _records(path, lines, start + 1, separator):
        if not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]):
            raise GeoError(
                f"{path}, line {line}: {len(cells)} cells under {len(header)} headings; "
                f"put quotes round any value that holds {separator!r}"
            )
        cells += [""] * (len(header) - len(cells))
        row = Row(line, {name: cells[index] for name, index in found.items()}, table)
        for name, other in twins:
            if cells[other] != row.text(name):
                raise row.error(name, "differs from a second column of that name; remove one")
        table.rows.append(row)
    return table


def _read_text(path: Path) -> str:
    from charset_normalizer import from_bytes

    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise GeoError(f"{path}: past the limit of {MAX_TABLE_BYTES >> 20} MB; split it")
        data = path.read_bytes()
    except OSError as error:
        raise GeoError(f"{path}: {error.strerror}") from None
    # Columns of ids look like noise to the library, hence no limit on how messy text may be.
    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100).best()
    if text is None or "\0" in str(text):
        raise GeoError(f"{path}: not a text table; save it as CSV in UTF-8")
    return str(text)


def _key(heading: str) -> str:
    return re.sub(r"\([^()]*\)|\[[^\[\]]*\]|[\W_]", "", heading.casefold())


def _find_header(
    lines: Sequence[str], columns: Mapping[str, Sequence[str]]
) -> tuple[int, str, list[str], dict[str, int]]:
    """The line and separator that give most known columns, with the cells and their indices."""
    spellings = {name: [_key(s) for s in (name, *others)] for name, others in columns.items()}
    best: tuple[int, str, list[str], dict[str, int]] = (0, ",", [], {})
    for separator in _SEPARATORS:
        if separator == " " and len(best[3]) > 1:
            break  # A title is words between spaces too.
        for number, line in enumerate(lines[:HEADER_WITHIN_LINES]):
            reader = csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)
            cells = [cell.strip() for cell in next(reader, [])]
            index = {_key(cell): position for position, cell in enumerate(cells)}
            found = {
                name: index[known[0]]
                for name, keys in spellings.items()
                if (known := [key for key in keys if key in index])
            }
            if len(found) > len(best[3]):
                best = (number, separator, cells, found)
    return best


def _records(
    path: Path, lines: Sequence[str], start: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    # A last empty line is swallowed only by a quote that is still open.
    body = [*lines[start:], "\n"]
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True)
    line = start + 1
    try:
        for cells in reader:
            if cells and reader.line_num == len(body):
                raise csv.Error("a quote is opened and never closed")
            yield line, [cell.strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise GeoError(f"{path}, line {line}: {error}") from None
