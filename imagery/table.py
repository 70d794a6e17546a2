"""Tables of photos and their positions."""

import math
import re
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from geo.imagery.angles import compass_deg, from_utm, parse_degrees
from geo.imagery.delimited import Row, Table, read_delimited
from geo.imagery.errors import GeoError
from geo.imagery.geojson import GEOJSON_SUFFIXES, read_points
from geo.imagery.photo import Photo, Position
from geo.imagery.times import read_times

COLUMNS = {
    "image": (
        *("image_path", "file_path", "path", "file", "filename", "image_file", "image_name"),
        *("photo", "img", "picture", "source_file", "name", "image_id", "id"),
    ),
    "lat": ("latitude", "gps_latitude", "gps_lat", "lat_deg"),
    "lon": ("longitude", "lng", "long", "gps_longitude", "gps_lon", "lon_deg"),
    "easting": ("utm_east", "utm_easting", "east_m", "east"),
    "northing": ("utm_north", "utm_northing", "north_m", "north"),
    "zone": ("utm_zone", "zone_number", "utm_zone_number"),
    "band": ("zone_letter", "utm_zone_letter", "hemisphere"),
    "frame": ("frame_number", "frame_index"),
    "heading": (
        *("heading_deg", "azimuth", "bearing", "compass_angle", "compass", "gps_img_direction"),
        "direction",
    ),
    "place": ("place_id",),
    "sequence": ("sequence_id", "seq"),
    "elevation": ("elevation_m", "altitude", "alt", "ele"),
    "time": ("timestamp", "datetime", "captured_at", "date_time_original"),
    "date": (),
    "region": (),
    "unique_region": (),  # OSV-5M's, which tells apart the namesakes in two countries.
    "author": ("creator", "creator_username", "photographer"),
    "license": ("licence",),
    "link": (),
}
_PAIRS = (("lat", "lon"), ("easting", "northing"))
_METRES_PER_FOOT = 0.3048
_FORMULA = re.compile(r"'*[-+=@]")


class Entry(NamedTuple):
    """A row and its photo, whose path is as the row gives it: not yet looked for on disk."""

    row: Row
    photo: Photo


def read_table(path: Path, images: Container[str] | None = None) -> list[Entry]:
    """Read a table or GeoJSON file of photos, opening none. A row may leave its position empty.

    With `images`, only the rows of a table that name one of them are read.

    Raises:
        GeoError: naming the line, the column and the cause.
    """
    if path.suffix.lower() in GEOJSON_SUFFIXES:
        table = read_points(path, COLUMNS)
    else:
        table = read_delimited(
            path, COLUMNS, ["image"], None if images is None else ("image", images)
        )
    for first, second in _PAIRS:
        if (first in table.headings) != (second in table.headings):
            raise GeoError(f"{path}: needs both of the columns {first} and {second}, and has one")
    feet = any(unit in table.headings.get("elevation", "").lower() for unit in ("ft", "feet"))
    radians = "rad" in table.headings.get("heading", "").lower()
    entries = []
    for row, time in zip(table.rows, _times(table), strict=True):
        position = _position(row)
        if not row.text("image"):
            if position is None:
                continue
            raise row.error("image", "names no file, though the row has a position")
        elevation = row.number("elevation")
        photo = Photo(
            Path(row.text("image").replace("\\", "/")),
            position,
            heading_deg=_heading(row, radians),
            elevation_m=elevation * _METRES_PER_FOOT if feet and elevation else elevation,
            time=time,
            place=_text(row, "place"),
            sequence=_text(row, "sequence"),
            region=_text(row, "unique_region") or _text(row, "region"),
            author=_text(row, "author"),
            license=_text(row, "license"),
            link=_text(row, "link"),
        )
        entries.append(Entry(row, photo))
    return entries


def as_text_cell(text: str) -> str:
    """Text with an apostrophe before it if a spreadsheet would run it. `read_table` undoes it."""
    return f"'{text}" if _FORMULA.match(text) else text


def _text(row: Row, column: str) -> str | None:
    text = row.text(column)
    return (text.removeprefix("'") if _FORMULA.match(text) else text) or None


def _times(table: Table) -> list[float | None]:
    if "date" in table.headings:
        for row in table.rows:
            if row.is_blank("time"):
                row.cells["time"] = row.text("date")
            elif ":" in row.text("time")[:3] and not row.is_blank("date"):  # A time of day.
                row.cells["time"] = f"{row.text('date')} {row.text('time')}"
    return (
        read_times(table, "time")
        if {"time", "date"} & set(table.headings)
        else [None] * len(table.rows)
    )


def _position(row: Row) -> Position | None:
    frame = row.integer("frame")
    if not (row.is_blank("lat") and row.is_blank("lon")):
        return Position(*_lat_lon(row), frame=frame)
    east_m, north_m = row.number("easting"), row.number("northing")
    if east_m is None and north_m is None:
        return None if frame is None else Position(frame=frame)
    if east_m is None or north_m is None or max(abs(east_m), abs(north_m)) > 1e8:
        raise row.error("easting", f"and northing {row.text('northing')!r} are no position")
    if row.is_blank("zone"):
        return Position(east_m=east_m, north_m=north_m, frame=frame)
    band = row.text("band")
    if band.upper() == "S" and "hemi" in row.table.headings["band"].lower():
        band = "south"
    position = from_utm(east_m, north_m, row.text("zone") + band)
    if position is None:
        raise row.error("zone", "must be a UTM zone like 33U or 33 south that holds the position")
    return Position(position.lat, position.lon, frame=frame)


def _lat_lon(row: Row) -> tuple[float, float]:
    lat, lon = parse_degrees(row.text("lat"), "ns"), parse_degrees(row.text("lon"), "ew")
    if lat is None:
        raise row.error("lat", "is not a latitude; write degrees, like 51.5072")
    if lon is None:
        raise row.error("lon", "is not a longitude; write degrees, like -0.1276")
    if abs(lat) > 90:
        raise row.error("lat", "is outside -90 to 90; are latitude and longitude swapped?")
    if abs(lon) > 180:
        raise row.error("lon", "is outside -180 to 180; is it swapped with another column?")
    return lat, lon


def _heading(row: Row, radians: bool) -> float | None:
    if row.is_blank("heading"):
        return None
    value = parse_degrees(row.text("heading"))
    if value is None:
        value = compass_deg(row.text("heading"))
    elif radians:
        value = math.degrees(value)
    if value is None or abs(value) > 720:
        raise row.error("heading", "is not a heading; write degrees from north, or N, NE, E...")
    return value % 360
