"""The bench's results as tables of text, and as JSON, CSV, Markdown and LaTeX files."""

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from geo.bench.results import BenchResult, ClassRow, Cost, Interval, LocationRow, SplitInfo
from geo.bench.verdict import distance_text
from geo.imagery.table import as_text_cell

_COST_HEADER = ("Extract ms", "Fit s", "Query ms", "kB/place", "Disk MB", "Peak MB")


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def bench_tables(result: BenchResult) -> list[Table]:
    """A table for each task and protocol, and one for robustness. Shares are in percent."""
    splits = {split.fingerprint: split for split in result.splits}
    mark = " (synthetic data)" if result.synthetic else ""
    tables = [
        _location_table(list(rows), splits[split])
        for split, rows in groupby(result.location, lambda row: row.split)
    ]
    tables += [_robustness_table(result)] if result.robustness else []
    for task, scored in (("County", result.county), ("Signs", result.signs)):
        for split, same in groupby(scored, lambda row: row.split):
            tables.append(_class_table(task, list(same), splits[split]))
    return [_without_empty_columns(replace(t, title=t.title + mark)) for t in tables]


def bench_json(result: BenchResult) -> dict[str, Any]:
    """The result as plain containers."""
    fields = asdict(replace(result, details=[]))
    del fields["details"]
    return fields


