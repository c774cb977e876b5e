"""A column once its type is known, and the type that any column can have: categories."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hyperstrip.data.tables.spellings import MISSING, MISSING_CELLS, as_strings, matches, to_numpy
from hyperstrip.errors import InputError
from hyperstrip.text import listed, quoted, tidy

REGIONS = {"EU", "EMEA", "APAC", "LATAM"}
INITIALS = "ynmftx"  # yes, no, male, female, true, and a tick
MOST_CODES = 1000
SHORT_CODE = 4
SLIP_SHARE = 0.05


@dataclass(frozen=True)
class Spelling:
    """How a column wrote its numbers or dates. It settles what another table leaves unclear."""

    mark: str | None = None
    unit: str = ""
    day_first: bool | None = None
    is_forced: bool = False
    """Whether the user gave this mark against what the other columns show."""


@dataclass(frozen=True, eq=False)
class Column:
    kind: Literal["number", "date", "category", "unusable"]
    values: np.ndarray
    """Numbers or days, NaN where missing; or positions in `labels`, −1 where missing."""
    labels: pa.Array | None = None
    """In the order in which they first appear, which no respelling changes."""
    remark: str = ""
    spelling: Spelling = field(default_factory=Spelling)

    @cached_property
    def missing(self) -> np.ndarray:
        return self.values < 0 if self.kind == "category" else np.isnan(self.values)

    @property
    def known(self) -> np.ndarray:
        return self.values[~self.missing] if self.missing.any() else self.values

    def keep(self, rows: np.ndarray) -> "Column":
        return replace(self, values=self.values[rows])


def as_written(cells: pa.ChunkedArray) -> Column:
    """Every spelling is a label of its own, and only an empty cell is missing."""
    spelled = pc.dictionary_encode(as_strings(cells).fill_null("")).combine_chunks()
    column = Column("category", to_numpy(spelled.indices), spelled.dictionary)
    return _merged(column, spelled.dictionary, spelled.dictionary, [""])


def loosened(column: Column) -> Column:
    """Labels that differ only in case, spaces, quotes or a closing full stop become one."""
    labels = _tidy(column.labels)
    return _merged(column, labels, _keys(labels), MISSING)


def as_meant(column: Column, target: str | None = None) -> Column:
    """As `loosened`, but for case that carries meaning and for NA as a code.

    Where case may or may not matter, a feature keeps it, and the `target` of this name is refused.
    """
    labels, missing, remark = _tidy(column.labels), MISSING, ""
    if pc.index(labels, "NA").as_py() >= 0 and _are_codes(labels):
        missing = [text for text in MISSING if text != "NA"]
        remark = "'NA' is taken as a code; --labels 'loose' takes it as missing"
    cased = _merged(column, labels, pc.utf8_rtrim(labels, "."), missing)
    assert cased.labels is not None
    caseless = _merged(cased, cased.labels, _keys(cased.labels), [])
    twins = _case_twins(cased) if caseless.remark else []
    matters = [pair for pair in twins if _case_matters(*pair)]
    unclear = [pair for pair in twins if _case_may_matter(*pair)]
    if target is not None and unclear and not matters:
        raise InputError(
            f"The target {quoted(target)} has the labels {listed(map(quoted, unclear[0]))}. Give "
            "--labels 'exact' if they are different classes, or --labels 'loose' if they are one."
        )
    if shown := matters or unclear:
        kept = listed(map(quoted, shown[0]))
        return replace(cased, remark=f"{kept} are kept apart; --labels 'loose' joins them")
    return replace(caseless, remark=remark or caseless.remark or cased.remark)


def positions_among(column: Column, levels: Sequence[str | None]) -> np.ndarray:
    """Each row's position in `levels`, where None is a missing cell; −1 if it is not there.

    A label that is not there as it is written gets the level that it loosely equals.
    """
    assert column.labels is not None
    labels = pa.concat_arrays([column.labels, pa.array([""])])
    known = pa.array([level or "" for level in levels], pa.string())
    tidied, known_tidied = _tidy(labels), _tidy(known)
    gaps = pc.if_else(pc.is_in(tidied, MISSING_CELLS), "", tidied)
    ways = [(labels, known), (tidied, known_tidied), (_keys(gaps), _keys(known_tidied))]
    ways.append(
        tuple(pc.replace_substring_regex(side, r"^(-?\d+)[.,]0+$", r"\1") for side in ways[0])
    )
    found = pc.coalesce(*(pc.index_in(*way) for way in ways))
    return to_numpy(found.fill_null(-1))[column.values]


def _merged(column: Column, labels: pa.Array, keys: pa.Array, missing: list[str]) -> Column:
    """With one level for each of `keys`, named by its first label."""
    keys = pc.if_else(pc.is_in(labels, pa.array(missing, pa.string())), None, keys)
    merged = to_numpy(pc.dictionary_encode(keys).indices.fill_null(-1))
    is_first = merged > np.maximum.accumulate(np.r_[-1, merged[:-1]])
    names = labels.filter(is_first)
    if len(names) == len(labels):
        return Column("category", column.values, names)
    values = np.append(merged, np.int32(-1))[column.values]
    return Column("category", values, names, _merge_remark(labels, names, merged))


def _are_codes(labels: pa.Array) -> bool:
    """Whether the others are regions or countries, as NA is North America or Namibia."""
    others = set(labels[:MOST_CODES].to_pylist()) - set(MISSING)
    are_pairs = all(re.fullmatch("[A-Z]{2}", text) for text in others) and others - {"OK", "NO"}
    return bool(are_pairs or others & REGIONS)


def _case_twins(column: Column) -> list[tuple[str, str]]:
    """Pairs of labels that differ in case alone, of which neither is rare beside the other."""
    assert column.labels is not None
    counts = np.bincount(column.values + 1, minlength=len(column.labels) + 1)[1:]
    common = np.argsort(-counts, kind="stable")[:MOST_CODES]
    usual: dict[str, tuple[str, int]] = {}
    twins = []
    for label, count in zip(column.labels.take(common).to_pylist(), counts[common], strict=True):
        other, most = usual.setdefault(label.lower(), (label, count))
        if other != label and count >= max(2, SLIP_SHARE * most):
            twins.append((other, label))
    return twins


def _case_matters(*twins: str) -> bool:
    """Genotypes such as Aa and aa, and short codes with a capital inside, such as hId."""
    is_genotype = re.fullmatch(r"(?i)(([a-z])\2)+|([a-z])[/|]\3", twins[0])
    odd = [label for label in twins if not _is_styled(label)]
    return bool(is_genotype or len(odd) > 1 or (odd and len(odd[0]) <= SHORT_CODE))


def _case_may_matter(*twins: str) -> bool:
    is_letter = len(twins[0]) == 1 and twins[0].lower() not in INITIALS
    return is_letter or not all(map(_is_styled, twins))


def _is_styled(label: str) -> bool:
    """Whether each word is as people type it in a hurry: word, Word or WORD."""
    words = re.findall(r"[^\W\d_]+", label)
    return all(word in (word.lower(), word.capitalize(), word.upper()) for word in words)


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
