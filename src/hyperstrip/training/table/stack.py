"""The stack that trains built-in activations on a table, on the CPU."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np
import torch

from hyperstrip.data.dataset import Data, Split
from hyperstrip.kernels.threads import for_each
from hyperstrip.training.matmul import aligned, padded
from hyperstrip.training.randomness import glorot, probe_rows
from hyperstrip.training.scaling import Scaling, fit_scaling
from hyperstrip.training.scoring import auc, new_tally
from hyperstrip.training.spec import MEASURES, METRICS, Recipe, Trial, mark_diverged
from hyperstrip.training.table.activations import KINDS
from hyperstrip.training.table.epochs import MEMBER, Scratch, Table, run_epochs
from hyperstrip.training.table.network import WORK_ROWS, Sizes, offsets

_CREW = 32  # enough to repay gathering a batch, and few enough to stay in L2
_CREW_OUTPUTS = 2**23  # a bound on the held-out outputs that one crew keeps


class TableStack:
    """Each trial is computed apart, so its numbers are the same bits in any stack."""

    _fit_scaling = staticmethod(fit_scaling)

    def __init__(
        self, data: Data, trials: Sequence[Trial], splits: Mapping[int, Split], recipe: Recipe
    ) -> None:
        features = data.x.shape[1]
        batch = min(recipe.batch_size, len(data.y))
        self.epoch, self._recipe = 0, recipe
        self._sizes = Sizes(features, padded(features), data.outputs, padded(batch))
        self.parameters = [
            (features + 1) * trial.width
            + (trial.width + 1) * data.outputs
            + 3 * (trial.activation.name == "parameterized_cone")
            for trial in trials
        ]
        self._members = _members(trials, self._sizes)
        self._state = aligned(self._members["stop"][-1])
        self._diverged = np.zeros(len(trials), bool)
        self._scored = np.array([[len(rows) > 0 for rows in splits[t.seed][1:]] for t in trials])
        self._crews = _crews(data, trials, splits, self._fit_scaling)
        draw = cache(glorot)
        for index, trial in enumerate(trials):
            hidden, _, output, _, cone = self.weights(index)
            hidden[:] = draw(hidden.shape, trial.seed, 0)
            output[:] = draw(output.shape, trial.seed, 1)
            cone[:] = 0, 1, 1

    def weights(self, index: int) -> tuple[np.ndarray, ...]:
        """Views of one trial's hidden weights and bias, output weights and bias, (log α, β, γ)."""
        return self._views(self._state, index)

    def _views(self, flat: np.ndarray, index: int) -> tuple[np.ndarray, ...]:
        _, width, start, _, _ = self._members[index].item()
        second, bias1, bias2, cone, _ = offsets(width, self._sizes)
        own = flat[start:]
        hidden = own[:second].reshape(width, -1)[:, : self._sizes.features]
        output = own[second:bias1].reshape(-1, width)
        return hidden, own[bias1:bias2], output, own[bias2:cone], own[cone : cone + 3]

    def advance(self, epochs: int, seconds: float = np.inf) -> np.ndarray:
        """An epoch here takes seconds at most, so it never pauses inside one."""
        measures = np.empty((len(self._members), epochs, len(MEASURES)), np.float32)

        def run(crew: int) -> None:
            table, members = self._crews[crew]
            measures[members] = self._run(table, self._members[members], epochs).swapaxes(0, 1)

        for_each(run, len(self._crews))
        mark_diverged(measures, self._diverged, self._scored)
        self.epoch += epochs
        return measures

    def state(self) -> dict[str, np.ndarray]:
        arrays = {"values": self._state, "diverged": self._diverged, "epoch": self.epoch}
        return {name: np.array(array) for name, array in arrays.items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._state[:], self._diverged[:] = state["values"], state["diverged"]
        self.epoch = int(state["epoch"])

    def _run(self, table: Table, crew: np.ndarray, epochs: int) -> np.ndarray:
        sizes, metric = self._sizes, self._recipe.metric
        scratch = new_scratch(table, crew, sizes)
        measures = np.zeros((epochs, len(crew), len(MEASURES)))
        settings = (self._recipe.batch_size, METRICS.index(metric))
        # AUC needs a sort, which is slow to compile, so only those who ask for it pay.
        at_once = 1 if metric == "auc" else epochs
        for done in range(0, epochs, at_once):
            out = measures[done : done + at_once]
            run_epochs(table, crew, self._state, sizes, scratch, self.epoch + done, *settings, out)
            for part, name in enumerate(("val_score", "test_score") if metric == "auc" else ()):
                truth, rows = scratch.truth[part], len(table.held_out[part])
                areas = [auc(own, sizes.classes, truth, rows) for own in scratch.outputs[part]]
                out[0, :, MEASURES.index(name)] = areas
        return measures


def _members(trials: Sequence[Trial], sizes: Sizes) -> np.ndarray:
    members, start = np.empty(len(trials), MEMBER), 0
    for index, trial in enumerate(trials):
        stop = start + 3 * offsets(trial.width, sizes)[-1]
        members[index] = KINDS.index(trial.activation.name), trial.width, start, stop, trial.lr
        start = stop
    return members


def _crews(
    data: Data,
    trials: Sequence[Trial],
    splits: Mapping[int, Split],
    scaling_of: Callable[[Data, np.ndarray], Scaling],
) -> list[tuple[Table, np.ndarray]]:
    """Each seed's trials, dealt into crews so that every thread has work."""
    x, y = np.ascontiguousarray(data.x), data.y.astype(np.float64)
    seeds = np.array([trial.seed for trial in trials])
    distinct = np.unique(seeds).tolist()
    threads, crews = torch.get_num_threads(), []
    for seed in distinct:
        train, val, test = (np.array(rows, np.int64) for rows in splits[seed])
        scaling, probe = scaling_of(data, train), probe_rows(train, seed)
        table = Table(x, y, scaling, seed, train, (val, test), probe)
        members = np.flatnonzero(seeds == seed)
        room = _CREW_OUTPUTS // (data.outputs * max(len(val), len(test), 1))
        count = -(-len(members) // max(min(_CREW, room), 1))
        while count * len(distinct) % threads and count * len(distinct) < 4 * threads:
            count += 1
        crews += [(table, members[k::count]) for k in range(min(count, len(members)))]
    return crews


def new_scratch(table: Table, crew: np.ndarray, sizes: Sizes) -> Scratch:
    widest, rows = int(crew["width"].max()), padded(max(map(len, table.held_out)))
    longest = max(sizes.lanes * max(sizes.pitch, widest, sizes.classes), offsets(widest, sizes)[-1])
    return Scratch(
        work=aligned(WORK_ROWS, padded(longest + 1)),  # an odd pitch spreads the cache sets
        order=np.empty_like(table.train),
        outputs=aligned(2, len(crew), sizes.classes * rows),
        truth=aligned(2, rows),
        tally=new_tally(sizes.classes),
        steep=aligned(len(crew), widest),
    )
