"""Finding photos on disk: by walking a folder, or from the name that a table gives."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from geo.imagery.photo import Skipped

TABLE_NAME = "photos.csv"
TABLE_NAMES = (TABLE_NAME, "photos.geojson")
PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif", ".hif", ".avif"}
    | {".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm"}
)
_RAW_SUFFIXES = frozenset({".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"})
_SIDECAR_SUFFIXES = frozenset({".gpx", ".csv", ".tsv", ".geojson"})
_LITTER = frozenset({"__macosx", "@eadir", "$recycle.bin", "system volume information"})


@dataclass
class Listing:
    """What lies under a folder. `sidecars` are tracks, and tables not called `photos.csv`."""

    photos: list[Path] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)
    sidecars: list[Path] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def list_folder(root: Path) -> Listing:
    """Walk a folder in name order. Hidden files are ignored and a linked folder is seen once."""
    listing = Listing()
    seen = set()
    folders = [root]
    links: list[Path] = []  # Walked last, so that a folder is known by its real name if it can be.
    while folders or links:
        folder = (folders or links).pop()
        real = os.path.realpath(folder)
        if real in seen or (folder != root and root.is_relative_to(real)):
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as found:
                entries = sorted(found, key=lambda entry: entry.name)
        except OSError as error:
            listing.skipped.append(Skipped(folder, f"cannot be read: {error.strerror}"))
            continue
        children: list[Path] = []
        for entry in entries:
            name = entry.name.lower()
            suffix = name[name.rfind(".") :]
            if name.startswith(".") or name in _LITTER:
                continue
            path = folder / entry.name
            if entry.is_symlink() and not os.path.exists(path):  # noqa: PTH110 (never raises)
                if suffix in PHOTO_SUFFIXES:
                    listing.skipped.append(Skipped(path, "a link to a file that is gone"))
            elif entry.is_dir():
                (links if entry.is_symlink() else children).append(path)
            elif suffix in PHOTO_SUFFIXES and entry.is_file():
                listing.photos.append(path)
            elif name in TABLE_NAMES and entry.is_file():
                listing.tables.append(path)
            elif suffix in _SIDECAR_SUFFIXES and entry.is_file():
                listing.sidecars.append(path)
            elif suffix in _RAW_SUFFIXES:
                listing.skipped.append(Skipped(path, "a camera raw file; export it as JPEG"))
        folders.extend(reversed(children))
    return listing


class LooseNames:
    """Finds the file meant by a name in another case, with no suffix or under a stale folder."""

    def __init__(self, root: Path, photos: Iterable[Path]) -> None:
        self._by_tail: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._by_whole: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in photos:
            *folders, name = _fold(path.parts[len(root.parts) :])
            for parts in ((*folders, name), (*folders, name.rpartition(".")[0])):
                self._by_whole[parts].append(path)
                for start in range(len(parts)):
                    self._by_tail[parts[start:]].append(path)

    def find(self, written: Path) -> list[Path]:
        """The files whose path ends with `written`, else the longest that it ends with."""
        parts = _fold(written.parts)
        if found := self._by_whole.get(parts) or self._by_tail.get(parts):
            return found
        tails = (parts[start:] for start in range(1, min(len(parts), 64)))
        return next((self._by_whole[tail] for tail in tails if tail in self._by_whole), [])


def _fold(parts: Iterable[str]) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFC", part).casefold() for part in parts)
