"""Which processor trains, and in what precision. Call `choose_device` before importing Keras."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

from geo.cnn.lite import native_log_hidden
from geo.imagery.errors import GeoError


@dataclass(frozen=True, slots=True)
class Device:
    """`precision` is a Keras dtype policy; `loaders` processes make batches, or 0 for a thread."""

    name: str
    precision: str = "float32"
    compiled: bool = False
    loaders: int = 0

    def __str__(self) -> str:
        return f"{self.name}, {self.precision}" + (", compiled with XLA" if self.compiled else "")


def choose_device() -> Device:
    """A GPU if Keras's backend sees one, else the CPU, in the fastest precision that it has."""
    if "tensorflow" not in sys.modules:
        # TensorFlow reads these once. It leaves oneDNN off on some CPUs, at half the speed.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    with native_log_hidden():
        import keras

        backend = keras.backend.backend()
        if backend not in _DEVICES:
            raise GeoError(f"Set KERAS_BACKEND to {' or '.join(_DEVICES)}, not {backend}.")
        return _DEVICES[backend]()


def _tensorflow_device() -> Device:
    import tensorflow as tf

    if gpus := tf.config.list_physical_devices("GPU"):
        details = tf.config.experimental.get_device_details(gpus[0])
        return gpu_device(details.get("device_name", ""), details.get("compute_capability", [0])[0])
    # Only oneDNN has fast bfloat16 kernels. XLA's convolutions are slower than either on a CPU.
    fast_bfloat16 = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1" and _cpu_has_bfloat16()
    return Device("CPU", "mixed_bfloat16" if fast_bfloat16 else "float32")


def _jax_device() -> Device:
    first = import_module("jax").devices()[0]
    if first.platform != "gpu":
        return Device(first.platform.upper(), compiled=True)
    major = getattr(first, "compute_capability", "").partition(".")[0]
    return replace(
        gpu_device(first.device_kind, int(major) if major.isdigit() else 0), compiled=True
    )


_DEVICES = {"tensorflow": _tensorflow_device, "jax": _jax_device}


def gpu_device(name: str, generation: int) -> Device:
    """The settings for a GPU, by NVIDIA's major compute capability. Other makers' have 0."""
    precision = {7: "mixed_float16", 8: "mixed_bfloat16"}.get(min(generation, 8), "float32")
    # One Python thread cannot feed a GPU. Only forked processes share the data without a copy.
    loaders = min(len(os.sched_getaffinity(0)) - 1, 12) if sys.platform == "linux" else 0
    return Device(f"GPU {name}".strip(), precision, compiled=generation > 0, loaders=loaders)


@contextmanager
def layers_in(precision: str) -> Iterator[None]:
    """Give the layers made inside this block a dtype policy, and leave the caller's as it was."""
    import keras

    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def _cpu_has_bfloat16() -> bool:
    flags = Path("/proc/cpuinfo")
    return flags.exists() and "avx512_bf16" in flags.read_text()
