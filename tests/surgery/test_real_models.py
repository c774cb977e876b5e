import ast
import copy
import pickle
import re

import pytest
import timm
import torch
import transformers
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision import models
from transformers.activations import ACT2FN

import hyperstrip as hs
from hyperstrip.activations import CONES
from hyperstrip.surgery.kinds import kind_of

pytestmark = pytest.mark.slow

GENERATOR = torch.Generator().manual_seed(0)
IMAGES = torch.randn(2, 3, 32, 32, generator=GENERATOR)
SEQUENCES = tuple(torch.randn(2, 2, 5, 8, generator=GENERATOR))
TOKENS = {"input_ids": torch.randint(50, (2, 6), generator=GENERATOR)}


def transformer(**options):
    return nn.Transformer(8, 2, 2, 2, 16, dropout=0.0, batch_first=True, **options)


def bert():
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 32}
    return transformers.BertForMaskedLM(
        transformers.BertConfig(vocab_size=50, num_hidden_layers=2, **sizes)
    )


def gpt2():
    ends = {"bos_token_id": 0, "eos_token_id": 0}
    return transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=2, n_head=2, **ends)
    )


# The builder, its input, and how many activations it applies that can be replaced.
MODELS = {
    "resnet18": (models.resnet18, IMAGES, 17),
    "densenet121": (models.densenet121, IMAGES, 120),
    "mobilenet_v3_small": (models.mobilenet_v3_small, IMAGES, 33),
    "efficientnet_b0": (lambda: timm.create_model("efficientnet_b0"), IMAGES, 49),
    "convnext_atto": (lambda: timm.create_model("convnext_atto"), IMAGES, 12),
    "vit_tiny": (lambda: timm.create_model("vit_tiny_patch16_224", img_size=32), IMAGES, 12),
    "transformer": (transformer, SEQUENCES, 4),
    "bert": (bert, TOKENS, 3),
    "gpt2": (gpt2, TOKENS, 2),
}


def call(model, example):
    if isinstance(example, dict):
        return model(**example).logits
    return model(*example) if isinstance(example, tuple) else model(example)


class OldActivations(TorchDispatchMode):
    """Counts below the level at which `convert` looks. GPT-2's GELU shows as a tanh."""

    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.count += bool(re.search("elu|silu|swish|^tanh|transformer_enc", func.__name__))
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("layer", [hs.Cone, hs.ParameterizedCone])
@pytest.mark.parametrize("name", MODELS)
def test_convert_train_copy_and_reload(name, layer):
    build, example, expected = MODELS[name]
    kept = ["relu()"] if name == "densenet121" else []
    torch.manual_seed(0)
    model = build()
    fresh, before = copy.deepcopy(model), copy.deepcopy(model.state_dict())
    options = {"example": example, "exclude": kept, "per_channel": layer is hs.ParameterizedCone}
    hs.convert(model, layer, **options)
    torch.testing.assert_close({k: model.state_dict()[k] for k in before}, before, rtol=0, atol=0)

    cones, applied = [m for m in model.modules() if isinstance(m, layer)], []
    handles = [cone.register_forward_hook(lambda *_: applied.append(1)) for cone in cones]
    with OldActivations() as old, torch.no_grad():
        call(model.eval(), example)
    assert (len(applied), old.count) == (expected, len(kept))
    for handle in handles:
        handle.remove()

    call(model.train(), example).square().mean().backward()
    assert torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite()
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    assert all(p.grad.any() for key, p in model.named_parameters() if key.endswith("log_alpha"))

    hs.convert(fresh, layer, **options).load_state_dict(model.state_dict())
    with torch.no_grad():
        output = call(model.eval(), example)
        for twin in (fresh, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
            assert torch.equal(call(twin.eval(), example), output)


def test_densenets_one_call_is_named_with_the_exclude_that_accepts_it():
    model = models.DenseNet(4, (1, 1), 8)
    with pytest.raises(hs.InputError, match=r"relu in DenseNet.forward .*densenet.py:\d+") as error:
        hs.convert(model, example=IMAGES)
    exclude = ast.literal_eval(re.search(r"exclude=(\[.*\])", str(error.value))[1])
    assert exclude == ["relu()"]


def test_resnets_bottleneck_is_refused_by_name_for_each_channel():
    block = models.resnet.Bottleneck(8, 2)
    with pytest.raises(hs.InputError, match=r"'relu' is called with 2 channels.* 8 channels"):
        hs.convert(block, "parameterized_cone", example=torch.zeros(1, 8, 4, 4), per_channel=True)


@pytest.mark.parametrize("name", CONES)
@pytest.mark.parametrize("activation", ["relu", nn.GELU()])
def test_a_transformer_computes_the_same_in_inference_and_in_a_copy(name, activation):
    model = hs.convert(transformer(activation=activation), name, example=SEQUENCES)
    padding = torch.tensor([[False] * 5, [False] * 3 + [True] * 2])
    masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
    trained = model(*SEQUENCES, **masks)
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        with torch.no_grad():
            torch.testing.assert_close(twin.eval()(*SEQUENCES, **masks), trained)
        layer = twin.decoder.layers[0]
        assert layer.activation is layer._modules["activation"]


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:.*ScriptModule constants")
def test_a_converted_model_still_scripts_and_exports():
    model = hs.convert(transformer(), "parameterized_cone", example=SEQUENCES).eval()
    for shipped in (torch.jit.script(model), torch.export.export(model, SEQUENCES).module()):
        torch.testing.assert_close(shipped(*SEQUENCES), model(*SEQUENCES))


@pytest.mark.parametrize("layer", [hs.Cone, hs.ParabolicCone, hs.ParameterizedCone])
def test_timm_builds_with_a_cone(layer):
    model = timm.create_model("test_efficientnet", act_layer=layer)
    model(IMAGES).sum().backward()
    assert any(isinstance(module, layer) for module in model.modules())


def test_library_variants_are_known_by_their_curves():
    from_timm = ["swish", "mish", "hard_swish", "hard_mish", "quick_gelu", "hard_sigmoid"]
    layers = [timm.layers.activations_me.SwishMe(), timm.layers.activations.HardSigmoid()]
    layers += [timm.layers.create_act_layer(name) for name in from_timm]
    assert [kind_of(layer) for layer in layers] == [
        *("silu", "hardsigmoid", "silu", "mish", "hardswish", "mish", "gelu", "hardsigmoid")
    ]
    assert {kind_of(ACT2FN[name]) for name in ACT2FN if "gelu" in name} == {"gelu"}
    assert [kind_of(ACT2FN[name]) for name in ("linear", "relu2", "laplace")] == [
        *(None, "relu", "other")
    ]


def test_a_pretrained_resnet_with_parabolic_cones_is_refused_with_a_recipe_that_works():
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    with pytest.raises(hs.InputError, match="NaN or infinite") as error:
        hs.convert(model, "parabolic_cone", example=IMAGES)
    include = ast.literal_eval(re.search(r"include=(\[.*\])", str(error.value))[1])
    assert (
        hs.convert(model, "parabolic_cone", example=IMAGES, include=include)(IMAGES)
        .isfinite()
        .all()
    )
