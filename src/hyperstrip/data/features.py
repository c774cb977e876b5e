"""Columns as features. Each choice rests on the training table alone, and none on the target."""

import re
from dataclasses import dataclass, field

import numpy as np

from hyperstrip.data import limits
from hyperstrip.data.interpret import Column
from hyperstrip.data.scaling import narrowed

MOST_LEVELS = 100
FEW_VALUES = 20
NUMBERED = "user|customer|client|patient|person|participant|subject|sample|specimen|case|record|row"
ID_NAME = re.compile(rf"^id\b|\b(id|uuid|guid|identifier)$|^({NUMBERED})id$")
COUNTER_NAME = re.compile(
    rf"^(unnamed.*|index|index level \d+|#|{NUMBERED}|obs|seq|serial|)$"
    r"|\b(idx|no|nr|number|row|key|code)$"
)
MEASURE_NAME = re.compile(r"\b(years?|age|date|days?|time|timestamp|temp|temperature|dose|size)\b")


@dataclass(frozen=True)
class Encoding:
    """One column's features: its `numbers`, or an indicator for each of its `levels`."""

    names: list[str]
    numbers: list[np.ndarray] = field(default_factory=list)
    codes: np.ndarray | None = None
    levels: list[int] = field(default_factory=list)
    remark: str = ""


def encode(name: str, column: Column, training: slice) -> Encoding:
    """An encoding with no names leaves the column out, and its remark says why."""
    if column.kind == "unusable":
        return Encoding([], remark=column.remark)
    known = column.values[training][~column.missing[training]]
    if not len(known):
        return Encoding([], remark="it is empty")
    if known.min() == known.max():
        if not column.missing[training].any():
            return Encoding([], remark="it has one value throughout")
        return Encoding([name], [narrowed(1.0 - column.missing)], remark=column.remark)
    if reason := _identifies_rows(name, column, known):
        return Encoding([], remark=reason)
    if column.kind == "category":
        return _indicators(name, column, training)
    features = {name: column.values}
    if column.kind == "date" and np.ptp(known % 1) > 0:
        angle = 2 * np.pi * (column.values % 1)
        features |= {f"{name} (time, sin)": np.sin(angle), f"{name} (time, cos)": np.cos(angle)}
    return Encoding(list(features), list(map(narrowed, features.values())), remark=column.remark)


def assemble(encodings: list[Encoding], rows: int) -> np.ndarray:
    width = sum(len(encoding.names) for encoding in encodings)
    limits.check_limit(
        4 * rows * width, limits.ARRAY_BYTES, "bytes of features", "Use fewer rows, or --drop some"
    )
    x = np.empty((rows, width), np.float32)
    step = max(4096, (1 << 18) // width)  # columns go into rows fastest a block at a time
    for start in range(0, rows, step):
        block = slice(start, start + step)
        x[block] = np.concatenate([_block(encoding, block) for encoding in encodings]).T
    return x


def _block(encoding: Encoding, rows: slice) -> np.ndarray:
    if encoding.codes is None:
        return np.array([numbers[rows] for numbers in encoding.numbers])
    return np.equal.outer(encoding.levels, encoding.codes[rows])


def _indicators(name: str, column: Column, training: slice) -> Encoding:
    assert column.labels is not None
    counts = np.bincount(column.values[training] + 1)  # missing is a level too
    seen = np.count_nonzero(counts)
    levels = np.sort(np.argsort(-counts, kind="stable")[: min(seen, MOST_LEVELS)]) - 1
    kept = levels[1:].tolist() if seen == 2 else levels.tolist()
    names = [f"{name}={column.labels[level].as_py() if level >= 0 else ''}" for level in kept]
    pooled = f"all but the {MOST_LEVELS} most common of {seen:,} values are taken as one"
    remark = pooled if seen > MOST_LEVELS else column.remark
    return Encoding(names, codes=column.values, levels=kept, remark=remark)


def _identifies_rows(name: str, column: Column, known: np.ndarray) -> str:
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
