"""Subtotals between a table's rows, whose large numbers would swamp the others."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hyperstrip.data.spellings import to_numpy
from hyperstrip.data.table import Table

LABEL_COLUMNS = 3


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
