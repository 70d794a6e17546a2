"""Scores of rankings and classifications, and their intervals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.bench.results import ClassRow, ClassScore, Cost, Difference, Interval, Kind, SplitInfo
from geo.cnn.scores import Share, balanced_accuracy, calibration_error

RANKS = (1, 5, 10, 20)
DISTANCES_M = (25, 1_000, 25_000, 200_000, 750_000)

_RESAMPLES = 1000

Values = NDArray[Any]
Statistic = Callable[[Values], Any]


@dataclass(frozen=True)
class Bootstrap:
    """Draws whole `units`, by their number for each query. Every call makes the same draws."""

    units: NDArray[np.intp]
    seed: int

    def interval(self, values: Values, statistic: Statistic = np.mean) -> Interval:
        if values.dtype == bool and values.all() == values.any():  # Every draw would agree.
            units = len(np.unique(self.units))
            return Share(units * int(values[0]), units).interval
        return _middle([statistic(values[rows]) for rows in self._resamples()])

    def difference(
        self, rival: str, values: Values, others: Values, statistic: Statistic = np.mean
    ) -> Difference:
        """By how much `values` exceed `others`, with both drawn alike."""
        gains = [statistic(values[rows]) - statistic(others[rows]) for rows in self._resamples()]
        low, high = _middle(gains)
        # A handful of units can agree by chance, and then every draw does.
        clear = low > 0 and len(np.unique(self.units[values != others])) > 5
        return Difference(rival, float(statistic(values) - statistic(others)), (low, high), clear)

    def _resamples(self) -> Iterator[NDArray[np.intp]]:
        names, units = np.unique(self.units, return_inverse=True)
        random, rows = np.random.default_rng(self.seed), np.arange(len(units))
        for _ in range(_RESAMPLES):
            times = np.bincount(random.integers(len(names), size=len(names)), minlength=len(names))
            yield np.repeat(rows, times[units])


def recall_at(errors: Values, tolerance: float) -> dict[str, float]:
    """For each rank, the share of queries with a hit so far. `errors` is (queries, ranks)."""
    return {str(k): float((errors[:, :k] <= tolerance).any(axis=1).mean()) for k in RANKS}


def share_within(errors_m: Values) -> dict[str, float]:
    return {str(distance): float((errors_m <= distance).mean()) for distance in DISTANCES_M}


def score_classes(
    method: str,
    kind: Kind,
    split: SplitInfo,
    classes: Sequence[tuple[str | int, str]],
    probabilities: Values,
    truth: NDArray[np.intp],
    bootstrap: Bootstrap,
    cost: Cost,
    distance_km: float | None = None,
) -> ClassRow:
    """Score (queries, classes) probabilities against the number of each query's class."""
    ranked = np.argsort(-probabilities, axis=1, kind="stable")
    right = ranked[:, 0] == truth
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (truth, ranked[:, 0]), 1)
    hits, named, support = confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1)
    shares = np.array([hits, hits, 2 * hits]) / np.maximum([named, support, named + support], 1)
    return ClassRow(
        protocol=split.protocol,
        method=method,
        kind=kind,
        split=split.fingerprint,
        queries=len(truth),
        accuracy=float(right.mean()),
        accuracy_interval=bootstrap.interval(right),
        balanced_accuracy=balanced_accuracy(truth, right),
        top5=float((ranked[:, :5] == truth[:, None]).any(axis=1).mean()),
        calibration_error=calibration_error(probabilities.max(axis=1), right),
        distance_km=distance_km,
        classes=[
            ClassScore(*label, count, *scores)
            for label, count, scores in zip(
                classes, support.tolist(), shares.T.tolist(), strict=True
            )
        ],
        confusion=confusion.tolist(),
        cost=cost,
    )


def _middle(values: Sequence[Any]) -> Interval:
    low, high = np.percentile(values, (2.5, 97.5), method="nearest").tolist()
    return low, high
