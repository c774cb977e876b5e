"""How this package compiles its CPU code."""

from collections.abc import Callable
from typing import Any

import numba

# No "nnan" or "ninf": NaN and infinity must pass through. "contract" allows fused multiply-adds.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    try:
        return numba.njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder is writable, so compile in each process
        return numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)


def helper(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only kernels call. It is cached as a part of them.

    It cannot allocate, and in return counts no references, so it compiles and runs faster.
    """
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(**(_OPTIONS | unwrapped | options))(function)


def inline(function: Callable[..., Any]) -> Any:
    """A `helper` for inner loops, whose vectors must stay in registers."""
    return helper(function, forceinline=True)
