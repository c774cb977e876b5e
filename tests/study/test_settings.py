import inspect
import json

import numpy as np
import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st

import hyperstrip as hs
from hyperstrip import InputError, cli
from hyperstrip.study.settings import FIELDS, Settings


def check(**given):
    return Settings.checked(**given).changed()


@given(st.lists(st.integers(1, 65_536), min_size=1), st.lists(st.floats(1e-9, 10), min_size=1))
def test_text_lists_and_arrays_give_the_same_plain_values(widths, rates):
    expected = {"widths": sorted(set(widths)), "lr": sorted(set(rates))}
    assert check(widths=str(widths)[1:-1], lr=str(rates)[1:-1]) == expected
    from_arrays = check(widths=np.array(widths), lr=np.array(rates))
    assert repr(from_arrays) == repr(expected)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("widths", [0, "4,-1", "4;8", 2.5, "", [], 10**6, True]),
        ("lr", [0, "nan", "inf", "fast", "0,01"]),
        ("seeds", [0, 1.5, [0, 1]]),
        ("epochs", [-1]),
        ("batch_size", [0]),
        ("margin", [0, float("nan")]),
        ("dropout", [1, -0.1]),
        ("metric", ["f1"]),
        ("precision", ["fp8"]),
    ],
)
def test_a_bad_value_is_refused_with_the_fix(name, values):
    for value in values:
        with pytest.raises(InputError, match=r"\. (Give|Choose from) "):
            check(**{name: value})


def test_every_setting_is_an_argument_and_all_but_one_are_flags():
    assert set(FIELDS) <= set(inspect.signature(hs.compare).parameters)
    flags = {option.name for option in typer.main.get_command(cli.app).commands["compare"].params}
    assert set(FIELDS) - flags == {"validation"}


def test_a_record_that_lacks_a_setting_opens_and_resumes_with_its_default(run, watch):
    first = run(out=None)
    record = json.loads((first.folder / "study.json").read_text())
    del record["settings"]["dropout"]
    (first.folder / "study.json").write_text(json.dumps(record))
    assert hs.load(first.folder).settings == first.settings
    assert (run(out=None).folder, len(watch.stacks)) == (first.folder, 1)
