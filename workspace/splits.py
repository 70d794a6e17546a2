"""A workspace's places with their stored splits, which training and the bench share."""

import json
import os
from collections.abc import Iterable
from functools import cached_property

from filelock import FileLock

from geo.imagery.errors import GeoError
from geo.imagery.photo import Place
from geo.imagery.spacing import to_points
from geo.imagery.splits import (
    Role,
    Split,
    blank_roles,
    extend_random,
    extend_revisit,
    extend_spatial,
)
from geo.workspace.files import digest, write_json
from geo.workspace.snapshot import Snapshot
from geo.workspace.writer import file_stamp

REVISIT_M = 25.0


class Survey:
    """All places of a snapshot, in the order of their ids, with their points in metres."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.ids = list(snapshot.read_positions())
        self.places = list(map(snapshot.place, self.ids))
        self.points_m = to_points([place.position for place in self.places])
        self.sequences = [place.sequence for place in self.places]

    @cached_property
    def stamps(self) -> list[str]:
        """Each place's `place_stamp`."""
        return list(map(place_stamp, self.places))

    def fingerprint(self, split: Split) -> str:
        """Names a split by who has which role, wherever the workspace lies."""
        keys = (self._keys(place)[0] for place in self.places)
        return digest(sorted(zip(keys, split.roles.tolist(), strict=True)))[:12]

    def split(self, protocol: str) -> Split:
        """The stored `revisit`, `spatial` or `random` split, made or extended to new places.

        Raises:
            NoSplitError: the places do not allow this protocol.
        """
        path = self.snapshot.folder / "splits" / f"{protocol}.json"
        keys = list(map(self._keys, self.places))
        with FileLock(path.with_suffix(".lock")):
            try:
                stored = json.loads(path.read_bytes()) if path.exists() else {"roles": {}}
                known: dict[str, str] = stored.pop("roles")
                earlier = Split(protocol, blank_roles(len(keys)), **stored)
            except ValueError, TypeError, KeyError, AttributeError:
                raise GeoError(
                    f"{path} is damaged. Restore it, or delete it and train the models again."
                ) from None
            earlier.roles[:] = [_most_learnt(known.get(key) for key in own) for own in keys]
            split = self._extend(earlier)
            roles = dict(known)  # Removed places keep theirs, in case they come back.
            for own, role in zip(keys, split.roles.tolist(), strict=True):
                roles.update(dict.fromkeys(own, role))
            if roles != known or split.gap_m != earlier.gap_m:
                settings = {"gap_m": split.gap_m, "held_out_by": split.held_out_by}
                write_json(path, {**settings, "areas": split.areas, "roles": roles})
        return split

    def _extend(self, earlier: Split) -> Split:
        if earlier.protocol == "spatial":
            return extend_spatial(earlier, self.points_m, self.sequences)
        if earlier.protocol == "revisit":
            return extend_revisit(earlier, self.points_m, self.places, REVISIT_M)
        return extend_random(earlier, self.points_m)

    def _keys(self, place: Place) -> list[str]:
        """A place is known again by what it shows or by where its files lie, should one change."""
        seen = (place.position, sorted((p.heading_deg or 0, p.time or 0) for p in place.photos))
        paths = (os.path.relpath(photo.path, self.snapshot.folder) for photo in place.photos)
        return [digest(*seen, place.sequence), *map(digest, paths)]


def place_stamp(place: Place) -> str:
    """A text that changes when a place's files, position or headings do."""
    files = [(p.path.name, file_stamp(p.path), p.heading_deg) for p in place.photos]
    return digest(place.position, files)


def _most_learnt(roles: Iterable[str | None]) -> str:
    held = set(roles)
    return next((role for role in Role if role in held), "")
