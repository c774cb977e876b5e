"""What every reader produces and the engine trains on."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from hyperstrip.data.identity import linked_rows

Task = Literal["classification", "regression"]


class Split(NamedTuple):
    """Row numbers (int64) of one seed's three parts. `val` and `test` may be empty."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class Data:
    """Inputs and targets, unscaled: the engine scales them from each seed's training rows."""

    x: np.ndarray
    """A table: float32 (rows, features), NaN where missing. Images: uint8 or float32
    (rows, height, width, channels); uint8 is divided by 255 and float32 is taken as it is."""
    y: np.ndarray
    """int64 positions in `classes`, or float64 values for regression."""
    classes: tuple[str, ...] = ()
    """Empty for regression."""
    name: str = "data"
    target: str = "target"
    features: tuple[str, ...] = ()
    test: np.ndarray | None = None
    """Row numbers of a fixed test set; None where each seed splits anew."""
    groups: np.ndarray | None = None
    """Rows with the same number stay on one side of a split."""
    notes: tuple[str, ...] = field(default=())
    """What was left out or changed in reading, and why."""

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "regression"

    @property
    def is_table(self) -> bool:
        return self.x.ndim == 2

    @property
    def outputs(self) -> int:
        return len(self.classes) or 1

    @cached_property
    def units(self) -> np.ndarray:
        """For each row, the number that it shares with its copies and with its group."""
        return linked_rows(self.x, self.groups)
