"""Cut a network's weakest units and terms in steps, so that those that remain can take over."""

import numpy as np

from hyperstrip.estimators.network import Network
from hyperstrip.estimators.runs import BRIEF, SHORT, Run, best_first, objective, train
from hyperstrip.estimators.sample import Sample

_PRICE = 0.5  # of a term, in log-likelihood: half of Akaike's, since the weights are penalized too
_LEAST_GAIN = 0.001  # as a share of the objective, for tables so long that any term is significant
_MOST_ROWS = 100_000


def limit_units(
    sample: Sample, runs: list[Run], limit: int, noise: float, rng: np.random.Generator
) -> list[Run]:
    """With at most `limit` units."""
    rows, width = _some_rows(sample), len(runs[0].network.hidden)
    x = sample.x[sample.some_rows(rows)]
    while width > limit:
        width = max(int(width * 0.8), limit)
        runs = [run._replace(network=_strongest_units(run.network, x, width)) for run in runs]
        runs = train(sample, runs, [rows], BRIEF, noise, rng)
    return runs


def limit_terms(
    sample: Sample, runs: list[Run], limit: int, noise: float, rng: np.random.Generator
) -> list[Run]:
    """With at most `limit` terms in each unit."""
    rows, terms = np.arange(len(sample.y)), sample.varying
    while terms > limit:
        terms = max(terms // 2 if terms > 8 else terms * 2 // 3, limit)
        runs = [run._replace(network=_strongest_of_each(run.network, terms)) for run in runs]
        runs = train(sample, runs, [rows], SHORT, noise, rng)
    return runs


def prune_terms(
    sample: Sample, runs: list[Run], noise: float, rng: np.random.Generator
) -> list[Run]:
    """The runs at the number of terms where the objective, plus a price for each, is lowest."""
    rows = _some_rows(sample)
    price, terms = _price(sample, runs[0], rows), max(run.network.terms for run in runs)
    best, lowest = runs, np.inf
    while True:
        values = np.array([objective(sample, run, rows) for run in runs])
        if (cost := min(values + price * np.array([r.network.terms for r in runs]))) < lowest:
            best, lowest = runs, cost
        if not terms or values.min() > lowest:  # fewer terms cannot make up for this
            return best_first(sample, best, rows)
        terms = int(terms * (0.6 if terms > 64 else 0.85))
        runs = [run._replace(network=_strongest_terms(run.network, terms)) for run in runs]
        runs = train(sample, runs, [rows], BRIEF, noise, rng)


def _some_rows(sample: Sample) -> np.ndarray:
    return sample.some_rows(np.arange(len(sample.y)), _MOST_ROWS)


def _price(sample: Sample, run: Run, rows: np.ndarray) -> float:
    """What a term must take off the objective."""
    # A squared error is a log-likelihood times twice the variance.
    price = _PRICE if sample.classes else _PRICE * 2 * run.network.loss(sample, rows)
    return max(price / sample.evidence, _LEAST_GAIN * objective(sample, run, rows))


def _strongest_units(network: Network, x: np.ndarray, width: int) -> Network:
    return network.without(network.strongest_first(x)[width:], x)


def _strongest_terms(network: Network, terms: int) -> Network:
    hidden = network.hidden.copy()
    strength = np.abs(hidden) * np.linalg.norm(network.output, axis=0)[:, None]
    hidden.flat[np.argsort(-strength, axis=None, kind="stable")[terms:]] = 0
    return network._replace(hidden=hidden)


def _strongest_of_each(network: Network, terms: int) -> Network:
    hidden = network.hidden.copy()
    np.put_along_axis(hidden, np.argsort(-np.abs(hidden))[:, terms:], 0, axis=1)
    return network._replace(hidden=hidden)
