"""Raw frames in, and explanations out."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy.special import expit, softmax

from hyperstrip.errors import InputError
from hyperstrip.estimators.features import Features
from hyperstrip.sklearn import StripClassifier, StripRegressor


def customers(rows=300):
    rng = np.random.default_rng(0)
    start = datetime.date(2024, 1, 1)
    columns = {
        "customer_id": rng.permutation(rows).tolist(),
        "age": [
            None if i % 11 == 0 else a for i, a in enumerate(rng.normal(40, 10, rows).tolist())
        ],
        "$plan$": rng.choice(["basic", "_plus", "$5^$"], rows).tolist(),
        "smoker": (rng.random(rows) < 0.3).tolist(),
        "joined": [start + datetime.timedelta(int(d)) for d in rng.integers(300, size=rows)],
        "fee": [f"${v:,.2f}" for v in rng.integers(900, 3000, rows)],
    }
    table = pd.DataFrame(columns)
    value = (table["age"].fillna(40) - 40).abs() + 15 * (table["$plan$"] == "$5^$")
    return columns, (value + 3 * table["smoker"]).to_numpy() + rng.normal(0, 0.5, rows)


COLUMNS, VALUE = customers()
TABLE = pd.DataFrame(COLUMNS, index=range(1000, 1300))


@pytest.fixture(scope="module")
def regressor():
    return StripRegressor(random_state=0).fit(TABLE, VALUE)


@pytest.mark.parametrize(
    "other",
    [
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"$plan$": pl.Categorical, "joined": pl.Datetime}, strict=False),
        TABLE.convert_dtypes().astype({"$plan$": "category", "joined": str}),
    ],
)
def test_any_spelling_and_order_of_a_frame_gives_one_model(regressor, other):
    model = StripRegressor(random_state=0).fit(other[::-1], VALUE[::-1])
    assert np.array_equal(model.predict(TABLE), regressor.predict(other))
    assert model.score(other, VALUE) > 0.98


def test_one_row_of_blanks_is_predicted_as_it_is_among_others(regressor):
    blank = pd.DataFrame([dict.fromkeys(COLUMNS)])
    assert regressor.predict(blank) == pytest.approx(
        regressor.predict(pd.concat([TABLE, blank]))[-1]
    )


def test_an_id_is_left_out_of_a_raw_frame_only(regressor, capsys):
    regressor.describe()
    assert "Left out customer_id: it is an ID." in capsys.readouterr().out
    numbers = TABLE[["customer_id", "smoker"]]
    model = StripRegressor(random_state=0).fit(numbers, numbers["customer_id"])
    assert model.score(numbers, numbers["customer_id"]) > 0.999


def test_importances_are_by_the_users_columns(regressor):
    found = pd.Series(regressor.feature_importances_, regressor.feature_names_in_)
    assert list(found.nlargest(3).index) == ["$plan$", "age", "smoker"]
    assert (found["customer_id"], found.sum()) == pytest.approx((0, 1))
    assert found["$plan$"] / found["smoker"] == pytest.approx(15 / 3, rel=0.15)


def test_encoded_rows_are_what_the_coefficients_weigh(regressor):
    encoded = regressor.encode(TABLE)
    assert encoded["fee"].tolist() == [float(f[1:].replace(",", "")) for f in COLUMNS["fee"]]
    assert encoded["smoker is true"].tolist() == COLUMNS["smoker"]
    assert regressor.rules_.scores(encoded.to_numpy())[0] == pytest.approx(regressor.predict(TABLE))


def test_explanations_sum_to_the_scores(regressor):
    parts = regressor.explain(TABLE)
    assert parts.index.equals(TABLE.index)
    assert list(parts) == ["base", *(f"rule {k + 1}" for k in range(regressor.n_strips_))]
    np.testing.assert_allclose(parts.sum(axis=1), regressor.predict(TABLE))
    two = StripClassifier(random_state=0).fit(TABLE, VALUE > 12)
    np.testing.assert_allclose(
        expit(two.explain(TABLE).sum(axis=1)), two.predict_proba(TABLE)[:, 1]
    )
    three = StripClassifier(random_state=0).fit(TABLE, np.digitize(VALUE, [8, 18]))
    scores = np.transpose([three.explain(TABLE)[label].sum(axis=1) for label in three.classes_])
    np.testing.assert_allclose(softmax(scores, axis=1), three.predict_proba(TABLE))


@pytest.mark.parametrize("code", [999999, -1e300, np.inf, np.nan])
def test_a_wild_value_flattens_nothing_and_counts_as_blank(code):
    clean = np.random.default_rng(0).normal(size=(200, 2))
    x, y = clean.copy(), np.abs(clean[:, 0] - clean[:, 1])
    x[::40, 0] = code
    model = StripRegressor(random_state=0).fit(x, y)
    assert model.score(clean, y) > 0.97
    assert model.predict([[code, code]]) == model.predict([[np.nan, np.nan]])


@given(st.lists(st.tuples(st.floats(width=32), st.integers(0, 3)), min_size=1, max_size=30))
def test_any_numbers_become_finite_and_a_weight_is_a_repeat(rows):
    x, weights = np.array([*rows, (1.0, 1)]).T
    features, filled = Features.fit(x[:, None], weights)
    repeated = np.repeat(x, weights.astype(int))[:, None]
    again, _ = Features.fit(repeated, np.ones(len(repeated)))
    assert np.isfinite(filled).all()
    assert (features.low, features.high, features.flagged) == (again.low, again.high, again.flagged)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            pd.DataFrame({"name": list("abcd")}),
            r"no usable column: 'name' \(most values occur once",
        ),
        (pd.DataFrame({"on": ["01/02/2024", "02/03/2024"] * 2}), "first. Convert or drop such"),
        (TABLE, "inconsistent numbers of samples"),
    ],
)
def test_a_frame_that_cannot_be_fitted_is_refused(table, message):
    with pytest.raises(ValueError, match=message):
        StripRegressor().fit(table, [1, 2, 3, 4])


def test_new_rows_that_do_not_match_are_refused(regressor):
    with pytest.raises(ValueError, match="missing:\n- fee"):
        regressor.predict(TABLE.drop(columns="fee"))
    with pytest.raises(InputError, match=r"'joined' .* holds no dates"):
        regressor.predict(TABLE.assign(joined=1))
    with pytest.raises(InputError, match="one or more rows"):
        regressor.predict(TABLE[:0])


@pytest.mark.parametrize("y", [VALUE, np.where(VALUE > 12, "$a^$", "_b")])
def test_a_panel_draws_what_its_rule_adds_and_text_stays_text(y):
    model = (StripRegressor if y is VALUE else StripClassifier)(3, 0).fit(TABLE, y)
    figure, added = model.plot_rules(TABLE, y), model.explain(TABLE)
    figure.draw_without_rendering()  # mathtext would fail on these labels
    sums = model.encode(TABLE).to_numpy() @ model.rules_.coefficients.T
    assert len(figure.axes) == model.n_strips_
    for k, ax in enumerate(figure.axes):
        drawn = np.interp(sums[:, k], *ax.lines[0].get_data())
        np.testing.assert_allclose(drawn, added[f"rule {k + 1}"], atol=0.02 * np.ptp(drawn))
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels[1:] == list(getattr(model, "classes_", []))
    pyplot.close(figure)
