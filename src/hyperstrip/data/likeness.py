"""One measure behind groups, time and leaks: how alike are rows that a column puts side by side?

Likeness is 1 where neighbours always agree, and 0 where they agree as often as any two rows do.
"""

from collections.abc import Sequence

import numpy as np

from hyperstrip.text import listed, quoted

SAMPLE_ROWS = 4000
SHUFFLES = 24
CLEAR = 4.5  # standard deviations of what shuffled rows give
SLIGHT = 0.1
NEARLY_ALL = {"i": 0.8, "f": 0.95}
"""For classes, what a copy with 5% of wrong cells reaches; and for a quantity."""


class Neighbours:
    """A sample of the rows in random order, so that a sorted file makes no neighbours."""

    def __init__(self, y: np.ndarray) -> None:
        """`y` is whole numbers for classes, and floats for a quantity."""
        self._rng = np.random.default_rng(0)
        self.rows = self._rng.choice(len(y), min(len(y), SAMPLE_ROWS), replace=False)
        self.y = self._comparable(y)

    def of(self, values: np.ndarray) -> np.ndarray:
        return values[self.rows]

    def likeness(self, keys: np.ndarray) -> np.ndarray:
        """Of the target, along each row of `keys`, which is (columns, sampled rows)."""
        if keys.shape[1] < 2:
            return np.zeros(len(keys))
        ordered = self.y[np.argsort(keys, axis=1)]
        return _likeness(_distances(ordered[:, 1:], ordered[:, :-1]).mean(axis=1), self.y)

    def within_and_between(self, keys: np.ndarray, values: np.ndarray) -> tuple[float, float]:
        """The likeness of `values` among rows of one key, and among rows of successive keys."""
        order = np.argsort(keys, kind="stable")
        ranks, is_tie = self._comparable(values)[order], np.diff(keys[order]) == 0
        distances = _distances(ranks[1:], ranks[:-1])
        within, between = (_likeness(distances[pairs].mean(), ranks) for pairs in (is_tie, ~is_tie))
        return float(within), float(between)

    def likeness_in_time(
        self, time: np.ndarray, series: np.ndarray, groups: np.ndarray | None
    ) -> float:
        """Among successive rows of one `series` and of different `groups`; 0 unless it is clear."""
        series = np.unique(series, return_inverse=True)[1]

        def distance(order: np.ndarray) -> float:
            pairs = np.diff(series[order]) == 0
            if groups is not None:
                pairs &= np.diff(groups[order]) != 0
            y = self.y[order]
            return float(_distances(y[1:], y[:-1])[pairs].mean()) if pairs.sum() > 10 else np.nan

        near = distance(np.lexsort((time, series)))
        far = [distance(np.argsort(series + self._rng.random(len(time)))) for _ in range(SHUFFLES)]
        gain = np.mean(far) - near
        is_clear = gain > max(CLEAR * np.std(far), SLIGHT * np.mean(far))
        return float(gain / np.mean(far)) if is_clear else 0.0

    def giveaway_alerts(self, names: Sequence[str], likeness: Sequence[float]) -> tuple[str, ...]:
        """A line on the columns that nearly decide the target by themselves, if there are any."""
        order = np.argsort(likeness)[::-1]
        found = [quoted(names[i]) for i in order if likeness[i] >= NEARLY_ALL[self.y.dtype.kind]]
        if not found or len(names) < 2 or len(self.rows) < 30:
            return ()
        return (
            f"{listed(found, 'or', most=3)} alone nearly gives the target away. "
            "If that is not known when you predict, leave it out.",
        )

    def _comparable(self, values: np.ndarray) -> np.ndarray:
        """Classes as they are, and quantities as ranks, which no wild value can sway."""
        values = self.of(values)
        return values if values.dtype.kind == "i" else np.sort(values).searchsorted(values) * 1.0


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first != second if first.dtype.kind == "i" else (first - second) ** 2


def _likeness(distance: np.ndarray, values: np.ndarray) -> np.ndarray:
    is_classes = values.dtype.kind == "i"
    usual = 1 - ((np.bincount(values) / len(values)) ** 2).sum() if is_classes else 2 * values.var()
    return 1 - distance / usual if usual > 0 else np.zeros_like(distance)
