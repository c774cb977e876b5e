"""What each choice of the default recipe is worth, over many tables.

python benchmarks/defaults.py TABLE ...
"""

import argparse
import tempfile

import pandas as pd
from timing import write_csv

import hyperstrip as hs

CHANGES = {
    "the defaults": {},
    "Glorot's start": {"init": "glorot"},
    "a constant rate": {"schedule": "constant"},
    "no weight decay": {"weight_decay": 0},
    "early stopping": {"early_stopping": True},
    "dropout of 0.1": {"dropout": 0.1},
    "two hidden layers": {"depth": 2},
}


def mean_scores(tables, changes):
    """Each activation's accuracy or R² in percent, over the tables and the default widths."""
    with tempfile.TemporaryDirectory() as out:
        scores = hs.compare(
            tables, seeds=10, out=out, quiet=True, **changes
        ).findings.overall.scores
    return (100 * scores.groupby("activation", sort=False)["mean"].mean()).round(2).to_dict()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    paths = parser.parse_args().tables
    rows = [{"recipe": name, **mean_scores(paths, changes)} for name, changes in CHANGES.items()]
    print(pd.DataFrame(rows).to_string(index=False))
    write_csv("defaults", rows)
