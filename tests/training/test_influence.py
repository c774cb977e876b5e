"""A bucket's influence is what its rows do to the score."""

import numpy as np
import pytest

from hyperstrip.training.influence import influences
from hyperstrip.training.scoring import evaluate
from hyperstrip.training.spec import METRICS


@pytest.mark.parametrize("metric", METRICS)
def test_leaving_a_bucket_out_moves_the_score_by_its_influence(metric):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 6400, p=[0.6, 0.3, 0.1])
    outputs = (rng.normal(size=(6400, 3)) + np.eye(3)[y]).astype(np.float32)
    if metric == "r2":
        y, outputs = y.astype(np.float32), outputs[:, 2:]
    buckets = np.arange(6400) % 64

    def score(rows):
        return evaluate(outputs[None, rows], y[None, rows], np.array([rows.sum()]), metric)[0, 1]

    moved = [score(buckets >= 0) - score(buckets != bucket) for bucket in range(64)]
    found = influences(outputs.T, y, buckets, metric)
    assert np.linalg.norm(found - moved) < 0.06 * np.linalg.norm(moved)
