"""From a table's file or DataFrame to `Data`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from hyperstrip.data.dataset import Data
from hyperstrip.data.options import Options
from hyperstrip.data.tables.body import find_body
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.columns import ColumnReader
from hyperstrip.data.tables.encoder import TableEncoder
from hyperstrip.data.tables.formats import read_cells
from hyperstrip.data.tables.labels import Column, categories
from hyperstrip.data.tables.spellings import as_strings
from hyperstrip.data.tables.targets import encode_target
from hyperstrip.errors import InputError
from hyperstrip.text import counted, listed, quoted


def read_table(source: Any, options: Options) -> Data:
    notes: list[str] = []
    table = open_table(source, options, notes)
    target, group, inputs = _roles(table, options, notes)
    table, labels = _labelled_rows(table, target, options, notes)
    encoder, x, remarks = TableEncoder.fit(table, inputs, options.decimal)
    notes += _column_notes(table, encoder, remarks)
    group_cells, test_rows = None if group is None else table.columns[group], None
    if options.test is not None:
        test_notes: list[str] = []
        test = open_table(options.test, options, test_notes)
        roles = [target] if group is None else [target, group]
        test_target, *test_group = test.counterparts(roles, encoder.header, encoder.width)
        test, _ = _labelled_rows(test, test_target, options, test_notes)
        notes += [f"Test table: {note}" for note in test_notes]
        test_rows = np.arange(len(test.rows)) + len(x)
        x = np.concatenate([x, encoder.transform(test, options.decimal)])
        both = _stacked(table.columns[target], test.columns[test_target])
        joined = replace(table, columns=[both], rows=np.r_[table.rows, test.rows])
        labels = ColumnReader(joined, options.decimal).read(0, options.task == "classification")
        if group_cells is not None:
            group_cells = _stacked(group_cells, test.columns[test_group[0]])
    y, classes = encode_target(table.name(target), labels, options.task, notes)
    return Data(
        x,
        y,
        classes,
        name=table.source,
        target=table.name(target),
        features=encoder.features,
        test=test_rows,
        groups=None if group_cells is None else number_groups(group_cells, notes),
        notes=tuple(notes),
        encoder=encoder,
    )


def number_groups(labels: pa.ChunkedArray, notes: list[str]) -> np.ndarray:
    groups = categories(labels)
    if groups.missing.any():
        notes.append(f"{counted(groups.missing.sum(), 'row')} with no group taken as one group")
    return groups.values


def open_table(source: Any, options: Options, notes: list[str]) -> Table:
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
    if not kept.any():
        raise InputError(f"The target {name} is empty in {table.source}. Give another --target.")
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


def _column_notes(table: Table, encoder: TableEncoder, remarks: dict[int, str]) -> list[str]:
    """One line for all the columns that share a remark."""
    used = {column.position for column in encoder.columns}
    alike: dict[tuple[str, str], list[str]] = {}
    for index, remark in remarks.items():
        start = "" if index in used else "Left out "
        alike.setdefault((start, remark), []).append(quoted(table.name(index)))
    notes = [f"{start}{listed(names, most=20)}: {why}" for (start, why), names in alike.items()]
    if not used:
        raise InputError(
            f"{table.source} has no usable feature. {'. '.join(notes)}. Add other columns."
        )
    return notes


def _stacked(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.ChunkedArray:
    tables = [pa.table({"cells": cells}) for cells in (first, second)]
    try:
        return pa.concat_tables(tables, promote_options="permissive")["cells"]
    except pa.ArrowException:  # such as numbers from Parquet and text from a CSV
        return pa.chunked_array(as_strings(first).chunks + as_strings(second).chunks)
