"""CSV and its kin, as a grid of text."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Set
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hyperstrip.data import limits
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.spellings import matches
from hyperstrip.errors import InputError
from hyperstrip.text import folded

DELIMITERS = [",", ";", "\t", "|"]
# One code page for each script: a few accents cannot tell those of one script apart.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
ENCODINGS += ["cp1252", "cp1251", "gb18030", "cp932", "cp949"]
SAMPLE_LINES = 200
SAMPLE_CHARACTERS = 100_000
SNIFFED_CHARACTERS = 1500
FEW_LINES = 10
BLOCK_BYTES = 1 << 22


def read_delimited(name: str, content: bytes, notes: list[str], known: Set[str]) -> Table:
    """`content` is UTF-8."""
    sample = _sample(content)
    named = _parts_known_names(content, known)
    if is_aligned := not named and _is_aligned(sample):
        content = _with_tabs(name, content, sample)
        sample = _sample(content)
    delimiter, quote = (named or "\t", '"') if named or is_aligned else _dialect(sample, name)
    if f"{delimiter} {quote}" in sample:  # Arrow sees a quote only at the very start of a cell
        content = content.replace(f"{delimiter} {quote}".encode(), f"{delimiter}{quote}".encode())
        sample = _sample(content)
    try:
        columns, ragged = parse_grid(content, sample, delimiter, quote)
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(f"{name} has a quote that is never closed. Close it.") from error
    rows = np.arange(1, len(columns[0]) + 1)
    mark = "." if delimiter == "," or is_aligned else None
    table = Table(name, columns, rows, ragged=ragged, usual_mark=mark, delimiter=delimiter)
    if quote.encode() in content:
        _check_quotes(table, content, quote, notes)
    return table


def as_utf8(name: str, content: bytes, encoding: str | None) -> bytes:
    import chardet

    given = encoding is not None
    if not given:
        guess = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)
        encoding = guess["encoding"]
    if encoding is None:
        raise InputError(
            f"{name} is not text. Give a CSV, TSV, xlsx or Parquet file, or its --encoding."
        )
    try:
        if given or encoding not in ("ascii", "utf-8"):  # chardet has checked those two
            content = content.decode(encoding).encode()
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{name} cannot be read as {encoding!r}. Give its --encoding, such as cp1252."
        ) from error
    return content.removeprefix(codecs.BOM_UTF8).replace(b"\0", b"")


def _parts_known_names(content: bytes, known: Set[str]) -> str | None:
    """The delimiter that brings out the most of those names. One row is too little to sniff."""
    lines = content[:SAMPLE_CHARACTERS].decode(errors="ignore").splitlines()[:SAMPLE_LINES]

    def found(delimiter: str) -> int:
        rows = ({folded(cell.strip(' "')) for cell in line.split(delimiter)} for line in lines)
        return max((len(known & row) for row in rows), default=0)

    counts = {delimiter: found(delimiter) for delimiter in ("\t", *DELIMITERS) if known}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def _is_aligned(sample: str) -> bool:
    """Whether spaces part the columns. A comma there stands in a number, or in few rows."""
    lines = re.sub(r'"[^"]*"|(?<!\S)[-+]?[\d.]+,\d+(?!\S)', "x", sample).splitlines()
    spaced = [line for line in lines if len(line.split()) > 1 and not re.search(r"[,;|\t]", line)]
    return 2 * len(spaced) > len(lines)


def _with_tabs(name: str, content: bytes, sample: str) -> bytes:
    """Cells end at any run of spaces or, if they hold spaces themselves, at runs of two or more."""
    lines = [line for line in sample.splitlines() if line.strip()]
    for gap in (r"[ \t]+", r"[ \t]{2,}"):
        widths = {len(re.split(gap, re.sub('"[^"]*"', "x", line.strip()))) for line in lines}
        if len(widths) == 1 and widths != {1}:
            cells = re.sub(rb"(?m)^ +| +(?=\r?$)", b"", content)
            return re.sub(gap.encode(), b"\t", cells)
    raise InputError(
        f"The columns of {name} are aligned with spaces, but its rows have different numbers of "
        "cells. Write NA in empty cells and put quotes around text with spaces, or save it as CSV."
    )


def _sample(content: bytes) -> str:
    """Lines from a little way in, below any titles."""
    lines: list[str] = []
    for line in islice(re.finditer(rb"[^\r\n]+", content), SAMPLE_LINES):
        if line.start() > SAMPLE_CHARACTERS and len(lines) > 3:
            break
        lines.append(line[0].decode())
    start = len(lines) // 2 if len(lines) > FEW_LINES else 0
    while start and "".join(lines[:start]).count('"') % 2:  # not from inside a quoted cell
        start -= 1
    return "\n".join(lines[start:])


def _check_quotes(table: Table, content: bytes, quote: str, notes: list[str]) -> None:
    """A stray quote swallows the rows that follow it."""
    last = table.ragged.get(table.rows[-1], [table.columns[-1][-1].as_py()])[-1]
    if re.search(r"[\r\n]\S", last) and not content[-100:].rstrip().endswith(quote.encode()):
        raise InputError(
            f"A quote in row {table.rows[-1]} of {table.source} is never closed. Close it."
        )
    if content.count(b"\n") > len(table.rows):
        broken = np.any([matches(column, r"\n") for column in table.columns], axis=0)
        if broken.any():
            notes.append(f"Quoted cells span several lines in {table.places(broken)}")


def _dialect(sample: str, name: str) -> tuple[str, str]:
    import clevercsv

    if not sample.strip():
        raise InputError(f"{name} is empty. Give a table with a row for each example.")
    dialect = clevercsv.Detector().detect(_opening(sample), delimiters=DELIMITERS)
    if dialect is None or dialect.delimiter not in DELIMITERS:
        raise InputError(
            f"Found no columns in {name}. Give features and a target, "
            "separated by commas, semicolons, tabs, bars or spaces."
        )
    return dialect.delimiter, "'" if dialect.quotechar == "'" else '"'


def _opening(sample: str) -> str:
    """A few whole rows, since the sniffer is slow."""
    for lines, end in enumerate(re.finditer("\n", sample), 1):
        opening = sample[: end.start()]
        if lines > 1 and len(opening) > SNIFFED_CHARACTERS and opening.count('"') % 2 == 0:
            return opening
    return sample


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
