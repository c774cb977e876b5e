"""From rows to rules: choose a setting, race the restarts, prune, and finish the best."""

import numpy as np

from hyperstrip.estimators.canonical import canonical
from hyperstrip.estimators.pruning import limit_terms, limit_units, prune_terms
from hyperstrip.estimators.rounding import to_rules
from hyperstrip.estimators.rules import Rules
from hyperstrip.estimators.runs import LONG, SHORT, Penalty, Run, best_first, train
from hyperstrip.estimators.sample import Sample
from hyperstrip.estimators.search import AUTO_WIDTHS, choose

_PRUNED, _FINALISTS = 8, 4
_SPARE_UNITS = 16  # the best few of many beat a few from the start
_NARROW = 4  # units that restarts place better, since each has to do so much
_THINNING_L1 = 0.02  # times √rows, the size of the pull that chance alone puts on a weight


def fit_rules(
    sample: Sample,
    activation: str,
    width: int | None,
    restarts: int,
    max_terms: int | None,
    prune: bool,
    rng: np.random.Generator,
) -> Rules:
    """A `width` of None is chosen on held-out rows. The model itself trains on all rows."""
    width, setting = choose(sample, activation, [width] if width else AUTO_WIDTHS, rng)
    noise, penalty, straight = setting
    rows, limit = np.arange(len(sample.y)), max_terms or sample.varying
    pull = _THINNING_L1 * len(rows) ** 0.5 if prune or limit < sample.varying else 0
    thinning = Penalty(penalty.l2, penalty.l1 + pull)
    first_width = width + _SPARE_UNITS if prune and width > _NARROW and not straight else width
    starts = [setting.start(sample, activation, first_width, rng) for _ in range(restarts)]
    runs = train(sample, [Run(start, thinning) for start in starts], [rows], SHORT, noise, rng)
    if first_width > width:
        runs = limit_units(sample, best_first(sample, runs, rows)[:_PRUNED], width, noise, rng)
    runs = best_first(sample, limit_terms(sample, runs, limit, noise, rng), rows)
    if prune:
        runs = prune_terms(sample, runs[:_PRUNED], noise, rng)
    runs = [Run(run.network, penalty) for run in runs[:_FINALISTS]]
    runs += train(sample, runs, [rows], LONG, noise, rng)
    best = best_first(sample, runs, rows)[0].network
    return to_rules(canonical(best, activation, limit, sample), sample)
