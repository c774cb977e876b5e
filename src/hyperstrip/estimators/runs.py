"""Train many networks as one stack of the engine."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hyperstrip.activations import BUILT_IN
from hyperstrip.data.dataset import Data, Split
from hyperstrip.estimators.network import WEIGHTS, Network
from hyperstrip.estimators.sample import Sample
from hyperstrip.training.runners.compiled.regularized import RegularizedStack, Start
from hyperstrip.training.spec import Recipe, Trial

_ALPHA_L2 = 50  # on log α, as a multiple of the weights': a free α would dodge their penalty


class Penalty(NamedTuple):
    """L2 on both layers and L1 on the first, against the loss summed over the rows."""

    l2: float
    l1: float = 0.0


class Budget(NamedTuple):
    """How long to train: at least `steps`, and at least `epochs` until they cover `rows` rows."""

    rate: float
    steps: int
    epochs: int
    rows: int
    fewest_epochs: int = 1

    def recipe(self, rows: int) -> Recipe:
        batch = 64 if rows < 10_000 else 128 if rows < 100_000 else 256
        for_steps = math.ceil(self.steps / math.ceil(rows / batch))
        epochs = max(for_steps, min(self.epochs, self.rows // rows), self.fewest_epochs)
        return Recipe(epochs, batch, schedule="linear")


BRIEF = Budget(rate=0.02, steps=600, epochs=20, rows=200_000)
SHORT = Budget(rate=0.04, steps=1000, epochs=40, rows=1_000_000)
LONG = Budget(rate=0.02, steps=2500, epochs=200, rows=4_000_000, fewest_epochs=8)


class Run(NamedTuple):
    """A network and how to train it. Its hidden weights that are exactly 0 stay so."""

    network: Network
    penalty: Penalty
    fold: int = 0
    fixed_outputs: int = 0
    """This many of the first outputs keep their weights and biases."""


def train(
    sample: Sample,
    runs: Sequence[Run],
    folds: Sequence[np.ndarray],
    budget: Budget,
    noise: float,
    rng: np.random.Generator,
) -> list[Run]:
    """Train each run on its fold's rows. The input noise fades as rows outnumber columns."""
    seed, varying = int(rng.integers(2**31)), sample.x_scale.spread > 0
    # Adam moves every weight by about the rate, so many columns would jolt their sum.
    rate = budget.rate * min(1, 8 / math.sqrt(len(varying)))
    starts = [
        (
            Trial(BUILT_IN[run.network.activation], len(run.network.hidden), rate, seed + run.fold),
            _start(run, len(folds[run.fold])),
        )
        for run in runs
    ]
    splits = {seed + fold: Split(rows, rows[:0], rows[:0]) for fold, rows in enumerate(folds)}
    data = Data(sample.x, sample.y, tuple(map(str, range(sample.classes))))
    spread = noise * min(math.sqrt(varying.sum() / len(sample.y)), 1) * varying
    recipe = budget.recipe(len(folds[0]))
    stack = RegularizedStack(data, starts, splits, recipe, sample.weights, spread)
    stack.train()
    return [_trained(run, stack.weights(index)) for index, run in enumerate(runs)]


def best_first(sample: Sample, runs: Sequence[Run], rows: np.ndarray) -> list[Run]:
    """Rank by what training lowers, on its own `rows`: no row is spent on choosing a restart."""
    if len(runs) == 1:
        return list(runs)
    return sorted(runs, key=lambda run: objective(sample, run, rows))


def objective(sample: Sample, run: Run, rows: np.ndarray) -> float:
    """The mean loss with the penalties, for a run that trains on `rows`."""
    hidden, output = run.network.hidden, run.network.output
    squares = np.square(hidden).sum() + np.square(output).sum()
    squares += _ALPHA_L2 * math.log(run.network.alpha) ** 2 * run.network.learns_alpha
    penalty = run.penalty.l2 * squares / 2 + run.penalty.l1 * np.abs(hidden).sum()
    value = run.network.loss(sample, sample.some_rows(rows)) + penalty / len(rows)
    return float(value) if math.isfinite(value) else math.inf


def _start(run: Run, rows: int) -> Start:
    network, l2 = run.network, run.penalty.l2 / rows
    fixed = np.arange(len(network.output)) < run.fixed_outputs
    return Start(
        weights={name: getattr(network, name) for name in WEIGHTS}
        | {"log_alpha": math.log(network.alpha)},
        l2={"hidden": l2, "output": l2, "log_alpha": _ALPHA_L2 * l2},
        l1={"hidden": run.penalty.l1 / rows},
        frozen={"hidden": network.hidden == 0, "output": fixed[:, None], "output_bias": fixed}
        | {"beta": True, "gamma": True},
    )


def _trained(run: Run, weights: dict[str, Any]) -> Run:
    network = run.network._replace(**{name: weights[name].copy() for name in WEIGHTS})
    if network.learns_alpha:
        network = network._replace(alpha=math.exp(weights["log_alpha"][0]))
    return run._replace(network=network)
