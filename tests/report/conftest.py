from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from hyperstrip.analysis.design import Design
from hyperstrip.analysis.findings import analyse
from hyperstrip.report.page import Header
from hyperstrip.training.spec import MEASURES


@pytest.fixture(scope="session")
def make_study():
    """Makes a study of invented curves, in which the second activation is the best."""

    def make(
        names=("relu", "cone", "parameterized_cone", "identity"),
        metric="accuracy",
        seeds=8,
        epochs=12,
        diverged="seed < 0",
        text="iris",
    ):
        grid = [names, (4, 8, 16), (0.01, 0.1), range(seeds), range(1, epochs + 1)]
        keys = ["activation", "width", "lr", "seed", "epoch"]
        curves = pd.MultiIndex.from_product(grid, names=keys).to_frame(index=False)
        noise = np.random.default_rng(0).normal(0, 0.005, len(curves))
        score = 0.8 - 0.2 / curves["epoch"] + 0.1 * curves["activation"].isin(names[1:2]) + noise
        measures = [name.replace("score", metric) for name in MEASURES]
        for name in measures:
            curves[name] = (score - curves["lr"]).mask(curves.eval(diverged))
        curves.loc[curves["activation"] != "parameterized_cone", ["alpha", "beta", "gamma"]] = (
            np.nan
        )
        trials = curves[curves["epoch"] == epochs]
        status = np.where(trials[f"test_{metric}"].isna(), "diverged", "ok")
        design = Design(metric, baseline=names[0], chance=0.5)
        return SimpleNamespace(
            findings=analyse(trials.assign(status=status, parameters=1234), curves, design),
            header=Header(
                text,
                [f"150 rows of {text}"],
                {"widths": [4, 8, 16], "target": text, "torch": "2.14.1"},
                f"hyperstrip compare {text}",
            ),
        )

    return make


@pytest.fixture(scope="session")
def study(make_study):
    return make_study()
