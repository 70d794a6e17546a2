"""A search's matches as files for a GIS or a spreadsheet."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geo.api.paths import PathLike
from geo.imagery.errors import GeoError
from geo.imagery.files import TABLE_NAMES
from geo.report.destination import checked_file

if TYPE_CHECKING:
    from geo.api.searching import SearchResult

_COLLECTION = {"type": "FeatureCollection", "name": "geo search"}


def checked_exports(
    geojson: PathLike | None, csv: PathLike | None
) -> dict[Path, Callable[[SearchResult, Path], None]]:
    """The files that were asked for, each with its writer. Only an earlier export is replaced."""
    writers: dict[Path, Callable[[SearchResult, Path], None]] = {}
    for given, suffixes, opening, write in (
        (geojson, (".geojson", ".json"), json.dumps(_COLLECTION)[:-1], _write_geojson),
        (csv, (".csv",), "query,rank,located,confidence,", _write_csv),
    ):
        if given is None:
            continue
        if Path(given).name.lower() in TABLE_NAMES:
            raise GeoError(f"{given} would be read as a list of photos. Choose another name.")
        writers[checked_file(given, suffixes, opening)] = write
    return writers


def _write_geojson(found: SearchResult, path: Path) -> None:
    """A feature for each match. One that is not on the globe has no geometry."""
    features = [
        {
            "type": "Feature",
            "geometry": None
            if row["lat"] is None
            else {"type": "Point", "coordinates": [row["lon"], row["lat"]]},
            "properties": row,
        }
        for row in _records(found)
    ]
    text = json.dumps({**_COLLECTION, "features": features}, allow_nan=False)
    path.write_text(text + "\n")


def _write_csv(found: SearchResult, path: Path) -> None:
    from geo.report.tables import write_csv

    write_csv(path, _records(found))


def _records(found: SearchResult) -> list[dict[str, Any]]:
    """Only a query's first match is `located` or has a `confidence`."""
    return [
        {
            "query": str(result.query[0].parent if result.query[1:] else result.query[0]),
            "rank": rank,
            "located": result.located and rank == 1,
            "confidence": result.confidence if rank == 1 else None,
            **{name: value for name, value in vars(match).items() if name != "images"},
            "method": found.method,
            "synthetic": found.synthetic,
        }
        for result in found.results
        for rank, match in enumerate(result.matches, 1)
    ]
