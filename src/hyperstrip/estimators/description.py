"""Rules in words. Every number is printed whole, so the text is the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hyperstrip.estimators.features import Feature, Features
from hyperstrip.estimators.rules import Rules


@dataclass(frozen=True)
class Description:
    rules: Rules
    features: Features
    columns: Sequence[str]
    classes: Sequence[object] | None
    """None for regression."""

    def __str__(self) -> str:
        rules = [f"{self.heading(k)}\n  {self._details(k)}" for k in range(len(self.rules.low))]
        base = f"Base: {self._effects(self.rules.base)}"
        parts = ["\n".join(self._legend()), base, *rules, "\n".join(self._notes())]
        return "\n\n".join(filter(None, parts))

    @cached_property
    def names(self) -> list[str]:
        """Of the features."""
        return [_feature_name(f, _name(self.columns[f.column])) for f in self._meanings]

    @property
    def scored(self) -> list[object] | None:
        """The classes that have a score of their own: of two, only the second."""
        if self.classes is None:
            return None
        return list(self.classes[1:] if len(self.classes) == 2 else self.classes)

    def own_scores(self, values: np.ndarray) -> np.ndarray:
        """Values for each output, along the last axis, as values for each of `scored`."""
        return values[..., 1:] - values[..., :1] if values.shape[-1] == 2 else values

    def heading(self, k: int) -> str:
        return f"Rule {k + 1}: {self._condition(k)}"

    def sign(self, k: int) -> float:
        """What makes the first term positive. Only a ReLU's can be negative."""
        return float(np.sign(self.rules.coefficients[k, self._terms(k)[0]]))

    def is_category(self, k: int) -> bool:
        """Whether the rule is a lone indicator, so that its depth is 0 or 1."""
        first, *others = self._terms(k)
        return not others and self._meanings[first].is_indicator

    @cached_property
    def _meanings(self) -> list[Feature]:
        return self.features.meanings

    def _terms(self, k: int) -> list[int]:
        """The column whose units the sum is in, then quantities and indicators by weight."""
        sizes = np.abs(self.rules.coefficients[k])
        weights = sizes * self.rules.spread
        terms = np.flatnonzero(sizes).tolist()
        return sorted(
            terms, key=lambda j: (self._meanings[j].is_indicator, sizes[j] != 1, -weights[j])
        )

    def _condition(self, k: int) -> str:
        if self.is_category(k):
            return self.names[self._terms(k)[0]]
        rules, sign = self.rules, self.sign(k)
        terms = (self._term(sign * rules.coefficients[k, j], j) for j in self._terms(k))
        total = " ".join(terms).removeprefix("+ ")
        if not rules.sides[k]:
            return f"{_number(rules.low[k])} < {total} < {_number(rules.high[k])}"
        edge = rules.low[k] if rules.sides[k] > 0 else rules.high[k]
        return f"{total} {'>' if sign * rules.sides[k] > 0 else '<'} {_number(sign * edge)}"

    def _term(self, coefficient: float, j: int) -> str:
        factor = "" if abs(coefficient) == 1 else f"{_number(abs(coefficient))}·"
        name = f"({self.names[j]})" if self._meanings[j].is_indicator else self.names[j]
        return f"{'+' if coefficient > 0 else '−'} {factor}{name}"

    def _details(self, k: int) -> str:
        rules, details = self.rules, []
        low, high, effects = rules.low[k], rules.high[k], rules.effects[k]
        if np.isfinite(rules.shares[k]):
            details.append(f"{_percent(rules.shares[k])} of rows")
        if self._has_peak(k):
            noise = 2 * np.spacing(max(abs(low), abs(high)))
            details.append(f"peak at {_number((low + high) / 2, noise)}")
        if self._is_threshold(k):
            per_unit = effects if rules.is_relu else effects / ((high - low) / 2)
            return "; ".join([*details, f"effect per unit: {self._effects(per_unit, 1e-9)}"])
        return "; ".join([*details, f"effect: {self._effects(effects)}"])

    def _is_threshold(self, k: int) -> bool:
        return bool(self.rules.sides[k]) and not self.is_category(k)

    def _has_peak(self, k: int) -> bool:
        """A threshold's peak goes unsaid if no value within the limits can reach it."""
        if self.rules.is_relu or not self._is_threshold(k):
            return False
        side, peak = self.rules.sides[k], (self.rules.low[k] + self.rules.high[k]) / 2
        flags = np.zeros(len(self.features.flagged))
        ends = np.array([np.r_[self.features.low, flags], np.r_[self.features.high, flags + 1]])
        farthest = (side * self.rules.coefficients[k] * ends).max(axis=0).sum()
        return self.rules.alpha != 1 or farthest > side * peak

    def _effects(self, values: np.ndarray, noise: float = 0.0) -> str:
        own = self.own_scores(values)
        signed = [("+" if v > 0 else "") + _number(v, noise * abs(v)) for v in own]
        if self.scored is None or len(signed) == 1:
            return signed[0]
        pairs = zip(self.scored, signed, strict=True)
        return ", ".join(f"{text} for {_name(c)}" for c, text in pairs)

    def _legend(self) -> list[str]:
        """The formulas that these rules need."""
        each, alpha = range(len(self.rules.low)), self.rules.alpha
        power = "" if alpha == 1 else f"^{_number(alpha)}"
        lines = [self._opening()]
        if not self.rules.sides.all():
            lines.append(
                f"For low < s < high, depth = 1 − |(2s − low − high) / (high − low)|{power}:"
            )
            lines.append("1 midway, 0 on the edges, negative outside.")
        if any(self._is_threshold(k) and not self._has_peak(k) for k in each):
            short = "0" if self.rules.is_relu else "negative"
            lines.append(
                f"For s > t or s < t, depth is how far s is past t, and {short} before it."
            )
        if any(map(self._has_peak, each)):
            fall = "− |s − p|" if alpha == 1 else f"× (1 − |(s − p) / (p − t)|{power})"
            lines.append(f"For s > t or s < t with a peak at p, depth = |p − t| {fall}.")
        if any(self._meanings[j].is_indicator for j in self._used):
            lines.append('"a is b" counts 1 if it is true and 0 if not, in a sum or as a depth.')
        return lines

    def _opening(self) -> str:
        total = "= base + Σ effect × depth"
        if self.classes is None:
            return f"Prediction {total}."
        if len(self.classes) > 2:
            return f"A class's score {total}. The highest wins."
        first, second = map(_name, self.classes)
        return f"Score {total}: the log-odds of {second} against {first}."

    @cached_property
    def _used(self) -> list[int]:
        return np.flatnonzero(self.rules.is_used).tolist()

    def _notes(self) -> list[str]:
        """How the columns that the rules name are read, and which ones were left out."""
        features, named = self.features, {self._meanings[j].column for j in self._used}
        notes = [
            f"  {self._range(j)}"
            for j, meaning in enumerate(self._meanings)
            if meaning.column in named and meaning.is_quantity and np.isfinite(features.fill[j])
        ]
        if notes:
            notes.insert(0, "A value outside its range counts as blank:")
        if any(self._meanings[j].kind in ("sin", "cos") for j in self._used):
            notes.append("time(a) is the time of day as an angle. For a blank, sin and cos are 0.")
        left_out = features.left_out.items()
        return notes + [f"Left out {_name(self.columns[i])}: {why}." for i, why in left_out]

    def _range(self, j: int) -> str:
        own, meaning = self.features, self._meanings[j]
        low, high, fill = (_number(part[j]) for part in (own.low, own.high, own.fill))
        since = f" days since {meaning.label}" if meaning.kind == "date" else ""
        return f"{self.names[j]}: {low} to {high}{since}; a blank is {fill}"


def _feature_name(feature: Feature, column: str) -> str:
    label = "'blank'" if feature.label == "blank" else _name(feature.label)
    return {
        "number": column,
        "date": f"days({column})",
        "sin": f"sin(time({column}))",
        "cos": f"cos(time({column}))",
        "category": f"{column} is {label}",
        "blank": f"{column} is blank",
        "present": f"{column} is not blank",
    }[feature.kind]


def _name(name: object) -> str:
    """Quoted where it could be taken for arithmetic."""
    return repr(str(name)) if isinstance(name, str) and not name.isidentifier() else str(name)


def _number(value: float, noise: float = 0.0) -> str:
    """The shortest spelling within `noise` of the value."""
    spellings = (float(f"{abs(value):.{digits}g}") for digits in range(1, 18))
    size = next(size for size in spellings if abs(size - abs(value)) <= noise)
    return ("−" if value < 0 else "") + repr(size).removesuffix(".0")


def _percent(share: float) -> str:
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"
