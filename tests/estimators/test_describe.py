"""What `describe` prints is the model: these tests predict from the text alone."""

import ast
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

from hyperstrip.activations import CONES
from hyperstrip.sklearn import StripClassifier, StripRegressor

NUMBER = r"[+-]?\d[\d.]*(?:e[+-]\d+)?"
NAME = r"(?:'[^']*'|\w+)"
FEATURE = rf"\({NAME} is (?:not )?{NAME}\)|(?:sin|cos)\(time\({NAME}\)\)|days\({NAME}\)|{NAME}"


def described(model):
    model.describe(file := io.StringIO())
    return file.getvalue().replace("−", "-")


def conditions(model):
    return re.findall(r"Rule \d+: (.*)", described(model))


def unquoted(name):
    return ast.literal_eval(name) if name[0] == "'" else name


def terms_of(total):
    found = re.findall(rf"([+-]?) ?(?:({NUMBER})·)?({FEATURE})", total)
    return {name: float(sign + (factor or "1")) for sign, factor, name in found}


def effects_of(text):
    return np.array([float(part.split(" for ")[0]) for part in text.split(", ")])


def quantities_from_text(text, table):
    """By name: the values with blanks filled, and where those were."""
    found = {}
    pattern = rf"  ({FEATURE}): ({NUMBER}) to ({NUMBER})(?: days since (.*))?; a blank is (.*)"
    for name, low, high, origin, fill in re.findall(pattern, text):
        values = table[unquoted(name[5:-1] if origin else name)]
        if origin:
            values = (values - pd.Timestamp(origin)) / pd.Timedelta(days=1)
        known = values.between(float(low), float(high))
        found[name] = values.where(known, float(fill)), ~known
    return found


def feature_from_text(name, quantities, table):
    if found := re.fullmatch(rf"\(({NAME}) is (.*)\)", name):
        column, label = table[unquoted(found[1])], found[2]
        quantity = quantities.get(found[1]) or quantities.get(f"days({found[1]})")
        blank = quantity[1] if quantity else column.isna()
        return {"blank": blank, "not blank": ~blank}.get(label, column == unquoted(label))
    if found := re.fullmatch(r"(sin|cos)\(time\((.*)\)\)", name):
        moments = table[unquoted(found[2])]
        angle = 2 * np.pi * ((moments - moments.dt.normalize()) / pd.Timedelta(days=1))
        return getattr(np, found[1])(angle).fillna(0)
    return quantities[name][0]


def rules_from_text(text, table):
    """Each rule's depths, effects and printed share."""
    quantities, power = quantities_from_text(text, table), re.search(rf"\|\^({NUMBER})", text)
    alpha = float(power[1]) if power else 1

    def total(terms):
        features = {name: feature_from_text(name, quantities, table) for name in terms_of(terms)}
        return sum(c * features[name].to_numpy(float) for name, c in terms_of(terms).items())

    pattern = r"Rule \d+: (.*)\n  (.*)% of rows; (?:peak at (.*); )?effect(?: per unit)?: (.*)"
    for rule, share, peak, effects in re.findall(pattern, text):
        match re.split(" ([<>]) ", rule):
            case low, _, terms, _, high:
                low, high = float(low), float(high)
                depth = 1 - np.abs((2 * total(terms) - low - high) / (high - low)) ** alpha
            case terms, _, edge if peak:
                reach = abs(float(peak) - float(edge))
                depth = reach * (1 - np.abs((total(terms) - float(peak)) / reach) ** alpha)
            case terms, side, edge:
                depth = (total(terms) - float(edge)) * (1 if side == ">" else -1)
                depth = np.maximum(depth, 0) if "and 0 before it" in text else depth
            case _:
                depth = total(f"({rule})")
        yield depth, effects_of(effects), float(share.split()[-1])


def scores_from_text(text, table):
    base = np.tile(effects_of(re.search("Base: (.*)", text)[1]), (len(table), 1))
    return base + sum(np.outer(depth, effect) for depth, effect, _ in rules_from_text(text, table))


def raw_table_and_value(seed=0, rows=600):
    """Each kind of column plays a part, and so do its blanks."""
    rng = np.random.default_rng(seed)
    size, days = rng.normal(size=rows), rng.uniform(0, 400, rows)
    table = pd.DataFrame(
        {
            "size": 1e6 + size,
            "sales region": rng.choice(["north", "blank", "$ea$t", None], rows),
            "joined": pd.Timestamp("2023-06-01") + pd.to_timedelta(days, "D"),
            "note": rng.choice(["seen", None], rows),
        }
    )
    table.loc[::9, "size"], table.loc[1::50, "size"], table.loc[::7, "joined"] = np.nan, -999, None
    region = table["sales region"].map({"north": 2, "blank": -2, "$ea$t": 0}).fillna(1)
    value = np.where(table["size"] > 0, np.abs(size), 3) + region + table["note"].notna()
    return table, value + np.where(
        table["joined"].isna(), -2, days / 100 + np.sin(2 * np.pi * days)
    )


