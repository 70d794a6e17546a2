"""The one way in which `geo` compiles a Numba kernel."""

from collections.abc import Callable
from typing import cast

import numba


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile on first use and cache on disk. Kernels release the GIL, so threads scale.

    Floating-point sums may be reordered, which is what lets loops use vector instructions.
    A kernel is inlined into its callers. Else the process that compiles it would call one copy
    and those that load the cache another, with the sums in another order.
    """
    compiler = numba.njit(
        cache=True,
        nogil=True,
        fastmath=True,
        error_model="numpy",
        no_cfunc_wrapper=True,
        forceinline=True,
    )
    return cast(Function, compiler(function))
