"""The device, the precision and the memory that a study can count on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch

from hyperstrip.data.dataset import Data
from hyperstrip.errors import InputError

_CPU_STACK_BYTES = 2**30  # a larger stack is no faster there


def choose_hardware(
    data: Data, device: str | None = None, precision: str | None = None
) -> tuple[str, str]:
    """A CUDA device where there is one, and bf16 for images on a GPU that has instructions for it.

    The CPU stays in fp32, where the fused kernels run.
    """
    chosen = _device(device)
    if precision is None:
        fast = chosen.type == "cuda" and torch.cuda.get_device_capability(chosen) >= (8, 0)
        precision = "bf16" if fast and not data.is_table else "fp32"
    return "cpu" if chosen.type == "cpu" else str(chosen), precision


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default cuDNN rounds the inputs of fp32 convolutions to 10 bits, from Ampere on."""
    cudnn: Any = torch.backends.cudnn
    # Reading allow_tf32 raises once the newer flags are set, so it is only written here.
    was_on = cudnn.conv.fp32_precision == "tf32"
    if was_on:
        cudnn.allow_tf32 = False
    try:
        yield
    finally:
        if was_on:
            cudnn.allow_tf32 = True


def stack_budget(data: Data, device: str) -> int:
    """The bytes that one stack may take."""
    if torch.device(device).type != "cuda":
        return min(_CPU_STACK_BYTES, psutil.virtual_memory().available // 2)
    free, _ = torch.cuda.mem_get_info(device)
    reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return (free + reusable - data.x.nbytes) // 2  # the rest is for cuDNN and fragmentation


def _device(name: str | None) -> torch.device:
    if name is None or name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(str(name).lower())
    except RuntimeError:
        raise InputError(f"Unknown device {name!r}. Choose cpu, cuda, cuda:N or mps.") from None
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.mps.device_count()}
    if (device.index or 0) >= counts.get(device.type, 0):
        found = ", ".join(kind for kind, count in counts.items() if count)
        raise InputError(f"This machine has no device {name!r}. Choose from {found}.")
    return device


@contextmanager
def one_thread(wanted: bool) -> Iterator[None]:
    """Threads wait for each other after every operation, which on a busy machine takes far longer
    than a small operation does.
    """
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(1 if wanted else before)
        yield
    finally:
        torch.set_num_threads(before)
