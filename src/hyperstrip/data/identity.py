"""Which rows are the same, or belong together."""

import numpy as np

BLOCK = 1 << 17  # values hashed at a time: few enough to stay in the cache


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
