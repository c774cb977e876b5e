"""Which runner trains a trial, and which trials train together."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import torch

from hyperstrip.activations import Activation
from hyperstrip.data.dataset import Data, Split
from hyperstrip.errors import InputError
from hyperstrip.text import listed
from hyperstrip.training.checks import Cost, disagreement, few_rows, model_cost
from hyperstrip.training.hardware import choose_hardware, stack_budget
from hyperstrip.training.models import FILTERS, SMALLEST_IMAGE, weight_shapes
from hyperstrip.training.randomness import PROBE_ROWS
from hyperstrip.training.runners.compiled.table_stack import TableStack
from hyperstrip.training.runners.compiled.tracing import curve_of
from hyperstrip.training.runners.plain import PlainStack
from hyperstrip.training.runners.stacked.activation_runs import can_stack
from hyperstrip.training.runners.stacked.torch_stack import TABLE_ROWS_AT_ONCE, TorchStack
from hyperstrip.training.runners.stacked.vmapped import OwnModelStack
from hyperstrip.training.spec import MEASURES, Recipe, Stack, Trial
from hyperstrip.training.stopping import EarlyStopping

__all__ = ["choose_hardware", "choose_runner", "fault_on_device", "open_stack", "plan_stacks"]

MAX_PARAMETERS = 2**28
# Beyond these a stack is no faster, and only puts more work at risk between checkpoints.
_MOST_ON_TABLES, _MOST_ON_IMAGES = 512, 32
_EPOCH_WORK, _ROW_OVERHEAD = 2**35, 200  # in multiplications: a second or two
_WORTH_STACKING = 2**23  # multiplications in a step, above which Python's share of it is small


class Choice(NamedTuple):
    runner: type
    why_alone: str = ""
    cost: Cost | None = None


def plan_stacks(
    data: Data, trials: Sequence[Trial], recipe: Recipe, notes: list[str] | None = None
) -> list[list[Trial]]:
    """Deal the trials into stacks that fit in the free memory, and note why any are alone."""
    runner_of = cache(lambda activation, width: choose_runner(data, activation, width, recipe))
    alike, alone = defaultdict(list), defaultdict(set)
    for trial in trials:
        runner, why, cost = runner_of(trial.activation, trial.width)
        alone[why].add((trial.activation.name, trial.width))
        kind = trial.activation if runner is OwnModelStack else trial.activation.own is not None
        alike[runner, cost, kind, None if runner is TableStack else trial.width].append(trial)
    for why, cells in alone.items():
        if why and notes is not None:
            names, widths = (listed(sorted(set(part))) for part in zip(*cells, strict=True))
            notes.append(f"Trials of {names} at width {widths} train one at a time, as {why}")
    stacks = []
    for (runner, cost, *_), members in alike.items():
        size = _stack_size(data, max(trial.width for trial in members), recipe, runner, cost)
        members.sort(key=lambda trial: trial.seed)  # trials of one seed share their batches
        size = math.ceil(len(members) / math.ceil(len(members) / size))
        for start in range(0, len(members), size):
            stacks.append(sorted(members[start : start + size], key=lambda t: t.activation.name))
    return sorted(stacks, key=lambda stack: min(trial.seed for trial in stack))


def open_stack(
    data: Data, trials: Sequence[Trial], splits: Mapping[int, Split], recipe: Recipe
) -> Stack:
    """Start one of the stacks that `plan_stacks` gave."""
    runner: Any = PlainStack if len(trials) == 1 else OwnModelStack
    if recipe.model is None:
        runner = choose_runner(data, trials[0].activation, trials[0].width, recipe).runner
    if runner is PlainStack:
        (trial,) = trials
        stack = PlainStack(data, trial, splits[trial.seed], recipe)
    else:
        stack = runner(data, trials, splits, recipe)
    return EarlyStopping(stack, recipe) if recipe.early_stopping else stack


def fault_on_device(data: Data, trials: Sequence[Trial], recipe: Recipe) -> str:
    """What is wrong with a few steps of one of `plan_stacks`'s stacks, if anything."""
    # A user's code may draw random numbers, which differ from one device to another.
    is_own = recipe.model is not None or any(trial.activation.own is not None for trial in trials)
    return disagreement(data, trials, recipe, open_stack, oracle=recipe.device if is_own else "cpu")


