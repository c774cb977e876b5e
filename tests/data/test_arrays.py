import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

from hyperstrip.data.sources import load_data
from hyperstrip.data.summary import fingerprint
from hyperstrip.errors import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 4))
Y = np.arange(30) % 3
PIXELS = RNG.integers(256, size=(30, 12, 12, 3), dtype=np.uint8)


def test_every_form_of_the_same_numbers_is_the_same_data():
    tensors = torch.tensor(X, requires_grad=True), torch.tensor(Y)
    forms = [(X, Y), [X.tolist(), Y.tolist()], (X, Y[:, None] * 1.0), tensors]
    forms += [TensorDataset(*tensors), (pd.DataFrame(X, index=Y), pd.Series(Y))]
    forms += [(X.astype(object), np.array(["b", "a", "c"])[Y])]
    assert len({fingerprint(load_data(form)) for form in forms}) == 1
    data = load_data((X, Y))
    np.testing.assert_array_equal(data.x, X.astype(np.float32))
    assert load_data(data) is data


def test_images_become_channels_last():
    first = torch.tensor(PIXELS).permute(0, 3, 1, 2)
    pictures = [(Image.fromarray(image), label) for image, label in zip(PIXELS, Y, strict=True)]
    for form in ((PIXELS, Y), (PIXELS.astype(int), Y), (first, Y), pictures):
        np.testing.assert_array_equal(load_data(form).x, PIXELS, strict=True)
    scaled = load_data(TensorDataset(first / 256, torch.tensor(Y)))
    np.testing.assert_array_equal(scaled.x, PIXELS / np.float32(256), strict=True)
    assert load_data((PIXELS[..., 0], Y)).x.shape == (30, 12, 12, 1)


def test_missing_targets_groups_and_a_test_set():
    y = np.where(np.arange(30) == 0, np.nan, X[:, 0])
    data = load_data((X[:20], y[:20]), test=(X[20:], y[20:]), group=np.arange(20) // 2)
    np.testing.assert_array_equal(data.y, y[1:])
    assert data.test.tolist() == list(range(19, 29))
    assert data.groups[1] == data.groups[2] != data.groups[3]
    assert data.notes == ("Left out 1 row with no target",)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ((X, Y[1:]), {}, r"\(30, 4\) and y \(29,\)"),
        ((X, np.eye(3)[Y]), {}, r"y \(30, 3\)"),
        ((X, Y * 0), {}, "only one class"),
        (([[1, 2], [3]], [0, 1]), {}, "differ in shape"),
        ((PIXELS * np.nan, Y), {}, "NaN"),
        ((X, Y), {"test": (X[:, 1:], Y)}, "same way"),
        ((X, Y), {"test": (X + 1, Y * np.nan)}, "no target"),
        ((PIXELS, Y), {"test": (PIXELS / 255, Y)}, "same way"),
        ((PIXELS, Y), {"image_size": 8}, "does not apply"),
        ((X, Y), {"group": "site"}, "a label for each"),
        ((X, Y), {"test": pd.DataFrame(X)}, "has to be"),
        (X, {}, "type ndarray"),
        (DataLoader(TensorDataset(torch.tensor(X))), {}, "type DataLoader"),
        ([{"x": 1}] * 3, {}, "pairs"),
        ("no such folder", {}, "no file or folder"),
        ("digits", {"target": "x"}, "does not apply"),
    ],
)
def test_bad_input(source, options, message):
    with pytest.raises(InputError, match=message):
        load_data(source, **options)


def test_pixels_from_0_to_255_are_read_alike_as_floats():
    pixels, y = RNG.integers(256, size=(20, 8, 8), dtype=np.uint8), np.arange(20) % 2
    assert fingerprint(load_data((pixels.astype(float), y))) == fingerprint(load_data((pixels, y)))
    for scaled in (pixels / 255, pixels / 100, (pixels > 99).astype(float)):
        np.testing.assert_allclose(load_data((scaled, y)).x[..., 0], scaled, rtol=1e-6)
