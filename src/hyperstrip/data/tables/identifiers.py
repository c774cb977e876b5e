"""Columns that name or number the rows, and measure nothing."""

import re

import numpy as np

from hyperstrip.data.tables.labels import Column

FEW_VALUES = 20
NUMBERED = "user|customer|client|patient|person|participant|subject|sample|specimen|case|record|row"
ID_NAME = re.compile(rf"^id\b|\b(id|uuid|guid|identifier)$|^({NUMBERED})id$")
COUNTER_NAME = re.compile(
    rf"^(unnamed.*|index|index level \d+|#|{NUMBERED}|obs|seq|serial|)$"
    r"|\b(idx|no|nr|number|row|key|code)$"
)
MEASURE_NAME = re.compile(r"\b(years?|age|date|days?|time|timestamp|temp|temperature|dose|size)\b")


def identifies_rows(name: str, column: Column, known: np.ndarray) -> str:
    """Why the column is an ID, if it is. In a sorted file an ID gives the target away."""
    if column.kind == "date" or (known[:100] % 1).any() or (known != np.rint(known)).any():
        return ""
    words = " ".join(re.findall(r"[^\W_]+|#", re.sub(r"([a-z])([A-Z])", r"\1 \2", name))).lower()
    distinct = int(np.count_nonzero(np.diff(np.sort(known)))) + 1
    is_unique = distinct >= 0.95 * len(known)
    if ID_NAME.search(words) and (is_unique or distinct > FEW_VALUES):
        return "it is an ID" + ("" if is_unique else "; --group keeps rows that share it together")
    if column.kind == "category":
        is_text = distinct > len(known) / 2 and (is_unique or distinct > FEW_VALUES)
        return "most values occur once, as in an ID or free text" if is_text else ""
    if is_unique and not MEASURE_NAME.search(words) and _counts_rows(words, known, distinct):
        return "it numbers the rows"
    return ""


def _counts_rows(words: str, known: np.ndarray, distinct: int) -> bool:
    steps = np.diff(known)
    if (steps == 1).all() or (words == "column 1" and distinct >= FEW_VALUES and steps.min() > 0):
        return True
    # Measurements that fill half of their range would repeat.
    is_dense = distinct >= FEW_VALUES and np.ptp(known) < 2 * distinct
    return is_dense or (bool(COUNTER_NAME.search(words)) and known.min() >= 0)
