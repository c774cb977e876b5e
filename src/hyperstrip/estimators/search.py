"""Choose the regularization, and if asked the number of strips, by cross-validation."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from hyperstrip.estimators.network import Network, random_start
from hyperstrip.estimators.runs import SHORT, Penalty, Run, best_first, train
from hyperstrip.estimators.sample import Sample


class Setting(NamedTuple):
    noise: float
    penalty: Penalty
    straight: bool = False
    """A linear model. Strips can be one, but training seldom finds it from a random start."""

    def start(
        self, sample: Sample, activation: str, width: int, rng: np.random.Generator
    ) -> Network:
        if self.straight:
            return random_start(sample, "identity", min(width, max(sample.classes - 1, 1)), rng)
        return random_start(sample, activation, width, rng)


WEAKEST = Setting(0.0, Penalty(0.01))
SETTINGS = (
    Setting(0.3, Penalty(0.6)),  # kept unless another is clearly better
    Setting(1.0, Penalty(0.5)),
    Setting(1.0, Penalty(2.5)),
    Setting(1.0, Penalty(2.0, 2.0)),
    Setting(1.0, Penalty(4.0, 5.0)),
    Setting(0.0, Penalty(0.5, 0.7)),
    Setting(0.0, Penalty(0.15, 0.05)),
    WEAKEST,
    Setting(1.0, Penalty(2.0, 2.0), straight=True),
    Setting(0.3, Penalty(0.6), straight=True),
    Setting(0.0, Penalty(0.02), straight=True),
)
AUTO_WIDTHS = (1, 2, 3, 4, 6, 8, 12, 16)
_FOLDS, _MOST_REPEATS = 4, 3
_ENOUGH_HELD_OUT = 2000
_MANY_COLUMNS = 100  # from here on, repeats would take seconds
_NEGLIGIBLE = 0.01  # of the error of a model that ignores its inputs


def choose(
    sample: Sample, activation: str, widths: Sequence[int], rng: np.random.Generator
) -> tuple[int, Setting]:
    """The fewest strips that do as well as the best on held-out rows, and their setting."""
    settings = (WEAKEST,) if sample.exhaustive else SETTINGS
    if len(widths) == len(settings) == 1:
        return widths[0], settings[0]
    folds = _folds(sample, rng)
    weights = np.concatenate([sample.weights[held_out] for _, held_out in folds])
    chosen, errors = [], []
    for width in widths:
        found = _validate(sample, activation, width, settings, folds, rng)
        index = int(np.argmin(found @ weights))
        if not settings[index].straight and _first_as_good(found[[0, index]], weights) == 0:
            index = 0
        chosen.append((width, settings[index]))
        errors.append(found[index])
    return chosen[_first_as_good(np.array(errors), weights, _NEGLIGIBLE * _blind_error(sample))]


def _folds(sample: Sample, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and held-out rows. A long table needs one fold, and a short one several deals."""
    rows = np.arange(len(sample.y))
    if sample.exhaustive:
        return [(rows, sample.some_rows(rows))]
    repeats = _MOST_REPEATS if sample.x.shape[1] <= _MANY_COLUMNS else 1
    needed = min(-(-_ENOUGH_HELD_OUT * _FOLDS // len(rows)), repeats * _FOLDS)
    deals = [_dealt(sample, rng) for _ in range(0, needed, _FOLDS)]
    held_out = [fold_of == k for fold_of in deals for k in range(_FOLDS)][:needed]
    return [(rows[~held], sample.some_rows(rows[held])) for held in held_out]


def _dealt(sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold: stratified, with equal inputs in one."""
    targets = sample.y[np.r_[True, np.diff(sample.inputs) > 0]]
    shuffled = rng.permutation(len(targets))
    fold_of = np.empty_like(shuffled)
    fold_of[shuffled[np.argsort(targets[shuffled], kind="stable")]] = np.arange(len(targets))
    return fold_of[sample.inputs] % _FOLDS


def _validate(
    sample: Sample,
    activation: str,
    width: int,
    settings: Sequence[Setting],
    folds: Sequence[tuple[np.ndarray, np.ndarray]],
    rng: np.random.Generator,
) -> np.ndarray:
    """(settings, held-out rows): the errors. Settings of one shape get the same starts."""
    tries = 6 if width <= 2 else 3 if width <= 4 else 1  # a narrow network often starts badly
    shapes = {setting.straight: setting for setting in settings}
    starts = {
        (straight, fold): [
            setting.start(sample, activation, width, rng) for _ in range(1 if straight else tries)
        ]
        for straight, setting in shapes.items()
        for fold in range(len(folds))
    }
    errors: dict[Setting, list[np.ndarray]] = {setting: [] for setting in settings}
    for noise in sorted({setting.noise for setting in settings}):
        cells = [(s, fold) for s in settings if s.noise == noise for fold in range(len(folds))]
        runs = [Run(start, s.penalty, k) for s, k in cells for start in starts[s.straight, k]]
        trained = iter(train(sample, runs, [rows for rows, _ in folds], SHORT, noise, rng))
        for setting, fold in cells:
            rows, held_out = folds[fold]
            own = list(islice(trained, len(starts[setting.straight, fold])))
            errors[setting].append(
                best_first(sample, own, rows)[0].network.errors(sample, held_out)
            )
    found = np.array([np.concatenate(parts) for parts in errors.values()], np.float64)
    return np.where(np.isfinite(found), found, np.finfo(np.float32).max)


def _first_as_good(errors: np.ndarray, weights: np.ndarray, margin: float = 0.0) -> int:
    """The first candidate within `margin` and one paired standard error of the best."""
    shares = weights / weights.sum()
    excess = errors - errors[np.argmin(errors @ shares)]
    mean = excess @ shares
    standard_error = np.sqrt((excess - mean[:, None]) ** 2 @ shares**2)
    # One wild error makes its own standard error as large as the mean, and must not pass.
    return int(
        np.argmax(mean <= margin + np.minimum(standard_error, 0.25 * (errors @ shares).min()))
    )


def _blind_error(sample: Sample) -> float:
    if not sample.classes:
        return 1.0
    shares = np.bincount(sample.y, sample.weights) / len(sample.y)
    return float(1 - shares @ shares)
