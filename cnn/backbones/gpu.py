"""Run a backbone in Keras with mixed precision, where there is a GPU."""

import ctypes
import threading

import numpy as np

from geo.cnn.backbones.net import Net
from geo.cnn.backbones.weights import Floats
from geo.cnn.training_device import choose_device


def has_gpu() -> bool:
    """Whether Keras can use a GPU. It is imported only if NVIDIA's driver reports one."""
    try:
        if ctypes.CDLL("libcuda.so.1").cuInit(0) != 0:
            return False
    except OSError:
        return False
    return choose_device().name.startswith("GPU")


class KerasModel:
    """The net in float16, with its sums in float32. Callers take turns on the device."""

    def __init__(self, net: Net) -> None:
        self._model = net.build(policy="mixed_float16")
        self._model.jit_compile = False  # XLA would compile anew for each batch and image shape.
        self._lock = threading.Lock()

    def __call__(self, *batches: Floats) -> Floats:
        with self._lock:
            return np.asarray(self._model.predict_on_batch(list(batches)), np.float32)
