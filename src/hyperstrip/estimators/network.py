"""One hidden layer in NumPy, as the engine trains it."""

from typing import NamedTuple

import numpy as np

from hyperstrip.activations import BUILT_IN
from hyperstrip.estimators.rules import depth
from hyperstrip.estimators.sample import Sample

_FAR = 100  # times the largest value in training


WEIGHTS = ("hidden", "hidden_bias", "output", "output_bias")


class Network(NamedTuple):
    """A hidden layer and an output layer, under the names that the engine gives them."""

    hidden: np.ndarray
    hidden_bias: np.ndarray
    output: np.ndarray
    output_bias: np.ndarray
    activation: str
    alpha: float
    """A cone here is 1 − |z − 1|^α: the two biases already do the work of β and γ."""

    @property
    def learns_alpha(self) -> bool:
        return BUILT_IN[self.activation].learns_shape

    def outputs(self, x: np.ndarray) -> np.ndarray:
        """(outputs, rows)."""
        return self.output @ self.units(x) + self.output_bias[:, None]

    def units(self, x: np.ndarray) -> np.ndarray:
        """(units, rows)."""
        z = self.hidden @ x.T + self.hidden_bias[:, None]
        if self.activation == "identity":
            return z
        return np.maximum(z, 0, out=z) if self.activation == "relu" else depth(z - 1, self.alpha)

    def loss(self, sample: Sample, rows: np.ndarray) -> float:
        """What training lowers: cross-entropy, or squared error."""
        outputs, y = self.outputs(sample.x[rows]), sample.y[rows]
        losses = (
            -_log_softmax(outputs)[y, np.arange(len(y))]
            if sample.classes
            else (outputs[0] - y) ** 2
        )
        return float(np.average(losses, weights=sample.weights[rows]))

    def errors(self, sample: Sample, rows: np.ndarray) -> np.ndarray:
        """Each row's squared error; for classes the Brier score, which no one row can swamp."""
        outputs, y = self.outputs(sample.x[rows]), sample.y[rows]
        if not sample.classes:
            return (outputs[0] - y) ** 2
        misses = np.exp(_log_softmax(outputs))
        misses[y, np.arange(len(y))] -= 1
        return (misses**2).sum(axis=0)


def random_start(sample: Sample, activation: str, width: int, rng: np.random.Generator) -> Network:
    """Each unit bends at a training row, so none starts out as a straight line over the data."""
    rows, columns = sample.x.shape
    varying = sample.x_scale.spread > 0
    hidden = rng.standard_normal((width, columns)) * varying / np.sqrt(max(varying.sum(), 1))
    bend = BUILT_IN[activation].apex or 0
    bias = bend - (hidden * sample.x[rng.integers(rows, size=width)]).sum(axis=1)
    output = 0.1 * rng.standard_normal((sample.outputs, width))
    return Network(hidden, bias, output, np.zeros(sample.outputs), activation, _alpha(activation))


def bent_far_away(straight: Network, activation: str, x: np.ndarray) -> Network:
    """A network of `activation` that acts as the linear one does on `x`, and far beyond it."""
    hidden, bias, output, base = (np.array(part, np.float64) for part in straight[:4])
    reach, alpha = _FAR * (np.abs(straight.units(x)).max(axis=1) + 1e-9), _alpha(activation)
    lift = (
        0 if BUILT_IN[activation].family == "cone" else 1
    )  # near z = lift, a unit is lift + α (z − lift)
    reach *= np.where(hidden.max(axis=1) < -hidden.min(axis=1), -1, 1)  # the far edge is `high`
    output *= reach / alpha
    base -= lift * output.sum(axis=1)
    return Network(hidden / reach[:, None], bias / reach + lift, output, base, activation, alpha)


def _alpha(activation: str) -> float:
    return BUILT_IN[activation].exponent or 1.0


def _log_softmax(outputs: np.ndarray) -> np.ndarray:
    shifted = outputs - outputs.max(axis=0)
    return shifted - np.log(np.exp(shifted).sum(axis=0))
