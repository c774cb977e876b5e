"""The model that a study ends with, and its file."""

import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import hyperstrip as hs


def test_the_recommended_model_and_any_other_predict_without_the_data(churn, customers):
    new, study = customers(seed=1), hs.load(churn.folder)
    model = study.model()
    assert (model.activation, model.width) == study.findings.choice
    assert model.score(new) == np.mean(model.predict(new) == new["churn"]) > 0.9
    assert (model.classes[model.predict_proba(new).argmax(1)] == model.predict(new)).all()
    np.testing.assert_array_equal(hs.load_model(churn.folder).predict(new), model.predict(new))
    assert isinstance(study.model("cone", width=4).module[1][1], hs.Cone)
    with pytest.raises(hs.InputError, match="at widths 4 and 16"):
        study.model("cone", width=5)


@pytest.mark.slow
def test_predicting_loads_no_engine(churn):
    code = f"""if True:
        import sys, hyperstrip as hs
        row = dict(spend=50, region="east", joined="2021-03-04")
        model = hs.load_model({str(churn.folder)!r})
        print(model.predict(row)[0], "hyperstrip.training" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "Yes False\n"


@pytest.mark.parametrize("labels", [[False, True], [-1, 7], [0.5, 2.5], ["01", "02"], ["a", "b"]])
@pytest.mark.parametrize("form", ["frame", "arrays", "file"])
def test_labels_come_back_as_they_went_in(study_of, customers, tmp_path, labels, form):
    frame = customers(100)[["spend"]]
    frame["y"] = y = np.array(labels)[(frame["spend"] > 50).to_numpy(int)]
    frame.to_csv(tmp_path / "a.csv", index=False)
    data = {"frame": frame, "arrays": (frame[["spend"]].to_numpy(), y), "file": tmp_path / "a.csv"}[
        form
    ]
    model = study_of(data, widths=4).model()
    assert [(type(v), v) for v in model.predict([[20.0], [80.0]]).tolist()] == [
        (type(v), v) for v in labels
    ]
    assert model.score(data) > 0.9


@pytest.mark.parametrize(
    ("written", "offset"), [("{:.2f}%", 0), ("${:,.2f}", 5000), ("{:.2f}", 1.7e12)]
)
def test_a_quantity_comes_back_in_its_own_units(study_of, customers, tmp_path, written, offset):
    frame = customers()[["spend", "region"]]
    y = offset + frame["spend"] / 2 + 5 * (frame["region"] == "east")
    frame.assign(y=y.map(written.format)).to_csv(tmp_path / "a.csv", index=False)
    model = study_of(tmp_path / "a.csv", widths=16).model()
    assert abs(model.predict(frame) - y).mean() < 0.3
    assert model.score(tmp_path / "a.csv") > 0.99
    with pytest.raises(hs.InputError, match="no probabilities"):
        model.predict_proba(frame)


def test_the_module_trains_further_and_is_saved_as_it_is(churn, customers, tmp_path):
    model, new = churn.model("cone"), customers(seed=2)
    before = model.predict_proba(new)
    model.module.train()(model.encode(new)).square().mean().backward()
    torch.optim.SGD(model.module.parameters(), 0.01).step()
    model.save(tmp_path / "mine.npz")
    assert model.module.training
    assert not np.allclose(model.predict_proba(new), before)
    np.testing.assert_array_equal(
        hs.load_model(tmp_path / "mine.npz").predict_proba(new), model.predict_proba(new)
    )


@pytest.mark.slow
def test_the_module_exports_to_onnx(churn, customers, tmp_path):
    model, new = (
        churn.model("cone"),
        customers(20).assign(spend=lambda f: f["spend"].mask(f.index < 3)),
    )
    x = model.encode(new)
    torch.onnx.export(model.module, (x[:2],), tmp_path / "m.onnx", dynamic_shapes=[{0: "rows"}])
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (logits,) = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    np.testing.assert_allclose(torch.tensor(logits).softmax(1), model.predict_proba(new), atol=1e-5)


def test_a_damaged_or_later_file_is_refused(churn, tmp_path):
    arrays = dict(np.load(churn.folder / "model.npz", allow_pickle=False))
    about = json.loads(arrays["about"].tobytes()) | {"hyperstrip_model_format": 99}
    np.savez(
        tmp_path / "later",
        **arrays | {"about": np.frombuffer(json.dumps(about).encode(), np.uint8)},
    )
    (tmp_path / "cut.npz").write_bytes((churn.folder / "model.npz").read_bytes()[:900])
    for name, message in (("later", "later release"), ("cut", "damaged"), ("none", "no model")):
        with pytest.raises(hs.InputError, match=message):
            hs.load_model(tmp_path / f"{name}.npz")


def normalized(activation, width, inputs, outputs):
    return nn.Sequential(
        nn.LazyLinear(width), nn.BatchNorm1d(width), activation(), nn.Linear(width, outputs)
    )


def edited(activation, width, inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.Tanh(), nn.Linear(width, outputs)
    )


def test_an_own_model_is_given_again_and_other_networks_train_on_demand(study_of, customers):
    data = customers()
    study = study_of(data, model=normalized, epochs=15)
    expected, loaded = study.model().predict_proba(data), hs.load(study.folder)
    np.testing.assert_array_equal(loaded.model(model=normalized).predict_proba(data), expected)
    with pytest.raises(hs.InputError, match="Give it again as model="):
        loaded.model()
    with pytest.raises(hs.InputError, match="other outputs"):
        loaded.model(model=edited)
    other = "cone" if study.findings.choice[0] == "relu" else "relu"
    for given, message in ((None, "was in memory"), (customers(seed=1), "data differs")):
        with pytest.raises(hs.InputError, match=message):
            loaded.model(other, model=normalized, data=given)
    assert loaded.model(other, model=normalized, data=data).score(data) > 0.8


def test_an_own_activation_keeps_what_it_learned(study_of, customers):
    study = study_of(customers(), activations={"bent": nn.PReLU}, epochs=10, widths=4)
    assert set(study.learned["activation"]) == {"bent"}
    assert (study.learned["mean"] != 0.25).all()
    assert "What your activations learned" in (study.folder / "report.html").read_text("utf-8")
    slope = study.model("bent").module[1][1].weight
    assert hs.load(study.folder).model({"bent": nn.PReLU}).module[1][1].weight == slope != 0.25


def test_early_stopping_shortens_the_final_training(study_of, customers, monkeypatch):
    from hyperstrip.study import run

    noise, seen, refit = customers(100), [], run.refit
    noise["churn"] = np.random.default_rng(5).integers(0, 2, 100)
    monkeypatch.setattr(run, "refit", lambda *given: seen.extend(given[2]) or refit(*given))
    study_of(noise, early_stopping=True)
    assert 0 < max(order.epochs for order in seen) < 20
