"""Tables on which a careless split or encoding gives a wrong score, under default settings."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hyperstrip as hs
from hyperstrip.cli import main
from hyperstrip.data.sources import load_data
from hyperstrip.data.splits import split, splitter
from hyperstrip.data.summary import describe

ROWS = 400
DAYS = pd.date_range("2021-01-01", periods=ROWS)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def noise(rng, rows=ROWS, **columns):
    return pd.DataFrame({f"x{j}": rng.normal(size=rows).round(3) for j in range(3)} | columns)


@pytest.fixture
def saved(tmp_path):
    def save(frame):
        frame.to_csv(tmp_path / "table.csv", index=False)
        return tmp_path / "table.csv"

    return save


@pytest.fixture
def score(tmp_path_factory):
    def mean(table, name="relu"):
        out = tmp_path_factory.mktemp("study")
        study = hs.compare(table, activations="relu", widths=8, seeds=6, out=out, quiet=True)
        return study.findings.scores.set_index("activation")["mean"][name]

    return mean


def visits(rng, name, label):
    patient = rng.permutation(np.arange(ROWS) // 8)
    x = rng.normal(size=(50, 4))[patient] + rng.normal(0, 0.02, (ROWS, 4))
    ids, y = [label(number) for number in patient], rng.integers(2, size=50)[patient]
    return pd.DataFrame(x).add_prefix("x").assign(**{name: ids}, y=y), patient


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("patient_id", lambda n: 100 + n),
        ("Subject", lambda n: 7 * n),
        ("tag", "T-{:03}".format),
        ("who", lambda n: f"{chr(65 + n % 26)}{'aeiou'[n // 26]}n Lee"),
        ("Probandin", lambda n: 1000 + 13 * n),
    ],
)
def test_an_id_that_rows_share_is_a_group(rng, saved, name, label):
    table, patient = visits(rng, name, label)
    data = load_data(saved(table))
    assert sum(len(set(patient[part])) for part in split(data, 0)) == 50
    assert f"50 groups by '{name}'" in splitter(data).description
    assert load_data(table, group=False).groups is None


def test_coin_flips_by_patient_score_as_chance(rng, score):
    assert score(visits(rng, "patient_id", int)[0]) < 0.68


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("city", [f"{a}{b}ville" for a in "BCDFGH" for b in "aeiou"]),
        ("subject", ["maths", "art", "music", "history", "French", "sport"]),
        ("season_id", [1, 2, 3, 4]),
        ("age", list(range(18, 70))),
    ],
)
def test_a_category_or_a_measure_that_decides_the_target_is_no_group(rng, name, values):
    picks = rng.integers(len(values), size=ROWS)
    table = noise(rng, **{name: np.array(values)[picks]}, y=picks + rng.normal(size=ROWS))
    data = load_data(table)
    assert data.groups is None
    assert any(feature.startswith(name) for feature in data.features)


def test_groups_with_equal_inputs_stay_apart(rng, score):
    week, diet = np.arange(ROWS) % 10, np.arange(ROWS) // 10 % 2
    table = pd.DataFrame({"animal": np.arange(ROWS) // 10, "week": week, "diet": diet})
    table["weight"] = 20 + week * (1 + diet) + rng.normal(0, 0.3, ROWS)
    assert load_data(table, group="animal").blocks.max() == 39
    assert score(table) > 0.95


TIMES = {
    "date": {"date": DAYS.strftime("%d/%m/%Y")},
    "parts": {"Year": DAYS.year, "Month": DAYS.month_name(), "Day": DAYS.day},
    "compact": {"order_date": DAYS.strftime("%Y%m%d").astype(int)},
    "unix": {"timestamp": 1_600_000_000 + 3600 * np.arange(ROWS)},
    "counter": {"day": np.arange(ROWS)},
}


@pytest.mark.parametrize("kind", TIMES)
@pytest.mark.parametrize("classes", [False, True])
def test_the_future_of_a_random_walk_is_held_out(rng, saved, kind, classes):
    walk = np.sin(np.arange(ROWS) / 15) + 0.1 * rng.normal(size=ROWS).cumsum()
    table = noise(rng, **TIMES[kind], y=walk > np.median(walk) if classes else walk)
    shuffled = table.sample(frac=1, random_state=0)
    train, val, test = (shuffled.index[p] for p in split(load_data(saved(shuffled)), 0))
    assert (train.max(), val.min(), val.max(), test.min()) == (239, 240, 319, 320)
    assert load_data(table, time=False).time is None


def test_interleaved_series_are_split_in_time(rng):
    walks = rng.normal(size=(100, 4)).cumsum(axis=0) + 100 * np.arange(4)
    table = noise(rng, date=DAYS[:100].repeat(4), shop=list("abcd") * 100, y=walks.ravel())
    assert split(load_data(table), 0).test.min() == 320


@given(st.integers(0, 999), st.sampled_from([0, 0.03, 0.5]))
def test_a_date_that_says_nothing_changes_no_split(seed, share):
    rng = np.random.default_rng(seed)
    y = np.sort(rng.random(ROWS) < share) if share else rng.normal(size=ROWS)
    assert load_data(noise(rng, date=rng.choice(DAYS[:60], ROWS), y=y)).time is None


def test_a_date_of_birth_is_no_time_unless_asked(rng):
    table = noise(rng, birth_date=DAYS, y=np.arange(ROWS) + rng.normal(0, 20, ROWS))
    assert load_data(table).time is None
    assert split(load_data(table, time="birth_date"), 0).test.min() == 320


@pytest.mark.parametrize("group", [np.arange(ROWS) // 10, np.arange(ROWS) % 20])
def test_time_and_groups_both_hold(rng, group):
    data = load_data(
        noise(rng, date=DAYS, g=group, y=rng.normal(size=ROWS)), time="date", group="g"
    )
    train, val, test = parts = split(data, 0)
    assert train.max() < val.min() <= val.max() < test.min()
    assert sum(len(set(group[part])) for part in parts) == len(set(group[np.concatenate(parts)]))
    assert len(test) > 20


def test_rows_that_coincide_are_not_copies(rng, score):
    a, b = rng.integers(2, size=(2, ROWS))
    assert score(pd.DataFrame({"a": a, "b": b, "y": a ^ b ^ (rng.random(ROWS) < 0.05)})) > 0.9


@pytest.mark.parametrize("levels", [4, 1000])
def test_a_table_pasted_three_times_keeps_its_copies_together(rng, levels):
    once = pd.DataFrame(rng.integers(levels, size=(150, 4)) / 7).drop_duplicates()
    table = pd.concat([once.assign(y=rng.integers(2, size=len(once)))] * 3)
    parts = split(load_data(table), 0)
    assert sum(table.index[part].nunique() for part in parts) == len(once)


@pytest.mark.parametrize("as_group", [False, True])
@pytest.mark.parametrize("size", [40, 150, 350])
def test_a_large_block_leaves_every_part_its_rows_and_classes(rng, as_group, size):
    x, y = rng.normal(size=(1000, 12)), (rng.random(1000) < 0.3).astype(int)
    x[:size] *= as_group
    data = load_data((x, y), group=np.maximum(np.arange(1000), size) if as_group else None)
    for seed in range(10):
        parts = split(data, seed)
        assert [len(part) for part in parts] == pytest.approx([600, 200, 200], abs=5)
        assert [data.y[part].mean() for part in parts] == pytest.approx([y.mean()] * 3, abs=0.02)


@pytest.mark.parametrize(("wild", "count"), [(999999, 6), (-999, 40), (1e300, 2)])
def test_wild_values_do_not_flatten_their_column(rng, score, wild, count):
    table = noise(rng)
    table["y"] = table["x0"] > 0
    table.loc[: count - 1, "x0"] = wild
    assert score(table) > 0.96 - count / ROWS / 2


def test_a_blank_can_decide(rng, score):
    table = noise(rng, y=rng.random(ROWS) < 0.5)
    table["x0"] = table["x0"].where(table["y"])
    assert score(table, "identity") > 0.97
    assert score((table.iloc[:, :3].to_numpy(), table["y"].to_numpy()), "identity") > 0.97


@pytest.mark.parametrize(
    ("target", "copy"),
    [
        (np.arange(ROWS) % 3, lambda y: np.array(["a", "c", "b"])[y]),
        (np.arange(ROWS) % 2, lambda y: np.where(np.arange(ROWS) % 7, 1 - y, np.nan)),
        (np.linspace(1, 9, ROWS) ** 2, lambda y: (1.09 * y).round(2)),
        (np.linspace(1, 9, ROWS) ** 2, np.log),
    ],
)
def test_the_target_under_other_names_is_left_out_and_named(rng, target, copy):
    table = noise(rng, twin=copy(target), y=target)
    data = load_data(table)
    assert data.features == ("x0", "x1", "x2")
    assert "Left out 'twin': it is the target under other names" in "".join(data.notes)
    assert len(load_data(table, keep="twin").features) > 3


def test_a_near_copy_and_a_guessed_target_are_named_on_the_first_screen(
    rng, saved, tmp_path, capsys
):
    y = rng.random(ROWS) < 0.5
    path = saved(noise(rng, hint=y ^ (np.arange(ROWS) % 50 == 0), y=y))
    with pytest.raises(SystemExit):
        main(["compare", str(path), *f"--seeds 2 --epochs 2 --out {tmp_path / 's'}".split()])
    page = (tmp_path / "s" / "report.html").read_text().partition("</section>")[0]
    for text in (" ".join(capsys.readouterr().out.split()), page.replace("&#39;", "'")):
        assert "'hint' alone nearly gives the target away" in text
        assert "Rows are split at random" in text
    assert "a guess" in describe(load_data(path))[1]
    assert "a guess" not in describe(load_data(path, target="y"))[1]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["hid", "hId", "hed", "hEd"], 4),
        (["AA", "Aa", "aa", "Aa"], 3),
        (["AaBb", "AABb", "aabb", "AAbb"], 4),
        (["NA", "EU", "AS", "EU"], 3),
        (["Yes", "yes", "YES", "no"], 2),
        (["M", "m", "F", "f"], 2),
        (["POS", "NEG", "NA", "NEG"], 2),
        (["<=50K", ">50K", "<=50K", "<=50K"], 2),
    ],
)
def test_labels_in_a_file_keep_their_meaning(rng, saved, labels, classes):
    table = noise(rng, y=labels * (ROWS // 4))
    assert len(load_data(saved(table)).classes) == classes
    assert len(load_data(table).classes) == len(set(labels))


def test_case_that_may_matter_is_asked_about_in_a_target_and_kept_in_a_feature(rng, saved):
    path = saved(noise(rng, y=list("aAbB") * (ROWS // 4)))
    with pytest.raises(hs.InputError, match="labels='exact'"):
        load_data(path)
    assert [len(load_data(path, labels=way).classes) for way in ("exact", "loose")] == [4, 2]
    assert len(load_data(path, target="x0").features) == 2 + 4


def test_a_detection_limit_is_read_as_its_bound(rng, saved):
    lead = np.exp(rng.normal(1, 1, ROWS)).round(2)
    data = load_data(saved(noise(rng, y=np.where(lead < 1, "<1.0", lead.astype(str)))))
    assert data.y.tolist() == lead.clip(1).tolist()


def test_a_shuffled_rank_stays_and_an_index_goes(rng):
    table = noise(rng, n=np.arange(ROWS), finish=rng.permutation(ROWS), y=rng.normal(size=ROWS))
    assert load_data(table).features[3:] == ("finish",)


def test_dotted_thousands_among_decimals_are_asked_about(rng, saved):
    kg = rng.integers(700, 2500, ROWS)
    path = saved(noise(rng, kg=[f"{n:,}".replace(",", ".") for n in kg], y=kg > 1500))
    with pytest.raises(hs.InputError, match="decimal=','") as raised:
        load_data(path)
    assert "--decimal ','" in raised.value.with_flags
    data = load_data(path, decimal=",")
    assert data.x[:, 3].tolist() == kg.tolist()
    assert abs(data.x[:, :3]).max() < 5


def test_a_huge_target_trains(rng, score):
    table = noise(rng)
    assert score(table.assign(y=1e200 * (table["x0"] + table["x1"]))) > 0.95


def test_no_real_table_is_split_by_group_or_time(real_tables):
    for path in real_tables.parent.glob("suite/*/*.csv"):
        data = load_data(path)
        assert (data.groups, data.time, data.alerts) == (None, None, ()), path.name
