"""The primitive behind `**`, against Arb and C's pow."""

import functools
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from flint import arb, ctx
from tvm import te

import tvmops.te
from tvmops.accuracy.exact import long_doubles
from tvmops.accuracy.floats import differing, limits
from tvmops.accuracy.ulp import ulp
from tvmops.scalar.power import power
from tvmops.scalar.reverse import partial
from tvmops.scalar.value import parameter
from tvmops.te.formula import wrap

INF, NAN = math.inf, math.nan
both_types = pytest.mark.parametrize("dtype", ["float32", "float64"])


@functools.cache
def compiled(dtype, orders):
    n = te.var("n", "int64")
    inputs = [te.placeholder((n,), dtype) for _ in range(2)]
    formula = partial(power, orders, parameter(0, dtype), parameter(1, dtype))
    return tvmops.te.compile(inputs, [te.compute((n,), lambda i: wrap(formula, [t[i] for t in inputs], dtype))])


def run(dtype, x, y, orders=(0, 0)):
    return compiled(dtype, orders)(np.array(x, dtype), np.array(y, dtype))[0]


def errors(dtype, x, y, exact, orders=(0, 0)):
    with ctx.workprec(200):
        reference = long_doubles(exact(arb(a), arb(b)) for a, b in zip(x.tolist(), y.tolist(), strict=True))
    found = run(dtype, x, y, orders)
    overflows = np.isinf(found) & (abs(reference) > limits(dtype).largest)
    return np.where(overflows, 0, abs(found - reference) / ulp(abs(reference), dtype))


def pairs(dtype, count):
    """Bases anywhere, near 1 and where the logarithm is hardest, with results all over the range and beyond it."""
    rng, limit = np.random.default_rng(0), limits(dtype)
    low, high = np.log([limit.smallest, limit.largest])
    near_one = 1 + rng.choice([-1, 1], count) * np.finfo(dtype).eps ** rng.uniform(0.05, 1, count)
    hardest = rng.choice([0.5**0.5, 2**0.5], count) * rng.uniform(0.97, 1.03, count)
    x = np.concatenate([np.exp(rng.uniform(low, high, count)), near_one, hardest]).astype(dtype)
    return x, (rng.uniform(low - 3, high + 3, x.size) / np.log(x)).astype(dtype)


@both_types
def test_the_whole_range_is_within_two_ulp(dtype):
    assert errors(dtype, *pairs(dtype, 10_000), pow).max() <= 2


@both_types
def test_special_cases_are_those_of_c(dtype):
    whole, limit = 1 / float(np.finfo(dtype).eps), limits(dtype)
    sizes = [0, limit.smallest, 0.25, 0.5, 1, 2, 3, whole / 2 + 0.5, whole - 1, whole + 1, 2 * whole, limit.largest]
    values = [sign * float(size) for size in (*sizes, INF, NAN) for sign in (1, -1)]
    x, y = np.array(list(itertools.product(values, values)), dtype).T.copy()
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(np.longdouble), y.astype(np.longdouble)).astype(dtype)
    found, special = run(dtype, x, y), ~np.isfinite(expected) | np.isin(abs(expected), [0, 1])
    assert not differing(found[special], expected[special]).any()
    assert np.all(abs(found[~special] - expected[~special]) <= ulp(abs(expected[~special]), dtype))


@both_types
def test_a_power_that_is_a_float_is_exact(dtype):
    info = np.finfo(dtype)
    cases = [(2, n, Fraction(2) ** n) for n in range(info.minexp - info.nmant, info.maxexp)]
    for base, n in itertools.product(range(-3001, 3001), range(1, 35)):
        if abs(base**n) < 2 ** (info.nmant + 1):
            cases += [(base, n, base**n), (base / 8, n, Fraction(base, 8) ** n)]
            cases += [(base**2, n / 2, abs(base) ** n)] * (base**2 < 2**info.nmant)
    x, y, expected = zip(*cases, strict=True)
    assert np.array_equal(run(dtype, x, y), np.array([float(value) for value in expected], dtype))
    x = pairs(dtype, 300_000)[0]
    assert np.array_equal(run(dtype, x, np.ones_like(x)), x)


@pytest.mark.parametrize(
    ("dtype", "orders", "exact"),
    [
        ("float32", (1, 0), lambda x, y: y * x ** (y - 1)),
        ("float64", (1, 0), lambda x, y: y * x ** (y - 1)),
        ("float64", (0, 1), lambda x, y: x**y * x.log()),
        ("float64", (3, 0), lambda x, y: y * (y - 1) * (y - 2) * x ** (y - 3)),
        ("float64", (2, 2), lambda x, y: x ** (y - 2) * (y * (y - 1) * x.log() ** 2 + (4 * y - 2) * x.log() + 2)),
    ],
)
def test_derivatives_keep_their_digits_where_the_exponent_less_one_is_no_float(dtype, orders, exact):
    rng = np.random.default_rng(1)
    x, y = np.exp(rng.uniform(-20, -8, 2000)).astype(dtype), rng.uniform(-0.3, 0.3, 2000).astype(dtype)
    x, y = (x, -abs(y)) if all(orders) else (x, y)  # away from the zeros of a mixed derivative
    assert errors(dtype, x, y, exact, orders).max() <= 8


@pytest.mark.parametrize(
    ("orders", "cases"),
    [
        ((1, 0), [(0, 0, 0), (0, 1, 1), (0, 2, 0), (0, 1.5, 0), (0, 0.5, INF), (0, -1, -INF), (5e-324, 0, 0)]),
        ((1, 0), [(-2, 3, 12), (-2, 2, -4), (-2, 0.5, NAN), (-1, 2.0**60, -(2.0**60)), (NAN, 2, NAN), (INF, 0, 0)]),
        ((0, 1), [(0, 0, 0), (0, 0.5, 0), (0, 2, 0), (0, -1, -INF), (-2, 2, NAN), (1, 7, 0), (INF, -1, 0)]),
        ((3, 0), [(0, 0, 0), (0, 1, 0), (0, 2, 0), (1e-200, 1, 0), (0, 3, 6), (0, 4, 0), (-2, 4, -48)]),
        ((2, 2), [(0, 3, 0), (1, 5, 2), (2, NAN, NAN)]),
    ],
)
def test_derivatives_at_zero_and_of_negative_bases(orders, cases):
    x, y, expected = zip(*cases, strict=True)
    np.testing.assert_array_equal(run("float64", x, y, orders), expected)
