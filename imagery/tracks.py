"""GPX tracks, and where they were when a photo was taken."""

import bisect
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from geo.imagery.delimited import check_size, parse_decimal
from geo.imagery.distance import distance_m
from geo.imagery.errors import GeoError, NoPositionError, UsageError
from geo.imagery.metadata import read_clock
from geo.imagery.photo import Photo, Position
from geo.imagery.times import parse_timestamp

MAX_GAP_S = 300.0
MAX_OVERHANG_S = 10.0
SAME_SPOT_M = 50.0
MAX_DRIFT_S = 900.0
"""No time zone is this near to UTC, so a smaller offset can only be the clock's drift."""

_OFFSET = re.compile(
    r"([-+]?)(?:(\d{1,6}):([0-5]\d)(?::([0-5]\d))?"
    r"|(?=.)(?:([\d.]{1,9})h)?(?:([\d.]{1,9})m(?:in)?)?(?:([\d.]{1,12})s)?|0)"
)


class Fix(NamedTuple):
    """One point of a track. `time` is in Unix seconds."""

    time: float
    position: Position
    elevation_m: float | None


def parse_clock_offset(text: str) -> float:
    """The seconds in `+02:00`, `-6:00:30`, `2h` or `-1m30s`. A bare number has no unit."""
    match = _OFFSET.fullmatch("".join(text.lower().replace("\u2212", "-").split()))
    parts = [parse_decimal(part) for part in match.groups("0")[1:]] if match else [None]
    if match is None or None in parts:
        raise UsageError(
            f"{text!r} is no clock offset. Write how far the camera's clock is ahead of UTC, "
            "like +02:00, -6h or 1h59m30s."
        )
    seconds = sum((part or 0) * unit for part, unit in zip(parts, (3600, 60, 1) * 2, strict=True))
    return -seconds if match[1] == "-" else seconds


def read_gpx(path: Path) -> list[list[Fix]]:
    """The tracks of a GPX file, each in time order. Points with no time or no fix are left out.

    Raises:
        GeoError: the file is malformed, or has no point with a time.
    """
    check_size(path)
    tracks: list[list[Fix]] = [[]]
    number = 0
    try:
        with path.open("rb") as file:
            for _, element in ElementTree.iterparse(file):
                tag = element.tag.rpartition("}")[2]
                if tag == "trkpt":
                    number += 1
                    tracks[-1] += _fix(element, f"{path}, point {number}")
                    element.clear()
                elif tag == "trk":
                    tracks.append([])
                    element.clear()
    except (ElementTree.ParseError, ValueError, LookupError, OSError) as error:
        raise GeoError(f"{path}: not a readable GPX file: {error}") from None
    if not any(tracks):
        raise GeoError(f"{path}: has no track points with times; export the recorded track")
    return [sorted(track, key=lambda fix: fix.time) for track in tracks if track]


def _fix(point: ElementTree.Element, where: str) -> list[Fix]:
    lat, lon = (parse_decimal(point.get(name, "")) for name in ("lat", "lon"))
    if lat is None or lon is None or abs(lat) > 90 or abs(lon) > 180:
        raise GeoError(f"{where}: lat and lon are missing or out of range; are they swapped?")
    text = point.findtext("{*}time", "").strip()
    if not text or lat == lon == 0:
        return []
    time = parse_timestamp(text)
    if time is None:
        raise GeoError(f"{where}: {text[:60]!r} is not a time like 2024-05-31T08:00:00Z")
    return [Fix(time, Position(lat, lon), parse_decimal(point.findtext("{*}ele", "")))]


@dataclass(frozen=True)
class Geotagger:
    """Places photos on tracks. `clock_offset_s` is the camera's clock minus UTC."""

    tracks: Sequence[Sequence[Fix]]
    clock_offset_s: float | None

    def locate(self, photo: Photo) -> Photo:
        """The photo with the track's position at its moment. A track gives no heading.

        Raises:
            NoPositionError: the moment is unknown, or the tracks do not cover it.
        """
        time = self._utc(photo.path)
        fixes = [fix for track in self.tracks if (fix := _at(track, time))]
        if not fixes:
            start, end = min(t[0].time for t in self.tracks), max(t[-1].time for t in self.tracks)
            if start < time < end:
                raise NoPositionError("it was taken during a gap in the GPX track")
            raise NoPositionError(
                f"it was taken outside the GPX track, {_show(start)} to {_show(end)} UTC; "
                "check --clock-offset"
            )
        if not all(_same_spot(fixes[0], fix) for fix in fixes[1:]):
            raise NoPositionError("two GPX tracks were in different places then; give only one")
        return replace(
            photo, position=fixes[0].position, elevation_m=fixes[0].elevation_m, time=time
        )

    def _utc(self, path: Path) -> float:
        reading, zone_s = read_clock(path)
        offset_s = self.clock_offset_s
        if reading is None:
            raise NoPositionError("it has no EXIF time by which to find it on the GPX track")
        if offset_s is None and zone_s is None:
            raise NoPositionError(
                "its time has no zone; say how far the camera's clock is ahead of UTC, "
                "like --clock-offset +02:00"
            )
        if offset_s is not None and abs(offset_s) >= MAX_DRIFT_S:
            return reading - offset_s
        return reading - (zone_s or 0) - (offset_s or 0)


def _at(track: Sequence[Fix], time: float) -> Fix | None:
    if not track[0].time - MAX_OVERHANG_S <= time <= track[-1].time + MAX_OVERHANG_S:
        return None
    index = bisect.bisect(track, time, key=lambda fix: fix.time)
    before, after = track[max(index - 1, 0)], track[min(index, len(track) - 1)]
    span_s = after.time - before.time
    # Loggers pause while they stand still, so a long gap is harmless if nothing moved.
    if span_s == 0 or (span_s > MAX_GAP_S and not _same_spot(before, after)):
        nearest = min(before, after, key=lambda fix: abs(fix.time - time))
        return nearest if abs(nearest.time - time) <= MAX_OVERHANG_S else None
    share = (time - before.time) / span_s
    (lat, lon), (to_lat, to_lon) = (
        (fix.position.lat or 0, fix.position.lon or 0) for fix in (before, after)
    )
    lon += share * ((to_lon - lon + 180) % 360 - 180)
    position = Position(lat + share * (to_lat - lat), (lon + 180) % 360 - 180)
    if before.elevation_m is None or after.elevation_m is None:
        return Fix(time, position, None)
    return Fix(time, position, (1 - share) * before.elevation_m + share * after.elevation_m)


def _same_spot(a: Fix, b: Fix) -> bool:
    return (distance_m(a.position, b.position) or 0) <= SAME_SPOT_M


def _show(time: float) -> str:
    return f"{datetime.fromtimestamp(min(max(time, 0), 1e10), UTC):%Y-%m-%d %H:%M}"
