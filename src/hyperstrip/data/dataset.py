"""What every reader produces and the engine trains on."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

Task = Literal["classification", "regression"]
BLOCK = 1 << 17  # values hashed at a time: few enough to stay in the cache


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
    encoder: Any = None
    """For a table, the `TableEncoder` that turns new rows into the same features."""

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
    def blocks(self) -> np.ndarray:
        """For each row, the number that it shares with its copies and with its group."""
        return linked_rows(self.x, self.groups)


def linked_rows(x: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """Number the rows from 0, so that identical rows and rows of one group share a number."""
    copies = _dense(_row_hashes(x))
    return copies if groups is None else _join(copies, _dense(groups))


def _row_hashes(x: np.ndarray) -> np.ndarray:
    """A 64-bit multilinear hash of each row."""
    rows = x.reshape(len(x), -1)
    width = _words(rows[:1]).shape[1]
    weights = np.random.default_rng(0).integers(2**64, size=width, dtype=np.uint64)
    step = max(1, BLOCK // width)
    return np.concatenate([_words(rows[i : i + step]) @ weights for i in range(0, len(x), step)])


def _words(rows: np.ndarray) -> np.ndarray:
    if rows.dtype == np.uint8:
        return rows if rows.shape[1] % 4 else np.ascontiguousarray(rows).view(np.uint32)
    canonical = np.add(rows, 0, dtype=np.float32, order="C")  # −0 becomes 0
    canonical[np.isnan(canonical)] = np.nan
    words = canonical.view(np.uint32)
    return words ^ (words >> 16)  # round numbers differ only in their top bits


def _dense(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _join(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The finest numbering that keeps together what either of two does."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes = first.max() + second.max() + 2
    edges = (np.ones(len(first), bool), (first, second + first.max() + 1))
    return connected_components(coo_array(edges, shape=(nodes, nodes)), directed=False)[1][first]
