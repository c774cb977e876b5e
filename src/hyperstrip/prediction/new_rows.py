"""New rows, as people have them, as the inputs that a model was trained on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hyperstrip.data.arrays import ArrayEncoder, as_array
from hyperstrip.data.options import Options
from hyperstrip.data.tables.body import find_body
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.columns import ColumnReader
from hyperstrip.data.tables.encoder import TableEncoder
from hyperstrip.data.tables.formats import as_column, read_cells
from hyperstrip.data.tables.labels import Spelling
from hyperstrip.data.tables.targets import TargetEncoding
from hyperstrip.errors import InputError
from hyperstrip.text import folded

NUMBERS_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class NewRows:
    inputs: Iterator[np.ndarray]
    """float32, in pieces."""
    table: Table | None = None
    """What a file of predictions repeats: the rows' own cells, or the images' names."""
    truth: Table | None = None
    """The target's cells, if they are there."""


def read_rows(
    source: Any,
    encoder: TableEncoder | ArrayEncoder,
    target: TargetEncoding,
    options: Options,
    notes: list[str],
) -> NewRows:
    """Columns go by name where both tables have names, and otherwise by position."""
    if isinstance(encoder, TableEncoder):
        header, width, place = encoder.header, encoder.width, target.position
    else:
        header, width, place = None, len(encoder.shift) + 1, len(encoder.shift)
    source = _as_rows(source, width)
    is_matrix = isinstance(source, np.ndarray) and source.dtype.kind in "biuf"
    if isinstance(encoder, ArrayEncoder) and is_matrix and source.shape[1] == place:
        return NewRows(pieces(encoder.transform(source)))
    table = given = _open(source, {folded(n) for n in header or [target.name] if n}, options, notes)
    if header and given.header:
        places = {
            spelled: i
            for spell in (folded, str)
            for i, spelled in enumerate(map(spell, given.header))
        }
        found = places.get(target.name, places.get(folded(target.name)))
    elif len(given.columns) == width:
        found = place
    elif len(given.columns) == width - 1:
        found, absent = None, pa.chunked_array([pa.nulls(len(given.rows))])
        table = replace(
            given, columns=[*given.columns[:place], absent, *given.columns[place:]], header=None
        )
    else:
        raise InputError(
            f"{given.source} has {len(given.columns)} columns, and the model takes {width - 1} and "
            f"the target. Give them in the training order{', or with a header' if header else ''}."
        )
    if isinstance(encoder, TableEncoder):
        x = encoder.transform(table, options.decimal, notes)
    else:
        reader = ColumnReader(table, options.decimal)
        columns = [reader.read_as(index, "number", Spelling()) for index in range(place)]
        notes += [column.remark for column in columns if column.remark]
        x = encoder.transform(np.column_stack([column.values for column in columns]))
    if found is None:
        return NewRows(pieces(x), given)
    return NewRows(
        pieces(x), given, replace(given, columns=[given.columns[found]], header=[target.name])
    )


def as_table(name: str, columns: Sequence[Any], header: list[str] | None = None) -> Table:
    return Table(name, [*map(as_column, columns)], np.arange(1, len(columns[0]) + 1), header)


def pieces(x: np.ndarray) -> Iterator[np.ndarray]:
    step = max(NUMBERS_AT_ONCE // int(np.prod(x.shape[1:])), 16)
    return (x[start : start + step] for start in range(0, max(len(x), 1), step))


def _as_rows(source: Any, width: int) -> Any:
    """A path, a frame, or a two-dimensional array."""
    if isinstance(source, Path) or hasattr(source, "columns"):
        return source
    is_one = isinstance(source, Mapping) or hasattr(source, "to_frame")
    if is_one or (isinstance(source, Sequence) and source and isinstance(source[0], Mapping)):
        import pandas as pd

        if hasattr(source, "to_frame") and width == 2 and isinstance(source.name, str):
            return source.to_frame()
        if is_one and not any(np.ndim(value) for value in dict(source).values()):
            source = [dict(source)]
        return pd.DataFrame(source)
    x = np.array(source, object) if isinstance(source, list | tuple) else as_array(source)
    x = x.reshape((-1, 1) if width == 2 else (1, -1)) if x.ndim == 1 else x
    if x.ndim != 2 or not x.shape[1]:
        raise InputError(
            f"Cannot read rows of the shape {x.shape}. Give a path, a frame, a dict or a matrix."
        )
    return x


def _open(source: Any, known: set[str], options: Options, notes: list[str]) -> Table:
    if isinstance(source, np.ndarray):
        return as_table("The array", list(source.T))
    if isinstance(source, Path) and source.is_dir():
        raise InputError(
            f"{source} is a folder, and the model was trained on a table. Give a file."
        )
    table = read_cells(source, options.encoding, notes, known)
    if table.header is None:
        return find_body(table, options.header_row, notes, known)
    is_numbered = table.header == [str(number) for number in range(len(table.header))]
    return replace(table, header=None) if is_numbered and "0" not in known else table
