"""Saying in plain words which method won, by how much, and at what cost."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from geo.bench.metrics import Bootstrap, Statistic, Values
from geo.bench.results import ClassRow, Difference, LocationRow, Verdict


@dataclass(frozen=True)
class Metric:
    """`statistic` is larger for the better method. `level` and `step` put it into words."""

    name: str
    statistic: Statistic
    level: Callable[[float], str]
    step: Callable[[float], str]
    sign: int = 1


def share_metric(name: str, decimals: int = 1) -> Metric:
    """A metric over whether each query was right."""
    return Metric(
        name, np.mean, f"{{:.{decimals}%}}".format, lambda gain: f"{100 * gain:.{decimals}f} points"
    )


def error_metric(unit: str) -> Metric:
    """A metric over each query's error."""

    def words(value: float) -> str:
        return distance_text(value, unit)

    return Metric("median error", lambda errors: -np.median(errors), words, words, sign=-1)


def distance_text(value: float, unit: str = "m") -> str:
    """`830 m`, `12.4 km` or `3 frames`."""
    if unit == "m" and abs(value) >= 1000:
        return f"{value / 1000:,.1f} km"
    return f"{value:,.0f} {unit.removesuffix('s') if round(value) == 1 else unit}"


def judge(
    task: str,
    rows: Sequence[LocationRow | ClassRow],
    outcomes: Mapping[str, Values],
    metric: Metric,
    bootstrap: Bootstrap,
) -> Verdict:
    """Set the best method against the next, the best of the other kind, and if need be chance."""
    values = {row.method: float(metric.statistic(outcomes[row.method])) for row in rows}
    # Of equals, the quicker wins.
    ranked = sorted(rows, key=lambda row: (-values[row.method], row.cost.query_ms or 0))
    best, *others = (row for row in ranked if row.kind != "chance")
    unlike = [row for row in others if row.kind != best.kind]
    rivals = {row.method: row for row in (*others[:1], *unlike[:1])}
    rivals |= {row.method: row for row in rows if row.kind == "chance"}
    differences = [
        bootstrap.difference(name, outcomes[best.method], outcomes[name], metric.statistic)
        for name in rivals
    ]
    value = metric.sign * values[best.method]
    sentences = [
        f"{task.capitalize()} ({best.protocol}, {metric.name}): {best.method} is the most "
        f"accurate, with {metric.level(value)}."
    ]
    for difference in differences:
        rival = rivals[difference.rival]
        if rival.kind != "chance":
            role = f", the best {rival.kind} method," if rival in unlike[:1] else ""
            lead = f"leads {rival.method}{role} {_by(difference, metric)}"
            tie = f"ties with {rival.method}{role.rstrip(',')}"
            sentences.append(f"It {lead if difference.gain else tie}.")
            sentences += _costs(best, rival)
        elif not difference.beyond_noise:
            sentences.append("It is not clearly better than chance.")
    return Verdict(
        task, best.protocol, metric.name, best.method, value, differences, " ".join(sentences)
    )


def _by(difference: Difference, metric: Metric) -> str:
    low, high = (metric.step(end) for end in difference.interval)
    noise = "beyond noise" if difference.beyond_noise else "within noise"
    if difference.interval[0] > 0 and not difference.beyond_noise:
        noise = "down to too few places to be sure"
    interval = f"95% interval {low.removesuffix(' points')} to {high.removesuffix(' points')}"
    return f"by {metric.step(difference.gain)} ({interval}), which is {noise}"


def _costs(best: LocationRow | ClassRow, rival: LocationRow | ClassRow) -> list[str]:
    ours, theirs = best.cost, rival.cost
    ratios = [
        f"{a / b:,.1f}× the {what}" if a / b > 0.1 else f"1/{b / a:,.0f} of the {what}"
        for what, a, b in (
            ("time per query", ours.query_ms, theirs.query_ms),
            ("disk", ours.stored_bytes, theirs.stored_bytes),
            ("memory", ours.peak_bytes, theirs.peak_bytes),
        )
        if a and b
    ]
    return [f"Against that method it takes {', '.join(ratios)}."] if ratios else []
