"""Udacity's `train.p`, `valid.p` and `test.p`, read without running anything that they name.

Not even NumPy's classes are handed to the unpickler, since an array of objects can be forged from
raw bytes. Stand-ins collect the bytes, and only arrays of plain numbers are built from them.
"""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.imagery.errors import GeoError
from geo.imagery.signs.records import Sign

_MAX_SWELL = 100


def read_pickled_signs(path: Path) -> list[Sign]:
    """The signs in a pickled dict of `features`, (n, height, width, 3), and `labels`, (n,)."""
    try:
        with path.open("rb") as file:
            content = _ArrayUnpickler(file, encoding="latin1").load()
        # A list can hold itself, or one picture a billion times, in a few bytes.
        if _count([content["features"], content["labels"]], {}) > _MAX_SWELL * path.stat().st_size:
            raise _Refused("lists that repeat their contents far beyond the file's size")
        images, labels = _array(content["features"]), _array(content["labels"])
    except _Refused as refusal:
        raise GeoError(f"{path}: refused, since it holds more than arrays: {refusal}") from None
    except OSError:
        raise
    except Exception:  # A damaged pickle can raise nearly anything.
        raise GeoError(f"{path}: not a whole pickle of 'features' and 'labels'") from None
    if images.ndim != 4 or images.shape[3] != 3 or images.dtype != np.uint8 or not images.size:
        raise GeoError(
            f"{path}: 'features' must be 8-bit RGB pictures, not {images.dtype} {images.shape}"
        )
    if labels.shape != images.shape[:1] or labels.dtype.kind not in "iu" or labels.min() < 0:
        raise GeoError(f"{path}: 'labels' must be one class number for each picture")
    # The pickles' `coords` refer to the pictures before they were resized, so they are not used.
    return list(map(Sign, np.ascontiguousarray(images), labels.tolist(), strict=True))


class _Refused(Exception):
    pass


class _Dtype:
    def __init__(self, code: str, *flags: object) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biuf":
            raise _Refused(f"an array of {self.dtype}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    def __init__(self, *placeholders: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, is_fortran, data = state[-4:]
        self.values = _from_buffer(data, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(data: Any, dtype: _Dtype, shape: Any, order: Any) -> NDArray[Any]:
    raw = _latin1(data) if isinstance(data, str) else data
    return np.frombuffer(raw, dtype.dtype).reshape(shape, order=order)


def _scalar(dtype: _Dtype, data: Any) -> Any:
    return _from_buffer(data, dtype, (), "C").item()


def _latin1(text: str, encoding: object = None) -> bytes:
    """Old protocols store bytes as text."""
    return text.encode("latin1")


def _count(value: Any, seen: dict[int, int]) -> int:
    """The number of values that `_array` would visit."""
    if isinstance(value, list | tuple):
        if id(value) not in seen:
            seen[id(value)] = 1 + sum(_count(item, seen) for item in value)
        return seen[id(value)]
    return value.values.size + 1 if isinstance(value, _Array) else 1


def _array(value: Any) -> NDArray[Any]:
    if isinstance(value, list | tuple):
        return np.array([_array(item) for item in value])
    return np.asarray(value.values if isinstance(value, _Array) else value)


_STAND_INS: dict[str, Any] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": _latin1,
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        try:
            return _STAND_INS[f"{module.replace('numpy._core', 'numpy.core')}.{name}"]
        except KeyError:
            raise _Refused(f"{module}.{name}"[:80]) from None
