"""What the bench returns. Shares run from 0 to 1, and a value that does not apply is None."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from geo.imagery.photo import Place

Interval = tuple[float, float]
"""A 95% interval."""

Kind = Literal["chance", "classical", "neural", "own"]


@dataclass(frozen=True)
class Cost:
    """Times are for one core, but for `fit_s`, the time spent fitting or training.

    `extraction_ms` is per view, and `query_ms` per query from its files to the answer.
    `peak_bytes` is the memory of a process that loads the method and answers queries.
    """

    extraction_ms: float | None = None
    fit_s: float | None = None
    query_ms: float | None = None
    stored_bytes: int | None = None
    bytes_per_place: float | None = None
    peak_bytes: int | None = None


@dataclass(frozen=True)
class SplitInfo:
    """One division of the data. `duplicates` are test files that were left out as leaks.

    `shared_sequences` is the number of queries whose sequence also has a training place, and
    `units` the number of groups that the bootstrap draws.
    """

    task: str
    protocol: str
    fingerprint: str
    description: str
    training: int
    test: int
    units: int
    duplicates: list[str]
    shared_sequences: int


@dataclass(frozen=True)
class LocationRow:
    """`recall` is by rank, over all queries, of which `out_of_range` have no reference in range.

    Distances are in `unit`, metres or frames. `within` is by distance in metres. The share
    `located_coverage` was marked located, and `located_precision` of those lay within 100 m.
    """

    protocol: str
    method: str
    kind: Kind
    split: str
    queries: int
    out_of_range: int
    unit: str
    tolerance: float
    recall: dict[str, float]
    recall_interval: Interval
    median_error: float | None
    median_error_interval: Interval | None
    within: dict[str, float] | None
    located_coverage: float | None
    located_precision: float | None
    cost: Cost


@dataclass(frozen=True)
class RobustnessRow:
    """Recall at 1 with the queries changed. Under the protocol `self` they are indexed photos."""

    protocol: str
    method: str
    change: str
    strength: float
    label: str
    queries: int
    recall: float
    recall_interval: Interval


@dataclass(frozen=True)
class ClassScore:
    id: str | int
    name: str
    support: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class ClassRow:
    """A classifier of regions or signs. `confusion[true][predicted]` follows `classes`.

    `distance_km` is the mean distance from a query to the region that was named.
    """

    protocol: str
    method: str
    kind: Kind
    split: str
    queries: int
    accuracy: float
    accuracy_interval: Interval
    balanced_accuracy: float
    top5: float
    calibration_error: float
    distance_km: float | None
    classes: list[ClassScore]
    confusion: list[list[int]]
    cost: Cost


@dataclass(frozen=True)
class Difference:
    """By how much the best method beats a rival on the same queries, by a paired bootstrap."""

    rival: str
    gain: float
    interval: Interval
    beyond_noise: bool


@dataclass(frozen=True)
class Verdict:
    task: str
    protocol: str
    metric: str
    best: str
    value: float
    differences: list[Difference]
    text: str


@dataclass(frozen=True)
class LocationDetail:
    """For pictures: each place's role, and for each method and query the best place and its error.

    `best` holds rows of `places`, or -1.
    """

    protocol: str
    places: list[Place]
    roles: list[str]
    queries: list[Place]
    best: dict[str, NDArray[np.intp]]
    errors: dict[str, NDArray[np.float64]]


@dataclass
class BenchResult:
    """The tables. `skipped` says what was not scored, and why."""

    location: list[LocationRow] = field(default_factory=list)
    robustness: list[RobustnessRow] = field(default_factory=list)
    county: list[ClassRow] = field(default_factory=list)
    signs: list[ClassRow] = field(default_factory=list)
    splits: list[SplitInfo] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    synthetic: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)
    details: list[LocationDetail] = field(default_factory=list, repr=False)
