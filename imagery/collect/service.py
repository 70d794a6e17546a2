"""What a collector needs of a service, and helpers for reading answers that may lack anything."""

import hashlib
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any, NamedTuple

from geo.imagery.collect.area import Box
from geo.imagery.collect.web import Web
from geo.imagery.photo import Position

UNKNOWN_AUTHOR = "unknown"

_MAX_TEXT = 300


@dataclass(frozen=True, slots=True)
class Offer:
    """A photo that a service holds. `url` is that of its file, and may have expired.

    `sphere` is set for a 360° photo: the fractions of the whole sphere that are missing at its
    left, top, right and bottom.
    """

    id: str
    position: Position
    url: str | None
    heading_deg: float | None
    time: float | None
    sequence: str | None
    author: str
    license: str
    link: str
    sphere: tuple[float, ...] | None

    @property
    def key(self) -> str:
        """A name for the photo's file. It is made here, so that no server chooses a path."""
        return hashlib.sha256(self.id.encode(errors="replace")).hexdigest()[:20]


@dataclass(frozen=True)
class Wanted:
    """Which photos count. The dates are inclusive, in UTC."""

    since: date | None = None
    until: date | None = None
    only_360: bool = False

    def span(self) -> tuple[datetime | None, datetime | None]:
        """The first and the last moment."""
        return (
            datetime.combine(self.since, time.min, UTC) if self.since else None,
            datetime.combine(self.until, time.max, UTC) if self.until else None,
        )

    def includes(self, seconds: float | None) -> bool:
        """Whether a time passes. An unknown one passes only if no date was asked for."""
        start, end = self.span()
        if seconds is None:
            return not (start or end)
        return not ((start and seconds < start.timestamp()) or (end and seconds > end.timestamp()))


class Page(NamedTuple):
    """The usable photos of one answer. It is `full` if the service may have cut it short."""

    offers: list[Offer]
    full: bool


class Service(ABC):
    """A source of photos. Its methods are called from many threads."""

    name: str
    web: Web
    max_side_deg: float
    workers: int
    filters_360 = True

    @abstractmethod
    def search(self, box: Box, wanted: Wanted) -> Page:
        """The photos in a box. The service may ignore `wanted`.

        Raises:
            TooMuch: the service wants a smaller box.
        """

    @abstractmethod
    def renew(self, offer: Offer) -> Offer | None:
        """The photo with a fresh `url`, if the service still has it."""


def dig(value: Any, *path: str | int) -> Any:
    """A value deep in parsed JSON, or None."""
    for step in path:
        try:
            value = None if isinstance(value, str) else value[step]
        except LookupError, TypeError:
            return None
    return value


def as_number(value: Any) -> float | None:
    """A JSON number of a sensible size, or None."""
    usable = type(value) in (int, float) and abs(value) < 1e15 and math.isfinite(value)
    return float(value) if usable else None


def as_text(value: Any) -> str | None:
    """A JSON string or integer as one short, printable line, or None."""
    if type(value) not in (str, int):
        return None
    text = str(value)[:_MAX_TEXT]
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " for c in text)
    return text.strip() or None


def as_position(geometry: Any) -> Position | None:
    """A GeoJSON point, or None. 0°, 0° is what a camera with no fix writes."""
    lon, lat = (as_number(dig(geometry, "coordinates", axis)) for axis in (0, 1))
    if lat is None or lon is None or abs(lat) > 90 or abs(lon) > 180 or lat == lon == 0:
        return None
    return Position(lat, lon)


def as_stamp(moment: datetime) -> str:
    """A moment as both services take it: `2022-08-16T16:42:46Z`."""
    return f"{moment.replace(tzinfo=None).isoformat(timespec='seconds')}Z"
