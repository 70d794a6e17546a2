"""The bench report: the verdict, the tables, and charts of each."""

from collections.abc import Iterator, Sequence
from itertools import groupby, starmap

import numpy as np

from geo.bench.location import NO_ANSWER
from geo.bench.results import BenchResult, ClassRow, Interval, LocationDetail, LocationRow
from geo.bench.verdict import distance_text
from geo.imagery.splits import Role
from geo.report.charts import by_row, confusion_matrix, curve, whiskers
from geo.report.maps import Ground
from geo.report.page import Block, Cells, Chart, Page, Section, Strip
from geo.report.pictures import load_shots
from geo.report.style import BLUE, GREEN, GREY, ORANGE, RED, SKY, axis, share_axis
from geo.report.tables import bench_tables, provenance, remarks

Row = LocationRow | ClassRow

_KINDS = {"chance": GREY, "classical": BLUE, "neural": ORANGE, "own": GREEN}
_ROLES = {
    Role.TRAIN: ("Training", SKY, "circle"),
    Role.NEARBY: ("Tuning, on known streets", BLUE, "triangle-up"),
    Role.VALIDATION: ("Validation", GREEN, "square"),
    Role.UNUSED: ("Not used", GREY, "x"),
}
_CHANGES = {
    "shift": ("Shifted", "Shift (share of the width)", 0, ".0%"),
    "zoom": ("Zoomed", "Zoom (×)", 1, ""),
    "turn": ("Turned", "Turn (°)", 0, ""),
    "darken": ("Darkened", "Brightness that is left", 1, ".0%"),
    "blur": ("Blurred", "Blur σ (share of the width)", 0, ".1%"),
    "views": ("Fewer views", "Share of the views kept", 1, ".0%"),
}
"""Each change's title, axis, strength when nothing is changed, and format."""

_CASES = 3


def bench_page(result: BenchResult) -> Page:
    writer = _Writer(result)
    tables = [Cells(t.title, t.header, t.rows, t.caption) for t in bench_tables(result)]
    tasks: dict[str, Sequence[Row]] = {
        "Location": result.location,
        "County": result.county,
        "Signs": result.signs,
    }
    trials = [
        (f"{task}, {protocol}", list(same))
        for task, rows in tasks.items()
        for protocol, same in groupby(rows, lambda row: row.protocol)
    ]
    # Of each task, the first protocol is the most telling.
    leading = [
        (name, rows) for name, rows in trials if any(rows[0] in t[:1] for t in tasks.values())
    ]
    places = [
        (detail, [row for row in result.location if row.protocol == detail.protocol])
        for detail in result.details
    ]
    reachable = [rows for _, rows in places if rows[0].out_of_range < rows[0].queries]
    sections = [
        Section("", [writer.accuracy(*trial) for trial in leading]),
        Section("Verdict", [verdict.text for verdict in result.verdicts]),
        Section("Tables", tables),
        Section(
            "Recall and error", [*map(writer.recall, reachable), *starmap(writer.errors, places)]
        ),
        Section("Accuracy against cost", [writer.cost(*trial) for trial in leading]),
        Section("Robustness", list(writer.robustness())),
        Section("Splits", list(map(_split_map, result.details))),
        Section("Where methods disagree", list(_disagreements(*places[0])) if places else []),
        *(
            Section(f"Confusion matrices: {name}", _confusions(name, rows), folded=True)
            for name, rows in trials
        ),
        Section("Notes", [*remarks(result), provenance(result)]),
    ]
    return Page("Classical against neural methods", [], sections, result.synthetic)


