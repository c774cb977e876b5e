"""Whole epochs for trials of one seed, which share each batch while it is in cache."""

from typing import Any, NamedTuple

import numpy as np

from hyperstrip.kernels.jit import helper, kernel
from hyperstrip.training.randomness import shuffle
from hyperstrip.training.runners.compiled.batch import Scratch, Table, fill_masks, gather, transpose
from hyperstrip.training.runners.compiled.epoch_measures import measure_units, score_held_out
from hyperstrip.training.runners.compiled.step import (
    GRADIENT,
    Sizes,
    adam,
    backward,
    decay,
    forward,
)
from hyperstrip.training.spec import ADAM_BETAS, MEASURES, rate_factor

_LOSS, _NORM = MEASURES.index("train_loss"), MEASURES.index("gradient_norm")
_rate_factor = helper(rate_factor)


class NumericRecipe(NamedTuple):
    """A `Recipe` as compiled code takes it, with positions in place of names."""

    epochs: int
    batch_size: int
    metric: int
    schedule: int
    weight_decay: float
    dropout: float


def epoch_trainer(change_batch: Any, change_gradient: Any) -> Any:
    """One epoch of training, with two compiled hooks that are passed its argument `extra`."""

    @helper
    def train_epoch(
        table: Table,
        members: np.ndarray,
        state: np.ndarray,
        sizes: Sizes,
        scratch: Scratch,
        recipe: NumericRecipe,
        epoch: int,
        measures: np.ndarray,
        extra: Any,
    ) -> None:
        work, order = scratch.work, scratch.order
        drops, widest = recipe.dropout > 0, scratch.steep.shape[2]
        shuffle(order, table.train, table.seed, epoch)
        steps = float(epoch * -(-order.size // recipe.batch_size))
        for start in range(0, order.size, recipe.batch_size):
            rows = order[start : start + recipe.batch_size]
            gather(table, rows, sizes, work)
            change_batch(extra, rows, sizes, work)
            transpose(sizes, work)
            if drops:
                fill_masks(table.seed, epoch, rows, recipe.dropout, widest, sizes, work)
            steps += 1
            factor = _rate_factor(recipe.schedule, (epoch + start / order.size) / recipe.epochs)
            unbias1 = 1 / (1 - ADAM_BETAS[0] ** steps) * factor
            unbias2 = (1 - ADAM_BETAS[1] ** steps) ** -0.5
            for m in range(members.size):
                member = members[m]
                own = state[member.start : member.stop]
                forward(own, member, sizes, work, drops)
                loss = backward(own, member, sizes, work, drops)
                change_gradient(extra, member, own, work)
                if recipe.weight_decay:
                    decay(own, member.width, sizes, 1 - member.lr * factor * recipe.weight_decay)
                norm = adam(own, work[GRADIENT], member.lr * unbias1, unbias2)
                measures[m, _LOSS] += loss * rows.size / order.size
                measures[m, _NORM] = max(measures[m, _NORM], norm)

    return train_epoch


_no_change = helper(lambda extra, first, second, work: None)
_train_epoch = epoch_trainer(_no_change, _no_change)


@kernel
def run_epochs(
    table: Table,
    members: np.ndarray,
    state: np.ndarray,
    sizes: Sizes,
    scratch: Scratch,
    recipe: NumericRecipe,
    first_epoch: int,
    measures: np.ndarray,
) -> None:
    """Train and measure. `measures` is zeros of shape (epochs, members, MEASURES).

    Epochs past the recipe's last one only measure.
    """
    for done in range(len(measures)):
        out, epoch = measures[done], first_epoch + done
        if epoch < recipe.epochs:
            _train_epoch(table, members, state, sizes, scratch, recipe, epoch, out, None)
        score_held_out(table, members, state, sizes, scratch, recipe.metric, out)
        measure_units(table, members, state, sizes, scratch, out)
