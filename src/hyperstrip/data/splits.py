"""Each seed's training, validation and test rows."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from hyperstrip.data.dataset import Data, Split
from hyperstrip.errors import InputError

TRAIN, VAL, TEST = range(3)
HELD_OUT = 0.2
HELD_OUT_OF_MANY = 0.1
MANY_ROWS = 5000
GOLDEN_RATIO = 0.6180339887


@dataclass(frozen=True)
class _Pool:
    """The rows outside a fixed test set, as units that are dealt out whole."""

    rows: np.ndarray
    unit_of_row: np.ndarray
    sizes: np.ndarray
    strata: list[np.ndarray]
    """The units of each class."""


_pools: WeakKeyDictionary[Data, _Pool] = WeakKeyDictionary()


def split(data: Data, seed: int, validation: bool = True) -> Split:
    """Split by class, keeping groups and identical rows whole. Training rows come shuffled."""
    if data not in _pools:
        _pools[data] = _pool(data)
    pool = _pools[data]
    rng = np.random.default_rng(seed)
    shares = _shares(data, len(pool.rows), validation)
    parts = _deal(pool, shares, rng)[pool.unit_of_row]
    train, val, test = (pool.rows[parts == part] for part in (TRAIN, VAL, TEST))
    return Split(rng.permutation(train), val, test if data.test is None else data.test)


def _shares(data: Data, rows: int, validation: bool) -> np.ndarray:
    resplit = data.test is None
    val = HELD_OUT if resplit or rows < MANY_ROWS else HELD_OUT_OF_MANY
    held_out = [val * validation, HELD_OUT * resplit]
    return np.array([1 - sum(held_out), *held_out])


def _pool(data: Data) -> _Pool:
    rows = np.arange(len(data.y))
    if data.test is not None:
        rows = np.delete(rows, data.test)
    sizes = np.bincount(data.units[rows])
    units = (sizes > 0).cumsum()[data.units[rows]] - 1  # numbered anew, without the test set's
    labels = data.y[rows] if data.classes else np.zeros(len(rows), np.int64)
    return _Pool(rows, units, sizes[sizes > 0], _strata(units, labels))


def _strata(units: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """A unit that mixes classes counts for its rarest, which most needs spreading."""
    rarity = np.bincount(labels).argsort(kind="stable").argsort()
    stratum = np.full(units.max() + 1, len(rarity))
    np.minimum.at(stratum, units, rarity[labels])
    order = stratum.astype(np.min_scalar_type(len(rarity))).argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1)


def _deal(pool: _Pool, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each unit's part: every stratum is shuffled, then cut by its count of rows."""
    parts = np.empty(len(pool.sizes), np.int8)
    for number, stratum in enumerate(pool.strata):
        units = rng.permutation(stratum)
        sizes = pool.sizes[units]
        ends = sizes.cumsum()
        # Each stratum rounds its own way, so that many small ones add up to the shares.
        marks = ends - sizes * ((0.5 + number * GOLDEN_RATIO) % 1)
        val, test = marks.searchsorted(shares.cumsum()[:2] * ends[-1]).clip(min=1)
        parts[units[:val]], parts[units[val:test]], parts[units[test:]] = TRAIN, VAL, TEST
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
