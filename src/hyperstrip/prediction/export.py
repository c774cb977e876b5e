"""A file of predictions: the user's rows as they came, and the new columns."""

from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hyperstrip.analysis.design import SCALES
from hyperstrip.data.options import Options
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.columns import in_threads
from hyperstrip.data.tables.spellings import as_strings, matches
from hyperstrip.data.tables.targets import TargetEncoding
from hyperstrip.errors import InputError
from hyperstrip.files import replacing
from hyperstrip.prediction.model import Model
from hyperstrip.text import counted, quoted

PREDICTION, DECIMALS, ROWS_AT_ONCE = "prediction", 6, 2**16
_FORMULA = r"^\s*[=+\-@]"
_NUMBER = r"^\s*[-+]?\p{Sc}?[\d.,' ]*([eE][-+]?\d+)? ?[%\p{Sc}]?$"


def check_destination(out: Path, source: Path) -> None:
    """Only a new file, or one of earlier predictions, may be written."""
    if out.suffix.lower() not in (".csv", ".tsv", ".parquet"):
        raise InputError(f"Cannot write {out.name}. Give --out a .csv, .tsv or .parquet file.")
    if out.exists() and source.exists() and out.samefile(source):
        raise InputError(f"{out} is the input. Give --out another file.")
    if out.exists() and not (out.is_file() and _holds_predictions(out)):
        raise InputError(f"{out} holds something other than predictions. Give --out another file.")


def predict_to_file(model: Model, source: Path, out: Path, options: Options) -> list[str]:
    """Returns what to tell the user: what was left out, the score, and where the file is."""
    notes: list[str] = []
    rows = model.read(source, options, notes)
    outputs, target = model.outputs(rows), model.blueprint.target
    assert rows.table is not None
    _write(out, rows.table, outputs, target)
    done = f"Predicted {quoted(target.name)} for {counted(len(outputs), 'row')}"
    notes.append(f"{done} with {model.activation} at width {model.width}: {out}")
    score, known = model.judge(outputs, rows.truth, options.decimal)
    if known:
        scale = SCALES[model.blueprint.metric]
        notes.append(
            f"On the {counted(known, 'row')} with a target: {scale.label} {scale.score(score)}"
        )
    return notes


def _write(out: Path, rows: Table, outputs: np.ndarray, target: TargetEncoding) -> None:
    is_typed = out.suffix.lower() == ".parquet"
    names = list(rows.header or map(rows.name, range(len(rows.columns))))
    added = _predictions(outputs, target, is_typed)
    for name in added:
        choices = (name + (f"_{n}" if n > 1 else "") for n in count(1))
        names.append(next(choice for choice in choices if choice not in names))
    with replacing(out) as file:
        if is_typed:
            from pyarrow import parquet

            parquet.write_table(pa.table([*rows.columns, *added.values()], names), file)
            return
        delimiter = (
            "\t" if out.suffix.lower() == ".tsv" else (rows.delimiter or ",").replace("\t", ",")
        )
        numbers = [_with_mark(column, rows, delimiter) for column in added.values()]
        table = pa.table([*rows.columns, *numbers], _inert(pa.array(names)).to_pylist())

        def lines(start: int) -> pa.Buffer:
            return _as_csv(table.slice(start, ROWS_AT_ONCE), delimiter, is_first=not start)

        file.writelines(in_threads(lines, range(0, len(table) or 1, ROWS_AT_ONCE), rows))


def _predictions(
    outputs: np.ndarray, target: TargetEncoding, is_typed: bool
) -> dict[str, pa.Array]:
    if not target.labels:  # as many digits as the network's float32 can tell apart
        size = np.ptp(outputs) or abs(outputs[0, 0]) if len(outputs) else 1
        digits = DECIMALS - int(np.log10(size if 0 < size < np.inf else 1))
        return {PREDICTION: pa.array(outputs[:, 0].round(digits))}
    labels = pa.array(target.values.tolist() if is_typed else target.labels)
    shares = zip(target.labels, outputs.T.round(DECIMALS), strict=True)
    return {PREDICTION: labels.take(outputs.argmax(1))} | {
        f"probability_{label}": pa.array(p) for label, p in shares
    }


def _as_csv(table: pa.Table, delimiter: str, is_first: bool) -> pa.Buffer:
    """Arrow quotes all text or none, so quotes come only where some cell needs them."""
    table = pa.table([*map(_inert, table.columns)], table.column_names)

    def written(quoting: str) -> pa.Buffer:
        options = pyarrow.csv.WriteOptions(
            include_header=is_first, delimiter=delimiter, quoting_style=quoting
        )
        pyarrow.csv.write_csv(table, sink := pa.BufferOutputStream(), options)
        return sink.getvalue()

    try:
        return written("none")
    except pa.ArrowInvalid:
        return written("needed")


def _with_mark(column: pa.Array, rows: Table, delimiter: str) -> pa.Array:
    """Numbers get a decimal comma where the user's have one."""
    if delimiter == "," or not (rows.delimiter and pa.types.is_floating(column.type)):
        return column
    if not any(matches(cells[:1000], r"^-?[\d.]+,(\d\d?|\d{4,})$").any() for cells in rows.columns):
        return column
    return pc.replace_substring(column.cast(pa.string()), ".", ",")


def _inert(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads."""
    if pa.types.is_primitive(cells.type):
        return cells
    cells = as_strings(cells)
    starts = pc.binary_slice(cells.cast(pa.binary()), 0, 1)  # far faster than a pattern
    some = cells.filter(pc.is_in(starts, pa.array([bytes([byte]) for byte in b"=+-@ \t\r\n"])))
    if matches(some, _NUMBER).all():
        return cells
    risky = matches(cells, _FORMULA) & ~matches(cells, _NUMBER)
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)


def _holds_predictions(path: Path) -> bool:
    if path.suffix.lower() == ".parquet":
        from pyarrow import parquet

        try:
            return PREDICTION in parquet.read_schema(path).names
        except pa.ArrowException:
            return False
    with path.open("rb") as file:
        line = file.readline(2**24)
    return not line or f'"{PREDICTION}"'.encode() in line
