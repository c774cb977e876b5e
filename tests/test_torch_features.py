"""A model with all three cones goes wherever a PyTorch model goes."""

import io
import subprocess
import sys
from pathlib import Path

import onnx
import onnxruntime
import pytest
import safetensors.torch
import torch
from torch import func, nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import hyperstrip as hs

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning"),
]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 64)
        self.cones = nn.ModuleList(
            [hs.Cone(), hs.ParabolicCone(), hs.ParameterizedCone(64, 1.5), hs.ParameterizedCone()]
        )
        self.in_place = hs.Cone(inplace=True)

    def forward(self, x):
        z = self.linear(x)
        y = hs.functional.parameterized_cone(z, 0.5, 1.0, -9.0)
        for layer in self.cones:
            y = y + layer(z)
        return self.in_place(y / 4)


@pytest.fixture
def model():
    torch.manual_seed(0)
    model = Model()
    with torch.no_grad():  # one unit sits on the apex
        model.linear.weight[0], model.linear.bias[0] = 0, 1
    return model


@pytest.fixture
def x():
    """Large enough for the eager model to run on kernels."""
    return torch.randn(1024, 4, generator=torch.Generator().manual_seed(1))


def outcome(run, parameters, x):
    y = run(x)
    return y, *torch.autograd.grad(y.mean(), list(parameters))


def assert_same_training(other, model, x):
    assert_close(outcome(other, other.parameters(), x), outcome(model, model.parameters(), x))


def test_compile_as_one_graph(model, x):
    assert_same_training(torch.compile(model, fullgraph=True), model, x)


def test_compile_with_dynamic_shapes(model, x):
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_same_training(compiled, model, x[:7])


@pytest.mark.parametrize("strict", [False, True])
def test_export(model, x, strict):
    shapes = [{0: torch.export.Dim("batch")}]
    program = torch.export.export(model, (x[:5],), dynamic_shapes=shapes, strict=strict)
    assert_same_training(program.module(), model, x)


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
@pytest.mark.parametrize("traced", [False, True])
def test_torchscript_saved_and_loaded(model, x, traced):
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(model, x[:5]) if traced else torch.jit.script(model), file)
    assert_same_training(torch.jit.load(io.BytesIO(file.getvalue())), model, x)


def test_fx_keeps_each_cone_as_one_node(model, x):
    traced = torch.fx.symbolic_trace(model)
    assert [node.target for node in traced.graph.nodes].count(hs.functional.cone) == 2
    assert_same_training(traced, model, x)


@pytest.mark.parametrize("dynamo", [True, False])
def test_onnx_with_standard_operators(model, x, tmp_path, dynamo):
    path = tmp_path / "model.onnx"
    torch.onnx.export(model.eval(), (x,), path, input_names=["x"], dynamo=dynamo, verbose=False)
    assert {node.domain for node in onnx.load(path).graph.node} == {""}
    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy()})
    assert_close(torch.from_numpy(y), model(x))


def test_per_sample_gradients_with_torch_func(model, x):
    def loss(parameters, row):
        return func.functional_call(model, parameters, row).mean()

    each = func.vmap(func.grad(loss), in_dims=(None, 0))(dict(model.named_parameters()), x)
    assert_close([g.mean(0) for g in each.values()], outcome(model, model.parameters(), x)[1:])


def test_jacobians_and_hessians_with_torch_func(model, x):
    def total(row):
        return model(row).sum()

    assert_close(func.jacfwd(model)(x[0]), torch.autograd.functional.jacobian(model, x[0]))
    assert_close(func.hessian(total)(x[0]), torch.autograd.functional.hessian(total, x[0]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("rows", [8, 1024])
def test_autocast(model, x, dtype, rows):
    with torch.autocast("cpu", dtype):
        y = model(x[:rows])
    y.sum().backward()
    assert y.dtype == dtype
    assert_close(y.float(), model(x[:rows]), rtol=0, atol=8 * torch.finfo(dtype).eps)
    assert all(p.grad.dtype == torch.float32 for p in model.parameters())
    assert all(p.grad.isfinite().all() for p in model.parameters())


def test_activation_checkpointing(model, x):
    saving = outcome(lambda x: checkpoint(model, x, use_reentrant=False), model.parameters(), x)
    assert_close(saving, outcome(model, model.parameters(), x), rtol=0, atol=0)


def test_safetensors(model, x):
    model.cones[2].log_alpha.data.normal_(std=0.1)
    loaded = Model()
    loaded.load_state_dict(safetensors.torch.load(safetensors.torch.save(model.state_dict())))
    assert torch.equal(loaded(x), model(x))


def test_ddp_and_fsdp_in_two_processes(tmp_path):
    script = Path(__file__).with_name("distributed_checks.py")
    ranks = [subprocess.Popen([sys.executable, script, rank, tmp_path / "store"]) for rank in "01"]
    try:
        assert [process.wait(timeout=300) for process in ranks] == [0, 0]
    finally:
        for process in ranks:
            process.kill()


@pytest.mark.parametrize("channels", [1, 5])
@pytest.mark.parametrize("axes", [(0, 0), (2, None), (None, 0)])
def test_vmap_over_inputs_or_parameters_equals_a_loop(channels, axes):
    torch.manual_seed(0)
    inputs, parameters = torch.randn(3, 4, 5), torch.rand(3, 3, channels) + 0.5
    z = inputs[0] if axes[0] is None else inputs.movedim(0, axes[0])
    p = parameters[0] if axes[1] is None else parameters
    leaves = [z.clone().requires_grad_(), p.clone().requires_grad_()]

    def layers(z, p):
        return hs.functional.parameterized_cone(hs.functional.cone(z), *p)

    def member(i):
        return [t if a is None else t.select(a, i) for t, a in zip(leaves, axes, strict=True)]

    found = torch.vmap(layers, axes)(*leaves)
    expected = torch.stack([layers(*member(i)) for i in range(3)])
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), leaves) for y in (found, expected))
    )
