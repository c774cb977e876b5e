"""New rows as people have them, in Python and at the command line."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hyperstrip as hs
from hyperstrip.cli import main

FORMS = {
    "other order, extra column, no target": lambda f: (
        f.iloc[:, -2::-1].assign(note="x").to_csv(index=False)
    ),
    "European": lambda f: f.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "tabs, upper case": lambda f: f.to_csv(index=False, sep="\t", date_format="%d %b %Y").upper(),
    "title, gaps, remark": lambda f: (
        f"New customers\n\n{f.to_csv(index=False)},,,,\n\nSource: sales,,,,\n"
    ),
    "units": lambda f: f.to_csv(index=False).replace("\n", "\n,$,,-,\n", 1),
    "no header": lambda f: f.to_csv(index=False, header=False),
    "no header, no target": lambda f: f.iloc[:, :-1].to_csv(index=False, header=False),
}


@pytest.fixture(scope="module")
def model(churn):
    return churn.model()


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("rows", [1, 2, 30])
@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_same_predictions(
    model, customers, tmp_path, form, rows
):
    new = customers(rows, seed=3)
    (tmp_path / "new.csv").write_text(FORMS[form](new))
    np.testing.assert_allclose(model.predict_proba(tmp_path / "new.csv"), model.predict_proba(new))


def test_rows_in_memory_come_in_many_forms(model, customers):
    new = customers(5, seed=3)
    expected = model.predict_proba(new)
    for rows in (pl.from_pandas(new), new.to_dict("records"), new.to_dict("list"), new.to_numpy()):
        np.testing.assert_allclose(model.predict_proba(rows), expected)
    for row in (new.iloc[0], new.iloc[0].to_dict()):
        np.testing.assert_allclose(model.predict_proba(row), expected[:1], rtol=1e-4)
    assert model.predict(new[:0]).shape == (0,)


@given(
    st.lists(
        st.tuples(st.none() | st.floats(), st.sampled_from([None, "east", "Mars", ""])), min_size=1
    )
)
@pytest.mark.filterwarnings("ignore:.*taken as missing")
def test_every_row_gives_one_prediction_whatever_its_neighbours(model, cells):
    frame = pd.DataFrame(cells, columns=["spend", "region"]).assign(joined=None)
    together = model.predict_proba(frame)
    np.testing.assert_allclose(together.sum(1), np.ones(len(cells)))
    np.testing.assert_allclose(model.predict_proba(frame[-1:]), together[-1:], atol=1e-5)


def test_a_missing_or_unreadable_column_is_named(model, customers):
    with pytest.raises(hs.InputError, match="no column 'region'"):
        model.predict(customers(3).drop(columns="region"))
    with pytest.raises(hs.InputError, match=r"'spend' .* holds no numbers"):
        model.predict(customers(5).assign(spend=["low", "high", "mid", "top", "tiny"]))
    with pytest.raises(hs.InputError, match="but '5 kg' in row 1"):
        model.predict(customers(1).assign(spend="5 kg"))
    with pytest.warns(UserWarning, match="'spend': 1 cell with no number"):
        model.predict(customers(2).assign(spend=["12", "twelve"]))


@pytest.fixture
def predict(churn, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as stopped:
            main(["predict", str(churn.folder), *line.split()])
        return stopped.value.code, "".join(capsys.readouterr())

    return run


def test_the_command_keeps_rows_and_text_and_prints_the_score(predict, model, customers, tmp_path):
    new = customers(4).assign(prediction=["=1+1", "a, b", "-5", "@x"])
    (tmp_path / "new.csv").write_text(new.to_csv(index=False) + "00099,,,,,\n")
    status, said = predict("new.csv")
    assert status == 0
    assert f"On the 4 rows with a target: accuracy {model.score(new):.1%}" in said
    out = pd.read_csv("new-predictions.csv", dtype=str)
    assert list(out["id"]) == [*new["id"], "00099"]
    assert list(out["prediction"][:4]) == ["'=1+1", "a, b", "-5", "'@x"]
    assert list(out["prediction_2"][:4]) == list(model.predict(new))
    shares = out[[f"probability_{label}" for label in model.classes]][:4].astype(float)
    np.testing.assert_allclose(shares, model.predict_proba(new), atol=1e-5)
    assert "with cone at width 4" in predict("new.csv --activation cone --width 4")[1]


def test_the_output_keeps_a_european_spelling(predict, model, customers, tmp_path):
    (tmp_path / "new.csv").write_text(FORMS["European"](new := customers(5)))
    assert predict("new.csv --out a.csv")[0] == predict("new.csv --out a.parquet")[0] == 0
    for out in (pd.read_csv("a.csv", sep=";", decimal=","), pd.read_parquet("a.parquet")):
        np.testing.assert_allclose(out.iloc[:, -2:], model.predict_proba(new), atol=1e-5)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("new.csv", "is the input"),
        ("link.csv", "is the input"),
        ("own.csv", "other than predictions"),
        ("a.xlsx", ".csv, .tsv or"),
    ],
)
def test_the_command_overwrites_none_of_the_users_files(predict, customers, tmp_path, out, message):
    for name in ("new.csv", "own.csv"):
        (tmp_path / name).write_text(text := customers(3).to_csv())
    (tmp_path / "link.csv").symlink_to("new.csv")
    status, said = predict(f"new.csv --out {out}")
    assert (status, message in said) == (1, True)
    assert (tmp_path / "new.csv").read_text() == (tmp_path / "own.csv").read_text() == text
