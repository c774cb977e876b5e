"""A batch of one seed's rows, scaled and laid out for the vector lanes."""

from typing import NamedTuple

import numpy as np

from hyperstrip.kernels.jit import helper
from hyperstrip.kernels.matmul import transposed
from hyperstrip.kernels.simd import LANES, load, store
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
from hyperstrip.training.scaling import Scaling, scale_rows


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
    y, scaling, by_row, pitch = table.y, table.scaling, work[X_BY_ROW], sizes.pitch
    scale_rows(table.x, rows, scaling, by_row, pitch)
    for at in range(rows.size * pitch, sizes.lanes * pitch, LANES):
        store(by_row, at, load(by_row, at - pitch))
    for lane in range(sizes.lanes):
        row = np.uintp(rows[min(lane, rows.size - 1)])
        work[Y, lane] = (y[row] - scaling.y_mean) * scaling.y_factor
        work[SHARE, lane] = (lane < rows.size) / rows.size


@helper
def transpose(sizes: Sizes, work: np.ndarray) -> None:
    """Copy the gathered batch into its second layout, which the forward pass reads."""
    transposed(work[X_BY_FEATURE], work[X_BY_ROW], sizes.lanes, sizes.pitch)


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
