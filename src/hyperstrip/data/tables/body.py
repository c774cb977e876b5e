"""The rows of a text file or a sheet that are examples, under their columns' names."""

import re
from collections.abc import Set
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.header import Head
from hyperstrip.data.tables.spellings import to_numpy
from hyperstrip.errors import InputError
from hyperstrip.text import counted, folded, quoted, tidy

HEAD_ROWS = 200
HEAD_COLUMNS = 50  # at each end
FOOT_ROWS = 10
SUMMARY = re.compile(
    r"(?i)((grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal|average|mean|итого|合计|合計):?"
)
REMARK = re.compile(r"^[#*©]|: |\S+ \S+ \S+")
LABEL_COLUMNS = 3


def find_body(
    grid: Table, header_row: int | None, notes: list[str], known: Set[str] = frozenset()
) -> Table:
    """`header_row` counts from 1; 0 says that there is none, and None asks to find it.

    New rows for a model come with the folded names that are `known` of their header.
    """
    filled = _rows_with_cells(grid)
    if not filled.any():
        raise InputError(f"{grid.source} is empty. Give a table with a row for each example.")
    if known and header_row is None:
        first = np.flatnonzero(filled)[:HEAD_ROWS]
        found = [len(known & set(map(folded, row))) for row in _cells(grid, first)]
        header_row = int(grid.rows[first[np.argmax(found)]]) if any(found) else None
    header, start = _locate(grid, np.flatnonzero(filled), header_row)
    names = None if header is None else _names(grid, header)
    notes += _header_notes(grid, header)
    position = np.arange(len(filled))
    body = filled & (position >= start)
    left_out = {
        "above the data": filled & (position < start) & (position != header),
        "with a remark or a total": body
        & (_remarks(grid) | _footer(grid, body, bool(known)) | subtotals(grid)),
        "repeating the header": body & _copies_of(grid, header),
    }
    for reason, rows in left_out.items():
        if rows.any():
            notes.append(f"Left out {counted(rows.sum(), 'row')} {reason}: {grid.places(rows)}")
            body &= ~rows
    if not body.any():
        raise InputError(f"{grid.source} has no rows below its header. Give a table with data.")
    table = replace(grid.keep(body), header=names)
    if names or not known:  # without names, new rows go by position
        table = _without_empty_edges(table)
    _check_widths(table, len(grid.columns))
    return table


def _rows_with_cells(grid: Table) -> np.ndarray:
    blank = np.ones(len(grid.rows), bool)
    for column in grid.columns:
        if not blank.any():
            break
        cells = column if blank.all() else column.filter(blank)
        blank[blank] = to_numpy(pc.equal(pc.utf8_trim(cells, " \t\xa0\0\x1a"), ""))
    return ~blank


def _cells(grid: Table, rows: np.ndarray) -> list[list[str]]:
    """A few rows' cells, of the outer columns alone if there are very many."""
    columns = grid.columns
    if len(columns) > 2 * HEAD_COLUMNS:
        columns = columns[:HEAD_COLUMNS] + columns[-HEAD_COLUMNS:]
    span, picks = slice(rows[0], rows[-1] + 1), rows - rows[0]
    taken = [column[span].take(picks).to_pylist() for column in columns]
    return [[cell.strip() for cell in row] for row in zip(*taken, strict=True)]


def _locate(grid: Table, filled: np.ndarray, header_row: int | None) -> tuple[int | None, int]:
    """The positions of the header and of the first example."""
    if header_row == 0:
        return None, 0
    if header_row is not None:
        if header_row not in grid.rows[filled]:
            raise InputError(
                f"Row {header_row} of {grid.source} is empty or absent. "
                "Give --header-row the row of the column names, from 1, or 0 for none."
            )
        filled = filled[grid.rows[filled] >= header_row]
    head = Head(_cells(grid, filled[:HEAD_ROWS]))
    header = head.header() if header_row is None else 0
    start = np.append(filled, len(grid.rows))[head.first_example(header)]
    return None if header is None else int(filled[header]), int(start)


def _names(grid: Table, header: int) -> list[str]:
    names = [tidy(column[header].as_py()) for column in grid.columns]
    count = len(grid.ragged.get(grid.rows[header], names))
    if count >= len(names) or all(map(_is_blank, grid.columns[count:])):
        return names
    first = grid.columns[0][header + 1 :]
    if count == len(names) - 1 and pc.count_distinct(first).as_py() >= 0.9 * len(first):
        return ["", *names[:-1]]  # R gives its column of row names no name
    raise InputError(
        f"Row {grid.rows[header]} of {grid.source} has {count} names for {len(names)} columns. "
        "Name every column, or quote the cells that hold the separator, as decimal commas do."
    )


