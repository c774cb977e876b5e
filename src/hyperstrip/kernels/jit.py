"""How this package compiles its CPU code."""

import ast
import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import sigutils
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc

# No "nnan" or "ninf": NaN and infinity must pass through. "contract" allows fused multiply-adds.
OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
_ROOT = Path(__file__).parents[2]


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a file that was cut off can raise anything, and is compiled anew
            self.flush()
            return None


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    # Numba checks only the kernel's own file, and would serve old code after a helper changed.
    # It names the cache file after the function, so the name takes a digest of the rest.
    function.__qualname__ += "_" + _digest(function.__module__)
    compiled = numba.njit(no_cfunc_wrapper=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable, so compile in each process
        compiled._cache = _Cache(function)
    return compiled


def c_function(compiled: Any, signature: Any) -> Any:
    """A `kernel` that C can call, cached as that is."""
    options = {name: OPTIONS[name] for name in ("error_model", "fastmath")}
    function = CFunc(compiled.py_func, sigutils.normalize_signature(signature), {}, options)
    function._cache = compiled._cache
    function.compile()
    return function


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
