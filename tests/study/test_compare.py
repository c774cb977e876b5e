import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from torch import nn

import hyperstrip as hs
from hyperstrip.report.page import Section
from hyperstrip.study.output import Preset, rebuild

KEY = ["activation", "width", "lr", "seed"]
NET = """
from torch import nn

def build(activation, width):
    layers = nn.Linear(3, width), nn.BatchNorm1d(width), activation(), nn.Dropout(0.1)
    return nn.Sequential(*layers, nn.Linear(width, 2))
"""


def test_the_folder_holds_what_the_study_returns(run):
    study = run(widths=[2, 4], lr=[0.01, 0.1])
    assert list(study.trials) == [*KEY, "status", "parameters", "val_accuracy", "test_accuracy"]
    assert len(study.trials) == 16
    assert study.trials.query("width == 4").parameters.unique().tolist() == [3 * 4 + 4 + 4 * 2 + 2]
    last = study.curves.query("epoch == 3").reset_index(drop=True)
    assert_frame_equal(last[[*KEY, "test_accuracy"]], study.trials[[*KEY, "test_accuracy"]])
    assert_frame_equal(pd.read_csv("study/trials.csv"), study.trials)
    written = pd.read_csv("study/curves.csv")
    assert_frame_equal(written, study.curves, rtol=1e-4, check_dtype=False)
    assert pd.read_csv("study/verdicts.csv").verdict.tolist() == study.verdicts.verdict.tolist()
    assert "<html" in Path("study/report.html").read_text()
    loaded = hs.load("study")
    assert_frame_equal(loaded.curves, study.curves)
    assert (loaded.settings, loaded.design) == (study.settings, study.design)


def test_the_baseline_alone_trains_at_its_own_widths_and_the_folder_keeps_them(run, watch):
    study = run(baseline_widths=[2, 4, 8])
    cells = [("relu", 2), ("relu", 4), ("relu", 8), ("cone", 4)]
    assert sorted({trial[:2] for trial in watch.trials}) == sorted(cells)
    assert study.verdicts[["activation", "width"]].to_numpy().tolist() == [["cone", 4]]
    assert study.settings["baseline_widths"] == [2, 4, 8]
    assert study.model("relu", 8).width == 8
    run(activations=["relu", "gelu"])
    assert len(hs.load("study").trials) == 2 * (len(cells) + 1)


def test_a_baseline_whose_name_holds_a_comma_gets_its_own_widths(run):
    own = {"leaky, 0.2": nn.LeakyReLU(0.2), "cone": "cone"}
    trials = run(activations=own, baseline="leaky, 0.2", baseline_widths=[8]).trials
    assert set(trials.query("width == 8").activation) == {"leaky, 0.2"}


def test_by_default_cones_learn_a_strip_that_the_control_cannot(run):
    study = run(activations=None, control=True, lr=None, seeds=None, epochs=None)
    assert len(study.trials) == 6 * 3 * 30
    scores = study.findings.scores.set_index("activation")["mean"]
    assert scores[["cone", "parabolic_cone", "parameterized_cone"]].min() > 0.9
    assert study.verdicts.set_index("activation").verdict["identity"] == "worse"


def test_the_baseline_and_the_control_are_added(run):
    study = run(activations="cone", baseline="gelu", control=True)
    assert study.trials.activation.unique().tolist() == ["gelu", "cone", "identity"]
    assert set(study.verdicts.baseline) == {"gelu"}


def test_regression_and_other_metrics_name_their_columns(run, strip):
    values = replace(strip, y=strip.x[:, 0].astype(float), classes=())
    assert list(run(data=values).trials)[-3:] == ["parameters", "val_r2", "test_r2"]
    scored = list(run(metric="auc", out="auc").trials)[-4:]
    assert scored == ["val_auc", "test_auc", "val_accuracy", "test_accuracy"]


def test_a_diverged_trial_is_marked_and_harms_no_other(run):
    study = run(activations={"broken": lambda z: z * torch.nan, "cone": "cone"})
    broken = study.trials.activation == "broken"
    assert (study.trials.status == np.where(broken, "diverged", "ok")).all()
    assert (study.trials.test_accuracy.isna() == broken).all()


def test_the_data_is_described_before_training_and_quiet_prints_nothing(run, watch, capsys):
    printed = []
    watch.before_advance = lambda _: printed.append(capsys.readouterr().out)
    run(quiet=False)
    assert "120 rows" in printed[0]
    assert "report.html" in capsys.readouterr().out
    run()
    assert capsys.readouterr() == ("", "")