def _is_blank(cells: pa.ChunkedArray) -> bool:
    if cells[0].as_py().strip():
        return False
    return not pc.any(pc.not_equal(pc.utf8_trim_whitespace(cells), "")).as_py()


def _header_notes(grid: Table, header: int | None) -> list[str]:
    if header is None:
        return ["No header row: columns go by their position, from 1"]
    names = _cells(grid, np.array([header]))[0]
    if header > 0 or any(name[:1].isdigit() for name in names):
        return [f"Row {grid.rows[header]} is the header; --header-row changes that"]
    return []


def _remarks(grid: Table) -> np.ndarray:
    return np.isin(grid.rows, [row for row, cells in grid.ragged.items() if len(cells) == 1])


def _footer(grid: Table, body: np.ndarray, are_new: bool) -> np.ndarray:
    """The last rows, as far as they hold a lone cell or start with a word such as Total.

    In new rows a lone cell may be all that is known of a case, so it has to read like a remark.
    """
    footer = np.zeros_like(body)
    last = np.flatnonzero(body)[-FOOT_ROWS:]
    if not len(last):
        return footer
    for row, cells in zip(last[::-1], _cells(grid, last)[::-1], strict=True):
        filled = [cell for cell in cells if cell]
        is_summary = filled and SUMMARY.fullmatch(filled[0]) and _occurs_once(grid, row, filled[0])
        is_lone = len(filled) == 1 and len(cells) > 2
        if not (is_summary or (is_lone and (not are_new or REMARK.search(filled[0])))):
            break
        footer[row] = True
    return footer


def _occurs_once(grid: Table, row: int, text: str) -> bool:
    column = next(column for column in grid.columns if column[row].as_py().strip() == text)
    return pc.sum(pc.equal(column, column[row])).as_py() == 1


def _copies_of(grid: Table, header: int | None) -> np.ndarray:
    """Files that were joined end to end hold their header several times."""
    copies = np.full(len(grid.rows), header is not None)
    for column in grid.columns:
        if copies.sum() > 1:
            copies &= to_numpy(pc.equal(column, column[header]))
    return copies


def _without_empty_edges(table: Table) -> Table:
    used = [
        i
        for i, column in enumerate(table.columns)
        if (table.header and table.header[i]) or not _is_blank(column)
    ]
    span = slice(used[0], used[-1] + 1)
    return replace(table, columns=table.columns[span], header=table.header and table.header[span])


def _check_widths(table: Table, width: int) -> None:
    """In a row with too many or too few cells, nothing tells which column each belongs to."""
    for row in table.rows[np.isin(table.rows, list(table.ragged))]:
        cells = table.ragged[row]
        if any(cell.strip() for cell in cells[width:]):
            fix = "Put quotes around cells that hold the separator"
        elif len(cells) < len(table.columns):
            fix = "Add separators for its empty cells, or export the file again if it is cut off"
        else:
            continue
        raise InputError(
            f"Row {row} of {table.source}, starting {quoted(cells[0])}, has {len(cells)} cells "
            f"where others have {width}. {fix}."
        )


def subtotals(grid: Table) -> np.ndarray:
    """Rows labelled Subtotal, or as a spreadsheet does it: East Total below a row of East.

    Such words can be categories too, so they count only if every one of their rows has a gap.
    """
    found = np.zeros(len(grid.rows), bool)
    for column in grid.columns[:LABEL_COLUMNS]:
        rows = np.flatnonzero(to_numpy(pc.match_substring_regex(column, "(?i)total")))
        if len(rows):
            rows = rows[_name_a_subtotal(column, rows)]
            gaps = [to_numpy(pc.equal(other.take(rows), "")) for other in grid.columns]
            found[rows] |= np.any(gaps, axis=0).all()
    return found


def _name_a_subtotal(column: pa.ChunkedArray, rows: np.ndarray) -> np.ndarray:
    cells, above = (
        pc.utf8_lower(pc.utf8_trim_whitespace(column.take(picks)))
        for picks in (rows, np.maximum(rows - 1, 0))
    )
    group = pc.replace_substring_regex(cells, "^(sub)?total | (sub)?total$", "")
    closes_group = pc.and_(pc.equal(group, above), pc.not_equal(group, cells))
    return to_numpy(pc.or_(closes_group, pc.match_substring_regex(cells, "^sub[- ]?total:?$")))
