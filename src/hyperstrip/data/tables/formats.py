"""A table's cells from a file or a DataFrame."""

import datetime
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hyperstrip.data import limits
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.delimited import read_delimited
from hyperstrip.errors import InputError
from hyperstrip.text import quoted, tidy

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")


def read_cells(source: Any, encoding: str | None, notes: list[str]) -> Table:
    """Text files and sheets come with all their rows and no header yet."""
    if not isinstance(source, Path):
        return _from_frame(source)
    size = source.stat().st_size
    limits.check_limit(size, limits.FILE_BYTES, f"bytes in {source.name}", "Use a sample of it")
    if source.suffix.lower() in WORKBOOKS:
        return _read_workbook(source, notes)
    if source.suffix.lower() in PARQUET:
        return _read_parquet(source)
    if source.suffix.lower() in (".json", ".jsonl", ".zip", ".gz", ".npy", ".npz", ".pkl", ".pt"):
        raise InputError(
            f"Cannot read {source.suffix} files. Give a CSV, TSV, xlsx or Parquet file, "
            "or a folder of images."
        )
    return read_delimited(source, encoding, notes)


def as_column(values: Any) -> pa.ChunkedArray:
    """A Series or an array in Arrow's types; mixed objects become text."""
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        column = None
    if column is None or "extension<" in str(column.type):  # such as periods and intervals
        column = pa.array([_as_text(value) for value in values], pa.string())
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _from_frame(frame: Any) -> Table:
    _check_shape(*frame.shape)
    columns = [as_column(series) for _, series in frame.items()]
    header = [tidy(str(name)) for name in frame.columns]
    return Table("DataFrame", columns, np.arange(1, len(frame) + 1), header)


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            _check_shape(file.metadata.num_rows, file.metadata.num_columns)
            index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path.name} is damaged or no Parquet file. Save it again.") from error
    # pandas stores its index last, where the target is looked for.
    order = sorted(range(table.num_columns), key=lambda i: table.column_names[i] not in index)
    table = table.select(order)
    header = [tidy(name) for name in table.column_names]
    return Table(path.name, table.columns, np.arange(1, len(table) + 1), header)


def _read_workbook(path: Path, notes: list[str]) -> Table:
    import python_calamine as calamine

    try:
        _check_unzipped_size(path)
        book = calamine.CalamineWorkbook.from_path(path)
        sheets = [
            book.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
            and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        ]
    except (calamine.CalamineError, zipfile.BadZipFile, OSError) as error:
        raise InputError(
            f"{path.name} is damaged, locked or no workbook. Save it again as xlsx or CSV."
        ) from error
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width, default=None)
    if sheet is None or sheet.start is None:
        raise InputError(f"{path.name} is empty. Give a table with a row for each example.")
    if len(sheets) > 1:
        notes.append(f"Read the sheet {quoted(sheet.name)}, the largest of {len(sheets)}")
    _check_shape(sheet.height, sheet.width)
    grid = sheet.to_python()
    columns = [pa.chunked_array([list(map(_as_text, cells))]) for cells in zip(*grid, strict=True)]
    return Table(path.name, columns, np.arange(len(grid)) + sheet.start[0] + 1)


def _check_unzipped_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        limits.check_limit(size, limits.WORKBOOK_BYTES, "unzipped bytes", "Save it as CSV")


def _check_shape(rows: int, columns: int) -> None:
    limits.check_columns(columns)
    limits.check_limit(rows * columns, limits.ARRAY_BYTES // 4, "cells", "Use a sample of the rows")


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        if value.is_integer():
            return str(int(value))
        # A fourth decimal keeps 1.234 from being taken for a thousand.
        return f"{value:.4f}" if round(value, 3) == value else str(value)
    if isinstance(value, datetime.timedelta):
        return _as_text(value.total_seconds())
    return "" if value is None else str(value)
