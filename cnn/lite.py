"""Export a Keras model to LiteRT, and run the file without TensorFlow or Keras."""

import contextlib
import io
import os
import queue
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from geo.cnn.converter import run_converter
from geo.imagery.errors import GeoError

Precision = Literal["float32", "float16", "int8"]
"""How weights are stored. `float16` halves the file and computes in float32. `int8` also
multiplies in 8 bits, with the scale of each activation measured as the net runs."""

_console_lock = threading.RLock()


def export_lite(model: Any, path: Path, precision: Precision = "float32") -> None:
    """Write a built Keras model with one output to `path`, whole or not at all.

    Dimensions that the model leaves open, the batch among them, stay open in the file.
    """
    import keras

    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as scratch:
        draft = Path(scratch) / "model.tflite"
        if keras.backend.backend() == "tensorflow":
            _convert(model, draft, precision)
        else:
            model.save(draft.with_suffix(".keras"))
            run_converter(__name__, (draft, precision), f"export {path}")
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)


def _convert(model: Any, path: Path, precision: str) -> None:
    """Keras can do this only on TensorFlow."""
    import tensorflow as tf

    options: dict[str, Any] = {"target_spec": {"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS]}}
    if precision != "float32":
        options["optimizations"] = [tf.lite.Optimize.DEFAULT]
    if precision == "float16":
        options["target_spec"]["supported_types"] = [tf.float16]
    with native_log_hidden(), contextlib.redirect_stdout(io.StringIO()):
        model.export(path, format="litert", verbose=False, **options)


def load_net(path: Path) -> Any:
    """A Keras model that was saved by `geo`."""
    import keras

    import geo.cnn.dropout  # noqa: F401  # A saved net may name this layer.

    return keras.saving.load_model(path)


class LiteModel:
    """An exported model, which any number of Python threads may call at once.

    Each call borrows an idle interpreter or makes one, so `n` concurrent callers use `n` cores and
    `n` copies of the weights. `copies` limits those; further callers wait. `threads` is the number
    of cores that one call uses: raise it to answer a single query sooner.
    """

    def __init__(self, path: Path, threads: int = 1, copies: int | None = None) -> None:
        self.path = path
        self._threads = threads
        self._slots = threading.BoundedSemaphore(copies) if copies else contextlib.nullcontext()
        self._idle: queue.LifoQueue[Any] = queue.LifoQueue()
        # The runtime announces itself on standard error, once per process.
        with native_log_hidden():
            first = self._new_interpreter()
        self._inputs = sorted(first.get_input_details(), key=lambda details: details["name"])
        self._output_index = first.get_output_details()[0]["index"]
        self._idle.put(first)

    def __call__(self, *batches: NDArray[Any]) -> NDArray[np.float32]:
        """The output for one batch per input, several inputs being in the order of their names."""
        with self._slots:
            try:
                interpreter = self._idle.get_nowait()
            except queue.Empty:
                interpreter = self._new_interpreter()
            for details, batch in zip(self._inputs, batches, strict=True):
                interpreter.resize_tensor_input(details["index"], batch.shape, strict=True)
            interpreter.allocate_tensors()  # Free when no shape has changed.
            for details, batch in zip(self._inputs, batches, strict=True):
                interpreter.set_tensor(details["index"], batch.astype(details["dtype"], copy=False))
            interpreter.invoke()
            output: NDArray[np.float32] = interpreter.get_tensor(self._output_index)
            self._idle.put(interpreter)
        return output

    def _new_interpreter(self) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        try:
            # Without the latest features, int8 layers fall back on far slower kernels.
            interpreter = Interpreter(
                str(self.path),
                num_threads=self._threads,
                experimental_default_delegate_latest_features=True,
            )
        except ValueError as error:
            raise GeoError(f"{self.path} is missing or is not a whole LiteRT model.") from error
        interpreter.allocate_tensors()
        return interpreter


@contextlib.contextmanager
def native_log_hidden() -> Iterator[None]:
    """Drop warnings and what C++ code writes to standard error; LiteRT has no switch for that."""
    with _console_lock, warnings.catch_warnings(action="ignore"), open(os.devnull, "wb") as null:  # noqa: PTH123
        sys.stderr.flush()
        console = os.dup(2)
        os.dup2(null.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(console, 2)
            os.close(console)


if __name__ == "__main__":
    _convert(load_net(Path(sys.argv[1]).with_suffix(".keras")), Path(sys.argv[1]), sys.argv[2])
