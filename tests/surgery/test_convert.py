import copy
import functools
import math
import pickle
import random
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import distributed as dist
from torch import nn
from torch.nn import functional as F

import hyperstrip as hs
from hyperstrip.activations import BUILT_IN, resolve
from hyperstrip.data.dataset import Data
from hyperstrip.surgery.sites import find_activations
from hyperstrip.training import own_model
from hyperstrip.training.spec import Recipe, Trial

X = torch.randn(8, 4, generator=torch.Generator().manual_seed(0)) * 3


def mlp(*activations):
    return nn.Sequential(*(layer for a in activations for layer in (nn.Linear(4, 4), a)))


class Net(nn.Module):
    """A linear layer, and whatever `code(self, z)` does with its output."""

    def __init__(self, code, **held):
        super().__init__()
        self.code, self.fc = code, nn.Linear(4, 4)
        for name, value in held.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.code(self, self.fc(x))


class OwnSwish(nn.Module):
    def forward(self, z):
        return z / (1 + torch.exp(-z))


def apply_act(self, z):
    return self.act(z)


RELU_LIKE = [
    *(nn.ReLU(), nn.ReLU6(), nn.LeakyReLU(0.2), nn.GELU("tanh"), nn.SiLU(True), nn.Mish()),
    *(nn.ELU(), nn.Hardswish(), OwnSwish()),
]


@given(st.lists(st.sampled_from([*RELU_LIKE, nn.Tanh(), nn.Sigmoid()]), max_size=5))
def test_relu_like_activations_are_replaced_and_gates_stay(activations):
    model = mlp(nn.ReLU(), *activations)
    expected = nn.Sequential(
        *(m if isinstance(m, nn.Linear | nn.Tanh | nn.Sigmoid) else hs.Cone() for m in model)
    )
    assert hs.convert(model, "cone", example=X) is model
    assert torch.equal(model(X), expected(X))


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_name_trains_even_before_an_in_place_dropout(name):
    model = nn.Sequential(nn.Linear(4, 4), nn.Hardswish(True), nn.Dropout(0.5, inplace=True))
    hs.convert(model, name, example=X)(X).sum().backward()
    assert torch.equal(model[1](X), resolve(name)()(X))


@pytest.mark.parametrize("own", [torch.sin, "torch:sin", nn.Softsign, nn.Softsign()])
def test_own_activations(own):
    model = hs.convert(mlp(nn.ReLU(), nn.ReLU()), own, example=X)
    assert torch.equal(model[3](X), resolve(own)()(X))
    assert model[1] is not model[3]


@pytest.mark.parametrize(
    "held", [F.relu, torch.relu, F.gelu, functools.partial(F.elu, alpha=2), lambda z: z.relu()]
)
def test_a_function_held_as_an_attribute_is_replaced(held):
    model = hs.convert(Net(apply_act, act=held), "parameterized_cone", example=X)
    assert torch.allclose(model(X), hs.functional.cone(model.fc(X)), atol=1e-6)
    assert "act.beta" in dict(model.named_parameters())


def test_other_functions_that_a_model_holds_are_never_called():
    seen = []
    hs.convert(Net(apply_act, act=nn.ReLU(), on_action=lambda z: seen.append(z)), example=X)
    assert seen == []


def test_one_object_under_two_names_is_replaced_under_both():
    relu = nn.ReLU()
    model = nn.Sequential(nn.Linear(4, 5), relu, nn.Linear(5, 3), relu)
    hs.convert(model, "parameterized_cone", example=X, per_channel=True)
    assert [model[i].beta.shape for i in (1, 3)] == [(5,), (3,)]


def test_a_second_name_that_never_runs_gets_no_idle_parameters():
    relu = nn.ReLU()
    model = Net(apply_act, alias=relu, act=relu)
    hs.convert(model, "parameterized_cone", example=X)(X).sum().backward()
    assert all(p.grad is not None for p in model.parameters())


def test_one_layer_called_with_two_channel_counts_is_refused_by_name():
    model = Net(lambda s, z: s.act(s.wide(s.act(z))), act=nn.ReLU(), wide=nn.Linear(4, 9))
    with pytest.raises(hs.InputError, match=r"'act' is called with 4 channels.* and 9 channels"):
        hs.convert(model, "parameterized_cone", example=X, per_channel=True)
    assert isinstance(model.act, nn.ReLU)
    assert hs.convert(model, "parameterized_cone", example=X)(X).shape == (8, 9)


