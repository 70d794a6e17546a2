"""The catalogued photos by path. A record is read when it is asked for, so size costs little."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from geo.imagery.photo import Photo
from geo.workspace.catalogue import PHOTO_COLUMNS, Catalogue, among


@dataclass(frozen=True, slots=True)
class Entry:
    """A catalogued photo, the `file_stamp` that it had, and the ids of its views."""

    id: int
    photo: Photo
    stamp: str
    views: tuple[int, ...]


class Entries(Mapping[Path, Entry]):
    """`ids` has each photo's id by the text of its path. `moved` lists those found elsewhere."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self.ids: dict[str, int] = {}
        self.moved: list[int] = []
        rows = catalogue.database.execute("SELECT id, path, relative_path FROM photos ORDER BY id")
        for id_, path, relative_path in rows:
            now = catalogue.locate(was := os.fsdecode(path), relative_path)
            self.ids[now] = id_
            if now != was:
                self.moved.append(id_)

    def read(self, ids: Collection[int]) -> list[Entry]:
        """The entries with these ids, oldest first. Much faster than asking for each."""
        query = (
            "SELECT id, stamp, (SELECT group_concat(id) FROM views WHERE photo_id = photos.id), "
            f"{', '.join(PHOTO_COLUMNS)} FROM photos WHERE id IN {{}} ORDER BY id"
        )
        to_photo = self._catalogue.to_photo
        return [
            Entry(id_, to_photo(row), stamp, tuple(sorted(map(int, views.split(",")))))
            for id_, stamp, views, *row in among(self._catalogue.database, query, ids)
        ]

    def of(self, paths: Collection[Path] | None = None) -> dict[Path, Entry]:
        """The entries of those `paths` that are catalogued, or of all photos."""
        known = self.ids if paths is None else self.ids.keys() & map(str, paths)
        return {entry.photo.path: entry for entry in self.read([self.ids[p] for p in known])}

    def __getitem__(self, path: Path) -> Entry:
        return self.read([self.ids[str(path)]])[0]

    def __contains__(self, path: object) -> bool:
        return str(path) in self.ids

    def __iter__(self) -> Iterator[Path]:
        return map(Path, self.ids)

    def __len__(self) -> int:
        return len(self.ids)