class _Writer:
    """Gives a method one style in all charts."""

    def __init__(self, result: BenchResult) -> None:
        self._result, self._mark = result, " (synthetic data)" if result.synthetic else ""
        rows: list[Row] = [*result.location, *result.county, *result.signs]
        names = dict.fromkeys(_family(row.method) for row in rows if row.kind != "chance")
        self._series = {name: number for number, name in enumerate(names)}

    def accuracy(self, trial: str, rows: Sequence[Row]) -> Chart:
        traces = []
        for kind, colour in _KINDS.items():
            if numbers := [n for n, row in enumerate(rows) if row.kind == kind]:
                values, intervals = zip(*(_accuracy(rows[n]) for n in numbers), strict=True)
                bars = {"type": "bar", "orientation": "h", "x": values, "y": numbers, "name": kind}
                style = {"marker": {"color": colour}, "width": 0.7, "hoverinfo": "x"}
                traces.append({**bars, **style, "error_x": whiskers(values, intervals)})
        names, x = [row.method for row in rows], share_axis(_measure(rows[0]))
        split = next(split for split in self._result.splits if split.fingerprint == rows[0].split)
        note = f"Tested on {rows[0].queries:,}: {split.description}. Whiskers are 95% intervals."
        if isinstance(first := rows[0], LocationRow) and first.out_of_range:
            note += f" {first.out_of_range:,} have no reference near enough for a hit."
        return by_row(trial + self._mark, names, traces, x, 30, note=note)

    def recall(self, rows: Sequence[LocationRow]) -> Chart:
        ranks = list(map(int, rows[0].recall))
        traces = [
            curve(row.method, ranks, list(row.recall.values()), self._series.get(row.method))
            for row in rows
        ]
        layout = {
            "xaxis": axis("Places listed", tickvals=ranks),
            "yaxis": share_axis(f"Recall within {distance_text(rows[0].tolerance, rows[0].unit)}"),
        }
        return Chart(f"Recall, {rows[0].protocol}{self._mark}", traces, layout)

    def errors(self, detail: LocationDetail, rows: Sequence[LocationRow]) -> Chart:
        traces = []
        for name, errors in detail.errors.items():
            # A logarithmic axis has no zero, so errors under 1 count as 1.
            ordered = np.maximum(np.sort(errors[errors < NO_ANSWER]), 1)
            kept = np.unique(np.linspace(0, len(ordered) - 1, min(len(ordered), 300)).astype(int))
            trace = curve(name, ordered[kept], (kept + 1) / len(errors), self._series.get(name))
            trace["line"]["shape"], trace["marker"]["maxdisplayed"] = "hv", 6
            traces.append(trace)
        drawn = np.concatenate([[], *(trace["x"] for trace in traces)])
        steps = (1, 3) if len(drawn) and drawn.max() < 1000 * drawn.min() else (1,)
        ticks = [step * 10**power for power in range(8) for step in steps]
        labels = [distance_text(tick, rows[0].unit).replace(".0", "") for tick in ticks]
        layout = {
            "xaxis": axis("Error of the best guess", type="log", tickvals=ticks, ticktext=labels),
            "yaxis": share_axis("Queries within that error"),
        }
        return Chart(f"Error distribution, {detail.protocol}{self._mark}", traces, layout)

    def cost(self, trial: str, rows: Sequence[Row]) -> Chart:
        traces = []
        for row in rows:
            if row.cost.query_ms:
                value, interval = _accuracy(row)
                trace = curve(
                    row.method, [row.cost.query_ms], [value], self._series[_family(row.method)]
                )
                trace["marker"]["size"] = 12
                traces.append(trace | {"mode": "markers", "error_y": whiskers([value], [interval])})
        layout = {
            "xaxis": axis("Time per query on one core (ms)", type="log", dtick="D2"),
            "yaxis": share_axis(_measure(rows[0])),
        }
        layout["xaxis"]["minorloglabels"] = "complete"
        return Chart(f"Cost: {trial}{self._mark}", traces, layout, height_px=380)

    def robustness(self) -> Iterator[Chart]:
        rows = self._result.robustness
        for change in dict.fromkeys(row.change for row in rows if row.change != "none"):
            title, label, unchanged, numbers = _CHANGES[change]
            traces = []
            for method in dict.fromkeys(row.method for row in rows):
                own = [r for r in rows if r.method == method and r.change in ("none", change)]
                x = [row.strength if row.change == change else unchanged for row in own]
                traces.append(curve(method, x, [row.recall for row in own], self._series[method]))
            harder = "reversed" if x[-1] < x[0] else True
            layout = {
                "xaxis": axis(label, tickvals=x, tickformat=numbers, autorange=harder),
                "yaxis": share_axis("Recall at 1"),
            }
            yield Chart(title + self._mark, traces, layout, height_px=280)


