import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperstrip.data.sources import load_data
from hyperstrip.data.summary import describe
from hyperstrip.errors import InputError

ROWS = 200
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=ROWS)
SPARSE = np.sort(RNG.choice(100_000, ROWS, replace=False))


def with_column(name, values, **options):
    labels = np.repeat(["a", "b"], ROWS // 2)
    return load_data(pd.DataFrame({name: values, "noise": NOISE, "y": labels}), **options)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", np.arange(ROWS)),
        ("customer", RNG.permutation(ROWS + 20)[:ROWS] + 5000),
        ("PassengerId", SPARSE),
        ("Unnamed: 0", SPARSE),
        ("Subject", SPARSE),
        ("caseid", SPARSE),
        ("patient_id", SPARSE[::4].repeat(4)),
        ("sample", [f"S{i:03}" for i in range(ROWS)]),
        ("constant", np.ones(ROWS)),
        ("empty", np.full(ROWS, np.nan)),
        ("lists", [[i] for i in range(ROWS)]),
    ],
)
def test_ids_and_useless_columns_are_left_out_and_reported(name, values):
    data = with_column(name, values)
    assert data.features == ("noise",)
    assert data.notes[0].startswith(f"Left out '{name}'")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("income", SPARSE),
        ("depth", np.sort(NOISE)),
        ("year", np.arange(1800, 1800 + ROWS)),
        ("humid", SPARSE),
        ("price index", SPARSE),
        ("frequency", np.arange(ROWS) * 50),
    ],
)
def test_sorted_or_unique_measurements_stay(name, values):
    np.testing.assert_array_equal(with_column(name, values).x[:, 0], values.astype(np.float32))


@pytest.mark.parametrize(
    "values", [1.7e9 + NOISE, 1.7e18 + 1e9 * NOISE, 1e300 * NOISE, 1e-60 * NOISE]
)
def test_float32_keeps_what_varies(values):
    for data in (with_column("t", values), load_data((values[:, None], NOISE))):
        assert np.corrcoef(data.x[:, 0], NOISE)[0, 1] > 0.999999


def test_timestamps_keep_their_seconds_and_their_time_of_day():
    moments = pd.date_range("2024-03-01 06:00", periods=ROWS, freq="s", tz="UTC")
    for values in (moments, moments.tz_convert("Asia/Tokyo").astype(str)):
        data = with_column("when", values)
        np.testing.assert_allclose(np.diff(data.x[:, 0]) * 86400, 1, rtol=1e-3)
        np.testing.assert_allclose(
            data.x[:, 2], -np.sin(np.arange(ROWS) * np.pi / 43200), atol=1e-6
        )


def test_clock_times_are_seconds():
    data = with_column("at", ["0:01:30", "12:15 am", "9:30 PM", "13:00"] * 50)
    assert data.x[:4, 0].tolist() == [90, 900, 77400, 46800]


@pytest.mark.parametrize("stray", ["about 12", "1.2k", "1.2.3"])
def test_a_stray_word_leaves_a_number_column_one(stray):
    data = with_column("dose", [stray, *(str(i % 4) for i in range(1, ROWS))])
    np.testing.assert_array_equal(data.x[:3, 0], [np.nan, 1, 2])
    assert f"'{stray}' in row 1" in data.notes[0]


def test_numbers_become_categories_only_with_a_note():
    data = with_column("children", ["0", "1", "2", "3+"] * 50)
    assert data.features[:4] == ("children=0", "children=1", "children=2", "children=3+")
    assert "taken as categories" in data.notes[0]


def test_categories_are_indicators_with_one_for_missing():
    data = with_column("colour", ["red", None, "blue", "RED"] * 50, labels="loose")
    assert data.x[:4, :3].tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0]]
    assert "'red' and 'RED'" in data.notes[0]


def test_periods_and_intervals_are_read_from_their_text():
    assert with_column("band", pd.cut(NOISE, 3)).x.shape[1] == 4
    months = with_column("month", pd.period_range("2001-01", periods=ROWS, freq="M"))
    assert np.diff(months.x[:3, 0]).tolist() == [31, 28]


def test_none_and_a_dash_can_be_classes():
    data = load_data(
        pd.DataFrame({"x": NOISE, "y": ["none", "-", "+", "None"] * 50}), labels="loose"
    )
    assert (data.classes, len(data.y)) == (("none", "-", "+"), ROWS)


@given(
    st.lists(st.integers(-(10**7), 10**7), min_size=4, max_size=30, unique=True),
    st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]),
    st.sampled_from(["{}", "€{}", "{} €", " {} ", "{}kg"]),
)
def test_any_spelling_of_a_number_gives_its_value(cents, marks, frame):
    spelled = [frame.format(f"{c / 100:,.2f}".translate(str.maketrans(",.", marks))) for c in cents]
    data = load_data(pd.DataFrame({"x": NOISE[: len(cents)], "y": spelled}), task="regression")
    assert data.y.tolist() == [c / 100 for c in cents]


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (np.arange(ROWS) % 26, "classification"),
        (np.arange(ROWS) % 3 * 1.0, "classification"),
        (RNG.poisson(30, ROWS), "regression"),
        (np.arange(ROWS) % 5 / 2, "regression"),
    ],
)
def test_the_task_follows_the_target(y, task):
    frame = pd.DataFrame({"x": NOISE, "y": y})
    other = "regression" if task == "classification" else "classification"
    assert load_data(frame).task == task
    assert load_data(frame, task=other).task == other


