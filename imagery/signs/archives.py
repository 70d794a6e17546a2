"""Unpacking zips, within limits and only into the folder meant for them."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from geo.imagery.errors import GeoError
from geo.imagery.progress import Progress

MAX_UNPACKED_BYTES = 8 * 2**30
MAX_UNPACKED_FILES = 1_000_000

# For the other methods, `zipfile` cannot stop at the size that an entry claims.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def unpack(archives: Sequence[Path], scratch: Path, progress: Progress) -> list[Path]:
    """Unpack each zip into a folder of its own name under `scratch`. The limits are on their sum.

    `zipfile` drops `..` and roots from names, and writes links as plain files.
    """
    size = files = 0
    for archive in archives:
        with _opened(archive) as zipped:
            entries = zipped.infolist()
        size, files = size + sum(entry.file_size for entry in entries), files + len(entries)
        if size > MAX_UNPACKED_BYTES or files > MAX_UNPACKED_FILES:
            raise GeoError(
                f"{archive}: past the limit of {MAX_UNPACKED_BYTES >> 30} GB and "
                f"{MAX_UNPACKED_FILES:,} files unpacked; unpack it yourself"
            )
        if any(entry.compress_type not in _METHODS for entry in entries):
            raise GeoError(f"{archive}: uses an unusual compression; unpack it yourself")
    for archive in archives:
        (scratch / archive.name).mkdir()
        with _opened(archive) as zipped:
            for done, entry in enumerate(zipped.infolist(), 1):
                zipped.extract(entry, scratch / archive.name)
                progress(f"Unpacking {archive.name}", done, len(zipped.infolist()))
    return [scratch / archive.name for archive in archives]


@contextmanager
def _opened(archive: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(archive) as zipped:
            yield zipped
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise GeoError(f"{archive}: not a whole, readable zip ({error})") from None
