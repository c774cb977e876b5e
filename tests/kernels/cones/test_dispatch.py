"""Which way a call takes by default, and what it keeps for backward."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils.flop_counter import FlopCounterMode

from hyperstrip.functional import cone, parabolic_cone, parameterized_cone
from hyperstrip.kernels.cones import cpu, dispatch

LARGE = dispatch.CPU_ELEMENTS
each_cone = pytest.mark.parametrize(
    "function", [cone, parabolic_cone, lambda z: parameterized_cone(z, 1.5, 1.0, 1.0)]
)


@pytest.fixture(autouse=True)
def _one_size_for_all_machines(monkeypatch):
    monkeypatch.setattr(dispatch, "POOL_ELEMENTS", 1)


@pytest.fixture
def launches(monkeypatch):
    """The integers, addresses among them, that each kernel was run with."""
    seen, run = [], cpu.run
    monkeypatch.setattr(cpu, "run", lambda *args: (seen.append(args[2:]), run(*args)))
    return seen


def saved_by(function, z):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t), lambda _: None):
        function(z)
    return saved


@each_cone
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2), (3, 2, 1, 0)])
def test_kernels_read_large_dense_tensors_where_they_lie(launches, function, order):
    z = torch.randn(LARGE).view(-1, 4, 8, 16).permute(order).requires_grad_()
    grad = torch.randn_like(z)
    function(z).backward(grad)
    forward, backward = launches
    assert z.data_ptr() in forward
    assert grad.data_ptr() in backward


@pytest.mark.parametrize("function", [cone, parabolic_cone])
def test_small_tensors_need_no_kernel(launches, function):
    function(torch.randn(1024, requires_grad=True)).sum().backward()
    assert launches == []


def test_in_place_cone_writes_over_its_input(launches):
    z = torch.randn(LARGE, requires_grad=True) * 1
    cone(z, inplace=True)
    assert launches[0].count(z.data_ptr()) == 2


@pytest.mark.parametrize("inplace", [False, True])
def test_cone_saves_one_bit_an_element(inplace):
    z = torch.randn(LARGE, requires_grad=True) * 1
    assert [t.nbytes for t in saved_by(lambda z: cone(z, inplace), z)] == [LARGE // 8]


def test_cone_does_not_keep_its_input_alive():
    z = torch.randn(LARGE, requires_grad=True) * 1
    memory = torch.multiprocessing.reductions.StorageWeakRef(z.untyped_storage())
    y = cone(z)
    del z
    assert y.requires_grad
    assert memory.expired()


@pytest.mark.parametrize("function", [parabolic_cone, lambda z: parameterized_cone(z, 1.5, 1, 1)])
def test_the_others_save_only_their_input(function):
    z = torch.randn(LARGE, requires_grad=True)
    assert [t.data_ptr() for t in saved_by(function, z) if t.numel() > 1] == [z.data_ptr()]


@each_cone
def test_tensors_without_memory_take_the_formula(launches, function):
    assert function(torch.empty(LARGE, device="meta")).shape == (LARGE,)
    with FakeTensorMode():
        assert function(torch.empty(LARGE)).shape == (LARGE,)
    assert launches == []


@each_cone
def test_subclasses_modes_and_lazy_negation_take_the_formula(launches, function):
    class Tagged(torch.Tensor):
        pass

    z = torch.randn(LARGE)
    tagged, negated = function(z.as_subclass(Tagged)), function((-z)._neg_view())
    with FlopCounterMode(display=False):
        counted = function(z)
    assert launches == []
    assert type(tagged) is Tagged
    for y in (tagged.as_subclass(torch.Tensor), negated, counted):
        torch.testing.assert_close(y, function(z))


@each_cone
def test_the_default_device_and_dtype_do_not_leak_in(function):
    z = torch.randn(LARGE, requires_grad=True)
    expected = function(z)
    with torch.device("meta"):
        y = function(z)
        y.sum().backward()
    assert torch.equal(y, expected)
    assert z.grad.is_cpu
