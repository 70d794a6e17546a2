"""Dividing places into those that a method may learn from and those that it is judged on.

Each protocol extends the roles that were given earlier, and never takes a training place for a
held-out one. So a model that was trained before more photos came has not seen the test places.
"""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.imagery.errors import GeoError
from geo.imagery.photo import Place
from geo.imagery.spacing import SAME_PLACE_M, Metres

_BLOCK_GAPS = 5
"""The side of a held-out area, in gaps."""

_DAY_S = 86_400


class Role(StrEnum):
    """`NEARBY` places lie among the training places, and show how a model does on known streets.

    `UNUSED` places were to be held out, but lie too close to the others.
    """

    TRAIN = "train"
    NEARBY = "nearby"
    VALIDATION = "validation"
    TEST = "test"
    UNUSED = "unused"


LEARNT_FROM = (Role.TRAIN, Role.NEARBY, Role.VALIDATION)

# The share of the places that each role aims for, and the most that are worth the time.
_QUOTAS = {Role.TEST: (0.15, 2000), Role.VALIDATION: (0.08, 1000), Role.NEARBY: (0.07, 500)}

Roles = NDArray[np.str_]


@dataclass(frozen=True)
class Split:
    """Each place's role, or "" if it has none yet. `areas` are the spatial grid's cells' roles."""

    protocol: str
    roles: Roles
    gap_m: float = 0.0
    areas: dict[str, str] = field(default_factory=dict)
    held_out_by: str = "place"

    def rows(self, *roles: Role) -> NDArray[np.intp]:
        """The numbers of the places with these roles."""
        return np.flatnonzero(np.isin(self.roles, roles))


class NoSplitError(GeoError):
    """The places cannot be divided by a protocol."""


def blank_roles(count: int) -> Roles:
    """Roles for places that have none yet."""
    return np.full(count, "", "U10")


def extend_random(earlier: Split, points_m: Metres) -> Split:
    """The published protocol: places drawn at random, wherever their neighbours go."""
    roles = earlier.roles.copy()
    for role in (Role.TEST, Role.VALIDATION):
        _draw(roles, np.flatnonzero(roles == ""), role, points_m)
    roles[roles == ""] = Role.TRAIN
    return _checked(Split("random", roles), "it takes at least three places")


def extend_spatial(earlier: Split, points_m: Metres, sequences: Sequence[str | None]) -> Split:
    """Hold out whole areas. A held-out place is `gap_m` from, and in no sequence of, the others."""
    gap_m, areas = earlier.gap_m, dict(earlier.areas)
    if (suited_m := _suited_gap_m(points_m)) > 2.5 * gap_m:
        gap_m, areas = suited_m, {}
    cells = _cells(_sequence_middles(points_m, sequences), gap_m * _BLOCK_GAPS)
    fresh = earlier.roles == ""
    roles = earlier.roles.copy()
    members: dict[str, list[int]] = defaultdict(list)
    for row in np.flatnonzero(fresh).tolist():
        members[cells[row]].append(row)
    for cell in members.keys() & areas.keys():
        roles[members.pop(cell)] = areas[cell]
    # An area that holds a place from before may have been learnt.
    waiting = sorted(members.keys() - {cells[row] for row in np.flatnonzero(~fresh)}, key=_digest)
    for role in (Role.TEST, Role.VALIDATION):
        wanted = _quota(role, len(roles))
        while waiting and (held := _clear(roles, role, points_m, sequences, gap_m).sum()) < wanted:
            # Take a few areas between checks, and pass over one that is far too large.
            fitting = [cell for cell in waiting if len(members[cell]) <= 2 * wanted - held]
            if (not fitting and held) or (roles == "").sum() < 0.5 * fresh.sum():
                break
            fitting = fitting or [min(waiting, key=lambda cell: len(members[cell]))]
            sizes = np.cumsum([len(members[cell]) for cell in fitting])
            for cell in fitting[: np.searchsorted(sizes, wanted - held) + 1]:
                waiting.remove(cell)
                areas[cell] = roles[members.pop(cell)] = role
    areas |= dict.fromkeys(members, Role.TRAIN)
    roles[roles == ""] = Role.TRAIN
    for role in (Role.VALIDATION, Role.TEST):
        roles[(roles == role) & ~_clear(roles, role, points_m, sequences, gap_m)] = Role.UNUSED
    _draw(roles, np.flatnonzero(fresh & (roles == Role.TRAIN)), Role.NEARBY, points_m)
    return _checked(
        Split("spatial", roles, gap_m, areas, "area"),
        f"no area lies {gap_m:,.0f} m from the rest and shares no sequence with it",
    )


