"""The device, the precision and the memory that a study can count on."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, cast

import psutil
import torch

from hyperstrip.data.dataset import Data
from hyperstrip.errors import InputError, first_line

_CPU_STACK_BYTES = 2**30  # a larger stack is no faster there
_SPARE_BYTES = 2**29


def choose_hardware(
    data: Data, device: str | None = None, precision: str | None = None
) -> tuple[str, str, str]:
    """The device, the precision, and a note if a GPU had to be passed over.

    Images go to a GPU that works, in bf16 where it has instructions for that. Tables stay on the
    CPU, whose compiled engine no GPU has been measured to beat. The CPU stays in fp32.
    """
    stays = device in (None, "auto") and data.is_table
    chosen, note = usable_device("cpu" if stays else device, data.x.nbytes)
    if precision is None:
        fast = chosen.type == "cuda" and torch.cuda.get_device_capability(chosen) >= (8, 0)
        precision = "bf16" if fast and not data.is_table else "fp32"
    return "cpu" if chosen.type == "cpu" else str(chosen), precision, note


def usable_device(name: str | None, needed: int = 0) -> tuple[torch.device, str]:
    """The device that is named, or else a GPU; but the CPU and a note if that is old or full."""
    device = _device(name)
    if device.type != "cuda":
        return device, ""
    try:
        torch.ones(1, device=device).add(1).item()
        free = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
        fault = "" if free > needed + _SPARE_BYTES else f"only {free / 1e9:.1f} GB of it is free"
    except (RuntimeError, AssertionError) as error:
        fault = first_line(error)
    if not fault:
        return device, ""
    return torch.device("cpu"), f"Using the CPU, as {device} cannot be used: {fault}"


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default cuDNN rounds fp32 inputs to 10 bits, and users may ask the same of products.

    torch has an old and a new set of switches, and refuses to read the old once they disagree.
    """
    cudnn, mkldnn = cast(Any, torch.backends.cudnn), cast(Any, torch.backends.mkldnn)

    def restore(switch: Any, before: str) -> None:
        switch.fp32_precision = "none"  # it may have come from torch.backends.fp32_precision
        if switch.fp32_precision != before:
            switch.fp32_precision = before

    with ExitStack() as undo:
        with suppress(RuntimeError):
            if cudnn.allow_tf32:
                undo.callback(setattr, cudnn, "allow_tf32", True)
                cudnn.allow_tf32 = False
        with suppress(RuntimeError):
            if (level := torch.get_float32_matmul_precision()) != "highest":
                undo.callback(torch.set_float32_matmul_precision, level)
                torch.set_float32_matmul_precision("highest")
        for switch in (
            cudnn.conv,
            cudnn.rnn,
            torch.backends.cuda.matmul,
            mkldnn.conv,
            mkldnn.matmul,
        ):
            if switch.fp32_precision not in ("ieee", "none"):
                undo.callback(restore, switch, switch.fp32_precision)
                switch.fp32_precision = "ieee"
        yield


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
