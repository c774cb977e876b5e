"""Explicit vectors, and exp and log on them, against NumPy."""

import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hyperstrip.kernels import vector_math
from hyperstrip.kernels.simd import LANES, load, nearest, splat, sqrt, store, total, where

vectors = arrays(np.float32, LANES, elements=st.floats(-1000, 1000, width=32))


@numba.njit
def operate(x, y):
    a, b, out = load(x, 0), load(y, 0), np.empty((7, LANES), np.float32)
    results = a + b, 2 - a, a * -b, a / 3, sqrt(abs(a)), nearest(a), where(a < b, splat(7), b)
    for row, result in enumerate(results):
        store(out, row * LANES, result)
    return out, total(a)


@numba.njit
def exp_and_log(x):
    exps, logs = np.empty_like(x), np.empty_like(x)
    for i in range(0, len(x), LANES):
        store(exps, i, vector_math.exp(load(x, i)))
        store(logs, i, vector_math.log(load(x, i)))
    return exps, logs


def ulps(actual, exact):
    return np.max(np.abs(actual - exact) / np.spacing(np.abs(exact).astype(np.float32)))


@given(vectors, vectors)
def test_operations_round_as_numpys_do(a, b):
    out, summed = operate(a, b)
    expected = a + b, 2 - a, a * -b, a / 3, np.sqrt(abs(a)), np.rint(a), np.where(a < b, 7, b)
    np.testing.assert_array_equal(out, expected)
    while len(a) > 1:
        a = np.add(*np.split(a, 2))
    assert summed == a[0]


def test_exp_is_within_two_ulps():
    x = np.linspace(-87, 88, 2**16, dtype=np.float32)
    assert ulps(exp_and_log(x)[0], np.exp(x.astype(float))) <= 2


def test_log_is_within_three_ulps():
    x = np.float32([*np.logspace(-37, 38, 2**14), *np.linspace(0.5, 2, 2**14)])
    assert ulps(exp_and_log(x)[1], np.log(x.astype(float))) <= 3


def test_the_ends_of_the_range():
    exps, logs = exp_and_log(np.resize(np.float32([np.nan, -np.inf, -100, 100, np.inf]), LANES))
    np.testing.assert_array_equal(exps[:5], [np.nan, 0, 0, np.inf, np.inf])
    assert np.isnan(logs[0])
