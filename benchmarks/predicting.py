"""The model that a study ends with: its score on rows held back, and its speed.

    python benchmarks/predicting.py TABLE ...

Each table has its target last. A fifth of its rows is held back, and both commands run as users
run them, each in a process of its own.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import compose, impute, metrics, neural_network, pipeline, preprocessing
from timing import interleaved, write_csv

import hyperstrip as hs
from hyperstrip.data.options import Options
from hyperstrip.data.sources import load_data
from hyperstrip.prediction.export import predict_to_file


def command(*words):
    subprocess.run([sys.executable, "-m", "hyperstrip", *words], check=True, capture_output=True)


def mlp(train, is_regression):
    numbers = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    columns = compose.make_column_transformer(
        (numbers, compose.make_column_selector(dtype_include="number")),
        remainder=preprocessing.OneHotEncoder(handle_unknown="ignore"),
    )
    network = neural_network.MLPClassifier(random_state=0)
    if is_regression:
        network = compose.TransformedTargetRegressor(
            neural_network.MLPRegressor(random_state=0), transformer=preprocessing.StandardScaler()
        )
    with warnings.catch_warnings(action="ignore"):
        return pipeline.make_pipeline(columns, network).fit(train.iloc[:, :-1], train.iloc[:, -1])


def held_back(paths, folder):
    tables, kept = {path.stem: pd.read_csv(path) for path in paths}, {}
    for name, table in tables.items():
        kept[name] = table.sample(frac=0.2, random_state=0)
        table.drop(kept[name].index).to_csv(folder / f"{name}.csv", index=False)
        kept[name].iloc[:, :-1].to_csv(folder / f"{name}-new.csv", index=False)
    command("compare", *(folder / f"{name}.csv" for name in tables), "--out", folder / "suite")
    for name, study in hs.load(folder / "suite").studies.items():
        command("predict", study.folder, folder / f"{name}-new.csv", "--out", folder / "out.csv")
        is_regression, truth = study.design.metric == "r2", kept[name].iloc[:, -1]
        score = metrics.r2_score if is_regression else metrics.accuracy_score
        reported = study.findings.scores.set_index(["activation", "width"]).loc[
            study.findings.choice
        ]
        peer = mlp(tables[name].drop(truth.index), is_regression)
        yield {
            **{"table": name, "metric": study.design.metric, "rows_held_back": len(truth)},
            **{"reported": reported["mean"], "deviation_of_a_seed": reported["std"]},
            "held_back": score(truth, pd.read_csv(folder / "out.csv")["prediction"]),
            "sklearn_mlp": score(truth, peer.predict(kept[name].iloc[:, :-1])),
        }


def speed(path, folder, rows):
    """Rows drawn from the table, with noise on its fractions so that they are no copies."""
    table, rng = pd.read_csv(path), np.random.default_rng(0)
    model = hs.compare(path, widths=16, seeds=1, out=folder / f"speed-{rows}", quiet=True).model()
    many = table.sample(rows, replace=True, random_state=0)
    for name in many.columns[:-1].intersection(many.select_dtypes(float).columns):
        many[name] = (many[name] * rng.uniform(0.9, 1.1, rows)).round(2)
    many.to_csv(file := folder / "many.csv", index=False)
    ways = {
        "reading for a study": partial(load_data, file),
        "pandas.read_csv": partial(pd.read_csv, file),
        "model.predict": partial(model.predict, file),
        "predictions as CSV": partial(
            predict_to_file, model, file, folder / "many-out.csv", Options()
        ),
    }
    return {"table": path.stem, "rows": rows} | {
        way: round(s, 2) for way, s in interleaved(ways, 3).items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--speed", action="store_true", help="time 250,000 and a million rows")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.speed:
            folders = {path: Path(scratch, path.stem) for path in options.tables}
            found = pd.DataFrame(
                speed(*pair, n) for pair in folders.items() for n in (250_000, 10**6)
            )
        else:
            found = pd.DataFrame(held_back(options.tables, Path(scratch))).round(4)
    print(found.to_string(index=False))
    write_csv("predicting_speed" if options.speed else "predicting", found.to_dict("records"))
