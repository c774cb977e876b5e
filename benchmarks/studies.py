"""Whole studies through `hs.compare`, beside the other ways to train the same trials.

    python benchmarks/studies.py [CASE ...] [--device cuda] [--full]

The other ways train ReLU at the study's middle width, for a few trials, and every figure is
seconds a trial. Speed does not depend on pixel values, so the images are noise.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from functools import partial

import baselines
import numpy as np
import torch
from timing import interleaved, write_csv

import hyperstrip as hs
from hyperstrip.data.dataset import Data
from hyperstrip.data.sources import load_data
from hyperstrip.data.splits import split

FIVE = ["relu", "gelu", "cone", "parabolic_cone", "parameterized_cone"]


def images(rows, side=32, channels=3, classes=10):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 256, (rows, side, side, channels), np.uint8)
    names, test = tuple(map(str, range(classes))), np.arange(rows * 5 // 6, rows)
    return Data(x, rng.integers(0, classes, rows), names, test=test)


def table(rows, columns, classes=2):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, columns), np.float32)
    y = np.tanh(x[:, :8]) @ rng.standard_normal((8, classes))
    return Data(x, y.argmax(1), tuple(map(str, range(classes))))


@dataclass
class Case:
    data: object
    epochs: int
    seeds: int = 1
    batch_size: int = 64
    activations: list = field(default_factory=lambda: ["relu"])
    widths: tuple = (10,)


def on_table(data, epochs, seeds=10, batch_size=32):
    return Case(data, epochs, seeds, batch_size, FIVE, (4, 8, 16, 32))


CASES = {
    "cifar10": Case(partial(images, 12_000), 1),
    "64 px": Case(partial(images, 2_400, side=64), 1),
    "one channel": Case(partial(images, 6_000, side=28, channels=1), 1),
    "100 classes": Case(partial(images, 6_000, classes=100), 1, widths=(64,)),
    "digits": on_table(load_data, 40),
    "digits, 2,000 trials": on_table(load_data, 40, seeds=100),
    "digits, one trial": Case(load_data, 40, batch_size=32, widths=(16,)),
    "20,000 rows": on_table(partial(table, 20_000, 30), 10, batch_size=256),
    "200,000 rows": on_table(partial(table, 200_000, 30), 10, batch_size=256),
    "2,000 columns": on_table(partial(table, 2_000, 2_000), 10),
    "table, 100 classes": on_table(partial(table, 5_000, 30, classes=100), 10),
}
FULL = Case(partial(images, 60_000), 30, 10, 64, FIVE, (10, 32, 64))
"""The size of the paper's CIFAR-10 tables: 150 trials, for a GPU."""


def study(data, case, device):
    settings = {name: value for name, value in vars(case).items() if name != "data"}
    with tempfile.TemporaryDirectory() as out:
        fixed = {"lr": 1e-3, "control": False, "validation": data.is_table, "quiet": True}
        return len(hs.compare(data, **settings, **fixed, device=device, out=out).trials)


def measure(name, case, device, rounds):
    data = case.data()
    parts = baselines.on_device(data, split(data, 0, data.is_table), device)
    width = case.widths[len(case.widths) // 2]
    ways = {"hyperstrip": partial(study, data, case, device)}
    for way, train in baselines.for_data(data, device).items():
        if way != "stock, compiled" or name == "cifar10":
            ways[way] = partial(train, parts, data.outputs, width, case.epochs, case.batch_size)
    calls = {way: [] for way in ways}

    def noted(way):
        start = time.perf_counter()
        calls[way].append((ways[way](), time.perf_counter() - start))

    wait = torch.cuda.synchronize if device.startswith("cuda") else lambda: None
    seconds = interleaved({way: partial(noted, way) for way in ways}, rounds, wait=wait)
    each = {way: seconds[way] / calls[way][0][0] for way in ways}
    for way in ways:
        trials, first = calls[way][0]
        yield {
            **{"case": name, "way": way, "trials": trials, "seconds_a_trial": f"{each[way]:.4g}"},
            "times_hyperstrip": f"{each[way] / each['hyperstrip']:.3g}",
            "first_call_extra_seconds": f"{max(first - seconds[way], 0):.1f}",
        }


def default_command(device):
    """`hyperstrip compare` as a process: with nothing compiled yet, and again."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache"}
        for way in ("first run", "later run"):
            command = [
                "-m",
                "hyperstrip",
                "compare",
                "--device",
                device,
                "--out",
                f"{folder}/{way}",
            ]
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, *command], env=environment, capture_output=True, check=True
            )
            yield {"case": "command", "way": way, "seconds": f"{time.perf_counter() - start:.1f}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of: command; {'; '.join(CASES)}")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--full", action="store_true", help="cifar10 at the paper's size")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    cases, rows = CASES | ({"cifar10": FULL} if options.full else {}), []
    for name in options.cases or ["command", *cases]:
        found = default_command(options.device)
        if name != "command":
            found = measure(name, cases[name], options.device, options.rounds)
        for row in found:
            print(*row.values(), sep="\t", flush=True)
            rows.append(row)
    if not options.cases:
        print(write_csv(f"studies-{torch.device(options.device).type}", rows, options.device))


if __name__ == "__main__":
    main()
