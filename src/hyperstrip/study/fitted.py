"""The models that a study ends with: which are trained, and where they are kept."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperstrip.activations import working_folder_importable
from hyperstrip.analysis import wording
from hyperstrip.analysis.comparisons import Cell
from hyperstrip.analysis.evidence import Evidence
from hyperstrip.analysis.selection import CELL, TRIAL
from hyperstrip.data import summary
from hyperstrip.data.dataset import Data
from hyperstrip.data.options import Options
from hyperstrip.errors import InputError
from hyperstrip.files import replacing
from hyperstrip.study.candidates import Candidates, named_activations, named_model
from hyperstrip.study.settings import IN_MEMORY, Settings
from hyperstrip.study.storage.folder import locked
from hyperstrip.study.storage.record import Record
from hyperstrip.study.storage.store import Order

if TYPE_CHECKING:
    from hyperstrip.prediction.model import Model

MOST_STARTS, TRIALS_A_START = 3, 30


@dataclass(frozen=True)
class Ingredients:
    """What a folder cannot hold."""

    candidates: Candidates
    data: Any = None
    backbone: Any = None


def orders_for(cells: Iterable[Cell], findings: Evidence, settings: Settings) -> list[Order]:
    """Each at its best rate on validation rows, and for the median epoch that trials kept."""
    rates = findings.scores.set_index(CELL)["lr"]
    epochs: Any = dict.fromkeys(rates.index, settings.epochs)
    if settings.early_stopping and findings.curves is not None:
        # The last epoch repeats the best one's loss, but is stored more exactly.
        losses = findings.curves["val_loss"].clip(upper=1e4).astype(np.float16).astype(float)
        kept = (
            findings.curves.assign(loss=losses)
            .sort_values(["loss", "epoch"])
            .drop_duplicates(TRIAL)
        )
        epochs = kept.groupby(CELL, observed=True)["epoch"].median()
    # A narrow network can settle in a poor minimum. More starts add little to a large study,
    # unless the model is the user's own, of which a few take as long as a whole stack.
    most = 1 if settings.model else MOST_STARTS
    starts = int(np.clip(settings.seeds * len(settings.lr) // TRIALS_A_START, 1, most))
    return [
        Order(cell[0], int(cell[1]), float(rates[cell]), round(epochs[cell]), starts)
        for cell in cells
    ]


def train_missing(
    folder: Path, orders: Sequence[Order], train: Callable[[list[Order]], list[bytes]]
) -> None:
    """The caller holds the folder's lock."""
    if missing := [order for order in orders if not order.path(folder).exists()]:
        for order, content in zip(missing, train(missing), strict=True):
            if not content:
                continue
            with replacing(order.path(folder)) as file:
                file.write(content)


def fitted_model(
    folder: Path,
    record: Record,
    findings: Evidence,
    held: Ingredients,
    activation: Any,
    width: int | None,
    given: dict[str, Any],
) -> Model:
    """`given` has the `model`, `data` and `backbone` that the user gave again, or None for each."""
    from hyperstrip.prediction.model import load_model

    settings, candidates = record.settings, held.candidates
    if activation is not None and not (
        isinstance(activation, str) and activation in candidates.activations
    ):
        named = named_activations(activation)
        activation, candidates = (
            next(iter(named)),
            replace(candidates, activations=candidates.activations | named),
        )
    if given["model"] is not None:
        candidates = replace(candidates, model=named_model(given["model"])[0])
    cells = [
        c for c in findings.validation.index if activation in (None, c[0]) and width in (None, c[1])
    ]
    if not cells:
        raise InputError(
            f"The study has {wording.cells(findings.scores)}. "
            "Choose among those, or add to the study."
        )
    cell = findings.choice if findings.choice in cells else findings.choose(cells)
    (order,) = orders_for([cell], findings, settings)
    data, backbone = (
        getattr(held, n) if given[n] is None else given[n] for n in ("data", "backbone")
    )
    if not order.path(folder).exists():
        with working_folder_importable(), locked(folder):
            train_missing(
                folder,
                [order],
                lambda _: _train_now(order, record, Ingredients(candidates, data, backbone)),
            )
    if not order.path(folder).exists():
        raise InputError(
            f"{cell[0]} at width {cell[1]} diverges. Choose another, or add a lower --lr."
        )
    own = candidates.activations.get(cell[0])
    return load_model(order.path(folder), model=candidates.model, activation=own, backbone=backbone)


def _train_now(order: Order, record: Record, held: Ingredients) -> list[bytes]:
    from hyperstrip.study.execution.refit import refit
    from hyperstrip.study.execution.trainer import Trainer, survey

    settings, candidates = record.settings, held.candidates
    now, then = candidates.fingerprints, record.fingerprints
    if now["model"] != then["model"]:
        raise InputError(
            f"Training it needs the model {settings.model!r} unchanged. Give it as --model."
        )
    if now["activations"].get(order.activation) != then["activations"].get(order.activation):
        raise InputError(
            f"Training it needs {order.activation!r} as the study had it. Give it as --activation."
        )
    data = _training_data(record, held)
    device, precision, *_ = survey(data, None, None)
    trainer = Trainer.of(
        replace(settings, device=device, precision=precision),
        candidates.activations,
        candidates.model,
    )
    return refit(
        trainer.with_runner("fastest" if device == "cpu" else "plain"),
        data,
        [order],
        settings.model,
    )


def _training_data(record: Record, held: Ingredients) -> Data:
    from hyperstrip.data.sources import load_data

    data, options = held.data, record.settings.shared_with(Options)
    if not isinstance(data, Data):
        source = record.settings.data if data is None else data
        options |= {} if held.backbone is None else {"backbone": held.backbone}
        if IN_MEMORY in [*options.values(), isinstance(source, str) and source]:
            raise InputError(
                "That network is not trained yet, and the study's data was in memory. "
                "Give it again as --data, or as load_data returns it."
            )
        try:
            data = load_data(source, **options)
        except InputError as error:
            raise InputError(
                f"That network is not trained yet, and needs the study's --data. {error.with_flags}"
            ) from error
    if summary.fingerprint(data) != record.fingerprints["data"]:
        raise InputError(
            "That network is not trained yet, and the data differs from what the study read. "
            "Give that as --data, or run a new study."
        )
    return data
