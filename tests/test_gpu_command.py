"""What `make gpu` runs, on the CPU and at a tiny size, with none of the extras installed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
EXTRAS = ("timm", "torchvision", "transformers", "jax", "keras", "distributed", "polars", "onnx")
HIDE_EXTRAS = f"""
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = classmethod(lambda _, n, *rest: None if n in {EXTRAS} else find(n, *rest))
"""


@pytest.mark.slow
def test_every_part_runs_and_writes_its_results(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HIDE_EXTRAS)
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    command = [
        sys.executable,
        ROOT / "benchmarks/gpu.py",
        "--device",
        "cpu",
        "--tiny",
        "--out",
        tmp_path,
    ]
    run = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": path}
    )
    assert run.returncode == 0, run.stdout + run.stderr
    results = sorted(tmp_path.glob("gpu-*.csv"))
    assert len(results) == len(re.findall("^== ", run.stdout, re.M)) - 1 > 3
    assert all(len(pd.read_csv(result)) for result in results)


def test_every_gpu_test_is_in_a_folder_that_it_runs():
    marked = [
        p for p in (ROOT / "tests").rglob("*.py") if re.search(r"mark\.gpu", p.read_text("utf-8"))
    ]
    assert {path.relative_to(ROOT / "tests").parts[0] for path in marked} == {"kernels", "training"}