def _family(method: str) -> str:
    return method if "+" in method else method.removesuffix(" vote")


def _accuracy(row: Row) -> tuple[float, Interval]:
    if isinstance(row, LocationRow):
        return row.recall["1"], row.recall_interval
    return row.accuracy, row.accuracy_interval


def _measure(row: Row) -> str:
    if isinstance(row, LocationRow):
        return f"Recall at 1 within {distance_text(row.tolerance, row.unit)}"
    return "Accuracy"


def _confusions(trial: str, rows: Sequence[Row]) -> list[Chart]:
    return [
        confusion_matrix(f"{trial}: {row.method}", [c.name for c in row.classes], row.confusion)
        for row in rows
        if isinstance(row, ClassRow) and row.kind != "chance"
    ]


def _split_map(detail: LocationDetail) -> Chart:
    ground = Ground([place.position for place in (*detail.places, *detail.queries)])
    size, traces = 7 if len(detail.places) < 1000 else 4, ground.counties()
    for role, (name, colour, symbol) in _ROLES.items():
        members = zip(detail.places, detail.roles, strict=True)
        if at := [place.position for place, held in members if held == role]:
            marker = {"color": colour, "symbol": symbol, "size": size}
            traces.append(ground.marks(f"{name} ({len(at):,})", at, marker))
    asked = [query.position for query in detail.queries]
    diamond = {"color": RED, "symbol": "diamond-open", "size": size + 2}
    traces.append(ground.marks(f"Test queries ({len(asked):,})", asked, diamond))
    return ground.chart(f"Split, {detail.protocol}", traces, ground.everything)


def _disagreements(detail: LocationDetail, rows: Sequence[LocationRow]) -> Iterator[Block]:
    """The queries on which the best classical and the best neural search are furthest apart."""
    ranked = sorted(
        (row for row in reversed(rows) if row.kind != "chance"),
        key=lambda row: (-row.recall["1"], row.median_error or 0),
    )
    best = {row.kind: row.method for row in reversed(ranked)}
    if "classical" in best and "neural" in best:
        methods = [best["classical"], best["neural"]]
        yield f"The best classical search, {methods[0]}, against the best neural one, {methods[1]}."
    else:
        unlike = (row for row in ranked if row.recall["1"] < ranked[0].recall["1"])
        if len(ranked) < 2:
            return
        methods = [ranked[0].method, next(unlike, ranked[1]).method]
        yield (
            f"The best search, {methods[0]}, against {methods[1]}. For a classical search against "
            "a neural one, give geo bench both, such as classical and dinov2."
        )
    unit, tolerance = rows[0].unit, rows[0].tolerance
    for winner, loser in (methods, methods[::-1]):
        won, lost = detail.errors[winner], detail.errors[loser]
        if rows[0].out_of_range < rows[0].queries:
            apart, claim = (won <= tolerance) & (lost > tolerance), f"is right and {loser} wrong"
        else:
            apart, claim = 2 * won < lost, f"has under half the error of {loser}"
        cases = np.flatnonzero(apart)
        yield f"On {len(cases):,} of {len(won):,} queries ({detail.protocol}), {winner} {claim}."
        for case in cases[np.argsort((won - lost)[cases], kind="stable")[:_CASES]].tolist():
            shown = [(detail.queries[case], f"Query: {detail.queries[case].name}")]
            for method in methods:
                if (error := detail.errors[method][case]) < NO_ANSWER:
                    place = detail.places[detail.best[method][case]]
                    shown.append((place, f"{method}: {distance_text(error, unit)} off"))
            pictures = [load_shots(p.photos[:1], 260)[0].picture(400, text) for p, text in shown]
            yield Strip("", pictures, 3, 3)
