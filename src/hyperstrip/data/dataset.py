"""What every reader produces and the engine trains on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from hyperstrip.data.copies import find_copies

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
    time: np.ndarray | None = None
    """When each row happened, if later rows are to be held out; NaN where that is unknown."""
    notes: tuple[str, ...] = field(default=())
    """What was left out or changed in reading, and why."""
    alerts: tuple[str, ...] = ()
    """What could make a score too good to be true."""
    reasons: Mapping[str, str] = field(default_factory=dict)
    """Which column is the "target", the "group" or the "time", and why, where that needs saying."""
    encoder: Any = None
    """What turns new rows or images into the same inputs; None where they go in as they are."""
    target_encoding: Any = None
    """How the user wrote the target; None where `classes` are its labels."""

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
    def copies(self) -> np.ndarray:
        """For each row, a number from 0 that it shares with its real copies."""
        return find_copies(self.x, self.y)

    @cached_property
    def blocks(self) -> np.ndarray:
        """For each row, a number from 0 that it shares with the rows that must stay with it."""
        if self.groups is None:
            return self.copies
        groups = np.unique(self.groups, return_inverse=True)[1]
        is_alone = np.bincount(groups)[groups] == 1
        if not is_alone.any():
            return groups
        return np.unique(np.where(is_alone, -1 - self.copies, groups), return_inverse=True)[1]
