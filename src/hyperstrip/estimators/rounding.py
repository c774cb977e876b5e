"""Turn a network into rules with short numbers. The rounded rules are the model."""

import numpy as np

from hyperstrip.estimators.canonical import leading_columns
from hyperstrip.estimators.network import Network
from hyperstrip.estimators.rules import Rules, rounded
from hyperstrip.estimators.sample import Sample

_TOLERANCE = 0.02  # of a logit, or of a regression's own error
_MOST_DIGITS = 7


def to_rules(network: Network, sample: Sample) -> Rules:
    """With the fewest digits that leave the outputs within the tolerance, in root mean square."""
    x = sample.x[sample.some_rows(np.arange(len(sample.y)))].astype(np.float64)
    y_mean, y_spread = sample.y_scale
    exact = y_mean + y_spread * network.outputs(x)
    own_x = sample.x_scale.mean + sample.x_scale.spread * x
    sides, tolerance = _sides(network, sample), _TOLERANCE * network.error_scale(sample)
    for digits in range(2, _MOST_DIGITS + 1):
        rules = _rounded(network, sample, x, sides, digits)
        moved = (rules.scores(own_x) - exact) / (y_spread if y_spread else 1)
        if np.sqrt(np.mean(moved**2)) <= tolerance:
            break
    return rules


def _sides(network: Network, sample: Sample) -> np.ndarray:
    """0 if rows lie beyond both edges; else 1 if they meet the edge z = 0, or −1 for z = 2."""
    z = network.sums(sample.x)
    below, above = -z.min(axis=1), z.max(axis=1) - 2
    return np.where(np.minimum(below, above) >= 0, 0, np.where(below > above, 1, -1))


def _rounded(
    network: Network, sample: Sample, x: np.ndarray, sides: np.ndarray, digits: int
) -> Rules:
    """Each sum is in the units of its leading column, whose coefficient is 1, or ±1 for ReLU."""
    hidden, bias, output, base, activation, alpha = network
    (mean, spread), (y_mean, y_spread) = sample.x_scale, sample.y_scale
    step, divisor = 10.0**-digits, np.where(spread > 0, spread, 1)
    lead = leading_columns(hidden, sample)
    weight = hidden[np.arange(len(lead)), lead]
    scale = divisor[lead] / (np.abs(weight) if activation == "relu" else weight)  # sum per z
    size = np.abs(scale) * np.abs(hidden).max(axis=1)  # of the sum's weightiest term
    coefficients = rounded(hidden * scale[:, None] / divisor, 3 * step * size[:, None] / divisor)
    coefficients[np.arange(len(lead)), lead] = np.sign(weight * scale)
    at_zero = coefficients @ mean - bias * scale  # the sum where z = 0, after rounding
    if activation == "relu":
        low, high = rounded(at_zero, step * size), np.full(len(lead), np.inf)
        sides, effects = np.ones_like(sides), _short(y_spread * output.T / scale[:, None], step)
    else:
        covered = np.minimum((hidden @ x.T).std(axis=1), 1)  # a strip may dwarf the data
        points = at_zero + np.outer([0, 1, 2], scale)
        low, peak, high = rounded(np.sort(points, axis=0), 3 * step * np.abs(scale) * covered)
        sides = sides * np.sign(scale).astype(int)
        low, high = (
            np.where(sides < 0, 2 * peak - high, low),
            np.where(sides > 0, 2 * peak - low, high),
        )
        # A threshold is printed with its peak and its effect per unit, so those are the short ones.
        units = np.where(sides, (high - low) / 2, 1)[:, None]
        effects = _short(y_spread * output.T / units, step) * units
    base = rounded(y_mean + y_spread * base, step * y_spread)
    alpha, shares = float(f"{alpha:.{digits}g}"), np.full(len(lead), np.nan)
    return Rules(coefficients, low, high, effects, base, alpha, spread, sides, shares)


def _short(effects: np.ndarray, step: float) -> np.ndarray:
    return rounded(effects, step * np.abs(effects).max(axis=1, keepdims=True))
