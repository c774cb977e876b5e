"""A fitted model, in the user's own units. It needs NumPy alone."""

from typing import NamedTuple

import numpy as np

_BLOCK = 4096  # rows whose sums stay in the cache


class Rules(NamedTuple):
    """Rule k is `low[k] < coefficients[k] · x < high[k]`, and adds its depth × `effects[k]`."""

    coefficients: np.ndarray
    """(rules, features)."""
    low: np.ndarray
    high: np.ndarray
    """Infinite for ReLU's half-spaces, whose depth is how far the sum is above `low`."""
    effects: np.ndarray
    """(rules, outputs). The first of two classes has no effects."""
    base: np.ndarray
    """(outputs,)."""
    alpha: float
    spread: np.ndarray
    """Each feature's standard deviation in training. It only orders the printed terms."""
    sides: np.ndarray
    """1 if the training rows meet only `low`, −1 if only `high`, and 0 if both."""
    shares: np.ndarray
    """The share of training rows inside each rule; NaN if it is not known."""

    @property
    def is_relu(self) -> bool:
        return bool(np.isinf(self.high).any())

    @property
    def is_used(self) -> np.ndarray:
        """Which features some rule weighs."""
        return np.count_nonzero(self.coefficients, axis=0) > 0

    def depths(self, x: np.ndarray) -> np.ndarray:
        """(rules, rows): 1 midway in a strip, 0 on its edges and negative outside."""
        return self.depths_at(self.coefficients @ x.T)

    def depths_at(self, sums: np.ndarray) -> np.ndarray:
        """From (rules, rows) of sums, which it may overwrite."""
        if self.is_relu:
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

    def with_shares(self, x: np.ndarray, weights: np.ndarray) -> "Rules":
        sums = self.coefficients @ x.T
        inside = (self.low[:, None] < sums) & (sums < self.high[:, None])
        return self._replace(
            shares=np.array([weights[rows].sum() for rows in inside]) / weights.sum()
        )

    def importances(
        self, x: np.ndarray, weights: np.ndarray, columns: np.ndarray, count: int
    ) -> np.ndarray:
        """The spread of what holding a column at its mean does to the scores, as a share of all.

        `columns` says which of the user's `count` columns each feature comes from.
        """
        sums, deviations = self.coefficients @ x.T, x - np.average(x, axis=0, weights=weights)
        depths, moves = self.depths_at(sums.copy()), np.zeros(count)
        for column in np.unique(columns[self.is_used]):
            own = columns == column
            held = self.depths_at(sums - self.coefficients[:, own] @ deviations[:, own].T)
            moved = self.effects.T @ (depths - held) / np.abs(self.effects).max()
            moved -= np.average(moved, axis=1, weights=weights, keepdims=True)
            moves[column] = np.sqrt(np.square(moved).sum(axis=0) @ weights)
        return moves / (moves.sum() or 1)


def depth(offset: np.ndarray, alpha: float) -> np.ndarray:
    """1 − |offset|^α, which is each of the cones about its apex. Overwrites `offset`."""
    np.abs(offset, out=offset)
    if alpha != 1:
        offset **= alpha
    return np.subtract(1, offset, out=offset)


def rounded(values: np.ndarray, step: np.ndarray) -> np.ndarray:
    """To the largest power of ten within `step`. Python's `round`, unlike NumPy's, is exact."""
    places = -np.floor(np.log10(np.maximum(step, 1e-320))).astype(int)
    pairs = zip(
        values.ravel().tolist(), np.broadcast_to(places, values.shape).ravel().tolist(), strict=True
    )
    return np.array([round(value, place) + 0.0 for value, place in pairs]).reshape(values.shape)
