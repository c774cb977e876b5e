"""One hidden layer in NumPy, as the engine trains it."""

from typing import NamedTuple

import numpy as np

from hyperstrip.strips.rules import depth
from hyperstrip.strips.sample import Sample


class Network(NamedTuple):
    """The first four are weights and biases, in the order of the engine's views."""

    hidden: np.ndarray
    hidden_bias: np.ndarray
    output: np.ndarray
    output_bias: np.ndarray
    activation: str
    alpha: float
    """A cone here is 1 − |z − 1|^α: the two biases already do the work of β and γ."""

    def outputs(self, x: np.ndarray) -> np.ndarray:
        """(outputs, rows)."""
        return self.output @ self.units(x) + self.output_bias[:, None]

    def units(self, x: np.ndarray) -> np.ndarray:
        """(units, rows)."""
        z = self.hidden @ x.T + self.hidden_bias[:, None]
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
    varying = sample.x_units.spread > 0
    hidden = rng.standard_normal((width, columns)) * varying / np.sqrt(max(varying.sum(), 1))
    bend = 0 if activation == "relu" else 1
    bias = bend - (hidden * sample.x[rng.integers(rows, size=width)]).sum(axis=1)
    output = 0.1 * rng.standard_normal((sample.outputs, width))
    alpha = 2.0 if activation == "parabolic_cone" else 1.0
    return Network(hidden, bias, output, np.zeros(sample.outputs), activation, alpha)


def _log_softmax(outputs: np.ndarray) -> np.ndarray:
    shifted = outputs - outputs.max(axis=0)
    return shifted - np.log(np.exp(shifted).sum(axis=0))
