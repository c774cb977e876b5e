"""Training a study's networks on all of its rows, as models to use."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from torch import nn

from hyperstrip.data.arrays import ArrayEncoder
from hyperstrip.data.dataset import Data, Split
from hyperstrip.data.images.pictures import ImageEncoder
from hyperstrip.data.tables.targets import TargetEncoding
from hyperstrip.prediction import saving
from hyperstrip.study.execution.trainer import Trainer
from hyperstrip.study.storage.store import Key, Order
from hyperstrip.training import engine
from hyperstrip.training.models import weight_shapes
from hyperstrip.training.scaling import fit_scaling
from hyperstrip.training.spec import MEASURES

RATE_FACTORS = (1.0, 0.1)
"""A network that diverges from every start is tried once more, at a lower rate."""


def refit(
    trainer: Trainer, data: Data, orders: Sequence[Order], factory: str | None
) -> list[bytes]:
    """Each order's file, from the start with the lowest training loss; empty if all diverge."""
    rows = np.random.default_rng(0).permutation(len(data.y))
    networks: dict[Order, nn.Module] = {}
    for factor in RATE_FACTORS:
        waiting = sorted(
            (order for order in orders if order not in networks), key=lambda o: o.epochs
        )
        for _, alike in groupby(waiting, key=lambda order: order.epochs):
            networks |= _best_starts(trainer, data, rows, list(alike), factor)
    scaling, files = fit_scaling(data, rows), {}
    target = data.target_encoding or TargetEncoding(data.target, data.classes)
    for order, network in networks.items():
        blueprint = saving.Blueprint(
            order.activation,
            order.width,
            factory,
            layers=[] if factory else weight_shapes(data, order.width, trainer.recipe.depth),
            dropout=trainer.recipe.dropout,
            example=data.x.shape[1:],
            y_mean=scaling.y_mean * target.factor,
            y_spread=target.factor / scaling.y_factor,
            metric=trainer.recipe.metric,
            encoder=data.encoder or _unchanged(data),
            target=target,
        )
        files[order] = saving.dumps(
            blueprint.around(network, scaling.mean, scaling.factor), blueprint
        )
    return [files.get(order, b"") for order in orders]


def _best_starts(
    trainer: Trainer, data: Data, rows: np.ndarray, orders: list[Order], factor: float
) -> dict[Order, nn.Module]:
    recipe, best, lowest = (
        replace(trainer.recipe, early_stopping=False),
        {},
        dict.fromkeys(orders, np.inf),
    )
    by_cell = {(order.activation, order.width): order for order in orders}
    keys = [
        Key(o.activation, o.width, o.lr * factor, seed) for o in orders for seed in range(o.starts)
    ]
    with trainer.failures(keys):
        for trials in engine.plan_stacks(data, trainer.trials(keys), recipe):
            splits = {trial.seed: Split(rows, rows[:0], rows[:0]) for trial in trials}
            stack = engine.open_stack(data, trials, splits, recipe)
            # An epoch at a time where they are long, so that Ctrl-C is heard.
            at_once = max(2**20 // len(rows), 1)
            while (left := orders[0].epochs - stack.epoch) > 0:
                losses = stack.advance(min(left, at_once))[:, -1, MEASURES.index("train_loss")]
            for index, trial in enumerate(trials):
                if losses[index] < lowest[order := by_cell[trial.activation.name, trial.width]]:
                    lowest[order], best[order] = losses[index], stack.network(index)
    return best


def _unchanged(data: Data) -> ArrayEncoder | ImageEncoder:
    if data.is_table:
        return ArrayEncoder([0.0] * data.x.shape[1], [1.0] * data.x.shape[1], [])
    return ImageEncoder(data.x.shape[1:], bool(data.x.dtype == np.uint8))
