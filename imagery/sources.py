"""From folders, tables and single files to photos with positions."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from geo.imagery.errors import GeoError, NoPositionError, PhotoError, UsageError
from geo.imagery.files import PHOTO_SUFFIXES, TABLE_NAMES, LooseNames, list_folder
from geo.imagery.geojson import GEOJSON_SUFFIXES
from geo.imagery.layouts import osv5m_images, osv5m_tables, query_folders
from geo.imagery.metadata import read_metadata
from geo.imagery.names import headings_after_coordinates, named_headings, read_name
from geo.imagery.photo import Photo, Skipped
from geo.imagery.table import Entry, read_table
from geo.imagery.tracks import Geotagger, read_gpx

NO_POSITION = (
    "no position: give it a row in a photos.csv with the columns image,lat,lon "
    "(or image,frame), EXIF GPS, a track with --gpx, or a name like 39.74,-104.99_N.jpg or "
    "@east@north@.jpg"
)
QUERIES = "a data set's queries: to index them all the same, give this folder as a source"
_TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".txt", ".psv"}) | GEOJSON_SUFFIXES
_SHEET_SUFFIXES = frozenset({".xlsx", ".xls", ".ods", ".numbers"})
_FIELDS = [field.name for field in fields(Photo)]


@dataclass(frozen=True)
class Scan:
    """The photos that were found, ordered by folder and name, and the files that were left out.

    `origins` says for each photo what gave its position, such as `EXIF`.
    """

    photos: list[Photo]
    skipped: list[Skipped]
    origins: dict[Path, str] = field(default_factory=dict)


def scan(
    sources: Sequence[Path], gpx: Sequence[Path] = (), clock_offset_s: float | None = None
) -> Scan:
    """Find the photos in folders, tables and single files. Each has a position, or is skipped.

    A data set's queries are left out, unless their folder is itself a source. Photos with no
    position of their own are looked up by time on the `gpx` tracks or, if only `clock_offset_s`
    (the camera's clock minus UTC) is given, on the tracks that lie in the folders.

    No pixel is decoded, and a photo whose position a table gives is not opened, so a damaged
    file may come to light only when it is loaded.

    Raises:
        GeoError: a source does not exist, or a table is malformed.
    """
    finder = _Finder(with_queries=False)
    gpx = [*gpx, *filter(_is_track, sources)]
    for source in sources:
        if source not in gpx:
            finder.add(source)
    if clock_offset_s is not None and not gpx:
        gpx = list(filter(_is_track, finder.sidecars))
        if not gpx:
            raise UsageError("A clock offset needs a track. Give one with --gpx FILE.")
    if gpx:
        tracks = [track for path in gpx for track in read_gpx(path)]
        finder.geotagger = Geotagger(tracks, clock_offset_s)
    found = finder.finish()
    general = NO_POSITION + _hint([path for path in finder.sidecars if path not in finder.tables])
    unplaced = [
        Skipped(photo.path, finder.unplaced.get(photo.path, general))
        for photo in found.photos
        if photo.position is None
    ]
    placed = [photo for photo in found.photos if photo.position is not None]
    return Scan(placed, found.skipped + unplaced, found.origins)


def find_photos(sources: Sequence[Path]) -> Scan:
    """Like `scan`, but keep queries and the photos that have no position."""
    finder = _Finder(with_queries=True)
    for source in sources:
        finder.add(source)
    return finder.finish()


def is_table(path: Path) -> bool:
    """Whether a source is a table, and neither a photo nor a folder."""
    return path.suffix.lower() in _TABLE_SUFFIXES and path.is_file()


def _is_track(path: Path) -> bool:
    return path.suffix.lower() == ".gpx"


def _hint(unused: Sequence[Path]) -> str:
    """Point to a file that may hold the missing positions, but is not read unasked."""
    if track := next(filter(_is_track, unused), None):
        return f". To use {track.name}, add --clock-offset: the camera's lead on UTC, like +02:00"
    return f". If {unused[0].name} has the positions, give it as a source" if unused else ""


class _Finder:
    """Gathers which files are wanted and what tables say of them, then joins the two."""

    def __init__(self, with_queries: bool) -> None:
        self.with_queries = with_queries
        self.geotagger: Geotagger | None = None
        self.sidecars: list[Path] = []
        self.queries: set[Path] = set()
        self.origins: dict[Path, str] = {}
        self.unplaced: dict[Path, str] = {}
        self.wanted: set[Path] = set()
        self.skipped: dict[Path, Skipped] = {}
        self.tables: dict[Path, Scan] = {}
        self.named_tables: list[Path] = []
        self.siblings: dict[Path, list[str]] = {}

    def add(self, source: Path) -> None:
        if not os.path.exists(source):  # noqa: PTH110 (never raises)
            raise GeoError(f"{source}: no such file or folder")
        if source.is_dir():
            self.add_folder(source.resolve())
            return
        path = source.parent.resolve() / source.name
        if is_table(path):
            self.named_tables.append(path)
            self.want(self.table(path))
        elif path.suffix.lower() in _SHEET_SUFFIXES:
            raise GeoError(f"{source}: a spreadsheet; save it as CSV")
        elif path.is_file():
            self.wanted.add(path)
            if path.parent not in self.siblings:
                for name in self.names_in(path.parent):
                    if name.lower() in TABLE_NAMES:
                        self.table(path.parent / name)
                # A lone query is not worth reading millions of rows for.
                for table in () if self.with_queries else osv5m_tables(path.parents):
                    self.table(table)
        else:
            raise GeoError(f"{source}: not a photo, a table or a folder")

    def add_folder(self, root: Path) -> None:
        listing = list_folder(root)
        holders = {str(photo).rpartition(os.sep)[0] for photo in listing.photos}
        folders = {above for holder in holders for above in Path(holder, "_").parents}
        queries = [] if self.with_queries else query_folders(folders)
        self.queries.update(queries)
        inside = tuple(f"{folder}{os.sep}" for folder in queries)

        def wanted(path: Path) -> bool:
            return not str(path).startswith(inside)

        parts = [Scan([Photo(path) for path in listing.photos], listing.skipped)]
        parts += map(self.table, filter(wanted, listing.tables))
        for part in parts:
            self.wanted.update(filter(wanted, (photo.path for photo in part.photos)))
            self.skip(file for file in part.skipped if wanted(file.path))
        for table in osv5m_tables(folders.difference(queries)):
            self.table(table)
        self.sidecars += filter(wanted, listing.sidecars)

    def table(self, path: Path) -> Scan:
        if path not in self.tables:
            images = osv5m_images(path)
            self.tables[path] = (
                _read_osv5m(path, images) if images else _locate(path, read_table(path))
            )
        return self.tables[path]

    def want(self, table: Scan) -> None:
        self.wanted.update(photo.path for photo in table.photos)
        self.skip(table.skipped)

    def skip(self, files: Iterable[Skipped]) -> None:
        for file in files:
            self.skipped.setdefault(file.path, file)

    def names_in(self, folder: Path) -> list[str]:
        if folder not in self.siblings:
            try:
                names = os.listdir(folder)  # noqa: PTH208 (only names are wanted)
            except OSError:
                names = []
            self.siblings[folder] = sorted(name for name in names if not name.startswith("."))
        return self.siblings[folder]

    def finish(self) -> Scan:
        # A table named as a source outranks a photos.csv, and a deeper one outranks one above.
        tables = sorted(self.tables, key=lambda t: (t in self.named_tables, len(t.parts), t))
        listed = {photo.path: photo for table in tables for photo in self.tables[table].photos}
        for table in tables:
            self.origins.update(
                dict.fromkeys((photo.path for photo in self.tables[table].photos), table.name)
            )
        for folder in self.queries:
            inside = f"{folder}{os.sep}"
            if not any(str(path).startswith(inside) for path in self.wanted):
                self.skip([Skipped(folder, QUERIES)])
        folders = defaultdict(list)
        for path in _distinct(self.wanted, listed):
            folders[str(path).rpartition(os.sep)[0]].append(listed.get(path) or Photo(path))
        photos = []
        for key in sorted(folders):
            photos += self.describe(sorted(folders[key], key=lambda photo: str(photo.path)))
        for photo in photos if self.skipped else ():
            self.skipped.pop(photo.path, None)
        return Scan(photos, [self.skipped[path] for path in sorted(self.skipped)], self.origins)

    def describe(self, photos: list[Photo]) -> list[Photo]:
        """Fill in what tables left open about the photos of one folder."""
        folder = photos[0].path.parent
        names = [n for n in self.names_in(folder) if n[n.rfind(".") :].lower() in PHOTO_SUFFIXES]
        named = named_headings([name.rpartition(".")[0] for name in names])
        headings = dict(zip(names, named, strict=True)) if named else {}
        suffixed = {} if named else headings_after_coordinates(names)
        described = []
        for photo in photos:
            if headings and photo.path.name in headings:
                name = folder.name if len(headings) > 1 else None
                photo = _fill(photo, Photo(photo.path, None, headings[photo.path.name], place=name))
            elif photo.heading_deg is None and photo.path.name in suffixed:
                photo = replace(photo, heading_deg=suffixed[photo.path.name])
            try:
                described.append(photo if photo.position else self.place(photo))
            except PhotoError as error:
                self.skipped[photo.path] = Skipped(photo.path, str(error))
        # The views of a place stand where any one of them does.
        known = {p.place: p.position for p in described if p.place and p.position}
        return [
            replace(p, position=known[p.place]) if not p.position and p.place in known else p
            for p in described
        ]

    def place(self, photo: Photo) -> Photo:
        """Look for the position that no table gave: in EXIF, in the name, then on the tracks."""
        photo, origin = _fill(photo, read_metadata(photo.path)), "EXIF"
        try:
            origin = origin if photo.position else "names"
            photo = _fill(photo, read_name(photo.path))
            if photo.position is None and self.geotagger:
                photo, origin = self.geotagger.locate(photo), "GPX"
        except NoPositionError as error:
            self.unplaced[photo.path] = f"no position: {error}"
        self.origins[photo.path] = origin if photo.position else "other views"
        return photo


def _fill(photo: Photo, other: Photo) -> Photo:
    """`photo`, with its gaps filled from `other`."""
    return Photo(
        *(getattr(other if getattr(photo, name) is None else photo, name) for name in _FIELDS)
    )


def _distinct(paths: Iterable[Path], listed: dict[Path, Photo]) -> Iterable[Path]:
    """One name for each file: one that a table or its own @-fields describe, else the real one."""
    real_folders: dict[str, str] = {}
    best: dict[str, tuple[bool, bool, str, Path]] = {}
    for path in paths:
        text = str(path)
        folder, _, name = text.rpartition(os.sep)
        if folder not in real_folders:
            real_folders[folder] = os.path.realpath(folder + os.sep).rstrip(os.sep) + os.sep
        linked = os.path.islink(text)  # noqa: PTH114 (twice as fast)
        real = os.path.realpath(text) if linked else real_folders[folder] + name
        choice = (path not in listed and name[0] != "@", real != text, text, path)
        best[real] = min(best.get(real, choice), choice)
    return (choice[-1] for choice in best.values())


def _read_osv5m(table: Path, images: Path) -> Scan:
    """The rows whose photos are on disk. Few people unpack all five million."""
    files = {path.stem: path for path in list_folder(images).photos}
    entries = read_table(table, images=files)
    return _locate(
        table, [Entry(row, replace(photo, path=files[row.text("image")])) for row, photo in entries]
    )


def _locate(table: Path, entries: Sequence[Entry]) -> Scan:
    """Find each row's file, relative to the table's folder."""
    root = table.parent
    paths = [root / entry.photo.path for entry in entries]
    paths = [Path(os.path.normpath(p)) if ".." in p.parts else p for p in paths]
    missing = [index for index, path in enumerate(paths) if not os.path.isfile(path)]  # noqa: PTH113
    skipped = {}
    if missing:
        # A file that one row names exactly is never given to another that it resembles.
        taken = set(paths)
        loose = LooseNames(root, (p for p in list_folder(root).photos if p not in taken))
        guesses = {
            written: loose.find(written) for written in (entries[i].photo.path for i in missing)
        }
        claims = Counter(found[0] for found in guesses.values() if len(found) == 1)
        for index in missing:
            found = guesses[entries[index].photo.path]
            if len(found) == 1 and claims[found[0]] == 1:
                paths[index] = found[0]
            else:
                cause = "its name is ambiguous; give its folder" if found else "no such file"
                reason = f"{cause} ({table.name}, {entries[index].row.label})"
                skipped[index] = Skipped(paths[index], reason)
    photos: dict[Path, Entry] = {}
    for index, (row, photo) in enumerate(entries):
        if index not in skipped:
            photo = Photo(paths[index], *(getattr(photo, name) for name in _FIELDS[1:]))
            first = photos.setdefault(photo.path, Entry(row, photo))
            if first.row is not row and first.photo != photo:
                raise row.error("image", f"is also on {first.row.label}, with other values")
    return Scan([entry.photo for entry in photos.values()], list(skipped.values()))
