"""Bundles: named arrays in a folder that is written once and then only read or deleted."""

import math
import mmap
import os
import re
import shutil
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.imagery.errors import GeoError

Bundle = Mapping[str, NDArray[Any]]

_FOLDER = "arrays"
_UNTRACKED: dict[str, Any] = {"trackfd": False} if os.name == "posix" else {}
_NAME = re.compile(r"[0-9a-f]{32}")


def write_bundle(workspace: Path, bundle: Bundle) -> str:
    """Write the arrays through to the disk under a new name, and return it."""
    folder = workspace / _FOLDER / uuid.uuid4().hex
    folder.mkdir(parents=True)
    for key, array in bundle.items():
        with (folder / f"{key}.npy").open("wb") as file:
            contiguous = np.ascontiguousarray(array)
            header = np.lib.format.header_data_from_array_1_0(contiguous)
            np.lib.format.write_array_header_1_0(file, header)
            # Unlike np.save, a plain write says why it failed, such as a full disk.
            file.write(contiguous.reshape(-1).view(np.uint8).data)
            file.flush()
            os.fsync(file.fileno())
    _sync_names(folder)
    _sync_names(folder.parent)
    return folder.name


def read_bundle(workspace: Path, name: str, keys: Collection[str]) -> Bundle:
    """Map the arrays into memory. They stay readable even if a writer then deletes the files."""
    folder = workspace / _FOLDER / name
    try:
        return {key: map_array(folder / f"{key}.npy") for key in keys}
    except (FileNotFoundError, ValueError) as error:
        raise GeoError(
            f"The workspace is damaged: {folder} is incomplete. Restore it from a copy, or "
            "index the photos into a new workspace."
        ) from error


def map_array(path: Path) -> NDArray[Any]:
    """A `.npy` file mapped into memory. Unlike `np.load`, this keeps no file open."""
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, **_UNTRACKED)
        flat = np.frombuffer(pages, dtype, math.prod(shape), file.tell())
    return flat.reshape(shape, order="F" if fortran else "C")


def delete_other_bundles(workspace: Path, keep: Collection[str]) -> None:
    """Delete what was replaced, and what a killed writer left unfinished."""
    for folder in (workspace / _FOLDER).glob("*"):
        if folder.name not in keep and _NAME.fullmatch(folder.name):
            # Windows refuses while a reader has the files open; the next writer tries again.
            shutil.rmtree(folder, ignore_errors=True)


def _sync_names(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
