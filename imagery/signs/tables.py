"""GTSRB's tables: the official `GT-*.csv`, Kaggle's `Train.csv` and `Test.csv`, and class names."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from geo.imagery.delimited import Row, read_delimited
from geo.imagery.signs.records import USUAL_BOX

_CLASS = {"class_id": ("class", "label", "id")}
_GEOMETRY = ("width", "height", "roi_x1", "roi_y1", "roi_x2", "roi_y2")
_COLUMNS = {"path": ("filename", "file", "image"), **_CLASS, **dict.fromkeys(_GEOMETRY, ())}


@dataclass(frozen=True, slots=True)
class Annotation:
    """A row of a table. Only the file's name is kept: copies of GTSRB have stale folders."""

    file_name: str
    class_id: int
    box: tuple[float, float, float, float]


def read_annotations(path: Path) -> list[Annotation]:
    """The rows of a table of files, classes and, if it has them, boxes."""
    return [
        Annotation(_file_name(row), _class_id(row), _box(row))
        for row in read_delimited(path, _COLUMNS, required=("path", "class_id")).rows
    ]


def read_class_names(path: Path) -> dict[int, str]:
    """The names in a `signnames.csv`."""
    columns = {**_CLASS, "sign_name": ("name",)}
    names: dict[int, str] = {}
    for row in read_delimited(path, columns, required=columns).rows:
        if names.setdefault(_class_id(row), row.text("sign_name")) != row.text("sign_name"):
            raise row.error("class_id", "has another name in an earlier row")
    return {class_id: name for class_id, name in names.items() if name}


def _file_name(row: Row) -> str:
    if not (name := PureWindowsPath(row.text("path")).name):
        raise row.error("path", "names no file")
    return name


def _class_id(row: Row) -> int:
    class_id = row.integer("class_id")
    if class_id is None or class_id < 0:
        raise row.error("class_id", "is not a class number")
    return class_id


def _box(row: Row) -> tuple[float, float, float, float]:
    numbers = [number for column in _GEOMETRY if (number := row.number(column)) is not None]
    if len(numbers) < len(_GEOMETRY):
        return USUAL_BOX
    width, height, left, top, right, bottom = numbers
    if not 0 <= left < right <= width:
        raise row.error("roi_x2", "does not lie between Roi.X1 and the width")
    if not 0 <= top < bottom <= height:
        raise row.error("roi_y2", "does not lie between Roi.Y1 and the height")
    # The table names the last pixel inside the box.
    return left / width, top / height, min((right + 1) / width, 1), min((bottom + 1) / height, 1)
