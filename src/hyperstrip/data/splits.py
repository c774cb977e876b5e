"""Each seed's training, validation and test rows."""

from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from hyperstrip.data.dataset import Data, Split
from hyperstrip.errors import InputError

TRAIN, VAL, TEST = range(3)
HELD_OUT = 0.2
HELD_OUT_OF_MANY = 0.1
MANY_ROWS = 5000
GOLDEN_RATIO = 0.6180339887


class Splitter(Protocol):
    """A way to split one data set."""

    resplits: bool
    """Whether each seed draws its own test rows."""
    description: str

    def deal(self, rng: np.random.Generator, validation: bool) -> Split:
        """One seed's rows. Without `validation`, those rows train too."""


class _Pool:
    """Rows as blocks that are dealt out whole, by class."""

    def __init__(self, data: Data, rows: np.ndarray) -> None:
        sizes = np.bincount(data.blocks[rows])
        self.rows, self.sizes = rows, sizes[sizes > 0]
        self.block_of_row = (sizes > 0).cumsum()[data.blocks[rows]] - 1  # numbered anew
        labels = data.y[rows] if data.classes else np.zeros(len(rows), np.int64)
        self.strata = _strata(self.block_of_row, labels)

    def deal(self, rng: np.random.Generator, val: float, test: float) -> Split:
        """`val` and `test` are shares of the rows."""
        parts = _deal(self, np.array([1 - (val + test), val, test]), rng)[self.block_of_row]
        return Split(*(self.rows[parts == part] for part in (TRAIN, VAL, TEST)))


class AtRandom:
    resplits = True

    def __init__(self, data: Data) -> None:
        self._pool = _Pool(data, np.arange(len(data.y)))
        self.description, blocks = "anew for each seed", len(self._pool.sizes)
        if data.groups is not None:
            given = len(np.unique(data.groups))
            joined = f" (of {given:,}: identical rows join them)" if blocks < given else ""
            self.description += f", in {blocks:,} groups{joined} that each stay on one side"
        elif blocks < len(data.y):
            self.description += f"; identical rows stay on one side ({blocks:,} are distinct)"

    def deal(self, rng: np.random.Generator, validation: bool) -> Split:
        return self._pool.deal(rng, HELD_OUT * validation, HELD_OUT)


class AroundTestSet:
    resplits = False

    def __init__(self, data: Data, test: np.ndarray) -> None:
        self._pool, self._test = _Pool(data, np.delete(np.arange(len(data.y)), test)), test
        self.description = f"a fixed test set of {len(test):,}"

    def deal(self, rng: np.random.Generator, validation: bool) -> Split:
        share = HELD_OUT if len(self._pool.rows) < MANY_ROWS else HELD_OUT_OF_MANY
        return self._pool.deal(rng, share * validation, 0)._replace(test=self._test)


_splitters: WeakKeyDictionary[Data, Splitter] = WeakKeyDictionary()


def splitter(data: Data) -> Splitter:
    """The way in which this data is split."""
    if data not in _splitters:
        _splitters[data] = AtRandom(data) if data.test is None else AroundTestSet(data, data.test)
    return _splitters[data]


def split(data: Data, seed: int, validation: bool = True) -> Split:
    """One seed's rows. Training rows come shuffled."""
    rng = np.random.default_rng(seed)
    parts = splitter(data).deal(rng, validation)
    return parts._replace(train=rng.permutation(parts.train))


def _strata(blocks: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """A block that mixes classes counts for its rarest, which most needs spreading."""
    rarity = np.bincount(labels).argsort(kind="stable").argsort()
    stratum = np.full(blocks.max() + 1, len(rarity))
    np.minimum.at(stratum, blocks, rarity[labels])
    order = stratum.astype(np.min_scalar_type(len(rarity))).argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1)


def _deal(pool: _Pool, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each block's part: every stratum is shuffled, then cut by its count of rows."""
    parts = np.empty(len(pool.sizes), np.int8)
    for number, stratum in enumerate(pool.strata):
        blocks = rng.permutation(stratum)
        sizes = pool.sizes[blocks]
        ends = sizes.cumsum()
        # Each stratum rounds its own way, so that many small ones add up to the shares.
        marks = ends - sizes * ((0.5 + number * GOLDEN_RATIO) % 1)
        val, test = marks.searchsorted(shares.cumsum()[:2] * ends[-1]).clip(min=1)
        parts[blocks[:val]], parts[blocks[val:test]], parts[blocks[test:]] = TRAIN, VAL, TEST
    _fill_empty_parts(parts, np.flatnonzero(shares), rng)
    return parts


def _fill_empty_parts(parts: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> None:
    if len(parts) < len(wanted):
        raise InputError(
            f"The data has too few distinct rows or groups ({len(parts)}) for {len(wanted)} "
            "parts; groups that share an identical row count as one. "
            "Add rows, or group by a column with more values."
        )
    for part in wanted:
        if not (parts == part).any():
            parts[rng.choice(np.flatnonzero(parts == np.bincount(parts).argmax()))] = part
