"""UTF-8 text of a known dialect as columns of text, with every row kept at its number."""

import csv
import io
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hyperstrip.data import limits

BLOCK_BYTES = 1 << 22


def parse_grid(
    content: bytes, sample: str, delimiter: str, quote: str
) -> tuple[list[pa.ChunkedArray], dict[int, list[str]]]:
    """Every row, cut or padded to the usual width, and the whole of those that had another."""
    ragged: dict[int, str] = {}

    def cells(text: str) -> list[list[str]]:
        return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, quotechar=quote))

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number] = row.text
        return "skip"

    widths = Counter(len(row) for row in cells(sample))
    width = max(widths, key=lambda width: (width > 1, widths[width], width))
    limits.check_columns(width)
    try:
        return _read(content, width, delimiter, quote).columns, {}
    except pa.ArrowInvalid:
        grid = _read(content, width, delimiter, quote, set_aside)
    rows = {number: cells(text)[0] for number, text in ragged.items()}
    return _with_rows(grid, rows).columns, rows


def _read(
    content: bytes, width: int, delimiter: str, quote: str, on_ragged: Callable | None = None
) -> pa.Table:
    names = [str(column) for column in range(width)]
    return pyarrow.csv.read_csv(
        pa.py_buffer(content),
        pyarrow.csv.ReadOptions(
            use_threads=on_ragged is None,  # only one thread can number the rows
            column_names=names,
            block_size=max(BLOCK_BYTES, 4096 * width),
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            quote_char=quote,
            newlines_in_values=quote.encode() in content,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(names, pa.string())
        ),
    )


def _with_rows(grid: pa.Table, rows: dict[int, list[str]]) -> pa.Table:
    """Put rows back at their numbers."""
    if not rows:
        return grid
    fitted = [(row + [""] * grid.num_columns)[: grid.num_columns] for row in rows.values()]
    extra = pa.table([pa.array(column) for column in zip(*fitted, strict=True)], schema=grid.schema)
    is_extra = np.zeros(len(grid) + len(extra), bool)
    is_extra[np.array(list(rows)) - 1] = True
    order = np.where(is_extra, len(grid) + is_extra.cumsum(), (~is_extra).cumsum()) - 1
    return pa.concat_tables([grid, extra]).take(order)
