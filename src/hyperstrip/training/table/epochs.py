"""Whole epochs for a crew: trials of one seed, which share each batch while it is in cache."""

from typing import NamedTuple

import numpy as np

from hyperstrip.kernels.jit import helper, kernel
from hyperstrip.kernels.simd import LANES, load, splat, store, total, where
from hyperstrip.training.randomness import shuffle
from hyperstrip.training.scaling import Scaling
from hyperstrip.training.scoring import score
from hyperstrip.training.spec import ADAM_BETAS, MEASURES, SMALL_SLOPE
from hyperstrip.training.table import network
from hyperstrip.training.table.activations import PARAMETERIZED
from hyperstrip.training.table.network import Sizes, adam, backward, cone_of, forward
from hyperstrip.training.table.steering import Steering, jitter, penalize, weigh

_LOSS, _VAL, _TEST, _NORM, _DEAD, _PAST, _SLOPE, _SMALL, _ALPHA = (
    MEASURES.index(name)
    for name in (
        *("train_loss", "val_loss", "test_loss", "gradient_norm"),
        *("dead", "past_apex", "mean_slope", "small_slope", "alpha"),
    )
)

MEMBER = np.dtype(
    [(name, np.int64) for name in ("kind", "width", "start", "stop")] + [("lr", "f8")]
)
"""A trial, and the slice of the stack's flat state that is its own."""


class Table(NamedTuple):
    """The data as one seed sees it."""

    x: np.ndarray
    y: np.ndarray
    scaling: Scaling
    seed: int
    train: np.ndarray
    held_out: tuple[np.ndarray, np.ndarray]
    probe: np.ndarray


class Scratch(NamedTuple):
    work: np.ndarray
    order: np.ndarray
    outputs: np.ndarray
    """(held-out part, member, classes × padded rows): the last epoch's probabilities."""
    truth: np.ndarray
    tally: np.ndarray
    steep: np.ndarray
    """(member, unit): the number of rows on which the slope is not small."""


@helper
def _gather(
    table: Table, rows: np.ndarray, sizes: Sizes, work: np.ndarray, steering: Steering | None
) -> None:
    """Standardize `rows` into the batch. Spare lanes repeat the last row, with no share."""
    x, y = table.x, table.y
    mean, factor, y_mean, y_factor = table.scaling
    by_row, by_feature = work[network.X_BY_ROW], work[network.X_BY_FEATURE]
    for lane in range(sizes.lanes):
        row = np.uintp(rows[min(lane, rows.size - 1)])
        work[network.Y, lane] = (y[row] - y_mean) * y_factor
        work[network.SHARE, lane] = (lane < rows.size) / rows.size
        for column in range(sizes.features):
            value = (x[row, column] - mean[column]) * factor[column]
            by_row[np.uintp(lane * sizes.pitch + column)] = value if value == value else 0
    if steering is not None:
        weigh(steering, rows, work)
        jitter(steering, rows, sizes, work)
    for column in range(sizes.features):
        for lane in range(sizes.lanes):
            value = by_row[np.uintp(lane * sizes.pitch + column)]
            by_feature[np.uintp(column * sizes.lanes + lane)] = value


@kernel
def run_epochs(
    table: Table,
    crew: np.ndarray,
    state: np.ndarray,
    sizes: Sizes,
    scratch: Scratch,
    first_epoch: int,
    batch_size: int,
    metric: int,
    measures: np.ndarray,
) -> None:
    """Fill `measures`, which is zeros of shape (epochs, crew, MEASURES)."""
    for done in range(len(measures)):
        out = measures[done]
        _train(table, crew, state, sizes, scratch, first_epoch + done, batch_size, out, None)
        _score(table, crew, state, sizes, scratch, metric, out)
        _measure_units(table, crew, state, sizes, scratch, out)


@kernel
def run_steered_epochs(
    table: Table,
    crew: np.ndarray,
    state: np.ndarray,
    sizes: Sizes,
    scratch: Scratch,
    epochs: tuple[int, int],
    batch_size: int,
    measures: np.ndarray,
    steering: Steering,
) -> None:
    """Train from the first of `epochs` up to the second, adding only to the training measures."""
    for epoch in range(epochs[0], epochs[1]):
        _train(table, crew, state, sizes, scratch, epoch, batch_size, measures, steering)


