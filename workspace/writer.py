"""Changing a workspace. Arrays reach the disk first; one SQLite commit then makes them count."""

import json
import os
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from geo.imagery.errors import GeoError
from geo.imagery.photo import Photo
from geo.imagery.places import group_places, ties
from geo.workspace.bundles import Bundle, delete_other_bundles, read_bundle, write_bundle
from geo.workspace.catalogue import (
    FILE_NAME,
    PHOTO_COLUMNS,
    POSITION_COLUMNS,
    Catalogue,
    NoWorkspaceError,
    StoredFeature,
    among,
    connect,
)
from geo.workspace.entries import Entries
from geo.workspace.outline import read_outline

_PHOTO_VALUES = f"({', '.join(PHOTO_COLUMNS)}) = ({', '.join('?' * len(PHOTO_COLUMNS))})"
_TIES = """
CREATE TABLE IF NOT EXISTS ties (
    photo_id INTEGER, tie INTEGER, PRIMARY KEY (photo_id, tie)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS photos_by_tie ON ties (tie);
"""


def file_stamp(path: Path) -> str | None:
    """A text that changes when the file does; None if the file is out of reach."""
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


@contextmanager
def open_writer(folder: Path, create: bool = False) -> Iterator[Writer]:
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
        self.entries = Entries(self)
        self._last_view: int = database.execute("SELECT max(id) FROM views").fetchone()[0] or 0
        # What the changes since the last commit touch.
        self._loose_ties: set[int] = set()
        self._loose_places: set[int] = set()
        # The ties and the outline derive from the records, and are made where they are missing.
        database.executescript(_TIES)
        stale = self.entries.moved if self.fact("outline") else self.entries.ids.values()
        for entry in self.entries.read(stale):
            self.describe(entry.photo)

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
        self.entries.ids[str(photo.path)] = photo_id
        self._tie(photo_id, photo)

    def describe(self, photo: Photo) -> None:
        """Replace what is known about a catalogued photo, keeping its views."""
        photo_id = self.entries.ids[str(photo.path)]
        query = f"UPDATE photos SET {_PHOTO_VALUES} WHERE id = ?"
        self.database.execute(query, (*self.to_row(photo), photo_id))
        self._untie([photo_id])
        self._tie(photo_id, photo)

    def forget_photos(self, paths: Iterable[Path]) -> None:
        """Take photos out of the catalogue. The caller takes their views out of the segments."""
        ids = [self.entries.ids.pop(str(path)) for path in paths]
        self._untie(ids)
        among(self.database, "DELETE FROM views WHERE photo_id IN {}", ids)
        among(self.database, "DELETE FROM photos WHERE id IN {}", ids)

    def _tie(self, photo_id: int, photo: Photo) -> None:
        # Two ties with one checksum only make a little more be grouped anew.
        keys = {zlib.crc32(ascii(tie).encode()) for tie in ties(photo)}
        self.database.executemany("INSERT INTO ties VALUES (?, ?)", [(photo_id, k) for k in keys])
        self._loose_ties |= keys

    def _untie(self, ids: Sequence[int]) -> None:
        self._loose_ties |= self._column("SELECT tie FROM ties WHERE photo_id IN {}", ids)
        self._loose_places |= self._column("SELECT place_id FROM photos WHERE id IN {}", ids)
        among(self.database, "DELETE FROM ties WHERE photo_id IN {}", ids)

    def _column(self, query: str, numbers: Collection[int]) -> set[int]:
        return {value for (value,) in among(self.database, query, numbers) if value is not None}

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

    def extend_vocabulary(self, feature: StoredFeature, more: Bundle) -> StoredFeature:
        """The feature with more arrays in its vocabulary."""
        vocabulary = {**feature.vocabulary, **more}
        row = (write_bundle(self.folder, vocabulary), " ".join(vocabulary), feature.id)
        self.database.execute("UPDATE features SET vocabulary = ?, arrays = ? WHERE id = ?", row)
        return replace(feature, vocabulary=vocabulary)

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
        if self._loose_ties:
            self._store_places()
        self.database.commit()
        self._loose_ties, self._loose_places = set(), set()
        self.sweep()

    def sweep(self) -> None:
        """Delete the bundles that the catalogue does not name."""
        rows = self.database.execute(
            "SELECT bundle FROM segments UNION SELECT vocabulary FROM features "
            "UNION SELECT value FROM facts WHERE name = 'outline'"
        )
        delete_other_bundles(self.folder, {name for (name,) in rows})

    def _store_places(self) -> None:
        """Group anew what the changes may affect. A place takes its oldest photo's id."""
        outline, tied = read_outline(self), self._tied_photos()
        places = self._column("SELECT place_id FROM photos WHERE id IN {}", tied)
        places |= self._loose_places
        among(self.database, "DELETE FROM places WHERE id IN {}", places)
        # In path order, so that the places do not depend on the order of indexing.
        photos = sorted((e.photo for e in self.entries.read(tied)), key=lambda p: str(p.path))
        for place in group_places(photos):
            ids = [self.entries.ids[str(photo.path)] for photo in place.photos]
            position = (getattr(place.position, column) for column in POSITION_COLUMNS)
            row = (min(ids), os.fsencode(place.name), place.sequence, *position)
            self.database.execute(f"INSERT INTO places VALUES (?{', ?' * (len(row) - 1)})", row)
            self.database.executemany(
                "UPDATE photos SET place_id = ?1 WHERE id = ?2 AND place_id IS NOT ?1",
                [(row[0], id_) for id_ in ids],
            )
            places.add(min(ids))
        columns = vars(outline.updated(self.database, places))
        self.set_fact("outline", write_bundle(self.folder, columns))

    def _tied_photos(self) -> set[int]:
        """The photos that some chain of ties joins to a change."""
        photos: set[int] = set()
        seen, keys = set(self._loose_ties), self._loose_ties
        while keys:
            found = self._column("SELECT photo_id FROM ties WHERE tie IN {}", keys) - photos
            keys = self._column("SELECT tie FROM ties WHERE photo_id IN {}", found) - seen
            photos |= found
            seen |= keys
        return photos
