"""jn, yn, spherical_jn and spherical_yn: against Arb across every switch of method, at special values, by identity."""

import functools
import math

import numpy as np
import pytest
from flint import arb, ctx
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
PAIRS = {False: ("jn", "yn"), True: ("spherical_jn", "spherical_yn")}
TOLERANCE = {"float32": 1e-5, "float64": 1e-12}
HIGHEST_DERIVATIVE = 4
each_function = pytest.mark.parametrize("name", [*PAIRS[False], *PAIRS[True]])
both_types = pytest.mark.parametrize("dtype", list(TOLERANCE))
precompiled = pytest.mark.parametrize("times", range(3))


@functools.cache
def kernel(name, times):
    if mode := mode_of(name, (0, times)):
        return function(name, mode)
    inputs = [te.placeholder((size,), "float64") for size in [te.var("n", "int64")] * 2]
    formula = partial(OPERATORS[name].primitive, (0, times), parameter(0, "float64"), parameter(1, "float64"))
    output = te.compute(inputs[0].shape, lambda i: wrap(formula, [tensor[i] for tensor in inputs], "float64"))
    compiled = tvmops.te.compile(inputs, [output])
    return lambda n, x: compiled(n, x)[0]


def run(name, n, x, times=0, dtype="float64"):
    return kernel(name, times)(*(np.array(each, dtype) for each in np.broadcast_arrays(n, x)))


def every_order(spherical, x, top):
    """J and Y up to order `top`, from Arb's first two, by the recurrence in the direction in which it is stable."""

    def recur(values, orders):
        for n in orders:
            values.append(((2 * n + spherical) * inverse * values[-1] - values[-2]).mid())
        return values

    with ctx.workprec(1300):
        inverse = 1 / arb(x)
        j, y = ([OPERATORS[name].exact(arb(n), arb(x))[0] for n in (0, 1)] for name in PAIRS[spherical])
    if x > top:
        return recur(j, range(1, top)), recur(y, range(1, top))
    falling = recur([arb(0), arb(1)], range(top + 500, 0, -1))[::-1]
    return [value * j[0] / falling[0] for value in falling], recur(y, range(1, top))


def derivatives(spherical, values, n, count=HIGHEST_DERIVATIVE + 2):
    """At order n, by another rule than the formulas use."""

    @functools.cache
    def derivative(n, times):
        if not times:
            return values[abs(n)] * (-1) ** max(-n, 0)
        below, above = (n, n + 1) if spherical else (1, 1)
        return (below * derivative(n - 1, times - 1) - above * derivative(n + 1, times - 1)) / (below + above)

    return [derivative(n, times) for times in range(count)]


@functools.cache
def samples(spherical, dtype):
    """n, x, and for each function its derivatives with the sizes that their errors are counted against."""
    random, limits = np.random.default_rng(7), np.finfo(dtype)
    arguments = [
        *(limits.smallest_subnormal, limits.tiny / 3, limits.tiny**0.5, 2.0**-101, 2.0**-99, 9e-4, 1.1e-3, 1),
        *(2.404825557695773, math.pi, 3.831705970207512, 58, 128, 8192.000000000002, 10_000, 10_820, 26_100),
        *(2.0**43.9, 2.0**44.1, 5e19, limits.max**0.19, limits.max**0.2, limits.max**0.6, limits.max),
        *random.uniform(0, 140, 30),
        *10 ** random.uniform(-3, 5, 12),
    ]
    points, rows = [], []
    for x in np.array(arguments, dtype).tolist():
        top = int(min(10_000, 1.5 * x + 700))
        near_turning_point = x + random.uniform(-1.2, 1.2, 30) * (48 + 3.1 * math.sqrt(x))
        orders = [*range(5), 127, 128, 129, 130, top, x, x + 1, *random.uniform(0, [128, top], (12, 2)).flat]
        with ctx.workprec(160):
            both = every_order(spherical, x, top + HIGHEST_DERIVATIVE + 1)
            for n in sorted({int(n) for n in [*orders, *near_turning_point] if 0 <= n <= top}):
                points.append((n, x))
                rows.append([list(map(float, derivatives(spherical, values, n))) for values in both])
    (n, x), exact = np.array(points).T, np.array(rows).transpose(1, 2, 0)
    sizes = np.maximum(abs(exact[:, :-1]), np.where(x > n + 0.5, np.hypot(*exact[:, :-1]), 0))
    # From the second on, derivatives have zeros before the turning point too.
    sizes[:, 2:] = np.maximum(sizes[:, 2:], np.where((x > 1) & (x > n / 2), abs(exact[:, 3:]), 0))
    return n, x, dict(zip(PAIRS[spherical], zip(exact, sizes, strict=True), strict=True))


