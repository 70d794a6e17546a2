"""How research data sets lay out their folders: OSV-5M's tables, and queries beside references."""

import re
from collections.abc import Iterable
from pathlib import Path

_QUERIES = re.compile(r"quer(?:y|ies)(?:[-_ ].*)?", re.IGNORECASE)
_OSV5M_PARTS = ("train", "test")
_OSV5M_HEADER = re.compile(rb"(?im)^(?=.*\bid\b)(?=.*\blatitude\b)(?=.*\blongitude\b)")


def osv5m_images(table: Path) -> Path | None:
    """The folder `images/train` of an OSV-5M `train.csv`, and likewise for `test.csv`."""
    folder = table.parent / "images" / table.stem
    if table.stem not in _OSV5M_PARTS or table.suffix != ".csv":
        return None
    try:
        with table.open("rb") as file:
            return folder if folder.is_dir() and _OSV5M_HEADER.search(file.read(4096)) else None
    except OSError:
        return None


def osv5m_tables(folders: Iterable[Path]) -> list[Path]:
    """The tables of those folders that are OSV-5M's `images/train` or `images/test`."""
    parts = (f for f in folders if f.name in _OSV5M_PARTS and f.parent.name == "images")
    tables = (folder.parent.parent / f"{folder.name}.csv" for folder in parts)
    return [table for table in tables if osv5m_images(table)]


def query_folders(folders: Iterable[Path]) -> list[Path]:
    """Those of the folders that hold a data set's queries, while another holds its references."""
    folders = set(folders)
    with_database = {folder.parent for folder in folders if folder.name.lower() == "database"}
    return sorted(
        folder
        for folder in folders
        if (folder.parent in with_database and _QUERIES.fullmatch(folder.name))
        or (
            folder.name == "test"
            and folder.with_name("train") in folders
            and osv5m_tables([folder])
        )
    )
