"""Paired tests on arrays. Nothing here draws a random number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special  # scipy.stats takes half a second more to import

ALPHA = 0.05
POWER = 0.8
FEWEST_SEEDS = 6
"""The fewest pairs for which an exact two-sided test can give p < ALPHA."""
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

    @property
    def p(self) -> float:
        """The two-sided p of the t-test, or an exact test's least where that one cannot hold."""
        gap = max(self.mean - self.below, -self.mean - self.above, 0.0)
        exact = min(1.0, 2.0 ** (1 - self.untied)) if gap > 0 else 1.0
        if not self.error > 0:
            return exact
        p = float(2 * special.stdtr(self.pairs - 1, -gap / self.error))
        return p if self.untied >= FEWEST_SEEDS else max(p, exact)

    def interval(self, alpha: float) -> tuple[float, float]:
        reach = self._critical(alpha) * self.error
        return self.mean - self.below - reach, self.mean + self.above + reach

    def detectable(self, alpha: float) -> float:
        """The smallest true difference that a test at `alpha` finds with probability POWER."""
        if self.pairs < FEWEST_SEEDS:
            return math.inf
        shift = special.nctdtrinc(self.pairs - 1, 1 - POWER, self._critical(alpha))
        return float(shift * self.error) + max(self.below, self.above)

    def _critical(self, alpha: float) -> float:
        return float(special.stdtrit(self.pairs - 1, 1 - alpha / 2))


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
        judgements.append(
            Judgement(
                test.mean, low, high, adjusted, verdict, own, 1 - alpha, detectable, test.pairs
            )
        )
    return judgements
