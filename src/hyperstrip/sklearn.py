"""scikit-learn estimators of a few strips, read as rules. Only `fit` loads torch and Numba."""

from numbers import Integral
from typing import Any, Self, TextIO

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from hyperstrip.activations import BUILT_IN
from hyperstrip.errors import InputError
from hyperstrip.estimators import description
from hyperstrip.estimators.rules import Rules
from hyperstrip.estimators.sample import prepare
from hyperstrip.text import listed

__all__ = ["StripClassifier", "StripRegressor"]

PICKLE_FORMAT = 1
MOST = 1024
"""The limit on strips and on restarts."""
# Rules are written in the form 1 − |z − 1|^α, so a curve with no such exponent has none.
_ACTIVATIONS = (*(name for name, record in BUILT_IN.items() if record.exponent), "relu")
_FLOATS = [np.float64, np.float32]


class _StripModel(BaseEstimator):
    rules_: Rules

    def __init__(
        self,
        n_strips: int | str = 8,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        *,
        activation: str = "cone",
        max_terms: int | None = None,
        n_restarts: int = 16,
    ) -> None:
        self.n_strips = n_strips
        self.random_state = random_state
        self.activation = activation
        self.max_terms = max_terms
        self.n_restarts = n_restarts

    @property
    def n_strips_(self) -> int:
        """The number of rules. Strips that training left idle are dropped."""
        check_is_fitted(self, "rules_")
        return len(self.rules_.low)

    def describe(self, file: TextIO | None = None) -> None:
        """Print the model as rules in the columns' own names and units, with nothing left out."""
        check_is_fitted(self, "rules_")
        columns = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        print(
            description.describe(self.rules_, columns, getattr(self, "classes_", None)), file=file
        )

    def _fit(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, classes: int) -> Self:
        width = self._checked_width()
        from hyperstrip.estimators.fitting import fit_rules

        sample, rng = prepare(X, y, weights, classes), _generator(self.random_state)
        self.rules_ = fit_rules(
            sample, self.activation, width, self.n_restarts, self.max_terms, rng
        )
        return self

    def _checked_width(self) -> int | None:
        """Check every setting. The width is None for "auto"."""
        if self.activation not in _ACTIVATIONS:
            raise InputError(
                f"activation is {self.activation!r}. Choose {listed(_ACTIVATIONS, 'or')}."
            )
        _check_count("n_restarts", self.n_restarts, MOST)
        if self.max_terms is not None:
            _check_count("max_terms", self.max_terms, np.inf, ", or None")
        if self.n_strips == "auto":
            return None
        _check_count("n_strips", self.n_strips, MOST, ', or "auto"')
        return int(self.n_strips)

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "rules_")
        return self.rules_.scores(validate_data(self, X, dtype=_FLOATS, reset=False))

    def __getstate__(self) -> dict[str, Any]:
        """Plain arrays, so that no later move of a class can strand a saved model."""
        state = {**super().__getstate__(), "_format": PICKLE_FORMAT}
        return state | ({"rules_": self.rules_._asdict()} if "rules_" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (found := state.pop("_format")) > PICKLE_FORMAT:
            raise InputError(
                f"This model was saved in format {found}, and this release reads up to "
                f"{PICKLE_FORMAT}. Upgrade hyperstrip."
            )
        if "rules_" in state:
            state["rules_"] = Rules(**state["rules_"])
        super().__setstate__(state)


class StripClassifier(ClassifierMixin, _StripModel):
    """One hidden layer of a few strips under a softmax. It scales its inputs and tunes itself.

    Args:
        n_strips: the most rules, or "auto" for the fewest that do as well on held-out rows.
        random_state: the same number gives the same model. No global generator is used.
        activation: "cone", "parabolic_cone", "parameterized_cone", or "relu" to compare with.
        max_terms: the most columns in one rule, for sparse rules.
        n_restarts: the random starts, which train as one stack. The best is kept.

    Attributes:
        rules_: the numbers that `describe` prints.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(y)
        classes, positions = np.unique(y, return_inverse=True)
        weights = _checked_weights(sample_weight, X)
        if np.ptp(present := positions[weights > 0]) == 0:
            raise InputError(
                "This classifier needs samples of at least 2 classes in the data, but the data "
                f"contains only one class: {classes[present[0]]}."
            )
        self._fit(X, positions, weights, len(classes))
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        winners = self._scores(X).argmax(axis=0)
        return self.classes_[winners]

    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        scores -= scores.max(axis=0)
        np.exp(scores, out=scores)
        return np.divide(scores.T, scores.sum(axis=0)[:, None], order="C")


class StripRegressor(RegressorMixin, _StripModel):
    """One hidden layer of a few strips, fitted to squared error. The settings, and `rules_`,
    are those of `StripClassifier`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, dtype=_FLOATS, y_numeric=True)
        return self._fit(X, y.astype(np.float64), _checked_weights(sample_weight, X), 0)

    def predict(self, X: Any) -> np.ndarray:
        return self._scores(X)[0]


def _checked_weights(sample_weight: Any, X: np.ndarray) -> np.ndarray:
    weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise InputError("Every sample weight is zero. Give some rows a weight above zero.")
    return weights


def _check_count(name: str, value: object, most: float, other: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        span = f"from 1 to {most}" if np.isfinite(most) else "from 1 up"
        raise InputError(f"{name} is {value!r}. Give a whole number {span}{other}.")


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state is {random_state!r}. Give a whole number from 0 up, or None."
        ) from error
