"""jinc and iv_ratio_c, where their definitions would cancel."""

import math

import numpy as np
import pytest
from flint import arb
from formula_checks import derivative, from_arb, worst_ulps

import tvmops


def jinc_derivative(times, x):
    """Its power series, term by term."""
    return sum(
        arb((-1) ** k * math.perm(2 * k, times)) * arb(x) ** (2 * k - times) / (4**k * math.factorial(k) ** 2 * (k + 1))
        for k in range((times + 1) // 2, 90)
    )


@pytest.mark.parametrize("times", [0, 1, 2, 3, 8])
def test_jinc_and_its_derivatives(times):
    x = np.concatenate([[0.0], np.geomspace(1e-300, 1, 20), np.random.default_rng(times).uniform(-12, 12, 60)])
    exact, following = (from_arb(lambda x, n=n: jinc_derivative(n, x), x) for n in (times, times + 1))
    local_size = np.maximum(abs(exact), np.minimum(1, abs(x)) * abs(following))
    assert worst_ulps(derivative("jinc", (times,), x)[0], exact, local_size) <= {0: 5, 1: 8}.get(times, 32)


def test_float32_jinc_is_relatively_accurate_at_its_zeros():
    x = (np.array([[3.8317059702], [7.0155866698], [10.173468135]]) * (1 + np.arange(-9, 9) * 6e-8)).astype("f").ravel()
    assert worst_ulps(tvmops.jinc(x), from_arb(lambda x: jinc_derivative(0, x), x)) <= 5


def test_limits():
    x = np.array([0.0, -0.0, 5e-324, np.inf, -np.inf, np.nan])
    np.testing.assert_array_equal(tvmops.jinc(x), [1, 1, 1, 0, 0, np.nan])
    np.testing.assert_array_equal(tvmops.grad(tvmops.jinc)(x), [0, 0, 0, 0, 0, np.nan])
    for v in (-0.75, -0.5, 0.0, 3.0, 1e6):
        np.testing.assert_array_equal(tvmops.iv_ratio_c(v, x), [1, 1, 1, 0, np.nan, np.nan])


def exact_complement(v, x):
    return 1 - arb(x).bessel_i(arb(v) + 1, scaled=True) / arb(x).bessel_i(v, scaled=True)


@pytest.mark.parametrize(
    ("orders", "sizes"),
    [
        (lambda u: 25 * u**3, (0.01, 60)),
        (lambda u: -0.5 + 2.0 ** (-1 - 60 * u), (1, 60)),
        (lambda u: 40 * u - 0.5, (25, 1e30)),
        (lambda u: -12 * u**2, (25, 1e9)),
        (lambda u: -np.round(24 * u) / 2, (25, 100)),
    ],
    ids=["small", "beside -1/2", "far", "negative", "negative multiples of 1/2"],
)
def test_the_complement_keeps_relative_accuracy(orders, sizes):
    rng = np.random.default_rng(1)
    v, x = orders(rng.uniform(0, 1, 200)), np.exp(rng.uniform(*np.log(sizes), 200))
    assert worst_ulps(tvmops.iv_ratio_c(v, x), from_arb(exact_complement, v, x, bits=600)) <= 16


def test_the_complement_at_minus_a_half_is_that_of_tanh():
    x = np.random.default_rng(2).uniform(0, 60, 20_000)
    assert worst_ulps(tvmops.iv_ratio_c(-0.5, x), 2 / (np.exp(2 * x.astype(np.longdouble)) + 1)) <= 16
