import io

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.colors import to_rgb
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from torch import nn

import hyperstrip as hs
from hyperstrip.geometry import Strip, neurons, plot_regions

X, Y = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


@pytest.fixture
def ax():
    return Figure().subplots()


def xor_network(*rest):
    model = nn.Sequential(nn.Linear(2, 1), hs.Cone(), *rest)
    model[0].load_state_dict({"weight": torch.full((1, 2), 2.0), "bias": -torch.ones(1)})
    return model


def two_logits():
    layer = nn.Linear(1, 2, bias=False)
    layer.load_state_dict({"weight": torch.tensor([[-1.0], [1.0]])})
    return layer


def points_on_their_own_colour(ax):
    regions = [c for c in ax.collections if isinstance(c, ContourSet)]
    shade = {to_rgb(c.get_facecolor()[0]): c.get_paths()[0] for c in regions}
    return sum(
        shade[to_rgb(marks.get_facecolor()[0])].contains_points(marks.get_offsets()).sum()
        for marks in ax.collections
        if marks not in regions
    )


@pytest.mark.parametrize("labels", [Y, torch.tensor(Y).float(), np.array(["a", "b"])[Y], 2 * Y - 1])
@pytest.mark.parametrize(
    "model",
    [xor_network(), xor_network(nn.Sigmoid()), xor_network(two_logits()), Strip([2, 2], -1)],
)
def test_regions_match_the_classes_and_lines_lie_on_the_edges(model, labels, ax):
    plot_regions(model, X, labels, ax)
    assert points_on_their_own_colour(ax) == 4
    sums = [line.get_xydata().sum(axis=1) for line in ax.lines]
    assert np.allclose(sums, [[0.5, 0.5], [1.5, 1.5]])


def test_any_estimator_is_drawn_and_names_stay_text(ax):
    x = pd.DataFrame(X * [1, 1000], columns=[r"$\oops$", "b"])
    y = np.array([r"$\no$", "_b", "c", "c"])
    plot_regions(KNeighborsClassifier(1).fit(x, y), x, y, ax, neurons=[Strip([4, 0], 0)])
    ax.figure.savefig(io.BytesIO())
    assert points_on_their_own_colour(ax) == 4
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"$\no$", "_b", "c"]
    assert [line.get_xdata().tolist() for line in ax.lines] == [[0, 0], [0.5, 0.5]]


def test_a_strip_estimator_brings_its_strips(ax):
    model = hs.sklearn.StripClassifier(1, random_state=0).fit(X, Y)
    plot_regions(model, X, Y, ax)
    assert (points_on_their_own_colour(ax), len(ax.lines)) == (4, 2)
    assert neurons(model)[0].side(X)[0] == -neurons(model)[0].side(X)[1]


def test_values_get_a_colour_bar(ax):
    plot_regions(LinearRegression().fit(X, X @ [10, 20]), X, X @ [10, 20], ax)
    low, high = ax.figure.axes[1].get_ylim()
    assert low <= 0 < 30 <= high


def test_the_model_is_left_as_it_was(ax):
    model = xor_network(nn.BatchNorm1d(1), nn.Dropout().eval())
    plot_regions(model, X, ax=ax)
    assert [layer.training for layer in model] == [True, True, True, False]
    assert model[2].num_batches_tracked == 0


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [(np.ones((4, 3)), Y, "two columns"), (X, Y[:3], "4 rows"), (X * np.nan, Y, "NaN")],
)
def test_bad_points_are_named(x, y, message, ax):
    with pytest.raises(hs.InputError, match=message):
        plot_regions(xor_network(), x, y, ax)


def test_columns_in_another_order_than_the_models_are_refused():
    x = pd.DataFrame({"a": [0.0, 1, 2], "b": [5.0, 3, 9]})
    model = LinearRegression().fit(x, x["a"])
    with pytest.raises(hs.InputError, match=r"Give the model's: \['a', 'b'\]"):
        plot_regions(model, x[["b", "a"]], ax=Figure().subplots())
