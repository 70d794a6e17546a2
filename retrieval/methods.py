"""The table of search methods: which stored features each uses, and how it weighs them."""

from collections.abc import Iterable
from dataclasses import dataclass

from geo.imagery.errors import UsageError
from geo.retrieval.confidence import Calibration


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
    name: str
    terms: tuple[Term, ...]
    calibration: Calibration

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.feature for term in self.terms))


_UNFITTED = Calibration(0, (0, 0, 0, 0))

METHODS = {
    method.name: method
    for method in (
        Method("hsv", (Term("hsv"),), _UNFITTED),
        Method("hog", (Term("hog"),), _UNFITTED),
        Method("surf", (Term("surf", knee=1.0),), _UNFITTED),
        Method(
            "classical",
            (
                Term("surf", knee=0.3, verified=True),
                Term("hog", 1.0, shortlist=20),
                Term("hsv", 0.1, shortlist=5),
            ),
            _UNFITTED,
        ),
    )
}
"""From the least accurate to the most."""


def find_method(name: str) -> Method:
    if name.lower() not in METHODS:
        raise UsageError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[name.lower()]


def methods_using(features: Iterable[str]) -> list[str]:
    """The methods that need only these features, the most accurate last."""
    present = set(features)
    return [name for name, method in METHODS.items() if present.issuperset(method.features)]
