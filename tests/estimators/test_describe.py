"""What `describe` prints is the model: these tests predict from the text alone."""

import ast
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from hyperstrip.activations import CONES
from hyperstrip.sklearn import StripClassifier, StripRegressor

NUMBER = r"[+-]?\d[\d.]*(?:e[+-]\d+)?"


def described(model):
    model.describe(file := io.StringIO())
    return file.getvalue()


def terms_of(total):
    found = re.findall(rf"([+-]?) ?(?:({NUMBER})·)?('[^']*'|\w+)", total)
    return {
        ast.literal_eval(name) if name[0] == "'" else name: float(sign + (factor or "1"))
        for sign, factor, name in found
    }


def effects_of(text):
    return np.array([float(part.split(" for ")[0]) for part in text.split(", ")])


def scores_from_text(text, table):
    text = text.replace("−", "-")
    power = re.search(rf"\|\^({NUMBER})", text)
    scores = np.tile(effects_of(re.search("Base: (.*)", text)[1]), (len(table), 1))
    for rule, effects in re.findall(r"Rule \d+: (.*)\n  effect: (.*)", text):
        low, total, *high = rule.split(" < ")
        s = sum(factor * table[name].to_numpy() for name, factor in terms_of(total).items())
        if high:
            offset = (2 * s - float(low) - float(high[0])) / (float(high[0]) - float(low))
            depth = 1 - np.abs(offset) ** float(power[1] if power else 1)
        else:
            depth = np.maximum(s - float(low), 0)
        scores += np.outer(depth, effects_of(effects))
    return scores


def table_and_value(seed=0, rows=300):
    z = np.random.default_rng(seed).normal(size=(rows, 6))
    names = ["length", "depth (mm)", "a - b", "seconds", "tiny", "noise"]
    table = pd.DataFrame(z * [1, 40, 3, 500, 1e-7, 1] + [5, 0, -9, 1.7e9, 0, 0], columns=names)
    value = np.abs(z[:, 0] - z[:, 1]) - np.abs(z[:, 3] + 0.5 * z[:, 4])
    return table.assign(constant=3.0), value


@pytest.mark.parametrize("max_terms", [None, 2])
@pytest.mark.parametrize("activation", [*CONES, "relu"])
def test_the_text_gives_the_predictions(activation, max_terms):
    (table, value), (fresh, truth) = table_and_value(), table_and_value(1)
    options = {"activation": activation, "max_terms": max_terms, "random_state": 0}
    labels = np.array(["low", "mid", "high up"])[np.digitize(value, [-0.5, 0.5])]
    classifier = StripClassifier(6, **options).fit(table, labels)
    scores = scores_from_text(described(classifier), fresh)
    np.testing.assert_allclose(softmax(scores, axis=1), classifier.predict_proba(fresh), atol=1e-6)
    regressor = StripRegressor(6, **options).fit(table, 1000 * value + 1e6)
    values = scores_from_text(described(regressor), fresh)[:, 0]
    np.testing.assert_allclose(values, regressor.predict(fresh), atol=1e-3, rtol=0)
    assert regressor.score(fresh, 1000 * truth + 1e6) > 0.8
    assert "constant" not in described(regressor)
    assert np.count_nonzero(regressor.rules_.coefficients, axis=1).max() <= (max_terms or 6)


def test_sparse_rules_find_the_columns_and_their_ratio():
    model = StripRegressor(2, random_state=0, max_terms=2).fit(*table_and_value())
    sums = re.findall("< (.*) <", described(model).replace("−", "-").split("Base")[1])
    first, second = sorted(map(terms_of, sums), key=min)
    assert first["depth (mm)"] / first["length"] == pytest.approx(-1 / 40, rel=0.02)
    assert second == pytest.approx({"seconds": 1, "tiny": 0.5 * 500 / 1e-7}, rel=0.02)


def test_one_strip_between_two_classes_has_the_decision_as_its_edges(capsys):
    x = np.linspace(0, 10, 500)[:, None]
    model = StripClassifier(1, random_state=0).fit(x, (x[:, 0] > 2) & (x[:, 0] < 3.5))
    model.describe()
    edges = re.search("Rule 1: (.*) < x0 < (.*)", capsys.readouterr().out).groups()
    assert list(map(float, edges)) == pytest.approx([2, 3.5], abs=0.05)


@settings(max_examples=10)
@given(st.integers(-100, 100), st.integers(-100, 100), st.sampled_from([0, 1e3, -1e9]))
def test_rounding_loses_nothing_in_any_scale(x_power, y_power, offset):
    z = np.random.default_rng(0).normal(size=(100, 2))
    x, y = (z + offset) * 10.0**x_power, (np.abs(z @ [1, 0.37]) + offset) * 10.0**y_power
    assert StripRegressor(1, random_state=0).fit(x, y).score(x, y) > 0.9999


def test_a_model_with_nothing_to_go_on_has_no_rules():
    model = StripRegressor(random_state=0).fit(np.ones((4, 2)), [1, 2, 3, 6])
    assert model.n_strips_ == 0
    assert scores_from_text(described(model), [0])[0] == pytest.approx(3, abs=0.05)
