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
from hyperstrip.data.tables.labels import Column, as_written, loosened
from hyperstrip.data.tables.roles import assign_roles, target_position
from hyperstrip.data.tables.spellings import as_strings
from hyperstrip.data.tables.targets import TargetEncoding, encode_target
from hyperstrip.errors import InputError
from hyperstrip.text import counted, listed, quoted


def read_table(source: Any, options: Options) -> Data:
    notes: list[str] = []
    table = open_table(source, options, notes)
    target = target_position(table, options)
    table, labels = _labelled_rows(table, target, options, notes)
    test, rows = None, len(table.rows)
    if options.test is not None:
        test, labels = _with_test(table, target, options, notes)
    y, classes = answers = encode_target(table.name(target), labels, options.task, notes)
    roles = assign_roles(table, target, y[:rows], options)
    encoder, x, remarks = TableEncoder.fit(table, roles.inputs)
    notes += _column_notes(table, encoder, roles.left_out | remarks)
    groups, time = None, roles.time
    if roles.group is not None:
        groups = number_groups(_both(table, test, roles.group, roles.is_group_given), notes)
    if test is not None:
        x = np.concatenate([x, encoder.transform(test, options.decimal, notes)])
        time = None if time is None else np.r_[time, np.full(len(test.rows), np.nan)]
    return Data(
        x,
        y,
        classes,
        name=table.source,
        target=table.name(target),
        features=encoder.features,
        test=None if test is None else np.arange(rows, len(y)),
        groups=groups,
        time=time,
        notes=tuple(notes),
        alerts=roles.alerts,
        reasons=roles.reasons,
        encoder=encoder,
        target_encoding=TargetEncoding.of(
            table, target, _both(table, test, target), labels, answers
        ),
    )


def number_groups(labels: pa.ChunkedArray, notes: list[str]) -> np.ndarray:
    groups = loosened(as_written(labels))
    if groups.missing.any():
        notes.append(f"{counted(groups.missing.sum(), 'row')} with no group taken as one group")
    return groups.values.astype(np.int64)


def _with_test(
    table: Table, target: int, options: Options, notes: list[str]
) -> tuple[Table, Column]:
    """The test table, and the targets of both tables, read as one column."""
    own_notes: list[str] = []
    test = open_table(options.test, options, own_notes)
    (position,) = test.counterparts([target], table.header, len(table.columns))
    test, _ = _labelled_rows(test, position, options, own_notes)
    notes += [f"Test table: {note}" for note in own_notes]
    cells, rows = _both(table, test, target), np.r_[table.rows, test.rows]
    labels = table.labels if table.labels == test.labels else None
    both = replace(table, columns=[cells], rows=rows, header=[table.name(target)], labels=labels)
    return test, _read_target(ColumnReader(both, options.decimal), 0, options)


def _both(table: Table, test: Table | None, index: int, is_needed: bool = True) -> pa.ChunkedArray:
    """A column's cells in the training table, and then in the test table."""
    if test is None:
        return table.columns[index]
    try:
        (position,) = test.counterparts([index], table.header, len(table.columns))
    except InputError:
        if is_needed:
            raise
        return _stacked(table.columns[index], pa.chunked_array([["(test)"] * len(test.rows)]))
    return _stacked(table.columns[index], test.columns[position])


def _read_target(reader: ColumnReader, index: int, options: Options) -> Column:
    return reader.read(index, keep_words=options.task == "classification", is_target=True)


def _column_notes(table: Table, encoder: TableEncoder, remarks: dict[int, str]) -> list[str]:
    """One line for all the columns that share a remark."""
    used = {column.position for column in encoder.columns}
    alike: dict[tuple[str, str], list[str]] = {}
    for index, remark in sorted(remarks.items()):
        start = "" if index in used else "Left out "
        alike.setdefault((start, remark), []).append(quoted(table.name(index)))
    notes = [f"{start}{listed(names, most=20)}: {why}" for (start, why), names in alike.items()]
    if not used:
        raise InputError(
            f"{table.source} has no usable feature. {'. '.join(notes)}. Add other columns."
        )
    return notes


def open_table(source: Any, options: Options, notes: list[str]) -> Table:
    table = read_cells(source, options.encoding, notes)
    if table.header is None:
        table = find_body(table, options.header_row, notes)
    if not len(table.rows) or len(table.columns) < 2:
        raise InputError(
            f"{table.source} has {counted(len(table.rows), 'row')} and "
            f"{counted(len(table.columns), 'column')}. Give rows with features and a target."
        )
    return replace(table, labels=options.labels or table.labels)


def _labelled_rows(
    table: Table, target: int, options: Options, notes: list[str]
) -> tuple[Table, Column]:
    name = quoted(table.name(target))
    reader = ColumnReader(table, options.decimal)
    labels = _read_target(reader, target, options)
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


def _stacked(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.ChunkedArray:
    tables = [pa.table({"cells": cells}) for cells in (first, second)]
    try:
        return pa.concat_tables(tables, promote_options="permissive")["cells"]
    except pa.ArrowException:  # such as numbers from Parquet and text from a CSV
        return pa.chunked_array(as_strings(first).chunks + as_strings(second).chunks)
