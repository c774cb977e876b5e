"""What to train, and the interface that every runner offers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from hyperstrip.activations import Activation

if TYPE_CHECKING:
    from torch import nn

METRICS = ("accuracy", "balanced_accuracy", "auc", "log_loss", "r2")

SCHEDULES = ("constant", "linear", "cosine")
RUNNERS = ("fastest", "uncaptured", "plain")

ADAM_BETAS, ADAM_EPSILON = (0.9, 0.999), 1e-8

MEASURES = (
    "train_loss",  # mean over the epoch's batches
    "val_loss",
    "val_score",  # in the recipe's metric
    "val_accuracy",  # NaN for regression
    "test_loss",
    "test_score",
    "test_accuracy",
    "gradient_norm",  # the largest over the epoch's steps
    # Of the activation under test, on a sample of training rows at the epoch's end:
    "dead",  # share of units whose slope is small on every row
    "past_apex",  # share of inputs beyond the apex; NaN unless a cone
    "mean_slope",  # mean of |g'(z)|
    "small_slope",  # share of inputs with |g'(z)| < SMALL_SLOPE
    "alpha",  # NaN unless the parameterized cone, as are the next two
    "beta",
    "gamma",
)


@dataclass(frozen=True)
class Trial:
    activation: Activation
    width: int
    lr: float
    seed: int


@dataclass(frozen=True)
class Recipe:
    """The settings that all trials of a study share."""

    epochs: int
    batch_size: int
    metric: str = "accuracy"
    dropout: float = 0.0
    """After the activation under test, in the built-in models."""
    device: str = "cpu"
    precision: str = "fp32"
    """fp32 or bf16."""
    model: Callable[..., Any] | None = None
    """The user's `factory(activation, width)`; None for the built-in models."""
    weight_decay: float = 0.0
    """Decoupled, as in AdamW. It spares biases, norms and the activation's own parameters."""
    schedule: str = "constant"
    """One of `SCHEDULES`: the other two take the rate down to zero by the last step."""
    depth: int = 1
    """Hidden layers in the built-in models, each with the activation under test."""
    init: str = "glorot"
    """The built-in models' starting weights: "glorot", or "suited" to each activation."""
    early_stopping: bool = False
    runner: str = "fastest"
    """One of `RUNNERS`. The later ones serve a device on which an earlier one failed its check."""


def rate_factor(schedule: int, progress: Any) -> Any:
    """What multiplies the rate under `SCHEDULES[schedule]`, as `progress` goes from 0 to 1."""
    return (1 + np.cos(np.pi * progress)) / 2 if schedule == 2 else 1 - schedule * progress


class Stack(Protocol):
    """Trials that train together. Each trains as it would alone."""

    epoch: int
    """Epochs finished."""
    parameters: list[int]
    """Each trial's count of trainable numbers."""

    def advance(self, epochs: int, seconds: float = ...) -> np.ndarray:
        """Train on, and return float32 (trials, epochs, MEASURES).

        After `seconds`, a runner with long epochs pauses inside one, and returns the epochs that
        it finished. From the epoch in which a trial diverges, its measures are NaN.
        """

    def test_outputs(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each trial's index, its (outputs, rows) on its test rows, and their scaled targets."""

    def network(self, index: int) -> "nn.Module":
        """A copy of one trial's network, on the CPU and in eval mode. It takes scaled inputs."""

    def state(self) -> dict[str, np.ndarray]:
        """All that `restore` needs to go on exactly, as plain numeric arrays."""

    def restore(self, state: Mapping[str, np.ndarray]) -> None: ...


class Runner(Stack, Protocol):
    """What early stopping needs of a stack."""

    halted: np.ndarray
    """The trials that need no more training. A runner may train them all the same."""

    def blend(
        self, chosen: np.ndarray, new: Mapping[str, np.ndarray], old: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """The state `new`, with the weights of `old` for the trials that are not `chosen`."""


def mark_diverged(measures: np.ndarray, diverged: np.ndarray, scored: np.ndarray) -> None:
    """Blank each trial from its first epoch with a loss that is not finite, and note it.

    `scored` is (trials, 2): whether each has validation rows, and test rows.
    """
    losses = measures[..., [MEASURES.index(f"{part}_loss") for part in ("train", "val", "test")]]
    broken = ~np.isfinite(losses)
    broken[..., 1:] &= scored[:, None]
    blank = np.logical_or.accumulate(broken.any(axis=-1), axis=1) | diverged[:, None]
    measures[blank] = np.nan
    diverged |= blank.any(axis=1)
