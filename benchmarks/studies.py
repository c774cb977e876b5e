"""Whole studies through `hs.compare`, beside the other ways to train the same trials.

    python benchmarks/studies.py [CASE ...] [--device cuda] [--tiny] [--out DIR]

The other ways train one activation at the study's middle width, and every figure is seconds a
trial. Speed does not depend on pixel values, so the images are noise.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import baselines
import numpy as np
import torch
from timing import RESULTS, interleaved, write_csv
from torch import nn

import hyperstrip as hs
from hyperstrip.data.dataset import Data
from hyperstrip.data.sources import load_data
from hyperstrip.data.splits import split
from hyperstrip.study.output import Preset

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
    settings: dict = field(default_factory=dict)


class Snake(nn.Module):
    def forward(self, z):
        return z + z.sin().square()


def own_mlp(activation, width, inputs, outputs):
    first = [nn.Linear(inputs, width), nn.BatchNorm1d(width), activation(), nn.Dropout(0.1)]
    return nn.Sequential(*first, nn.Linear(width, width), activation(), nn.Linear(width, outputs))


class OwnResidual(nn.Module):
    def __init__(self, activation, width, inputs, outputs):
        super().__init__()
        self.first, self.last = nn.Linear(inputs, width), nn.Linear(width, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), activation())
            for _ in range(2)
        )

    def forward(self, x):
        x = self.first(x)
        for block in self.blocks:
            x = x + block(x)
        return self.last(x)


def own_cnn(activation, width, inputs, outputs):
    channels, model = inputs if isinstance(inputs, int) else inputs[0], nn.Sequential()
    for sizes in ((channels, width), (width, 2 * width)):
        model.extend(
            [nn.Conv2d(*sizes, 3), nn.BatchNorm2d(sizes[1]), activation(), nn.MaxPool2d(2)]
        )
    return model.extend([nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(8 * width, outputs)])


def on_table(data, epochs, seeds=10, batch_size=32, widths=(4, 8, 16, 32), **settings):
    return Case(data, epochs, seeds, batch_size, FIVE, widths, settings)


def recipes(name, data, epochs, batch_size):
    """The networks that people really train."""
    sized = partial(on_table, data, epochs, batch_size=batch_size)
    deep = {"depth": 3, "weight_decay": 0.05, "schedule": "cosine"}
    return {
        f"{name}, dropout": sized(dropout=0.2),
        f"{name}, three layers": sized(seeds=40, widths=(32,), **deep),
        f"{name}, own activation": Case(data, epochs, 90, batch_size, [Snake], (8, 16)),
        f"{name}, own MLP": sized(seeds=60, widths=(16,), model=own_mlp),
        f"{name}, own residual": sized(seeds=60, widths=(16,), model=OwnResidual),
    }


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
    **recipes("digits", load_data, 20, 32),
    **recipes("7,000 rows", partial(table, 7_000, 18, classes=4), 15, 128),
    "own CNN": Case(partial(images, 6_000), 2, widths=(16,), settings={"model": own_cnn}),
}
ON_REQUEST = {"cifar10 at full size": Case(partial(images, 60_000), 30, 4, 64, FIVE)}
"""Trials as long as the paper's, for a GPU."""


def study(data, case, device):
    sizes = {name: value for name, value in vars(case).items() if name not in ("data", "settings")}
    settings = {"lr": 1e-3, "schedule": "constant", "weight_decay": 0} | case.settings | sizes
    fixed = {"baseline": case.activations[0], "control": False, "validation": data.is_table}
    # A preset ends with no model, which would be one more trial than the other ways train.
    preset = None if data.is_table and case.seeds > 1 else Preset("benchmark", "")
    with tempfile.TemporaryDirectory() as out:
        return len(
            hs.compare(
                data, **settings, **fixed, preset=preset, device=device, out=out, quiet=True
            ).trials
        )


def measure(name, case, device, rounds):
    data = case.data()
    parts = baselines.on_device(data, split(data, 0, data.is_table), device)
    ways = {"hyperstrip": partial(study, data, case, device)}
    for way, train in baselines.for_case(data, case, device).items():
        if way != "stock, compiled" or (name == "cifar10" and len(data.y) > 1000):
            ways[way] = partial(train, parts, data.outputs, case)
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
    parser.add_argument(
        "cases", nargs="*", help=f"any of: command; {'; '.join(CASES | ON_REQUEST)}"
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--tiny", action="store_true", help="only to see that it runs")
    parser.add_argument("--out", type=Path, help="the folder for the results")
    parser.add_argument("--name", default="studies", help="how their file's name starts")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    cases, rows = CASES | ON_REQUEST, []
    if options.tiny:
        small = {
            name: partial(table, 200, 8)
            if getattr(case.data, "func", None) is not images
            else partial(images, 60, 12)
            for name, case in cases.items()
        }
        cases = {
            name: replace(case, data=small[name], epochs=1, seeds=min(case.seeds, 2))
            for name, case in cases.items()
        }
    for name in options.cases or ["command", *CASES]:
        found = default_command(options.device)
        if name != "command":
            found = measure(name, cases[name], options.device, options.rounds)
        for row in found:
            print(*row.values(), sep="\t", flush=True)
            rows.append(row)
    if options.out or not options.cases:
        name = f"{options.name}-{torch.device(options.device).type}"
        print(write_csv(name, rows, options.device, options.out or RESULTS))


if __name__ == "__main__":
    main()
