import numpy as np
import pandas as pd
import pytest

import hyperstrip as hs


def _customers(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    spend, region = rng.normal(50, 10, rows).round(2), rng.choice(["north", "south", "east"], rows)
    joined = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    frame = pd.DataFrame({"id": [f"{n:05}" for n in range(rows)], "spend": spend, "region": region})
    leaves = (abs(spend - 50) < 6) ^ (region == "north")
    return frame.assign(joined=joined, churn=np.where(leaves, "Yes", "No"))


@pytest.fixture(scope="session")
def customers():
    return _customers


@pytest.fixture(scope="session")
def study_of(tmp_path_factory):
    usual = {"activations": ["relu", "cone"], "control": False, "widths": [4, 16], "lr": 0.05}
    usual |= {"seeds": 2, "epochs": 40, "device": "cpu", "quiet": True}
    return lambda data, **changes: hs.compare(
        data, out=tmp_path_factory.mktemp("study"), **usual | changes
    )


@pytest.fixture(scope="session")
def churn(study_of, tmp_path_factory):
    """A study of a file that is then deleted."""
    file = tmp_path_factory.mktemp("data") / "churn.csv"
    _customers().to_csv(file, index=False)
    study = study_of(file)
    file.unlink()
    return study
