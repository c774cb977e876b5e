"""From rows to rules: choose a setting, race the restarts, and finish the best."""

import numpy as np

from hyperstrip.estimators.network import bent_far_away
from hyperstrip.estimators.rounding import to_rules
from hyperstrip.estimators.rules import Rules
from hyperstrip.estimators.runs import LONG, SHORT, Penalty, Run, best_first, train
from hyperstrip.estimators.sample import Sample
from hyperstrip.estimators.search import AUTO_WIDTHS, choose

_FINALISTS = 4
_THINNING_L1 = 0.01  # times √rows, the size of the pull that chance alone puts on a weight


def fit_rules(
    sample: Sample,
    activation: str,
    width: int | None,
    restarts: int,
    max_terms: int | None,
    rng: np.random.Generator,
) -> Rules:
    """A `width` of None is chosen on held-out rows. The model itself trains on all rows."""
    width, setting = choose(sample, activation, [width] if width else AUTO_WIDTHS, rng)
    noise, penalty, straight = setting
    rows, terms = np.arange(len(sample.y)), int(np.count_nonzero(sample.x_scale.spread))
    limit = min(max_terms or terms, terms)
    thinning = Penalty(penalty.l2, penalty.l1 + _THINNING_L1 * len(rows) ** 0.5 * (limit < terms))
    runs = [Run(setting.start(sample, activation, width, rng), thinning) for _ in range(restarts)]
    runs = train(sample, runs, [rows], SHORT, noise, rng)
    while terms > limit:  # in steps, so that the remaining columns can take over
        terms = max(terms // 2 if terms > 8 else terms * 2 // 3, limit)
        runs = train(sample, [_thinned(run, terms) for run in runs], [rows], SHORT, noise, rng)
    runs = [Run(run.network, penalty) for run in best_first(sample, runs, rows)[:_FINALISTS]]
    runs += train(sample, runs, [rows], LONG, noise, rng)
    best = best_first(sample, runs, rows)[0].network
    return to_rules(bent_far_away(best, activation, sample.x) if straight else best, sample)


def _thinned(run: Run, terms: int) -> Run:
    """With only the `terms` largest weights of each unit."""
    hidden = run.network.hidden.copy()
    np.put_along_axis(hidden, np.argsort(-np.abs(hidden))[:, terms:], 0, axis=1)
    return run._replace(network=run.network._replace(hidden=hidden))
