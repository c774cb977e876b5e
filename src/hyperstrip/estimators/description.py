"""Rules in words. Every number is printed whole, so the text is the model."""

from collections.abc import Sequence

import numpy as np

from hyperstrip.estimators.rules import Rules


def describe(rules: Rules, columns: Sequence[str], classes: Sequence[object] | None) -> str:
    """`classes` is None for regression."""
    lines = [*_legend(rules, classes is not None), "", f"Base: {_effects(rules.base, classes)}"]
    for k, (low, high) in enumerate(zip(rules.low, rules.high, strict=True)):
        upper = "" if rules.one_sided else f" < {_number(high)}"
        total = _sum(rules.coefficients[k], rules.spread, columns)
        lines += ["", f"Rule {k + 1}: {_number(low)} < {total}{upper}"]
        lines += [f"  effect: {_effects(rules.effects[k], classes)}"]
    return "\n".join(lines)


def _legend(rules: Rules, classifies: bool) -> list[str]:
    total = "= base + Σ effect × depth"
    first = f"A class's score {total}. The highest wins." if classifies else f"Prediction {total}."
    if rules.one_sided:
        return [first, "For low < s, depth = max(s − low, 0)."]
    power = "" if rules.alpha == 1 else f"^{_number(rules.alpha)}"
    return [
        first,
        f"For low < s < high, depth = 1 − |(2s − low − high) / (high − low)|{power}:",
        "1 midway, 0 on the edges, negative outside.",
    ]


def _sum(coefficients: np.ndarray, spread: np.ndarray, columns: Sequence[str]) -> str:
    """The weightiest term first."""
    order = np.argsort(-np.abs(coefficients) * spread, kind="stable")
    text = " ".join(_term(coefficients[j], columns[j]) for j in order if coefficients[j])
    return text[2:] if text.startswith("+") else f"−{text[2:]}"


def _term(coefficient: float, column: str) -> str:
    factor = "" if abs(coefficient) == 1 else f"{_number(abs(coefficient))}·"
    return f"{'+' if coefficient > 0 else '−'} {factor}{_name(column)}"


def _effects(values: np.ndarray, classes: Sequence[object] | None) -> str:
    signed = [("+" if value > 0 else "") + _number(value) for value in values]
    if classes is None:
        return signed[0]
    return ", ".join(f"{text} for {_name(c)}" for c, text in zip(classes, signed, strict=True))


def _name(name: object) -> str:
    """Quoted where it could be taken for arithmetic."""
    return repr(str(name)) if isinstance(name, str) and not name.isidentifier() else str(name)


def _number(value: float) -> str:
    return ("−" if value < 0 else "") + repr(abs(float(value))).removesuffix(".0")
