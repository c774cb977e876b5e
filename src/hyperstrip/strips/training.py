"""Train many networks as one stack of the engine."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hyperstrip.activations import Activation
from hyperstrip.data.dataset import Data, Split
from hyperstrip.strips.network import Network
from hyperstrip.strips.sample import Sample
from hyperstrip.training.spec import Recipe, Trial
from hyperstrip.training.table.steered import SteeredStack

_ALPHA_L2 = 50  # on log α, as a multiple of the weights': a free α would dodge their penalty


class Penalty(NamedTuple):
    """L2 on both layers and L1 on the first, against the loss summed over the rows."""

    l2: float
    l1: float = 0.0


class Pace(NamedTuple):
    """How long to train: at least `steps`, and at least `epochs` until they cover `rows` rows."""

    rate: float
    steps: int
    epochs: int
    rows: int
    fewest_epochs: int = 1

    def recipe(self, rows: int) -> Recipe:
        batch = 64 if rows < 10_000 else 128 if rows < 100_000 else 256
        for_steps = math.ceil(self.steps / math.ceil(rows / batch))
        return Recipe(
            max(for_steps, min(self.epochs, self.rows // rows), self.fewest_epochs), batch
        )


SHORT = Pace(rate=0.04, steps=1000, epochs=40, rows=1_000_000)
LONG = Pace(rate=0.02, steps=2500, epochs=200, rows=4_000_000, fewest_epochs=8)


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
    pace: Pace,
    noise: float,
    rng: np.random.Generator,
) -> list[Run]:
    """Train each run on its fold's rows. The input noise fades as rows outnumber columns."""
    seed, varying = int(rng.integers(2**31)), sample.x_units.spread > 0
    # Adam moves every weight by about the rate, so many columns would jolt their sum.
    rate = pace.rate * min(1, 8 / math.sqrt(len(varying)))
    trials = [
        Trial(Activation(run.network.activation), len(run.network.hidden), rate, seed + run.fold)
        for run in runs
    ]
    splits = {seed + fold: Split(rows, rows[:0], rows[:0]) for fold, rows in enumerate(folds)}
    data = Data(sample.x, sample.y, tuple(map(str, range(sample.classes))))
    spread = noise * min(math.sqrt(varying.sum() / len(sample.y)), 1) * varying
    stack = SteeredStack(data, trials, splits, pace.recipe(len(folds[0])), sample.weights, spread)
    for index, run in enumerate(runs):
        _load(stack, index, run, len(folds[run.fold]))
    stack.train()
    return [run._replace(network=_read(stack, i, run.network)) for i, run in enumerate(runs)]


def best_first(sample: Sample, runs: Sequence[Run], rows: np.ndarray) -> list[Run]:
    """Rank by what training lowers, on its own `rows`: no row is spent on choosing a restart."""
    if len(runs) == 1:
        return list(runs)
    some = sample.some_rows(rows)

    def objective(run: Run) -> float:
        hidden, output = run.network.hidden, run.network.output
        squares = np.square(hidden).sum() + np.square(output).sum()
        squares += _ALPHA_L2 * math.log(run.network.alpha) ** 2 * run.network.learns_alpha
        penalty = run.penalty.l2 * squares / 2 + run.penalty.l1 * np.abs(hidden).sum()
        value = run.network.loss(sample, some) + penalty / len(rows)
        return value if math.isfinite(value) else math.inf

    return sorted(runs, key=objective)


def _load(stack: SteeredStack, index: int, run: Run, rows: int) -> None:
    *weights, cone = stack.weights(index)
    for view, values in zip(weights, run.network[:4], strict=True):
        view[:] = values
    cone[0] = math.log(run.network.alpha)
    l2, l1, frozen = stack.rules(index)
    l2[0][:] = l2[2][:] = run.penalty.l2 / rows
    l2[4][0] = _ALPHA_L2 * run.penalty.l2 / rows
    l1[0][:] = run.penalty.l1 / rows
    frozen[0][:] = run.network.hidden == 0
    frozen[2][: run.fixed_outputs] = frozen[3][: run.fixed_outputs] = 1
    frozen[4][1:] = 1  # β and γ


def _read(stack: SteeredStack, index: int, start: Network) -> Network:
    hidden, hidden_bias, output, output_bias, cone = (v.copy() for v in stack.weights(index))
    alpha = math.exp(cone[0]) if start.learns_alpha else start.alpha
    return Network(hidden, hidden_bias, output, output_bias, start.activation, alpha)