@pytest.mark.parametrize(
    ("layer", "shape", "axis"),
    [
        (nn.Conv2d(5, 5, 1), (2, 5, 5, 5), 1),
        (nn.Conv2d(5, 5, 1), (5, 5, 5), 0),
        (nn.Linear(5, 5), (2, 5, 5, 5), -1),
        (nn.Sequential(nn.Linear(5, 5), nn.BatchNorm1d(5)), (2, 5, 5), 1),
    ],
)
def test_channels_follow_the_layer_before(layer, shape, axis):
    start = hs.ParameterizedCone(alpha=2, freeze="alpha")
    model = nn.Sequential(layer, nn.ReLU())
    cone = hs.convert(model, start, example=torch.zeros(shape), per_channel=True)[1]
    assert (cone.dim, cone.num_parameters, cone.log_alpha.requires_grad) == (axis, 5, False)
    assert torch.allclose(cone.alpha, torch.full((5,), 2.0))


@pytest.mark.parametrize(
    ("code", "name"),
    [
        (lambda s, z: F.relu(s.act(z)), "relu"),
        (lambda s, z: s.act(z).relu_(), "relu"),
        (lambda s, z: torch.relu(input=s.act(z)), "relu"),
        (lambda s, z: nn.GELU()(s.act(z)), "gelu"),
        (lambda s, z: s.act(z * torch.sigmoid(z)), "silu"),
        (lambda s, z: s.act(F.elu(z) if s.training else z), "elu"),
        (lambda s, z: s.act(z if s.training else F.mish(z)), "mish"),
    ],
)
def test_a_call_in_forward_is_refused_by_place_until_excluded(code, name):
    model = nn.Sequential(Net(code, act=nn.ReLU())).eval()
    with pytest.raises(hs.InputError) as refusal:
        hs.convert(model, example=X)
    assert f"test_convert.py:{code.__code__.co_firstlineno}" in str(refusal.value)
    assert f"exclude=['0.{name}()']" in str(refusal.value)
    assert type(model[0].act) is nn.ReLU
    assert type(hs.convert(model, example=X, exclude=[f"0.{name}()"])[0].act) is hs.Cone


def test_many_calls_are_excluded_by_one_pattern():
    model = nn.Sequential(*(Net(lambda s, z: z.relu()) for _ in range(9)), nn.ReLU())
    with pytest.raises(hs.InputError, match=r"exclude=\['0', '\*relu\(\)'\]"):
        hs.convert(model, example=X, exclude="0")
    assert type(hs.convert(model, example=X, exclude=["0", "*relu()"])[-1]) is hs.Cone


class TanhGelu(nn.Module):
    def forward(self, z, scale=0.8):
        return z / 2 * (1 + torch.tanh(scale * (z + 0.045 * z**3)))


class ReluAndDropout(nn.Module):
    def forward(self, z):
        return F.dropout(F.relu(z), 0.5, self.training)


class ShiftedRelu(nn.Module):
    def forward(self, z):
        return F.relu(z) - 0.5


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "make",
    [
        lambda: mlp(ReluAndDropout()).eval(),
        lambda: mlp(ShiftedRelu()),
        lambda: nn.RNN(4, 4, nonlinearity="relu"),
        lambda: nn.Sequential(nn.ReLU(), torch.jit.script(mlp(nn.ReLU()))),
        lambda: Net(lambda s, z: s.act(z, 0.3), act=F.leaky_relu),
        lambda: Net(lambda s, z: s.hidden[0](z), hidden=[nn.ReLU()]),
        lambda: Net(lambda s, z: s.hidden[0](z), hidden=[TanhGelu()]),
    ],
)
def test_nothing_is_missed_silently(make):
    with pytest.raises(hs.InputError, match=r"Cannot replace a call.*exclude="):
        hs.convert(make(), example=X)


@pytest.mark.parametrize(
    "code",
    [lambda s, z: (s.act(z), z * 1)[1], lambda s, z: (s.act(z[:]), z)[1]],
)
def test_code_that_relies_on_an_in_place_activation_still_gets_its_result(code):
    model = hs.convert(Net(code, act=nn.ReLU(inplace=True)), "parabolic_cone", example=X)
    assert torch.equal(model(X), hs.functional.parabolic_cone(model.fc(X)))
    model(X).sum().backward()


