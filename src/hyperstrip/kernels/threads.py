"""Run GIL-free kernels on torch's own threads.

Numba's `parallel=True` resets torch's thread count, kills forked workers and aborts when two
threads call it. A separate pool would fight torch's OpenMP threads, which spin between
operations. So the work goes to those very threads where torch's runtime lets us in.
"""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

_Worker = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def for_each(task: Callable[[int], object], count: int) -> None:
    """Call `task(0)` to `task(count - 1)`, on up to `torch.get_num_threads()` threads."""
    threads = min(count, torch.get_num_threads())
    if threads <= 1:
        for index in range(count):
            task(index)
    elif openmp_parallel is None:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(task, range(count)))
    else:
        _on_openmp(task, count, threads)


def _on_openmp(task: Callable[[int], object], count: int, threads: int) -> None:
    indices, errors = iter(range(count)), []

    def work(_: object) -> None:
        try:
            for index in indices:
                task(index)
        except BaseException as error:  # ctypes would swallow it, Ctrl-C included
            errors.append(error)
            for _ in indices:
                pass

    assert openmp_parallel is not None
    openmp_parallel(_Worker(work), None, threads, 0)
    if errors:
        raise errors[0]
