import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hyperstrip.analysis.design import Design
from hyperstrip.analysis.statistics import holm, judge, paired, with_rows


def family(differences, test_to_train=0.0, margin=1e-9, sign=1):
    return judge([paired(row, test_to_train) for row in np.asarray(differences)], margin, sign)


def share(studies, verdicts, **options):
    """The share of studies in which some comparison gets one of the verdicts."""
    return np.mean([any(j.verdict in verdicts for j in family(s, **options)) for s in studies])


def against_one_baseline(studies, comparisons, seeds):
    scores = np.random.default_rng(0).normal(size=(studies, 1 + comparisons, seeds))
    return (scores[:, 1:] - scores[:, :1]) / math.sqrt(2)


@given(st.integers(0, 2**32), st.integers(6, 40), st.floats(-2, 2))
def test_one_comparison_equals_scipy(seed, pairs, shift):
    ours, theirs = np.random.default_rng(seed).normal(size=(2, pairs)) + np.c_[[shift, 0]]
    expected = stats.ttest_rel(ours, theirs)
    (found,) = family([ours - theirs])
    assert found.p_adjusted == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval())


def test_resplits_get_the_corrected_t_test():
    d = np.random.default_rng(0).normal(0.5, 1, 30)
    error = math.sqrt((1 / 30 + 20 / 60) * d.var(ddof=1))
    (found,) = family([d], test_to_train=20 / 60)
    assert found.p_adjusted == pytest.approx(2 * stats.t.sf(d.mean() / error, 29))
    assert (found.low, found.high) == pytest.approx(stats.t.interval(0.95, 29, d.mean(), error))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_follows_its_definition(p):
    ranked = sorted(p)
    expected = [
        min(1, max((len(p) - i) * q for i, q in enumerate(ranked) if q <= own)) for own in p
    ]
    assert holm(np.array(p)) == pytest.approx(expected)


@given(st.integers(0, 2**32), st.integers(1, 12), st.floats(0.1, 3), st.floats(0, 0.5))
def test_verdicts_can_be_read_from_the_intervals(seed, comparisons, margin, doubt):
    rng = np.random.default_rng(seed)
    rows = rng.normal(rng.normal(size=(comparisons, 1)), 1, (comparisons, 10))
    for j in judge([replace(paired(row), below=doubt, above=doubt / 2) for row in rows], margin):
        assert (j.verdict == "better") == (j.low > 0)
        assert (j.verdict == "worse") == (j.high < 0)
        assert (j.verdict == "equivalent") == (-margin < j.low <= 0 <= j.high < margin)
        assert (j.verdict in ("better", "worse")) == (j.p_adjusted < 0.05)
        assert j.confidence >= 0.95


def test_lower_can_be_better():
    d = np.random.default_rng(0).normal(-3, 1, 10)
    assert [j.verdict for j in family([d, -d], sign=-1)] == ["better", "worse"]


@pytest.mark.parametrize("comparisons", [1, 9])
def test_false_winners_on_a_fixed_test_set(comparisons):
    studies = against_one_baseline(3000, comparisons, seeds=10)
    assert share(studies, {"better"}) <= 0.05
    # One comparison sits at exactly 5%, so the count is held to its binomial range.
    assert share(studies, {"better", "worse"}) <= stats.binom.ppf(0.99, 3000, 0.05) / 3000


def test_false_winners_on_resplit_tables():
    """Two equally useful columns, each fitted by its class means, on resplits of small tables."""
    rng = np.random.default_rng(0)
    studies = []
    for _ in range(600):
        y = np.arange(200) % 2
        x = rng.normal(y, 1, (2, 200))
        train, _, test = np.split(rng.random((30, 200)).argsort(1), [120, 160], axis=1)
        means = [np.mean(x[:, train], 2, where=y[train] == c, keepdims=True) for c in (0, 1)]
        right = (abs(x[:, test] - means[1]) < abs(x[:, test] - means[0])) == y[test]
        studies.append(np.diff(right.mean(2), axis=0))
    assert share(studies, {"better", "worse"}) > 0.3  # the plain t-test
    assert share(studies, {"better", "worse"}, test_to_train=40 / 120) <= 0.05


def test_false_winners_when_most_scores_tie():
    studies = np.random.default_rng(0).choice([-1.0, 0, 1], (4000, 1, 10), p=[0.2, 0.6, 0.2])
    assert share(studies, {"better", "worse"}) <= 0.05


@pytest.mark.parametrize("margin", [0.5, 1.0, 1.5, 2.0])
def test_a_difference_at_the_margin_is_rarely_called_equivalent(margin):
    studies = against_one_baseline(600, comparisons=9, seeds=10) + margin
    assert share(studies, {"equivalent"}, margin=margin) <= 0.05


@pytest.mark.parametrize(("seeds", "test_to_train"), [(10, 0), (30, 1 / 3)])
def test_two_standard_deviations_are_found(seeds, test_to_train):
    studies = against_one_baseline(1000, 1, seeds) + 2
    assert share(studies, {"better"}, test_to_train=test_to_train) >= 0.8


@pytest.mark.parametrize("pairs", [6, 10, 30, 1000])
@pytest.mark.parametrize("alpha", [0.05, 0.05 / 500])
def test_the_detectable_difference_has_the_stated_power(pairs, alpha):
    test = paired(np.random.default_rng(0).normal(size=pairs))
    critical = stats.t.isf(alpha / 2, pairs - 1)
    power = stats.nct.sf(critical, pairs - 1, test.detectable(alpha) / test.error)
    assert power == pytest.approx(0.8, abs=1e-4)


@pytest.mark.parametrize("pairs", range(6))
def test_fewer_than_six_seeds_decide_nothing(pairs):
    noise = np.linspace(-1e-4, 1e-4, pairs)
    for found in (*family([1 + noise], margin=0.1), *family([noise], margin=0.1)):
        assert found.verdict == "inconclusive"
        assert found.p_adjusted >= 0.0625
        assert found.detectable == math.inf


def test_no_variance():
    (same,) = family([np.full(10, 0.3) - (0.1 + 0.2)], margin=0.01)
    assert (same.verdict, same.p_adjusted) == ("equivalent", 1)
    (shifted,) = family([np.full(10, 0.1)], margin=0.01)
    assert (shifted.verdict, shifted.p) == ("better", stats.binomtest(10, 10).pvalue)


@pytest.mark.parametrize("tested", [300, 60])
def test_intervals_count_the_luck_of_the_rows_once(tested):
    """Each row favours one side, and seeds add noise. Seeds alone would miss most of the time."""
    rng, missed, widths, means = np.random.default_rng(0), [], [], []
    design = Design(buckets=60, test_rows=300, tested_to_train=0.0)
    for _ in range(300):
        rows = np.array([rng.permutation(300)[:tested] for _ in range(30)])
        outcomes = rng.normal(size=300)[rows] + rng.normal(size=rows.shape)
        pulls = (outcomes - outcomes.mean(axis=1, keepdims=True)) / tested
        by_bucket = np.array([np.bincount(r % 60, p, 60) for r, p in zip(rows, pulls, strict=True)])
        low, high = with_rows(outcomes.mean(axis=1), by_bucket, design).interval(0.05)
        missed.append(low > 0 or high < 0)
        widths.append((high - low) / 2)
        means.append(outcomes.mean())
    assert np.mean(missed) < 0.08
    assert np.mean(widths) < 1.3 * 1.96 * np.std(means)
