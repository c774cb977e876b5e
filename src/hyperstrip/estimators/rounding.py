"""Turn a network into rules with short numbers. The rounded rules are the model."""

import math

import numpy as np

from hyperstrip.estimators.network import Network
from hyperstrip.estimators.rules import Rules
from hyperstrip.estimators.sample import Sample

_TOLERANCE = 0.02  # of a logit, or of a regression's own error
_MOST_DIGITS = 7


def to_rules(network: Network, sample: Sample) -> Rules:
    """With the fewest digits that leave the outputs within the tolerance, in root mean square."""
    rows = sample.some_rows(np.arange(len(sample.y)))
    x = sample.x[rows].astype(np.float64)
    error = 1.0 if sample.classes else max(math.sqrt(network.loss(sample, rows)), 1e-4)
    network = _without_idle_units(network, x, _TOLERANCE * error / 4, bool(sample.classes))
    if network.activation != "relu":
        network = _with_telling_widths(network, x, sample.classes)
    y_mean, y_spread = sample.y_scale
    exact = y_mean + y_spread * network.outputs(x)
    own_x = sample.x_scale.mean + sample.x_scale.spread * x
    for digits in range(2, _MOST_DIGITS + 1):
        rules = _rounded(network, sample, x, digits)
        moved = (rules.scores(own_x) - exact) / (y_spread if y_spread else 1)
        if np.sqrt(np.mean(moved**2)) <= _TOLERANCE * error:
            break
    return rules


def _without_idle_units(network: Network, x: np.ndarray, least: float, logits: bool) -> Network:
    """In float64, with the strongest unit first and those that a penalty has silenced left out."""
    hidden, bias, output, base = (np.array(part, np.float64) for part in network[:4])
    if logits:  # only their differences count
        output, base = output - output.mean(axis=0), base - base.mean()
    units = network.units(x)
    strength = np.ptp(units, axis=1) * np.abs(output).max(axis=0)
    idle = strength <= least
    base += output[:, idle] @ units[idle].mean(axis=1)
    order = np.argsort(-units.std(axis=1) * np.abs(output).max(axis=0))
    kept = order[~idle[order]]
    return Network(hidden[kept], bias[kept], output[:, kept], base, *network[4:])


def _with_telling_widths(network: Network, x: np.ndarray, classes: int) -> Network:
    """The same function, with edges that mean something.

    An output layer can undo any change in a strip's width. So the edges go where the rule adds
    what it adds on average, or for one strip and two classes, where the prediction changes.
    """
    hidden, bias, output, base, activation, alpha = network
    level = 1 - network.units(x).mean(axis=1)  # |z − 1|^α on the new edges
    if classes == 2 and len(bias) == 1 and (deciding := 1 + base[0] / output[0]) > 0:
        level = deciding
    reach = level ** (1 / alpha)
    base = base + output @ (1 - level)
    return Network(
        hidden / reach[:, None], 1 + (bias - 1) / reach, output * level, base, activation, alpha
    )


def _rounded(network: Network, sample: Sample, x: np.ndarray, digits: int) -> Rules:
    """Each sum is in the units of its weightiest column, whose coefficient is ±1."""
    hidden, bias, output, base, activation, alpha = network
    (mean, spread), (y_mean, y_spread) = sample.x_scale, sample.y_scale
    step, divisor = 10.0**-digits, np.where(spread > 0, spread, 1)
    lead = np.abs(hidden).argmax(axis=1)
    weight = hidden[np.arange(len(lead)), lead]
    scale = divisor[lead] / (np.abs(weight) if activation == "relu" else weight)  # sum per z
    coefficients = _round(
        hidden * scale[:, None] / divisor, 3 * step * divisor[lead, None] / divisor
    )
    at_zero = coefficients @ mean - bias * scale  # the sum where z = 0, after rounding
    effects, size = y_spread * output.T, y_spread * np.abs(output).max(axis=0)[:, None]
    if activation == "relu":
        low, high = _round(at_zero, step * divisor[lead]), np.full(len(lead), np.inf)
        effects, size = effects / scale[:, None], size / scale[:, None]
    else:
        edges = np.sort([at_zero, at_zero + 2 * scale], axis=0)
        covered = np.minimum((hidden @ x.T).std(axis=1), 1)  # a strip may dwarf the data
        low, high = _round(edges, 3 * step * np.abs(scale) * covered)
    effects = _round(effects, step * size)
    base = _round(y_mean + y_spread * base, step * y_spread)
    return Rules(coefficients, low, high, effects, base, float(f"{alpha:.{digits}g}"), spread)


def _round(values: np.ndarray, step: np.ndarray) -> np.ndarray:
    """To the largest power of ten within `step`. Python's `round`, unlike NumPy's, is exact."""
    places = -np.floor(np.log10(np.maximum(step, 1e-320))).astype(int)
    pairs = zip(
        values.ravel().tolist(), np.broadcast_to(places, values.shape).ravel().tolist(), strict=True
    )
    return np.array([round(value, place) + 0.0 for value, place in pairs]).reshape(values.shape)