def assert_close(n, x, found, exact, size, tolerance):
    with np.errstate(over="ignore", invalid="ignore"):
        rounded, allowed = exact.astype(found.dtype), tolerance * size + np.finfo(found.dtype).smallest_subnormal
        right = (found == rounded) | (np.isfinite(rounded) & (abs(found - exact) <= allowed))
    assert right.all(), np.array([n, x, found, exact]).T[~right][:5]


@each_function
@both_types
@precompiled
def test_dense_samples(name, dtype, times):
    n, x, references = samples(name in PAIRS[True], dtype)
    exact, sizes = references[name]
    assert_close(n, x, run(name, n, x, times, dtype), exact[times], sizes[times], TOLERANCE[dtype])


@pytest.mark.parametrize(("name", "times"), [("jn", 3), ("yn", 4), ("spherical_jn", 4), ("spherical_yn", 3)])
def test_higher_derivatives(name, times):
    n, x, references = samples(name in PAIRS[True], "float64")
    exact, sizes = references[name]
    assert_close(n, x, run(name, n, x, times), exact[times], sizes[times], 1e-9)


@pytest.mark.parametrize(("name", "times"), [("jn", 16), ("yn", 11), ("spherical_jn", 9), ("spherical_yn", 16)])
def test_high_derivatives_do_not_cancel_at_the_turning_point(name, times):
    spherical = name in PAIRS[True]
    for x in (0.01, 3, 9.9, 10.2, 19.8, 100, 2000):
        n = np.unique(np.minimum([0, 1, 8, 16, *np.round(x * np.array([0.5, 0.99, 1, 1.01, 1.9, 2.1]))], x + 120))
        with ctx.workprec(400):
            values = every_order(spherical, x, int(n[-1]) + times + 2)[name.endswith("yn")]
            exact = np.array([derivatives(spherical, values, int(each), times + 2)[-2:] for each in n], float).T
        size = np.maximum(abs(exact[0]), abs(exact[1]) * np.minimum(1, x / (n + times)))
        assert_close(n, n * 0 + x, run(name, n, x, times), exact[0], size, 1e-9)
    with pytest.raises(NotImplementedError, match="has no derivative rule"):
        kernel(name, 17)


@each_function
@pytest.mark.parametrize("n", [0, 1, 7, 128, 129, 777])
def test_both_sides_of_each_edge(name, n):
    operator = OPERATORS[name]
    x = np.outer(list(operator.edges(n)), [1 - 1e-15, 1, 1 + 1e-15]).ravel()
    with ctx.workprec(1500):
        balls = [[*operator.exact(arb(n), arb(each)), operator.envelope(arb(n), arb(each))] for each in x]
    *exact, envelope = np.array(balls, float).T
    for times, values in enumerate(exact):
        assert_close(x * 0 + n, x, run(name, n, x, times), values, np.maximum(abs(values), envelope), 1e-12)


@each_function
@both_types
def test_results_underflow_gradually_and_overflow_late(name, dtype):
    limits, regular = np.finfo(dtype), name.endswith("jn")
    for n in (3, 100, 300):
        x = np.geomspace(1e-110 if n == 3 else 1e-2, n, 20_000).astype(dtype)
        size = abs(run(name, n, x, dtype=dtype))
        first = np.argmax(size > 0 if regular else size < INF)
        x = x[first - 3 : first + 400 : 4]
        with ctx.workprec(600):
            exact = np.array([OPERATORS[name].exact(arb(n), arb(each))[0] for each in x.tolist()], float)
        assert abs(exact[0]) < limits.smallest_subnormal if regular else abs(exact[0]) > float(limits.max)
        assert_close(x * 0 + n, x, run(name, n, x, dtype=dtype), exact, abs(exact), TOLERANCE[dtype])


@both_types
@precompiled
def test_limits_at_zero(dtype, times):
    n = [0, 1, 2, 3, 128, 129, 10_000]
    leading = {
        "jn": [(1, 0, 0), (0, 1 / 2, 0), (-1 / 2, 0, 1 / 4)],
        "spherical_jn": [(1, 0, 0), (0, 1 / 3, 0), (-1 / 3, 0, 2 / 15)],
    }
    for zero in (0.0, -0.0):
        for name, rows in leading.items():
            tolerance = np.finfo(dtype).eps if times else 0
            np.testing.assert_allclose(run(name, n, zero, times, dtype), [*rows[times], 0, 0, 0, 0], rtol=tolerance)
        for name in ("yn", "spherical_yn"):
            assert (run(name, n, zero, times, dtype) == (INF if times == 1 else -INF)).all()
    assert np.signbit(run("jn", [1, 1, 2], [0.0, -0.0, -0.0], dtype=dtype)).tolist() == [False, True, False]


