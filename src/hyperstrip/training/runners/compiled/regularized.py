"""A table stack for fitting one good model: row weights, noise, penalties and frozen weights."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from hyperstrip.data.dataset import Data, Split
from hyperstrip.kernels.jit import helper, kernel
from hyperstrip.kernels.matmul import aligned
from hyperstrip.kernels.simd import LANES, load, store, where
from hyperstrip.kernels.threads import for_each
from hyperstrip.training.runners.compiled.epochs import epoch_trainer
from hyperstrip.training.runners.compiled.step import GRADIENT, SHARE, X_BY_ROW, Sizes
from hyperstrip.training.runners.compiled.table_stack import TableStack, new_scratch
from hyperstrip.training.scaling import Scaling
from hyperstrip.training.spec import MEASURES, Recipe, Trial

_CELLS_AT_ONCE = 2**24  # between these Python gets to see a Ctrl-C
_NOISE_STARTS = 2**16
_NAMES = ("hidden", "hidden_bias", "output", "output_bias", "log_alpha", "beta", "gamma")


class Start(NamedTuple):
    """How one trial starts and is held back. Each maps the names of `weights` to values."""

    weights: Mapping[str, Any]
    l2: Mapping[str, Any]
    l1: Mapping[str, Any]
    frozen: Mapping[str, Any]


class _Regularization(NamedTuple):
    row_weights: np.ndarray
    l2: np.ndarray
    """Laid out as the stack's state is, and so are the next two."""
    l1: np.ndarray
    frozen: np.ndarray
    normals: np.ndarray
    """Drawn once: drawing noise at each step would cost more than the step."""
    noise: np.ndarray
    """The standard deviation in each column, padded to whole vectors."""


class RegularizedStack(TableStack):
    """Takes the data as it is, unscaled, and measures nothing.

    The loss is the mean of `row_weights` × each row's loss, plus Σ (l2 w² / 2 + l1 |w|).
    `noise` is the standard deviation of what is added to the inputs, for all columns or for each.
    """

    def __init__(
        self,
        data: Data,
        starts: Sequence[tuple[Trial, Start]],
        splits: Mapping[int, Split],
        recipe: Recipe,
        row_weights: np.ndarray,
        noise: float | np.ndarray = 0.0,
    ) -> None:
        super().__init__(data, [trial for trial, _ in starts], splits, recipe)
        l2, l1, frozen = (aligned(self._state.size) for _ in range(3))
        for index, (_, start) in enumerate(starts):
            for flat, values in zip((self._state, l2, l1, frozen), start, strict=True):
                views = self._named(flat, index)
                for name, value in values.items():
                    views[name][:] = value
        spread = aligned(self._sizes.pitch)
        spread[: self._sizes.features] = noise
        weights, normals = np.ascontiguousarray(row_weights, np.float32), _normals(len(spread))
        self._regularization = _Regularization(weights, l2, l1, frozen, normals, spread)

    def weights(self, index: int) -> dict[str, np.ndarray]:
        """One trial's weights by name, as views."""
        return self._named(self._state, index)

    def _named(self, flat: np.ndarray, index: int) -> dict[str, np.ndarray]:
        (hidden, output), shapes = self._views(flat, index)
        return dict(zip(_NAMES, (*hidden, *output, *shapes.T), strict=True))

    def train(self) -> None:
        """Run all of the recipe's epochs."""
        epochs = self._recipe.epochs
        cells = max(table.train.size for table, _ in self._tasks) * self._sizes.pitch
        while self.epoch < epochs:
            stop = min(self.epoch + max(_CELLS_AT_ONCE // cells, 1), epochs)
            for_each(partial(self._train_task, stop), len(self._tasks))
            self.epoch = stop

    def _train_task(self, stop: int, index: int) -> None:
        table, positions = self._tasks[index]
        members, sizes = self._members[positions], self._sizes
        fixed = table, members, self._state, sizes, new_scratch(table, members, sizes)
        unread = np.zeros((len(members), len(MEASURES)))
        _run_epochs((*fixed, self._numbers), self.epoch, stop, unread, self._regularization)

    @staticmethod
    def _fit_scaling(data: Data, train: np.ndarray) -> Scaling:
        ones = np.ones(data.x.shape[1], np.float32)
        return Scaling(0 * ones, ones, 0.0, 1.0, clip=np.inf)


@lru_cache(maxsize=4)
def _normals(pitch: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(_NOISE_STARTS + pitch, np.float32)


@helper
def _weigh_and_add_noise(
    own: _Regularization, rows: np.ndarray, sizes: Sizes, work: np.ndarray
) -> None:
    """The shuffled rows and some primes pick where each row's noise starts."""
    by_row = work[X_BY_ROW]
    for lane in range(rows.size):
        work[SHARE, lane] *= own.row_weights[np.uintp(rows[lane])]
        start = rows[lane] * 7919 + rows[0] * 104729 + rows[-1] * 611953 + lane * 1237
        for at in range(0, sizes.pitch, LANES):
            noise = load(own.normals, start % _NOISE_STARTS + at) * load(own.noise, at)
            store(by_row, lane * sizes.pitch + at, load(by_row, lane * sizes.pitch + at) + noise)


@helper
def _penalize(own: _Regularization, member: Any, state: np.ndarray, work: np.ndarray) -> None:
    """Add the penalties' gradient, and hold frozen weights still."""
    gradient, start, size = work[GRADIENT], member.start, state.size // 3
    for at in range(0, size, LANES):
        weight, l2, l1 = load(state, at), load(own.l2, start + at), load(own.l1, start + at)
        pull = weight * l2 + where(weight > 0.0, l1, where(weight < 0.0, -l1, 0.0))
        frozen = load(own.frozen, start + at) > 0.0
        store(gradient, at, where(frozen, 0.0, load(gradient, at) + pull))
        store(state, size + at, where(frozen, 0.0, load(state, size + at)))
        # A penalty alone would shrink a weight into denormals, which are slow on many CPUs.
        store(state, at, where(abs(weight) < 1e-12, 0.0, weight))


_train_epoch = epoch_trainer(_weigh_and_add_noise, _penalize)


@kernel
def _run_epochs(
    fixed: tuple, first: int, stop: int, measures: np.ndarray, own: _Regularization
) -> None:
    table, members, state, sizes, scratch, recipe = fixed
    for epoch in range(first, stop):
        _train_epoch(table, members, state, sizes, scratch, recipe, epoch, measures, own)
