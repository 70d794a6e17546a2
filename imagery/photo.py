"""The records that the rest of `geo` knows photos and places by."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Position:
    """Where a photo was taken: on the globe, on a plain grid in metres, or along a walk.

    At least one of `lat`/`lon`, `east_m`/`north_m` and `frame` is set.
    """

    lat: float | None = None
    lon: float | None = None
    east_m: float | None = None
    north_m: float | None = None
    frame: int | None = None


@dataclass(frozen=True, slots=True)
class Photo:
    """An image file and what is known about it.

    `path` is absolute. `heading_deg` is the bearing of the picture's centre, clockwise from
    north. `time` is in Unix seconds. `place` is a name that the source gave, if any. `link`
    is the page that publishes the photo.
    """

    path: Path
    position: Position | None = None
    heading_deg: float | None = None
    elevation_m: float | None = None
    time: float | None = None
    place: str | None = None
    sequence: str | None = None
    region: str | None = None
    author: str | None = None
    license: str | None = None
    link: str | None = None


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file that was left out, and why."""

    path: Path
    reason: str


@dataclass(frozen=True, slots=True)
class Place:
    """One position and the photos taken there. A query is a place whose position may be unknown."""

    name: str
    position: Position | None
    photos: tuple[Photo, ...]
    sequence: str | None = None


def tally_reasons(skipped: Iterable[Skipped]) -> str:
    """The reasons in short, the commonest first: `no position (12), damaged image (1)`."""
    kinds = Counter(re.split(r"[:;,] | \(", file.reason, maxsplit=1)[0] for file in skipped)
    return ", ".join(f"{kind} ({number:,})" for kind, number in kinds.most_common())