def test_features_do_not_depend_on_the_target(sales):
    frame = pd.DataFrame(sales[1:], columns=sales[0])
    shuffled = frame.assign(label=RNG.permutation(frame["label"].to_numpy()))
    np.testing.assert_array_equal(load_data(frame).x, load_data(shuffled).x)


@pytest.mark.parametrize("target", ["city", " CITY", 2, "2", "-5"])
def test_the_target_by_name_or_position(sales, write, target):
    assert load_data(write(sales), target=target).target == "city"


def test_drop_and_group(sales, write):
    data = load_data(write(sales), drop=["date", 4], group="city")
    assert data.features == ("price", "count")
    assert len(set(zip(data.groups, (row[1] for row in sales[1:]), strict=True))) == 3


def test_the_test_table_gets_the_training_tables_encoding(sales, write):
    train = load_data(write(sales[:41]))
    test = [
        [cell.replace(".", ",").upper() for cell in row[::-1]] for row in sales[:1] + sales[41:]
    ]
    test[1][4] = "Oslo"
    data = load_data(write(sales[:41]), test=write(test, "test.csv", delimiter=";"))
    expected = load_data(write(sales))
    expected.x[40, 1:4] = 0
    assert (data.features, data.classes) == (train.features, train.classes)
    np.testing.assert_array_equal(data.x, expected.x)
    np.testing.assert_array_equal(data.y, expected.y)
    assert data.test.tolist() == list(range(40, 60))


def test_training_rows_that_repeat_a_test_row_are_left_out(sales, write):
    test = pd.read_csv(write(sales[:1] + sales[36:]), parse_dates=["date"])
    data = load_data(write(sales[:41]), test=test)
    assert (len(data.y), len(data.test)) == (60, 25)
    assert "Left out 5 training rows with a copy in the test set" in describe(data)
    with pytest.raises(InputError, match="only training rows"):
        load_data(test, test=test)
    with pytest.raises(InputError, match="no column 'price'"):
        load_data(write(sales), test=test.drop(columns="price"))


def test_classes_that_only_the_test_table_has(sales, write):
    train, test = write(sales[:41]), pd.DataFrame(sales[41:], columns=sales[0])
    test.loc[0, "label"] = "Pub"
    notes = load_data(train, test=test).notes
    assert "1 test row with a class that training lacks: 'Pub'" in notes
    with pytest.raises(InputError, match="same labels in both"):
        load_data(train, test=test.assign(label=["0", "1"] * 10))


@pytest.mark.parametrize(
    ("name", "target", "shape", "classes"),
    [
        ("abalone", None, (4177, 10), 0),
        ("banknote_authentication", None, (1372, 4), 2),
        ("breast-cancer", None, (286, 39), 2),
        ("glass", None, (214, 9), 6),
        ("ionosphere", None, (351, 33), 2),
        ("penguins", "species", (344, 15), 3),
        ("penguins", "body_mass_g", (342, 13), 0),
        ("phoneme", None, (5404, 5), 2),
        ("sonar", None, (208, 60), 2),
        ("wheat-seeds", None, (210, 7), 3),
        ("winequality-red", None, (1599, 11), 6),
    ],
)
def test_real_tables(real_tables, write, name, target, shape, classes):
    path = real_tables / f"{name}.csv"
    data = load_data(path, target=target)
    assert (data.x.shape, len(data.classes)) == (shape, classes)
    european = "Titel\n\n" + path.read_text().translate(str.maketrans(",.", ";,"))
    np.testing.assert_array_equal(
        load_data(write(european, encoding="utf-16"), target=target).x, data.x
    )


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["0", "0", "0", "5%"], [0, 0, 0, 0.05]),
        (["0", "2 kg", "3 kg", "0 kg"], [0, 2, 3, 0]),
        (["1 year", "2 years", "3 years", "0"], [1, 2, 3, 0]),
    ],
)
def test_a_zero_needs_no_unit_and_a_plural_is_the_same_unit(cells, numbers):
    data = with_column("amount", cells * (ROWS // 4))
    assert data.x[:4, 0] == pytest.approx(numbers)
    assert not data.notes


@pytest.mark.parametrize(
    "label", [lambda n: [n, 1], lambda n: {"site": n}, lambda n: bytes([255, n])]
)
def test_a_group_may_be_of_any_type(label):
    data = with_column("g", [label(row // 4) for row in range(ROWS)], group="g")
    assert data.groups.tolist() == [row // 4 for row in range(ROWS)]


def test_rows_with_no_group_are_reported():
    data = with_column("g", [None] * 50 + list(range(ROWS - 50)), group="g")
    assert "50 rows with no group taken as one group" in data.notes


def test_a_position_may_be_a_numpy_integer():
    for option in ("drop", "group"):
        assert with_column("x", -NOISE, **{option: np.int64(1)}).features == ("noise",)
