"""What every search needs of the catalogue, kept as arrays so that opening takes no time."""

import sqlite3
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geo.imagery.photo import Position
from geo.imagery.spacing import Metres, to_points
from geo.workspace.catalogue import POSITION_COLUMNS, Catalogue, among


@dataclass(frozen=True)
class Outline:
    """Each view's id, its place's id and the way it faces or NaN; each place's id and point.

    Both kinds of ids ascend.
    """

    views: NDArray[np.int64]
    view_places: NDArray[np.int64]
    facing_deg: NDArray[np.float64]
    places: NDArray[np.int64]
    points_m: Metres

    def updated(self, database: sqlite3.Connection, places: Collection[int]) -> Outline:
        """The outline after these places were added, changed or removed."""
        new = _query(database, places)
        old_views = ~np.isin(self.view_places, list(places))
        old_places = ~np.isin(self.places, list(places))
        by_view = np.argsort(np.append(self.views[old_views], new.views), kind="stable")
        by_place = np.argsort(np.append(self.places[old_places], new.places), kind="stable")
        columns = {}
        for name, column in vars(self).items():
            of_places = name in ("places", "points_m")
            kept, order = (old_places, by_place) if of_places else (old_views, by_view)
            columns[name] = np.concatenate([column[kept], getattr(new, name)])[order]
        return Outline(**columns)


def read_outline(catalogue: Catalogue) -> Outline:
    """The stored outline. Where none is stored, it is worked out from the records."""
    if stored := catalogue.bundle("outline", Outline.__annotations__):
        return Outline(**stored)
    places = [place for (place,) in catalogue.database.execute("SELECT id FROM places")]
    return _query(catalogue.database, places)


def _query(database: sqlite3.Connection, places: Collection[int]) -> Outline:
    rows = among(
        database,
        "SELECT views.id, place_id, facing_deg FROM photos JOIN views ON photos.id = photo_id "
        "WHERE place_id IN {} ORDER BY views.id",
        places,
    )
    views = np.array(rows, np.float64).reshape(-1, 3)
    columns = ", ".join(POSITION_COLUMNS)
    rows = among(database, f"SELECT id, {columns} FROM places WHERE id IN {{}} ORDER BY id", places)
    return Outline(
        views=views[:, 0].astype(np.int64),
        view_places=views[:, 1].astype(np.int64),
        facing_deg=views[:, 2],
        places=np.array([row[0] for row in rows], np.int64),
        points_m=to_points([Position(*row[1:]) for row in rows]),
    )
