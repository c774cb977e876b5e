"""The strip estimators beside scikit-learn's: accuracy, fit and predict times, and XOR.

python benchmarks/estimators.py seven TABLES    the tables that the defaults were tuned on
python benchmarks/estimators.py others TABLES   tables that they were not
python benchmarks/estimators.py scale
python benchmarks/estimators.py starts

TABLES is a folder of the CSV files that docs/performance/estimators.md names.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import interleaved, write_csv

from hyperstrip.paper import toys
from hyperstrip.sklearn import StripClassifier, StripRegressor

SEVEN = (
    *("banknote_authentication", "glass", "ionosphere", "phoneme"),
    *("sonar", "wheat-seeds", "winequality-red"),
)


def models(regression, seed):
    """The peers have their defaults. The MLP gets the scaling that the strips do themselves."""
    strips = partial(StripRegressor if regression else StripClassifier, random_state=seed)
    mlp = (MLPRegressor if regression else MLPClassifier)(random_state=seed)
    mlp = make_pipeline(StandardScaler(), mlp)
    boosting = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
    return {
        "cone": strips(),
        "parameterized_cone": strips(activation="parameterized_cone"),
        "relu": strips(activation="relu"),
        "mlp": TransformedTargetRegressor(mlp, transformer=StandardScaler()) if regression else mlp,
        "boosting": boosting(random_state=seed),
    }


def cross_validate(tables, repeats):
    """Mean score and fit time. The models take turns on the same folds, after a warm-up."""
    for model in models(False, 0).values():
        model.fit(*datasets.load_iris(return_X_y=True))
    fits = []
    for table, (x, y) in tables.items():
        regression = y.dtype.kind == "f"
        folds = RepeatedKFold if regression else RepeatedStratifiedKFold
        splits = folds(n_splits=5, n_repeats=repeats, random_state=0).split(x, y)
        for seed, (train, test) in enumerate(splits):
            for name, model in models(regression, seed).items():
                start = time.perf_counter()
                model.fit(x[train], y[train])
                seconds = time.perf_counter() - start
                fits.append((table, name, model.score(x[test], y[test]), seconds))
    fits = pd.DataFrame(fits, columns=["table", "model", "score", "fit_seconds"])
    return fits.groupby(["table", "model"], sort=False).mean().reset_index()


def seven(folder, repeats):
    tables = {}
    for name in SEVEN:
        table = pd.read_csv(folder / f"{name}.csv", header=None).drop_duplicates()
        tables[name] = table.iloc[:, :-1].to_numpy(float), pd.factorize(table.iloc[:, -1])[0]
    return cross_validate(tables, repeats)


def others(folder, repeats):
    bundled = ("iris", "wine", "breast_cancer", "digits", "diabetes")
    tables = {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in bundled}
    penguins = pd.read_csv(folder / "penguins.csv").dropna()
    abalone = pd.read_csv(folder / "abalone.csv", header=None)
    for name, table, target, y in (
        ("penguins_species", penguins, "species", pd.factorize(penguins["species"])[0]),
        ("penguins_mass", penguins, "body_mass_g", penguins["body_mass_g"].to_numpy(float)),
        ("abalone", abalone, 8, abalone[8].to_numpy(float)),
    ):
        tables[name] = pd.get_dummies(table.drop(columns=target)).to_numpy(float), y
    return cross_validate(tables, repeats).drop(columns="fit_seconds")


def scale():
    """20 columns and 3 classes. The MLP is fitted once, since its size alone sets its speed."""
    x, y = datasets.make_classification(1_020_000, n_informative=8, n_classes=3, random_state=0)
    mlp = MLPClassifier(random_state=0, max_iter=5).fit(x[:1000], y[:1000])
    model = StripClassifier(random_state=0).fit(x[:1000], y[:1000])
    rows = []
    for size in (1, 1000, 10_000, 100_000, 300_000, 1_000_000):
        row = {"rows": size}
        if size > 1:
            start = time.perf_counter()
            model.fit(x[:size], y[:size])
            row["fit_seconds"] = time.perf_counter() - start
            row["accuracy"] = model.score(x[-20_000:], y[-20_000:])
        cases = {"predict_seconds": model, "mlp_predict_seconds": mlp}
        calls = {name: partial(case.predict, x[:size]) for name, case in cases.items()}
        rows.append(row | interleaved(calls, rounds=3, min_seconds=0.05))
    return pd.DataFrame(rows)


def starts(seeds=200):
    """The share of seeds that reach 99%, from one start and from the default number."""
    fresh = toys.disc_in_ring(2000, seed=1)

    def classifier(activation, seed, restarts):
        model = StripClassifier(1, seed, activation=activation, n_restarts=restarts)
        return model.fit(*toys.XOR).score(*toys.XOR)

    cases = {
        "one neuron, XOR": lambda *settings: toys.accuracy(toys.one_neuron(*settings), toys.XOR),
        "StripClassifier(1), XOR": classifier,
        "two neurons, disc": lambda *settings: toys.accuracy(toys.two_neurons(*settings), fresh),
    }
    return pd.DataFrame(
        {"case": name, "activation": activation}
        | {
            f"{restarts}_starts": np.mean(
                [run(activation, s, restarts) >= 0.99 for s in range(seeds)]
            )
            for restarts in (1, toys.RESTARTS)
        }
        for name, run in cases.items()
        for activation in ("cone", "relu")
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parts = parser.add_subparsers(dest="part", required=True)
    for run in (seven, others, scale, starts):
        part = parts.add_parser(run.__name__)
        part.set_defaults(run=run)
        if run in (seven, others):
            part.add_argument("folder", type=Path, metavar="TABLES")
            part.add_argument("--repeats", type=int, default=2)
    options = vars(parser.parse_args())
    name, run = options.pop("part"), options.pop("run")
    warnings.simplefilter("ignore", ConvergenceWarning)
    results = run(**options)
    print(results.round(6).to_string(index=False))
    if run is seven:
        print(results.groupby("model", sort=False).agg({"score": "mean", "fit_seconds": "sum"}))
    write_csv(f"estimators_{name}", results.round(6).to_dict("records"))


if __name__ == "__main__":
    main()
