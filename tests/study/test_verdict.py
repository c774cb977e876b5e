import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hyperstrip as hs


@pytest.fixture
def scores():
    accuracy = np.random.default_rng(0).normal(np.repeat([0.8, 0.83], 10), 0.01)
    names, seeds = np.repeat(["relu", "cone"], 10), np.tile(range(10), 2)
    return pd.DataFrame({"activation": names, "seed": seeds, "accuracy": accuracy})


@pytest.mark.parametrize("column", ["accuracy", "test_accuracy", "score", "r2"])
@pytest.mark.parametrize("form", [None, "records", "list"])
def test_a_plain_table(scores, column, form):
    expected = stats.ttest_rel(scores["accuracy"][10:], scores["accuracy"][:10])
    table = scores.rename(columns={"accuracy": column}).sample(frac=1, random_state=0)
    found = hs.verdict(table.to_dict(form) if form else table, test_to_train=0)
    assert found.verdicts["p_adjusted"][0] == pytest.approx(expected.pvalue)
    assert found.headline == "cone beats relu."
    assert "width" not in str(found)


def test_the_table_is_not_changed(scores):
    before = scores.copy()
    hs.verdict(scores)
    pd.testing.assert_frame_equal(scores, before)


def test_percent_reads_as_fractions_do(scores):
    assert str(hs.verdict(scores.assign(accuracy=100 * scores["accuracy"]))) == str(
        hs.verdict(scores)
    )


def test_resplits_widen_the_interval(scores):
    fixed, resplit = (hs.verdict(scores, test_to_train=r).verdicts.iloc[0] for r in (0, 0.25))
    assert hs.verdict(scores).verdicts["high"][0] == resplit.high
    assert (resplit.high - resplit.low) / (fixed.high - fixed.low) == pytest.approx(3.5**0.5)


def test_a_metric_and_a_baseline_of_one_s_own(scores):
    table = scores.assign(rmse=1000 * scores["accuracy"], seed="fold " + scores["seed"].astype(str))
    found = hs.verdict(table, metric="rmse", higher_is_better=False, baseline="cone")
    assert found.headline == "relu beats cone."
    assert found.margin == pytest.approx(table["rmse"][10:].mean() / 100)


@pytest.mark.parametrize("failure", [np.nan, np.inf, None])
def test_a_score_that_is_not_finite_has_diverged(scores, failure):
    rows = scores.to_dict("records")
    rows[-1]["accuracy"] = failure
    found = hs.verdict(rows, chance=0.1)
    assert found.chosen["score"].iloc[-1] == 0.1
    assert found.verdicts["difference"][0] < 0


def test_categories_and_nullable_columns(scores):
    table = scores.assign(width=8).convert_dtypes()
    table["activation"] = pd.Categorical(table["activation"], ["unused", "cone", "relu"])
    assert hs.verdict(table).headline == "cone beats relu at width 8."


def test_each_activation_may_have_one_rate_of_its_own(scores):
    assert hs.verdict(scores.assign(lr=np.repeat([0.1, 0.01], 10))).headline == "cone beats relu."


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: "scores.csv", {}, "Cannot read a str"),
        (lambda t: t[:0], {}, "empty"),
        (lambda t: t.drop(columns="seed"), {}, "no 'seed' column"),
        (lambda t: t.assign(seed=t["seed"].where(t.index > 0)), {}, "'seed' has empty cells"),
        (lambda t: t.assign(auc=0.5), {}, "Name it with metric="),
        (lambda t: t, {"metric": "auc"}, "Name it with metric="),
        (lambda t: t.assign(accuracy="high"), {}, "'accuracy' must hold numbers"),
        (lambda t: t.assign(status="done"), {}, "'status' holds 'done'"),
        (lambda t: pd.concat([t, t]), {}, "several rows for seed 0"),
        (lambda t: pd.concat([t.assign(lr=1), t.assign(lr=2)]), {}, "no 'val_accuracy'"),
        (lambda t: t.assign(mse=1), {"metric": "mse"}, "higher_is_better"),
        (lambda t: t, {"baseline": "gelu"}, "baseline 'gelu' has no scores"),
        (lambda t: t, {"chance": "half"}, "chance is 'half'"),
        (lambda t: t, {"margin": -1}, "margin is -1"),
        (lambda t: t, {"test_to_train": "a"}, "test_to_train is 'a'"),
    ],
)
def test_bad_input_is_named_in_one_line(scores, change, options, message):
    with pytest.raises(hs.InputError, match=message) as raised:
        hs.verdict(change(scores), **options)
    assert "\n" not in str(raised.value)
