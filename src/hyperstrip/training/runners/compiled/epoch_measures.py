"""What is measured at the end of an epoch: the held-out scores, and what the units are doing."""

import numpy as np

from hyperstrip.activations import SMALL_SLOPE
from hyperstrip.kernels.jit import helper
from hyperstrip.kernels.simd import LANES, load, splat, store, total, where
from hyperstrip.training.runners.compiled import step
from hyperstrip.training.runners.compiled.batch import Scratch, Table, gather, transpose
from hyperstrip.training.runners.compiled.step import LAYER_ROWS, Sizes, forward, shape_of
from hyperstrip.training.scoring import score
from hyperstrip.training.spec import MEASURES

_VAL, _TEST, _DEAD, _PAST, _SLOPE, _SMALL, _ALPHA = map(
    MEASURES.index,
    ("val_loss", "test_loss", "dead", "past_apex", "mean_slope", "small_slope", "alpha"),
)


@helper
def score_held_out(
    table: Table,
    members: np.ndarray,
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
            gather(table, rows[start : start + lanes], sizes, work)
            transpose(sizes, work)
            for m in range(members.size):
                forward(state[members[m].start :], members[m], sizes, work, np.bool_(False))
                for at in range(0, min(lanes, stride - start), LANES):
                    store(truth, start + at, load(work[step.Y], at))
                    for c in range(classes):
                        logits = load(work[step.OUTPUT], c * lanes + at)
                        store(outputs[m], c * stride + start + at, logits)
        for m in range(members.size):
            scores = score(outputs[m], classes, truth, rows.size, metric, scratch.tally)
            for i in range(3):
                measures[m, (_TEST if part else _VAL) + i] = scores[i]


@helper
def measure_units(
    table: Table,
    members: np.ndarray,
    state: np.ndarray,
    sizes: Sizes,
    scratch: Scratch,
    measures: np.ndarray,
) -> None:
    """Each is the mean over the hidden layers."""
    work, rows, lanes = scratch.work, table.probe, sizes.lanes
    for start in range(0, rows.size, lanes):
        gather(table, rows[start : start + lanes], sizes, work)
        transpose(sizes, work)
        is_last = start + lanes >= rows.size
        for m in range(members.size):
            member, out = members[m], measures[m]
            width, own = member.width, state[member.start :]
            forward(own, member, sizes, work, np.bool_(False))
            for layer in range(sizes.depth):
                shape, steep = shape_of(own, layer, width, sizes), scratch.steep[m, layer]
                z, slope = work[step.Z + LAYER_ROWS * layer], work[step.SLOPE + LAYER_ROWS * layer]
                slopes = past = small = splat(0.0)
                for unit in range(width):
                    large = splat(0.0)
                    for at in range(0, lanes, LANES):
                        real = where(load(work[step.SHARE], at) > 0.0, 1.0, 0.0)
                        size = abs(load(slope, unit * lanes + at))
                        slopes += size * real
                        small += where(size < SMALL_SLOPE, real, 0.0)
                        large += where(size < SMALL_SLOPE, 0.0, real)
                        past += where(load(z, unit * lanes + at) > shape[2], real, 0.0)
                    steep[unit] = total(large) + (steep[unit] if start else 0)
                    out[_DEAD] += (is_last and steep[unit] == 0) / (width * sizes.depth)
                inputs = rows.size * width * sizes.depth
                out[_SLOPE] += total(slopes) / inputs
                out[_SMALL] += total(small) / inputs
                out[_PAST] += total(past) / inputs if member.is_cone else np.nan
                for i in range(3 if is_last else 0):
                    out[_ALPHA + i] += shape[i] / sizes.depth if member.learns_shape else np.nan