def choose_runner(data: Data, activation: Activation, width: int, recipe: Recipe) -> Choice:
    if recipe.model is None:
        _check_built_in(data, width, recipe)
    if recipe.runner == "plain":
        return Choice(PlainStack)
    if recipe.model is not None:
        return _for_own_model(data, Trial(activation, width, 0.0, 0), recipe)
    if not can_stack(activation, width):
        return Choice(PlainStack, "the activation mixes rows, draws numbers or keeps buffers")
    may_compile = data.is_table and (recipe.device, recipe.precision) == ("cpu", "fp32")
    compiles = may_compile and curve_of(activation, width) is not None
    return Choice(TableStack if compiles else TorchStack)


def _for_own_model(data: Data, trial: Trial, recipe: Recipe) -> Choice:
    few, split = few_rows(data)
    cost = model_cost(PlainStack(few, trial, split, recipe).model, few, recipe.device)
    rows = min(recipe.batch_size, len(data.y))
    if recipe.device == "cpu" and (cost.has_convolutions or rows * cost.work > _WORTH_STACKING):
        return Choice(PlainStack, "one trial of your model keeps the CPU busy")
    pair = [trial, replace(trial, seed=1)]
    if fault := disagreement(data, pair, recipe, OwnModelStack, oracle=recipe.device):
        return Choice(PlainStack, f"your model cannot be stacked: {fault}")
    return Choice(OwnModelStack, cost=cost)


def _stack_size(data: Data, width: int, recipe: Recipe, runner: type, cost: Cost | None) -> int:
    if runner is PlainStack or (recipe.device == "cpu" and not data.is_table and cost is None):
        return 1  # one image model keeps the cores busy, and memory stays flat
    most = _MOST_ON_TABLES if data.is_table else _MOST_ON_IMAGES
    if runner is TableStack:  # it reports and pauses only between epochs
        work = len(data.y) * (_weights(data, width, recipe) + _ROW_OVERHEAD)
        most = min(most, max(_EPOCH_WORK // work, 2 * torch.get_num_threads()))
    each = _trial_bytes(data, width, recipe, runner, cost)
    return min(max(stack_budget(data, recipe.device) // each, 1), most)


def _weights(data: Data, width: int, recipe: Recipe) -> int:
    return sum(math.prod(shape) for shape in weight_shapes(data, width, recipe.depth))


def _check_built_in(data: Data, width: int, recipe: Recipe) -> None:
    if not data.is_table and min(data.x.shape[1:3]) < SMALLEST_IMAGE:
        raise InputError(
            f"The images are {data.x.shape[2]}×{data.x.shape[1]}, and the built-in network needs "
            f"{SMALLEST_IMAGE} pixels a side. Enlarge them, or flatten them into a table."
        )
    if (count := _weights(data, width, recipe)) > MAX_PARAMETERS:
        raise InputError(
            f"Width {width} makes a model of {count:,} weights, and the limit is "
            f"{MAX_PARAMETERS:,}. Choose a smaller width."
        )


def _trial_bytes(data: Data, width: int, recipe: Recipe, runner: type, cost: Cost | None) -> int:
    """A generous estimate of one trial's share of a stack."""
    rows, inputs, units = len(data.y), data.x[0].size, width * recipe.depth
    # Weights, moments, gradient, and the copies that a step, a checkpoint and early stopping make.
    weights = cost.weights if cost else _weights(data, width, recipe)
    numbers = (20 if recipe.early_stopping else 10) * weights + 2 * recipe.epochs * len(MEASURES)
    if runner is not TableStack:
        at_once = max(min(recipe.batch_size, rows), TABLE_ROWS_AT_ONCE if data.is_table else 0)
        maps = 0 if data.is_table else 4 * FILTERS[0] * math.prod(data.x.shape[1:3])
        if cost:
            at_once, maps, units = max(at_once, PROBE_ROWS), 4 * cost.values, 0
        numbers += at_once * (4 * inputs + maps + 16 * units + 4 * data.outputs)
        numbers += rows * (2 * data.outputs + 4 + (units // 4 if recipe.dropout else 0))
    return 4 * numbers
