"""I and K of any order: against Arb across every switch of method, at special values, by identity, and in use."""

import functools
import math
import re

import numpy as np
import pytest
from flint import arb, ctx
from ik_reference import exact, scaled
from programs import ROOT, run_python
from tvm import te

import tvmops
import tvmops.te
from tvmops.abi.kernels import mode_of
from tvmops.api.operators import function
from tvmops.ops import OPERATORS
from tvmops.scalar.reverse import partial
from tvmops.scalar.value import parameter
from tvmops.te.formula import wrap

INF, NAN = math.inf, math.nan
ANY_SIGN, BOUNDED = ("iv", "ive", "kv", "kve"), ("log_iv", "log_kv", "iv_ratio")
PRECOMPILED = [(0, 0), (0, 1), (0, 2), (1, 0)]
V, X = parameter(0, "float64"), parameter(1, "float64")
each_function = pytest.mark.parametrize("name", ANY_SIGN + BOUNDED)
both_types = pytest.mark.parametrize("dtype", ["float32", "float64"])


@functools.cache
def kernel(name, orders):
    if mode := mode_of(name, orders):
        return function(name, mode)
    inputs = [te.placeholder((size,), "float64") for size in [te.var("n", "int64")] * 2]
    formula = partial(OPERATORS[name].primitive, orders, V, X)
    output = te.compute(inputs[0].shape, lambda i: wrap(formula, [tensor[i] for tensor in inputs], "float64"))
    compiled = tvmops.te.compile(inputs, [output])
    return lambda v, x: compiled(v, x)[0]


def run(name, v, x, orders=(0, 0), dtype="float64"):
    return kernel(name, orders)(*(np.array(each, dtype) for each in np.broadcast_arrays(v, x)))


def points(dtype, count=40):
    random, limits = np.random.default_rng(3), np.finfo(dtype)

    def uniform(low, high):
        return random.uniform(low, high, count)

    def spread(low, high):
        return np.exp(uniform(math.log(low), math.log(high)))

    def beside(*centres):
        return random.choice(centres, count) * (1 + random.integers(-1, 2, count) * spread(1e-16, 0.03))

    angle, radius, large, halves = (
        uniform(0, np.pi / 2),
        beside(12, 20, 32),
        spread(20, 1e6),
        np.round(uniform(0, 44)) / 2,
    )
    band = uniform(-1, 1) * np.minimum(large / 3, 0.5 * math.log(limits.max))  # in which a large order is finite
    regions = [
        (uniform(0, 20), uniform(0, 20)),
        (uniform(0, 3), uniform(0, 3)),
        (radius * np.sin(angle), radius * np.cos(angle)),
        (spread(1e-3, 1), radius),
        (beside(*halves), beside(1.0)),
        (halves, spread(0.01, 700)),
        (beside(0, 1.5e-4, 3e-4, 5e-4, 1e-6, 1e-12), np.where(uniform(0, 1) < 0.3, beside(6.0), spread(0.1, 60))),
        (spread(1e-12, 1e-3), beside(400.0, 730.0)),
        (beside(128.0), spread(0.3, 800)),
        (np.where(uniform(0, 1) < 0.5, halves % 3, spread(0.01, 30)), spread(limits.smallest_subnormal, 0.01)),
        (spread(0.01, 1e6), spread(1e3, limits.max)),
        (large, 0.66274342 * large + band),
        (large, large**2 / uniform(1, 2 * math.log(limits.max))),
        (-uniform(0, 30), spread(0.01, 60)),
        (-beside(*halves), spread(0.01, 60)),
        (-uniform(0, 1), spread(1e-3, 100)),
        (-radius * np.sin(angle), radius * np.cos(angle)),
        (uniform(0, 30), uniform(20, math.log(limits.max) + 40)),
        (-large, random.choice([0.66274342, 0.4477432], count) * large + band / 2),
        ([0, 1, 0.5, 40.3, 1e6, 0], [limits.smallest_subnormal] * 4 + [limits.max] * 2),
    ]
    return np.hstack(regions).astype(dtype)


def assert_right(name, v, x, orders=(0, 0), dtype="float64", ulps=None):
    """Within the documented bound of Arb's result."""
    v, x = (np.array(each, dtype).ravel() for each in np.broadcast_arrays(v, x))
    high, low = np.transpose([exact(name, *point, orders) for point in zip(v.tolist(), x.tolist(), strict=True)])
    found, limits = run(name, v, x, orders, dtype), np.finfo(dtype)
    size = np.clip(abs(high), limits.tiny, limits.max / 2)
    if any(orders):
        allowed = size * (1e-5 if dtype == "float32" else 1e-9)
    else:
        size = np.maximum(size, np.maximum(abs(v), 1)) if name.startswith("log") else size
        ulps = ulps or (16 if name in BOUNDED else 32 if dtype == "float64" else 4)
        allowed = ulps * np.spacing(size.astype(dtype))
    with np.errstate(over="ignore", invalid="ignore"):
        right = (found == high.astype(dtype)) | (abs(found - high - low) <= allowed) | np.isnan(found) & np.isnan(high)
    assert right.all(), np.array([v, x, found, high]).T[~right][:5].tolist()


