"""A table gives the same data however it was saved, or a message that names the cause."""

import csv
import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from hyperstrip.data import limits
from hyperstrip.data.sources import load_data
from hyperstrip.data.summary import describe, fingerprint
from hyperstrip.errors import InputError


def respell(rows, column, change):
    body = [[*r[:column], r[column] and change(r[column]), *r[column + 1 :]] for r in rows[1:]]
    return [rows[0], *body]


def dated(style):
    return lambda rows: respell(rows, 0, lambda d: f"{datetime.date.fromisoformat(d):{style}}")


def grouped(rows, marks=",."):
    table = str.maketrans(",.", marks)
    for column, style in ((2, ",.2f"), (3, ".2f"), (4, ",.0f")):
        rows = respell(rows, column, lambda v, s=style: f"{float(v):{s}}".translate(table))
    return rows


CHANGES = {
    "title": lambda rows: [["Sales, 2024"], [], *rows],
    "long preamble": lambda rows: [*[[f"key {i}", i] for i in range(40)], *rows],
    "group names": lambda rows: [["when", "", "money", "", "", ""], *rows],
    "units row": lambda rows: [rows[0], ["", "", "EUR", "%", "pcs", ""], *rows[1:]],
    "empty rows": lambda rows: [[], *rows[:9], [], ["  "], [""] * 6, *rows[9:], []],
    "repeated header": lambda rows: [*rows[:30], rows[0], *rows[30:]],
    "totals": lambda rows: [*rows, ["Total", "", "5", "6", "7", "60"], ["Source: till"]],
    "subtotals": lambda rows: [
        *(*rows[:20], ["Subtotal", "", "9e5", "6", "7", "19"]),
        *(*rows[20:40], ["", f"{rows[39][1]} Total", "9e5", "6", "7", "20"]),
        *rows[40:],
    ],
    "no header": lambda rows: rows[1:],
    "title and no header": lambda rows: [["Sales"], *rows[1:]],
    "empty edges": lambda rows: [["", *row, ""] for row in rows],
    "pandas index": lambda rows: [["", *rows[0]], *([i * i, *r] for i, r in enumerate(rows[1:]))],
    "R row names": lambda rows: [rows[0], *([i + 1, *r] for i, r in enumerate(rows[1:]))],
    "label case": lambda rows: rows[:20] + respell(rows, 5, lambda v: f" {v.upper()}\xa0")[20:],
    "label stop": lambda rows: rows[:20] + respell(rows, 5, lambda v: f"{v}.\0")[20:],
    "thousands commas": grouped,
    "thousands points": lambda rows: grouped(rows, ".,"),
    "thousands spaces": lambda rows: grouped(rows, "\xa0,"),
    "currency": lambda rows: respell(rows, 2, lambda v: f"${v}".replace("$-", "-$")),
    "some currency": lambda rows: rows[:20] + respell(rows, 4, lambda v: f"€{v}")[20:],
    "headerless IDs": lambda rows: [[1000 + i * i, *r] for i, r in enumerate(rows[1:])],
    "brackets": lambda rows: respell(rows, 2, lambda v: f"({v[1:]})" if "-" in v else v),
    "minus sign": lambda rows: respell(rows, 2, lambda v: v.replace("-", "−")),
    "percent": lambda rows: respell(rows, 3, lambda v: f"{float(v):.0%}"),
    "unit": lambda rows: respell(rows, 4, lambda v: f"{v} kg"),
    "missing as a dash": lambda rows: [[cell or "-" for cell in row] for row in rows],
    "missing as an error": lambda rows: [[cell or "#DIV/0!" for cell in row] for row in rows],
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%y"),
    "dotted dates": dated("%d.%m.%Y"),
    "month names": dated("%b %d, %Y"),
}


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_respelled_table_is_the_same_data(sales, write, change, delimiter):
    clean = load_data(write(sales))
    changed = load_data(write(CHANGES[change](sales), delimiter=delimiter))
    assert fingerprint(changed) == fingerprint(clean)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings_keep_their_accents(sales, write, encoding):
    data = load_data(write(grouped(sales, ".,"), encoding=encoding, delimiter=";"))
    assert data.classes == ("Café", "Tea shop", "Bar")
    assert data.features[0] == "date"
    assert fingerprint(data) == fingerprint(load_data(write(sales)))


