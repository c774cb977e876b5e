"""A training table and its test table as one, so that both get the same encoding."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from hyperstrip.data.spellings import as_strings
from hyperstrip.data.table import Table
from hyperstrip.data.wording import folded, quoted
from hyperstrip.errors import InputError


def join_test_table(train: Table, test: Table, needed: list[int]) -> Table:
    """The test rows come last. Columns that are not `needed` may be absent from them."""
    counterparts = _counterparts(train, test)
    for column in needed:
        if counterparts[column] is None:
            name = quoted(train.name(column))
            raise InputError(f"The test table has no column {name}. Add it there, or --drop it.")
    columns = [
        _stacked(
            cells, pa.chunked_array([pa.nulls(len(test.rows))]) if i is None else test.columns[i]
        )
        for cells, i in zip(train.columns, counterparts, strict=True)
    ]
    rows = np.concatenate([train.rows, test.rows])
    return replace(
        train, columns=columns, rows=rows, is_test=np.arange(len(rows)) >= len(train.rows)
    )


def _counterparts(train: Table, test: Table) -> list[int | None]:
    """By name, or by position where a table has no header."""
    if train.header and test.header and train.header != test.header:
        exact = {name: i for i, name in enumerate(test.header)}
        similar = {folded(name): i for name, i in exact.items()}
        return [exact.get(name, similar.get(folded(name))) for name in train.header]
    if len(train.columns) != len(test.columns):
        raise InputError(
            f"The test table has {len(test.columns)} columns and {train.source} has "
            f"{len(train.columns)}. Give both the same columns, or a header."
        )
    return list(range(len(test.columns)))


def _stacked(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.ChunkedArray:
    tables = [pa.table({"cells": cells}) for cells in (first, second)]
    try:
        return pa.concat_tables(tables, promote_options="permissive")["cells"]
    except pa.ArrowException:  # such as numbers from Parquet and text from a CSV
        return pa.chunked_array(as_strings(first).chunks + as_strings(second).chunks)
