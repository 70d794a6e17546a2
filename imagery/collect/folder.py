"""The folder that a collector fills: `photos.csv`, and the files under `images/`.

A file is written under a hidden name, then its row is appended, and then it gets its real name.
After a kill at any moment, every photo is therefore whole and has its credit.
"""

import csv
import io
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from geo.imagery.collect.service import Offer
from geo.imagery.delimited import read_text
from geo.imagery.errors import GeoError
from geo.imagery.files import TABLE_NAME
from geo.imagery.photo import Photo
from geo.imagery.table import as_text_cell, read_table

HEADER = "image,lat,lon,heading,time,sequence,author,license,link"

_PART = ".geo-part"


class Collection:
    """The photos that a folder holds, and adding to them from many threads."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._table = folder / TABLE_NAME
        self._lock = threading.Lock()
        for part in folder.glob(f".*{_PART}"):
            part.unlink()
        self.photos: list[Photo] = self._recover() if self._table.exists() else []

    def add(self, name: str, data: bytes, offer: Offer) -> None:
        """Store a photo's file under `images/`, with its row."""
        part, path = self._stage(name, data), self.folder / "images" / name
        path.parent.mkdir(exist_ok=True)
        with self._lock:
            if not self._table.exists():
                self._write_table([HEADER])
            with self._table.open("ab") as file:
                file.write(_row(f"images/{name}", offer).encode())
            part.replace(path)

    def _recover(self) -> list[Photo]:
        """Drop the rows whose files never arrived, and read the rest."""
        text = read_text(self._table)
        header, *rows = text.replace("\r\n", "\n").split("\n")
        if header != HEADER:
            raise GeoError(
                f"{self._table} is not as `geo collect` writes it, and is left alone. "
                "Collect into another folder."
            )
        kept = [row for row in rows if row and not self._is_orphan(row)]
        if "\n".join([header, *kept, ""]) != text:
            self._write_table([header, *kept])
        return [entry.photo for entry in read_table(self._table)]

    def _is_orphan(self, row: str) -> bool:
        image = row.partition(",")[0]
        ours = image.startswith("images/") or "images/".startswith(row)
        return ours and not os.path.isfile(self.folder / image)  # noqa: PTH113 (never raises)

    def _write_table(self, lines: Sequence[str]) -> None:
        self._stage(TABLE_NAME, "\n".join([*lines, ""]).encode()).replace(self._table)

    def _stage(self, name: str, data: bytes) -> Path:
        part = self.folder / f".{name}{_PART}"
        with part.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        return part


@contextmanager
def open_collection(folder: Path) -> Iterator[Collection]:
    """Become the only collector in a folder, which is made if need be."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".collect.lock", timeout=0):
            yield Collection(folder)
    except Timeout:
        raise GeoError(f"Another geo is collecting into {folder}.") from None
    except OSError as error:
        raise GeoError(f"Cannot write to {folder}: {error.strerror or error}.") from error


def _row(image: str, offer: Offer) -> str:
    known_time = offer.time is not None and 0 < offer.time < 1e10
    texts = (offer.sequence or "", offer.author, offer.license, offer.link)
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(
        [
            image,
            f"{offer.position.lat:.7f}",
            f"{offer.position.lon:.7f}",
            "" if offer.heading_deg is None else f"{offer.heading_deg:.2f}",
            datetime.fromtimestamp(offer.time or 0, UTC).isoformat() if known_time else "",
            *map(as_text_cell, texts),
        ]
    )
    return line.getvalue()
