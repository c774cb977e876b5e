import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hyperstrip as hs
from hyperstrip.analysis.design import Design, Scale
from hyperstrip.analysis.findings import analyse

FIXED = Design("accuracy", chance=0.5)
RESPLIT = Design("accuracy", chance=0.5, resplit=True, test_to_train=1 / 3)
KEYS = ["activation", "width", "lr", "seed"]


def trials(means, seeds=10, noise=0.002, rng=0):
    """`means` maps a name or (name, width, rate) to a score, or to (validation, test) scores."""
    rng = np.random.default_rng(rng)
    rows = [
        (*((key, 4, 0.01) if isinstance(key, str) else key), seed, *rng.normal(mean, noise, 2))
        for key, mean in means.items()
        for seed in range(seeds)
    ]
    table = pd.DataFrame(rows, columns=[*KEYS, "val_accuracy", "test_accuracy"])
    return table.assign(status="ok", parameters=10 * table["width"])


def diverge(table, where):
    table = table.copy()
    table.loc[table.eval(where), ["status", "val_accuracy", "test_accuracy"]] = ["diverged"] + [
        np.nan
    ] * 2
    return table


def outcomes(table, design=FIXED):
    return analyse(table, None, design).verdicts["verdict"].tolist()


def test_all_four_verdicts_in_words():
    table = trials({"relu": 0.8, "cone": 0.85, "tanh": 0.7, "gelu": 0.8, "elu": 0.8})
    table.loc[table["activation"] == "elu", "test_accuracy"] += np.tile([-0.05, 0.05], 5)
    found = analyse(table, None, FIXED)
    assert outcomes(table) == ["better", "worse", "equivalent", "inconclusive"]
    assert list(found.verdicts)[:8] == (
        ["activation", "baseline", "width", "difference", "low", "high", "p_adjusted", "verdict"]
    )
    assert found.headline == "cone beats relu at width 4."
    assert found.recommendation.startswith("Use cone at width 4: test accuracy 85.1%, against 80.")
    assert found.sentences[2] == "gelu does not help here: it gains at most 0.1 points on relu."
    most = 100 * found.verdicts["high"][3]
    assert f"is undecided: it may gain up to {most:.1f} points" in found.sentences[3]
    assert "seed noise alone" in str(found)
    assert "seed noise alone" not in str(analyse(table, None, RESPLIT))


def test_the_choice_rests_on_validation_and_prefers_a_narrow_baseline():
    means = {("relu", 4, 0.01): 0.8, ("relu", 8, 0.01): 0.801, ("cone", 4, 0.01): (0.802, 0.9)}
    assert analyse(trials(means), None, FIXED).choice == ("relu", 4)
    means["cone", 8, 0.01] = (0.85, 0.7)
    assert analyse(trials(means), None, FIXED).choice == ("cone", 8)


def test_without_validation_scores_a_rate_that_diverges_is_not_chosen():
    table = trials({("relu", 4, 0.01): 0.8, ("relu", 4, 0.1): 0.8}).assign(val_accuracy=np.nan)
    table = diverge(table, "lr == 0.01 and seed == 0")
    assert set(analyse(table, None, FIXED).chosen["lr"]) == {0.1}


@pytest.mark.parametrize("design", [FIXED, RESPLIT])
def test_the_rate_is_chosen_on_validation_data(design):
    means = {"relu": 0.8, ("cone", 4, 0.01): (0.9, 0.7), ("cone", 4, 0.1): (0.6, 0.99)}
    assert outcomes(trials(means), design) == ["worse"]


def test_a_fixed_test_set_pools_seeds_and_a_resplit_does_not():
    table = trials({("relu", 4, 0.01): 0.8, ("relu", 4, 0.1): 0.7})
    table.loc[table.eval("lr == 0.1 and seed == 3"), "val_accuracy"] = 0.9
    assert set(analyse(table, None, FIXED).chosen["lr"]) == {0.01}
    assert analyse(table, None, RESPLIT).chosen.query("lr == 0.1")["seed"].tolist() == [3]


def test_rates_are_pooled_over_the_seeds_that_they_share():
    table = trials({("relu", 4, 0.01): 0.8, ("relu", 4, 0.1): 0.79})
    table.loc[table["seed"] == 9, "val_accuracy"] += 0.2
    table = table.query("not (lr == 0.01 and seed == 9)")
    assert set(analyse(table, None, FIXED).chosen["lr"]) == {0.01}


def test_validation_loss_breaks_ties():
    table = trials({("relu", 4, rate): 0.8 for rate in (0.001, 0.01, 0.1)}, noise=0)
    curves = table.assign(epoch=1, val_loss=np.where(table["lr"] == 0.01, 0.2, 0.3))
    assert set(analyse(table, curves, RESPLIT).chosen["lr"]) == {0.01}