def write_bench(result: BenchResult, folder: Path) -> list[Path]:
    """Write `bench.json`, `bench.md`, `bench.tex`, and a CSV file for each task."""
    folder.mkdir(parents=True, exist_ok=True)
    fields = bench_json(result)
    texts = {
        "bench.json": json.dumps(fields, indent=1, default=str, allow_nan=False),
        "bench.md": "\n\n".join(_markdown(result)),
        "bench.tex": "\n\n".join(_latex(result)),
    }
    for name, text in texts.items():
        (folder / name).write_text(text + "\n", "utf-8", "backslashreplace")
    sheets = {task: fields[task] for task in ("location", "robustness", "county", "signs")}
    for task in ("county", "signs"):
        sheets[f"{task}-classes"] = [
            {"protocol": row["protocol"], "method": row["method"], **scores}
            for row in fields[task]
            for scores in row["classes"]
        ]
    filled = {f"{name}.csv": rows for name, rows in sheets.items() if rows}
    for name, rows in filled.items():
        write_csv(folder / name, [_flat({**row, "synthetic": result.synthetic}) for row in rows])
    return [folder / name for name in (*texts, *filled)]


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write records under the names of all their fields. Text stays text in a spreadsheet."""
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        writer.writeheader()
        for row in rows:
            writer.writerow(
                {k: as_text_cell(v) if isinstance(v, str) else v for k, v in row.items()}
            )


def remarks(result: BenchResult) -> list[str]:
    """The notes, the leaks that were found, and what was skipped."""
    leaks = [
        f"Leak, {split.protocol}: {len(split.duplicates):,} left out of the test set as copies of "
        f"training pictures ({', '.join(split.duplicates[:3])}"
        f"{', ...' if len(split.duplicates) > 3 else ''})."
        for split in result.splits
        if split.duplicates
    ]
    return [*result.notes, *leaks, *(f"Skipped: {reason}" for reason in result.skipped)]


def provenance(result: BenchResult) -> str:
    """The settings, versions and hardware, in a line."""
    facts = {**result.settings, **result.environment}
    return "; ".join(
        f"{name}: {', '.join(map(str, value)) if isinstance(value, list | tuple) else value}"
        for name, value in facts.items()
        if value not in (None, [])
    )


def _location_table(rows: Sequence[LocationRow], split: SplitInfo) -> Table:
    first = rows[0]
    caption = f"{_caption(split)} A hit lies within {distance_text(first.tolerance, first.unit)}."
    if first.out_of_range:
        caption += f" {first.out_of_range:,} queries have no reference that near."
    far = [metres for metres in first.within or () if int(metres) != first.tolerance]
    header = (
        *("Method", "R@1 (95%)", "R@5", "R@10", "R@20", "Median error"),
        *(f"≤{distance_text(int(metres)).replace('.0', '')}" for metres in far),
        *("Located", "Precision", *_COST_HEADER),
    )
    lines = [
        (
            row.method,
            _with_interval(row.recall["1"], row.recall_interval),
            *(_percent(row.recall[rank]) for rank in ("5", "10", "20")),
            "" if row.median_error is None else distance_text(row.median_error, row.unit),
            *(_percent((row.within or {})[metres]) for metres in far),
            *map(_percent, (row.located_coverage, row.located_precision)),
            *_cost_cells(row.cost),
        )
        for row in rows
    ]
    return Table(f"Location, {split.protocol}", caption, header, lines)


def _robustness_table(result: BenchResult) -> Table:
    first = result.robustness[0]
    changes = [(label, list(rows)) for label, rows in groupby(result.robustness, lambda r: r.label)]
    what = "revisits" if first.protocol == "revisit" else "indexed places searching for themselves"
    return Table(
        "Robustness",
        f"Recall at 1 of {first.queries:,} {what}, with their views changed.",
        ("Queries", *(row.method for row in changes[0][1])),
        [(label, *(_percent(row.recall) for row in rows)) for label, rows in changes],
    )


def _class_table(task: str, rows: Sequence[ClassRow], split: SplitInfo) -> Table:
    decimals = 2 if task == "Signs" else 1
    header = ("Method", "Accuracy (95%)", "Balanced", "Top 5", "ECE", "Km off", *_COST_HEADER)
    lines = [
        (
            row.method,
            _with_interval(row.accuracy, row.accuracy_interval, decimals),
            *(_percent(share, decimals) for share in (row.balanced_accuracy, row.top5)),
            f"{row.calibration_error:.3f}",
            _number(row.distance_km),
            *_cost_cells(row.cost),
        )
        for row in rows
    ]
    caption = f"{_caption(split)} {len(rows[0].classes):,} classes."
    return Table(f"{task}, {split.protocol}", caption, header, lines)


def _caption(split: SplitInfo) -> str:
    shared = split.shared_sequences
    return (
        f"{split.description[0].upper()}{split.description[1:]}. Split {split.fingerprint}: "
        f"{split.training:,} to learn from, {split.test:,} to test on"
        + (f", {shared:,} of which share a sequence with the former." if shared else ".")
    )


def _cost_cells(cost: Cost) -> list[str]:
    sizes = ((cost.bytes_per_place, 1e3), (cost.stored_bytes, 1e6), (cost.peak_bytes, 1e6))
    values = (cost.extraction_ms, cost.fit_s, cost.query_ms, *(v and v / by for v, by in sizes))
    return list(map(_number, values))


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.{0 if value >= 10 else 1 if value >= 1 else 2}f}"


def _percent(share: float | None, decimals: int = 1) -> str:
    return "" if share is None else f"{100 * share:.{decimals}f}"


def _with_interval(share: float, interval: Interval, decimals: int = 1) -> str:
    low, high = (_percent(end, 2 * decimals - 2) for end in interval)
    return f"{_percent(share, decimals)} ({low}–{high})"


def _without_empty_columns(table: Table) -> Table:
    kept = [column for column in range(len(table.header)) if any(r[column] for r in table.rows)]
    header, *rows = ([line[column] for column in kept] for line in (table.header, *table.rows))
    return replace(table, header=header, rows=rows)


def _flat(record: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat |= {key if name == "cost" else f"{name}_{key}": v for key, v in value.items()}
        elif isinstance(value, tuple):
            flat[f"{name}_low"], flat[f"{name}_high"] = value
        elif not isinstance(value, list) and value is not None:
            flat[name] = value
    return flat


_MARKDOWN = {ord(c): f"\\{c}" for c in "\\`*_[]<>|&"} | {ord("\n"): " "}
_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "≤": r"$\le$", "×": r"$\times$", "°": r"$^\circ$", "–": "--"}
    | {"[": "{[}", "\n": " "}
)


def _grid(table: Table, escapes: Mapping[int, Any], style: str) -> str:
    from tabulate import tabulate

    header, *rows = ([c.translate(escapes) for c in row] for row in (table.header, *table.rows))
    align = ("left", *["right"] * (len(header) - 1))
    return tabulate(rows, header, style, disable_numparse=True, colalign=align)


def _markdown(result: BenchResult) -> Iterator[str]:
    yield "# geo bench"
    for table in bench_tables(result):
        yield from (f"## {table.title}", table.caption.translate(_MARKDOWN))
        yield _grid(table, _MARKDOWN, "pipe")
    yield "## Verdict"
    lines = (*(verdict.text for verdict in result.verdicts), *remarks(result), provenance(result))
    yield from (line.translate(_MARKDOWN) for line in lines)


def _latex(result: BenchResult) -> Iterator[str]:
    yield f"% Needs \\usepackage{{graphicx}}. {provenance(result).translate(_LATEX)}"
    for table in bench_tables(result):
        caption = f"{table.title}. {table.caption}".translate(_LATEX)
        grid = _grid(table, _LATEX, "latex_raw")
        yield (
            f"\\begin{{table}}\n\\caption{{{caption}}}\n\\centering\n"
            f"\\resizebox{{\\linewidth}}{{!}}{{%\n{grid}}}\n\\end{{table}}"
        )