@each_function
@both_types
@pytest.mark.parametrize("orders", PRECOMPILED)
def test_dense_samples(name, dtype, orders):
    v, x = points(dtype)
    # Beside v = -1/2, the ratio's derivatives by x have a zero.
    kept = (v == -0.5) | (abs(v + 0.5) > 1e-3) | (name != "iv_ratio") | (orders[1] == 0)
    assert_right(name, v[kept], x[kept], orders, dtype)


@pytest.mark.parametrize("v", [300.0, 12345.6, 1e6])
@pytest.mark.parametrize("x", [5e-324, 3e-310, 1e-100])
def test_logarithms_of_a_high_order_at_a_tiny_argument(v, x):
    power = v * (arb(x) / 2).log()
    expected = power - (arb(v) + 1).lgamma(), arb(v).lgamma() - power - math.log(2)
    np.testing.assert_allclose([tvmops.log_iv(v, x), tvmops.log_kv(v, x)], list(map(float, expected)), rtol=2e-15)


@functools.cache
def zero_of_i(v):
    low, high = 1e-9, -v
    with ctx.workprec(1200):
        while low < (middle := (low + high) / 2) < high:
            low, high = (middle, high) if scaled(1, arb(v), arb(middle)) < 0 else (low, middle)
    return low


@both_types
@pytest.mark.parametrize(
    "v",
    [-1 - 2**-23, -1.25, -2 + 2**-23, -3.75, -9.5, -15.125, -17.5, -21 - 2**-19, -159.5, -1023.5, -1025.25, -9876.5],
)
def test_the_error_is_relative_beside_the_zero_of_a_negative_order(v, dtype):
    distances = np.geomspace(1e-16, 2 / (2 - v), 20)
    x = zero_of_i(v) * (1 + np.concatenate([-distances, [0], distances]))
    for name, order in [("iv", v), ("ive", v), ("log_iv", v), ("iv_ratio", v), ("iv_ratio", v - 1)]:
        assert_right(name, order, x, dtype=dtype)


@pytest.mark.parametrize("v", [-1 + 2.0**-53, -2 - 2.0**-51, -4 - 1e-12])
def test_the_logarithm_where_a_small_series_meets_a_large_power(v):
    assert_right("log_iv", v, np.geomspace(1e-18, 1e-2, 50))


@pytest.mark.parametrize("name", ["iv", "ive", "log_iv", "kv", "kve"])
def test_the_slope_by_a_tiny_order(name):
    v = [[1.2506635088903328e-194], [-1e-250], [3e-310], [5e-324]]
    assert_right(name, v, [1e-200, 0.5, 17, 399, 401, 739.78, 1100, 1440, 1470], (1, 0))


@pytest.mark.parametrize("name", ["iv", "ive"])
@pytest.mark.parametrize("v", [5e-324, -5e-324, 1.33e-322, 3e-315, 1e-280, 1e-260])
def test_derivatives_at_a_subnormal_order(name, v):
    x, scaled = np.array([1e-224, 1e-162, 3e-160, 1e-100]), name == "ive"
    np.testing.assert_allclose(run(name, v, x, (0, 1)), v / x + x / 2 - scaled, rtol=1e-12)
    np.testing.assert_allclose(run(name, v, x, (0, 2)), 0.5 + scaled - v / x / x, rtol=1e-12)
    for times in (1, 2):
        assert run(name, [v], 0, (0, times)) == math.copysign(INF, v if times == 1 else -v)


@each_function
def test_no_nan_inside_the_domain(name):
    sizes = np.concatenate([[0, 5e-324, np.finfo(float).max], 10.0 ** np.arange(-320, 308, 6.37)])
    v = np.concatenate([sizes, -sizes, -np.arange(40), [-1e6]])
    v = (
        v
        if name in ANY_SIGN
        else v[(abs(v) <= 1e6) & ((name != "log_iv") | (np.floor(v) % 2 == 1) | (v % 1 == 0) | (v > 0))]
    )
    for orders in PRECOMPILED:
        assert not np.isnan(run(name, v[:, None], [*sizes, INF], orders)).any()


