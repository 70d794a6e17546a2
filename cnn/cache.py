"""Where files that can be made again are kept, shared by all of a user's workspaces."""

import hashlib
import os
from pathlib import Path

import platformdirs

from geo.imagery.errors import GeoError


def cache_folder(part: str) -> Path:
    """A subfolder of `GEO_CACHE`, else of the user's cache folder. It is made if need be."""
    root = os.environ.get("GEO_CACHE") or platformdirs.user_cache_dir("geo", appauthor=False)
    folder = Path(root).expanduser().resolve() / part
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(folder, error) from error
    return folder


def recall(key: str) -> str | None:
    """The note kept under `key`, if there is a whole one."""
    try:
        text = _note_path(key).read_text("utf-8")
    except OSError, UnicodeError:
        return None
    return text[:-1] if text.endswith("\n") else None


def remember(key: str, note: str) -> None:
    """Keep one line of text under `key`. Its closing newline shows that it was written whole."""
    path = _note_path(key)
    try:
        path.write_text(f"{note}\n", "utf-8")
    except OSError as error:
        raise _unwritable(path.parent, error) from error


def _note_path(key: str) -> Path:
    return cache_folder("notes") / hashlib.sha256(os.fsencode(key)).hexdigest()[:32]


def _unwritable(folder: Path, error: OSError) -> GeoError:
    return GeoError(
        f"Cannot write to the cache {folder}: {error.strerror}. Set GEO_CACHE to another folder."
    )