@pytest.mark.parametrize("activation", [*CONES, "relu"])
def test_the_text_gives_the_predictions_for_a_raw_table(activation):
    (table, value), (fresh, truth) = raw_table_and_value(), raw_table_and_value(1)
    model = StripRegressor(random_state=0, activation=activation).fit(table, value)
    assert model.score(fresh, truth) > 0.97
    fresh.loc[:20, "sales region"], fresh.loc[10:30, "size"] = "unseen", np.inf
    fresh.loc[20:40, "joined"] = pd.Timestamp("2200-01-01")
    text = described(model)
    np.testing.assert_allclose(scores_from_text(text, fresh)[:, 0], model.predict(fresh), atol=1e-5)
    for depth, _, share in rules_from_text(text, table):
        assert share == pytest.approx(100 * np.mean(depth > 0), abs=1)
    assert not any(re.match(rf"({NUMBER} < )?-\D", rule) for rule in conditions(model))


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
    first, second = sorted((terms_of(c.split(" < ")[1]) for c in conditions(model)), key=min)
    assert first["'depth (mm)'"] / first["length"] == pytest.approx(-1 / 40, rel=0.02)
    assert second == pytest.approx({"seconds": 1, "tiny": 0.5 * 500 / 1e-7}, rel=0.02)


def test_one_strip_between_two_classes_has_the_decision_as_its_edges(capsys):
    x = np.linspace(0, 10, 500)[:, None]
    model = StripClassifier(1, random_state=0).fit(x, (x[:, 0] > 2) & (x[:, 0] < 3.5))
    model.describe()
    edges = re.search("Rule 1: (.*) < x0 < (.*)", capsys.readouterr().out).groups()
    assert list(map(float, edges)) == pytest.approx([2, 3.5], abs=0.05)


def test_two_classes_have_one_effect_which_is_on_the_log_odds():
    table, value = table_and_value()
    model = StripClassifier(random_state=0).fit(table, np.where(value > 0, "yes", "no"))
    text = described(model)
    assert "log-odds of yes against no" in text
    odds = expit(scores_from_text(text, table))
    np.testing.assert_allclose(odds, model.predict_proba(table)[:, 1:], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("slope", [3, -3])
def test_a_line_is_one_threshold_written_one_way(slope, seed):
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 10, 200)[:, None]
    model = StripRegressor(random_state=seed).fit(x, slope * x[:, 0] + rng.normal(0, 0.01, 200))
    assert conditions(model) == ["x0 > 5"]
    effect = re.search("50% of rows; effect per unit: (.*)", described(model))[1]
    assert float(effect) == pytest.approx(slope, abs=0.01)


@pytest.mark.parametrize(("sign", "side"), [(1, "<"), (-1, ">")])
def test_a_strip_met_on_one_side_is_a_threshold_with_a_peak(sign, side):
    x = np.linspace(0, 10, 200)
    model = StripRegressor(1, random_state=0).fit(sign * x[:, None], np.abs(x - 2))
    found = re.search(f"Rule 1: x0 {side} .*\n.*peak at (.*);", described(model))
    assert float(found[1]) == pytest.approx(2 * sign, abs=0.02)


@pytest.mark.parametrize("activation", [*CONES, "relu"])
def test_a_category_alone_is_written_in_words(activation):
    region = np.tile(["south", "north", "east", "west"], 50)
    value = 10 + 5 * (region == "north") + np.random.default_rng(0).normal(0, 0.01, 200)
    model = StripRegressor(1, 0, activation=activation).fit(pd.DataFrame({"region": region}), value)
    effect = re.search("Rule 1: region is north\n  25% of rows; effect: (.*)", described(model))[1]
    assert (float(effect), *model.rules_.base) == pytest.approx((5, 10), abs=0.03)


def test_terms_that_do_not_earn_their_place_are_dropped():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 12))
    y = np.abs(x[:, 0] - x[:, 1]) + x[:, 2] + rng.normal(0, 0.1, 1000)
    pruned, dense = (StripRegressor(random_state=0, prune=p).fit(x, y) for p in (True, False))
    terms = [np.count_nonzero(model.rules_.coefficients) for model in (pruned, dense)]
    assert terms[0] <= 12 < terms[1]
    assert pruned.score(x, y) > 0.99


@pytest.mark.slow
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