@each_function
@both_types
def test_nan_outside_the_domain(name, dtype):
    outside = [(NAN, 1), (1, NAN), (NAN, 0), (NAN, INF), (INF, NAN), (INF, INF), (0.5, -1), (30.5, -INF)]
    outside += [(2, -1), (0, -1e-30)] * (name not in ("iv", "ive"))
    outside += [(-1_000_001, 1), (1_000_001, 1), (INF, 1), (-INF, 1)] * (name in BOUNDED)
    outside += [(-1.5, 0), (-1.5, 1), (-31.5, 0), (-31.5, 20)] * (name == "log_iv")  # where I is negative
    for orders in PRECOMPILED:
        assert np.isnan(run(name, *np.transpose(outside), orders, dtype)).all()


@pytest.mark.parametrize("v", [2.0**24 - 0.5, 2.0**24 + 0.5, 1e10 + 0.25, 3e14 + 0.5, 1e18])
def test_a_huge_order_is_right_in_the_band_where_it_is_finite(v):
    ulps, steps = 4096, np.linspace(-1, 1, 21)  # which is below 1e-12
    for name, order, x in [
        *((name, v, 0.6627434193491816 * v + 450 * steps) for name in ("iv", "kv")),
        ("iv", -v, 0.6627434193491816 * v + 3 * steps),
        ("ive", -v, 0.44774320469430284 * v + 250 * steps),
        *((name, v, v * v / (701 + 700 * steps)) for name in ("ive", "kve")),
    ]:
        assert_right(name, order, x, ulps=ulps)


ORDERS_AT_LIMITS = [0, 0.5, 1, 2, 30, -0.5, -1, -1.5, -30.5]


@both_types
@pytest.mark.parametrize(
    ("name", "orders", "at_zero", "at_infinity"),
    [
        ("iv", (0, 0), [1, 0, 0, 0, 0, INF, 0, -INF, INF], INF),
        ("iv", (0, 1), [0, INF, 0.5, 0, 0, -INF, 0.5, INF, -INF], INF),
        ("iv", (0, 2), [0.5, -INF, 0, 0.25, 0, INF, 0, -INF, INF], INF),
        ("ive", (0, 0), [1, 0, 0, 0, 0, INF, 0, -INF, INF], 0),
        ("ive", (0, 1), [-1, INF, 0.5, 0, 0, -INF, 0.5, INF, -INF], 0),
        ("ive", (0, 2), [1.5, -INF, -1, 0.25, 0, INF, -1, -INF, INF], 0),
        ("ive", (1, 0), [-INF, 0, 0, 0, 0, -INF, INF, INF, -INF], 0),
        ("kv", (0, 0), [INF] * 9, 0),
        ("kv", (0, 1), [-INF] * 9, 0),
        ("kve", (0, 0), [INF] * 9, 0),
        ("kve", (1, 0), [0, *[INF] * 4, *[-INF] * 4], 0),
        ("log_iv", (0, 0), [0, *[-INF] * 4, INF, -INF, NAN, INF], INF),
        ("log_iv", (0, 1), [0, *[INF] * 4, -INF, INF, NAN, -INF], 1),
        ("log_iv", (0, 2), [0.5, *[-INF] * 4, INF, -INF, NAN, INF], 0),
        ("log_iv", (1, 0), [*[-INF] * 6, INF, NAN, -INF], 0),
        ("log_kv", (0, 0), [INF] * 9, -INF),
        ("log_kv", (0, 1), [-INF] * 9, -1),
        ("log_kv", (1, 0), [0, *[INF] * 4, *[-INF] * 4], 0),
        ("iv_ratio", (0, 0), [*[0] * 6, INF, 0, 0], 1),
        ("iv_ratio", (0, 1), [1 / 2, 1 / 3, 1 / 4, 1 / 6, 1 / 62, 1, -INF, -1, -1 / 59], 0),
        ("iv_ratio", (0, 2), [*[0] * 6, INF, 0, 0], 0),
        ("iv_ratio", (1, 0), [*[0] * 6, -INF, 0, 0], 0),
    ],
)
def test_limits(name, orders, at_zero, at_infinity, dtype):
    v = np.array(ORDERS_AT_LIMITS)
    found = run(name, v, [[0.0], [-0.0], [INF]], orders, dtype)
    np.testing.assert_allclose(found, [at_zero, at_zero, [at_infinity] * v.size], rtol=16 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", ["iv", "ive"])
@pytest.mark.parametrize("times", range(3))
def test_whole_orders_have_a_parity(name, times):
    v, x = np.arange(-40.0, 41)[:, None], np.array([0.3, 7, 90, INF])
    np.testing.assert_array_equal(run(name, v, -x, (0, times)), (-1) ** (v + times) * run(name, v, x, (0, times)))


def everyday(highest=60):
    random = np.random.default_rng(5)
    return np.round(random.uniform(0, highest, 20_000) * 2**30) / 2**30, 10 ** random.uniform(-1, 2.3, 20_000)


def test_recurrences():
    v, x = everyday()
    i, k = ([f(v + step, x) for step in (-1, 0, 1)] for f in (tvmops.iv, tvmops.kv))
    np.testing.assert_allclose(i[2] + 2 * v / x * i[1], i[0], rtol=1e-12)
    np.testing.assert_allclose(k[0] + 2 * v / x * k[1], k[2], rtol=1e-12)
    v, x = everyday(999_999)
    np.testing.assert_allclose(tvmops.iv_ratio(v, x) * (2 * (v + 1) / x + tvmops.iv_ratio(v + 1, x)), 1, rtol=4e-15)


def test_wronskians():
    v, x = everyday()
    i, k = ([f(v + step, x) for step in (0, 1)] for f in (tvmops.ive, tvmops.kve))
    np.testing.assert_allclose(x * (i[0] * k[1] + i[1] * k[0]), 1, rtol=1e-12)
    slopes = run("log_iv", v, x, (0, 1)) - run("log_kv", v, x, (0, 1))
    np.testing.assert_allclose(tvmops.log_iv(v, x) + tvmops.log_kv(v, x) + np.log(x * slopes), 0, atol=1e-12)


@each_function
def test_a_result_does_not_depend_on_its_neighbours(name):
    v, x = points("float64", count=8)
    for orders in PRECOMPILED:
        alone = [run(name, [a], [b], orders)[0] for a, b in zip(v, x, strict=True)]
        np.testing.assert_array_equal(run(name, v, x, orders), alone)


@pytest.mark.parametrize(
    ("name", "orders"), [("ive", (2, 0)), ("log_kv", (1, 1)), ("kve", (2, 0)), ("iv_ratio", (1, 1)), ("log_iv", (2, 0))]
)
def test_derivatives_on_demand(name, orders):
    random = np.random.default_rng(9)
    assert_right(name, random.uniform(-25, 25, 60), 10 ** random.uniform(-1, 1.7, 60), orders)
    assert_right(name, [[0], [-1], [-3 + 1e-14], [-21], [-22 + 1e-12]], [0.05, 9, 14, 30], orders)


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("iv", 3),
        ("ive", 4),
        ("kve", 3),
        ("log_iv", 3),
        ("log_kv", 4),
        ("iv_ratio", 4),
        ("kv", 5),
        ("iv", 5),
        ("iv", 16),
    ],
)
def test_higher_derivatives_by_x(name, times):
    pairs = [(1e-20, 1e-10), (0, 1e-5), (2, 1e-8), (0.25, 0.9), (3.5, 7), (1, 19.9), (1, 20.1), (22.5, 0.9), (7, 1e12)]
    pairs += [(-2.25, 0.5), (-3, 0.1), (-25.25, 12), (-0.5, 0.3), (-0.5, 15), (-0.5, 200), (-1 + 2.0**-53, 1e-3)]
    pairs += [(1e-17, 1e-4), (1e-17, 1e-63), (20.5, 1e-65), (-32 + 2.0**-48, 9)]
    assert_right(name, *np.transpose(pairs), (0, times))


