"""scikit-learn estimators of a few strips, read as rules. Only `fit` loads torch and Numba."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self, TextIO

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from hyperstrip.activations import BUILT_IN
from hyperstrip.errors import InputError
from hyperstrip.estimators.description import Description
from hyperstrip.estimators.features import Features, is_raw
from hyperstrip.estimators.rules import Rules
from hyperstrip.estimators.sample import prepare
from hyperstrip.text import listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["StripClassifier", "StripRegressor"]

PICKLE_FORMAT = 2
MOST = 1024
"""The limit on strips and on restarts."""
# Rules are written in the form 1 − |z − 1|^α, so a curve with no such exponent has none.
_ACTIVATIONS = (*(name for name, record in BUILT_IN.items() if record.exponent), "relu")
_FLOATS = [np.float64, np.float32]


class _StripModel(BaseEstimator):
    rules_: Rules
    feature_importances_: np.ndarray
    _features: Features

    def __init__(
        self,
        n_strips: int | str = 8,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        *,
        activation: str = "cone",
        max_terms: int | None = None,
        n_restarts: int = 16,
        prune: bool = True,
    ) -> None:
        self.n_strips = n_strips
        self.random_state = random_state
        self.activation = activation
        self.max_terms = max_terms
        self.n_restarts = n_restarts
        self.prune = prune

    @property
    def n_strips_(self) -> int:
        """The number of rules. Strips that training left idle are dropped."""
        check_is_fitted(self, "rules_")
        return len(self.rules_.low)

    def describe(self, file: TextIO | None = None) -> None:
        """Print the model as rules in the columns' own names and units, with nothing left out."""
        print(self._description(), file=file)

    def explain(self, rows: Any) -> pd.DataFrame:
        """The base, and what each rule adds to each row's score. They sum to the score.

        With more than two classes there is a group of such columns for each class.
        """
        text, depths = self._description(), self.rules_.depths(self._encode(rows))
        effects = text.own_scores(np.r_[[self.rules_.base], self.rules_.effects])
        added = np.c_[np.ones(depths.shape[1]), depths.T][:, None] * effects.T
        names = ["base", *(f"rule {k + 1}" for k in range(self.n_strips_))]
        columns = pd.MultiIndex.from_product([text.scored, names]) if added.shape[1] > 1 else names
        return pd.DataFrame(added.reshape(len(added), -1), _index_of(rows), columns)

    def encode(self, rows: Any) -> pd.DataFrame:
        """The numbers that `rules_.coefficients` weigh, under the names that `describe` prints."""
        return pd.DataFrame(self._encode(rows), _index_of(rows), self._description().names)

    def plot_rules(self, rows: Any, y: Any = None) -> Figure:
        """A panel for each rule: what it adds to the score, over where the `rows` lie."""
        from hyperstrip.estimators.panels import plot_rules

        if not self.n_strips_:
            raise InputError("This model has no rules to plot: it predicts one value for all rows.")
        check_consistent_length(x := self._encode(rows), y)
        return plot_rules(self._description(), x, None if y is None else self._targets(y))

    def _targets(self, y: Any) -> np.ndarray:
        return column_or_1d(y, dtype=np.float64)

    def _description(self) -> Description:
        check_is_fitted(self, "rules_")
        columns = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        return Description(self.rules_, self._features, columns, getattr(self, "classes_", None))

    def _checked_data(self, X: Any, y: Any, **checks: bool) -> tuple[Any, np.ndarray]:
        """X as an array of floats, unless it is a raw frame."""
        if not is_raw(X):
            return validate_data(self, X, y, dtype=_FLOATS, ensure_all_finite=False, **checks)
        _check_rows(X)
        y = validate_data(self, y=y, **checks)
        check_consistent_length(X, y)
        return validate_data(self, X, skip_check_array=True), y

    def _fit(
        self, X: Any, y: np.ndarray, weights: np.ndarray, classes: int, emphasis: Any = 1
    ) -> Self:
        """Each row's `emphasis` weighs in the loss, and not in what is said of the rows."""
        width, rng = self._checked_width(), _generator(self.random_state)
        from hyperstrip.estimators.fitting import fit_rules

        features, x = Features.fit(X, weights)
        indicators = [feature.is_indicator for feature in features.meanings]
        sample = prepare(x, y, weights * emphasis, classes, indicators)
        rules = fit_rules(
            sample, self.activation, width, self.n_restarts, self.max_terms, self.prune, rng
        ).with_shares(x, weights)
        columns = np.array([feature.column for feature in features.meanings])
        rows = sample.some_rows(np.flatnonzero(weights))
        self.feature_importances_ = rules.importances(
            x[rows], weights[rows], columns, self.n_features_in_
        )
        self._features, kept = features.without_idle_flags(rules.is_used)
        self.rules_ = rules._replace(
            coefficients=rules.coefficients[:, kept], spread=rules.spread[kept]
        )
        return self

    def _checked_width(self) -> int | None:
        """Check every setting. The width is None for "auto"."""
        if self.activation not in _ACTIVATIONS:
            raise InputError(
                f"activation is {self.activation!r}. Choose {listed(_ACTIVATIONS, 'or')}."
            )
        if not isinstance(self.prune, bool | np.bool_):
            raise InputError(f"prune is {self.prune!r}. Give True or False.")
        _check_count("n_restarts", self.n_restarts, MOST)
        if self.max_terms is not None:
            _check_count("max_terms", self.max_terms, np.inf, ", or None")
        if self.n_strips == "auto":
            return None
        _check_count("n_strips", self.n_strips, MOST, ', or "auto"')
        return int(self.n_strips)

    def _encode(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "rules_")
        if self._features.encoder is None:
            is_old = bool(np.isnan(self._features.fill).any())  # format 1 has no value for a blank
            X = validate_data(self, X, dtype=_FLOATS, reset=False, ensure_all_finite=is_old)
            return self._features.transform(X)
        _check_rows(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return self._features.transform(X if hasattr(X, "columns") else pd.DataFrame(X))

    def _scores(self, X: Any) -> np.ndarray:
        x = self._encode(X)
        return self.rules_.scores(x)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, so that no later move of a class can strand a saved model."""
        state = {**super().__getstate__(), "_format": PICKLE_FORMAT}
        if "rules_" in state:
            state |= {"rules_": self.rules_._asdict(), "_features": self._features.as_dict()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (found := state.pop("_format")) > PICKLE_FORMAT:
            raise InputError(
                f"This model was saved in format {found}, and this release reads up to "
                f"{PICKLE_FORMAT}. Upgrade hyperstrip."
            )
        if found == 1:
            state = type(self)(prune=False).get_params() | _from_format_1(state)
        if "rules_" in state:
            state["rules_"] = Rules(**state["rules_"])
            state["_features"] = Features.from_dict(state["_features"])
        super().__setstate__(state)


class StripClassifier(ClassifierMixin, _StripModel):
    """One hidden layer of a few strips under a softmax. It takes raw frames and tunes itself.

    Args:
        n_strips: the most rules, or "auto" for the fewest that do as well on held-out rows.
        random_state: the same number gives the same model. No global generator is used.
        activation: "cone", "parabolic_cone", "parameterized_cone", or "relu" to compare with.
        max_terms: the most terms in one rule.
        n_restarts: the random starts, which train as one stack. The best is kept.
        prune: whether to drop the terms that do not earn their place.
        class_weight: "balanced", or a weight for each label. It multiplies `sample_weight`.

    Attributes:
        rules_: the numbers that `describe` prints.
        feature_importances_: how much each column moves the scores. They sum to 1.
    """

    def __init__(
        self,
        n_strips: int | str = 8,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        *,
        activation: str = "cone",
        max_terms: int | None = None,
        n_restarts: int = 16,
        prune: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        super().__init__(
            n_strips,
            random_state,
            activation=activation,
            max_terms=max_terms,
            n_restarts=n_restarts,
            prune=prune,
        )
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._checked_data(X, y)
        check_classification_targets(y)
        classes, positions = np.unique(y, return_inverse=True)
        weights = _checked_weights(sample_weight, y)
        emphasis = _class_weights(self.class_weight, classes, np.bincount(positions, weights))
        if np.ptp(present := positions[weights * emphasis[positions] > 0]) == 0:
            raise InputError(
                "This classifier needs samples of at least 2 classes in the data, but the data "
                f"contains only one class: {classes[present[0]]}."
            )
        self._fit(X, positions, weights, len(classes), emphasis[positions])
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

    def _targets(self, y: Any) -> np.ndarray:
        positions = pd.Index(self.classes_).get_indexer(y := column_or_1d(y))
        if (positions < 0).any():
            label = y[positions < 0].tolist()[0]
            raise InputError(f"y has {label!r}, which is no class of the model. Drop those rows.")
        return positions


class StripRegressor(RegressorMixin, _StripModel):
    """One hidden layer of a few strips, fitted to squared error. The settings and attributes
    are those of `StripClassifier`, without `class_weight`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._checked_data(X, y, y_numeric=True)
        return self._fit(X, y.astype(np.float64), _checked_weights(sample_weight, y), 0)

    def predict(self, X: Any) -> np.ndarray:
        return self._scores(X)[0]


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """It took only finite numbers, and kept nothing about the training rows."""
    if "rules_" not in state:
        return state
    is_relu = np.isinf(state["rules_"]["high"])
    added = {"sides": is_relu.astype(int), "shares": np.full(len(is_relu), np.nan)}
    features = Features.unlimited(state["n_features_in_"]).as_dict()
    return state | {"rules_": state["rules_"] | added, "_features": features}


def _check_rows(X: Any) -> None:
    if len(shape := np.shape(X)) != 2 or not shape[0]:
        raise InputError(f"X has shape {shape}. Give a frame of one or more rows.")


def _index_of(rows: Any) -> pd.Index | None:
    return rows.index if isinstance(rows, pd.DataFrame) else None


def _class_weights(given: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """`totals` is the weight of each class's rows."""
    if given is None:
        return np.ones(len(classes))
    if isinstance(given, str) and given == "balanced":
        return totals.max() / np.where(totals > 0, totals, np.inf)
    if not isinstance(given, Mapping):
        raise InputError(f'class_weight is {given!r}. Give "balanced", a dict by label, or None.')
    labels = classes.tolist()
    # A fold may lack a rare class, so a strange key is a slip only if some class has no weight.
    if set(given) - set(labels) and set(labels) - set(given):
        known = listed(map(repr, labels), most=8)
        raise InputError(f"class_weight is {given!r}. Give it the labels of y: {known}.")
    weights = [given.get(label, 1) for label in labels]
    if (
        not all(isinstance(w, Real) and 0 <= float(w) < np.inf for w in weights)
        or not totals @ weights
    ):
        raise InputError(f"class_weight is {given!r}. Give numbers from 0 up, and not all 0.")
    return np.array(weights, np.float64)


def _checked_weights(sample_weight: Any, y: np.ndarray) -> np.ndarray:
    weights = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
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
