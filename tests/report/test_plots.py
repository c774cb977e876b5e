import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hyperstrip.activations import BUILT_IN
from hyperstrip.analysis.findings import analyse
from hyperstrip.report import axis, plots
from hyperstrip.report.charts import styles

ONE_TRIAL = "activation == 'cone' and width == 4 and seed == 0"


@given(st.lists(st.floats(width=32), max_size=5), st.booleans())
def test_an_axis_holds_its_values_and_has_distinct_ticks(values, log):
    fitted = axis.fit(values, log)
    drawn = [v for v in values if np.isfinite(v) and (v > 0 or not fitted.log)]
    places, texts = zip(*fitted.labels, strict=True)
    assert all(0 <= place <= 100 for place in (*places, *fitted.place(drawn)))
    assert 2 <= len(set(texts)) == len(texts) <= 8


def test_no_two_built_in_activations_look_alike():
    assert len({(s.classes, s.shape) for s in styles(list(BUILT_IN)).values()}) == len(BUILT_IN)


def test_bars_are_t_intervals(study):
    scores = 100 * study.findings.chosen.query("activation == 'cone' and width == 16")["score"]
    point = plots.by_width(study.findings).points.query("series == 'cone'").iloc[-1]
    assert (point.low, point.high) == pytest.approx(
        stats.ttest_1samp(scores, 0).confidence_interval()
    )


@pytest.mark.parametrize("epochs", [1, 12, 201])
def test_curves_run_from_the_first_epoch_to_the_reported_score(make_study, epochs):
    findings = make_study(epochs=epochs, diverged="seed == 0 and epoch > 3").findings
    points = plots.score_curves(findings, [8]).points.query("series == 'relu'")
    assert points["x"].iloc[[0, -1]].tolist() == [1, epochs]
    assert len(points) <= plots.MOST_EPOCHS_DRAWN
    assert points["y"].iloc[-1] == pytest.approx(100 * findings.scores["mean"][1])


def test_one_blown_up_trial_flattens_no_chart(make_study):
    sound = make_study(metric="r2").findings
    trials, curves = (
        table.assign(test_r2=table["test_r2"].mask(table.eval(ONE_TRIAL), -1e9))
        for table in (sound.trials, sound.curves.drop(columns=["score", "diverged"]))
    )
    blown = analyse(trials, curves, sound.design)
    rows = [plots.differences(blown).x, plots.seeds(blown).x]
    for fitted in (*rows, plots.by_width(blown).y, plots.score_curves(blown).y):
        assert fitted.cut
        assert fitted.high - fitted.low < 2
