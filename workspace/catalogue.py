"""The catalogue: one SQLite file that says what a workspace holds (see docs/workspace.md)."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from geo.imagery.errors import GeoError
from geo.imagery.photo import Photo, Place, Position
from geo.workspace.bundles import Bundle, read_bundle

FORMAT_VERSION = 1
FILE_NAME = "catalogue.sqlite"

POSITION_COLUMNS = tuple(field.name for field in fields(Position))
DETAIL_COLUMNS = tuple(field.name for field in fields(Photo))[2:]
PHOTO_COLUMNS = ("path", "relative_path", *POSITION_COLUMNS, *DETAIL_COLUMNS)

# Paths and names are the file system's bytes, which need not be valid text.
SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
CREATE TABLE places (
    id INTEGER PRIMARY KEY, name BLOB NOT NULL, sequence TEXT,
    lat REAL, lon REAL, east_m REAL, north_m REAL, frame INTEGER
);
CREATE TABLE photos (
    id INTEGER PRIMARY KEY AUTOINCREMENT, place_id INTEGER, stamp TEXT NOT NULL,
    path BLOB NOT NULL, relative_path BLOB NOT NULL,
    lat REAL, lon REAL, east_m REAL, north_m REAL, frame INTEGER,
    heading_deg REAL, elevation_m REAL, time REAL,
    place BLOB, sequence TEXT, region TEXT, author TEXT, license TEXT, link TEXT
);
CREATE INDEX photos_by_place ON photos (place_id);
CREATE TABLE views (id INTEGER PRIMARY KEY, photo_id INTEGER NOT NULL, facing_deg REAL);
CREATE INDEX views_by_photo ON views (photo_id);
CREATE TABLE features (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, settings TEXT NOT NULL,
    fitted_photos INTEGER NOT NULL, vocabulary TEXT NOT NULL, arrays TEXT NOT NULL
);
CREATE TABLE segments (bundle TEXT PRIMARY KEY, feature_id INTEGER NOT NULL, arrays TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class StoredFeature:
    """One kind of vector: the settings and vocabulary that made it, and its segments by name.

    Every segment has an array `views`, the ids of the views that it holds. `fitted_photos` is
    the size of the set when the vocabulary was fitted.
    """

    id: int
    name: str
    settings: dict[str, Any]
    fitted_photos: int
    vocabulary: Bundle
    segments: dict[str, Bundle]

    @property
    def view_count(self) -> int:
        return sum(len(segment["views"]) for segment in self.segments.values())

    @property
    def bytes(self) -> int:
        bundles = (self.vocabulary, *self.segments.values())
        return sum(array.nbytes for bundle in bundles for array in bundle.values())


class NoWorkspaceError(GeoError):
    """Nothing has been indexed in the folder."""

    def __init__(self, folder: Path) -> None:
        super().__init__(
            f"No photos are indexed in {folder}. Run `geo index FOLDER` on geotagged photos, "
            "or try `geo demo`."
        )


@contextmanager
def connect(folder: Path, create: bool = False) -> Iterator[sqlite3.Connection]:
    """Open the catalogue and check its format. SQLite's failures come out as `GeoError`."""
    if not create and not (folder / FILE_NAME).is_file():
        raise NoWorkspaceError(folder)
    try:
        with closing(sqlite3.connect(folder / FILE_NAME, timeout=60)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise GeoError(
                    f"{folder} has format {version}, and this geo reads up to {FORMAT_VERSION}. "
                    "Upgrade geo."
                )
            if version == 0:
                if not create:
                    raise NoWorkspaceError(folder)
                database.executescript(SCHEMA)
            yield database
    except sqlite3.DatabaseError as error:
        raise GeoError(f"Cannot use {folder / FILE_NAME}: {error}.") from error


def among(database: sqlite3.Connection, query: str, numbers: Collection[int]) -> list[Any]:
    """The rows of a query whose `{}` stands for any number of integers."""
    query = query.format("(SELECT value FROM json_each(?))")
    return database.execute(query, (json.dumps(list(numbers)),)).fetchall()


class Catalogue:
    """Reads records from an open catalogue."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder = folder
        self.database = database
        self._root = f"{folder}/"

    @property
    def synthetic(self) -> bool:
        """Whether the photos are the demo's."""
        return bool(self.fact("synthetic"))

    def fact(self, name: str) -> Any:
        """A value that a writer noted, or None."""
        row = self.database.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return row and row[0]

    def bundle(self, fact: str, keys: Collection[str]) -> Bundle | None:
        """The arrays that a fact names, if it is there."""
        name = self.fact(fact)
        return read_bundle(self.folder, name, keys) if name else None

    def count(self, table: str) -> int:
        """The number of `places`, `photos` or `views`."""
        return int(self.database.execute(f"SELECT count(*) FROM {table}").fetchone()[0])

    def read_features(self) -> list[StoredFeature]:
        """Every stored feature, oldest first. Two share a name while one replaces the other."""
        features = []
        for id_, name, settings, fitted, vocabulary, keys in self.database.execute(
            "SELECT id, name, settings, fitted_photos, vocabulary, arrays FROM features ORDER BY id"
        ).fetchall():
            rows = self.database.execute(
                "SELECT bundle, arrays FROM segments WHERE feature_id = ? ORDER BY rowid", (id_,)
            )
            segments = {key: read_bundle(self.folder, key, arrays.split()) for key, arrays in rows}
            words = read_bundle(self.folder, vocabulary, keys.split())
            features.append(StoredFeature(id_, name, json.loads(settings), fitted, words, segments))
        return features

    def place(self, place_id: int) -> Place:
        """A place with its photos."""
        name, sequence, *position = self.database.execute(
            f"SELECT name, sequence, {', '.join(POSITION_COLUMNS)} FROM places WHERE id = ?",
            (place_id,),
        ).fetchone()
        rows = self.database.execute(
            f"SELECT {', '.join(PHOTO_COLUMNS)} FROM photos WHERE place_id = ? ORDER BY id",
            (place_id,),
        )
        photos = tuple(map(self.to_photo, rows))
        return Place(os.fsdecode(name), Position(*position), photos, sequence)

    def to_photo(self, row: Sequence[Any]) -> Photo:
        """A photo from its `PHOTO_COLUMNS`."""
        split = 2 + len(POSITION_COLUMNS)
        details = (os.fsdecode(v) if isinstance(v, bytes) else v for v in row[split:])
        path = Path(self.locate(os.fsdecode(row[0]), row[1]))
        return Photo(path, Position(*row[2:split]), *details)  # type: ignore[arg-type]

    def to_row(self, photo: Photo) -> tuple[object, ...]:
        """The `PHOTO_COLUMNS` of a photo."""
        same_drive = photo.path.drive == self.folder.drive
        relative = os.path.relpath(photo.path, self.folder) if same_drive else str(photo.path)
        details = {column: getattr(photo, column) for column in DETAIL_COLUMNS}
        details["place"] = photo.place and os.fsencode(photo.place)
        return (
            os.fsencode(photo.path),
            os.fsencode(relative.replace(os.sep, "/")),
            *(getattr(photo.position, column) for column in POSITION_COLUMNS),
            *details.values(),
        )

    def locate(self, was: str, relative_path: bytes) -> str:
        """Where a photo is now: beside the workspace if they moved together, else where it was."""
        beside = os.path.normpath(self._root + os.fsdecode(relative_path))
        return beside if beside == was or os.path.exists(beside) else was  # noqa: PTH110 (faster)


def best_of_each(features: Sequence[StoredFeature]) -> dict[str, StoredFeature]:
    """For each name, the feature that holds the most views, and of those the newest."""
    return {f.name: f for f in sorted(features, key=lambda f: (f.view_count, f.id))}
