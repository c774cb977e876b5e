"""A table stack for fitting one good model, where a study's stack measures many."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial

import numpy as np

from hyperstrip.data.dataset import Data, Split
from hyperstrip.kernels.threads import for_each
from hyperstrip.training.matmul import aligned
from hyperstrip.training.scaling import Scaling
from hyperstrip.training.spec import MEASURES, Recipe, Trial
from hyperstrip.training.table.epochs import run_steered_epochs
from hyperstrip.training.table.stack import TableStack, new_scratch
from hyperstrip.training.table.steering import NOISE, Steering

_CELLS_AT_ONCE = 2**24  # between these Python gets to see a Ctrl-C


class SteeredStack(TableStack):
    """Takes the data as it is, unscaled. Set the views that it offers, then call `train` once.

    The loss is the mean of `row_weights` × each row's loss, plus Σ (l2 w² / 2 + l1 |w|).
    `noise` is the standard deviation of what is added to the inputs, for all columns or for each.
    """

    def __init__(
        self,
        data: Data,
        trials: Sequence[Trial],
        splits: Mapping[int, Split],
        recipe: Recipe,
        row_weights: np.ndarray,
        noise: float | np.ndarray = 0.0,
    ) -> None:
        super().__init__(data, trials, splits, recipe)
        features, pitch = self._sizes.features, self._sizes.pitch
        self._rules, spread = aligned(self._state.size), aligned(pitch)
        spread[:features] = noise
        weights = np.ascontiguousarray(row_weights, np.float32)
        self._steering = Steering(recipe.epochs, weights, self._rules, _normals(pitch), spread)

    def rules(self, index: int) -> list[tuple[np.ndarray, ...]]:
        """One trial's l2, l1 and frozen (1 or 0), each as views in the shape of `weights`."""
        _, _, start, stop, _ = self._members[index].item()
        third = (stop - start) // 3
        return [self._views(self._rules[part * third :], index) for part in range(3)]

    def train(self) -> None:
        """Run the recipe's epochs, measuring nothing, while each rate falls to zero."""
        epochs = self._recipe.epochs
        cells = max(table.train.size for table, _ in self._crews) * self._sizes.pitch
        while self.epoch < epochs:
            stop = min(self.epoch + max(_CELLS_AT_ONCE // cells, 1), epochs)
            for_each(partial(self._train_crew, stop), len(self._crews))
            self.epoch = stop

    def _train_crew(self, stop: int, index: int) -> None:
        table, members = self._crews[index]
        crew, sizes = self._members[members], self._sizes
        scratch, unread = new_scratch(table, crew, sizes), np.zeros((len(crew), len(MEASURES)))
        settings = ((self.epoch, stop), self._recipe.batch_size)
        run_steered_epochs(
            table, crew, self._state, sizes, scratch, *settings, unread, self._steering
        )

    @staticmethod
    def _fit_scaling(data: Data, train: np.ndarray) -> Scaling:
        ones = np.ones(data.x.shape[1], np.float32)
        return Scaling(0 * ones, ones, 0.0, 1.0)


@lru_cache(maxsize=4)
def _normals(pitch: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(NOISE + pitch, np.float32)
