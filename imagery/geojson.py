"""GeoJSON points, read as a table: one row for each feature, one column for each property."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from geo.imagery.delimited import Row, Table, match_columns, parse_decimal, read_text
from geo.imagery.errors import GeoError

GEOJSON_SUFFIXES = frozenset({".geojson", ".json"})

_ToDegrees = Callable[[float, float], tuple[float, float]]


def read_points(path: Path, columns: Mapping[str, Sequence[str]]) -> Table:
    """The wanted properties of each feature, with its point as `lat`, `lon` and `elevation`.

    Raises:
        GeoError: the file is not a collection of points.
    """
    try:
        # Numbers stay as written, so that a long id keeps its digits.
        document = json.loads(read_text(path), parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError) as error:
        raise GeoError(f"{path}: not valid JSON: {error}") from None
    match document:
        case {"features": list(features)}:
            pass
        case {"type": "Feature"}:
            features = [document]
        case _:
            raise GeoError(f"{path}: not GeoJSON; expected a FeatureCollection of points")
    to_degrees = _projection(path, document.get("crs"))
    table = Table(path, {"lat": "latitude", "lon": "longitude"}, [], unit="feature")
    matched: dict[tuple[str, ...], dict[str, int]] = {}
    for number, feature in enumerate(features, 1):
        if not isinstance(feature, dict) or not isinstance(feature.get("properties") or {}, dict):
            raise GeoError(f"{path}, feature {number}: not a GeoJSON feature")
        values = {"id": feature.get("id"), **(feature.get("properties") or {})}
        names = tuple(values)
        if names not in matched:
            matched[names] = match_columns(names, columns)
        cells = {}
        for column, index in matched[names].items():
            if isinstance(value := values[names[index]], str):
                table.headings.setdefault(column, names[index])
                cells[column] = value.strip().encode(errors="replace").decode()
        point = _point(feature.get("geometry"), to_degrees)
        if point is None:
            raise GeoError(f"{path}, feature {number}: its geometry is not a point")
        table.rows.append(Row(number, cells | point | _height(cells), table))
    if "image" not in table.headings:
        raise GeoError(f"{path}: no feature names its photo; add a property called image")
    return table


def _height(cells: Mapping[str, str]) -> dict[str, str]:
    """A property outranks the third coordinate, which editors often fill with 0."""
    return {"elevation": cells["elevation"]} if cells.get("elevation") else {}


def _point(geometry: Any, to_degrees: _ToDegrees | None) -> dict[str, str] | None:
    match geometry:
        case None | {"type": "Point", "coordinates": []}:
            return {}
        case {"type": "Point", "coordinates": [str(lon), str(lat), *rest]} | {
            "type": "MultiPoint",
            "coordinates": [[str(lon), str(lat), *rest]],
        }:
            x, y = parse_decimal(lon), parse_decimal(lat)
            if to_degrees and x is not None and y is not None:
                lon, lat = map(str, to_degrees(x, y))
            height = rest[0] if rest and isinstance(rest[0], str) else ""
            return {"lon": lon, "lat": lat, "elevation": height}
    return None


def _projection(path: Path, crs: Any) -> _ToDegrees | None:
    """Map editors still name a coordinate system, as GeoJSON of 2008 allowed."""
    match crs:
        case None:
            return None
        case {"properties": {"name": str(name)}}:
            from pyproj import Transformer
            from pyproj.exceptions import ProjError

            try:
                return Transformer.from_crs(name, "OGC:CRS84", always_xy=True).transform
            except ProjError, UnicodeError:
                pass
    raise GeoError(f"{path}: its coordinate system is unknown; export it in WGS 84")
