"""Run GIL-free kernels on torch's own threads.

Numba's `parallel=True` resets torch's thread count, kills forked workers and aborts when two
threads call it. A separate pool would fight torch's OpenMP threads, which spin between
operations. So the work goes to those very threads where torch's runtime lets us in, and only
otherwise, as on Windows, to a pool.
"""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import torch

_Worker = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def for_each(task: Callable[[int], object], count: int) -> None:
    """Call `task(0)` to `task(count - 1)`, on up to `torch.get_num_threads()` threads."""
    threads = min(count, torch.get_num_threads())
    indices = iter(range(count))
    errors: list[BaseException] = []

    def work(_: object = None) -> None:
        try:
            for index in indices:
                task(index)
        except BaseException as error:  # ctypes would swallow it, Ctrl-C included
            errors.append(error)
            for _ in indices:
                pass

    if threads <= 1:
        work()
    elif openmp_parallel is None:
        _on_pool(work, threads, errors)
    else:
        openmp_parallel(_Worker(work), None, threads, 0)
    if errors:
        raise errors[0]


def _on_pool(work: Callable[[], None], threads: int, errors: list[BaseException]) -> None:
    """The caller works too, and waits for no helper that has not begun by the time it is done."""
    helpers = []
    with suppress(RuntimeError):  # no thread can be started, as while Python exits
        for _ in range(threads - 1):
            helpers.append(_pool().submit(work))
    work()
    for helper in helpers:
        while not (helper.cancel() or helper.done()):
            try:
                helper.result()
            except KeyboardInterrupt as error:  # a kernel's tensors must outlive it
                errors.append(error)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "hyperstrip")


def _forget_threads() -> None:
    """A forked child has none of its parent's threads, and OpenMP would wait for them for ever."""
    global openmp_parallel
    openmp_parallel = None
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