def test_own_model_and_activations(run, write_module):
    write_module("net", NET + "\ndef bump(z):\n    return (-z * z).exp()\n")
    study = run(model="net:build", activations=["net:bump", nn.PReLU], seeds=1)
    counts = study.trials.set_index("activation").parameters
    assert counts.to_dict() == {"relu": 34, "net:bump": 34, "PReLU": 35}
    assert (study.trials.status == "ok").all()


def test_two_activations_of_one_name_need_a_dict(run):
    soft, sharp = partial(nn.Softplus, beta=1), partial(nn.Softplus, beta=9)
    with pytest.raises(hs.InputError, match="both called 'Softplus'"):
        run(activations=[soft, sharp])
    study = run(activations={"soft": soft, "sharp": sharp}, baseline=sharp)
    assert study.verdicts[["activation", "baseline"]].to_numpy().tolist() == [["soft", "sharp"]]


def test_names_cannot_become_spreadsheet_formulas(run):
    names = ['=SUM(1,"2")', "@cell"]
    study = run(activations=dict(zip(names, [torch.sin, torch.cos], strict=True)), baseline="@cell")
    assert study.trials.activation.unique().tolist() == names
    for file in ("trials", "curves"):
        assert set(pd.read_csv(f"study/{file}.csv").activation) == {f"'{name}" for name in names}
    assert pd.read_csv("study/verdicts.csv").baseline.tolist() == ["'@cell"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (NET.replace("Linear(width, 2)", "Linear(width, 7)"), r"shape \(2, 2\)"),
        (NET.replace("Linear(3, width)", "Linear(5, width)"), "your model with relu at width 4"),
        (NET.replace("    layers =", "    assert width < 8\n    layers ="), "8 failed at net.py:5"),
        (NET.replace("activation()", "nn.ReLU()"), r"activation\(\)"),
        ("raise OSError('no\\nweights')", "net.py:1: OSError: no weights"),
        ("def build(): ...", "TypeError"),
        ("def build(activation, width): return 3", "gave a int"),
    ],
    ids=["outputs", "inputs", "one width", "unused", "import", "signature", "no module"],
)
def test_a_faulty_model_gets_one_line_and_leaves_nothing(run, write_module, fault, message):
    write_module("net", fault)
    with pytest.raises(hs.InputError, match=message) as raised:
        run(model="net:build", widths=[4, 8], out="new/study")
    assert "\n" not in str(raised.value)
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metric": "r2"}, "does not suit classification"),
        ({"validation": False, "lr": [0.1, 0.2]}, "Give one rate"),
        ({"seeds": 10**9}, "pass the limit"),
        ({"epochs": 10**9}, "pass the limit"),
        ({"model": nn.Linear(3, 2)}, "Give a function"),
        ({"model": lambda activation, width: None, "dropout": 0.5}, "built-in models"),
        ({"activations": {"relu": torch.sin}}, "built in"),
        ({"device": "abacus"}, "abacus"),
    ],
)
def test_settings_that_cannot_work_are_refused(run, changes, message):
    with pytest.raises(hs.InputError, match=message):
        run(**changes)
    assert not Path("study").exists()


def test_a_preset_is_one_call(run, strip):
    def sections(study):
        return [Section("The claims", [f"Judged on {len(study.trials)} trials."])]

    preset = Preset("tiny", "hyperstrip reproduce tiny", sections)
    fixed = replace(strip, test=np.arange(90, 120))
    study = run(data=fixed, dropout=0.5, validation=False, preset=preset)
    assert study.trials.val_accuracy.isna().all()
    assert not study.design.resplit
    assert (hs.load("study").preset, hs.load("study").command) == ("tiny", preset.command)
    page = Path("study/report.html").read_text()
    assert "Judged on 4 trials." in page
    Path("study/report.html").unlink()
    rebuild(Path("study"), sections)
    assert Path("study/report.html").read_text() == page


def test_the_command_of_a_study_made_in_python_repeats_it(run, strip):
    study = run(margin=0.03)
    again = eval(study.command, {"hs": hs, "data": strip})
    assert again.settings == study.settings
    assert_frame_equal(again.trials, study.trials)


def test_the_record_names_the_format_the_hardware_and_the_libraries(run):
    run()
    record = json.loads(Path("study/study.json").read_text())
    assert record["hyperstrip_study_format"] == 2
    assert (record["settings"]["device"], record["settings"]["precision"]) == ("cpu", "fp32")
    assert torch.__version__.startswith(record["versions"]["torch"])
