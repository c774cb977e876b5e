"""The stack that trains the built-in model on a table, on the CPU."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import nn

from hyperstrip.data.dataset import Data, Split
from hyperstrip.formulas import STORED_AS
from hyperstrip.kernels.matmul import aligned, padded
from hyperstrip.kernels.simd import LANES
from hyperstrip.kernels.threads import for_each
from hyperstrip.prediction.architecture import Layer, from_layers
from hyperstrip.training.models import starting_layers
from hyperstrip.training.randomness import probe_rows
from hyperstrip.training.runners.compiled.activate import REGISTERS
from hyperstrip.training.runners.compiled.batch import Scratch, Table
from hyperstrip.training.runners.compiled.epochs import NumericRecipe, run_epochs
from hyperstrip.training.runners.compiled.step import LAYER_ROWS, MEMBER, Sizes, Z, offsets
from hyperstrip.training.runners.compiled.tracing import curve_of
from hyperstrip.training.scaling import Scaling, fit_scaling
from hyperstrip.training.scoring import auc, new_tally
from hyperstrip.training.spec import MEASURES, METRICS, SCHEDULES, Recipe, Trial, mark_diverged

_TASK_TRIALS = 32  # enough to repay gathering a batch, and few enough to stay in L2
_TASK_OUTPUTS = 2**23  # a bound on the held-out outputs that one task keeps


class TableStack:
    """Each trial is computed apart, so its numbers are the same bits in any stack."""

    _fit_scaling = staticmethod(fit_scaling)

    def __init__(
        self, data: Data, trials: Sequence[Trial], splits: Mapping[int, Split], recipe: Recipe
    ) -> None:
        features = data.x.shape[1]
        batch = min(recipe.batch_size, len(data.y))
        self.epoch, self._trials, self._recipe = 0, trials, recipe
        names = METRICS.index(recipe.metric), SCHEDULES.index(recipe.schedule)
        shares = float(recipe.weight_decay), float(recipe.dropout)
        self._numbers = NumericRecipe(recipe.epochs, recipe.batch_size, *names, *shares)
        self._sizes = Sizes(features, padded(features), data.outputs, padded(batch), recipe.depth)
        self._members = _members(trials, self._sizes)
        self._state = aligned(self._members["stop"][-1])
        self._diverged, self.halted = np.zeros((2, len(trials)), bool)
        self._scored = np.array([[len(rows) > 0 for rows in splits[t.seed][1:]] for t in trials])
        self._tasks = _tasks(data, trials, splits, self._fit_scaling)
        self.parameters = [0] * len(trials)
        for index in sorted(range(len(trials)), key=lambda index: trials[index].seed):
            record, (layers, shapes) = trials[index].activation, self._views(self._state, index)
            for (weight, bias), start in zip(
                layers, starting_layers(data, trials[index], recipe), strict=True
            ):
                weight[:] = start[0]
                self.parameters[index] += weight.size + bias.size
            shapes[:] = 0, 1, record.apex or 0
            self.parameters[index] += shapes.size * record.learns_shape

    def network(self, index: int) -> nn.Module:
        (layers, shapes), record = self._views(self._state, index), self._trials[index].activation
        activations = [record() for _ in shapes]
        for activation, shape in zip(
            activations, shapes if record.learns_shape else (), strict=False
        ):
            values = torch.from_numpy(shape.copy()).split(1)
            activation.load_state_dict(dict(zip(STORED_AS.values(), values, strict=True)))
        return from_layers(layers, partial(next, iter(activations)), self._recipe.dropout).eval()

    def _views(self, flat: np.ndarray, index: int) -> tuple[list[Layer], np.ndarray]:
        """One trial's layers and (layers, 3) shapes, in any array laid out as the weights are."""
        width, first = (int(self._members[name][index]) for name in ("width", "start"))
        own, sizes, layers = flat[first:], self._sizes, []
        for layer in range(sizes.depth + 1):
            start, pitch, biases, end = offsets(layer, width, sizes)
            units = width if layer < sizes.depth else sizes.classes
            weight = own[start : start + units * pitch].reshape(units, pitch)
            layers.append((weight[:, : width if layer else sizes.features], own[biases:][:units]))
        return layers, own[end - 3 * sizes.depth : end].reshape(-1, 3)

    def blend(
        self, chosen: np.ndarray, new: Mapping[str, np.ndarray], old: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        own = np.repeat(chosen, self._members["stop"] - self._members["start"])
        return {**new, "values": np.where(own, new["values"], old["values"])}

    def advance(self, epochs: int, seconds: float = np.inf) -> np.ndarray:
        """An epoch here takes seconds at most, so it never pauses inside one."""
        measures = np.zeros((len(self._members), epochs, len(MEASURES)), np.float32)

        def run(task: int) -> None:
            table, members = self._tasks[task]
            if len(members := members[~self.halted[members]]):
                measures[members] = self._run(table, self._members[members], epochs).swapaxes(0, 1)

        for_each(run, len(self._tasks))
        mark_diverged(measures, self._diverged, self._scored)
        self.epoch += epochs
        return measures

    def test_outputs(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        for whole, positions in self._tasks:
            test, members = whole.held_out[1], self._members[positions]
            table, rows = whole._replace(held_out=(test[:0], test), probe=test[:0]), len(test)
            scratch = new_scratch(table, members, self._sizes)
            unread = np.zeros((1, len(members), len(MEASURES)))
            fixed = self._state, self._sizes, scratch, self._numbers
            run_epochs(table, members, *fixed, self._recipe.epochs, unread)
            logits = _logits(scratch.outputs[1], self._sizes.classes, rows)
            yield from (
                (i, own, scratch.truth[1, :rows]) for i, own in zip(positions, logits, strict=True)
            )

    def state(self) -> dict[str, np.ndarray]:
        arrays = {"values": self._state, "diverged": self._diverged, "epoch": self.epoch}
        return {name: np.array(array) for name, array in arrays.items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._state[:], self._diverged[:] = state["values"], state["diverged"]
        self.epoch = int(state["epoch"])

    def _run(self, table: Table, members: np.ndarray, epochs: int) -> np.ndarray:
        sizes, metric = self._sizes, self._recipe.metric
        scratch = new_scratch(table, members, sizes)
        measures = np.zeros((epochs, len(members), len(MEASURES)))
        # AUC needs a sort, which is slow to compile, so only those who ask for it pay.
        at_once = 1 if metric == "auc" else epochs
        for done in range(0, epochs, at_once):
            out = measures[done : done + at_once]
            run_epochs(
                table, members, self._state, sizes, scratch, self._numbers, self.epoch + done, out
            )
            for part, name in enumerate(("val_score", "test_score") if metric == "auc" else ()):
                truth, rows = scratch.truth[part], len(table.held_out[part])
                logits = _logits(scratch.outputs[part], sizes.classes, rows)
                out[0, :, MEASURES.index(name)] = [auc(own, truth[:rows]) for own in logits]
        return measures


def _size(width: int, sizes: Sizes) -> int:
    """How many numbers a trial's weights take, in whole vectors."""
    return padded(offsets(sizes.depth, width, sizes)[-1])


def _members(trials: Sequence[Trial], sizes: Sizes) -> np.ndarray:
    members, start = np.empty(len(trials), MEMBER), 0
    curve_for = cache(curve_of)
    for index, trial in enumerate(trials):
        stop = start + 3 * _size(trial.width, sizes)
        record, curve = trial.activation, curve_for(trial.activation, trial.width)
        assert curve is not None
        traits = (*curve.item(), record.apex is not None, record.learns_shape)
        members[index] = *traits, trial.width, start, stop, trial.lr
        start = stop
    return members


def _tasks(
    data: Data,
    trials: Sequence[Trial],
    splits: Mapping[int, Split],
    scaling_of: Callable[[Data, np.ndarray], Scaling],
) -> list[tuple[Table, np.ndarray]]:
    """Each seed's trials, dealt into tasks so that every thread has work."""
    x, y = np.ascontiguousarray(data.x), data.y.astype(np.float64)
    seeds = np.array([trial.seed for trial in trials])
    distinct = np.unique(seeds).tolist()
    threads, tasks = torch.get_num_threads(), []
    for seed in distinct:
        train, val, test = (np.array(rows, np.int64) for rows in splits[seed])
        scaling, probe = scaling_of(data, train), probe_rows(train, seed)
        table = Table(x, y, scaling, seed, train, (val, test), probe)
        members = np.flatnonzero(seeds == seed)
        room = _TASK_OUTPUTS // (data.outputs * max(len(val), len(test), 1))
        count = -(-len(members) // max(min(_TASK_TRIALS, room), 1))
        while count * len(distinct) % threads and count * len(distinct) < 4 * threads:
            count += 1
        tasks += [(table, members[k::count]) for k in range(min(count, len(members)))]
    return tasks


def _logits(outputs: np.ndarray, classes: int, rows: int) -> np.ndarray:
    """(members, classes, rows) from the scratch's padded layout."""
    return outputs[:, : classes * padded(rows)].reshape(len(outputs), classes, padded(rows))[
        ..., :rows
    ]


def new_scratch(table: Table, members: np.ndarray, sizes: Sizes) -> Scratch:
    widest, rows = int(members["width"].max()), padded(max(map(len, table.held_out)))
    longest = max(
        sizes.lanes * max(sizes.pitch, padded(widest), sizes.classes), _size(widest, sizes)
    )
    longest = max(longest, REGISTERS if members["steps"].any() else 0)
    return Scratch(
        # An odd pitch spreads the cache sets.
        work=aligned(Z + LAYER_ROWS * sizes.depth, longest + LANES),
        order=np.empty_like(table.train),
        outputs=aligned(2, len(members), sizes.classes * rows),
        truth=aligned(2, rows),
        tally=new_tally(sizes.classes),
        steep=aligned(len(members), sizes.depth, widest),
    )
