"""Changing a workspace. Arrays reach the disk first; one SQLite commit then makes them count."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from geo.imagery.errors import GeoError
from geo.imagery.photo import Photo
from geo.imagery.places import group_places
from geo.workspace.bundles import Bundle, delete_other_bundles, read_bundle, write_bundle
from geo.workspace.catalogue import (
    FILE_NAME,
    PHOTO_COLUMNS,
    POSITION_COLUMNS,
    Catalogue,
    NoWorkspaceError,
    StoredFeature,
    connect,
)

_PHOTO_VALUES = f"({', '.join(PHOTO_COLUMNS)}) = ({', '.join('?' * len(PHOTO_COLUMNS))})"


@dataclass(frozen=True, slots=True)
class Entry:
    """A catalogued photo, the `file_stamp` that it had, and the ids of its views."""

    id: int
    photo: Photo
    stamp: str
    views: tuple[int, ...]


def file_stamp(path: Path) -> str | None:
    """A text that changes when the file does; None if the file is out of reach."""
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


@contextmanager
def open_writer(folder: Path, create: bool = False) -> Iterator["Writer"]:
    """Become the workspace's only writer. What is not committed on leaving is discarded."""
    if not create and not (folder / FILE_NAME).is_file():
        raise NoWorkspaceError(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "writer.lock", timeout=0), connect(folder, create) as database:
            database.execute("PRAGMA secure_delete = ON")
            # Spilling a large change to the file early would lock readers out until the commit.
            database.execute("PRAGMA cache_spill = OFF")
            writer = Writer(folder, database)
            writer.sweep()
            try:
                yield writer
            finally:
                database.rollback()
                writer.sweep()
    except Timeout:
        raise GeoError(f"Another geo is writing to {folder}. Try again when it ends.") from None
    except OSError as error:
        raise GeoError(
            f"Cannot write to {folder}: {error.strerror or error}. What was saved before is "
            "intact, and the same command resumes from there."
        ) from error


