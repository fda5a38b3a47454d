"""How dsvm compiles: cached on disk, and without the GIL so that threads and Dask's heartbeat keep running."""

from collections.abc import Callable
from typing import Any

import numba

njit: Any = numba.njit  # its stubs leave out the options used here


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use. No fast-math flag is set: infinite bounds and summation order both matter here."""
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return njit(function, cache=True, **options)
    except RuntimeError:  # numba found no writable folder for its cache
        return njit(function, **options)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that only compiled code calls; it is cached as part of its callers."""
    return njit(function, error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def step(function: Callable[..., Any]) -> Any:
    """Like `inlined`, for a helper that allocates nothing."""
    return njit(function, error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def bare(function: Callable[..., Any]) -> Any:
    """Like `compiled`, for hot loops that allocate nothing: arrays are then not reference-counted."""
    return compiled(function, _nrt=False)


def reordered(function: Callable[..., Any]) -> Any:
    """Like `bare`, for sums that may be added up in any order, which lets them vectorise."""
    return compiled(function, _nrt=False, fastmath={"reassoc", "contract"})
