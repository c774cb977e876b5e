import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperstrip.data.options import Options
from hyperstrip.data.sources import load_data
from hyperstrip.data.tables.encoder import TableEncoder
from hyperstrip.data.tables.reader import open_table
from hyperstrip.errors import InputError

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "day": [f"{day:02}/03/2024" for day in RNG.integers(1, 29, 60)],
        "moment": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(9000, size=60), "s"),
        "price": ["1.234,50 €", "1.250 €", "", "12,5 €"] * 15,
        "stamp": 1.7e9 + RNG.normal(size=60),
        "city": RNG.choice(["Bern", "bern", "Oslo", "Lima", None], 60),
        "rooms": RNG.choice(["1", "2", "3+"], 60),
        "ticked": RNG.choice(["x", None], 60),
        "y": RNG.normal(size=60),
    }
)
DATA = load_data(FRAME)


def features(source, encoder=DATA.encoder):
    return encoder.transform(open_table(source, Options(), []))


@given(st.lists(st.integers(0, 59), min_size=1, max_size=4), st.permutations(list(FRAME)[:-1]))
def test_any_rows_in_any_order_of_columns_get_the_features_they_had_in_training(rows, columns):
    saved = TableEncoder.from_dict(json.loads(json.dumps(DATA.encoder.as_dict())))
    np.testing.assert_array_equal(features(FRAME.loc[rows, columns], saved), DATA.x[rows])


def test_an_unseen_category_has_no_indicator():
    cities = [name.startswith("city") for name in DATA.features]
    assert not features(FRAME[:1].assign(city="Quito"))[0, cities].any()


def test_a_column_that_is_absent_or_of_another_kind_is_named():
    with pytest.raises(InputError, match="no column 'price' or 'city'"):
        features(FRAME.drop(columns=["price", "city"]))
    with pytest.raises(InputError, match=r"'day' in DataFrame holds no dates"):
        features(FRAME.assign(day=3.5))
