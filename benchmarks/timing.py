"""What the benchmarks share: interleaved timing, a description of the hardware, and CSV output."""

import csv
import os
import platform
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

RESULTS = Path(__file__).parent / "results"


def interleaved(
    cases: Mapping[str, Callable[[], object]],
    rounds: int = 7,
    min_seconds: float = 0.0,
    wait: Callable[[], object] = lambda: None,
) -> dict[str, float]:
    """The median seconds a call of each case. Cases take turns, so drift hits them all alike.

    Each case is called once to warm up. A turn repeats its case for at least `min_seconds`.
    `wait` blocks until queued work is done, as `torch.cuda.synchronize` does.
    """

    def turn(case: Callable[[], object], calls: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            case()
        wait()
        return (time.perf_counter() - start) / calls

    calls = dict.fromkeys(cases, 1)
    for name, case in cases.items():
        case()
        if min_seconds:
            calls[name] += int(min_seconds / turn(case, 1))
    # In a fixed order one case would always inherit the caches and the heap of the same other.
    shuffler = random.Random(0)
    orders = (shuffler.sample(list(cases), len(cases)) for _ in range(rounds))
    turns = [{name: turn(cases[name], calls[name]) for name in order} for order in orders]
    return {name: statistics.median(seconds[name] for seconds in turns) for name in cases}


def hardware(device: str = "cpu") -> str:
    """The processor and the torch release, in one line."""
    if device.startswith("cuda"):
        import torch

        return f"{torch.cuda.get_device_name(device)}, torch {version('torch')}"
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{cores} cores of {_processor()}, torch {version('torch')}"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def write_csv(
    name: str, rows: Sequence[Mapping[str, object]], device: str = "cpu", folder: Path = RESULTS
) -> Path:
    """Write `folder/NAME.csv`, with the hardware in a last column."""
    folder.mkdir(parents=True, exist_ok=True)
    path, machine = folder / f"{name}.csv", hardware(device)
    columns = [*dict.fromkeys(column for row in rows for column in row), "hardware"]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows({**row, "hardware": machine} for row in rows)
    return path
