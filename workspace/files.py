"""Files beside the catalogue: writing one whole, and the cache of what can be computed again."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Have `write` fill a draft, then put it in place: a kill leaves the old file or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        write(draft)
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    """Write plain containers as JSON, whole."""
    write_whole(path, lambda draft: draft.write_text(json.dumps(value, indent=1) + "\n"))


def write_arrays(path: Path, **arrays: Any) -> None:
    """Write a `.npz` file, whole."""
    write_whole(path, lambda draft: np.savez(draft, **arrays))


def cached_arrays(path: Path, compute: Callable[[], Mapping[str, Any]]) -> dict[str, NDArray[Any]]:
    """The arrays in a `.npz` file, which `compute` makes first if it is not there."""
    if not path.exists():
        write_arrays(path, **compute())
    with np.load(path) as saved:
        return dict(saved)


def digest(*parts: object) -> str:
    """A short name for values whose `repr` is the same in every run."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def cache_of(workspace: Path) -> Path:
    """The folder of what training and the bench computed from the photos. It may be deleted."""
    return workspace / "cache"


def clear_cache(workspace: Path) -> None:
    """Delete the cache, so that nothing of a removed photo stays in it."""
    shutil.rmtree(cache_of(workspace), ignore_errors=True)
