"""A converted transformers model comes back as it was saved, or not at all."""

import copy
import json
import subprocess
import sys

import pytest
import torch
import transformers
from torch import nn
from transformers import AutoModel, AutoModelForMaskedLM, BertForMaskedLM, BertModel

import hyperstrip as hs
from hyperstrip.activations import BUILT_IN
from hyperstrip.surgery.pretrained import from_pretrained

TOKENS = {"input_ids": torch.randint(50, (2, 6), generator=torch.Generator().manual_seed(0))}
SIZES = {
    "hidden_size": 8,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
}
ADVICE = r"hyperstrip\.from_pretrained"
LAST = "bert.encoder.layer.1.intermediate.intermediate_act_fn"


def bert(cls=BertForMaskedLM):
    torch.manual_seed(0)
    return cls(transformers.BertConfig(vocab_size=50, initializer_range=0.5, **SIZES)).eval()


def converted(activation="parameterized_cone", model=None, example=TOKENS, **options):
    """With α, β and γ moved from where they start."""
    model = hs.convert(model or bert(), activation, example=example, **options)
    for layer in model.modules():
        for parameter in layer.parameters() if isinstance(layer, hs.ParameterizedCone) else ():
            parameter.data += torch.rand_like(parameter) / 4
    return model


def same(first, second, example=TOKENS):
    with torch.no_grad():
        return torch.equal(first.eval()(**example)[0], second.eval()(**example)[0])


def edit_record(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config["hyperstrip"])
    (folder / "config.json").write_text(json.dumps(config))


def python(code, *arguments):
    run = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_activation_comes_back_in_a_part_of_the_model(tmp_path, name):
    model = converted(name, include=LAST)
    model.save_pretrained(tmp_path)
    loaded = from_pretrained(tmp_path, AutoModelForMaskedLM)
    assert type(loaded) is BertForMaskedLM
    assert same(loaded, model)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_settings_survive_two_conversions_shards_and_a_second_save(tmp_path, dtype):
    start = hs.ParameterizedCone(alpha=2, freeze="beta")
    model = converted(start, bert().to(dtype), include="bert", per_channel=True)
    loaded = converted("cone", model)
    for folder in (tmp_path / "first", tmp_path / "second"):
        loaded.save_pretrained(folder, max_shard_size="2KB")
        loaded = from_pretrained(folder, BertForMaskedLM)
        assert same(loaded, model)
        assert repr(loaded) == repr(model)


@pytest.mark.parametrize("options", [{}, {"attn_implementation": "eager", "dtype": "bfloat16"}])
@pytest.mark.parametrize("cls", [AutoModel, BertModel, BertForMaskedLM])
def test_a_plain_load_is_an_error_that_names_the_way(tmp_path, cls, options):
    bert().save_pretrained(tmp_path)  # saved over, as a fine-tuned model often is
    converted("cone", include=LAST).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=ADVICE):
        cls.from_pretrained(tmp_path, **options)


def test_a_model_loads_without_its_head_or_under_a_new_one(tmp_path):
    model = converted()
    model.save_pretrained(tmp_path / "whole")
    assert same(from_pretrained(tmp_path / "whole", AutoModel), model.bert)
    model.bert.save_pretrained(tmp_path / "body")
    for folder in ("whole", "body"):
        cls = transformers.AutoModelForSequenceClassification
        classifier = from_pretrained(tmp_path / folder, cls, num_labels=3)
        assert classifier.num_labels == 3
        assert same(classifier.bert, model.bert)


def test_a_copy_of_a_model_in_which_one_block_was_converted_by_itself(tmp_path):
    model = bert()
    converted(model=model.bert.encoder.layer[1], example=torch.randn(1, 3, 8))
    copy.deepcopy(model).save_pretrained(tmp_path)
    assert same(from_pretrained(tmp_path, BertForMaskedLM), model)


def test_a_model_that_shares_its_config_with_a_converted_one_saves_and_loads_as_ever(tmp_path):
    model = converted()
    model.save_pretrained(tmp_path)
    other = BertForMaskedLM(model.config)
    other.save_pretrained(tmp_path)
    assert same(BertForMaskedLM.from_pretrained(tmp_path), other)
    assert same(from_pretrained(tmp_path, AutoModelForMaskedLM), other)


def test_a_model_whose_weights_are_renamed_on_saving(tmp_path):
    config = transformers.ViTConfig(image_size=8, patch_size=4, **SIZES)
    images = {"pixel_values": torch.randn(2, 3, 8, 8)}
    model = converted(model=transformers.ViTForImageClassification(config), example=images)
    model.save_pretrained(tmp_path)
    assert same(from_pretrained(tmp_path, type(model)), model, images)


def test_a_tower_of_a_converted_model_does_not_load_with_its_old_activation(tmp_path):
    vision = SIZES | {"image_size": 8, "patch_size": 4}
    config = transformers.CLIPConfig(text_config=SIZES, vision_config=vision)
    example = TOKENS | {"pixel_values": torch.randn(2, 3, 8, 8)}
    model = converted("cone", transformers.CLIPModel(config), example)
    model.save_pretrained(tmp_path)
    loaded = from_pretrained(tmp_path, AutoModel)
    assert same(loaded, model, example)
    assert "hyperstrip" not in loaded.config.to_json_string()
    with pytest.raises(ValueError, match=ADVICE):
        transformers.CLIPTextModel.from_pretrained(tmp_path)
    with pytest.raises(hs.InputError, match="the class that saved it"):
        from_pretrained(tmp_path, transformers.CLIPTextModel)


