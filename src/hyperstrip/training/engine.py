"""Which runner trains a trial, and which trials train together."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

import torch

from hyperstrip.activations import Activation
from hyperstrip.data.dataset import Data, Split
from hyperstrip.errors import InputError
from hyperstrip.training.hardware import choose_hardware, stack_budget
from hyperstrip.training.models import FILTERS, SMALLEST_IMAGE, weight_shapes
from hyperstrip.training.runners.compiled.table_stack import TableStack
from hyperstrip.training.runners.plain import PlainStack
from hyperstrip.training.runners.stacked.activation_runs import can_stack
from hyperstrip.training.runners.stacked.torch_stack import TABLE_ROWS_AT_ONCE, TorchStack
from hyperstrip.training.spec import MEASURES, Recipe, Stack, Trial

__all__ = ["choose_hardware", "open_stack", "plan_stacks"]

MAX_PARAMETERS = 2**28
# Beyond these a stack is no faster, and only puts more work at risk between checkpoints.
_MOST_ON_TABLES, _MOST_ON_IMAGES = 512, 32
_EPOCH_WORK, _ROW_OVERHEAD = 2**35, 200  # in multiplications: a second or two


def plan_stacks(data: Data, trials: Sequence[Trial], recipe: Recipe) -> list[list[Trial]]:
    """Deal the trials into stacks that fit in the memory that is free."""
    runner_of = cache(lambda activation, width: _runner(data, activation, width, recipe))
    alike = defaultdict(list)
    for trial in trials:
        runner = runner_of(trial.activation, trial.width)
        own = trial.activation.own is not None
        alike[runner, own, None if runner is TableStack else trial.width].append(trial)
    stacks = []
    for (runner, *_), members in alike.items():
        if runner is PlainStack or (recipe.device == "cpu" and not data.is_table):
            size = 1  # one image model keeps the cores busy, and memory stays flat
        else:
            widest = max(trial.width for trial in members)
            each = _trial_bytes(data, widest, recipe, runner)
            most = _MOST_ON_TABLES if data.is_table else _MOST_ON_IMAGES
            if runner is TableStack:  # it reports and pauses only between epochs
                work = len(data.y) * (_weights(data, widest) + _ROW_OVERHEAD)
                most = min(most, max(_EPOCH_WORK // work, 2 * torch.get_num_threads()))
            size = min(max(stack_budget(data, recipe.device) // each, 1), most)
        members.sort(key=lambda trial: trial.seed)  # trials of one seed share their batches
        size = math.ceil(len(members) / math.ceil(len(members) / size))
        for start in range(0, len(members), size):
            stacks.append(sorted(members[start : start + size], key=lambda t: t.activation.name))
    return sorted(stacks, key=lambda stack: min(trial.seed for trial in stack))


def open_stack(
    data: Data, trials: Sequence[Trial], splits: Mapping[int, Split], recipe: Recipe
) -> Stack:
    """Start one of the stacks that `plan_stacks` gave."""
    runner = _runner(data, trials[0].activation, trials[0].width, recipe)
    if runner is PlainStack:
        (trial,) = trials
        return PlainStack(data, trial, splits[trial.seed], recipe)
    return runner(data, trials, splits, recipe)


def _runner(data: Data, activation: Activation, width: int, recipe: Recipe) -> type:
    if recipe.model is not None:
        return PlainStack
    _check_built_in(data, width)
    if not can_stack(activation, width):
        return PlainStack
    compiled = (recipe.device, recipe.precision, recipe.dropout) == ("cpu", "fp32", 0)
    return TableStack if compiled and data.is_table and activation.body else TorchStack


def _check_built_in(data: Data, width: int) -> None:
    if not data.is_table and min(data.x.shape[1:3]) < SMALLEST_IMAGE:
        raise InputError(
            f"The images are {data.x.shape[2]}×{data.x.shape[1]}, and the built-in network needs "
            f"{SMALLEST_IMAGE} pixels a side. Enlarge them, or flatten them into a table."
        )
    if (count := _weights(data, width)) > MAX_PARAMETERS:
        raise InputError(
            f"Width {width} makes a model of {count:,} weights, and the limit is "
            f"{MAX_PARAMETERS:,}. Choose a smaller width."
        )


def _weights(data: Data, width: int) -> int:
    return sum(math.prod(shape) for shape in weight_shapes(data, width))


def _trial_bytes(data: Data, width: int, recipe: Recipe, runner: type) -> int:
    """A generous estimate of one trial's share of a stack."""
    rows, inputs = len(data.y), data.x[0].size
    # Weights, moments, gradient, and the copies that a step and a checkpoint make.
    numbers = 10 * _weights(data, width) + 2 * recipe.epochs * len(MEASURES)
    if runner is TorchStack:
        at_once = max(min(recipe.batch_size, rows), TABLE_ROWS_AT_ONCE if data.is_table else 0)
        maps = 0 if data.is_table else 4 * FILTERS[0] * math.prod(data.x.shape[1:3])
        numbers += at_once * (4 * inputs + maps + 16 * width + 4 * data.outputs)
        numbers += rows * (2 * data.outputs + 4 + (width // 4 if recipe.dropout else 0))
    return 4 * numbers
