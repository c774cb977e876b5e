import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperstrip.data.dataset import Data, Split
from hyperstrip.errors import InputError
from hyperstrip.study.defaults import complete, design
from hyperstrip.study.settings import Settings


def settings(rows, shape=(4, 3), test=None, **asked):
    data = Data(np.zeros(shape, np.float32), np.arange(4) % 2, ("a", "b"), test=test)
    first = Split(np.empty(rows), np.empty(1), np.empty(1))
    return complete(Settings(activations=["relu"], **asked), data, first).as_dict()


@given(st.integers(100, 200_000))
def test_small_tables_get_enough_steps_and_large_ones_not_too_many(rows):
    chosen = settings(rows)
    assert 1000 <= chosen["epochs"] * math.ceil(rows / chosen["batch_size"]) <= 4000
    assert chosen["epochs"] >= 10


def test_a_larger_batch_gets_more_epochs():
    assert settings(3000, batch_size=512)["epochs"] > 4 * settings(3000, batch_size=32)["epochs"]


def test_tables_get_thirty_seeds_and_images_ten():
    cases = [{}, {"test": np.array([3])}, {"shape": (4, 8, 8, 3)}]
    assert [settings(100, **case)["seeds"] for case in cases] == [30, 30, 10]


@pytest.mark.parametrize(
    ("metric", "chance"),
    [
        ("accuracy", 0.75),
        ("balanced_accuracy", 0.5),
        ("auc", 0.5),
        ("log_loss", 0.56234),
        ("r2", 0),
    ],
)
def test_chance_is_the_score_of_a_constant_prediction(metric, chance):
    data = Data(np.zeros((6, 1), np.float32), np.array([1, 1, 0, 0, 0, 1]), ("a", "b"))
    found = design(data, [Split(np.arange(2), np.arange(0), np.arange(2, 6))], metric)
    assert (found["resplit"], found["test_to_train"]) == (True, 2)
    assert found["chance"] == pytest.approx(chance, abs=1e-5)


def test_one_odd_split_neither_sets_the_design_nor_stops_the_study():
    data = Data(np.zeros((6, 1), np.float32), np.array([1, 1, 0, 0, 0, 1]), ("a", "b"))
    odd = Split(np.arange(4), np.arange(0), np.array([5]))
    usual = Split(np.arange(4), np.arange(0), np.array([4, 5]))
    found = design(data, [odd, usual], "accuracy")
    assert (found["test_to_train"], found["chance"]) == (0.375, 0.75)
    assert design(data, [odd, usual], "auc")["chance"] == 0.5
    with pytest.raises(InputError, match="have no AUC"):
        design(data, [odd, odd], "auc")
