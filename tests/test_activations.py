import sys
from functools import partial

import pytest
import torch
from torch import nn

import hyperstrip as hs
from hyperstrip.activations import BUILT_IN, resolve

Z = torch.linspace(-2, 4, 7)


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_name_makes_new_layers_that_compute_it(name):
    others = {"identity": torch.clone, "abs": torch.abs, "parameterized_cone": hs.functional.cone}
    expected = others.get(name) or getattr(hs.functional if "cone" in name else nn.functional, name)
    activation = resolve(name)
    assert activation() is not activation()
    assert torch.equal(activation()(Z), expected(Z))


def test_names_as_people_type_them():
    assert resolve(" Parabolic-Cone ") == resolve("parabolic_cone") == resolve(hs.ParabolicCone)


@pytest.mark.parametrize("own", [torch.sin, nn.Softsign, partial(nn.LeakyReLU, 0.5), nn.PReLU()])
def test_functions_classes_and_modules_become_separate_layers(own):
    layer = resolve(own)()
    assert isinstance(layer, nn.Module)
    assert layer is not own
    reference = own() if isinstance(own, type | partial) else own
    assert torch.equal(layer(Z), reference(Z))


def test_a_users_function_cannot_take_a_built_in_name():
    assert resolve(torch.tanh).name == "own_tanh"


def test_a_file_in_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "my_bends.py").write_text("def double(z): return 2 * z")
    monkeypatch.chdir(tmp_path)
    path = list(sys.path)
    assert torch.equal(resolve("my_bends.py:double")()(Z), 2 * Z)
    assert sys.path == path


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("conne", "Did you mean 'cone'"),
        ("no_such_module:f", "No module named"),
        ("math:nothing", "no attribute"),
        ("math:pi", "is a float"),
        (":f", "module:name"),
    ],
)
def test_bad_names_get_one_line(spec, message):
    with pytest.raises(hs.InputError, match=message) as caught:
        resolve(spec)
    assert "\n" not in str(caught.value)
