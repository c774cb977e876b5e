"""One hidden layer in NumPy, as the engine trains it."""

from typing import NamedTuple

import numpy as np

from hyperstrip.activations import BUILT_IN
from hyperstrip.estimators.rules import depth
from hyperstrip.estimators.sample import Sample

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

    @property
    def terms(self) -> int:
        return int(np.count_nonzero(self.hidden))

    def with_units(self, units: np.ndarray) -> "Network":
        """Only these, given as positions or as a mask."""
        return Network(
            self.hidden[units], self.hidden_bias[units], self.output[:, units], *self[3:]
        )

    def without(self, units: np.ndarray, x: np.ndarray) -> "Network":
        """Without the units at these positions. The biases take over what they add on average."""
        rest = self.with_units(np.delete(np.arange(len(self.hidden)), units))
        return rest._replace(
            output_bias=self.with_units(units).outputs(x).mean(axis=1, dtype=float)
        )

    def strongest_first(self, x: np.ndarray) -> np.ndarray:
        """The units' positions, by how much each moves the outputs."""
        strength = self.units(x).std(axis=1) * np.linalg.norm(self.output, axis=0)
        return np.argsort(-strength, kind="stable")

    def joined(self, other: "Network") -> "Network":
        """With the units of `other` too, but not its output biases."""
        hidden, bias = np.r_[self.hidden, other.hidden], np.r_[self.hidden_bias, other.hidden_bias]
        return Network(hidden, bias, np.c_[self.output, other.output], *self[3:])

    def outputs(self, x: np.ndarray) -> np.ndarray:
        """(outputs, rows)."""
        return self.output @ self.units(x) + self.output_bias[:, None]

    def sums(self, x: np.ndarray) -> np.ndarray:
        """(units, rows), before the activation."""
        return self.hidden @ x.T + self.hidden_bias[:, None]

    def units(self, x: np.ndarray) -> np.ndarray:
        """(units, rows)."""
        z = self.sums(x)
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

    def error_scale(self, sample: Sample) -> float:
        """What a change in the outputs is large or small beside: a logit, or the typical error."""
        if sample.classes:
            return 1.0
        return max(self.loss(sample, sample.some_rows(np.arange(len(sample.y)))) ** 0.5, 1e-4)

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
    base = np.zeros(sample.outputs)
    return Network(hidden, bias, output, base, activation, starting_alpha(activation))


def starting_alpha(activation: str) -> float:
    return BUILT_IN[activation].exponent or 1.0


def _log_softmax(outputs: np.ndarray) -> np.ndarray:
    shifted = outputs - outputs.max(axis=0)
    return shifted - np.log(np.exp(shifted).sum(axis=0))