@pytest.mark.slow
def test_an_unlucky_choice_of_rate_names_no_winner():
    """Equal activations, whose rates differ by less than noisy validation can tell."""
    rates = {0.001: 0.785, 0.01: 0.8, 0.1: 0.785}
    studies = range(1, 1501)  # each width stands for a study, judged by its unadjusted p
    means = {(n, w, rate): rates[rate] for n in ("relu", "cone") for w in studies for rate in rates}
    table = trials(means, noise=0.01)
    table["val_accuracy"] += np.random.default_rng(1).normal(0, 0.03, len(table))
    found = analyse(table, None, FIXED)
    unguarded = analyse(found.chosen[list(table)], None, FIXED)
    assert (found.verdicts["p"] < 0.05).mean() <= 0.05
    assert (unguarded.verdicts["p"] < 0.05).mean() > 0.15


@pytest.mark.parametrize(("best", "edge"), [(0.001, "lowest"), (0.01, ""), (0.1, "highest")])
def test_a_best_rate_at_the_edge_is_named(best, edge):
    means = {("relu", 4, rate): 0.9 if rate == best else 0.7 for rate in (0.001, 0.01, 0.1)}
    found = analyse(trials(means), None, FIXED)
    assert found.scores["edge"].tolist() == [edge]
    assert ("at the edge" in str(found)) == (f"than {best} for relu" in str(found)) == bool(edge)


@pytest.mark.parametrize(("control", "unbeaten"), [(0.85, "identity"), (0.8, "")])
def test_a_winner_is_held_against_the_control(control, unbeaten):
    found = analyse(trials({"relu": 0.8, "cone": 0.85, "identity": control}), None, FIXED)
    assert found.verdicts["no_better_than"].tolist() == [unbeaten, ""]
    assert ("not shown to beat the identity control" in found.headline) == bool(unbeaten)


def test_the_headline_does_not_hide_a_winner_s_losses():
    means = {"relu": 0.8, "cone": 0.85, ("relu", 8, 0.01): 0.9, ("cone", 8, 0.01): 0.85}
    headline = analyse(trials(means), None, FIXED).headline
    assert headline == "cone beats relu at width 4. Worse than relu: cone at width 8."


def test_a_diverged_trial_counts_against_its_activation():
    table = diverge(trials({"relu": 0.8, "cone": 0.85}), "activation == 'cone' and seed < 3")
    found = analyse(table, None, FIXED)
    assert found.scores["mean"][1] == pytest.approx(0.7 * 0.85 + 0.3 * 0.5, abs=0.002)
    assert outcomes(table) == ["inconclusive"]
    assert "3 of 20 trials diverged (cone 3)" in str(found)


@pytest.mark.parametrize("chance", [0.5, None])
def test_diverging_never_beats_finishing(chance):
    table = diverge(trials({"relu": 0.3, "cone": 0.9}), "activation == 'cone'")
    found = analyse(table, None, Design("accuracy", chance=chance))
    assert found.verdicts["difference"][0] <= 0
    assert found.verdicts["verdict"][0] in ("worse", "inconclusive")
    assert pd.isna(found.narrowest_width["width"][1])


@pytest.mark.parametrize("design", [FIXED, RESPLIT])
def test_a_rate_that_diverges_is_not_chosen(design):
    table = diverge(trials({("relu", 4, 0.01): 0.9, ("relu", 4, 0.1): 0.4}), "lr == 0.01")
    assert set(analyse(table, None, design).chosen["lr"]) == {0.1}


@pytest.mark.parametrize("design", [FIXED, RESPLIT, Design("accuracy")])
def test_degenerate_studies(design):
    table = trials({"relu": 0.8, "cone": 0.8}, noise=0)
    cases = [
        (table, ["equivalent"], "No other activation gains"),
        (table.query("seed == 0"), ["inconclusive"], "No verdict from 1 paired seed:"),
        (diverge(table, "seed >= 0"), ["inconclusive"], "every trial diverged"),
        (diverge(table, "activation == 'cone'"), ["worse"], "No other activation gains"),
        (table.query("activation == 'relu'"), [], "nothing to compare"),
        (table.assign(test_accuracy=np.nan), ["inconclusive"], "0 paired seeds"),
    ]
    for case, verdicts, headline in cases:
        found = analyse(case, None, design)
        assert found.verdicts["verdict"].tolist() == verdicts
        assert headline in found.headline
        assert "nan" not in str(found)


def test_networks_that_learned_nothing_are_named():
    one = analyse(trials({"relu": 0.45, "cone": 0.8}), None, FIXED)
    assert "45.0% for relu at its best and 50.0% for a constant" in one.recommendation
    assert "no network beats" in str(analyse(trials({"relu": 0.45, "cone": 0.4}), None, FIXED))


