import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hyperstrip as hs
from hyperstrip.study.storage.store import Key, Snapshot, Store
from hyperstrip.training.spec import MEASURES

names = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1)
keys = st.builds(Key, names, st.integers(1, 2**16), st.floats(1e-9, 1e3), st.integers(0, 10**5))


def finished(trials, fill=0.5):
    return Snapshot(trials, [7] * len(trials), np.full((len(trials), 2, len(MEASURES)), fill, "f"))


@given(st.lists(keys, min_size=1, max_size=5, unique=True))
def test_any_trial_is_found_again_under_its_key(tmp_path_factory, trials):
    folder = tmp_path_factory.mktemp("store")
    Store(folder).save(finished(trials))
    assert list(Store(folder).finished) == trials


def test_a_trial_that_finishes_twice_keeps_its_first_result(tmp_path):
    one, two = Key("relu", 4, 0.1, 0), Key("relu", 4, 0.1, 1)
    store = Store(tmp_path)
    store.save(finished([one], 0.25))
    store.save(finished([one, two], 0.75))
    found = Store(tmp_path).finished
    assert (found[one].curve[0, 0], found[two].curve[0, 0]) == (0.25, 0.75)


def test_a_folder_in_format_1_opens_whatever_measures_it_recorded(tmp_path):
    """Written out by hand: if this test must change, stored studies have stopped opening."""
    settings = {"data": "digits", "baseline": "relu", "activations": ["relu", "cone"]}
    settings |= {"widths": [4], "lr": [0.01], "seeds": 1, "epochs": 1, "batch_size": 32}
    settings |= {"metric": "accuracy", "margin": 0.01, "dropout": 0.0, "validation": True}
    record = {
        "hyperstrip_study_format": 1,
        "name": "digits",
        "description": [],
        "settings": settings | {"device": "cpu", "precision": "fp32"},
        "design": {"resplit": True, "test_to_train": 0.33, "chance": 0.1},
        "fingerprints": {"data": "0", "model": None, "activations": {}},
        "versions": {"hyperstrip": "0.1.0"},
        "preset": None,
        "preset_command": None,
    }
    (tmp_path / "study.json").write_text(json.dumps(record))
    (tmp_path / "stacks").mkdir()
    np.savez(
        tmp_path / "stacks" / "a.npz",
        **{"activation": ["relu", "cone"], "width": [4, 4], "lr": [0.01] * 2, "seed": [0, 0]},
        parameters=[310, 310],
        measures=["test_score", "retired", "train_loss"],
        curves=np.array([[[0.5, 9, 1]], [[0.75, 9, 1]]], np.float32),
        version="0.1.0",
    )
    study = hs.load(tmp_path)
    assert study.trials.test_accuracy.tolist() == [0.5, 0.75]
    assert study.verdicts.difference.tolist() == [0.25]
    (tmp_path / "study.json").write_text(json.dumps(record | {"hyperstrip_study_format": 99}))
    with pytest.raises(hs.InputError, match="later release"):
        hs.load(tmp_path)


@pytest.mark.parametrize("damage", ["cut", "empty", "pickle"])
def test_a_damaged_stack_is_named_and_deleting_it_mends_the_study(run, damage):
    run()
    (stack,) = Path("study/stacks").iterdir()
    if damage == "pickle":
        np.savez(stack, **dict(np.load(stack)) | {"activation": np.array(["relu"] * 4, object)})
    else:
        stack.write_bytes(stack.read_bytes()[: 500 * (damage == "cut")])
    with pytest.raises(hs.InputError, match=f"{stack.name} is damaged"):
        hs.load("study")
    stack.unlink()
    assert len(run().trials) == 4
