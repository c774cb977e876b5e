import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperstrip import InputError
from hyperstrip.study.options import check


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