@pytest.mark.parametrize(
    ("narrowing", "expected"),
    [
        ({"kinds": "gelu"}, ["body.3"]),
        ({"kinds": [nn.ReLU, "sigmoid"]}, ["body.1", "head.1", "head.3"]),
        ({"include": "head"}, ["head.1"]),
        ({"include": "*.1", "exclude": "head"}, ["body.1"]),
        ({"exclude": lambda site: site.kind == "relu"}, ["body.3"]),
        ({"include": lambda site: site.shapes == [(8, 4)], "kinds": nn.GELU}, ["body.3"]),
    ],
)
def test_narrowing(narrowing, expected):
    model = nn.Sequential()
    model.body, model.head = mlp(nn.ReLU(), nn.GELU()), mlp(nn.ReLU(), nn.Sigmoid())
    hs.convert(model, example=X, **narrowing)
    assert [name for name, m in model.named_modules() if isinstance(m, hs.Cone)] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"example": None}, "example input is missing. Pass"),
        ({"example": X.numpy()}, "is a ndarray. Pass"),
        ({"example": torch.zeros(2, 7)}, r"does not run.*float32 \(2, 7\) on cpu.*Pass"),
        ({"example": {"y": X}}, "unexpected keyword argument"),
        ({"activation": "coen"}, "Did you mean 'cone'"),
        ({"activation": lambda: 3}, "takes no input and returns a int"),
        ({"activation": lambda: nn.GLU()}, "does not fit '1'"),
        ({"activation": nn.GLU}, "does not fit '1'"),
        ({"activation": hs.ParameterizedCone(7)}, "does not fit '1'"),
        ({"kinds": "rleu"}, "Unknown kind"),
        ({"kinds": "tanh"}, r"nothing to replace: the model has 1 relu \(such as '1'\)"),
        ({"exclude": "head"}, "Nothing in the model is named 'head'"),
        ({"include": nn.ReLU}, "give classes to kinds="),
        ({"per_channel": True}, "leave out per_channel"),
    ],
)
def test_bad_input_says_what_to_do_and_changes_nothing(options, message):
    model = mlp(nn.ReLU())
    before = list(model)
    with pytest.raises(hs.InputError, match=message) as refusal:
        hs.convert(model, **{"example": X, **options})
    assert "\n" not in str(refusal.value)
    assert list(model) == before


def test_a_model_without_activations_is_an_error():
    with pytest.raises(hs.InputError, match="no activation"):
        hs.convert(nn.Linear(4, 4), example=X)


@pytest.mark.parametrize("run", [lambda m, x: hs.convert(m, example=x), hs.diagnose])
def test_the_run_has_no_side_effect(run):
    def code(self, z):
        self.steps += self.training
        return self.body(z) * random.random() * np.random.rand()  # noqa: NPY002

    def generators():
        return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002

    body = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), nn.BatchNorm1d(4).eval(), nn.ReLU())
    model = nn.Sequential(nn.ReLU(inplace=True), Net(code, body=body, steps=0))
    x, state, modes = X.clone(), copy.deepcopy(model.state_dict()), _modes(model)
    others, torch_state = generators(), torch.get_rng_state()
    run(model, x)
    assert generators() == others
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert torch.equal(x, X)
    assert (model[1].steps, _modes(model)) == (0, modes)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)


def _modes(model):
    return [module.training for module in model.modules()]


@pytest.mark.parametrize(("device", "dtype"), [("cpu", torch.bfloat16), ("meta", torch.float64)])
def test_new_parameters_take_the_models_device_and_dtype(device, dtype):
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU()).to(device, dtype)
    hs.convert(model, "parameterized_cone", example=X[:1].to(device, dtype))
    assert (model[2].beta.device.type, model[2].beta.dtype) == (device, dtype)


def test_hooks_move_to_the_new_layer():
    model, seen = mlp(nn.ReLU()), []
    handle = model[1].register_forward_hook(lambda layer, *_: seen.append(type(layer)))
    hs.convert(model, example=X)(X)
    handle.remove()
    model(X)
    assert seen.count(hs.Cone) == 1


def test_a_compiled_model_is_converted():
    model = torch.compile(mlp(nn.ReLU()), backend="eager")
    model(X)
    hs.convert(model, example=X)
    assert torch.equal(model(X), hs.functional.cone(model._orig_mod[0](X)))


