"""The ways to split data into training, validation and test rows."""

from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from hyperstrip.data.dataset import Data, Split
from hyperstrip.data.dealing import TEST, TRAIN, VAL, Pool
from hyperstrip.errors import InputError
from hyperstrip.text import counted

HELD_OUT = 0.2
HELD_OUT_OF_MANY = 0.1
MANY_ROWS = 5000
UNUSED = -1
BUCKETS, STRETCHES = 64, 12


class Splitter(Protocol):
    """A way to split one data set."""

    resplits: bool
    """Whether each seed draws its own test rows."""
    description: str
    """How the rows are split and why, as one sentence."""
    buckets: np.ndarray
    """For each row that can be tested, one of `BUCKETS` sets whose outcomes are independent."""

    def deal(self, rng: np.random.Generator, validation: bool) -> Split:
        """One seed's rows. Without `validation`, those rows train too."""


class AtRandom:
    resplits = True

    def __init__(self, data: Data) -> None:
        self._pool = Pool(data, np.arange(len(data.y)))
        self.buckets = _buckets(data, self._pool.rows)
        alone = ", as no group or time ties rows together" if data.is_table else ""
        self.description = f"at random, anew for each seed{_kept_together(data) or alone}"

    def deal(self, rng: np.random.Generator, validation: bool) -> Split:
        return self._pool.deal(rng, HELD_OUT * validation, HELD_OUT)


class AroundTestSet:
    resplits = False

    def __init__(self, data: Data, test: np.ndarray) -> None:
        self._pool, self._test = Pool(data, np.delete(np.arange(len(data.y)), test)), test
        self.buckets = _buckets(data, test)
        self.description = f"around a fixed test set of {len(test):,}{_kept_together(data)}"

    def deal(self, rng: np.random.Generator, validation: bool) -> Split:
        share = HELD_OUT if len(self._pool.rows) < MANY_ROWS else HELD_OUT_OF_MANY
        return self._pool.deal(rng, share * validation, 0)._replace(test=self._test)


class InTime:
    """The same for every seed. Rows of one moment stay together, and those with none train."""

    resplits = False

    def __init__(self, data: Data, time: np.ndarray) -> None:
        rows = np.delete(np.arange(len(time)), [] if data.test is None else data.test)
        shares = np.array([1 - 2 * HELD_OUT, HELD_OUT, HELD_OUT])
        if data.test is not None:
            shares = np.array([1 - HELD_OUT, HELD_OUT, 0])
        time = np.nan_to_num(time[rows], nan=-np.inf)
        if data.groups is None:
            parts = _in_order(time, shares)
        else:
            parts = _in_order_with_groups(time, data.blocks[rows], shares)
        train, val, test = (rows[parts == part] for part in (TRAIN, VAL, TEST))
        self._split = Split(train, val, test if data.test is None else data.test)
        if not all(map(len, self._split)):
            raise InputError(
                "The data has too few different times or groups to hold out its latest rows. "
                "Give --no-time or --no-group, or add rows."
            )
        self.buckets = _buckets(data, self._split.test, in_time=data.test is None)
        latest = "validation" if data.test is not None else "validation and test"
        self.description = (
            f"in time, with the latest rows for {latest}, by {data.reasons.get('time', 'time')}"
        )
        if data.groups is not None:
            unused = counted((parts == UNUSED).sum(), "row")
            self.description += f"{_kept_together(data)}, which leaves {unused} unused"

    def deal(self, rng: np.random.Generator, validation: bool) -> Split:
        train, val, test = self._split
        return self._split if validation else Split(np.r_[train, val], val[:0], test)


_splitters: WeakKeyDictionary[Data, Splitter] = WeakKeyDictionary()


def splitter(data: Data) -> Splitter:
    """The way in which this data is split."""
    if data not in _splitters:
        if data.time is not None:
            _splitters[data] = InTime(data, data.time)
        else:
            _splitters[data] = (
                AtRandom(data) if data.test is None else AroundTestSet(data, data.test)
            )
    return _splitters[data]


def split(data: Data, seed: int, validation: bool = True) -> Split:
    """One seed's rows. Training rows come shuffled."""
    rng = np.random.default_rng(seed)
    parts = splitter(data).deal(rng, validation)
    return parts._replace(train=rng.permutation(parts.train))


def _buckets(data: Data, rows: np.ndarray, in_time: bool = False) -> np.ndarray:
    """Whole blocks, dealt out at random or else joined into stretches of time."""
    blocks = np.unique(data.blocks[rows], return_inverse=True)[1]
    buckets = np.zeros(len(data.y), np.uint8)
    if in_time and data.time is not None:
        means = np.bincount(blocks, data.time[rows]) / np.bincount(blocks)
        buckets[rows] = np.sort(means).searchsorted(means)[blocks] * STRETCHES // len(means)
    else:
        buckets[rows] = np.random.default_rng(0).permutation(blocks.max() + 1)[blocks] % BUCKETS
    return buckets


def _kept_together(data: Data) -> str:
    blocks = data.blocks.max() + 1
    if data.groups is not None:
        by = f" by {data.reasons['group']}" if "group" in data.reasons else ""
        return f", keeping together each of {blocks:,} groups{by}"
    if blocks < len(data.y):
        return f", keeping copies together ({blocks:,} of {len(data.y):,} are distinct)"
    return ""


def _in_order(keys: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each row's part, cut between different keys as near to the shares as those allow."""
    _, rank, counts = np.unique(keys, return_inverse=True, return_counts=True)
    middles = (counts.cumsum() - counts / 2) / len(keys)
    val, test = middles.searchsorted(shares.cumsum()[:2])
    test = min(test, len(counts) - 1) if shares[TEST] else len(counts)
    return np.digitize(rank, [np.clip(val, min(1, test), max(test - 1, 0)), test])


def _in_order_with_groups(time: np.ndarray, blocks: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Groups go in the order of their mean times, and a row from another part's time is unused."""
    ranks = np.unique(time, return_inverse=True)[1]
    means = np.bincount(blocks, ranks) / np.maximum(np.bincount(blocks), 1)
    places = np.argsort(np.argsort(means, kind="stable"))[blocks]
    # Where every group spans all of the time, each part keeps the square of its share.
    for cut in (shares, np.sqrt(shares) / np.sqrt(shares).sum()):
        parts = _in_order(time, cut)
        parts[parts != _in_order(places, cut)] = UNUSED
        if np.mean(parts == UNUSED) < 0.25:
            break
    return parts
