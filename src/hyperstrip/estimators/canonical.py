"""Of the many networks that do the same on the training rows, the one that reads best."""

import numpy as np

from hyperstrip.activations import BUILT_IN
from hyperstrip.estimators.network import Network, starting_alpha
from hyperstrip.estimators.sample import Sample

_FAR = 100  # times the largest value in training
_IDLE = 0.005  # of a logit, or of a regression's own error


def canonical(network: Network, activation: str, max_terms: int, sample: Sample) -> Network:
    """In float64 and of `activation`, with the strongest unit first."""
    x = sample.x[sample.some_rows(np.arange(len(sample.y)))].astype(np.float64)
    network = _without_idle_units(_relative(network, sample.classes), sample)
    network = _with_plain_lines(network, activation, max_terms, sample)
    if activation != "relu":
        network = _with_telling_widths(network, x, sample.classes)
    network = _with_plain_indicators(network, sample)
    return network.with_units(network.strongest_first(x))


def leading_columns(hidden: np.ndarray, sample: Sample) -> np.ndarray:
    """Each unit's weightiest quantity, or if it has none, its weightiest indicator."""
    quantities = np.abs(hidden) * ~sample.indicators
    return np.where(quantities.any(axis=1), quantities.argmax(1), np.abs(hidden).argmax(1))


def _relative(network: Network, classes: int) -> Network:
    """Only differences of logits count: the first of two is 0, and more than two sum to 0."""
    hidden, bias, output, base = (np.array(part, np.float64) for part in network[:4])
    if classes:
        origin = slice(1 if classes == 2 else None)
        output, base = output - output[origin].mean(axis=0), base - base[origin].mean()
    return Network(hidden, bias, output, base, *network[4:])


def _without_idle_units(network: Network, sample: Sample) -> Network:
    strength = np.ptp(network.units(sample.x), axis=1) * np.abs(network.output).max(axis=0)
    return network.without(
        np.flatnonzero(strength <= _IDLE * network.error_scale(sample)), sample.x
    )


def _with_plain_lines(network: Network, activation: str, max_terms: int, sample: Sample) -> Network:
    """Units that no training row bends are lines. They stay lines far beyond, and rise one way."""
    if network.activation == "identity":
        return _bent_far_away(network, activation, sample)
    if network.alpha != 1:
        return network
    z = network.sums(sample.x)
    is_line = np.ptp(np.sign(z - (BUILT_IN[activation].apex or 0)), axis=1) == 0
    lines = network.with_units(is_line)
    slopes = np.sign(1 - z[is_line, 0]) if activation != "relu" else np.ones(is_line.sum())
    hidden = slopes[:, None] * lines.hidden
    bias = lines.units(sample.x[:1])[:, 0] - hidden @ sample.x[0]
    lines = lines._replace(hidden=hidden, hidden_bias=bias, activation="identity")
    lines = _bent_far_away(_merged(lines, max_terms, sample.classes), activation, sample)
    return lines.joined(network.with_units(~is_line))


def _merged(lines: Network, max_terms: int, classes: int) -> Network:
    """Lines that feed one score add up to one line."""
    if classes > 2 or len(lines.hidden) < 2:
        return lines
    hidden, bias = lines.output[-1:] @ lines.hidden, lines.output[-1:] @ lines.hidden_bias
    if not 0 < np.count_nonzero(hidden) <= max_terms:
        return lines
    return Network(hidden, bias, np.eye(len(lines.output))[:, -1:], *lines[3:])


def _bent_far_away(lines: Network, activation: str, sample: Sample) -> Network:
    """A network of `activation` that acts as the linear one does on the rows, and far beyond."""
    hidden, bias, output, base = lines[:4]
    reach, alpha = _FAR * np.abs(lines.units(sample.x)).max(axis=1), starting_alpha(activation)
    # Near z = lift, a unit is lift + α (z − lift).
    lift = 0 if BUILT_IN[activation].family == "cone" else 1
    reach *= np.sign(hidden[np.arange(len(hidden)), leading_columns(hidden, sample)])
    output = output * reach / alpha
    base = base - lift * output.sum(axis=1)
    return Network(hidden / reach[:, None], bias / reach + lift, output, base, activation, alpha)


def _with_telling_widths(network: Network, x: np.ndarray, classes: int) -> Network:
    """The same function, with edges that mean something.

    An output layer can undo any change in a strip's width. So the edges go where the rule adds
    what it adds on average, or for one strip and two classes, where the prediction changes.
    """
    hidden, bias, output, base, activation, alpha = network
    level = 1 - network.units(x).mean(axis=1)  # |z − 1|^α on the new edges
    if classes == 2 and len(bias) == 1 and (deciding := 1 + base[1] / output[1]) > 0:
        level = deciding
    reach = np.maximum(level, 1e-12) ** (1 / alpha)
    base = base + output @ (1 - level)
    return Network(
        hidden / reach[:, None], 1 + (bias - 1) / reach, output * level, base, activation, alpha
    )


def _with_plain_indicators(network: Network, sample: Sample) -> Network:
    """A unit of one indicator takes two values. They become 0 and 1, in one unit for each."""
    is_used = network.hidden != 0
    is_lone = (is_used.sum(axis=1) == 1) & (is_used @ sample.indicators)
    if not is_lone.any():
        return network
    lone, columns = network.with_units(is_lone), np.flatnonzero(is_used[is_lone].any(axis=0))
    mean, spread = (part[columns] for part in sample.x_scale)
    axes = np.equal.outer(columns, np.arange(is_used.shape[1]))
    absent = -(mean / spread) @ axes
    base = lone.outputs(absent[None])
    output = lone.outputs(absent + axes / spread[:, None]) - base
    plain = Network(axes * spread[:, None], mean, output, base[:, 0], *network[4:])
    return plain.joined(network.with_units(~is_lone))
