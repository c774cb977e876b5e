import csv
import datetime
import io

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def sales():
    """A header and 60 rows, with a column of each type."""
    rng = np.random.default_rng(0)
    start = datetime.date(2023, 1, 1)
    rows = [
        [
            str(start + datetime.timedelta(int(rng.integers(700)))),
            str(rng.choice(["Zürich", "São Paulo", "New York, NY"])),
            f"{rng.uniform(-3000, 9000):.2f}",
            f"{rng.random():.2f}" if row % 9 != 4 else "",
            str(rng.integers(20000)),
            ["Café", "Tea shop", "Bar"][row % 3],
        ]
        for row in range(60)
    ]
    return [["date", "city", "price", "share", "count", "label"], *rows]


@pytest.fixture
def write(tmp_path):
    """Saves rows, or text as it is."""

    def save(rows, name="table.csv", encoding="utf-8", **dialect):
        text = io.StringIO()
        text.write(rows) if isinstance(rows, str) else csv.writer(text, **dialect).writerows(rows)
        (tmp_path / name).write_bytes(text.getvalue().encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def photos(tmp_path):
    """Fills folders with different images, and returns their root."""
    rng = np.random.default_rng(0)

    def save(*folders, count=4, shape=(16, 16, 3), root="photos"):
        for folder in folders:
            (tmp_path / root / folder).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                image = Image.fromarray(rng.integers(256, size=shape, dtype=np.uint8))
                image.save(tmp_path / root / folder / f"{number}.png")
        return tmp_path / root

    return save
