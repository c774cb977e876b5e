"""What users stored with a release must go on opening. Add files to stored/; never rewrite one."""

import pickle
from pathlib import Path

import pandas as pd
import pytest
import torch

import hyperstrip as hs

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
