import numpy as np
import pytest
import torch
from PIL import Image

from hyperstrip.errors import InputError
from hyperstrip.paper import toys
from hyperstrip.paper.figures import draw_figures


def test_one_cone_neuron_learns_xor_and_one_relu_neuron_never_does():
    cones, relus = ([toys.one_neuron(name, s) for s in range(20)] for name in ("cone", "relu"))
    assert sum(toys.accuracy(model, toys.XOR) == 1 for model in cones) >= 19
    assert max(toys.accuracy(model, toys.XOR) for model in relus) == 0.75
    assert sum(p.numel() for p in cones[0].parameters()) == 3


def test_two_cone_neurons_enclose_the_disc_and_two_relu_neurons_do_not():
    fresh = toys.disc_in_ring(2000, seed=1)
    for seed in range(5):
        assert toys.accuracy(toys.two_neurons("cone", seed), fresh) >= 0.99
        assert 0.7 < toys.accuracy(toys.two_neurons("relu", seed), fresh) < 0.9


def test_every_figure_is_drawn_without_touching_the_global_generator(tmp_path):
    before = torch.get_rng_state()
    paths = draw_figures(tmp_path / "new" / "figures")
    assert torch.equal(before, torch.get_rng_state())
    assert sorted(paths) == sorted((tmp_path / "new" / "figures").iterdir())
    assert [path.name[:8] for path in paths[:5]] == [f"figure-{n}" for n in range(1, 6)]
    for path in paths:
        pixels = np.asarray(Image.open(path).convert("RGB"))
        assert (np.ptp(pixels, axis=-1) > 20).mean() > 0.003, f"{path.name} has no colour"


def test_a_file_in_the_folders_place_is_named_and_kept(tmp_path):
    (taken := tmp_path / "taken").write_text("mine")
    with pytest.raises(InputError, match="taken"):
        draw_figures(taken)
    assert taken.read_text() == "mine"
