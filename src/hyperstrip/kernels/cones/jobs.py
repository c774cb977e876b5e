"""Runs a kernel on torch's threads without passing through Python.

Handing the GIL from thread to thread costs about 50 µs, as much as Cone takes on 2^18 elements.
So a kernel here is a C function of one pointer, its job: an array of integers that holds a
counter, a span, a size and the arguments. Each thread claims spans until none is left.
"""

import ctypes
from array import array
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from hyperstrip.kernels import jit, threads
from hyperstrip.kernels.cones.lanes import KINDS

_WORD = ir.IntType(64)
_POOL_SHARE = 2**17  # the fewest elements that repay waking a thread through Python


def _field(builder: Any, job: Any, index: int) -> Any:
    return builder.gep(builder.bitcast(job, _WORD.as_pointer()), [_WORD(index)])


@intrinsic
def claim(_: Any, job: Any) -> Any:
    """The start and stop of a span that no other thread has. It is empty once all are taken."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counter, span, size = (_field(builder, values[0], index) for index in range(3))
        span, size = builder.load(span), builder.load(size)
        # On x86 this locked instruction also completes the last span's streamed writes.
        start = builder.atomic_rmw("add", counter, span, "monotonic")
        stop = builder.add(start, span)
        stop = builder.select(builder.icmp_signed("<", stop, size), stop, size)
        return context.make_tuple(builder, signature.return_type, [start, stop])

    return types.UniTuple(types.int64, 2)(job), build


@intrinsic(prefer_literal=True)
def arguments(_: Any, job: Any, count: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = (_field(builder, values[0], 3 + index) for index in range(count.literal_value))
        return context.make_tuple(builder, signature.return_type, [*map(builder.load, fields)])

    return types.UniTuple(types.int64, count.literal_value)(job, count), build


def run(kernel: Any, dtype: torch.dtype, size: int, span: int, *integers: int) -> None:
    """Cover `size` elements in spans of `span`. The kernel is compiled on its first run."""
    _, call = _compile(kernel, dtype)
    job = array("q", (0, span, size, *integers))
    address = job.buffer_info()[0]
    team = 1 if size <= span else min(-(-size // span), torch.get_num_threads())
    if team == 1:
        call(address)
    elif threads.openmp_parallel is None:
        threads.for_each(lambda _: call(address), max(1, min(team, size // _POOL_SHARE)))
    else:
        threads.openmp_parallel(call, ctypes.c_void_p(address), team, 0)


@cache
def _compile(kernel: Any, dtype: torch.dtype) -> tuple[Any, Callable[[int], None]]:
    """The code, which must be kept alive, and a way to call it that releases the GIL."""
    signature = types.void(types.CPointer(KINDS[dtype]))
    compiled = jit.c_function(kernel, signature)
    return compiled, ctypes.CFUNCTYPE(None, ctypes.c_void_p)(compiled.address)
