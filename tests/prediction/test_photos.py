"""Studies of images, on pixels or on a backbone's features, and their models."""

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from torch import nn

import hyperstrip as hs
from hyperstrip.cli import main
from hyperstrip.data.images.backbone import Backbone
from hyperstrip.data.sources import load_data


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.setenv("HYPERSTRIP_CACHE", str(tmp_path / "cache"))
    rng = np.random.default_rng(0)
    for number in range(60):
        pixels = rng.integers(0, 120, (20, 24, 3), np.uint8)
        pixels[..., 2 * (number % 2)] += 130
        folder = tmp_path / "photos" / ("red", "blue")[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return tmp_path / "photos"


def small_backbone(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.ReLU())


def test_a_model_of_pixels_takes_folders_files_and_images(study_of, photos, tmp_path, capsys):
    study = study_of(photos, widths=4, lr=1e-3, epochs=12, seeds=1, image_size=8)
    model, file = study.model(), photos / "red" / "0.png"
    assert model.score(photos) == 1
    with Image.open(file) as image:
        forms = [
            file,
            [str(file)],
            image,
            np.asarray(image.resize((8, 8))),
            [image.convert("RGBA")],
        ]
        assert [model.predict(form).tolist() for form in forms] == [["red"]] * len(forms)
    with pytest.raises(hs.InputError, match="Resize"):
        model.predict(np.zeros((2, 9, 9, 3), np.uint8))
    with pytest.raises(SystemExit):
        main(
            ["predict", str(study.folder), str(photos / "blue"), "--out", str(tmp_path / "out.csv")]
        )
    assert "On the 30 rows with a target: accuracy 100.0%" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "out.csv")["file"][0] == str(photos / "blue" / "1.png")


def test_a_cpu_takes_a_first_look_and_names_the_fuller_study(photos, tmp_path, capsys):
    study = hs.compare(photos, image_size=8, epochs=1, device="cpu", out=tmp_path / "study")
    assert study.settings["activations"] == ["relu", "cone", "parabolic_cone", "identity"]
    assert (study.settings["widths"], study.settings["seeds"]) == ([32], 6)
    assert "--widths 10,32,64 --lr 0.0001,0.001 --seeds 10 --epochs 1" in capsys.readouterr().out


def test_a_backbone_runs_once_stays_frozen_and_serves_predictions(study_of, photos, monkeypatch):
    backbone, sizes, forward = small_backbone(), [], Backbone._forward
    monkeypatch.setattr(Backbone, "_forward", lambda s, x: sizes.append(len(x)) or forward(s, x))
    study = study_of(photos, backbone=backbone, image_size=16)
    first = sum(sizes)
    study_of(photos, backbone=backbone, image_size=16)
    assert first > 60 > sum(sizes) - first
    assert backbone.training
    assert backbone[1].num_batches_tracked == 0
    assert study.model().score(photos) == 1
    assert hs.load_model(study.folder, backbone=small_backbone()).score(photos) == 1
    for other, message in ((None, "Give backbone= again"), (small_backbone(1), "differs")):
        with pytest.raises(hs.InputError, match=message):
            hs.load_model(study.folder, backbone=other)


def test_a_timm_backbone_gets_its_own_preprocessing(photos):
    network = timm.create_model("test_resnet.r160_in1k", num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    images = [
        Image.linear_gradient("L").rotate(9 * n).resize((300, 200)).convert("RGB")
        for n in range(20)
    ]
    found = load_data((np.stack(images), np.arange(20) % 2), backbone=network).x
    with torch.no_grad():
        expected = network(torch.stack([*map(transform, images)]))
    assert np.linalg.norm(found - expected.numpy()) < 0.02 * expected.norm()


def test_a_backbone_is_refused_for_a_table(customers):
    for table in (customers(), "digits"):
        with pytest.raises(hs.InputError, match="does not apply to a table"):
            load_data(table, backbone=small_backbone(), image_size=8)
