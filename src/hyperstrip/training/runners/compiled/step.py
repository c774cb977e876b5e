"""One trial's forward pass, gradient and Adam step on one batch."""

import math
from typing import Any, NamedTuple

import numpy as np

from hyperstrip.formulas import LOG_ALPHA_LIMIT
from hyperstrip.kernels.jit import helper, inline
from hyperstrip.kernels.matmul import matmul, transposed
from hyperstrip.kernels.simd import LANES, load, splat, sqrt, store, total, where
from hyperstrip.training.runners.compiled.activate import CURVE, activate
from hyperstrip.training.scoring import row_losses
from hyperstrip.training.spec import ADAM_BETAS, ADAM_EPSILON

_BETA1, _BETA2 = ADAM_BETAS


MEMBER = np.dtype(
    CURVE.descr
    + [(name, np.int64) for name in ("is_cone", "learns_shape", "width", "start", "stop")]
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
    depth: int


# The rows of a `work` array. The batch is in two layouts; most others are (units, lanes).
X_BY_ROW, X_BY_FEATURE, Y, SHARE, OUTPUT, GRADIENT, BACK, NEXT_BACK, HIDDEN_BY_ROW = range(9)
# These five come again for each further hidden layer.
Z, HIDDEN, SLOPE, GRAD_LOG_ALPHA, MASK = range(9, 14)
LAYER_ROWS = 5


def offsets(layer: int, width: int, sizes: Sizes) -> tuple[int, int, int, int]:
    """Where a layer's weights lie, their pitch, and where its biases and (log α, β, γ) lie.

    All weights come first, then all biases. The output layer has the number `sizes.depth`.
    """
    inner = -(-width // LANES) * LANES
    weights = width * (sizes.pitch + (layer - 1) * inner) if layer else 0
    pitch = sizes.pitch if layer == 0 else inner if layer < sizes.depth else width
    biases = width * (sizes.pitch + (sizes.depth - 1) * inner + sizes.classes)
    shapes = biases + sizes.depth * width + sizes.classes
    return weights, pitch, biases + layer * width, shapes + 3 * layer


_offsets = inline(offsets)


@helper
def shape_of(weights: np.ndarray, layer: int, width: int, sizes: Sizes) -> tuple[np.float32, ...]:
    """α, β and γ. A cone that learns none of them still has its apex in the place of γ."""
    at = _offsets(layer, width, sizes)[3]
    log_alpha = min(max(weights[at], -LOG_ALPHA_LIMIT), LOG_ALPHA_LIMIT)
    return np.float32(math.exp(log_alpha)), weights[at + 1], weights[at + 2]


@helper
def _scale(values: np.ndarray, factors: np.ndarray, size: int) -> None:
    for at in range(0, size, LANES):
        store(values, at, load(values, at) * load(factors, at))


@helper
def forward(weights: np.ndarray, member: Any, sizes: Sizes, work: np.ndarray, drops: bool) -> None:
    """With `drops`, each hidden layer is multiplied by its `MASK`."""
    width, lanes = member.width, sizes.lanes
    x, inputs = work[X_BY_FEATURE], sizes.features
    for layer in range(sizes.depth + 1):
        is_hidden, own = layer < sizes.depth, LAYER_ROWS * layer
        z, units = work[Z + own if is_hidden else OUTPUT], width if is_hidden else sizes.classes
        start, pitch, biases, _ = _offsets(layer, width, sizes)
        for unit in range(units):
            for at in range(unit * lanes, (unit + 1) * lanes, LANES):
                store(z, at, splat(weights[np.uintp(biases + unit)]))
        matmul(z, weights[start:], (pitch, np.intp(1)), x, (units, inputs, lanes), np.bool_(True))
        if is_hidden:
            x, inputs, shape = work[HIDDEN + own], width, shape_of(weights, layer, width, sizes)
            activate(
                member, shape, width * lanes, z, x, work[SLOPE + own], work[GRAD_LOG_ALPHA + own]
            )
            if drops:
                _scale(x, work[MASK + own], width * lanes)


@helper
def backward(
    weights: np.ndarray, member: Any, sizes: Sizes, work: np.ndarray, drops: bool
) -> float:
    """Fill the gradient after `forward`, and return the batch's loss."""
    width, lanes, one, overwrite = member.width, sizes.lanes, np.intp(1), np.bool_(False)
    loss = _backward_output(width, sizes, work)
    above, units = work[OUTPUT], sizes.classes
    for layer in range(sizes.depth - 1, -1, -1):
        back = work[NEXT_BACK if layer % 2 else BACK]
        start, pitch, _, _ = _offsets(layer + 1, width, sizes)
        matmul(back, weights[start:], (one, pitch), above, (width, units, lanes), overwrite)
        if drops:
            _scale(back, work[MASK + LAYER_ROWS * layer], width * lanes)
        _backward_activation(back, layer, member, sizes, work)
        start, pitch, _, _ = _offsets(layer, width, sizes)
        x = work[HIDDEN_BY_ROW if layer else X_BY_ROW]
        if layer:
            hidden = work[HIDDEN + LAYER_ROWS * (layer - 1)]
            for at in range(width * lanes, pitch * lanes, LANES):
                store(hidden, at, splat(0.0))
            transposed(x, hidden, pitch, lanes)
        matmul(work[GRADIENT][start:], back, (lanes, one), x, (width, lanes, pitch), overwrite)
        above, units = back, width
    store(work[GRADIENT], _offsets(sizes.depth, width, sizes)[3], splat(0.0))  # the padding
    return loss


@inline
def _backward_output(width: int, sizes: Sizes, work: np.ndarray) -> float:
    """Turn the outputs into their gradient, and fill the output layer's. Returns the loss."""
    classes, lanes = sizes.classes, sizes.lanes
    start, _, biases, _ = _offsets(sizes.depth, width, sizes)
    output, gradient = work[OUTPUT], work[GRADIENT]
    hidden, loss = work[HIDDEN + LAYER_ROWS * (sizes.depth - 1)], splat(0.0)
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
            gradient[np.uintp(start + c * width + unit)] = total(products)
        errors = splat(0.0)
        for at in range(c * lanes, (c + 1) * lanes, LANES):
            errors += load(output, at)
        gradient[biases + c] = total(errors)
    return total(loss)


@inline
def _backward_activation(
    back: np.ndarray, layer: int, member: Any, sizes: Sizes, work: np.ndarray
) -> None:
    """Take `back` through the activation, and fill the gradient of the biases and of the shape."""
    lanes, learns_shape, gradient = sizes.lanes, member.learns_shape, work[GRADIENT]
    slopes, alphas = work[SLOPE + LAYER_ROWS * layer], work[GRAD_LOG_ALPHA + LAYER_ROWS * layer]
    _, _, biases, shape = _offsets(layer, member.width, sizes)
    grad_alpha = grad_beta = grad_gamma = splat(0.0)
    for unit in range(member.width):
        grad_bias = splat(0.0)
        for at in range(unit * lanes, (unit + 1) * lanes, LANES):
            grad_value = load(back, at)
            grad_z = grad_value * load(slopes, at)
            store(back, at, grad_z)
            grad_bias += grad_z
            if learns_shape:
                grad_alpha += grad_value * load(alphas, at)
                grad_beta += grad_value
                grad_gamma -= grad_z
        gradient[biases + unit] = total(grad_bias)
    gradient[shape], gradient[shape + 1] = total(grad_alpha), total(grad_beta)
    gradient[shape + 2] = total(grad_gamma)


@helper
def decay(weights: np.ndarray, width: int, sizes: Sizes, kept: float) -> None:
    """Shrink all layers' weights, which lie before the biases, to the share `kept`."""
    for at in range(_offsets(0, width, sizes)[2]):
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