def test_only_shared_seeds_are_paired():
    table = trials({"relu": 0.8, "cone": 0.8}, noise=0)
    table["test_accuracy"] += table["seed"] / 100
    found = analyse(table.query("activation == 'relu' or seed > 2"), None, FIXED)
    assert found.verdicts.loc[0, ["difference", "seeds"]].tolist() == [0, 7]
    assert "as few as 7 of 10" in str(found)


def test_narrowest_width_and_fewest_epochs():
    finals = {"relu": (0.7, 0.8, 0.9), "cone": (0.8, 0.895, 0.95), "tanh": (0.6, 0.7, 0.88)}
    means = {(n, w, 0.01): s for n in finals for w, s in zip((2, 4, 8), finals[n], strict=True)}
    table = trials(means, noise=0)
    curves = table.merge(pd.DataFrame({"epoch": range(1, 11)}), how="cross")
    curves["test_accuracy"] -= 0.02 * (10 - curves["epoch"])
    found = analyse(table, curves, FIXED)
    assert found.answers == [
        "Narrowest width to bring the mean within 1.0 points of relu's best "
        "(90.0%; not a significance test): 4 for cone; 8 for relu; not reached by tanh.",
        "Fewest epochs to get there: 7 for cone; 10 for relu; not reached by tanh.",
    ]
    assert found.narrowest_width["parameters"].tolist()[:2] == [80, 40]
    assert found.fewest_epochs["width"].tolist()[:2] == [8, 8]


@given(st.integers(0, 2**32), st.booleans())
def test_row_order_and_the_metric_s_direction_change_no_verdict(seed, resplit):
    rng = np.random.default_rng(seed)
    names = ("relu", "cone", "tanh")
    means = {(n, 4, rate): rng.normal(0.8, 0.01) for n in names for rate in (0.01, 0.1)}
    table = diverge(trials(means, noise=0.005, rng=rng), "seed == 0 and lr == 0.1")
    shared = {"margin": 0.01, "resplit": resplit, "test_to_train": 0.25}
    gain = analyse(table, None, Design("accuracy", chance=0.5, **shared)).verdicts
    flipped = table.assign(
        val_log_loss=1 - table["val_accuracy"], test_log_loss=1 - table["test_accuracy"]
    ).sample(frac=1, random_state=rng)
    loss = analyse(flipped, None, Design("log_loss", chance=0.5, **shared)).verdicts
    loss = loss.sort_values("activation")
    assert loss["verdict"].tolist() == gain["verdict"].tolist()
    assert -loss["high"].to_numpy() == pytest.approx(gain["low"].to_numpy())


def test_the_global_generator_is_left_alone():
    table = trials({"relu": 0.8, "cone": 0.81})
    before = np.random.get_state()  # noqa: NPY002
    assert str(analyse(table, None, FIXED)) == str(analyse(table, None, FIXED))
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


@pytest.mark.parametrize("sign", [1, -1])
def test_a_mean_that_a_few_seeds_spoil_is_explained(sign):
    design = Design("accuracy", chance=0.0, own_scale=Scale("fit", 0.01, sign))
    table = trials({"relu": 0.5 * sign, "cone": 0.5 * sign}, noise=1e-5)
    table.loc[table["activation"] == "relu", "test_accuracy"] -= 0.001 * sign
    assert "very poor" not in str(analyse(table, None, design))
    table.loc[table.index[-1], "test_accuracy"] = -12 * sign
    said = str(analyse(table, None, design))
    median, worst = ("0.500", "−12.000") if sign > 0 else ("−0.500", "12.000")
    assert f"mean of cone at width 4. Its median is {median} and the worst {worst}." in said


def test_networks_that_predict_the_large_class_get_no_advice_to_keep_the_baseline():
    rounded = round(float(np.float32(178 / 180)), 7)
    assert rounded > 178 / 180
    table = trials({"relu": rounded, "cone": rounded}, noise=0)
    found = analyse(table, None, Design("accuracy", chance=178 / 180))
    assert found.headline.startswith("No verdict: no network beats a constant")
    assert "Use " not in found.recommendation
    assert "balanced_accuracy or auc" in found.caveats[0]
    assert "balanced_accuracy" not in str(analyse(table, None, FIXED))


def test_doubt_at_a_width_too_narrow_to_use_does_not_hide_the_answer():
    rng = np.random.default_rng(0)
    rows = [
        {"activation": name, "width": width, "seed": seed, "accuracy": rng.normal(mean, spread)}
        for name in ("relu", "cone")
        for width, mean, spread in ((2, 0.6, 0.05), (8, 0.9, 0.001))
        for seed in range(10)
    ]
    (sentence,) = hs.verdict(rows).sentences
    assert sentence.startswith("cone gains at most 0.")
    assert sentence.endswith("on relu from width 8 up, and is undecided below.")
