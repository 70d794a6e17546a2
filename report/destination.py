"""Checks of the files to write and the tile server, made before any long work. Light to import."""

import os
import re
from pathlib import Path

from geo.imagery.errors import GeoError, UsageError

_TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"


def tile_server() -> tuple[str, str]:
    """The pattern of the street tiles' addresses, from `GEO_TILES` if that is set; its origin."""
    pattern = os.environ.get("GEO_TILES") or _TILES
    server = re.match(r"https?://[A-Za-z0-9.-]+(:\d+)?(?=/)", pattern)
    if not server or not all(part in pattern for part in ("{z}", "{x}", "{y}")):
        raise UsageError(f"GEO_TILES must be an address like {_TILES}")
    return pattern, server[0]


def checked_page(given: str | os.PathLike[str]) -> Path:
    """The path of a page. Only an HTML file is ever replaced, so never a photo."""
    tile_server()
    return checked_file(given, (".html", ".htm"))


def checked_file(
    given: str | os.PathLike[str], suffixes: tuple[str, ...], opening: str = ""
) -> Path:
    """The path of a file to write. One that is there is replaced only if it has this `opening`."""
    path = Path(given).expanduser()
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path}: the name of this file must end in {' or '.join(suffixes)}.")
    if path.exists():
        if not path.is_file():
            raise GeoError(f"{path} is not a file. Choose another name.")
        with path.open("rb") as file:
            if file.read(len(opening)) not in (opening.encode(), b""):
                raise GeoError(f"{path} exists, and is no earlier export. Choose another name.")
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise GeoError(f"Cannot write {path}: {folder} is not a folder that you can write in.")
    return path
