"""Whether the best match is the same place, or merely the most similar one."""

import math
from dataclasses import dataclass

LOCATED_CONFIDENCE = 0.78

_CALIBRATED_VIEWS = 1755


@dataclass(frozen=True)
class Standing:
    """How the best place did.

    `peak` is its best score for a single pair of views, `score` its score as a place, and `rival`
    that of the best place elsewhere, or minus infinity if there is none.
    """

    peak: float
    score: float
    rival: float
    query_views: int
    stored_views: int

    def terms(self, least_rival: float) -> tuple[float, float, float, float]:
        """What a `Calibration` weighs: a constant, the peak, the lead and the workspace's size."""
        # The noise in a mean of n views falls as the square root of n.
        root = math.sqrt(self.query_views)
        lead = min((self.score - self.rival) * root, self.peak - least_rival)
        return 1, self.peak, lead, math.log(min(self.stored_views / _CALIBRATED_VIEWS, 1))


@dataclass(frozen=True)
class Calibration:
    """A logistic model of being right. scripts/calibrate_confidence.py fits one for each method.

    `least_rival` is what chance alone tends to score. It stands in for the rival that a small
    workspace lacks.
    """

    least_rival: float
    weights: tuple[float, float, float, float]

    def confidence(self, standing: Standing) -> float:
        """The probability that the best place lies within 100 m of the query."""
        terms = standing.terms(self.least_rival)
        odds = sum(weight * term for weight, term in zip(self.weights, terms, strict=True))
        # However strong a match is, a distant place that matches as well makes it a toss-up.
        # Where many places look alike, all score high, so the lead counts relative to the rival.
        background = max(standing.rival, self.least_rival)
        odds = min(odds, 8 * (standing.score - standing.rival) / background)
        return (1 + math.tanh(odds / 2)) / 2
