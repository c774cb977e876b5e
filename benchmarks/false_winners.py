"""How often the verdict names a winner where there is none, on networks that really train.

    python benchmarks/false_winners.py TABLE.csv

The table needs a few thousand rows of numbers, no header, and the class in its last column.
"""

import argparse
import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd

import hyperstrip as hs
from hyperstrip.analysis.findings import analyse

ROWS = 300


def train(table, **settings):
    with tempfile.TemporaryDirectory() as out:
        return hs.compare(
            table, widths=8, epochs=50, control=False, out=out, quiet=True, **settings
        )


def report(case, verdicts):
    named = sum(table["verdict"].isin(["better", "worse"]).any() for table in verdicts)
    print(f"{case}: {named} of {len(verdicts)} studies ({named / len(verdicts):.1%})", flush=True)


def resplit(table, studies, rng):
    """Small samples of the table, less each activation's mean over all of them.

    What is left of a difference is the luck of one sample, which no verdict should report.
    """
    names = ["relu", "cone", "parabolic_cone"]
    samples = (table.sample(ROWS, random_state=rng) for _ in range(studies))
    found = [train(sample, activations=names).findings for sample in samples]
    means = pd.concat(f.chosen for f in found).groupby("activation")["score"].mean()
    for case, corrected in (("resplit, plain t-test", False), ("resplit", True)):
        verdicts = []
        for f in found:
            centred = f.chosen["score"] - f.chosen["activation"].map(means)
            trials = f.chosen[list(f.trials)].assign(test_accuracy=centred)
            verdicts.append(analyse(trials, None, replace(f.design, resplit=corrected)).verdicts)
        report(case, verdicts)


def fixed(table, studies, rng):
    """ReLU against itself: ten seeds against ten others, each side tuning its own rate."""
    table = table.drop_duplicates().sample(frac=1, random_state=rng)
    study = train(table[:ROWS], test=table[ROWS:], activations=["relu"], seeds=1000)
    verdicts = []
    for _ in range(studies):
        places = pd.DataFrame({"seed": rng.choice(1000, 20, replace=False), "place": range(20)})
        trials = study.trials.merge(places)
        names = np.where(trials["place"] < 10, "relu", "twin")
        trials = trials.assign(activation=names, seed=trials["place"] % 10)
        verdicts.append(analyse(trials, None, study.design).verdicts)
    report("fixed test set", verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    whole = pd.read_csv(parser.parse_args().table, header=None).rename(columns="x{}".format)
    fixed(whole, 1000, np.random.default_rng(0))
    resplit(whole, 150, np.random.default_rng(0))