@pytest.mark.parametrize("own", [torch.sin, "torch:sin", nn.LeakyReLU(0.3), nn.PReLU])
def test_an_own_activation_must_be_given_again(tmp_path, own):
    model = converted(own, include=LAST)
    model.save_pretrained(tmp_path)
    for wrong in (None, nn.LeakyReLU(0.2), {"cls": own}):
        with pytest.raises(hs.InputError, match=f"{LAST}.*Pass it as activation="):
            from_pretrained(tmp_path, BertForMaskedLM, activation=wrong)
    for given in (own, {LAST: own}):
        assert same(from_pretrained(tmp_path, BertForMaskedLM, activation=given), model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: r["layers"][LAST].update(activation="planted:act"), "damaged"),
        (lambda r: r["layers"][LAST].update(own="planted:act"), "code is not saved"),
        (lambda r: r["layers"][LAST].update(activation="parameterized_cone"), "weights lack"),
        (lambda r: r["layers"].update(bert=r["layers"][LAST]), "no activation there"),
        (lambda r: r.update(layers=[]), "damaged"),
        (lambda r: r.update(format=2), "no older than"),
    ],
)
def test_a_bad_record_is_refused_and_imports_nothing(tmp_path, monkeypatch, change, message):
    (tmp_path / "planted.py").write_text("act = abs")
    monkeypatch.syspath_prepend(tmp_path)
    converted("cone").save_pretrained(tmp_path)
    edit_record(tmp_path, change)
    with pytest.raises(hs.InputError, match=message):
        from_pretrained(tmp_path, BertForMaskedLM)
    assert "planted" not in sys.modules


@pytest.mark.slow
def test_a_model_that_was_pickled_still_saves_its_conversion(tmp_path):
    model = converted("tanh")
    torch.save(model, tmp_path / "model.pt")
    load = "import sys, torch; torch.load(sys.argv[1], weights_only=False)"
    python(f"{load}.save_pretrained(sys.argv[2])", tmp_path / "model.pt", tmp_path)
    assert same(from_pretrained(tmp_path, BertForMaskedLM), model)


@pytest.mark.slow
def test_a_trainers_checkpoints_load_and_resume(tmp_path):
    def train(model, checkpoint=None):
        rows = [{"input_ids": row, "labels": row} for row in TOKENS["input_ids"]] * 4
        steps = {"max_steps": 4, "save_steps": 2, "per_device_train_batch_size": 2}
        arguments = transformers.TrainingArguments(
            tmp_path, learning_rate=0.01, use_cpu=True, report_to=[], **steps
        )
        transformers.Trainer(model, arguments, train_dataset=rows).train(checkpoint)
        return model

    model, halfway = train(converted(include=LAST)), str(tmp_path / "checkpoint-2")
    assert same(from_pretrained(tmp_path / "checkpoint-4", AutoModelForMaskedLM), model)
    with pytest.raises(ValueError, match=ADVICE):
        AutoModelForMaskedLM.from_pretrained(halfway)
    resumed = from_pretrained(halfway, AutoModelForMaskedLM)
    assert not same(resumed, model)
    assert same(train(resumed, halfway), model)


IN_A_NEW_PROCESS = """
import copy, sys, pytest, torch, transformers
folder, cls = sys.argv[1], getattr(transformers, sys.argv[2])
with pytest.raises(ValueError, match="hyperstrip.from_pretrained"):
    cls.from_pretrained(folder)
assert "hyperstrip" not in sys.modules
from hyperstrip.surgery.pretrained import from_pretrained
batch = transformers.AutoTokenizer.from_pretrained(folder)(sys.argv[3], return_tensors="pt")
model = copy.deepcopy(from_pretrained(folder, cls))
with torch.no_grad():
    assert torch.equal(model(**batch).logits, torch.load(sys.argv[4]))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cls", "layers"),
    [
        ("distilbert-base-uncased-finetuned-sst-2-english", "SequenceClassification", "*.layer"),
        ("distilgpt2", "CausalLM", "*.h"),
    ],
)
def test_models_from_the_hub_give_the_same_logits_in_a_new_process(tmp_path, name, cls, layers):
    name, cls, text = f"distilbert/{name}", f"AutoModelFor{cls}", "A cone is positive on a strip."
    # Both sides copy the weights, since a product's last bit depends on how they are aligned.
    model = copy.deepcopy(getattr(transformers, cls).from_pretrained(name))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batch = tokenizer(text, return_tensors="pt")
    hs.convert(model, "cone", example=batch, include=f"{layers}.4")
    hs.convert(model, "parameterized_cone", example=batch, include=f"{layers}.5", per_channel=True)
    labels = batch.input_ids if model.can_generate() else torch.tensor([0])
    torch.manual_seed(0)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    for _ in range(3):
        model.train()(**batch, labels=labels).loss.backward()
        optimizer.step()
        model.zero_grad()
    (cone,) = (layer for layer in model.modules() if isinstance(layer, hs.ParameterizedCone))
    assert all(parameter.std() > 0 for parameter in cone.parameters())
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path)
    with torch.no_grad():
        torch.save(model.eval()(**batch).logits, tmp_path / "logits.pt")
    python(IN_A_NEW_PROCESS, tmp_path, cls, text, tmp_path / "logits.pt")
