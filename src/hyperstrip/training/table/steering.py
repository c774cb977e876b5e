"""What an estimator adds to a training step: row weights, noise, penalties and frozen weights."""

from typing import NamedTuple

import numpy as np

from hyperstrip.kernels.jit import helper
from hyperstrip.kernels.simd import LANES, load, store, where
from hyperstrip.training.table import network
from hyperstrip.training.table.network import Sizes

NOISE = 2**16
"""The places in `Steering.noise` at which a row's noise can start."""


class Steering(NamedTuple):
    epochs: int
    """The rate falls in a straight line, to zero at the end of this many."""
    row_weights: np.ndarray
    rules: np.ndarray
    """Laid out as the state is: for each trial its weights' L2, their L1, and 1 where frozen."""
    noise: np.ndarray
    """Normal numbers, drawn once: drawing them at each step would cost more than the step."""
    spread: np.ndarray
    """The noise's standard deviation in each column, padded to whole vectors."""


@helper
def weigh(steering: Steering, rows: np.ndarray, work: np.ndarray) -> None:
    for lane in range(rows.size):
        work[network.SHARE, lane] *= steering.row_weights[np.uintp(rows[lane])]


@helper
def jitter(steering: Steering, rows: np.ndarray, sizes: Sizes, work: np.ndarray) -> None:
    """Add noise to the batch. The shuffled rows and some primes pick where each row's starts."""
    by_row = work[network.X_BY_ROW]
    for lane in range(rows.size):
        start = (rows[lane] * 7919 + rows[0] * 104729 + rows[-1] * 611953 + lane * 1237) % NOISE
        for at in range(0, sizes.pitch, LANES):
            noise = load(steering.noise, start + at) * load(steering.spread, at)
            store(by_row, lane * sizes.pitch + at, load(by_row, lane * sizes.pitch + at) + noise)


@helper
def penalize(steering: Steering, start: int, state: np.ndarray, gradient: np.ndarray) -> None:
    """Add the penalties' gradient, and hold frozen weights still."""
    rules, size = steering.rules[start:], state.size // 3
    for at in range(0, size, LANES):
        weight, l1 = load(state, at), load(rules, size + at)
        pull = weight * load(rules, at) + where(weight > 0.0, l1, where(weight < 0.0, -l1, 0.0))
        frozen = load(rules, 2 * size + at) > 0.0
        store(gradient, at, where(frozen, 0.0, load(gradient, at) + pull))
        store(state, size + at, where(frozen, 0.0, load(state, size + at)))
        # A penalty alone would shrink a weight into denormals, which are slow on many CPUs.
        store(state, at, where(abs(weight) < 1e-12, 0.0, weight))
