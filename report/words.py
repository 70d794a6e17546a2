"""How an answer is put into words, in the terminal and on a page. Light to import."""

from collections.abc import Sequence

from geo.imagery.photo import Position, Skipped, tally_reasons


def position_text(at: Position) -> str:
    if at.lat is not None:
        return f"{at.lat:.6f}, {at.lon:.6f}"
    if at.east_m is not None:
        return f"{at.east_m:.1f} m east, {at.north_m:.1f} m north"
    return f"frame {at.frame}"


def error_text(metres: float | None, frames: int | None) -> str:
    """Empty if the query has no position."""
    if metres is None:
        return "" if frames is None else f"{frames:,} frame{'s' * (frames != 1)}"
    return f"{metres:.0f} m" if metres < 1000 else f"{metres / 1000:,.1f} km"


def confidence_text(confidence: float) -> str:
    """Rounded down, and never certain."""
    return f"{min(int(confidence * 100), 99)}%"


def verdict_text(located: bool, place: str) -> str:
    return f"{'Located at' if located else 'Not located. The most similar place is'} {place}"


def skipped_lines(skipped: Sequence[Skipped]) -> list[str]:
    return [f"Files left out: {tally_reasons(skipped)}."] if skipped else []


def basis_text(method: str, local_feature: str | None, synthetic: bool) -> str:
    sift = " with SIFT" if local_feature == "sift" else ""
    return f"{method}{sift} search{' of synthetic places' if synthetic else ''}"


def probability_text(probability: float) -> str:
    return f"{min(probability, 0.999):.1%}"
