"""The table of search methods: which stored features each uses, and how it weighs them."""

from dataclasses import dataclass, field

from geo.imagery.errors import UsageError
from geo.retrieval.confidence import Calibration
from geo.workspace.snapshot import Snapshot


@dataclass(frozen=True)
class Term:
    """One part of a pair's score: `weight` × x, or with a `knee`, `weight` × log(1 + x / knee).

    x is the feature's similarity or, if `verified`, its geometric agreement. `shortlist` is the
    number of views that the feature puts forward. A term with a `limit` is costly, and is worked
    out only for that many views, the best by the terms before it.
    """

    feature: str
    weight: float = 1.0
    knee: float | None = None
    verified: bool = False
    shortlist: int = 100
    limit: int | None = None


@dataclass(frozen=True)
class Method:
    """`softness` is the score that is worth a factor of e when neighbours support each other.

    `closeness` is the bonus, among the winner's neighbours, for a view from the query's distance.
    With `exact`, the index of a large workspace is scanned as fully as that of a small one.
    """

    name: str
    terms: tuple[Term, ...]
    calibration: Calibration
    softness: float | None = None
    closeness: float = 0.0
    exact: bool = field(default=False, repr=False)

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.feature for term in self.terms))


_TABLE = (
    Method("hsv", (Term("hsv"),), Calibration(0.496, (-6.21, 5.5, 0.68, -0.59))),
    Method("hog", (Term("hog"),), Calibration(0.194, (-4.6, 5.35, 2.27, -0.66))),
    Method("resnet", (Term("resnet"),), Calibration(0.178, (-2.2, 3.98, 4.41, 0.08)), 0.05),
    Method("surf", (Term("surf", knee=1.0),), Calibration(0.926, (-4.18, 2.31, 0.4, 1.09)), 0.2),
    Method(
        "classical",
        (
            Term("surf", knee=0.3, verified=True, shortlist=250),
            Term("hog", 1.0, shortlist=20),
            Term("hsv", 0.1, shortlist=5),
        ),
        Calibration(1.301, (-4.53, 1.88, 1.78, 0.29)),
        softness=0.3,
        closeness=0.5,
    ),
    Method("dinov2", (Term("dinov2"),), Calibration(0.089, (-3.22, 20.0, 1.13, -0.31)), 0.03),
    Method(
        "hybrid",
        (
            Term("dinov2", 3.0, shortlist=60),
            Term("surf", 0.75, knee=1.0, verified=True, shortlist=30),
            Term("dinov2", 1.0, knee=4.0, verified=True, shortlist=0, limit=40),
        ),
        Calibration(1.457, (-4.54, 1.28, 2.41, 0.02)),
        softness=0.3,
    ),
)

METHODS = {method.name: method for method in _TABLE}
"""From the least accurate to the most."""


def find_method(name: str) -> Method:
    if name.lower() not in METHODS:
        raise UsageError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[name.lower()]


def indexed_methods(snapshot: Snapshot) -> list[str]:
    """The methods that can be searched, the most accurate last."""
    present = {name for name, stored in snapshot.features.items() if stored.segments}
    return [name for name, method in METHODS.items() if present.issuperset(method.features)]


def views_lacking(snapshot: Snapshot, method: str) -> int:
    """How many views a method misses, as when adding it was interrupted."""
    held = (snapshot.features[name].view_count for name in METHODS[method].features)
    return snapshot.view_count - min(held)


def default_method(snapshot: Snapshot) -> str:
    """The most accurate of the methods that cover the most views."""
    return min(reversed(indexed_methods(snapshot)), key=lambda name: views_lacking(snapshot, name))
