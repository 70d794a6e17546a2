"""A workspace as it was at one moment, for reading."""

import sqlite3
import weakref
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from geo.imagery.photo import Position
from geo.workspace.catalogue import (
    FILE_NAME,
    POSITION_COLUMNS,
    Catalogue,
    NoWorkspaceError,
    best_of_each,
    connect,
)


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
        self.catalogue_bytes = (folder / FILE_NAME).stat().st_size
        self.view_count = self.count("views")
        if not self.view_count:
            raise NoWorkspaceError(folder)

    def read_views(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
        """Each view's id, ascending, its place's id, and the way it faces in degrees or NaN."""
        rows = self.database.execute(
            "SELECT views.id, place_id, facing_deg FROM views "
            "JOIN photos ON photos.id = photo_id ORDER BY views.id"
        ).fetchall()
        table = np.array(rows, dtype=np.float64)
        return table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2]

    def read_paths(self) -> list[Path]:
        """Where each photo is."""
        rows = self.database.execute("SELECT path, relative_path FROM photos ORDER BY id")
        return [self._locate(*row) for row in rows]

    def read_positions(self) -> dict[int, Position]:
        """Each place's position by its id, ascending."""
        query = f"SELECT id, {', '.join(POSITION_COLUMNS)} FROM places ORDER BY id"
        return {row[0]: Position(*row[1:]) for row in self.database.execute(query)}
