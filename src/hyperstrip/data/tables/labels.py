"""A column once its type is known, and the type that any column can have: categories."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hyperstrip.data.tables.spellings import MISSING_CELLS, as_strings, matches, to_numpy
from hyperstrip.text import quoted, tidy


@dataclass(frozen=True)
class Spelling:
    """How a column wrote its numbers or dates. It settles what another table leaves unclear."""

    mark: str | None = None
    unit: str = ""
    day_first: bool | None = None


@dataclass(frozen=True, eq=False)
class Column:
    kind: Literal["number", "date", "category", "unusable"]
    values: np.ndarray
    """Numbers or days, NaN where missing; or positions in `labels`, −1 where missing."""
    labels: pa.Array | None = None
    """In the order in which they first appear, which no respelling changes."""
    remark: str = ""
    spelling: Spelling = field(default_factory=Spelling)

    @property
    def missing(self) -> np.ndarray:
        return self.values < 0 if self.kind == "category" else np.isnan(self.values)

    def keep(self, rows: np.ndarray) -> "Column":
        return replace(self, values=self.values[rows])


def categories(cells: pa.ChunkedArray) -> Column:
    """Labels that differ only in case, spaces, quotes or a closing full stop are one."""
    spelled = pc.dictionary_encode(as_strings(cells).fill_null("")).combine_chunks()
    labels = _tidy(spelled.dictionary)
    keys = pc.if_else(pc.is_in(labels, MISSING_CELLS), None, _keys(labels))
    merged = to_numpy(pc.dictionary_encode(keys).indices.fill_null(-1))
    levels, firsts = np.unique(merged, return_index=True)
    names = labels.take(firsts[levels >= 0])
    values = merged[to_numpy(spelled.indices)].astype(np.int64)
    return Column("category", values, names, _merge_remark(labels, names, merged))


def positions_among(column: Column, levels: Sequence[str | None]) -> np.ndarray:
    """Each row's position in `levels`, where None is a missing cell; −1 if it is not there."""
    assert column.labels is not None
    labels = pa.concat_arrays([column.labels, pa.nulls(1, pa.string())])
    found = pc.index_in(_keys(labels), _keys(pa.array(levels, pa.string())))
    return to_numpy(found.fill_null(-1))[column.values]


def _keys(labels: pa.Array) -> pa.Array:
    return pc.utf8_rtrim(pc.utf8_lower(labels), ".")


def _tidy(texts: pa.Array) -> pa.Array:
    untidy = matches(texts, r"[^ -~]|  ")
    tidied = pa.array([tidy(text) for text in texts.filter(untidy).to_pylist()], pa.string())
    texts = pc.utf8_trim_whitespace(pc.replace_with_mask(texts, untidy, tidied))
    if pc.any(pc.starts_with(texts, "'")).as_py():
        return pc.replace_substring_regex(texts, r"^' ?(.*?) ?'$", r"\1")
    return texts


def _merge_remark(labels: pa.Array, names: pa.Array, merged: np.ndarray) -> str:
    usual = names.take(pa.array(merged, mask=merged < 0))
    other = pc.index(pc.not_equal(labels, usual), True).as_py()
    if other < 0:
        return ""
    first, second = quoted(usual[other].as_py()), quoted(labels[other].as_py())
    return f"spellings such as {first} and {second} are taken as one"
