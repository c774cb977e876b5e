"""A table's cells from a file or a DataFrame."""

import datetime
import html
import io
import re
import zipfile
from collections.abc import Set
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hyperstrip.data import limits
from hyperstrip.data.archives import archive_files, reading_archive
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.delimited import as_utf8, read_delimited
from hyperstrip.errors import InputError, first_line
from hyperstrip.text import listed, quoted, tidy

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
NO_TABLE = re.compile(r"(?i)^(readme|licen[cs]e|index$)|\.(md|pdf|names|docx?|html?|png|jpe?g)$")


def read_cells(
    source: Any, encoding: str | None, notes: list[str], known: Set[str] = frozenset()
) -> Table:
    """Text files and sheets come with all their rows and no header yet.

    `known` holds the folded names that the header is expected to have.
    """
    if not isinstance(source, Path):
        return _from_frame(source)
    name, content = _unpacked(source)
    suffix = Path(name).suffix.lower()
    if suffix in WORKBOOKS:
        return _read_workbook(name, content, notes)
    if suffix in PARQUET:
        return _read_parquet(name, content)
    if suffix in (".json", ".jsonl", ".npy", ".npz", ".pkl", ".pt"):
        raise InputError(
            f"Cannot read {suffix} files. Give a CSV, TSV, xlsx, Parquet or ARFF file, "
            "or a folder of images."
        )
    text = as_utf8(name, content, encoding)
    return _read_arff(name, text) if suffix == ".arff" else read_delimited(name, text, notes, known)


def _unpacked(path: Path) -> tuple[str, bytes]:
    """The name and the bytes of the table, out of its zip or compression if it has one."""
    suffix, what = path.suffix.lower(), f"bytes in {path.name}"
    limits.check_limit(path.stat().st_size, limits.FILE_BYTES, what, "Use a sample of it")
    if suffix == ".zip":
        files = {file.name: content for file, content in archive_files(path)}
        tables = [name for name in files if not NO_TABLE.search(name)]
        if len(tables) != 1:
            found = listed(map(quoted, tables), most=8) or "no table"
            raise InputError(f"{path.name} holds {found}. Unpack it, and give one table.")
        return tables[0], files[tables[0]]
    if suffix not in COMPRESSIONS:
        return path.name, path.read_bytes()
    with reading_archive(path), import_module(COMPRESSIONS[suffix]).open(path) as file:
        content = file.read(limits.FILE_BYTES + 1)
    limits.check_limit(len(content), limits.FILE_BYTES, f"or more {what}", "Use a sample of it")
    return path.stem, content


def as_column(values: Any) -> pa.ChunkedArray:
    """A Series or an array in Arrow's types; mixed objects become text."""
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        column = None
    if column is None or "extension<" in str(column.type):  # such as periods and intervals
        column = pa.array([_as_text(value) for value in values], pa.string())
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _from_frame(frame: Any) -> Table:
    if not hasattr(frame, "items"):  # polars, Arrow and their kin
        return _from_arrow("DataFrame", pa.table(frame))
    _check_shape(*frame.shape)
    columns = [as_column(series) for _, series in frame.items()]
    header = [tidy(str(name)) for name in frame.columns]
    return Table("DataFrame", columns, np.arange(1, len(frame) + 1), header, labels="exact")


def _from_arrow(source: str, table: pa.Table) -> Table:
    _check_shape(*table.shape)
    header = [tidy(name) for name in table.column_names]
    plain = pa.dictionary(pa.int32(), pa.string())
    columns = [  # Arrow cannot decode the string views in polars' categories
        cells.cast(plain)
        if pa.types.is_dictionary(cells.type) and cells.type.value_type == pa.string_view()
        else cells
        for cells in table.columns
    ]
    return Table(source, columns, np.arange(1, len(table) + 1), header, labels="exact")


def _read_arff(name: str, text: bytes) -> Table:
    import pandas as pd
    from scipy.io import arff

    try:  # SciPy holds labels as ASCII, so other letters pass through it as character references
        rows, _ = arff.loadarff(
            io.StringIO(text.decode().encode("ascii", "xmlcharrefreplace").decode())
        )
    except Exception as error:  # its parser raises many kinds
        raise InputError(f"Cannot read {name}: {first_line(error)}. Save it as CSV.") from error
    frame = pd.DataFrame(rows).rename(columns=html.unescape)
    for column in frame.select_dtypes(object):
        labels = frame[column].astype("category").cat.rename_categories(_arff_label)
        frame[column] = labels.mask(labels == "?")
    return replace(_from_frame(frame), source=name)


def _arff_label(stored: bytes) -> str:
    return html.unescape(stored.decode())


def _read_parquet(name: str, content: bytes) -> Table:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(pa.BufferReader(content)) as file:
            _check_shape(file.metadata.num_rows, file.metadata.num_columns)
            index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is damaged or no Parquet file. Save it again.") from error
    # pandas stores its index last, where the target is looked for.
    order = sorted(range(table.num_columns), key=lambda i: table.column_names[i] not in index)
    return _from_arrow(name, table.select(order))


def _read_workbook(name: str, content: bytes, notes: list[str]) -> Table:
    import python_calamine as calamine

    try:
        _check_unzipped_size(io.BytesIO(content))
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [
            book.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
            and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        ]
    except (calamine.CalamineError, zipfile.BadZipFile, OSError) as error:
        raise InputError(
            f"{name} is damaged, locked or no workbook. Save it again as xlsx or CSV."
        ) from error
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width, default=None)
    if sheet is None or sheet.start is None:
        raise InputError(f"{name} is empty. Give a table with a row for each example.")
    if len(sheets) > 1:
        notes.append(f"Read the sheet {quoted(sheet.name)}, the largest of {len(sheets)}")
    _check_shape(sheet.height, sheet.width)
    grid = sheet.to_python()
    columns = [pa.chunked_array([list(map(_as_text, cells))]) for cells in zip(*grid, strict=True)]
    return Table(name, columns, np.arange(len(grid)) + sheet.start[0] + 1, delimiter=",")


def _check_unzipped_size(file: io.BytesIO) -> None:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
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
    return "" if value is None else str(value).encode(errors="replace").decode()
