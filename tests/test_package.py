"""The package as it is shipped."""

import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

import hyperstrip as hs

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    run = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_importing_loads_no_framework():
    loaded = python("-c", "import sys, hyperstrip; print(*sys.modules)").split()
    assert {"torch", "numpy", "numba", "pandas", "jax", "keras"}.isdisjoint(loaded)


def test_every_public_name_loads_and_others_do_not():
    assert all(callable(getattr(hs, name)) for name in hs.__all__)
    with pytest.raises(AttributeError, match="Cones"):
        _ = hs.Cones


@pytest.mark.slow
def test_the_wheel_runs_a_study_outside_the_checkout(tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    with ZipFile(wheel) as archive:
        assert "hyperstrip/py.typed" in archive.namelist()
        archive.extractall(tmp_path / "site")
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    assert str(tmp_path) in python("-c", "import hyperstrip; print(hyperstrip.__file__)", **away)
    python("-m", "hyperstrip", "compare", "--out", "study", **away)
    scores = hs.load(tmp_path / "study").findings.scores.set_index(["activation", "width"])
    assert min(scores.loc[(name, 16), "mean"] for name in ("relu", "cone")) > 0.94
    assert (tmp_path / "study" / "report.html").stat().st_size > 10_000
