"""From folders, tables and single files to photos with positions."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from geo.imagery.errors import GeoError, PhotoError
from geo.imagery.files import PHOTO_SUFFIXES, TABLE_NAME, LooseNames, list_folder
from geo.imagery.metadata import read_metadata
from geo.imagery.names import named_headings, read_at_name
from geo.imagery.photo import Photo, Skipped
from geo.imagery.table import Entry, read_table

NO_POSITION = (
    "no position: give it a row in a photos.csv with the columns image,lat,lon "
    "(or image,frame), EXIF GPS, or a name like @east@north@.jpg"
)
_TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".txt", ".psv"})
_SHEET_SUFFIXES = frozenset({".xlsx", ".xls", ".ods", ".numbers"})
_FIELDS = [field.name for field in fields(Photo)]


@dataclass(frozen=True)
class Scan:
    """The photos that were found, ordered by folder and name, and the files that were left out."""

    photos: list[Photo]
    skipped: list[Skipped]


def scan(sources: Sequence[Path]) -> Scan:
    """Find the photos in folders, tables and single files. Each has a position, or is skipped.

    No pixel is decoded, and a photo whose position a table gives is not opened, so a damaged
    file may come to light only when it is loaded.

    Raises:
        GeoError: a source does not exist, or a table is malformed.
    """
    found = find_photos(sources)
    unplaced = [Skipped(p.path, NO_POSITION) for p in found.photos if p.position is None]
    return Scan([p for p in found.photos if p.position is not None], found.skipped + unplaced)


def find_photos(sources: Sequence[Path]) -> Scan:
    """Like `scan`, but keep the photos that have no position."""
    finder = _Finder()
    for source in sources:
        finder.add(source)
    return finder.finish()


def is_table(path: Path) -> bool:
    """Whether a source is a table, and neither a photo nor a folder."""
    return path.suffix.lower() in _TABLE_SUFFIXES and path.is_file()


class _Finder:
    """Gathers which files are wanted and what tables say of them, then joins the two."""

    def __init__(self) -> None:
        self.wanted: set[Path] = set()
        self.skipped: dict[Path, Skipped] = {}
        self.tables: dict[Path, Scan] = {}
        self.named_tables: list[Path] = []
        self.siblings: dict[Path, list[str]] = {}

    def add(self, source: Path) -> None:
        if not os.path.exists(source):  # noqa: PTH110 (never raises)
            raise GeoError(f"{source}: no such file or folder")
        if source.is_dir():
            listing = list_folder(source.resolve())
            self.wanted.update(listing.photos)
            self.skip(listing.skipped)
            for table in listing.tables:
                self.want(self.table(table))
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
                    if name.lower() == TABLE_NAME:
                        self.table(path.parent / name)
        else:
            raise GeoError(f"{source}: not a photo, a table or a folder")

    def table(self, path: Path) -> Scan:
        if path not in self.tables:
            self.tables[path] = _locate(path, read_table(path))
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
        folders = defaultdict(list)
        for path in _distinct(self.wanted, listed):
            folders[str(path).rpartition(os.sep)[0]].append(listed.get(path) or Photo(path))
        photos = []
        for key in sorted(folders):
            photos += self.describe(sorted(folders[key], key=lambda photo: str(photo.path)))
        for photo in photos if self.skipped else ():
            self.skipped.pop(photo.path, None)
        return Scan(photos, [self.skipped[path] for path in sorted(self.skipped)])

    def describe(self, photos: list[Photo]) -> list[Photo]:
        """Fill in what tables left open about the photos of one folder."""
        folder = photos[0].path.parent
        names = [n for n in self.names_in(folder) if n[n.rfind(".") :].lower() in PHOTO_SUFFIXES]
        named = named_headings([name.rpartition(".")[0] for name in names])
        headings = dict(zip(names, named, strict=True)) if named else {}
        described = []
        for photo in photos:
            if headings and photo.path.name in headings:
                name = folder.name if len(headings) > 1 else None
                photo = _fill(photo, Photo(photo.path, None, headings[photo.path.name], place=name))
            try:
                if photo.position is None:
                    photo = _fill(_fill(photo, read_metadata(photo.path)), read_at_name(photo.path))
                described.append(photo)
            except PhotoError as error:
                self.skipped[photo.path] = Skipped(photo.path, str(error))
        # The views of a place stand where any one of them does.
        known = {p.place: p.position for p in described if p.place and p.position}
        return [
            replace(p, position=known[p.place]) if not p.position and p.place in known else p
            for p in described
        ]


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
                reason = f"{cause} ({table.name}, line {entries[index].row.line})"
                skipped[index] = Skipped(paths[index], reason)
    photos: dict[Path, Entry] = {}
    for index, (row, photo) in enumerate(entries):
        if index not in skipped:
            photo = Photo(paths[index], *(getattr(photo, name) for name in _FIELDS[1:]))
            first = photos.setdefault(photo.path, Entry(row, photo))
            if first.row is not row and first.photo != photo:
                raise row.error("image", f"is also on line {first.row.line}, with other values")
    return Scan([entry.photo for entry in photos.values()], list(skipped.values()))
