import base64
import functools
import io
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

import hyperstrip as hs
from hyperstrip.function_layer import FunctionLayer
from hyperstrip.surgery.calls import Call
from hyperstrip.surgery.tally import Tally

X = torch.randn(96, 4, generator=torch.Generator().manual_seed(0))
LABELS = torch.zeros(96, dtype=torch.long)


def only_row(model, data):
    (row,) = hs.diagnose(model, data).rows
    return row


def mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), hs.Cone(inplace=True), nn.Linear(6, 5), nn.ReLU(True))


def test_every_figure_on_inputs_worked_by_hand():
    z = torch.tensor([[-1.0, 0.5, 1.0], [0.0, 1.5, 1.0], [0.5, 2.0, 1.0], [0.5, 3.0, 1.0]])
    assert only_row(hs.Cone(), z) == pytest.approx(
        {
            **{"name": "0", "kind": "cone", "units": 3, "samples": 4, "non_finite": 0},
            **{"below": 2 / 12, "inside": 8 / 12, "beyond": 2 / 12, "past_apex": 3 / 12},
            **{"dead": 0, "linear": 2 / 3, "mean_slope": 1, "fp16_headroom": 65504 / 3},
        }
    )
    parabolic = only_row(hs.ParabolicCone(), z)
    assert (parabolic["dead"], parabolic["linear"]) == (1 / 3, 0)
    assert parabolic["mean_slope"] == pytest.approx(16 / 12)
    relu = only_row(nn.ReLU(), z - 0.75)
    assert (relu["dead"], relu["linear"], relu["mean_slope"]) == (1 / 3, 1 / 3, 7 / 12)


@given(st.floats(0.5, 3), st.floats(-1, 3), st.floats(-2, 2))
def test_inside_is_where_a_parameterized_cone_is_positive(alpha, beta, gamma):
    cone = hs.ParameterizedCone(4, alpha, beta, gamma)
    cone.gamma.data += torch.arange(4) / 4
    row = only_row(cone, X)
    assert row["inside"] == pytest.approx(float((cone(X) > 0).float().mean()))
    assert row["past_apex"] == pytest.approx(float(X.gt(cone.gamma).float().mean()))
    assert row["below"] + row["inside"] + row["beyond"] == pytest.approx(1)


@pytest.mark.parametrize(
    "data",
    [
        (X,),
        (X, LABELS),
        [X, LABELS],
        {"input": X, "label": LABELS},
        X.split(40),
        list(X.split(40)),
        DataLoader(X, batch_size=10),
        DataLoader(TensorDataset(X, LABELS), batch_size=7),
    ],
)
def test_every_way_to_pass_the_same_rows_gives_the_same_table(data):
    found, expected = (hs.diagnose(mlp(), d).to_frame() for d in (data, X))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-5)


def test_an_endless_loader_can_be_cut_short():
    assert hs.diagnose(mlp(), iter(lambda: X, None), batches=2).rows[0]["samples"] == 192


def test_inference_mode_autocast_and_a_pending_backward():
    model = nn.Sequential(nn.BatchNorm1d(4), *mlp())
    loss = model(X).sum()
    with torch.inference_mode(), torch.autocast("cpu"):
        assert hs.diagnose(model, X).rows[0]["mean_slope"] == 1
    assert all(p.grad is None for p in model.parameters())
    loss.backward()


def test_calls_get_rows_and_a_shared_layer_gets_one_for_each_layer_before_it():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers, self.act = nn.ModuleList(nn.Linear(4, 4) for _ in "ab"), nn.ReLU()

        def forward(self, x):
            for layer in [*self.layers] * 3:
                x = self.act(layer(x))
            x = hs.functional.cone(F.leaky_relu(-1 - x, 0.5))
            return hs.functional.parameterized_cone(x, 2.0, 1.0, -99.0)

    table = hs.diagnose(Net(), X).to_frame().set_index("name")
    assert list(table.index) == ["act", "act #2", "leaky_relu()", "cone()", "parameterized_cone()"]
    assert list(table.samples) == [288, 288, 96, 96, 96]
    assert table.mean_slope["leaky_relu()"] == 0.5
    assert table.beyond["parameterized_cone()"] == 1


def test_activations_of_any_kind_are_seen():
    cone = functools.partial(hs.functional.parameterized_cone, alpha=2.0, beta=1.0, gamma=-9.0)
    model = nn.Sequential(FunctionLayer(torch.sin), nn.PReLU(4), nn.Tanh(), FunctionLayer(cone))
    kinds = [row["kind"] for row in hs.diagnose(model, X).rows]
    assert kinds == ["other", "prelu", "tanh", "parameterized_cone"]