class Writer(Catalogue):
    """Collects changes, which readers see all at once after `commit`."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        super().__init__(folder, database)
        views = defaultdict(list)
        for view, photo_id in database.execute("SELECT id, photo_id FROM views ORDER BY id"):
            views[photo_id].append(view)
        rows = database.execute(f"SELECT id, stamp, {', '.join(PHOTO_COLUMNS)} FROM photos")
        self.entries: dict[Path, Entry] = {}
        self._regroup = False
        for photo_id, stamp, *row in rows.fetchall():
            photo = self.to_photo(row)
            self.entries[photo.path] = Entry(photo_id, photo, stamp, tuple(views[photo_id]))
            if os.fsencode(photo.path) != row[0]:
                self.describe(photo)
        self._last_view = max((max(ids) for ids in views.values()), default=0)

    def mark_synthetic(self, synthetic: bool) -> None:
        self.set_fact("synthetic", synthetic)

    def set_fact(self, name: str, value: object) -> None:
        self.database.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))

    def reserve_views(self, count: int) -> range:
        """Ids for views that are about to be added."""
        self._last_view += count
        return range(self._last_view - count + 1, self._last_view + 1)

    def add_photo(self, photo: Photo, stamp: str, headings_deg: Mapping[int, float | None]) -> None:
        """Catalogue a photo with the heading of each of its views, by view id."""
        cursor = self.database.execute(
            f"INSERT INTO photos (stamp, {', '.join(PHOTO_COLUMNS)}) "
            f"VALUES (?{', ?' * len(PHOTO_COLUMNS)})",
            (stamp, *self.to_row(photo)),
        )
        photo_id = cursor.lastrowid or 0
        rows = [(view, photo_id, heading) for view, heading in headings_deg.items()]
        self.database.executemany("INSERT INTO views VALUES (?, ?, ?)", rows)
        self.entries[photo.path] = Entry(photo_id, photo, stamp, tuple(headings_deg))
        self._regroup = True

    def describe(self, photo: Photo) -> None:
        """Replace what is known about a catalogued photo, keeping its views."""
        entry = self.entries[photo.path] = replace(self.entries[photo.path], photo=photo)
        query = f"UPDATE photos SET {_PHOTO_VALUES} WHERE id = ?"
        self.database.execute(query, (*self.to_row(photo), entry.id))
        self._regroup = True

    def forget_photos(self, paths: Iterable[Path]) -> None:
        """Take photos out of the catalogue. The caller takes their views out of the segments."""
        ids = [(self.entries.pop(path).id,) for path in paths]
        self.database.executemany("DELETE FROM views WHERE photo_id = ?", ids)
        self.database.executemany("DELETE FROM photos WHERE id = ?", ids)
        self._regroup |= bool(ids)

    def add_feature(
        self, name: str, settings: Mapping[str, object], fitted_photos: int, vocabulary: Bundle
    ) -> StoredFeature:
        """Start a feature with no segments."""
        text, bundle = json.dumps(settings), write_bundle(self.folder, vocabulary)
        cursor = self.database.execute(
            "INSERT INTO features VALUES (NULL, ?, ?, ?, ?, ?)",
            (name, text, fitted_photos, bundle, " ".join(vocabulary)),
        )
        id_ = cursor.lastrowid or 0
        return StoredFeature(id_, name, json.loads(text), fitted_photos, vocabulary, {})

    def restate_settings(self, feature: StoredFeature, settings: Mapping[str, object]) -> None:
        """Record settings that give the same vectors, such as a new path to the same weights."""
        feature.settings.update(settings)
        query = "UPDATE features SET settings = ? WHERE id = ?"
        self.database.execute(query, (json.dumps(feature.settings), feature.id))

    def drop_feature(self, feature: StoredFeature) -> None:
        self.database.execute("DELETE FROM segments WHERE feature_id = ?", (feature.id,))
        self.database.execute("DELETE FROM features WHERE id = ?", (feature.id,))

    def add_segment(self, feature: StoredFeature, segment: Bundle) -> None:
        name = write_bundle(self.folder, segment)
        row = (name, feature.id, " ".join(segment))
        self.database.execute("INSERT INTO segments VALUES (?, ?, ?)", row)
        feature.segments[name] = read_bundle(self.folder, name, segment)

    def drop_segments(self, feature: StoredFeature, names: Sequence[str]) -> None:
        for name in names:
            self.database.execute("DELETE FROM segments WHERE bundle = ?", (name,))
            del feature.segments[name]

    def commit(self) -> None:
        if self._regroup:
            self._store_places()
        self.database.commit()
        self._regroup = False
        self.sweep()

    def sweep(self) -> None:
        """Delete the bundles that the catalogue does not name."""
        rows = self.database.execute(
            "SELECT bundle FROM segments UNION SELECT vocabulary FROM features"
        )
        delete_other_bundles(self.folder, {name for (name,) in rows})

    def _store_places(self) -> None:
        """Group all photos anew and write what changed. A place takes its oldest photo's id."""
        stale = {row[0]: row for row in self.database.execute("SELECT * FROM places")}
        place_ids = dict(self.database.execute("SELECT id, place_id FROM photos"))
        # In path order, so that the places do not depend on the order of indexing.
        entries = sorted(self.entries.values(), key=lambda entry: str(entry.photo.path))
        for place in group_places([entry.photo for entry in entries]):
            ids = [self.entries[photo.path].id for photo in place.photos]
            position = (getattr(place.position, column) for column in POSITION_COLUMNS)
            row = (min(ids), os.fsencode(place.name), place.sequence, *position)
            if stale.pop(row[0], None) != row:
                self.database.execute(
                    f"REPLACE INTO places VALUES (?{', ?' * (len(row) - 1)})", row
                )
            if moved := [(row[0], id_) for id_ in ids if place_ids[id_] != row[0]]:
                self.database.executemany("UPDATE photos SET place_id = ? WHERE id = ?", moved)
        self.database.executemany("DELETE FROM places WHERE id = ?", [(id_,) for id_ in stale])
