import numpy as np
import pytest

from hyperstrip.activations import resolve
from hyperstrip.data.dataset import Data, Split
from hyperstrip.training.engine import open_stack, plan_stacks
from hyperstrip.training.runners.plain import PlainStack
from hyperstrip.training.spec import MEASURES, Trial


class Bench:
    """Small seeded data, and short ways to train on it."""

    @staticmethod
    def table(rows=200, columns=7, classes=3, missing=0.05):
        rng = np.random.default_rng(0)
        x = rng.standard_normal((rows, columns))
        signal = np.sin(x) @ rng.standard_normal((columns, max(classes, 1)))
        x = np.where(rng.random(x.shape) < missing, np.nan, 50 + 9 * x).astype(np.float32)
        if classes:
            return Data(x, signal.argmax(1), tuple(map(str, range(classes))))
        return Data(x, 1e6 + 40 * signal[:, 0])

    @staticmethod
    def images(rows=60, height=12, width=12, channels=3):
        rng = np.random.default_rng(0)
        y = rng.integers(0, 3, rows)
        x = rng.integers(0, 160, (rows, height, width, channels)) + 40 * y[:, None, None, None]
        return Data(x.astype(np.uint8), y, ("a", "b", "c"))

    @staticmethod
    def split(data, seed, fewer=0):
        order, fifth = np.random.default_rng(seed).permutation(len(data.y)), len(data.y) // 5
        return Split(order[2 * fifth + fewer :], order[:fifth], order[fifth : 2 * fifth])

    @staticmethod
    def trial(activation="cone", width=5, lr=0.01, seed=0):
        return Trial(resolve(activation), width, lr, seed)

    @classmethod
    def open(cls, data, trials, recipe, runner=open_stack):
        # Groups of rows give each seed another number of training rows.
        splits = {trial.seed: cls.split(data, trial.seed, 9 * trial.seed) for trial in trials}
        if runner is PlainStack:
            return PlainStack(data, trials[0], splits[trials[0].seed], recipe)
        return runner(data, trials, splits, recipe)

    @classmethod
    def run(cls, data, trials, recipe):
        """Each trial's curves, trained as the engine plans it."""
        found = {}
        for stack in plan_stacks(data, trials, recipe):
            found |= zip(stack, cls.open(data, stack, recipe).advance(recipe.epochs), strict=True)
        return np.stack([found[trial] for trial in trials])

    @staticmethod
    def column(measures, name):
        return measures[..., MEASURES.index(name)]


@pytest.fixture(scope="session")
def bench():
    return Bench


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
