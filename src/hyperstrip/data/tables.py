"""From a table's file or DataFrame to `Data`."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from hyperstrip.data.dataset import Data
from hyperstrip.data.features import Encoding, assemble, encode
from hyperstrip.data.formats import read_cells
from hyperstrip.data.interpret import Column, ColumnReader, categories, find_body
from hyperstrip.data.joining import join_test_table
from hyperstrip.data.options import Options
from hyperstrip.data.table import Table
from hyperstrip.data.targets import encode_target
from hyperstrip.data.wording import counted, listed, quoted
from hyperstrip.errors import InputError

MOST_THREADS = 8


def read_table(source: Any, options: Options) -> Data:
    notes: list[str] = []
    table = _open(source, options, notes)
    target, group, inputs = _roles(table, options, notes)
    if options.test is not None:
        test_notes: list[str] = []
        test = _open(options.test, options, test_notes)
        table = join_test_table(table, test, [target, *inputs, *([] if group is None else [group])])
        notes += [f"Test table: {note}" for note in test_notes]
    table, labels = _labelled_rows(table, target, options, notes)
    y, classes = encode_target(table.name(target), labels, options.task, notes)
    encodings = _encode(table, inputs, options, notes)
    groups = None if group is None else number_groups(table.columns[group], notes)
    return Data(
        assemble(encodings, len(y)),
        y,
        classes,
        name=table.source,
        target=table.name(target),
        features=tuple(name for encoding in encodings for name in encoding.names),
        test=None if table.is_test is None else np.flatnonzero(table.is_test),
        groups=groups,
        notes=tuple(notes),
    )


def number_groups(labels: pa.ChunkedArray, notes: list[str]) -> np.ndarray:
    groups = categories(labels)
    if groups.missing.any():
        notes.append(f"{counted(groups.missing.sum(), 'row')} with no group taken as one group")
    return groups.values


def _open(source: Any, options: Options, notes: list[str]) -> Table:
    table = read_cells(source, options.encoding, notes)
    if table.header is None:
        table = find_body(table, options.header_row, notes)
    if not len(table.rows) or len(table.columns) < 2:
        raise InputError(
            f"{table.source} has {counted(len(table.rows), 'row')} and "
            f"{counted(len(table.columns), 'column')}. Give rows with features and a target."
        )
    return table


def _roles(table: Table, options: Options, notes: list[str]) -> tuple[int, int | None, list[int]]:
    """The positions of the target, the group and the inputs."""
    reasons = {table.find(name, "--drop"): "as asked" for name in options.drop or ()}
    if not isinstance(options.group, str | int | np.integer | None):
        raise InputError("A table's `group` is one of its columns. Add it, and give its name.")
    group = None if options.group is None else table.find(str(options.group), "--group")
    if group is not None:
        reasons[group] = "it is the group"
    free = [column for column in range(len(table.columns)) if column not in reasons]
    if len(free) < 2:
        raise InputError(f"{table.source} needs a feature and a target left. Drop fewer columns.")
    target = free[-1] if options.target is None else table.find(options.target, "--target")
    if target in reasons:
        name = quoted(table.name(target))
        raise InputError(f"{name} is the target, so it cannot be dropped or be the group.")
    notes += [f"Left out {quoted(table.name(column))}: {why}" for column, why in reasons.items()]
    return target, group, [column for column in free if column != target]


def _labelled_rows(
    table: Table, target: int, options: Options, notes: list[str]
) -> tuple[Table, Column]:
    name = quoted(table.name(target))
    reader = ColumnReader(table, options.decimal)
    labels = reader.read(target, keep_words=options.task == "classification")
    if labels.kind == "unusable":
        return table, labels
    if labels.remark:
        notes.append(f"{name}: {labels.remark}")
    left_out = {"with no target": labels.missing, "of totals": _totals(reader, labels)}
    for reason, rows in left_out.items():
        if rows.any():
            notes.append(f"Left out {counted(rows.sum(), 'row')} {reason}: {table.places(rows)}")
    kept = ~np.logical_or(*left_out.values())
    is_test = np.zeros_like(kept) if table.is_test is None else table.is_test
    for part, rows in ((table.source, ~is_test), ("the test table", is_test)):
        if rows.any() and not kept[rows].any():
            raise InputError(f"The target {name} is empty in {part}. Give another --target.")
    return table.keep(kept), labels.keep(kept)


def _totals(reader: ColumnReader, labels: Column) -> np.ndarray:
    """A last row that is not called a total, but holds the sums of the target and of a feature."""

    def ends_in_sum(column: Column) -> bool:
        values = column.values
        if column.kind != "number" or np.count_nonzero(np.nan_to_num(values)) < 5:
            return False
        return bool(np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-4, atol=0))

    totals = np.zeros(len(labels.values), bool)
    if ends_in_sum(labels):
        totals[-1] = sum(ends_in_sum(reader.read(i)) for i in range(len(reader.table.columns))) > 1
    return totals


def _encode(table: Table, inputs: list[int], options: Options, notes: list[str]) -> list[Encoding]:
    reader = ColumnReader(table, options.decimal)
    training = slice(None if table.is_test is None else np.count_nonzero(~table.is_test))

    def encode_column(column: int) -> Encoding:
        return encode(table.name(column), reader.read(column), training)

    with ThreadPoolExecutor(min(pa.cpu_count(), MOST_THREADS)) as pool:
        encodings = list(pool.map(encode_column, inputs))
    notes += _column_notes([table.name(column) for column in inputs], encodings)
    if not any(encoding.names for encoding in encodings):
        raise InputError(
            f"{table.source} has no usable feature: {quoted(table.name(inputs[0]))} is left out "
            f"as {encodings[0].remark}. Add columns to predict from."
        )
    return [encoding for encoding in encodings if encoding.names]


def _column_notes(names: list[str], encodings: list[Encoding]) -> list[str]:
    """One line for all the columns that share a remark."""
    remarks: dict[tuple[str, str], list[str]] = {}
    for name, encoding in zip(names, encodings, strict=True):
        if encoding.remark:
            start = "" if encoding.names else "Left out "
            remarks.setdefault((start, encoding.remark), []).append(quoted(name))
    return [f"{start}{listed(found, 20)}: {why}" for (start, why), found in remarks.items()]
