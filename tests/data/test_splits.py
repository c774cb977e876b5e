import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperstrip.data.dataset import Data
from hyperstrip.data.splits import split
from hyperstrip.data.summary import describe, fingerprint
from hyperstrip.errors import InputError


def table(y, x=None, **more):
    x = np.arange(len(y)) if x is None else x
    classes = tuple(map(str, range(max(y) + 1)))
    return Data(np.asarray(x, np.float32).reshape(len(y), -1), np.asarray(y), classes, **more)


def test_each_class_is_split_60_20_20():
    data = table(np.repeat([0, 1, 2], [500, 100, 10]))
    counts = [np.bincount(data.y[part]).tolist() for part in split(data, 3)]
    assert counts == [[300, 60, 6], [100, 20, 2], [100, 20, 2]]


def test_the_seed_alone_decides():
    y = np.arange(100) % 2
    np.testing.assert_equal(split(table(y), 1), split(table(y), 1))
    assert set(split(table(y), 1).test) != set(split(table(y), 2).test)


@given(st.integers(0, 999), st.integers(30, 300), st.integers(2, 40), st.booleans())
def test_parts_cover_all_rows_and_share_no_copy_or_group(seed, rows, classes, grouped):
    rng = np.random.default_rng(seed)
    x = rng.integers(3 * rows, size=rows)
    groups = rng.integers(rows, size=rows) if grouped else None
    inputs = rng.normal(size=(3 * rows, 4))[x]
    data = table(rng.integers(classes, size=rows), inputs, groups=groups)
    parts = split(data, seed)
    assert all(len(part) for part in parts)
    assert sorted(np.concatenate(parts)) == list(range(rows))
    values = groups if grouped else x
    assert sum(len(set(values[part])) for part in parts) == len(set(values))


def test_missing_cells_and_signed_zeros_do_not_hide_copies():
    x = np.random.default_rng(0).normal(size=(20, 6))
    x[:2] = [np.nan, 0.0, 1, 2, 3, 4], [-np.nan, -0.0, 1, 2, 3, 4]
    data = table(np.arange(20) % 2, x)
    assert data.blocks[0] == data.blocks[1]
    assert len(set(data.blocks)) == 19


def test_rare_classes_are_trained_on_and_still_fill_the_other_parts():
    data = table(np.append(np.arange(150) // 3, 50))
    parts = split(data, 0)
    assert set(data.y[parts.train]) == set(range(51))
    assert [len(part) for part in parts] == pytest.approx([91, 30, 30], abs=2)


@pytest.mark.parametrize(("rows", "held_out"), [(1000, 200), (10_000, 1000)])
def test_a_fixed_test_set_stays(rows, held_out):
    data = table(np.arange(rows + 50) % 2, test=np.arange(50))
    assert [len(part) for part in split(data, 0)] == [rows - held_out, held_out, 50]
    train, val, test = split(data, 0, validation=False)
    assert (sorted(train), len(val)) == (list(range(50, rows + 50)), 0)
    assert test.tolist() == list(range(50))


def test_three_groups_suffice_and_two_do_not():
    y = np.arange(60) % 2
    assert [len(part) for part in split(table(y, groups=np.arange(60) // 20), 0)] == [20] * 3
    with pytest.raises(InputError, match="too few distinct rows or groups"):
        split(table(y, groups=np.arange(60) // 30), 0)


def test_the_fingerprint_follows_what_training_sees():
    y = [0, 1, 0, 1]
    others = [table(y[::-1]), table(y, [0, 1, 2, 4]), table(y, test=np.arange(1))]
    others += [table(y, groups=np.arange(4) // 2), table(y)]
    assert len({fingerprint(data) for data in others}) == 5
    assert fingerprint(table(y, name="other", notes=("a note",))) == fingerprint(table(y))


def test_descriptions_hold_no_control_characters():
    assert describe(table([0, 1], name="a\x1b[2J\nb"))[0] == "a [2J b: 2 rows, 1 feature"