@helper
def _train(
    table: Table,
    crew: np.ndarray,
    state: np.ndarray,
    sizes: Sizes,
    scratch: Scratch,
    epoch: int,
    batch_size: int,
    measures: np.ndarray,
    steering: Steering | None,
) -> None:
    """One epoch. Where `steering` is None, Numba compiles none of its branches."""
    work, order = scratch.work, scratch.order
    shuffle(order, table.train, table.seed, epoch)
    step = float(epoch * -(-order.size // batch_size))
    for start in range(0, order.size, batch_size):
        rows = order[start : start + batch_size]
        _gather(table, rows, sizes, work, steering)
        step += 1
        unbias1, unbias2 = 1 / (1 - ADAM_BETAS[0] ** step), (1 - ADAM_BETAS[1] ** step) ** -0.5
        if steering is not None:
            unbias1 *= 1 - (epoch + start / order.size) / steering.epochs
        for m in range(crew.size):
            member = crew[m]
            own = state[member.start : member.stop]
            forward(own, member.kind, member.width, sizes, work)
            loss = backward(own, member.kind, member.width, sizes, work)
            if steering is not None:
                penalize(steering, member.start, own, work[network.GRADIENT])
            norm = adam(own, work[network.GRADIENT], member.lr * unbias1, unbias2)
            measures[m, _LOSS] += loss * rows.size / order.size
            measures[m, _NORM] = max(measures[m, _NORM], norm)


@helper
def _score(
    table: Table,
    crew: np.ndarray,
    state: np.ndarray,
    sizes: Sizes,
    scratch: Scratch,
    metric: int,
    measures: np.ndarray,
) -> None:
    work, classes, lanes = scratch.work, sizes.classes, sizes.lanes
    for part in range(2):
        rows, outputs, truth = table.held_out[part], scratch.outputs[part], scratch.truth[part]
        stride = -(-rows.size // LANES) * LANES
        for start in range(0, rows.size, lanes):
            _gather(table, rows[start : start + lanes], sizes, work, None)
            for m in range(crew.size):
                forward(state[crew[m].start :], crew[m].kind, crew[m].width, sizes, work)
                for at in range(0, min(lanes, stride - start), LANES):
                    store(truth, start + at, load(work[network.Y], at))
                    for c in range(classes):
                        logits = load(work[network.OUTPUT], c * lanes + at)
                        store(outputs[m], c * stride + start + at, logits)
        for m in range(crew.size):
            scores = score(outputs[m], classes, truth, rows.size, metric, scratch.tally)
            for i in range(3):
                measures[m, (_TEST if part else _VAL) + i] = scores[i]


@helper
def _measure_units(
    table: Table,
    crew: np.ndarray,
    state: np.ndarray,
    sizes: Sizes,
    scratch: Scratch,
    measures: np.ndarray,
) -> None:
    work, steep, rows, lanes = scratch.work, scratch.steep, table.probe, sizes.lanes
    for start in range(0, rows.size, lanes):
        _gather(table, rows[start : start + lanes], sizes, work, None)
        for m in range(crew.size):
            kind, width, own = crew[m].kind, crew[m].width, state[crew[m].start :]
            forward(own, kind, width, sizes, work)
            cone = cone_of(own, width, sizes)
            slopes = past = small = splat(0.0)
            for unit in range(width):
                large = splat(0.0)
                for at in range(0, lanes, LANES):
                    real = where(load(work[network.SHARE], at) > 0.0, 1.0, 0.0)
                    slope = abs(load(work[network.SLOPE], unit * lanes + at))
                    slopes += slope * real
                    small += where(slope < SMALL_SLOPE, real, 0.0)
                    large += where(slope < SMALL_SLOPE, 0.0, real)
                    past += where(load(work[network.Z], unit * lanes + at) > cone[2], real, 0.0)
                steep[m, unit] = total(large) + (steep[m, unit] if start else 0)
                if start + lanes >= rows.size:
                    measures[m, _DEAD] += (steep[m, unit] == 0) / width
            inputs = rows.size * width
            measures[m, _SLOPE] += total(slopes) / inputs
            measures[m, _SMALL] += total(small) / inputs
            measures[m, _PAST] += total(past) / inputs if kind <= PARAMETERIZED else np.nan
            for i in range(3):
                measures[m, _ALPHA + i] = cone[i] if kind == PARAMETERIZED else np.nan
