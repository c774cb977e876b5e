"""What each bucket of test rows adds to a trial's score, for intervals that count those rows."""

import numpy as np

from hyperstrip.data.splits import BUCKETS
from hyperstrip.training.scoring import ranking_wins


def influences(outputs: np.ndarray, y: np.ndarray, buckets: np.ndarray, metric: str) -> np.ndarray:
    """How far each bucket pulls the score up or down, for `outputs` of shape (outputs, rows).

    They add up to zero, and to first order the score is a constant plus their sum.
    """
    with np.errstate(all="ignore"):  # a diverged trial has none
        by_row = _by_row(outputs, y, metric)
        return np.nan_to_num(
            np.bincount(buckets, by_row, BUCKETS).astype(np.float32), False, 0, 0, 0
        )


def _by_row(outputs: np.ndarray, y: np.ndarray, metric: str) -> np.ndarray:
    if metric == "r2":
        errors, spread = (outputs[0] - y.astype(float)) ** 2, (y - y.mean(dtype=float)) ** 2
        return (spread * errors.sum() / spread.sum() - errors) / spread.sum()
    y = y.astype(np.int64)
    if metric == "auc":
        each = [2 * _from_class_means(wins, y == c) for c, wins in ranking_wins(outputs, y)]
        return np.mean(each, axis=0) if each else np.zeros(len(y))
    if metric == "log_loss":
        shifted = outputs - outputs.max(axis=0)
        outcomes = np.log(np.exp(shifted).sum(axis=0)) - shifted[y, np.arange(len(y))]
    else:
        outcomes = outputs.argmax(axis=0) == y
    if metric == "balanced_accuracy":
        return _from_class_means(outcomes, y)
    return (outcomes - outcomes.mean()) / len(y)


def _from_class_means(outcomes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each row's pull on the mean of the classes' means."""
    classes = classes.astype(np.int64)
    counts = np.bincount(classes)
    means = np.bincount(classes, outcomes) / counts
    return (outcomes - means[classes]) / counts[classes] / np.count_nonzero(counts)
