"""How often a 95% interval misses, on networks that really train.

    python benchmarks/intervals.py TABLE ... [--studies 30]

Each study trains on a fresh sample of a large table. What its intervals should hold is the mean
difference over all those samples.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from timing import write_csv

from hyperstrip.analysis.findings import analyse
from hyperstrip.data.dataset import Data
from hyperstrip.data.sources import load_data
from hyperstrip.study.candidates import gather
from hyperstrip.study.execution.local import Local
from hyperstrip.study.result import Study
from hyperstrip.study.run import Request, settle
from hyperstrip.study.settings import Settings
from hyperstrip.study.storage.store import Outcome, Snapshot, grid

CANDIDATES = gather(["relu", "cone", "parabolic_cone"], "relu", control=False, model=None)
ASKED = Settings.checked(**CANDIDATES.names, widths=8, lr=[3e-3, 2e-2], epochs=40)
VISITS = 5
CASES = {
    "resplit, 300 rows": (300, 0),
    "resplit, 1,500 rows": (1500, 0),
    "resplit, 150 groups of 5": (150, None),
    "fixed test set of 60": (500, 60),
    "fixed test set of 500": (500, 500),
    "fixed test set of 5,000": (500, 5000),
}
"""Rows, and test rows beside them. A sample is at most a fifth of its table."""


def sample(whole, rows, tested, rng):
    picked = rng.choice(len(whole.y), rows + (tested or 0), replace=False)
    x, y = whole.x[picked], whole.y[picked]
    if tested is None:  # each row is measured several times, with noise
        groups = np.arange(rows).repeat(VISITS)
        noise = rng.normal(size=x[groups].shape) * 0.05 * np.nanstd(x, axis=0)
        return Data((x[groups] + noise).astype(np.float32), y[groups], whole.classes, groups=groups)
    return Data(x, y, whole.classes, test=np.arange(rows, len(y)) if tested else None)


def findings(data):
    """A study as `compare` runs it, but with no files."""
    record, trainer, _ = settle(data, Request(CANDIDATES, ASKED, None, None, True), Local(data))
    outcomes = {}
    for keys in trainer.plan(data, grid(record.settings))[0]:
        (done,) = trainer.train(data, Snapshot(keys), lambda _: False)
        each = map(Outcome, done.parameters, done.curves, done.influences, done.learned)
        outcomes |= zip(keys, each, strict=True)
    found = Study(Path(), record, outcomes).findings
    return found.chosen[list(found.trials)], found.design, found.influences


def judged(studies):
    """Each comparison, once every activation's true difference is taken out of its scores."""
    column, rows = studies[0][1].test, []
    means = pd.concat(trials for trials, *_ in studies).groupby("activation")[column].mean()
    # A study is part of the mean that it is held against, which makes it look closer than it is.
    farther = np.sqrt(len(studies) / (len(studies) - 1))
    for study, (trials, design, influences) in enumerate(studies):
        centred = trials.assign(**{column: trials[column] - trials["activation"].map(means)})
        found = analyse(centred, None, replace(design, chance=None), influences)
        for row in found.verdicts.itertuples():
            low, high = found.comparer.test((row.activation, 8), ("relu", 8)).interval(0.05)
            needed = farther * abs(row.difference) / ((high - low) / 2)
            rows.append({"study": study, "verdict": row.verdict, "needed": needed})
    return pd.DataFrame(rows)


def summary(verdicts):
    named = verdicts["verdict"].isin(["better", "worse"])
    by_study = named.groupby([verdicts[key] for key in ("table", "case", "study")]).any()
    return {
        "intervals": len(verdicts),
        "missed_percent": round(100 * (verdicts["needed"] > 1).mean(), 1),
        "times_as_wide_as_needed": round(1 / verdicts["needed"].quantile(0.95), 2),
        "false_winners_percent": round(100 * by_study.mean(), 1),
    }


def train(paths, count, seed):
    for path in paths:
        whole, rng = load_data(path), np.random.default_rng(seed)
        for case, (rows, tested) in CASES.items():
            if 5 * (rows + (tested or 0)) <= len(whole.y):
                samples = (sample(whole, rows, tested, rng) for _ in range(count))
                yield Path(path).stem, case, [*map(findings, samples)]


def report(trained):
    verdicts = pd.concat(
        [judged(s).assign(table=t, case=c) for t, c, s in trained], ignore_index=True
    )
    parts = [*verdicts.groupby("table"), *verdicts.groupby("case", sort=False), ("all", verdicts)]
    rows = [{"part": name, **summary(part)} for name, part in parts]
    print(pd.DataFrame(rows).to_string(index=False))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--studies", type=int, default=30, help="for each table and case")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    write_csv("intervals", report(train(options.tables, options.studies, options.seed)))
