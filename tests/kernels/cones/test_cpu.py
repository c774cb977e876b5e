"""The Numba kernels as a guest in the user's process."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import hyperstrip as hs
from hyperstrip.kernels import threads
from hyperstrip.kernels.cones import cpu, dispatch

SIZE = 2**18


def step(seed=0):
    z = torch.randn(64, SIZE // 64, generator=torch.Generator().manual_seed(seed))
    model = torch.nn.Sequential(hs.Cone(), hs.ParabolicCone(), hs.ParameterizedCone(alpha=1.5))
    y = model(z.requires_grad_())
    return y.detach(), *torch.autograd.grad(y, [z, *model.parameters()], z.detach())


def same(first, second):
    return all(map(torch.equal, first, second))


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.skipif(threads.openmp_parallel is None, reason="needs OpenMP")
def test_kernels_follow_torchs_thread_count_and_leave_it_alone(set_threads, monkeypatch):
    teams, parallel = [], threads.openmp_parallel
    monkeypatch.setattr(threads, "openmp_parallel", lambda *a: (teams.append(a[2]), parallel(*a)))
    set_threads(1)
    alone = step()
    assert teams == []
    set_threads(3)
    assert same(step(), alone)
    assert teams == [3] * 6
    assert torch.get_num_threads() == 3


@pytest.fixture
def pool_teams(set_threads, monkeypatch):
    """Hides OpenMP, and gives the size of each team that is then drawn from the pool."""
    teams, on_pool = [], threads._on_pool
    monkeypatch.setattr(threads, "openmp_parallel", None)
    monkeypatch.setattr(threads, "_on_pool", lambda *a: (teams.append(a[1]), on_pool(*a)))
    set_threads(2)
    return teams


def test_the_pool_gives_what_one_thread_gives(pool_teams, set_threads, monkeypatch):
    monkeypatch.setattr(dispatch, "POOL_ELEMENTS", 1)
    together = step()
    assert pool_teams == [2] * 6
    set_threads(1)
    assert same(step(), together)


@pytest.mark.parametrize(
    ("layer", "few", "many"), [(hs.Cone, 2**19, 2**20), (hs.ParameterizedCone, 2**17, 2**18)]
)
def test_the_pool_is_woken_only_for_enough_work(pool_teams, layer, few, many):
    layer()(torch.zeros(few))
    assert pool_teams == []
    layer()(torch.zeros(many))
    assert pool_teams == [2]


def _cone_in_a_child(z):
    sys.exit(hs.functional.parameterized_cone(z, 2, 1, 1)[-1].item() != -3)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_wait_for_its_parents_threads(set_threads):
    set_threads(2)
    z = torch.full([SIZE], 3.0)
    hs.functional.parameterized_cone(z, 2, 1, 1)
    child = multiprocessing.get_context("fork").Process(target=_cone_in_a_child, args=[z])
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_calls_from_several_threads():
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(step, range(6)))
    assert all(same(result, step(seed)) for seed, result in enumerate(together))


def test_forked_data_loader_workers():
    z = torch.randn(2, SIZE)
    expected = hs.functional.cone(z)
    loader = torch.utils.data.DataLoader(
        z,
        batch_size=None,
        collate_fn=hs.functional.cone,
        num_workers=1,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert torch.equal(torch.stack(list(loader)), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("size", [1, 17, 63, 65])
def test_kernels_write_nothing_past_the_end(dtype, size):
    z, y = torch.full((size,), 3, dtype=dtype), torch.zeros(192, dtype=dtype)
    cpu.cone_forward(z, y[:size], None)
    assert y.tolist() == [-1] * size + [0] * (192 - size)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("function", [hs.functional.cone, hs.functional.parabolic_cone])
def test_outputs_written_past_the_caches(function, dtype, monkeypatch):
    monkeypatch.setattr(dispatch, "_is_large", lambda z: True)
    piece = torch.randn(2**16 + 1, dtype=dtype, requires_grad=True)
    repeats = cpu._STREAM_BYTES // piece.nbytes + 1
    whole = piece.detach().repeat(repeats).requires_grad_()
    small, large = ((function(z), *torch.autograd.grad(function(z), z, z)) for z in (piece, whole))
    assert same(large, [tensor.repeat(repeats) for tensor in small])


FIRST_CALL = """
import sys, torch, hyperstrip as hs
assert hs.Cone()(torch.ones(9)).sum() == 9
assert not {"numba", "triton", "pandas", "scipy", "sklearn", "matplotlib"} & set(sys.modules)
if "read-only" in sys.argv:
    from numba.core import caching
    def refuse(self): raise PermissionError
    caching._CacheLocator.ensure_cache_path = refuse
assert hs.Cone()(torch.full([2**16], 3.0)).sum() == -2**16
assert hs.Cone()(torch.full([2**16], 3.0).half()).float().sum() == -2**16
"""


def first_call(folder, *arguments, **variables):
    env = os.environ | {"NUMBA_CACHE_DIR": str(folder), "NUMBA_DEBUG_CACHE": "1"} | variables
    command = [sys.executable, "-c", FIRST_CALL, *arguments]
    return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.slow
def test_kernels_load_late_and_compile_once(tmp_path):
    assert "data saved" in first_call(tmp_path)
    again = first_call(tmp_path)
    assert "data loaded" in again
    assert "data saved" not in again


@pytest.mark.slow
def test_with_no_writable_cache_on_a_cpu_without_extensions(tmp_path):
    assert "saved" not in first_call(tmp_path, "read-only", NUMBA_CPU_NAME="generic")


WITHOUT_OPENMP = """
import ctypes
find = ctypes.CDLL.__getitem__
ctypes.CDLL.__getitem__ = lambda library, name: find(library, name.replace("GOMP_", "hidden_"))
from hyperstrip.kernels import threads
assert threads.openmp_parallel is None
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preamble", "variables"),
    [("", {"NUMBA_CPU_NAME": "generic"}), (WITHOUT_OPENMP, {})],
    ids=["generic-cpu", "no-openmp"],
)
def test_the_kernels_tests_pass_on_another_kind_of_machine(preamble, variables):
    kernels = Path(__file__).parents[1]
    folders = kernels, kernels.parent / "training" / "test_kernels.py"
    code = f"{preamble}\nimport sys, pytest; sys.exit(pytest.main())"
    command = [sys.executable, "-c", code, "-q", "-m", "not slow and not gpu", *folders]
    run = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
