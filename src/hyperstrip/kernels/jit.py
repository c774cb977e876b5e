"""How this package compiles its CPU code."""

import ast
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

# No "nnan" or "ninf": NaN and infinity must pass through. "contract" allows fused multiply-adds.
OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
_ROOT = Path(__file__).parents[2]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    # Numba checks only the kernel's own file, and would serve old code after a helper changed.
    # It names the cache file after the function, so the name takes a digest of the rest.
    function.__qualname__ += "_" + _digest(function.__module__)
    try:
        return numba.njit(cache=True, no_cfunc_wrapper=True, **OPTIONS)(function)
    except RuntimeError:  # no folder is writable, so compile in each process
        return numba.njit(no_cfunc_wrapper=True, **OPTIONS)(function)


def helper(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only kernels call. It is cached as a part of them.

    It cannot allocate, and in return counts no references, so it compiles and runs faster.
    """
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(**(OPTIONS | unwrapped | options))(function)


def inline(function: Callable[..., Any]) -> Any:
    """A `helper` for inner loops, whose vectors must stay in registers."""
    return helper(function, forceinline=True)


@cache
def _digest(module: str) -> str:
    """Of the source of `module` and of all that it imports from this package."""
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    if not module.startswith("hyperstrip.") or not path.is_file():
        return ""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom):
            for name in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names)):
                digest.update(_digest(str(name)).encode())
    return digest.hexdigest()[:12]
