"""A fitted model, in the user's own units. It needs NumPy alone."""

from typing import NamedTuple

import numpy as np

_BLOCK = 4096  # rows whose sums stay in the cache


class Rules(NamedTuple):
    """Rule k is `low[k] < coefficients[k] · x < high[k]`, and adds its depth × `effects[k]`."""

    coefficients: np.ndarray
    """(rules, columns)."""
    low: np.ndarray
    high: np.ndarray
    """Infinite for ReLU's half-spaces, whose depth is how far the sum is above `low`."""
    effects: np.ndarray
    """(rules, outputs)."""
    base: np.ndarray
    """(outputs,)."""
    alpha: float
    spread: np.ndarray
    """Each column's standard deviation in training. It only orders the printed terms."""

    @property
    def one_sided(self) -> bool:
        return bool(np.isinf(self.high).any())

    def depths(self, x: np.ndarray) -> np.ndarray:
        """(rules, rows): 1 midway in a strip, 0 on its edges and negative outside."""
        sums = self.coefficients @ x.T
        if self.one_sided:
            return np.maximum(sums - self.low[:, None], 0)
        half = (self.high - self.low)[:, None] / 2
        sums -= self.low[:, None] + half
        sums /= half
        return depth(sums, self.alpha)

    def scores(self, x: np.ndarray) -> np.ndarray:
        """(outputs, rows): the logits, or the predicted value."""
        scores = np.empty((len(self.base), len(x)))
        for start in range(0, len(x), _BLOCK):
            block = slice(start, start + _BLOCK)
            scores[:, block] = self.effects.T @ self.depths(x[block]) + self.base[:, None]
        return scores


def depth(offset: np.ndarray, alpha: float) -> np.ndarray:
    """1 − |offset|^α, which is each of the cones about its apex. Overwrites `offset`."""
    np.abs(offset, out=offset)
    if alpha != 1:
        offset **= alpha
    return np.subtract(1, offset, out=offset)
