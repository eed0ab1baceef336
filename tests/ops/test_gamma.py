"""gammaln and digamma, where they keep more than the bounds that `verify` checks."""

import numpy as np
import pytest
from flint import acb, arb
from formula_checks import any_finite, derivative, every_finite_half, from_arb, worst_ulps

import tvmops
from tvmops.abi.dtypes import dtype_named
from tvmops.scalar.formats import HALVES

EXACT = {
    "gammaln": lambda x: arb(x).lgamma() if x > 0 else abs(arb(x).gamma()).log(),
    "digamma": lambda x: arb(x).digamma(),
}
ZEROS = {
    "gammaln": [1.0, 2.0, -2.4570247382208006, -2.7476826467274127, -3.1435808883499798],
    "digamma": [1.4616321449683622, -0.5040830082644554, -1.5734984731623904],
}


def around(points, dtype):
    steps = np.arange(1, 20)
    x = np.array(points, dtype)[:, None]
    return (x + np.spacing(x) * np.concatenate([steps, -steps, 4 ** steps[:9]])).astype(dtype).ravel()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", EXACT)
def test_relative_accuracy_at_positive_x_and_in_float32_at_all(op, dtype):
    rng = np.random.default_rng(1)
    x = np.concatenate([around(ZEROS[op], dtype), rng.uniform(-8, 9, 2000), any_finite(rng, 300, dtype)]).astype(dtype)
    x = x[(x > 0) | ((x != np.round(x)) & (dtype == "float32"))]
    assert worst_ulps(getattr(tvmops, op)(x), from_arb(EXACT[op], x)) <= 4


def test_gammaln_where_it_and_its_slope_are_both_small():
    x = np.random.default_rng(2).uniform(-3, -1, 2000)
    exact = from_arb(EXACT["gammaln"], x)
    assert worst_ulps(tvmops.gammaln(x), exact, np.maximum(abs(exact), abs(from_arb(EXACT["digamma"], x)))) <= 4


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("op", [*EXACT, "jinc"])
def test_every_half_is_near_the_float64_result(op, dtype):
    x = every_finite_half(dtype_named(dtype))
    found, exact = getattr(tvmops, op)(x), getattr(tvmops, op)(x.astype("float64"))
    assert np.array_equal(np.isnan(found), np.isnan(exact))
    assert worst_ulps(found[~np.isnan(exact)], exact[~np.isnan(exact)]) <= 0.51


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_poles_and_limits(dtype):
    inf, nan = np.inf, np.nan
    x = np.array([0.0, -0.0, -1, -2, -1e30, inf, -inf, nan], dtype)
    np.testing.assert_array_equal(tvmops.gammaln(x), [inf] * 7 + [nan])
    np.testing.assert_array_equal(tvmops.digamma(x), [-inf, inf, nan, nan, nan, inf, nan, nan])
    np.testing.assert_array_equal(tvmops.grad(tvmops.digamma)(x), [inf] * 5 + [0, nan, nan])
    assert tvmops.gammaln(np.array([1, 2], dtype)).tobytes() == np.zeros(2, dtype).tobytes()


@pytest.mark.parametrize("n", [3, 4, 12])
def test_polygamma(n):
    x = np.concatenate([np.random.default_rng(n).uniform(-9, 30, 100), [1e-20, 1e5, 1e20]])
    exact = from_arb(lambda x: acb(x).polygamma(n).real, x, bits=400)
    np.testing.assert_allclose(derivative("digamma", (n,), x)[0], exact.astype(float), rtol=1e-13)
