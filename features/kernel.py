"""The one way in which `geo` compiles a Numba kernel."""

from collections.abc import Callable
from typing import cast

import numba


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile on first use and cache on disk. Kernels release the GIL, so threads scale.

    Floating-point sums may be reordered, which is what lets loops use vector instructions.
    """
    compiler = numba.njit(
        cache=True, nogil=True, fastmath=True, error_model="numpy", no_cfunc_wrapper=True
    )
    return cast(Function, compiler(function))