def test_new_parameters_are_refused_where_ddp_would_miss_them(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        model = nn.parallel.DistributedDataParallel(mlp(nn.ReLU()))
        with pytest.raises(hs.InputError, match="Convert it first"):
            hs.convert(model, "parameterized_cone", example=X)
        assert [row["kind"] for row in hs.diagnose(hs.convert(model, example=X), X).rows] == [
            "cone"
        ]
        model(X).sum().backward()
    finally:
        dist.destroy_process_group()


def test_a_forward_that_takes_gradients_runs_on_an_example_that_requires_them():
    def code(self, z):
        return torch.autograd.grad(self.act(z).sum(), z)[0]

    model = hs.convert(Net(code, act=nn.GELU()), example=X.clone().requires_grad_())
    assert model(X).abs().eq(1).all()


def test_find_activations_lists_them_in_running_order():
    model = Net(lambda s, z: s.act(z.tanh()), spare=nn.GELU(), act=nn.ReLU())
    assert [(s.name, s.kind, s.shapes) for s in find_activations(model, X)] == [
        ("tanh()", "tanh", [(8, 4)]),
        ("act", "relu", [(8, 4)]),
        ("spare", "gelu", []),
    ]


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (hs.functional.cone, "cone"),
        (lambda z: hs.functional.cone(z), "cone"),
        (lambda z: z * (2 - z), "parabolic_cone"),
        (
            functools.partial(hs.functional.parameterized_cone, alpha=2, beta=9, gamma=1),
            "parameterized_cone",
        ),
        (F.gelu, "gelu"),
    ],
)
def test_a_function_that_was_put_in_is_one_activation_of_its_kind(function, kind):
    model = hs.convert(mlp(nn.ReLU()), function, example=X)
    (row,) = hs.diagnose(model, X).rows
    assert (row["name"], row["kind"]) == ("1", kind)
    if "cone" in kind:
        assert row["inside"] == pytest.approx(float(model(X).gt(0).float().mean()))
    assert type(hs.convert(model, "tanh", example=X, kinds=kind)[1]) is nn.Tanh


def make_leaky(slope=0.3):
    return nn.LeakyReLU(slope)


@pytest.mark.parametrize(
    "maker", [lambda: nn.LeakyReLU(0.3), make_leaky, functools.partial(make_leaky, 0.3)]
)
def test_a_function_that_makes_layers_makes_one_for_each_place(maker):
    model = hs.convert(mlp(nn.ReLU(), nn.ReLU()), maker, example=X)
    assert model[1].negative_slope == model[3].negative_slope == 0.3
    assert model[1] is not model[3]


@pytest.mark.parametrize("name", ["relu", "abs", "parabolic_cone", "parameterized_cone"])
def test_a_factory_converts_with_the_activation_that_a_study_gives_it(name):
    def factory(activation, width):
        in_place = Net(lambda s, z: (s.act(z), z)[1], act=nn.ReLU(inplace=True))
        model = nn.Sequential(in_place, squaring_overflows())
        return hs.convert(model, activation, example=X, per_channel=True)

    data, trial = Data(X.numpy(), np.arange(8) % 2, ("a", "b")), Trial(resolve(name), 4, 0.1, 0)
    model = own_model.build(data, trial, Recipe(1, 8, model=factory), torch.device("cpu"))
    assert [type(layer) for layer in own_model.under_test(model)] == [type(resolve(name)())] * 9


def squaring_overflows():
    model = mlp(*(nn.ReLU() for _ in range(8)))
    for linear in model[::2]:
        nn.init.constant_(linear.weight, 1.0)
        nn.init.zeros_(linear.bias)
    return model


def test_a_conversion_that_overflows_is_refused_with_a_recipe_and_a_way_to_insist():
    model = squaring_overflows()
    before = list(model)
    with pytest.raises(hs.InputError, match=r"NaN or infinite.*include=\['15'\].*check_finite"):
        hs.convert(model, "parabolic_cone", example=X)
    assert list(model) == before
    assert hs.convert(model, "parabolic_cone", example=X, include=["15"])(X).isfinite().all()
    hs.convert(model, "parabolic_cone", example=X, check_finite=False)
    assert not model(X).isfinite().all()


def test_an_overflow_behind_a_fused_transformer_path_is_seen():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval()
    with pytest.raises(hs.InputError, match="Normalize the input"):
        hs.convert(layer, lambda z: z * math.inf, example=X[None])


def test_outputs_that_were_masked_before_are_no_overflow():
    model = Net(lambda s, z: s.act(z).masked_fill(X > 0, -math.inf), act=nn.ReLU())
    assert type(hs.convert(model, example=X).act) is hs.Cone
