"""CSV and its kin, as a grid of text."""

import csv
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hyperstrip.data import limits
from hyperstrip.data.table import Table
from hyperstrip.errors import InputError

DELIMITERS = [",", ";", "\t", "|"]
SAMPLE_LINES = 50
SAMPLE_CHARACTERS = 100_000


def read_delimited(path: Path, encoding: str | None) -> Table:
    text = _decode(path, encoding)
    sample = _first_lines(text)
    delimiter, quote = _dialect(sample, path)
    if f"{delimiter} {quote}" in sample:  # Arrow sees a quote only at the very start of a cell
        text = text.replace(f"{delimiter} {quote}", delimiter + quote)
        sample = _first_lines(text)
    content = text.encode()
    del text
    try:
        columns, ragged = _parse(content, sample, delimiter, quote)
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(f"{path.name} has a quote that is never closed. Close it.") from error
    rows = np.arange(1, len(columns[0]) + 1)
    mark = "." if delimiter == "," else None
    return Table(path.name, columns, rows, ragged=ragged, usual_mark=mark)


def _decode(path: Path, encoding: str | None) -> str:
    import charset_normalizer

    content = path.read_bytes()
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"{path.name} cannot be read as {encoding!r}. Give another --encoding, or none."
            ) from error
    match = charset_normalizer.from_bytes(content).best()
    if match is None:
        raise InputError(
            f"{path.name} is not text. Give a CSV, TSV, xlsx or Parquet file, or its --encoding."
        )
    return str(match)


def _first_lines(text: str) -> str:
    lines = []
    size = 0
    for line in islice(re.finditer(r"[^\r\n]+", text), SAMPLE_LINES):
        lines.append(line[0])
        size += len(line[0])
        if size > SAMPLE_CHARACTERS and len(lines) > 3:
            break
    return "\n".join(lines)


def _dialect(sample: str, path: Path) -> tuple[str, str]:
    import clevercsv

    if not sample.strip():
        raise InputError(f"{path.name} is empty. Give a table with a row for each example.")
    dialect = clevercsv.Detector().detect(sample, delimiters=DELIMITERS)
    if dialect is None or dialect.delimiter not in DELIMITERS:
        raise InputError(
            f"Found no columns in {path.name}. Give features and a target, "
            "separated by commas, semicolons, tabs or bars."
        )
    return dialect.delimiter, "'" if dialect.quotechar == "'" else '"'


def _parse(
    content: bytes, sample: str, delimiter: str, quote: str
) -> tuple[list[pa.ChunkedArray], dict[int, list[str]]]:
    """Every row, cut or padded to the usual width, and the whole of those that had another."""
    ragged: dict[int, str] = {}

    def cells(text: str) -> list[list[str]]:
        return list(csv.reader(text.splitlines(True), delimiter=delimiter, quotechar=quote))

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number] = row.text
        return "skip"

    widths = Counter(len(row) for row in cells(sample))
    width = max(widths, key=lambda width: (width > 1, widths[width], width))
    limits.check_limit(width, limits.COLUMNS, "columns", "Keep fewer")
    names = [str(column) for column in range(width)]
    grid = pyarrow.csv.read_csv(
        pa.py_buffer(content),
        # Arrow numbers its rows only when it reads with one thread.
        pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=1 << 24),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            quote_char=quote,
            newlines_in_values=quote.encode() in content,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(names, pa.string())
        ),
    )
    rows = {number: cells(text)[0] for number, text in ragged.items()}
    return _with_rows(grid, rows).columns if rows else grid.columns, rows


def _with_rows(grid: pa.Table, rows: dict[int, list[str]]) -> pa.Table:
    """Put rows back at their numbers."""
    fitted = [(row + [""] * grid.num_columns)[: grid.num_columns] for row in rows.values()]
    extra = pa.table([pa.array(column) for column in zip(*fitted, strict=True)], schema=grid.schema)
    is_extra = np.zeros(len(grid) + len(extra), bool)
    is_extra[np.array(list(rows)) - 1] = True
    order = np.where(is_extra, len(grid) + is_extra.cumsum(), (~is_extra).cumsum()) - 1
    return pa.concat_tables([grid, extra]).take(order)
