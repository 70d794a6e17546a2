"""Grouping photos into places, and places into sequences."""

import itertools
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from datetime import UTC, datetime

from geo.imagery.distance import coordinates
from geo.imagery.photo import Photo, Place, Position

PLACE_RADIUS_M = 50.0
MIN_TURN_DEG = 45.0
SEQUENCE_GAP_S = 300.0
MAX_SPEED_M_S = 60.0

# These bound the search among photos that pile up at one position, or at one time.
_OPEN_PLACES = 16
_OPEN_SEQUENCES = 8

_NOWHERE = Position()
_Point = Sequence[float]


def group_places(photos: Sequence[Photo]) -> list[Place]:
    """Group photos into uniquely named places, in the order of their first photos.

    Photos form a place by sharing a `place` name, unless they lie over `PLACE_RADIUS_M` apart
    or on different walks; or by sharing a position while facing `MIN_TURN_DEG` or more apart.
    Across folders, a name also needs one of those two signs. No file is opened.
    """
    points: list[_Point] = coordinates([p.position or _NOWHERE for p in photos]).tolist()
    named: dict[Hashable, list[int]] = defaultdict(list)
    facing: dict[Hashable, list[int]] = defaultdict(list)
    groups = []
    for index, (photo, point) in enumerate(zip(photos, points, strict=True)):
        # Frames and plain metres mean nothing outside their own walk or data set.
        position = photo.position or _NOWHERE
        walk = None if position.lat is not None else str(photo.path).rpartition(os.sep)[0]
        if photo.place is not None:
            named[photo.place, walk if math.isnan(point[0]) else None].append(index)
        elif photo.heading_deg is None or photo.position is None:
            groups.append([index])
        else:
            where = position.frame if math.isnan(point[0]) else tuple(point)
            facing[where, walk, photo.sequence].append(index)
    for members in named.values():
        for near in _split_by_distance(members, points):
            groups += _split_by_folder(near, photos, points)
    for members in facing.values():
        groups += _split_by_heading(members, photos)
    groups.sort()

    centres = [_central(group, points) for group in groups]
    views = [tuple([photos[index] for index in group]) for group in groups]
    sequences = _sequences(views, [points[centre] for centre in centres])
    return [
        Place(name, photos[centre].position, view, sequence)
        for name, centre, view, sequence in zip(
            _names([view[0] for view in views]), centres, views, sequences, strict=True
        )
    ]


def ties(photo: Photo) -> list[str]:
    """Texts that any two photos share if one can affect the other's place, name or sequence.

    So `group_places` may be run on a part of a set, if no tie leads out of that part.
    """
    name = photo.place or str(photo.path).rpartition(os.sep)[2]
    found = ["name " + re.sub(r"( \(\d+\))+$", "", name.rpartition("/")[2])]
    if photo.place == "":
        found.append("name ")
    if photo.place is None and photo.heading_deg is not None and (at := photo.position):
        where = (at.lat, at.lon) if at.lat is not None else (at.east_m, at.north_m)
        found.append(f"at {at.frame if None in where else [(v or 0) + 0.0 for v in where]}")
    if not photo.sequence and photo.time is not None:
        period = min(max(photo.time, 0), 1e10) // SEQUENCE_GAP_S
        found += [f"time {period:.0f}", f"time {period + 1:.0f}"]
    return found


def _split_by_distance(members: list[int], points: Sequence[_Point]) -> list[list[int]]:
    first = points[members[0]]
    if not any(math.dist(first, points[index]) > PLACE_RADIUS_M for index in members):
        return [members]
    groups = []
    cells: dict[tuple[int, ...], list[list[int]]] = defaultdict(list)
    for index in members:
        point = points[index]
        # A cell is as wide as a place, so two along each axis cover all that is in reach.
        scaled = [value / (2 * PLACE_RADIUS_M) for value in point]
        around = itertools.product(*((round(value) - 1, round(value)) for value in scaled))
        near = (group for cell in around for group in cells.get(cell, ()))
        group = next((g for g in near if math.dist(points[g[0]], point) <= PLACE_RADIUS_M), [])
        if not group:
            groups.append(group)
            cells[tuple(map(math.floor, scaled))].append(group)
        group.append(index)
    return groups