@each_function
@both_types
@precompiled
def test_infinity_gives_zero_and_what_is_outside_the_domain_nan(name, dtype, times):
    n = [0, 1, 50, 129, 10_000]
    assert (run(name, n, INF, times, dtype) == 0).all()
    np.testing.assert_array_equal(run(name, n, -INF, times, dtype), NAN if name == "yn" else 0)
    assert np.isnan(run(name, n, NAN, times, dtype)).all()
    outside = [1_000_001, 2.0**52, 1e30, INF, -INF, NAN]
    outside += [] if name == "jn" else [0.5, 1e-30, -2.5, 200.25, -10_001] + [10_001] * (name == "yn")
    outside += [-1, -200] if name in PAIRS[True] else []
    assert np.isnan(run(name, outside, [[0.0], [3.0], [200.0], [10_001.0], [INF]], times, dtype)).all()


def random_points(count=20_000):
    random = np.random.default_rng(11)
    n = np.floor(10 ** random.uniform(0, 4, count))
    spread = np.choose(random.integers(0, 3, count), [0.03, 0.5, 5])
    return n, n * np.exp(random.normal(0, spread))


@each_function
@precompiled
def test_signs_follow_parity(name, times):
    n, x = random_points(2000)
    x[:50] = 0
    plain = run(name, n, x, times)
    mirrored = NAN if name == "yn" else plain * (-1) ** (n + times + (name == "spherical_yn"))
    np.testing.assert_array_equal(run(name, n, -x, times)[50:], np.broadcast_to(mirrored, n.shape)[50:])
    if name in PAIRS[False]:
        np.testing.assert_array_equal(run(name, -n, x, times), plain * (-1) ** n)


def ordinary(*values):
    return np.all([(abs(each) > 1e-290) & (abs(each) < 1e290) for each in values], axis=0)


@each_function
def test_recurrence(name):
    n, x = random_points()
    below, here, above = values = np.array([run(name, n + step, x) for step in (-1, 0, 1)])
    kept = ordinary(*values)
    below, here, above, n, x = (each[kept] for each in (below, here, above, n, x))
    residue = below + above - (2 * n + (name in PAIRS[True])) / x * here
    assert kept.mean() > 0.8 and (abs(residue) < 1e-12 * np.max(abs(values[:, kept]), axis=0)).all()


@pytest.mark.parametrize("spherical", PAIRS)
def test_wronskian(spherical):
    n, x = random_points()
    values = np.array([run(name, n, x, times) for name in PAIRS[spherical] for times in (0, 1)])
    kept = ordinary(*values)
    (j, j_slope, y, y_slope), x = values[:, kept], x[kept]
    assert kept.mean() > 0.8
    np.testing.assert_allclose(j * y_slope - j_slope * y, 1 / x**2 if spherical else 2 / (math.pi * x), rtol=1e-12)


@each_function
@both_types
def test_a_result_does_not_depend_on_its_neighbours(name, dtype):
    n, x = (each.astype(dtype) for each in random_points(300))
    x[::37], x[5::41], n[3::43] = 1e30, 0, NAN
    alone = [run(name, [order], [argument], dtype=dtype)[0] for order, argument in zip(n, x, strict=True)]
    assert run(name, n, x, dtype=dtype).tobytes() == np.array(alone).tobytes()


@pytest.mark.parametrize("n", [10_001, 999_999])
def test_the_highest_spherical_orders_agree_with_the_functions_of_a_real_order(n):
    x = n + math.sqrt(n) * np.linspace(-4, 40, 200)
    j, y = (each(n + 0.5, x) * np.sqrt(math.pi / 2 / x) for each in (tvmops.jv, tvmops.yv))
    for name, exact in zip(PAIRS[True], (j, y), strict=True):
        assert_close(x * 0 + n, x, run(name, n, x), exact, np.where(x > n, np.hypot(j, y), abs(exact)), 1e-16 * n)


def test_order_zero_is_the_function_of_that_order():
    x = np.geomspace(1e-300, 1e300, 1001)
    assert np.array_equal(tvmops.jn(0, x), tvmops.j0(x)) and np.array_equal(tvmops.yn(0, x), tvmops.y0(x))


@each_function
def test_there_is_no_derivative_by_the_order(name):
    with pytest.raises(NotImplementedError, match=f"{name} has no derivative rule for its argument 0"):
        partial(OPERATORS[name].primitive, (1, 0), parameter(0, "float64"), parameter(1, "float64"))
