"""Several data sets in one study, and findings in a notebook."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hyperstrip as hs
from hyperstrip.report import tabular


def table(seed, regression=False):
    x = np.random.default_rng(seed).normal(size=(100, 3))
    y = abs(x[:, 0] + x[:, 1])
    return pd.DataFrame(x, columns=[*"abc"]).assign(y=y if regression else y < 1)


@pytest.fixture
def sets():
    return {"first": table(0), "2 & more_%": table(1), "amounts": table(2, regression=True)}


def test_a_suite_judges_each_set_and_all_against_each_baseline(run, sets, watch):
    suite = run(data=sets, baseline=["relu", "gelu"])
    assert list(suite.verdicts["dataset"].unique()) == [*sets, "all"]
    overall = suite.verdicts.query("dataset == 'all' and activation == 'cone'")
    assert list(overall["baseline"]) == ["relu", "gelu"]
    assert r"2 \& more\_\%" in tabular.latex(suite.findings)
    assert suite.studies["amounts"].model().predict(sets["amounts"]).dtype == float
    pd.testing.assert_frame_equal(hs.load("study").verdicts, suite.verdicts)

    watch.stacks.clear()
    grown = run(data=sets | {"last": table(3)}, baseline=["relu", "gelu"])
    assert len(watch.trials) == len(grown.studies["last"].trials)


def test_a_bad_set_is_named_before_any_training(run, sets, watch):
    with pytest.raises(hs.InputError, match="In the data set 'flat'"):
        run(data=sets | {"flat": table(0).assign(y=1)})
    assert not watch.stacks


@pytest.mark.parametrize("seed", range(3))
def test_scores_from_a_users_loop_get_wilcoxons_test_over_sets(seed):
    rng = np.random.default_rng(seed)
    level, gains = rng.uniform(0.6, 0.9, 12), rng.normal(0.01, 0.02, 12)
    rows = [
        {"dataset": f"set {n}", "activation": name, "seed": s, "score": level[n] + share * gains[n]}
        for n in range(12)
        for name, share in (("relu", 0), ("cone", 1))
        for s in range(2)
    ]
    overall = hs.verdict(pd.DataFrame(rows)).verdicts.query("dataset == 'all'").iloc[0]
    assert overall["p_adjusted"] == pytest.approx(stats.wilcoxon(gains).pvalue)
    assert (overall["low"] > 0) == (overall["verdict"] == "better")


def test_a_study_shows_as_html_and_gives_its_charts_as_figures(run):
    study = run(widths=[2, 4], activations=["relu", "parameterized_cone"], seeds=6)
    assert "<svg" in study._repr_html_()
    assert "<html" not in study.findings._repr_html_()
    for chart in ("differences", "widths", "seeds", "curves", "loss", "dead", "past_apex", "shape"):
        assert any(axes.has_data() for axes in study.figure(chart).axes)
    with pytest.raises(hs.InputError, match="Choose differences"):
        study.figure("pie")
