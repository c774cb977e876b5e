"""The strip estimators beside their peers: accuracy, size, fit and predict times, and XOR.

python benchmarks/estimators.py suite TABLES    the tables that the defaults were tuned on
python benchmarks/estimators.py others TABLES   tables that they were not
python benchmarks/estimators.py scale
python benchmarks/estimators.py starts

TABLES is a folder of the CSV files that docs/performance.md names.
`suite` needs the package interpret-core, whose explainable boosting machine takes most of its time.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn import datasets
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_limits
from timing import interleaved, write_csv

from hyperstrip.paper import toys
from hyperstrip.sklearn import StripClassifier, StripRegressor

FOLDS = 3
TOO_SLOW = {("segment", "ebm")}
"""One fit takes more than ten minutes."""
HEADERLESS = (
    *("banknote_authentication", "breast-cancer", "glass", "ionosphere", "phoneme"),
    *("sonar", "wheat-seeds", "winequality-red", "abalone"),
)


def strips(regression, seed, **settings):
    return (StripRegressor if regression else StripClassifier)(random_state=seed, **settings)


def ebm(regression, seed):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    model = ExplainableBoostingRegressor if regression else ExplainableBoostingClassifier
    return model(random_state=seed, n_jobs=1)


def mlp(regression, seed):
    if not regression:
        return encoded(MLPClassifier(random_state=seed))
    model = MLPRegressor(random_state=seed)
    return encoded(TransformedTargetRegressor(model, transformer=StandardScaler()))


def boosting(regression, seed):
    model = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
    return encoded(model(random_state=seed))


def tree(regression, seed):
    model = DecisionTreeRegressor if regression else DecisionTreeClassifier
    return encoded(model(max_leaf_nodes=16, random_state=seed))


def encoded(model):
    """Behind the usual pipeline, for the peers that take no raw frame."""
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(columns, model)


MODELS = {
    "cone": strips,
    "cone, dense": partial(strips, prune=False),
    "cone, max_terms=3": partial(strips, max_terms=3),
    "relu": partial(strips, activation="relu"),
    "ebm": ebm,
    "mlp": mlp,
    "boosting": boosting,
    "tree": tree,
}


def suite_tables(folder):
    """By name: the columns, the target, and whether it is a quantity."""
    tables = {}
    for path in sorted(folder.glob("*/*.csv")):
        table = pd.read_csv(path)
        tables[path.stem] = table.iloc[:, :-1], table.iloc[:, -1], path.parent.name == "regression"
    return tables


def other_tables(folder):
    tables = {}
    for name in HEADERLESS:
        table = pd.read_csv(folder / f"{name}.csv", header=None).drop_duplicates().add_prefix("x")
        tables[name] = table.iloc[:, :-1], table.iloc[:, -1], name == "abalone"
    penguins = pd.read_csv(folder / "penguins.csv").dropna(subset="body_mass_g")
    for target, regression in (("species", False), ("body_mass_g", True)):
        tables[f"penguins {target}"] = penguins.drop(columns=target), penguins[target], regression
    return tables


def fit_and_score(name, x, y, regression, fold):
    """One model on one fold. The seconds are CPU time."""
    folds = (KFold if regression else StratifiedKFold)(FOLDS, shuffle=True, random_state=0)
    train, test = list(folds.split(x, y))[fold]
    model, start = MODELS[name](regression, fold), time.process_time()
    model.fit(x.iloc[train], y.iloc[train])
    found = {"fit_seconds": time.process_time() - start}
    if hasattr(model, "rules_"):
        found |= {"rules": model.n_strips_, "terms": np.count_nonzero(model.rules_.coefficients)}
    return {"score": 100 * model.score(x.iloc[test], y.iloc[test])} | found


def cross_validate(tables, models=tuple(MODELS)):
    """A row for each table, model and fold. On one thread, after a warm-up."""
    torch.set_num_threads(1)
    StripClassifier().fit(*toys.XOR)
    with threadpool_limits(1):
        return pd.DataFrame(
            {"table": table, "measure": "R2" if data[2] else "accuracy", "model": name}
            | {"fold": fold, **fit_and_score(name, *data, fold)}
            for table, data in tables.items()
            for fold in range(FOLDS)
            for name in models
            if (table, name) not in TOO_SLOW
        )


def summary(fits):
    """Over the tables that every model has, so that like meets like."""
    fits = fits[fits.groupby("table")["model"].transform("nunique") == fits["model"].nunique()]
    models = fits.groupby("model", sort=False)
    scores = fits.pivot_table("score", "model", "measure", sort=False)
    return scores.join([models["terms"].median(), models["fit_seconds"].sum() / FOLDS])


def suite(folder):
    return cross_validate(suite_tables(folder))


def others(folder):
    return cross_validate(other_tables(folder), [name for name in MODELS if name != "ebm"])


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
    for run in (suite, others, scale, starts):
        part = parts.add_parser(run.__name__)
        part.set_defaults(run=run)
        if run in (suite, others):
            part.add_argument("folder", type=Path, metavar="TABLES")
    options = vars(parser.parse_args())
    name, run = options.pop("part"), options.pop("run")
    warnings.simplefilter("ignore", ConvergenceWarning)
    results = run(**options)
    print((summary(results) if run in (suite, others) else results).round(6).to_string())
    write_csv(f"estimators_{name}", results.round(6).to_dict("records"))


if __name__ == "__main__":
    main()
