"""Losses and metrics, for every runner. Outputs are laid out (outputs, rows padded to vectors)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hyperstrip.kernels.jit import helper, inline, kernel
from hyperstrip.kernels.matmul import aligned, padded
from hyperstrip.kernels.simd import LANES, load, splat, store, total, where
from hyperstrip.kernels.vector_math import exp, log
from hyperstrip.training.spec import METRICS

_BALANCED, _LOG_LOSS, _R2 = (METRICS.index(m) for m in ("balanced_accuracy", "log_loss", "r2"))


@inline
def row_losses(
    outputs: np.ndarray, classes: int, stride: int, at: int, y: Any, overwrite: bool
) -> tuple[Any, Any]:
    """The loss and the prediction for one vector of rows; one output means regression.

    With `overwrite`, logits are replaced by their probabilities.
    """
    top, predicted = load(outputs, at), splat(0.0)
    if classes == 1:
        return (top - y) * (top - y), top
    for c in range(1, classes):
        logit = load(outputs, c * stride + at)
        predicted = where(logit > top, c, predicted)
        top = where(logit > top, logit, top)
    mass = picked = splat(0.0)
    for c in range(classes):
        logit = load(outputs, c * stride + at) - top
        picked = where(y == c, logit, picked)
        share = where(logit < -46.0, 0.0, exp(logit))  # smaller ones would breed slow denormals
        if overwrite:
            store(outputs, c * stride + at, share)
        mass += share
    inverse = 1.0 / mass
    for c in range(classes if overwrite else 0):
        store(outputs, c * stride + at, load(outputs, c * stride + at) * inverse)
    return log(mass) - picked, predicted


@helper
def score(
    outputs: np.ndarray, classes: int, y: np.ndarray, rows: int, metric: int, tally: np.ndarray
) -> tuple[float, float, float]:
    """Loss, metric and accuracy; AUC is left to `auc`. `tally` is scratch, made by `new_tally`."""
    stride = -(-rows // LANES) * LANES
    for c in range(2 * classes):
        tally[2 * LANES + c] = 0
    loss = hits = 0.0
    for at in range(0, rows, LANES):
        truth, real = load(y, at), load(tally, 0) < rows - at
        losses, predicted = row_losses(outputs, classes, stride, at, truth, np.bool_(False))
        loss += total(where(real, losses, 0.0))
        right = where(real, where(predicted == truth, 1.0, 0.0), 0.0)
        hits += total(right)
        if metric == _BALANCED:
            store(tally, LANES, right)
            for lane in range(min(LANES, rows - at)):
                tally[2 * LANES + 2 * int(y[at + lane])] += tally[LANES + lane]
                tally[2 * LANES + 2 * int(y[at + lane]) + 1] += 1
    loss, accuracy = loss / rows, hits / rows
    if metric == _R2:
        return loss, 1 - loss / _variance(y, rows), np.nan
    if metric == _BALANCED:
        recall = seen = 0.0
        for c in range(classes):
            if tally[2 * LANES + 2 * c + 1] > 0:
                recall += tally[2 * LANES + 2 * c] / tally[2 * LANES + 2 * c + 1]
                seen += 1
        return loss, recall / seen, accuracy
    return loss, loss if metric == _LOG_LOSS else accuracy, accuracy


@helper
def _variance(y: np.ndarray, rows: int) -> float:
    first = second = 0.0
    for row in range(rows):
        distance = float(y[row]) - y[0]
        first += distance
        second += distance * distance
    return second / rows - (first / rows) ** 2 if second > 0 else np.nan


def auc(logits: np.ndarray, y: np.ndarray) -> float:
    """Mean one-against-the-rest area over the classes present, for logits (classes, rows)."""
    areas = [wins[y == c].mean() for c, wins in ranking_wins(logits, y)]
    return float(np.mean(areas)) if areas else np.nan


def ranking_wins(logits: np.ndarray, y: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """For each class with an AUC, each row's share of its pairs that are ranked rightly.

    Ties count half. Rows are ranked by their log odds, which never round to 0 or 1.
    """
    logits = logits.astype(np.float64)
    with np.errstate(invalid="ignore"):
        rest = _log_sum_of_others(logits) if len(logits) > 2 else logits[::-1]
    for c in range(1 if len(logits) == 2 else 0, len(logits)):
        odds, is_own = logits[c] - rest[c], y == c
        if 0 < np.count_nonzero(is_own) < len(y):
            wins = np.empty(len(y))
            _count_wins(odds, odds.argsort(), is_own, wins)
            yield c, wins


def _log_sum_of_others(logits: np.ndarray) -> np.ndarray:
    top, rows = logits.argmax(axis=0), np.arange(logits.shape[1])
    others = logits.copy()
    others[top, rows] = -np.inf
    best, second = logits[top, rows], others.max(axis=0)
    shares = np.exp(others - second)
    total = shares.sum(axis=0)
    found = best + np.log1p((total - shares) * np.exp(second - best))
    found[top, rows] = second + np.log(total)
    return found


@kernel
def _count_wins(odds: np.ndarray, order: np.ndarray, is_own: np.ndarray, wins: np.ndarray) -> None:
    positives = 0
    for own in is_own:
        positives += own
    start = positives_below = 0
    while start < len(order):
        stop, tied = start + 1, int(is_own[order[start]])
        while stop < len(order) and odds[order[stop]] == odds[order[start]]:
            tied += is_own[order[stop]]
            stop += 1
        beaten = (start - positives_below + (stop - start - tied) / 2) / (len(order) - positives)
        for row in order[start:stop]:
            wins[row] = beaten if is_own[row] else 1 - (positives_below + tied / 2) / positives
        start, positives_below = stop, positives_below + tied


def new_tally(classes: int) -> np.ndarray:
    """The lane numbers, one spare vector, then hits and rows for each class."""
    tally = aligned(2 * LANES + 2 * classes)
    tally[:LANES] = np.arange(LANES)
    return tally


def evaluate(outputs: np.ndarray, y: np.ndarray, rows: np.ndarray, metric: str) -> np.ndarray:
    """Each trial's loss, metric and accuracy on its first `rows`; NaN where it has none.

    `outputs` is (trials, rows, outputs) and `y` is (trials, rows).
    """
    trials, _, classes = outputs.shape
    scores = np.empty((trials, 3))
    for count in np.unique(rows).tolist():
        alike = np.flatnonzero(rows == count)
        blocks = aligned(len(alike), classes + 1, padded(count))
        blocks[:, :-1, :count] = outputs[alike, :count].swapaxes(1, 2)
        blocks[:, -1, :count] = y[alike, :count]
        found = np.empty((len(alike), 3))
        _score_blocks(blocks, count, METRICS.index(metric), new_tally(classes), found)
        if metric == "auc":
            found[:, 1] = [auc(block[:-1, :count], block[-1, :count]) for block in blocks]
        scores[alike] = found
    return scores


@kernel
def _score_blocks(
    blocks: np.ndarray, rows: int, metric: int, tally: np.ndarray, scores: np.ndarray
) -> None:
    classes = blocks.shape[1] - 1
    for i in range(len(blocks)):
        found = score(blocks[i], classes, blocks[i, classes], rows, metric, tally)
        scores[i, 0], scores[i, 1], scores[i, 2] = found
