import pickle
import pickletools
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import datasets
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hyperstrip.activations import CONES
from hyperstrip.errors import InputError
from hyperstrip.sklearn import StripClassifier, StripRegressor

XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
MOONS = datasets.make_moons(200, noise=0.2, random_state=0)


@parametrize_with_checks([StripClassifier(), StripRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("activation", CONES)
def test_one_strip_learns_xor(activation):
    models = [StripClassifier(1, seed, activation=activation).fit(*XOR) for seed in range(20)]
    assert sum(model.score(*XOR) == 1 for model in models) >= 19


def test_a_table_of_few_patterns_often_repeated_is_learned_whole():
    rng = np.random.default_rng(0)
    codes, answers = rng.integers(32, size=2000), rng.integers(2, size=32)
    x = codes[:, None] >> np.arange(5) & 1
    assert StripClassifier(random_state=0).fit(x, answers[codes]).score(x, answers[codes]) == 1


def test_pure_noise_is_not_learned():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(1300, 10)), rng.normal(size=1300)
    assert StripRegressor(random_state=0).fit(x[:300], y[:300]).score(x[300:], y[300:]) > -0.1


@pytest.mark.slow
@pytest.mark.parametrize("strips", [1, 2, 3])
def test_auto_finds_how_many_strips_made_the_data(strips):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 4))
    y = np.abs(x[:, :strips]).sum(axis=1) + rng.normal(0, 0.2, 500)
    assert StripRegressor("auto", random_state=0).fit(x, y).n_strips_ == strips


def test_auto_needs_one_strip_for_xor():
    model = StripClassifier("auto", random_state=0).fit(*XOR)
    assert (model.n_strips_, model.score(*XOR)) == (1, 1)


def test_weights_set_the_odds_whatever_their_scale():
    x, y = np.r_[MOONS[0], MOONS[0]], np.repeat([0, 1], 200)
    for scale in (1e-6, 1e6):
        model = StripClassifier(random_state=0).fit(x, y, sample_weight=scale * (1 + 3 * y))
        assert model.predict_proba(x)[:, 1] == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(("class_weight", "odds"), [(None, 1 / 3), ("balanced", 1), ({"b": 9}, 3)])
def test_class_weights_set_the_odds(class_weight, odds):
    x, y = np.tile(MOONS[0], (4, 1)), np.repeat(list("aaab"), 200)
    model = StripClassifier(random_state=0, class_weight=class_weight).fit(x, y)
    assert model.predict_proba(x)[:, 1] == pytest.approx(odds / (1 + odds), abs=0.03)


def test_a_seed_fixes_the_model_for_any_row_order_and_thread_count():
    (x, y), threads = MOONS, torch.get_num_threads()
    first = StripClassifier(random_state=3).fit(x, y).predict_proba(x)
    torch.set_num_threads(1 if threads > 1 else 2)
    try:
        again = StripClassifier(random_state=3).fit(x[::-1], y[::-1]).predict_proba(x)
    finally:
        torch.set_num_threads(threads)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, StripClassifier(random_state=4).fit(x, y).predict_proba(x))


def test_the_global_generators_and_the_data_are_untouched():
    def states():
        legacy = np.random.get_state()  # noqa: NPY002
        return pickle.dumps((legacy, random.getstate(), torch.get_rng_state().tolist(), MOONS))

    before = states()
    StripClassifier().fit(*MOONS)
    assert states() == before


@pytest.mark.slow
def test_a_pipeline_in_a_parallel_search():
    pipeline = make_pipeline(StandardScaler(), StripClassifier(random_state=0))
    grid = {"stripclassifier__n_strips": [1, 8]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(*MOONS)
    assert search.best_params_ == {"stripclassifier__n_strips": 8}


@pytest.mark.slow
def test_a_pickle_is_plain_and_predicts_without_torch_or_numba():
    x = pd.DataFrame({"a": MOONS[0][:, 0], "b": np.where(MOONS[0][:, 1] > 0, "up", "down")})
    model = StripClassifier(random_state=0).fit(x, MOONS[1])
    saved = pickle.dumps((model, x, model.predict_proba(x)))
    words = {word for _, word, _ in pickletools.genops(saved) if isinstance(word, str)}
    assert {word for word in words if "hyperstrip" in word} == {"hyperstrip.sklearn"}
    code = (
        "import pickle, sys; model, x, p = pickle.load(sys.stdin.buffer);"
        "assert (model.predict_proba(x) == p).all(); model.describe();"
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-X", "utf8", "-c", code], input=saved, check=True)


def test_format_1_opens_and_a_later_format_is_refused():
    rule = {"coefficients": [[1.0, 1]], "low": [0.5], "high": [1.5], "effects": [[2.0]]}
    arrays = {k: np.array(v) for k, v in (rule | {"base": [1.0], "spread": [1.0, 1]}).items()}
    state = {"_format": 1, "n_features_in_": 2, "rules_": arrays | {"alpha": 1.0}}
    (model := StripRegressor()).__setstate__(state)
    assert model.predict(XOR[0]).tolist() == [-1, 3, 3, -1]
    with pytest.raises(ValueError, match="contains NaN"):
        model.predict([[0, np.nan]])
    with pytest.raises(InputError, match="Upgrade"):
        model.__setstate__(state | {"_format": 3})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit([[0, 0], [1, 1]], [0, np.nan]), "Input y contains NaN"),
        (lambda m: m.fit(XOR[0], ["a"] * 4), "only one class: a"),
        (lambda m: m.fit(*XOR, sample_weight=[1, 0, 0, 1]), "only one class: 0"),
        (lambda m: m.fit(*XOR, sample_weight=[1, -1, 1, 1]), "Negative"),
        (lambda m: m.fit(*XOR).predict([[1, 2, 3]]), "X has 3 features, but .* expecting 2"),
        (lambda m: m.describe(), "not fitted"),
        (lambda m: m.explain(XOR[0]), "not fitted"),
        (lambda m: m.fit(*XOR).plot_rules(XOR[0], [0, 1, 1, 7]), "y has 7"),
    ],
)
def test_bad_data_gets_the_usual_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call(StripClassifier())


@pytest.mark.parametrize(
    "setting",
    [
        *({"n_strips": value} for value in (0, 2.5, "many", True, 10**9)),
        {"activation": "gelu"},
        {"max_terms": 0},
        {"n_restarts": None},
        {"random_state": -1},
        {"prune": "no"},
        *({"class_weight": value} for value in ("even", {"0": 2}, {0: -1}, {0: 0, 1: 0}, [1, 2])),
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} is"):
        StripClassifier(**setting).fit(*XOR)


@pytest.mark.slow
def test_penguins(real_tables):
    table = pd.read_csv(real_tables / "penguins.csv").dropna(subset="body_mass_g")
    table = table.sample(frac=1, random_state=0)
    x = table.drop(columns=["species", "body_mass_g"])
    assert cross_val_score(StripClassifier(random_state=0), x, table["species"]).mean() > 0.97
    assert cross_val_score(StripRegressor(random_state=0), x, table["body_mass_g"]).mean() > 0.82


@pytest.mark.parametrize("activation", [*CONES, "relu"])
def test_a_straight_line_takes_one_rule_and_holds_beyond_the_data(activation):
    x, slopes = np.random.default_rng(0).normal(size=(100, 5)), np.array([1, -3, 0.5, 0, 2])
    model = StripRegressor(random_state=0, activation=activation).fit(x, x @ slopes + 7)
    assert model.n_strips_ == 1
    assert model.score(5 * x, 5 * x @ slopes + 7) > 0.999