def test_quoting_and_line_ends(sales, write):
    clean = fingerprint(load_data(write(sales)))
    spaced = "\n".join(", ".join(f'"{cell}"' for cell in row) for row in sales)
    assert fingerprint(load_data(write(spaced))) == clean
    assert fingerprint(load_data(write(sales, lineterminator="\r"))) == clean
    assert fingerprint(load_data(write(sales, quotechar="'", quoting=csv.QUOTE_ALL))) == clean


def test_workbook_parquet_and_frame_equal_the_csv(sales, write, tmp_path):
    frame = pd.read_csv(write(sales), parse_dates=["date"])
    frame.set_axis(frame.index[::-1] ** 2).to_parquet(tmp_path / "table.parquet")
    with pd.ExcelWriter(tmp_path / "table.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"read me": ["hello"]}).to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="sales", index=False, startrow=3, startcol=2)
    others = [frame.astype({"city": "category"}), frame.astype(object), frame.convert_dtypes()]
    for source in (frame, *others, tmp_path / "table.parquet", tmp_path / "table.XLSX"):
        assert fingerprint(load_data(source)) == fingerprint(load_data(write(sales)))
    assert "'sales'" in load_data(tmp_path / "table.XLSX", header_row=4).notes[0]


def test_a_sheets_numbers_ignore_the_mark_in_its_text(tmp_path):
    book = openpyxl.Workbook()
    for row in [["a", "b", "y"], *([f"{i},5", 1.125 + i, i % 2] for i in range(8))]:
        book.active.append(row)
    book.save(tmp_path / "mixed.xlsx")
    assert load_data(tmp_path / "mixed.xlsx").x[1].tolist() == [1.5, 2.125]


def test_every_row_left_out_is_reported_by_its_number(sales, write):
    sales[5][5] = "NA"
    lines = "\n".join(describe(load_data(write([["Sales"], [], *sales, ["Total"] + [""] * 5]))))
    assert "59 rows" in lines
    assert "1 row above the data: row 1" in lines
    assert "1 row with no target: row 8" in lines
    assert "total: row 64" in lines


def test_an_unnamed_row_of_sums_is_left_out(write):
    rows = np.random.default_rng(0).uniform(1, 9, (20, 3)).round(2)
    data = load_data(write([*rows, rows.sum(0).round(2)]))
    assert data.y.tolist() == rows[:, 2].tolist()
    assert "Left out 1 row of totals: row 21" in data.notes


@pytest.mark.parametrize(
    "header", [["0", "1", "2", "3"], ["400", "410.5", "420", "kind"], ["a", "2019", "2020", "y"]]
)
def test_numbers_can_be_names(write, header):
    rows = [[i % 7 + 0.5, i % 5, i % 3, "ab"[i % 2]] for i in range(30)]
    data = load_data(write([header, *rows]))
    assert (data.features, len(data.y)) == (tuple(header[:3]), 30)


def test_a_table_of_text_with_and_without_a_header(write):
    rows = [["abc"[i % 3], "vwxyz"[i % 5], "pq"[i % 2]] for i in range(30)]
    assert len(load_data(write(rows)).y) == 30
    assert load_data(write([["one", "two", "kind"], *rows])).target == "kind"
    assert load_data(write(rows), header_row=3).target == "p"
    assert len(load_data(write([["one", "two", "kind"], *rows]), header_row=0).y) == 31


def test_an_ambiguous_mark_is_refused_until_it_is_given(write):
    path = write("a;y\n1.234;p\n987;q\n2.500;p\n12;q\n7;p\n")
    with pytest.raises(InputError, match=r"'1\.234' in 'a'.*decimal="):
        load_data(path)
    assert load_data(path, decimal=",").x[0, 0] == 1234
    assert load_data(path, decimal=".").x[0, 0] == np.float32(1.234)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        (" \n\n", {}, "is empty"),
        ("a,b,y\n", {}, "no rows"),
        ("y\n1\n2\n", {}, "no columns"),
        ("a,y\n1,p\n5,p\n3,P\n", {}, "only one class"),
        ("a,y\n1.5,p\n2.5,q\n", {}, "too few distinct rows"),
        ("a,y\n" + "1,5,p\n2,5,q\n" * 9, {}, "2 names for 3 columns"),
        ("a,label\n1,p\n5,q\n", {"target": "lable"}, "no column 'lable'.*'label'"),
        ("1,p\n5,q\n7,p\n4,p\n", {"target": 0}, "position from 1 to 2"),
        ("a,a,y\n1,2,p\n5,1,q\n", {"target": "a"}, "2 columns 'a'"),
        ("a,b,y\n1,2,p\n5,1,q\n", {"target": "y", "drop": "y"}, "is the target"),
        ("a,y\n1,p\n5,q\n", {"task": "regression"}, "needs numbers"),
        ("a,y\n1,p\n5,q\n", {"task": "ranking"}, "Unknown task"),
        ("a,y\n1,p\n5,q\n", {"header_row": 9}, "Row 9"),
        ("a,y\n1,p\n5,q\n", {"decimal": ";"}, "no decimal mark"),
        ("a,y\n1,é\n5,q\n", {"encoding": "ascii"}, "encoding="),
        ("a,y\n1,p\n5,q\n", {"image_size": 32}, "does not apply"),
        ("a,y\n7,p\n7,q\n7,p\n", {}, "no usable feature"),
        ("a,y\n01/02/2024,p\n03/04/2024,q\n", {}, "day or the month first"),
        ("a,b,y\n1,2,p\n3,4,q\n5,6,7,p\n8,9,q\n", {}, "Row 4 .* 4 cells"),
        ("a,b,y\n1,2,p\n3,4,q\n8,9,q\n5,6", {}, "Row 5 .*cut off"),
        ("a,y\n" + "1,p\n2,q\n" * 200 + '3,"p\n4,q\n5,p\n', {}, "row 402 .*never closed"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gets_one_line(write, text, options, message):
    with pytest.raises(InputError, match=message) as caught:
        load_data(write(text), **options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["x.csv", "x.xlsx", "x.parquet", "x.json", "x.tgz"])
def test_a_damaged_file_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(InputError, match=name[1:]):
        load_data(tmp_path / name)


@pytest.mark.parametrize("limit", ["FILE_BYTES", "ARRAY_BYTES", "COLUMNS", "CLASSES"])
def test_limits(sales, write, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="the limit is 2"):
        load_data(write(sales))


def test_subtotal_may_be_a_category(sales, write):
    rows = respell(sales, 1, lambda city: "Subtotal" if city == "Zürich" else "Total")
    assert len(load_data(write(rows)).y) == len(sales) - 1


@pytest.mark.parametrize("ending", ["csv.gz", "csv.bz2", "csv.xz", "zip"])
def test_a_compressed_table_is_the_same_data(sales, write, tmp_path, ending, monkeypatch):
    path = tmp_path / f"packed.{ending}"
    pd.DataFrame(sales).to_csv(path, header=False, index=False)
    assert fingerprint(load_data(path)) == fingerprint(load_data(write(sales)))
    monkeypatch.setattr(limits, "FILE_BYTES", path.stat().st_size)
    with pytest.raises(InputError, match="the limit is"):
        load_data(path)
    monkeypatch.undo()
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged"):
        load_data(path)


def test_polars_and_arrow_frames_equal_the_csv(sales, write):
    import polars as pl

    frame, clean = pl.read_csv(write(sales), try_parse_dates=True), load_data(write(sales))
    categories = frame.with_columns(pl.col(pl.String).cast(pl.Categorical))
    for source in (frame, frame.to_arrow(), (frame.drop("label"), frame["label"]), categories):
        assert fingerprint(load_data(source)) == fingerprint(clean)


@pytest.mark.parametrize("style", ["padded", "quoted", "one word"])
def test_columns_aligned_with_spaces(sales, write, style):
    rows = [[cell.replace(",", "") or "NA" for cell in row] for row in sales]
    cell = {
        "padded": "{:>16}".format,
        "quoted": lambda text: f'"{text}"',
        "one word": lambda text: text.replace(" ", "_"),
    }[style]
    text = "\n".join(" ".join(map(cell, row)) for row in rows)
    assert fingerprint(load_data(write(text, "t.txt"))) == fingerprint(load_data(write(sales)))


def test_blank_cells_between_spaces_are_refused(sales, write):
    with pytest.raises(InputError, match="aligned with spaces"):
        load_data(write("\n".join("".join(f"{c:>16}" for c in row[2:]) for row in sales)))


def test_arff(write):
    head = "% made up\n@relation r\n@attribute größe numeric\n@attribute c {rot,grün}\n"
    rows = [f"{i / 4 if i else '?'},{['rot', 'grün', '?'][i % 3]},{1 + i % 2}" for i in range(30)]
    data = load_data(write("\n".join([head, "@attribute y {1,2}", "@data", *rows]), "t.arff"))
    assert data.features == ("größe", "größe (missing)", "c=", "c=rot", "c=grün")
    assert (data.classes, data.x[1].tolist()) == (("1", "2"), [0.25, 0, 0, 0, 1])
