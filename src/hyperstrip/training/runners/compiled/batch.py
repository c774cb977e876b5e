"""A batch of one seed's rows, scaled and laid out for the vector lanes."""

from typing import NamedTuple

import numpy as np

from hyperstrip.data.outliers import FARTHEST
from hyperstrip.kernels.jit import helper
from hyperstrip.kernels.simd import LANES, load, sqrt, store, where
from hyperstrip.training.randomness import is_kept
from hyperstrip.training.runners.compiled.step import (
    LAYER_ROWS,
    MASK,
    SHARE,
    X_BY_FEATURE,
    X_BY_ROW,
    Sizes,
    Y,
)
from hyperstrip.training.scaling import Scaling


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
    """(held-out part, member, classes × padded rows): the last epoch's outputs."""
    truth: np.ndarray
    tally: np.ndarray
    steep: np.ndarray
    """(member, layer, unit): the number of rows on which the slope is not small."""


@helper
def gather(table: Table, rows: np.ndarray, sizes: Sizes, work: np.ndarray) -> None:
    """Scale `rows` into the batch. Spare lanes repeat the last row, with no share in the loss."""
    x, y, by_row = table.x, table.y, work[X_BY_ROW]
    mean, factor, y_mean, y_factor, clip = table.scaling
    for lane in range(sizes.lanes):
        row = np.uintp(rows[min(lane, rows.size - 1)])
        work[Y, lane] = (y[row] - y_mean) * y_factor
        work[SHARE, lane] = (lane < rows.size) / rows.size
        for column in range(sizes.features):
            value = (x[row, column] - mean[column]) * factor[column]
            by_row[np.uintp(lane * sizes.pitch + column)] = value if value == value else 0
    if clip < np.inf:
        for at in range(0, sizes.lanes * sizes.pitch, LANES):
            z = load(by_row, at)
            z = where(z > FARTHEST, FARTHEST, where(z < -FARTHEST, -FARTHEST, z))
            store(by_row, at, z / sqrt(1.0 + z * z * (1 / (clip * clip))))


@helper
def transpose(sizes: Sizes, work: np.ndarray) -> None:
    """Copy the gathered batch into its second layout, which the forward pass reads."""
    by_row, by_feature = work[X_BY_ROW], work[X_BY_FEATURE]
    for column in range(sizes.features):
        for lane in range(sizes.lanes):
            value = by_row[np.uintp(lane * sizes.pitch + column)]
            by_feature[np.uintp(column * sizes.lanes + lane)] = value


@helper
def fill_masks(
    seed: int,
    epoch: int,
    rows: np.ndarray,
    dropout: float,
    units: int,
    sizes: Sizes,
    work: np.ndarray,
) -> None:
    """The batch's dropout factors, which all of a seed's trials share."""
    kept = np.float32(1 / (1 - dropout))
    for layer in range(sizes.depth):
        mask = work[MASK + LAYER_ROWS * layer]
        for unit in range(units):
            for lane in range(rows.size):
                factor = kept * is_kept(seed, epoch, rows[lane], layer, unit, dropout)
                mask[np.uintp(unit * sizes.lanes + lane)] = factor
