"""Which rows are real copies of each other, as opposed to equal by coincidence."""

import numpy as np

BLOCK = 1 << 17  # values hashed at a time: few enough to stay in the cache
UNLIKELY = 0.05
"""Equal rows are copies if independent columns would give fewer such rows than this."""
COMMON_SHARE = 0.1
"""Inputs that this share of the rows have will come again, so they are no copies."""
MOST_PASTES = 5
SAMPLE_ROWS = 20_000


def find_copies(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Number the rows from 0, so that real copies share a number."""
    hashes = _row_hashes(x)
    if (np.diff(np.sort(hashes)) != 0).all():
        return np.arange(len(x))
    _, first, equal, counts = np.unique(hashes, True, True, True)
    if x.ndim > 2:
        return equal
    is_chance = counts > max(COMMON_SHARE * len(x), MOST_PASTES)
    repeated = np.flatnonzero((counts > 1) & ~is_chance)
    is_chance[repeated[_are_likely(x, first[repeated], first)]] = True
    numbers = np.where(is_chance[equal], len(counts) + _pasted(equal, y), equal)
    return np.unique(numbers, return_inverse=True)[1]


def _are_likely(x: np.ndarray, rows: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """The positions of those `rows` that columns with so few values would give by chance."""
    sample = x[distinct[:: 1 + len(distinct) // SAMPLE_ROWS]]
    likely, expected = np.arange(len(rows)), np.full(len(rows), float(len(x)))
    for column in range(x.shape[1]):
        values, seen = x[rows[likely], column], np.sort(sample[:, column])
        share = (seen.searchsorted(values, "right") - seen.searchsorted(values)) / len(seen)
        if np.count_nonzero(np.diff(seen) > 0) > 1:  # among measurements, 0 often stands for none
            share[np.nan_to_num(values) == 0] = 1
        expected = expected * share
        likely, expected = likely[expected >= UNLIKELY], expected[expected >= UNLIKELY]
        if not len(likely):
            break
    return likely


def _pasted(equal: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A number for each row, shared by k equal rows if the whole table was pasted k times."""
    order = np.lexsort((y, equal))
    starts = np.flatnonzero(np.r_[True, (np.diff(equal[order]) != 0) | (np.diff(y[order]) != 0)])
    pastes = np.gcd.reduce(np.diff(starts, append=len(y)))
    numbers = np.empty(len(y), np.int64)
    numbers[order] = np.arange(len(y)) // (pastes if pastes <= MOST_PASTES else 1)
    return numbers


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
