"""What users stored with a release must go on opening. Add files to stored/; never rewrite one."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone

import hyperstrip as hs
from hyperstrip.cli import main

STORED = Path(__file__).with_name("stored")


def test_a_study_in_format_1():
    study = hs.load(STORED / "study-1")
    written = pd.read_csv(STORED / "study-1" / "trials.csv")
    pd.testing.assert_frame_equal(study.trials[written.columns], written, check_dtype=False)
    assert len(study.curves) == 4 * 8
    verdicts = pd.read_csv(STORED / "study-1" / "verdicts.csv")
    assert study.verdicts["difference"].tolist() == pytest.approx(verdicts["difference"].tolist())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_an_estimator_in_format_1():
    model = pickle.loads((STORED / "classifier-1.pickle").read_bytes())  # it learned |x + y| < 1
    assert model.predict([[-2, 0], [0.3, 0.2], [1, 1]]).tolist() == [0, 1, 0]


def test_pickled_layers():
    layers = torch.load(STORED / "layers-1.pt", weights_only=False)
    assert layers(torch.tensor([[1.5, 3.0]]))[0].tolist() == pytest.approx([2.9375, -9.25])


def test_the_report_of_a_study_in_format_1_can_be_rebuilt(tmp_path):
    folder = shutil.copytree(STORED / "study-1", tmp_path / "study")
    with pytest.raises(SystemExit, match="0"):
        main(["report", str(folder)])
    assert hs.load(folder).findings.headline in (folder / "report.html").read_text("utf-8")
    for name in ("study.json", "trials.csv"):
        assert (folder / name).read_bytes() == (STORED / "study-1" / name).read_bytes()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", [1, 2])
def test_estimators_predict_as_they_did_and_describe_themselves(version, capsys):
    saved = pickle.loads((STORED / f"estimators-{version}.pickle").read_bytes())
    for name, model in saved["models"].items():
        found = getattr(model, "predict_proba", model.predict)(pd.DataFrame(saved["rows"]))
        np.testing.assert_allclose(found, saved["outputs"][name], rtol=1e-9)
        model.describe()
        assert capsys.readouterr().out.count("Rule ") == model.n_strips_
        assert clone(model).prune == (version > 1)


def test_pickled_converted_models_compute_what_they_did():
    saved = torch.load(STORED / "converted-1.pt", weights_only=False)
    found = {name: model(saved["x"]) for name, model in saved["models"].items()}
    torch.testing.assert_close(found, saved["outputs"])


def test_a_suite_and_its_models_in_format_2():
    suite, written = hs.load(STORED / "suite-2"), pd.read_csv(STORED / "suite-2" / "verdicts.csv")
    assert suite.verdicts["difference"].tolist() == pytest.approx(written["difference"].tolist())
    row = {"spend": "52,5", "plan": "PRO", "since": "3 Feb 2021"}
    assert suite.studies["churn"].model().predict(row).tolist() == ["yes"]
    amount = hs.load_model(STORED / "suite-2" / "amounts").predict([[0.5, 1.0]])
    assert amount.tolist() == pytest.approx([101.5], abs=0.1)
