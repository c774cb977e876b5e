"""Each claim on made-up trials whose truth is known."""

import numpy as np
import pandas as pd
import pytest

from hyperstrip.analysis.design import Design
from hyperstrip.analysis.findings import analyse, analyse_suite
from hyperstrip.paper import claims, slopes
from hyperstrip.paper.protocols import PROTOCOLS
from hyperstrip.paper.sections import scope

RELU = {"final": (0.60, 0.70), "pace": 0.3, "slope": 0.4, "small": 0.6, "norm": 5.0}


def findings(seeds=10, epochs=12, widths=(10, 32), **changes):
    """Every activation behaves as relu does, but for its changes."""
    rng, rows = np.random.default_rng(0), []
    for name, own in {"relu": {}, **changes}.items():
        own = RELU | own
        for width, final in zip(widths, own["final"], strict=False):
            for seed in range(seeds):
                noise = rng.normal(0, 0.002)
                rows += [
                    {
                        **{"activation": name, "width": width, "lr": 1e-4, "seed": seed},
                        "epoch": epoch,
                        "test_accuracy": final * (1 - np.exp(-own["pace"] * 2 * epoch)) + noise,
                        "mean_slope": own["slope"] + noise,
                        "small_slope": own["small"],
                        "gradient_norm": own["norm"],
                    }
                    for epoch in range(1, epochs + 1)
                ]
    curves = pd.DataFrame(rows).assign(val_accuracy=np.nan)
    trials = curves[curves["epoch"] == epochs].assign(status="ok", parameters=1)
    return analyse(trials, curves, Design(chance=0.1))


def test_fewer_neurons_needs_a_narrow_cone_to_beat_a_wider_relu():
    found = findings(cone={"final": (0.75, 0.76)}, parabolic_cone={"final": (0.65, 0.72)})
    claim = claims.fewer_neurons(found)
    assert claim.summary == "supported for cone; not supported for parabolic_cone"
    assert [check.outcome for check in claim.checks[2:]] == ["supported", "not supported"]


def test_a_width_that_only_relu_has_is_enough_to_judge_fewer_neurons():
    found = findings(cone={"final": (0.75,)}, parabolic_cone={"final": (0.65,)})
    assert found.compared_widths == [10]
    outcomes = claims.fewer_neurons(found).outcomes
    assert outcomes == {"cone": "supported", "parabolic_cone": "not supported"}


def test_one_width_cannot_show_fewer_neurons_and_a_matching_control_is_named():
    good = {"final": (0.75,)}
    claim = claims.fewer_neurons(findings(widths=(10,), cone=good, identity=good))
    assert claim.outcomes == {"cone": "inconclusive"}
    assert "identity control" in claim.checks[0].evidence


def test_faster_training_counts_epochs_to_relus_final_score():
    found = findings(cone={"pace": 1.0}, parabolic_cone={"final": (0.5, 0.5), "pace": 2.0})
    epochs = claims.epochs_to_match_relu(found).median()
    assert (epochs["relu"], epochs["parabolic_cone"]) == (7, 13)
    outcomes = claims.faster_training(found).outcomes
    assert outcomes == {"cone": "supported", "parabolic_cone": "not supported"}


@pytest.mark.parametrize("size", [{"seeds": 5}, {"seeds": 1}, {"epochs": 1}])
def test_a_small_run_cannot_show_faster_training(size):
    claim = claims.faster_training(findings(**size, cone={"pace": 1.0}))
    assert claim.outcomes == {"cone": "inconclusive"}


def test_one_small_slope_in_twenty_refutes_never():
    steep = {"slope": 1.0, "small": 0.0}
    claim = claims.steep_slopes(findings(cone=steep, parabolic_cone=steep | {"small": 0.05}))
    assert claim.outcomes == {"cone": "supported", "parabolic_cone": "not supported"}


@pytest.mark.parametrize(
    ("cone", "count", "outcome"),
    [
        ((0.70, 0.70), 8, "supported"),
        ((0.5, 0.6), 8, "not supported"),
        ((0.7, 0.7), 5, "inconclusive"),
    ],
)
def test_fewer_strips_is_tested_across_tables(cone, count, outcome):
    table = findings(seeds=3, widths=(4, 8), cone={"final": cone})
    suite = analyse_suite(dict.fromkeys("abcdefgh"[:count], table))
    assert claims.fewer_strips(suite).outcomes == {"cone": outcome}


def test_without_cones_or_tables_every_claim_is_inconclusive():
    tested = claims.all_claims(findings(gelu={}), None)
    assert [claim.summary.split(",")[0] for claim in tested] == ["inconclusive"] * 4


def test_the_open_question_is_answered_from_slopes_and_gradients():
    found = findings(
        gelu={"slope": 0.6, "pace": 0.4},
        cone={"slope": 1.0, "pace": 0.6},
        parabolic_cone={"slope": 2.0, "pace": 1.5, "norm": 80.0},
    )
    answer = slopes.slope_answer(found)
    assert "went with fewer epochs" in answer
    assert "blew up with parabolic_cone." in answer
    assert "No gradient blew up" in slopes.slope_answer(findings(cone={}))


def test_a_narrowed_run_says_so_and_more_seeds_do_not():
    full = PROTOCOLS["cifar10"].settings
    assert scope("cifar10", full | {"seeds": 10}) == "This is the full cifar10 protocol."
    narrowed = scope("cifar10", full | {"epochs": 2, "widths": [10]})
    assert "not the full protocol (epochs: 2 in place of 30; widths: 10 in place of" in narrowed
