"""A workspace as it was at one moment, for reading."""

import os
import sqlite3
import weakref
from pathlib import Path

from geo.imagery.photo import Position
from geo.workspace.catalogue import (
    FILE_NAME,
    POSITION_COLUMNS,
    Catalogue,
    NoWorkspaceError,
    best_of_each,
    connect,
)
from geo.workspace.outline import read_outline


class Snapshot(Catalogue):
    """The last committed state. It holds no lock, and no later writer changes what it shows."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, sqlite3.connect(":memory:", check_same_thread=False))
        weakref.finalize(self, self.database.close)
        with connect(folder) as stored:
            # While this read lasts no writer can commit, so no bundle that it names is deleted.
            stored.execute("BEGIN")
            self.features = best_of_each(Catalogue(folder, stored).read_features())
            stored.backup(self.database)
            self.outline = read_outline(self)
        self.catalogue_bytes = (folder / FILE_NAME).stat().st_size
        self.catalogue_bytes += sum(column.nbytes for column in vars(self.outline).values())
        self.view_count = len(self.outline.views)
        if not self.view_count:
            raise NoWorkspaceError(folder)

    def read_paths(self) -> list[Path]:
        """Where each photo is."""
        rows = self.database.execute("SELECT path, relative_path FROM photos ORDER BY id")
        return [Path(self.locate(os.fsdecode(was), relative)) for was, relative in rows]

    def read_positions(self) -> dict[int, Position]:
        """Each place's position by its id, ascending."""
        query = f"SELECT id, {', '.join(POSITION_COLUMNS)} FROM places ORDER BY id"
        return {row[0]: Position(*row[1:]) for row in self.database.execute(query)}
