"""Losses and metrics, for every runner. Outputs are laid out (outputs, rows padded to vectors)."""

from typing import Any

import numpy as np

from hyperstrip.kernels.jit import helper, inline, kernel
from hyperstrip.kernels.matmul import aligned, padded
from hyperstrip.kernels.simd import LANES, load, splat, store, total, where
from hyperstrip.kernels.vector_math import exp, log
from hyperstrip.training.spec import METRICS

_BALANCED, _LOG_LOSS, _R2 = (METRICS.index(m) for m in ("balanced_accuracy", "log_loss", "r2"))


@inline
def row_losses(outputs: np.ndarray, classes: int, stride: int, at: int, y: Any) -> tuple[Any, Any]:
    """The loss and the prediction for one vector of rows; one output means regression.

    The outputs are replaced by the probabilities, or for regression left as they are.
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
        store(outputs, c * stride + at, share)
        mass += share
    inverse = 1.0 / mass
    for c in range(classes):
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
        losses, predicted = row_losses(outputs, classes, stride, at, truth)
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


@kernel
def auc(probabilities: np.ndarray, classes: int, y: np.ndarray, rows: int) -> float:
    """Mean one-against-the-rest area over the classes present. Ties count half."""
    stride = -(-rows // LANES) * LANES
    area = seen = 0.0
    for c in range(1 if classes == 2 else 0, classes):
        keys = probabilities[c * stride : c * stride + rows].copy()
        if classes == 2:  # the odds still rank rows whose probability rounds to 1
            for row in range(rows):
                keys[row] /= probabilities[row]
        order = np.argsort(keys)
        wins = positives = negatives = tied_positives = tied_negatives = 0.0
        for place in range(rows):
            tied_positives += y[order[place]] == c
            tied_negatives += y[order[place]] != c
            if place + 1 == rows or keys[order[place + 1]] != keys[order[place]]:
                wins += tied_positives * (negatives + tied_negatives / 2)
                positives += tied_positives
                negatives += tied_negatives
                tied_positives = tied_negatives = 0.0
        if positives > 0 and negatives > 0:
            area += wins / (positives * negatives)
            seen += 1
    return area / seen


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
            found[:, 1] = [auc(block.ravel(), classes, block[-1], count) for block in blocks]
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
