"""Paired tests on arrays. Nothing here draws a random number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import special  # scipy.stats takes half a second more to import

from hyperstrip.analysis.design import Design

ALPHA = 0.05
POWER = 0.8
FEWEST_SEEDS = 6
"""The fewest pairs for which an exact two-sided test can give p < ALPHA."""
TRAINING_LUCK = 0.9
"""The luck of one training row over that of one test row, as benchmarks/intervals.py finds it."""
TIE = 1e-12
"""A difference below this is rounding."""


@dataclass(frozen=True)
class Paired:
    """The mean of paired differences and its standard error."""

    mean: float
    error: float
    pairs: int
    untied: int
    below: float = 0.0
    above: float = 0.0
    """How far the mean may be off, down and up, for a reason that seeds do not sample."""
    freedom: float | None = None
    """The error's degrees of freedom, where they are not those of the pairs alone."""

    @property
    def _freedom(self) -> float:
        return self.pairs - 1 if self.freedom is None else self.freedom

    @property
    def p(self) -> float:
        """The two-sided p of the t-test, or an exact test's least where that one cannot hold."""
        gap = max(self.mean - self.below, -self.mean - self.above, 0.0)
        exact = min(1.0, 2.0 ** (1 - self.untied)) if gap > 0 else 1.0
        if not self.error > 0:
            return 1.0 if math.isnan(self.error) else exact
        p = float(2 * special.stdtr(self._freedom, -gap / self.error))
        return p if self.untied >= FEWEST_SEEDS else max(p, exact)

    def interval(self, alpha: float) -> tuple[float, float]:
        reach = self._critical(alpha) * self.error
        return self.mean - self.below - reach, self.mean + self.above + reach

    def detectable(self, alpha: float) -> float:
        """The smallest true difference that a test at `alpha` finds with probability POWER."""
        if self.pairs < FEWEST_SEEDS:
            return math.inf
        shift = special.nctdtrinc(self._freedom, 1 - POWER, self._critical(alpha))
        return float(shift * self.error) + max(self.below, self.above)

    def _critical(self, alpha: float) -> float:
        return float(special.stdtrit(self._freedom, 1 - alpha / 2))


def paired(differences: np.ndarray, test_to_train: float = 0.0) -> Paired:
    """Summarizes one difference a seed, leaving out NaN.

    Resplits of one table share rows, so their differences are correlated. `test_to_train`
    above zero widens the error for that, after Nadeau and Bengio (2003).
    """
    known = differences[~np.isnan(differences)]
    pairs, untied = len(known), int(np.count_nonzero(np.abs(known) > TIE))
    mean = float(known.mean()) if pairs else math.nan
    if pairs < 2:
        return Paired(mean, math.nan, pairs, untied)
    spread = float(known.std(ddof=1))
    error = spread * math.sqrt(1 / pairs + test_to_train) if spread > TIE else 0.0
    return Paired(mean, error, pairs, untied)


def with_rows(
    differences: np.ndarray, influences: np.ndarray, design: Design, floor: float = 0.0
) -> Paired:
    """As `paired`, counting the luck of the seeds, of the test rows and of the training rows.

    `influences` is (seeds, buckets). What two seeds' differences share in a bucket is the luck of
    its rows, which more seeds cannot average away. `floor` is a variance added to that luck.
    """
    test = paired(differences)
    seeds, buckets = test.pairs, design.buckets
    if seeds < 2 or buckets < 2:
        return replace(test, error=math.nan)
    pulls = influences[~np.isnan(differences)].astype(np.float64)
    squares = pulls.mean(axis=0) ** 2
    together = squares.sum() * buckets / (buckets - 1)
    alone = (pulls**2).sum() / seeds**2 * buckets / (buckets - 1)
    shared = max(together - alone, 0) * seeds / (seeds - 1)
    by_rows = (shared + floor) * (1 + TRAINING_LUCK * design.tested_to_train)
    variance = test.error**2 + by_rows
    if not variance > 0:
        return test
    # Welch and Satterthwaite's degrees of freedom. A variance that a few buckets make up has few.
    unevenness = ((squares / (squares.sum() or 1)) ** 2).sum() - 1 / buckets
    doubt = max(1 / (buckets - 1), unevenness / 2)
    freedom = variance**2 / (test.error**4 / (seeds - 1) + by_rows**2 * doubt)
    return replace(test, error=math.sqrt(variance), freedom=freedom)


@dataclass(frozen=True)
class SignedRanks(Paired):
    """Wilcoxon's test, with Hodges and Lehmann's estimate, which no one data set can sway."""

    averages: Sequence[float] = ()
    """Of every two differences, in ascending order."""

    @property
    def p(self) -> float:
        averages = np.array(self.averages)
        fewer = min(np.count_nonzero(averages <= TIE), np.count_nonzero(averages >= -TIE))
        return min(1.0, 2 * float(_rank_sum_cdf(self.pairs)[fewer]))

    def interval(self, alpha: float) -> tuple[float, float]:
        cut = max(int(_rank_sum_cdf(self.pairs).searchsorted(alpha / 2)) - 1, 0)
        return self.averages[cut], self.averages[-1 - cut]


def across_sets(differences: np.ndarray, comparisons: int) -> Paired:
    """Signed ranks (Demšar 2006), or a t-test where too few sets leave ranks no way to decide."""
    test, known = paired(differences), differences[~np.isnan(differences)]
    if 2.0 ** (1 - test.pairs) >= ALPHA / comparisons:
        return test
    averages = np.sort(np.add.outer(known, known)[np.triu_indices(len(known))] / 2)
    middle = float(np.median(averages))
    return SignedRanks(middle, test.error, test.pairs, test.untied, averages=averages.tolist())


@cache
def _rank_sum_cdf(pairs: int) -> np.ndarray:
    """The chance that the sum of the positive ranks is at most each number, under no difference."""
    chances = np.ones(1)
    for rank in range(1, pairs + 1):
        chances = (np.r_[chances, np.zeros(rank)] + np.r_[np.zeros(rank), chances]) / 2
    return chances.cumsum()


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment."""
    order = np.argsort(p, kind="stable")
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1.0)


@dataclass(frozen=True)
class Judgement:
    difference: float
    low: float
    high: float
    p_adjusted: float
    verdict: str
    p: float
    confidence: float
    detectable: float
    seeds: int
    no_gain: bool
    """Whether the interval rules out a gain as large as the margin."""


def judge(tests: Sequence[Paired], margin: float, sign: int = 1) -> list[Judgement]:
    """A verdict for each of a family of comparisons. `sign` is −1 where lower is better.

    A difference that Holm's procedure finds gets the interval of the step that found it, so the
    interval excludes zero. The rest get Bonferroni's, which hold all at once: a verdict of
    `equivalent` read from them is controlled over the family too.
    """
    p = np.array([test.p for test in tests])
    judgements = []
    for test, own, adjusted in zip(tests, p, holm(p), strict=True):
        found = adjusted < ALPHA
        alpha = ALPHA / (int(np.count_nonzero(p >= own)) if found else len(p))
        low, high = test.interval(alpha)
        if found:
            verdict = "better" if sign * test.mean > 0 else "worse"
        elif test.pairs >= FEWEST_SEEDS and -margin < low and high < margin:
            verdict = "equivalent"
        else:
            verdict = "inconclusive"
        detectable = test.detectable(ALPHA / len(p))
        no_gain = test.pairs >= FEWEST_SEEDS and max(sign * low, sign * high) < margin
        figures = own, 1 - alpha, detectable, test.pairs, no_gain
        judgements.append(Judgement(test.mean, low, high, adjusted, verdict, *figures))
    return judgements