def extend_revisit(
    earlier: Split, points_m: Metres, places: Sequence[Place], radius_m: float
) -> Split:
    """Hold out later visits: days, or else sequences, on which known places were seen again."""
    from scipy.spatial import KDTree

    kinds: dict[str, Sequence[Hashable]] = {
        "day": list(map(visit_day, places)),
        "sequence": [place.sequence for place in places],
    }
    for kind, visits in kinds.items():
        if earlier.held_out_by not in ("place", kind):
            continue
        roles = earlier.roles.copy()
        members = defaultdict(list)
        for row, visit in enumerate(visits):
            members[visit].append(row)
        members.pop(None, None)
        tree = KDTree(points_m)
        needed = np.isin(roles, LEARNT_FROM)
        for visit in sorted(members, key=lambda visit: _digest(str(visit))):
            rows = members[visit]
            enough = (roles == Role.TEST).sum() >= _quota(Role.TEST, len(roles))
            if needed[rows].any() or (enough and not any(roles[rows])):
                continue
            before, roles[rows] = roles[rows], Role.UNUSED
            for row, near in zip(
                rows, tree.query_ball_point(points_m[rows], radius_m), strict=True
            ):
                near = [n for n in near if roles[n] in ("", Role.TRAIN) and visits[n] is not None]
                roles[row], needed[near] = Role.TEST if near else Role.UNUSED, True
            if Role.TEST not in roles[rows] and not any(before):
                roles[rows] = ""
        roles[roles == ""] = Role.TRAIN
        if Role.TEST in roles:
            return Split("revisit", roles, held_out_by=kind)
    raise NoSplitError(
        "no indexed place was photographed again on another day or in another sequence. Give later "
        "photos of the same streets, with positions, as --queries SOURCE"
    )


def visit_day(place: Place) -> int | None:
    """The number of the day of the place's first photo with a time, by local solar time."""
    time = next((photo.time for photo in place.photos if photo.time is not None), None)
    lon = place.position.lon if place.position else None
    return None if time is None else math.floor(time / _DAY_S + (lon or 0) / 360)


def resampling_units(points_m: Metres, sequences: Sequence[str | None]) -> NDArray[np.intp]:
    """Number places by what a bootstrap should draw: sequences, or else stretches of street.

    Neighbouring frames succeed and fail together, so drawing them one by one would give intervals
    that are too narrow. With few sequences, stretches serve throughout.
    """
    cells = _cells(points_m, SAME_PLACE_M)
    if len(set(sequences) - {None}) >= 20:
        cells = [f" {s}" if s else cell for s, cell in zip(sequences, cells, strict=True)]
    return np.unique(cells, return_inverse=True)[1]


def _quota(role: Role, places: int) -> int:
    share, most = _QUOTAS[role]
    return min(math.ceil(share * places), most)


def _draw(roles: Roles, rows: NDArray[np.intp], role: Role, points_m: Metres) -> None:
    """Give `role` to some of these rows, until it has its quota, but leave at least one."""
    wanted = min(_quota(role, len(roles)) - int((roles == role).sum()), len(rows) - 1)
    # Ordering by position makes the draw independent of the order of indexing.
    rows = rows[np.lexsort(points_m[rows].T)]
    roles[np.random.default_rng(0).permutation(rows)[: max(wanted, 0)]] = role


def _clear(
    roles: Roles, role: Role, points_m: Metres, sequences: Sequence[str | None], gap_m: float
) -> NDArray[np.bool_]:
    """Which places have this held-out role and keep their distance from all that is learnt."""
    from scipy.spatial import KDTree

    learnt = np.flatnonzero(np.isin(roles, ("", *LEARNT_FROM)) & (roles != role))
    taken = {sequences[row] for row in learnt.tolist()} - {None}
    clear: NDArray[np.bool_] = (roles == role) & np.array([s not in taken for s in sequences])
    clear[clear] = KDTree(points_m[learnt]).query(points_m[clear])[0] >= gap_m
    return clear


def _suited_gap_m(points_m: Metres) -> float:
    """The widest round gap whose grid still cuts the places into many areas."""
    ladder = [step * SAME_PLACE_M * 10**power for power in range(4) for step in (1, 2, 5)]
    wanted = 2 * math.sqrt(len(points_m))
    enough = (gap for gap in ladder if len(Counter(_cells(points_m, gap * _BLOCK_GAPS))) >= wanted)
    return max(enough, default=SAME_PLACE_M)


def _sequence_middles(points_m: Metres, sequences: Sequence[str | None]) -> Metres:
    """The points, with each sequence's drawn together so that it falls into one area."""
    members = defaultdict(list)
    for row, sequence in enumerate(sequences):
        members[sequence].append(row)
    members.pop(None, None)
    middles = points_m.copy()
    for rows in members.values():
        middles[rows] = np.median(points_m[rows], axis=0)
    return middles


def _cells(points_m: Metres, side_m: float) -> list[str]:
    cells: list[list[Any]] = np.floor(points_m / side_m).astype(np.int64).tolist()
    return [f"{x} {y} {z}" for x, y, z in cells]


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


def _checked(split: Split, reason: str) -> Split:
    if not (len(split.rows(Role.TEST)) and len(split.rows(Role.TRAIN))):
        raise NoSplitError(reason)
    return split
