import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch

import hyperstrip as hs

pytestmark = pytest.mark.slow


def python(*arguments, **environment):
    environment = {**os.environ, **environment}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def pytorch_results(tmp_path_factory):
    """Values and gradients on a grid: a row for each α, with the apex among the columns."""
    alphas, points = np.array([[0.5], [1], [1.7], [2]]), [-3, 0, 1e-3, 0.5, 1, 1.5, 2, 7]
    inputs = np.array(np.broadcast_arrays(points, alphas, 0.75, 0.5), "float32")
    results = {"inputs": inputs}
    for name, count in (("cone", 1), ("parabolic_cone", 1), ("parameterized_cone", 4)):
        tensors = [torch.tensor(a.reshape(1, -1)[0], requires_grad=True) for a in inputs[:count]]
        value = getattr(hs.functional, name)(tensors[0][None], *tensors[1:])[0]
        found = torch.stack([value.detach(), *torch.autograd.grad(value.sum(), tensors)])
        results[name] = found.reshape(-1, *inputs.shape[1:]).numpy()
    path = tmp_path_factory.mktemp("keras") / "pytorch.npz"
    np.savez(path, **results)
    return str(path)


@pytest.mark.parametrize("backend", ["jax", "torch", "tensorflow"])
def test_backend(backend, pytorch_results):
    if backend == "tensorflow" and not find_spec("tensorflow"):
        pytest.skip("TensorFlow is optional")
    checks = Path(__file__).with_name("keras_checks.py")
    options = ["-q", "--noconftest", "--tb=short", "-p", "no:cacheprovider"]
    result = python(
        "-m", "pytest", *options, checks, KERAS_BACKEND=backend, PYTORCH_RESULTS=pytorch_results
    )
    assert result.returncode == 0, result.stdout


def test_it_loads_no_torch_of_its_own_accord():
    code = """
import sys, keras
before = "torch" in sys.modules
import hyperstrip as hs
hs.keras.ParameterizedCone()(hs.keras.cone([1.0]))
assert ("torch" in sys.modules) == before and "hyperstrip.functional" not in sys.modules
"""
    result = python("-c", code, KERAS_BACKEND="jax")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("missing", "advice"), [("keras", "pip install keras"), ("tensorflow", "KERAS_BACKEND=torch")]
)
def test_a_missing_package_says_what_to_do(missing, advice):
    code = f"import sys; sys.modules[{missing!r}] = None; import hyperstrip.keras"
    assert advice in python("-c", code, KERAS_BACKEND="tensorflow").stderr.splitlines()[-1]