def _split_by_folder(
    members: list[int], photos: Sequence[Photo], points: Sequence[_Point]
) -> list[list[int]]:
    """Two sources may use one name by chance, so a name alone does not join their folders."""
    first = points[members[0]]
    if not any(math.dist(first, points[index]) > 1.0 for index in members):
        return [members]
    folders = defaultdict(list)
    for index in members:
        folders[str(photos[index].path).rpartition(os.sep)[0]].append(index)
    if len(folders) == 1 or len(_split_by_heading(members, photos)) == 1:
        return [members]
    return list(folders.values())


def _split_by_heading(members: list[int], photos: Sequence[Photo]) -> list[list[int]]:
    if len(members) == 1:
        return [members]
    groups: list[list[int]] = []
    for index in members:
        heading = photos[index].heading_deg or 0.0
        for group in groups[-_OPEN_PLACES:]:
            turns = ((heading - (photos[other].heading_deg or 0.0)) % 360 for other in group)
            if all(abs(turn - 180) <= 180 - MIN_TURN_DEG + 1e-6 for turn in turns):
                group.append(index)
                break
        else:
            groups.append([index])
    return groups


def _central(group: list[int], points: Sequence[_Point]) -> int:
    """The member nearest to the middle, so that a place stands where a photo was taken."""
    if len(group) < 3 or points[group[0]] == points[group[1]] == points[group[-1]]:
        return group[0]
    middle = [sum(axis) / len(group) for axis in zip(*(points[i] for i in group), strict=True)]
    return min(group, key=lambda index: math.dist(points[index], middle))


def _sequences(views: Sequence[Sequence[Photo]], points: Sequence[_Point]) -> list[str | None]:
    """The given sequences; else chains of places that one traveller could have visited in turn."""
    sequences: list[str | None] = []
    timed = []
    for index, photos in enumerate(views):
        sequence = time = None
        for photo in photos:
            sequence = sequence or photo.sequence
            time = photo.time if time is None else time
        sequences.append(sequence)
        if sequence is None and time is not None:
            timed.append((time, index))
    taken = Counter(set(sequences))
    ends: list[tuple[float, int]] = []  # The last stop of each recent sequence, newest first.
    for time, index in sorted(timed):
        for end in ends:
            gap_s = time - end[0]
            reach_m = PLACE_RADIUS_M + MAX_SPEED_M_S * gap_s
            if gap_s <= SEQUENCE_GAP_S and not math.dist(points[end[1]], points[index]) > reach_m:
                sequences[index] = sequences[end[1]]
                ends.remove(end)
                break
        else:
            start = datetime.fromtimestamp(min(max(time, 0), 1e10), UTC).isoformat(" ")[:19]
            sequences[index] = _numbered(start, taken)
        ends = [(time, index), *ends[: _OPEN_SEQUENCES - 1]]
    return sequences


def _names(firsts: Sequence[Photo]) -> list[str]:
    """Given names or file names. Those that clash get their folder's name, then a number."""
    names = [photo.place or str(photo.path).rpartition(os.sep)[2] for photo in firsts]
    counts = Counter(names)
    if len(counts) == len(names):
        return names
    taken = Counter(name for name, count in counts.items() if count == 1)
    for index, name in enumerate(names):
        if counts[name] > 1:
            folders = str(firsts[index].path).rsplit(os.sep, 3)[-3:-1]
            folder = folders[0] if folders[-1:] == [name] else "".join(folders[-1:])
            names[index] = _numbered(f"{folder}/{name}" if folder else name, taken)
    return names


def _numbered(name: str, taken: Counter[str] | Counter[str | None]) -> str:
    free = name
    while free in taken:
        taken[name] += 1
        free = f"{name} ({taken[name]})"
    taken[free] = 1
    return free
