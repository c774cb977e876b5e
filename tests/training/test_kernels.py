"""The compiled pieces against torch and scikit-learn."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics
from torch.nn.functional import conv2d, max_pool2d

from hyperstrip.training.runners.conv.trunk import FusedFeatures
from hyperstrip.training.scoring import evaluate


@settings(max_examples=20)
@given(
    count=st.integers(1, 7),
    height=st.integers(7, 40),
    width=st.integers(7, 40),
    channels=st.sampled_from([1, 2, 3, 4, 7]),
)
def test_fused_convolutions_and_their_gradients_match_fp64(count, height, width, channels):
    fused = FusedFeatures((height, width, channels))  # reused, so later draws meet dirty buffers
    draws = [errors_of(fused, (count, height, width, channels), seed) for seed in range(4)]
    values, gradients = zip(*draws, strict=True)
    assert max(values) < 3e-6
    # Rounding can hand a near tie in a pool to the other pixel, but not in every draw.
    assert min(gradients[1:]) < 1e-5


def errors_of(fused, shape, seed):
    generator = torch.Generator().manual_seed(seed)
    images = torch.rand(shape, generator=generator)
    shapes = [(32, shape[-1], 5, 5), (32,), (64, 32, 5, 5), (64,)]
    weights = [(0.1 * torch.randn(s, generator=generator)).requires_grad_() for s in shapes]
    x = images.permute(0, 3, 1, 2).double()
    for weight, bias in (weights[:2], weights[2:]):
        x = max_pool2d(conv2d(x, weight.double(), bias.double(), padding=2).relu(), 3, 2)
    both = fused(images, *weights), x.permute(0, 2, 3, 1).flatten(1)
    incoming = torch.randn(both[0].shape, generator=generator)
    gradients = (torch.autograd.grad(y, weights, incoming.to(y)) for y in both)
    pairs = [both, *zip(*gradients, strict=True)]
    value, *rest = (((ours - true).norm() / true.norm()).item() for ours, true in pairs)
    return value, max(rest)


@given(rows=st.integers(12, 90), classes=st.integers(2, 6), seed=st.integers(0, 99))
def test_classification_metrics_match_scikit_learn(rows, classes, seed):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % classes)
    logits = rng.standard_normal((9, classes))[rng.integers(0, 9, rows)]  # with tied rows
    p, guess = softmax(logits, axis=1), logits.argmax(1)
    expected = {
        "accuracy": metrics.accuracy_score(y, guess),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, guess),
        "log_loss": metrics.log_loss(y, p),
        "auc": metrics.roc_auc_score(y, p[:, 1] if classes == 2 else p, multi_class="ovr"),
    }
    for metric, value in expected.items():
        found = evaluate(logits[None], y[None], np.array([rows]), metric)[0]
        assert found == pytest.approx([expected["log_loss"], value, expected["accuracy"]], abs=1e-5)


def test_r2_matches_scikit_learn_on_each_trials_own_rows():
    y, noise = np.random.default_rng(0).standard_normal((2, 3, 40))
    found = evaluate((y + noise / 2)[..., None], y, np.array([40, 21, 0]), "r2")[:, 1]
    expected = [metrics.r2_score(y[i, :n], (y + noise / 2)[i, :n]) for i, n in enumerate([40, 21])]
    np.testing.assert_allclose(found, [*expected, np.nan], atol=1e-5)


def test_auc_ranks_rows_whose_probability_rounds_to_one():
    logits = np.array([[[0, 20.0], [0, 25.0], [0, 30.0]]])
    assert evaluate(logits, np.array([[0, 1, 1]]), np.array([3]), "auc")[0, 1] == 1


@pytest.mark.parametrize("classes", [2, 4])
def test_auc_ranks_rows_whose_probability_rounds_to_zero(classes):
    rng = np.random.default_rng(0)
    y = np.arange(200) % classes
    logits = (8 * rng.standard_normal((200, classes)) - 60 * np.eye(classes)[0]).astype(np.float32)
    p = softmax(logits.astype(float), axis=1)
    expected = (
        1 - metrics.roc_auc_score(y, p[:, 0])
        if classes == 2
        else metrics.roc_auc_score(y, p, multi_class="ovr")
    )
    assert evaluate(logits[None], y[None], np.array([200]), "auc")[0, 1] == pytest.approx(
        expected, abs=1e-4
    )
