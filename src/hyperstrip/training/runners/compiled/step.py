"""One trial's forward pass, gradient and Adam step on one batch."""

import math
from typing import Any, NamedTuple

import numpy as np

from hyperstrip.formulas import LOG_ALPHA_LIMIT
from hyperstrip.kernels.jit import helper
from hyperstrip.kernels.matmul import matmul
from hyperstrip.kernels.simd import LANES, load, splat, sqrt, store, total, where
from hyperstrip.training.runners.compiled.activate import activate
from hyperstrip.training.scoring import row_losses
from hyperstrip.training.spec import ADAM_BETAS, ADAM_EPSILON

_BETA1, _BETA2 = ADAM_BETAS


MEMBER = np.dtype(
    [(name, np.int64) for name in ("code", "is_cone", "learns_shape", "width", "start", "stop")]
    + [("lr", "f8")]
)
"""A trial, and the slice of the stack's flat state that is its own."""


class Sizes(NamedTuple):
    features: int
    pitch: int
    """`features`, padded to whole vectors."""
    classes: int
    lanes: int
    """The batch size, padded to whole vectors."""


# The rows of a `work` array. The batch is in two layouts; the rest are (units, lanes).
X_BY_ROW, X_BY_FEATURE, Y, SHARE, Z, HIDDEN, SLOPE, GRAD_LOG_ALPHA, BACK, OUTPUT, GRADIENT = range(
    11
)
WORK_ROWS = 11


def offsets(width: int, sizes: Sizes) -> tuple[int, int, int, int, int]:
    """Where the output weights, both biases, (log α, β, γ) and the padding's end lie.

    The hidden weights (width, pitch) come first.
    """
    output_weights = width * sizes.pitch
    hidden_bias = output_weights + sizes.classes * width
    cone = hidden_bias + width + sizes.classes
    return output_weights, hidden_bias, hidden_bias + width, cone, -(-(cone + 3) // LANES) * LANES


_offsets = helper(offsets)


@helper
def shape_of(weights: np.ndarray, width: int, sizes: Sizes) -> tuple[np.float32, ...]:
    """α, β and γ. A cone that learns none of them still has its apex in the place of γ."""
    at = _offsets(width, sizes)[3]
    log_alpha = min(max(weights[at], -LOG_ALPHA_LIMIT), LOG_ALPHA_LIMIT)
    return np.float32(math.exp(log_alpha)), weights[at + 1], weights[at + 2]


@helper
def _affine(
    out: np.ndarray, matrix: np.ndarray, pitch: int, bias: np.ndarray, x: np.ndarray, shape: tuple
) -> None:
    units, _, lanes = shape
    for unit in range(units):
        for at in range(unit * lanes, (unit + 1) * lanes, LANES):
            store(out, at, splat(bias[unit]))
    matmul(out, matrix, (pitch, np.intp(1)), x, shape, np.bool_(True))


@helper
def forward(weights: np.ndarray, member: Any, sizes: Sizes, work: np.ndarray) -> None:
    width = member.width
    features, pitch, classes, lanes = sizes
    second, bias1, bias2, _, _ = _offsets(width, sizes)
    z, hidden = work[Z], work[HIDDEN]
    _affine(z, weights, pitch, weights[bias1:], work[X_BY_FEATURE], (width, features, lanes))
    shape = shape_of(weights, width, sizes)
    activate(member, shape, width * lanes, z, hidden, work[SLOPE], work[GRAD_LOG_ALPHA])
    _affine(work[OUTPUT], weights[second:], width, weights[bias2:], hidden, (classes, width, lanes))


@helper
def backward(weights: np.ndarray, member: Any, sizes: Sizes, work: np.ndarray) -> float:
    """Fill the gradient after `forward`, and return the batch's loss."""
    width, learns_shape = member.width, member.learns_shape
    _, pitch, classes, lanes = sizes
    second, bias1, bias2, cone, end = _offsets(width, sizes)
    output, hidden, back, gradient = work[OUTPUT], work[HIDDEN], work[BACK], work[GRADIENT]
    loss = splat(0.0)
    for at in range(0, lanes, LANES):
        y, share = load(work[Y], at), load(work[SHARE], at)
        loss += row_losses(output, classes, lanes, at, y, np.bool_(True))[0] * share
        for c in range(classes):
            out = load(output, c * lanes + at)
            error = (out - y) * 2.0 if classes == 1 else where(y == c, out - 1.0, out)
            store(output, c * lanes + at, error * share)
    for c in range(classes):
        for unit in range(width):
            products = splat(0.0)
            for at in range(0, lanes, LANES):
                products += load(output, c * lanes + at) * load(hidden, unit * lanes + at)
            gradient[np.uintp(second + c * width + unit)] = total(products)
        errors = splat(0.0)
        for at in range(c * lanes, (c + 1) * lanes, LANES):
            errors += load(output, at)
        gradient[bias2 + c] = total(errors)

    one, overwrite = np.intp(1), np.bool_(False)
    matmul(back, weights[second:], (one, width), output, (width, classes, lanes), overwrite)
    grad_alpha = grad_beta = grad_gamma = splat(0.0)
    for unit in range(width):
        grad_bias = splat(0.0)
        for at in range(unit * lanes, (unit + 1) * lanes, LANES):
            grad_value = load(back, at)
            grad_z = grad_value * load(work[SLOPE], at)
            store(back, at, grad_z)
            grad_bias += grad_z
            if learns_shape:
                grad_alpha += grad_value * load(work[GRAD_LOG_ALPHA], at)
                grad_beta += grad_value
                grad_gamma -= grad_z
        gradient[bias1 + unit] = total(grad_bias)
    matmul(gradient, back, (lanes, one), work[X_BY_ROW], (width, lanes, pitch), overwrite)
    gradient[cone], gradient[cone + 1] = total(grad_alpha), total(grad_beta)
    gradient[cone + 2] = total(grad_gamma)
    for at in range(cone + 3, end):
        gradient[at] = 0
    return total(loss)


@helper
def decay(weights: np.ndarray, width: int, sizes: Sizes, kept: float) -> None:
    """Shrink both layers' weights, which lie before the biases, to the share `kept`."""
    for at in range(_offsets(width, sizes)[1]):
        weights[at] *= np.float32(kept)


@helper
def adam(state: np.ndarray, gradient: np.ndarray, step_size: float, unbias: float) -> float:
    """Step `state`, which is the weights and both moments. Returns the gradient's norm."""
    size, squares = state.size // 3, splat(0.0)
    for at in range(0, size, LANES):
        g = load(gradient, at)
        squares += g * g
        first = load(state, size + at) * _BETA1 + g * (1 - _BETA1)
        second = load(state, 2 * size + at) * _BETA2 + g * g * (1 - _BETA2)
        # A dead unit's moments would decay into denormals, which are slow on many CPUs.
        first = where(abs(first) < 1e-30, 0.0, first)
        second = where(second < 1e-30, 0.0, second)
        store(state, size + at, first)
        store(state, 2 * size + at, second)
        move = first * step_size / (sqrt(second) * unbias + ADAM_EPSILON)
        store(state, at, load(state, at) - move)
    return math.sqrt(total(squares))
