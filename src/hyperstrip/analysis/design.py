"""What a verdict needs to know of a study besides its scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    """How a metric is read and written."""

    label: str
    margin: float | None
    """The default margin; None takes 1% of the baseline's mean score."""
    sign: int = 1
    """−1 where lower is better."""
    to_percent: float | None = None
    """The factor that gives percent, for a metric that is written so."""

    def number(self, value: float, signed: bool = False) -> str:
        """A score or a difference with no unit, for a table."""
        if not math.isfinite(value):
            return "–"
        value *= self.to_percent or 1
        decimals = 1 if self.to_percent or abs(value) >= 100 else 3
        if abs(value) >= 1e5:
            form = ".3g"
        elif 1e-9 < abs(value) < 0.5 * 10**-decimals:  # would read as zero
            form = ".1g"
        else:
            form = f"z.{decimals}f"
        return format(value, f"+{form}" if signed else form).replace("-", "−")

    def score(self, value: float) -> str:
        return self.number(value) + ("%" if self.to_percent else "")

    def gap(self, value: float, signed: bool = False) -> str:
        return self.number(value, signed) + (" points" if self.to_percent else "")

    @property
    def heading(self) -> str:
        return f"test {self.label}" + (" (%)" if self.to_percent else "")

    @property
    def gap_heading(self) -> str:
        return f"test {self.label}" + (" (points)" if self.to_percent else "")


SCALES = {
    "accuracy": Scale("accuracy", 0.01, to_percent=100),
    "balanced_accuracy": Scale("balanced accuracy", 0.01, to_percent=100),
    "auc": Scale("AUC", 0.01),
    "log_loss": Scale("log loss", 0.02, sign=-1),
    "r2": Scale("R²", 0.01),
}


@dataclass(frozen=True)
class Design:
    metric: str = "accuracy"
    baseline: str | Sequence[str] = "relu"
    margin: float | None = None
    """The largest difference that does not matter, in the metric's units. None: its default."""
    resplit: bool = False
    """Whether each seed splits one table anew."""
    test_to_train: float = 0.0
    """Rows in test over rows in train. It counts only where seeds resplit."""
    chance: float | None = None
    """The score of a constant prediction, which is the most that a diverged trial gets."""
    own_scale: Scale | None = None
    """For a metric from the user's own loop."""
    split: str = ""
    """How the rows were split and why, as a sentence."""
    alerts: Sequence[str] = ()
    """What in the data could make a score too good to be true."""
    tested_to_train: float = 0.0
    """Rows that any seed tests, over the rows that one trains on."""
    buckets: int = 0
    """How many independent sets of test rows have their outcomes on record."""
    test_rows: float = 0.0
    across_sets: bool = False
    """Whether each "seed" stands for a whole data set."""

    @property
    def baselines(self) -> list[str]:
        return [self.baseline] if isinstance(self.baseline, str) else list(self.baseline)

    @property
    def picks_rate_by_seed(self) -> bool:
        return self.resplit or self.buckets > 0

    @property
    def unit(self) -> str:
        return "data set" if self.across_sets else "seed"

    @property
    def scale(self) -> Scale:
        return self.own_scale or SCALES[self.metric]

    @property
    def overlap(self) -> float:
        return self.test_to_train if self.resplit else 0.0

    @property
    def val(self) -> str:
        return f"val_{self.metric}"

    @property
    def test(self) -> str:
        return f"test_{self.metric}"
