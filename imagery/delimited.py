"""Tables as people save them: any common separator, a title above the header, empty rows."""

import csv
import io
import math
import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path

from geo.imagery.errors import GeoError

MAX_TABLE_BYTES = 256 * 2**20
MAX_SIFTED_TABLE_BYTES = 8 * 2**30
MAX_COLUMNS = 1000
HEADER_WITHIN_LINES = 50

_SEPARATORS = ",;\t| "
_BLANKS = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"))
_TYPOGRAPHY = str.maketrans("\u2212\u2013", "--", "'\u2019\u00a0\u202f\u2009")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([., ])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_FRACTION = re.compile(r"[-+]?\d+(?:([.,])\d{3}(?:\1\d{3})*(?!\1))?([.,])\d+")


@dataclass(frozen=True, slots=True)
class Row:
    """One row: its line in the file, from 1, and its trimmed cells by column name."""

    line: int
    cells: dict[str, str]
    table: Table = field(repr=False, compare=False)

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
        return GeoError(f"{self.table.path}, {self.label}, column {heading}: {value!r} {cause}")

    @property
    def label(self) -> str:
        """Where the row is, such as `line 7`."""
        return f"{self.table.unit} {self.line}"


@dataclass(frozen=True)
class Table:
    """The rows of a file. `headings` gives each column that was found as the file spells it."""

    path: Path
    headings: dict[str, str]
    rows: list[Row]
    unit: str = "line"

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that the table's unambiguous fractions agree on, if they do."""
        marks = {
            fraction[2]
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
    path: Path,
    columns: Mapping[str, Sequence[str]],
    required: Collection[str] = (),
    only: tuple[str, Container[str]] | None = None,
) -> Table:
    """Read the wanted columns of a table, wherever its header is and whatever separates them.

    `columns` maps each name to its other spellings, the most telling first. Letter case,
    punctuation and a unit in brackets do not count, so `Roi.X1` is `roi_x1`. `only` names a
    required column and the values whose rows to keep; the table may then be far larger.

    Raises:
        GeoError: the file is unreadable or malformed, or lacks a `required` column.
    """
    lines = _read_lines(path, sifted=only is not None)
    head = list(islice(lines, HEADER_WITHIN_LINES))
    start, separator, header, found = _find_header(head, columns)
    missing = [name for name in required if name not in found]
    if missing or not found:
        seen = f"; line {start + 1} has {', '.join(header)[:200]}" if found else ""
        raise GeoError(f"{path}: no header with a column {', '.join(missing or columns)}{seen}")
    if len(header) > MAX_COLUMNS:
        raise GeoError(f"{path}: past the limit of {MAX_COLUMNS:,} columns; remove some")
    keys = [_key(cell) for cell in header]
    table = Table(path, {name: header[index] for name, index in found.items()}, [])
    twins = [
        (name, other)
        for name, index in found.items()
        for other, key in enumerate(keys)
        if other != index and key == keys[index]
    ]
    for line, cells in _records(path, chain(head[start + 1 :], lines), start + 1, separator):
        if only and "".join(cells[found[only[0]] :][:1]).strip() not in only[1]:
            continue
        cells = [cell.strip() for cell in cells]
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


def check_size(path: Path, sifted: bool = False) -> int:
    """The size of a table or track in bytes, if it is within the limit."""
    limit = MAX_SIFTED_TABLE_BYTES if sifted else MAX_TABLE_BYTES
    try:
        size = path.stat().st_size
    except OSError as error:
        raise GeoError(f"{path}: {error.strerror}") from None
    if size > limit:
        raise GeoError(f"{path}: past the limit of {limit >> 20:,} MB; split it")
    return size


def read_text(path: Path) -> str:
    """The text of a table, in any of the encodings that spreadsheets save."""
    from charset_normalizer import from_bytes

    check_size(path)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise GeoError(f"{path}: {error.strerror}") from None
    # Columns of ids look like noise to the library, hence no limit on how messy text may be.
    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100).best()
    if text is None or "\0" in str(text):
        raise GeoError(f"{path}: not a text table; save it as CSV in UTF-8")
    return str(text)


def match_columns(header: Sequence[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """The index in `header` of each wanted column that it has."""
    index = {_key(cell): position for position, cell in enumerate(header)}
    return {
        name: index[known[0]]
        for name, others in columns.items()
        if (known := [key for key in map(_key, (name, *others)) if key in index])
    }


def _read_lines(path: Path, sifted: bool) -> Iterator[str]:
    if check_size(path, sifted) <= MAX_TABLE_BYTES:
        yield from io.TextIOWrapper(io.BytesIO(read_text(path).encode()), encoding="utf-8")
        return
    # No spreadsheet saves a table this large, so it is as its data set published it.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        while line := file.readline(2**20):
            yield line


@lru_cache(maxsize=1024)
def _key(heading: str) -> str:
    return re.sub(r"\([^()]*\)|\[[^\[\]]*\]|[\W_]", "", heading.casefold())


def _find_header(
    lines: Sequence[str], columns: Mapping[str, Sequence[str]]
) -> tuple[int, str, list[str], dict[str, int]]:
    """The line and separator that give most known columns, with the cells and their indices."""
    best: tuple[int, str, list[str], dict[str, int]] = (0, ",", [], {})
    for separator in _SEPARATORS:
        if separator == " " and len(best[3]) > 1:
            break  # A title is words between spaces too.
        for number, line in enumerate(lines):
            reader = csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)
            cells = [cell.strip() for cell in next(reader, [])]
            found = match_columns(cells, columns)
            if len(found) > len(best[3]):
                best = (number, separator, cells, found)
    return best


def _records(
    path: Path, lines: Iterable[str], start: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    # A last empty line is swallowed only by a quote that is still open.
    last = ["\n"]
    reader = csv.reader(
        chain(lines, (last.pop() for _ in range(1))), delimiter=separator, skipinitialspace=True
    )
    line = start + 1
    try:
        for cells in reader:
            if cells and not last:
                raise csv.Error("a quote is opened and never closed")
            yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise GeoError(f"{path}, line {line}: {error}") from None