def test_a_high_derivative_takes_its_limit_at_zero():
    np.testing.assert_allclose(
        run("iv", [0, 1, 3, 5, 6, 0.5, 4.5], 0, (0, 5)), [0, 5 / 16, 5 / 32, 1 / 32, 0, INF, INF]
    )


@pytest.mark.parametrize("name", ["ive", "log_kv"])
def test_mixed_derivatives_at_a_tiny_order(name):
    assert_right(name, [[1e-19], [5e-13], [-1e-5]], [1e-11, 0.5, 5.5, 17, 41], (1, 1))


def test_the_bend_of_log_k_by_the_order_at_a_tiny_argument():
    assert_right("log_kv", [[0], [-0.3], [0.6], [19.25]], [1e-19, 1e-30, 1e-320], (2, 0))


def test_a_mixed_derivative_of_k_vanishes_at_order_zero():
    np.testing.assert_array_equal(run("log_kv", 0, [0, 0.3, 5, 50], (1, 1)), 0)


@pytest.mark.parametrize(("name", "orders"), [("log_iv", (0, 5)), ("kv", (3, 0)), ("kve", (1, 2)), ("iv", (0, 17))])
def test_a_missing_rule_raises(name, orders):
    with pytest.raises(NotImplementedError, match=f"{name}.* has no derivative rule"):
        partial(OPERATORS[name].primitive, orders, V, X)


@pytest.mark.parametrize("example", ["von_mises_fisher", "matern"])
def test_an_example_recovers_its_parameter(example, tmp_path):
    if example == "matern":
        pytest.importorskip("torch")
    output = run_python(ROOT / "examples" / f"{example}.py", cwd=tmp_path).stdout
    true, fitted = map(float, re.search(r"true (\S+), fitted (\S+)", output).groups())
    assert fitted == pytest.approx(true, rel=0.02)
