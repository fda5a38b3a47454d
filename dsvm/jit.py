"""How dsvm compiles: cached on disk, and without the GIL so that threads and Dask's heartbeat keep running."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use. No fast-math flag is set: infinite bounds and summation order both matter here."""
    try:
        return njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # numba found no writable folder for its cache
        return njit(function, nogil=True, error_model="numpy")


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that only compiled code calls; it is cached as part of its callers."""
    return njit(function, error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
