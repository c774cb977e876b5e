"""What each column of a table is for: the target, an input, the group or the time."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hyperstrip.data.likeness import Neighbours
from hyperstrip.data.options import Options, is_given
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.columns import ColumnReader, in_threads
from hyperstrip.data.tables.identifiers import find_group, identifies_rows
from hyperstrip.data.tables.labels import Column
from hyperstrip.data.tables.targets import repeats_target
from hyperstrip.data.tables.timeline import find_time
from hyperstrip.errors import InputError
from hyperstrip.text import quoted

SUSPECT = 0.3
"""The likeness from which a column may be a copy of the target, even with many blanks."""


@dataclass
class Roles:
    inputs: dict[int, Column]
    left_out: dict[int, str]
    """Why each column is left out."""
    group: int | None
    is_group_given: bool
    time: np.ndarray | None = None
    reasons: dict[str, str] = field(default_factory=dict)
    alerts: tuple[str, ...] = ()

    def leave_out(self, index: int, why: str) -> None:
        self.left_out[index] = why
        del self.inputs[index]


def target_position(table: Table, options: Options) -> int:
    """The column that was named, or else the last one that has no other role."""
    taken = {*_find_all(table, options.drop, "--drop"), _find(table, options.group, "--group")}
    free = [index for index in range(len(table.columns)) if index not in taken]
    if len(free) < 2:
        raise InputError(f"{table.source} needs a feature and a target left. Drop fewer columns.")
    time = _find(table, options.time, "--time")
    last = free[-2] if free[-1] == time else free[-1]
    target = last if options.target is None else table.find(options.target, "--target")
    if target in (*taken, time):
        name = quoted(table.name(target))
        raise InputError(f"{name} is the target, so it cannot be dropped, the group or the time.")
    return target


def assign_roles(table: Table, target: int, y: np.ndarray, options: Options) -> Roles:
    reader, sample = ColumnReader(table, options.decimal), Neighbours(y)
    roles = _as_asked(reader, target, options)
    columns, kept = dict(roles.inputs), _find_all(table, options.keep, "--keep")
    keys = np.array([sample.of(column.values) for column in columns.values()], np.float64)
    likeness = dict(zip(columns, sample.likeness(keys), strict=True))
    free = [index for index in columns if index not in kept]
    reasons = in_threads(
        lambda index: identifies_rows(table.name(index), columns[index]), free, table
    )
    copies = [i for i in free if likeness[i] > SUSPECT and repeats_target(columns[i], y)]
    if options.group is None:
        candidates = {index: columns[index] for index in free if index not in copies}
        roles.group = find_group(table, candidates, likeness, sample)
        if roles.group is not None:
            name = quoted(table.name(roles.group))
            roles.reasons["group"] = f"{name}, an ID that rows share (--no-group turns this off)"
    for index, reason in zip(free, reasons, strict=True):
        if index == roles.group or reason:
            roles.leave_out(index, "it is the group" if index == roles.group else reason)
    for index in copies:
        if index in roles.inputs and len(roles.inputs) > 1:
            roles.leave_out(index, "it is the target under other names; --keep uses it")
    if options.time is None:
        _detect_time(roles, reader, columns, sample)
    names = [table.name(index) for index in roles.inputs]
    found = [likeness[i] if column.kind != "date" else 0 for i, column in roles.inputs.items()]
    roles.alerts = sample.giveaway_alerts(names, found)
    return roles


def as_time(column: Column, name: str) -> np.ndarray:
    if column.kind not in ("date", "number"):
        raise InputError(f"{name} holds no dates or numbers. Give --time a column that does.")
    return column.values


def _as_asked(reader: ColumnReader, target: int, options: Options) -> Roles:
    table, reasons = reader.table, {}
    left_out = dict.fromkeys(_find_all(table, options.drop, "--drop"), "as asked")
    group, time = _find(table, options.group, "--group"), _find(table, options.time, "--time")
    if options.target is None:
        reasons["target"] = "a guess, as it comes last; --target names another"
    if group is not None:
        left_out[group], reasons["group"] = "it is the group", quoted(table.name(group))
    inputs = [i for i in range(len(table.columns)) if i != target and i not in left_out]
    roles = Roles(reader.read_all(inputs), left_out, group, group is not None, reasons=reasons)
    if time is not None:
        name = reasons["time"] = quoted(table.name(time))
        roles.time = as_time(roles.inputs.get(time) or reader.read(time), name)
    return roles


def _detect_time(
    roles: Roles, reader: ColumnReader, columns: dict[int, Column], sample: Neighbours
) -> None:
    groups = None
    if roles.group is not None:
        groups = sample.of((columns.get(roles.group) or reader.read(roles.group)).values)
    others = {index: column for index, column in columns.items() if index != roles.group}
    if found := find_time(reader.table, others, sample, groups):
        roles.time, names = found
        roles.reasons["time"] = (
            f"{names}, as rows near in time have like targets (--no-time turns this off)"
        )


def _find(table: Table, given: Any, option: str) -> int | None:
    if not is_given(given):
        return None
    if isinstance(given, bool) or not isinstance(given, str | int | np.integer):
        raise InputError(f"A table's {option} is one of its columns. Add it, and give its name.")
    return table.find(str(given), option)


def _find_all(table: Table, given: tuple[str | int, ...] | None, option: str) -> list[int]:
    return [table.find(name, option) for name in given or ()]
