"""Says in plain words what is wrong with a model's activations."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hyperstrip.activations import CONES
from hyperstrip.surgery.kinds import GATES
from hyperstrip.text import listed

Row = Mapping[str, Any]

ENOUGH_SAMPLES = 32
"""With fewer inputs to a unit, a healthy one can look dead or linear by chance."""


def _judged(row: Row) -> bool:
    return row["samples"] >= ENOUGH_SAMPLES and not row["non_finite"]


# When a row is at fault, the figure to show for it, and what to say.
_CHECKS: list[tuple[Callable[[Row], bool], str, str]] = [
    (
        lambda row: row["non_finite"] > 0,
        "{non_finite:.1%}",
        "Inputs are NaN or infinite at {}. Check the data and the layers before the first of "
        "these, and normalize the input of each cone.",
    ),
    (
        lambda row: not row["non_finite"] and row["fp16_headroom"] < 1,
        "headroom {fp16_headroom:.2g}×",
        "Values overflow fp16 at {}. Normalize the input, or use bf16 or fp32.",
    ),
    (
        lambda row: 1 <= row["fp16_headroom"] < 10,
        "headroom {fp16_headroom:.2g}×",
        "Values are close to overflowing fp16 at {}. Normalize the input, or use bf16 or fp32.",
    ),
    (
        lambda row: _judged(row) and row["dead"] >= 0.25,
        "{dead:.0%}",
        "Many units are dead at {}: their slope is near zero on every input, so they hardly "
        "learn. Lower the learning rate, or normalize the input.",
    ),
    (
        lambda row: _judged(row) and row["linear"] >= 0.9 and row["kind"] not in GATES,
        "{linear:.0%}",
        "Nearly all units act as linear at {}: their inputs never cross a bend. That is common "
        "before training. After it, check whether the model does as well with no activation there.",
    ),
    (
        lambda row: _judged(row) and row["kind"] in CONES and row["inside"] < 0.05,
        "{inside:.1%} inside",
        "Inputs miss the strip at {}, so the cone is negative nearly everywhere. Normalize the "
        "input, or fine-tune if the model was trained with another activation.",
    ),
    (
        lambda row: not row["non_finite"] and row["mean_slope"] > 4,
        "mean slope {mean_slope:.3g}",
        "Slopes are steep at {}, so gradients may explode. Normalize the input.",
    ),
    (
        lambda row: row["samples"] < ENOUGH_SAMPLES,
        "{samples}",
        "Too few inputs to a unit to tell whether it is dead or linear at {}. Pass "
        f"{ENOUGH_SAMPLES} rows or more.",
    ),
]


def findings(rows: Sequence[Row]) -> list[str]:
    """One message for each kind of fault, which names the first places that have it."""
    messages = []
    for at_fault, figure, message in _CHECKS:
        places = [f"{row['name']} ({figure.format(**row)})" for row in rows if at_fault(row)]
        if places:
            messages.append(message.format(listed(places, most=3)))
    return messages