def test_units_of_a_transformer_in_inference_lie_on_the_last_axis():
    layer = nn.TransformerEncoderLayer(4, 2, 10, batch_first=True).eval()
    row = only_row(layer, X.reshape(8, 12, 4))
    assert (row["name"], row["units"], row["samples"]) == ("activation", 10, 96)


@pytest.mark.parametrize(
    ("layer", "z", "words"),
    [
        (nn.ReLU(), X - 9, "dead at 0 (100%)"),
        (hs.Cone(), X / 9, "act as linear"),
        (hs.Cone(), X + 9, "miss the strip"),
        (hs.ParabolicCone(), X * 9, "gradients may explode"),
        (hs.ParabolicCone(), X * 40, "close to overflowing fp16"),
        (hs.ParabolicCone(), X * 300, "Values overflow fp16"),
        (hs.ParabolicCone(), X.half() * 300, "Values overflow fp16"),
        (hs.Cone(), X.log(), "NaN or infinite"),
        (nn.ReLU(), X[0], "Too few inputs"),
        (hs.Cone(), X + 1, "Nothing looks wrong"),
    ],
)
def test_it_says_what_is_wrong_and_still_plots(layer, z, words):
    diagnosis = hs.diagnose(layer, z)
    assert words in " ".join(str(diagnosis).split())
    figure = diagnosis.plot()
    assert len(figure.axes) == 1
    plt.close(figure)


def test_the_plot_shows_the_inputs_and_the_curve():
    figure = hs.diagnose(nn.Sequential(hs.ParameterizedCone(4, 2), nn.ReLU()), X / 4 + 5).plot("0")
    (axes,) = figure.axes
    z, y = axes.lines[0].get_data()
    np.testing.assert_allclose(y, z * (2 - z), atol=1e-4)
    heights, edges, _ = axes.patches[1].get_data()
    assert np.average(edges[:-1], weights=heights) == pytest.approx(5, abs=0.15)
    plt.close(figure)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (mlp(), [], "at least one row"),
        (mlp(), X[:0], "at least one row"),
        (nn.Linear(4, 2), X, "No activation"),
        (mlp(), X.numpy(), "ndarray. Pass"),
        (mlp(), pd.DataFrame(X.numpy()), "DataFrame. Pass"),
        (mlp(), TensorDataset(X), "Wrap it in a DataLoader"),
        (mlp(), X.double(), "does not run.*float64"),
        (mlp().to("meta"), X, "meta device"),
        (mlp().state_dict(), X, "Pass a torch.nn.Module"),
    ],
)
def test_bad_input(model, data, message):
    with pytest.raises(hs.InputError, match=message):
        hs.diagnose(model, data)


@pytest.mark.parametrize("alpha_on", ["meta", "cpu"])
def test_numbers_beside_tensors_give_edges_on_the_inputs_device(alpha_on):
    """The meta device stands in for a GPU: it too refuses to mix with vectors on the CPU."""
    z, alpha = X.to("meta"), torch.ones(4, device=alpha_on)
    call = Call.of("parameterized_cone", hs.functional.parameterized_cone, (z, alpha, 1.0, 1.0), {})
    tally = Tally(call, 1)
    assert {edge.device for edge in (tally.low, tally.apex, tally.high)} == {z.device}


def test_a_notebook_gets_the_table_the_warnings_and_the_chart_with_names_escaped():
    model = nn.Sequential()
    model.add_module("<b>$x^$ & co", nn.ReLU())
    opened = plt.get_fignums()
    page = hs.diagnose(model, X - 9)._repr_html_()
    assert "<b>" not in page
    assert "<td>&lt;b&gt;$x^$ &amp; co</td><td>relu</td><td>4</td>" in page
    assert "dead at &lt;b&gt;" in page
    assert plt.imread(io.BytesIO(base64.b64decode(re.search('base64,(.*?)"', page)[1]))).std() > 0
    assert plt.get_fignums() == opened


@pytest.mark.parametrize(
    ("backend", "left_open"),
    [("agg", True), ("inline", False), ("module://matplotlib_inline.backend_inline", False)],
)
def test_a_plot_is_left_open_except_where_a_notebook_would_draw_it_twice(
    monkeypatch, backend, left_open
):
    monkeypatch.setattr(plt, "get_backend", lambda: backend)
    figure = hs.diagnose(mlp(), X).plot()
    assert plt.fignum_exists(figure.number) == left_open
    plt.close(figure)
