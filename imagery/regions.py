"""Regions with outlines: reading them from a file, and finding the one that holds a position."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from geo.imagery.errors import GeoError
from geo.imagery.photo import Position

MAX_FILE_BYTES = 1_000_000_000

_SUFFIXES = (".geojson", ".json", ".shp", ".zip", ".gpkg")
_ID_FIELDS = ("geoid", "fips", "gss_code", "code", "id")


@dataclass(frozen=True)
class Region:
    """`id` is the key, as names repeat. `outline` is a Shapely shape in longitude and latitude."""

    id: str
    name: str
    outline: Any


def read_regions(path: Path) -> list[Region]:
    """The polygons of a GeoJSON file, shapefile or GeoPackage, in any coordinate system.

    Features with the same id, or with no id and the same name, are one region.

    Raises:
        GeoError: naming the file and the cause.
    """
    import shapely

    crs, outlines, fields = _read_layer(path)
    areas = np.flatnonzero(shapely.area(shapely.envelope(outlines)) > 0)
    areas = areas[shapely.get_dimensions(outlines[areas]) == 2]
    if not len(areas):
        raise GeoError(f"{path} holds no polygons.")
    names, ids = _names_and_ids(fields, len(outlines))
    parts = defaultdict(list)
    for row, outline in zip(areas, _in_degrees(outlines[areas], crs, path), strict=True):
        parts[ids[row]].append((names[row], outline))
    return [
        Region(key, named[0][0], shapely.union_all([outline for _, outline in named]))
        for key, named in parts.items()
    ]


def regions_at(regions: Sequence[Region], positions: Sequence[Position]) -> list[int | None]:
    """The number of the region that holds each position. Of several, the smallest."""
    import shapely

    outlines = np.array([region.outline for region in regions], object)
    degrees = np.array([(p.lon, p.lat) for p in positions], float).reshape(-1, 2)
    # An outline may run on past longitude 180.
    points = shapely.points(np.concatenate([degrees + np.array([turn, 0]) for turn in (0, 360)]))
    hits = shapely.STRtree(points).query(outlines, predicate="intersects")
    hits = hits[:, np.argsort(-shapely.area(outlines[hits[0]]), kind="stable")]
    found = {point % len(positions): region for region, point in hits.T.tolist()}
    return [found.get(index) for index in range(len(positions))]


def repaired(outlines: Any) -> Any:
    """Valid polygons for an array of outlines that may cross themselves or have collapsed rings."""
    import shapely

    return shapely.make_valid(outlines, method="structure", keep_collapsed=False)


def _read_layer(path: Path) -> tuple[str | None, Any, dict[str, list[Any]]]:
    """The coordinate system, shapes and fields of the file's one layer of polygons."""
    import pyogrio
    import shapely

    if not path.is_file():
        raise GeoError(f"{path}: no such file")
    if path.suffix.lower() not in _SUFFIXES:
        raise GeoError(f"{path}: regions are read from {', '.join(_SUFFIXES)} files.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise GeoError(f"{path} is larger than {MAX_FILE_BYTES // 10**9} GB. Simplify it first.")
    try:
        with warnings.catch_warnings(action="ignore"):
            layers = [
                name
                for name, kind in pyogrio.list_layers(path.resolve())
                if kind and not any(other in kind for other in ("Point", "Line"))
            ]
            if len(layers) != 1:
                found = f"several layers: {', '.join(layers)}" if layers else "no polygons"
                raise GeoError(f"{path} holds {found}. It needs one layer of polygons.")
            meta, _, shapes, columns = pyogrio.raw.read(path.resolve(), layers[0], force_2d=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise GeoError(f"Cannot read regions from {path}: {error}") from error
    fields = {n.lower(): values.tolist() for n, values in zip(meta["fields"], columns, strict=True)}
    return meta["crs"], shapely.from_wkb(shapes, on_invalid="fix"), fields


def _in_degrees(outlines: Any, crs: str | None, path: Path) -> Any:
    import pyproj
    import shapely

    if crs:
        try:
            convert = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
        except pyproj.exceptions.ProjError as error:
            raise GeoError(f"{path}: its coordinate system is unknown: {error}") from error
        outlines = shapely.transform(outlines, lambda xy: np.column_stack(convert(*xy.T)))
    if not (np.abs(shapely.get_coordinates(outlines)) <= (360, 90.001)).all():
        raise GeoError(
            f"{path} is not in longitudes and latitudes, and names no other coordinate system. "
            "A shapefile needs its .prj file beside it."
        )
    return repaired(outlines)


def _names_and_ids(fields: Mapping[str, list[Any]], count: int) -> tuple[list[str], list[str]]:
    """Names come from the name-like field that tells most features apart, else from any text."""
    columns = {
        field: ["" if v is None or v != v else str(v).strip() for v in values]
        for field, values in fields.items()
    }
    texts = [field for field, values in fields.items() if any(isinstance(v, str) for v in values)]
    named = [f for f in texts if "nam" in f or "nom" in f or f.endswith("nm")] or texts
    best = max(named, key=lambda field: (field == "name", len(set(columns[field]))), default=None)
    ids = next((columns[field] for field in _ID_FIELDS if all(columns.get(field, [""]))), None)
    names = [
        (columns[best][row] if best else "") or (ids[row] if ids else f"region {row + 1}")
        for row in range(count)
    ]
    return names, ids or names
