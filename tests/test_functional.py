import numpy as np
import pytest
import torch

from hyperstrip import InputError
from hyperstrip.functional import cone, parabolic_cone, parameterized_cone


@pytest.fixture
def z():
    return torch.randn(3, 4, 5, generator=torch.Generator().manual_seed(0))


def test_the_parameterized_cone_contains_the_other_two(z):
    torch.testing.assert_close(parameterized_cone(z, 1, 1, 1), cone(z))
    torch.testing.assert_close(parameterized_cone(z, np.float32(2), 1, 1), parabolic_cone(z))


@pytest.mark.parametrize(("dim", "shape"), [(0, (3, 1, 1)), (1, (4, 1)), (-1, (5,))])
def test_a_vector_runs_along_dim(z, dim, shape):
    beta = torch.arange(2.0 * shape[0])[::2]
    expected = beta.view(shape) - z**2
    torch.testing.assert_close(parameterized_cone(z, 2, beta, 0, dim=dim), expected)


def test_a_vector_input_is_all_channels():
    assert parameterized_cone(torch.ones(2), 1, torch.tensor([1.0, 2]), 1).tolist() == [1, 2]


@pytest.mark.parametrize("shape", [(), (1, 1, 1), (4, 1), (3, 1, 1), (3, 1, 5), (3, 4, 5)])
def test_other_shapes_broadcast(z, shape):
    gamma = torch.rand(shape, requires_grad=True)
    y, expected = parameterized_cone(z, 2, 0, gamma), -((z - gamma) ** 2)
    torch.testing.assert_close(y, expected)
    torch.testing.assert_close(*(torch.autograd.grad(t.sum(), gamma) for t in (y, expected)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: cone(z.long()), "not torch.int64"),
        (lambda z: parabolic_cone(z.numpy()), "not ndarray"),
        (lambda z: parameterized_cone(z, 0, 1, 1), "alpha is 0"),
        (lambda z: parameterized_cone(z, 1, [1, 2], 1), "is a list"),
        (lambda z: parameterized_cone(z, torch.ones(5), 1, 1), r"5 channels on dim=1.*\(3, 4, 5\)"),
        (lambda z: parameterized_cone(z, torch.ones(4), 1, 1, dim=4), "dim=4"),
        (lambda z: parameterized_cone(z[0, 0, 0], torch.ones(4), 1, 1), r"shape \(\)"),
        (lambda z: parameterized_cone(z, torch.ones(2, 1), 1, 1), "does not broadcast"),
        (lambda z: parameterized_cone(z, torch.ones(1, 1, 1, 1), 1, 1), "does not broadcast"),
    ],
)
def test_bad_input_is_named(z, call, message):
    with pytest.raises(InputError, match=message):
        call(z)
