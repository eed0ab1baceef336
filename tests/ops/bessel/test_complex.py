"""The Bessel functions of a complex argument. tests/ops/test_accuracy.py also samples every kernel against Arb."""

import math

import numpy as np
import pytest
from complex_reference import at_large_order, by_arb
from formula_checks import derivative
from graph_helpers import assert_same_bits
from tvm import te

import tvmops
import tvmops.te
from tvmops.accuracy.floats import from_parts
from tvmops.api.operators import function
from tvmops.ops.bessel.complex.core import regions
from tvmops.ops.bessel.complex.debye import converges
from tvmops.ops.bessel.complex.functions import FUNCTIONS
from tvmops.ops.bessel.complex.operators import primitive
from tvmops.ops.bessel.complex.point import Point
from tvmops.scalar.complex import Complex
from tvmops.scalar.specialise import cases
from tvmops.scalar.value import expand, parameter, select
from tvmops.te.formula import together, wrap

INF, NAN = math.inf, math.nan
UNSCALED = [name for name, each in FUNCTIONS.items() if not each.scale]
SCALES = {
    "jve": lambda z: np.exp(-abs(z.imag)),
    "yve": lambda z: np.exp(-abs(z.imag)),
    "hankel1e": lambda z: np.exp(-1j * z),
    "hankel2e": lambda z: np.exp(1j * z),
    "ive": lambda z: np.exp(-abs(z.real)),
    "kve": np.exp,
}
PARAMETERS = [parameter(position, "float64") for position in range(3)]


def compiled(formulas):
    """A function of (v, z) that gives each formula of their three components."""
    inputs = [te.placeholder((size,), "float64") for size in [te.var("n", "int64")] * 3]

    def output(formula):
        return te.compute(inputs[0].shape, lambda i: wrap(formula, [x[i] for x in inputs], "float64"))

    program = tvmops.te.compile(inputs, list(map(output, formulas)))
    return lambda v, z: program(v, z.real.copy(), z.imag.copy())


def orders_for(name, v):
    return np.rint(abs(v)) if FUNCTIONS[name].spherical else v


def in_any_quadrant(name, w, rng):
    """A z that the function takes to this w, of the first quadrant. A zero part gets either sign."""
    x, y = (w.real, w.imag) if FUNCTIONS[name].modified else (w.imag, w.real)
    return from_parts(x * rng.choice([-1, 1], w.size), y * rng.choice([-1, 1], w.size))


def assert_right(name, v, z, found, times=0, bound=1e-12):
    for order, argument, result in zip(v.tolist(), z.tolist(), found.tolist(), strict=True):
        exact, size = by_arb(name, order, argument, times)
        for ours, theirs in ((result.real, exact.real), (result.imag, exact.imag)):
            is_close = math.isfinite(ours - theirs) and abs(ours - theirs) <= bound * max(size, 1e-310)
            assert ours == theirs or is_close, (order, argument, result, exact)


@pytest.fixture(scope="module")
def borders():
    """For each two methods that meet, orders and points of the first quadrant just on either side."""
    rng, count = np.random.default_rng(15), 200_000
    v = rng.random(count) ** 3 * 130
    halves = np.rint(2 * v) / 2
    v = np.choose(rng.integers(3, size=count), [v, halves, halves + 10 ** rng.uniform(-14, -3, count)])
    slopes = np.tan(rng.uniform(0, np.pi / 2, count)) * (rng.random(count) < 0.8)
    w = (slopes + 1j) / np.hypot(slopes, 1) * 10 ** rng.uniform(0, 2.3, count)
    point = Point(PARAMETERS[0], Complex(*PARAMETERS[1:]), PARAMETERS[0] > 0.0, spherical=False, times=0)
    conditions = compiled([select(each, 1.0, PARAMETERS[0].like(0.0)) for each in (*regions(point), converges(point))])
    inner, outer = (np.argmax([*conditions(v, each), np.ones(count)], axis=0) for each in (w, w * 1.01))
    pairs = sorted({(a, b) for a, b in zip(inner.tolist(), outer.tolist(), strict=True) if a != b})
    assert {method for pair in pairs for method in pair} == set(range(5))
    chosen = np.concatenate([np.flatnonzero((inner == a) & (outer == b))[:3] for a, b in pairs])
    return np.tile(v[chosen], 2), np.concatenate([w[chosen], w[chosen] * 1.01])


def ordinary_points(name, count):
    rng = np.random.default_rng(16)
    v = orders_for(name, rng.uniform(-1, 1, count) ** 3 * 120)
    return v, 10 ** rng.uniform(-0.3, 2.2, count) * np.exp(1j * rng.uniform(-np.pi, np.pi, count))


@pytest.mark.parametrize("name", UNSCALED)
def test_across_every_change_of_method(name, borders):
    rng = np.random.default_rng(list(name.encode()))
    v, z = orders_for(name, borders[0] * rng.choice([-1, 1], borders[0].size)), in_any_quadrant(name, borders[1], rng)
    assert_right(name, v, z, function(name, "value")(v, z))
    assert_right(name, v[::3], z[::3], function(name, "grad")(v[::3], z[::3]), times=1, bound=1e-11)


@pytest.mark.parametrize("name", SCALES)
def test_a_scaled_function_is_the_function_times_its_scale(name):
    v, z = ordinary_points(name, 2000)
    expected = getattr(tvmops, name.removesuffix("e"))(v, z) * SCALES[name](z)
    np.testing.assert_allclose(getattr(tvmops, name)(v, z), expected, rtol=2e-12)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_conjugate_symmetry_is_exact(name):
    v, z = ordinary_points(name, 2000)
    z.imag[::4] = 0
    mirrored = getattr(tvmops, name.translate(str.maketrans("12", "21")))
    assert_same_bits(mirrored(v, z.conj()), getattr(tvmops, name)(v, z).conj())


def test_results_on_the_axes_are_exactly_real_or_imaginary():
    v, z = ordinary_points("jv", 2000)
    x, n = abs(z) + 0j, np.rint(abs(v))
    for name in FUNCTIONS:
        if not name.startswith("hankel"):
            assert not getattr(tvmops, name)(orders_for(name, v), x).imag.any(), name
        if name.startswith("spherical"):
            assert not getattr(tvmops, name)(n, -x).imag.any(), name
    for f in (tvmops.jv, tvmops.iv, tvmops.spherical_jn, tvmops.spherical_in):
        assert not f(2 * n, x * 1j).imag.any()
        assert not f(2 * n + 1, x * 1j).real.any()
    assert not tvmops.jv(n + 0.5, -x).real.any()
    assert not tvmops.hankel1(2 * n, x * 1j).real.any()
    # J is not lost beside a far larger Y.
    np.testing.assert_array_equal(tvmops.hankel1(n, x).real, tvmops.jv(n, x).real)


@pytest.mark.parametrize("name", UNSCALED)
def test_a_part_overflows_only_where_the_exact_one_does(name):
    points = [
        (200, 1),
        (-200.5, 1),
        (200.25, 1 + 1e-200j),
        (39.9877, 2.4e-8 + 6e-45j),
        (2.3, 1e-150 + 1e-300j),
        (2, 1e-200 + 1e-200j),
        (159, 5e-82 + 5e-82j),
        (1, 5e-324),
        (0, 713.5),
        (3, 800 + 1e-100j),
        (-70.5, 716 + 1j),
    ]
    v, w = (np.repeat(column, 4) for column in zip(*points, strict=True))
    v, z = orders_for(name, v), w * np.tile([1, 1j, -1, -1j], len(points))
    assert_right(name, v, z, getattr(tvmops, name)(v, z))


@pytest.mark.parametrize("name", UNSCALED)
def test_the_phase_holds_up_to_the_largest_float(name):
    w = 2 + 1j * np.array([3e7, 2.0**44, 2.0**44 + 1, 1e22, 2.0**501, 1e300, np.finfo(float).max])
    v, z = orders_for(name, np.full(w.size, -2.3)), in_any_quadrant(name, w, np.random.default_rng(0))
    assert_right(name, v, z, getattr(tvmops, name)(v, z))


@pytest.mark.parametrize("v", [420.0, 1040.85, 30_000.5, 1e6])
def test_large_orders(v):
    across = v + v ** (1 / 3) * np.array([-30, -9, -2j, 0.93, 5 - 0.05j, 9.5, 10.5 - 3j, 30])
    z = np.append(across, v * np.array([1.3, 1.4, 1.6, 40, v / 3, v / 2]) - 0.2j)
    z = np.append(z, -0.6627434j * v + np.array([0, 9]))  # on the imaginary axis, only there are J and Y moderate
    for argument in z.tolist():
        for name, (value, slope) in at_large_order(v, argument).items():
            allowed = 1e-12 * max(1, v / 1000) * max(abs(value), min(1, abs(argument) / v) * abs(slope))
            assert abs(getattr(tvmops, name)(v, argument) - value) <= allowed, (name, argument)
            assert abs(function(name, "grad")(v, argument) - slope) <= 10 * allowed, (name, argument)


@pytest.mark.parametrize(
    ("name", "v", "z", "expected"),
    [
        ("jv", [0, 1e-300, 1, -1, -0.5, -1.5, 1e6], 0j, [1, 0, 0, 0, INF, -INF, 0]),
        ("yv", [0, 2.5, -0.5, -1, 100], 0j, [-INF, -INF, 0, INF, -INF]),
        ("hankel1", [0, 1], 0j, [complex(1, -INF), complex(0, -INF)]),
        ("hankel2e", [0, 1], 0j, [complex(1, INF), complex(0, INF)]),
        ("kv", [0, 0.3, -70], 0j, INF),
        ("jv", [1 - 2**-53, 3 - 1e-12, 2**-53 - 1], 0j, [0, 0, INF]),
        ("kve", [1 - 2**-53, 43 - 1e-9], 0j, INF),
        ("spherical_jn", [0, 1], 0j, [1, 0]),
        ("spherical_yn", 7, [complex(INF, INF), complex(INF, -INF)], [complex(INF, INF), complex(INF, -INF)]),
        ("iv", 1, [INF, -INF, complex(0, INF)], [INF, -INF, 0]),
        ("kv", 1, [INF, complex(1, INF), complex(INF, INF)], 0),
        ("jve", 2.5, [INF, complex(0, INF), complex(-INF, INF)], 0),
        ("jv", [NAN, INF, 1e6 + 1, -1e6 - 1], 1j, complex(NAN, NAN)),
        ("kve", 1, [complex(NAN, 1), complex(INF, NAN)], complex(NAN, NAN)),
        ("spherical_kn", [-1, 0.5], 1j, complex(NAN, NAN)),
    ],
)
def test_limits(name, v, z, expected):
    found = getattr(tvmops, name)(np.array(v, float), np.array(z, complex))
    np.testing.assert_array_equal(
        [found.real, found.imag], np.broadcast_arrays(np.real(expected), np.imag(expected), found)[:2]
    )


@pytest.mark.parametrize("name", UNSCALED)
def test_a_part_overflows_however_small_it_is_beside_the_other(name):
    w = np.array([1501 + 5e-324j, 1e30 + 1e-315j, 1e110 + 1e-299j, 1e300 + 1e-200j] * 6)
    v, z = np.repeat([0.0, 1, 6], 8), in_any_quadrant(name, w, np.random.default_rng(15))
    assert_right(name, v, z, getattr(tvmops, name)(v, z))


def test_an_order_just_below_a_whole_one_has_its_limit_at_zero():
    v = np.array([1 - 2**-53, 2 - 1e-9, 30 - 1e-12])
    assert (tvmops.kv(v, 0j) == np.inf).all() and (tvmops.jv(v, 0j) == 0).all()


def test_derivatives_toward_zero_do_not_subtract_infinities():
    found = function("jv", "grad")(np.array([0, 1, 2, 0.3, -0.3]), 0j)
    np.testing.assert_allclose(found, [0, 0.5, 0, INF, -INF], rtol=1e-15)
    assert function("iv", "grad")(0, 1e-200j) == pytest.approx(5e-201j, rel=1e-14, abs=0)


@pytest.mark.parametrize(("v", "z"), [(0, 1e15), (2.5, 3e12 - 4e12j), (1e5, 1e9 + 1e9j)])
def test_derivatives_of_scaled_functions_do_not_cancel(v, z):
    square, z = v * v - 0.25, complex(z)
    for name, sign in (("kve", 1), ("ive", -1)):
        # The logarithmic derivative, from Hankel's expansions.
        rate = -(0.5 + sign * square / (2 * z) - square / (2 * z**2) - sign * square**2 / (8 * z**3)) / z
        assert function(name, "grad")(v, z) == pytest.approx(rate * getattr(tvmops, name)(v, z), rel=1e-9, abs=0)


@pytest.mark.parametrize(("name", "by_real", "by_imag"), [("jv", 3, 2), ("spherical_kn", 2, 0)])
def test_higher_derivatives(name, by_real, by_imag):
    v, z = ordinary_points(name, 24)
    v, z = np.append(v, orders_for(name, np.array([0, 1, 2, 2 + 1e-12, -3, 7]))), np.append(z, [1e-40 + 2e-40j] * 6)
    real, imag = derivative(name, (0, by_real, by_imag), v, z.real, z.imag, dtype="complex128")
    assert_right(
        name, v, z, -from_parts(real, imag) if by_imag else from_parts(real, imag), by_real + by_imag, bound=1e-10
    )


def test_each_method_is_compiled_by_itself():
    """If the work that they share grew too long, every element would pay for all of them."""
    assert len(cases(expand(together([part(*PARAMETERS) for part in primitive("hankel1e", 1).parts])))) == 4


@pytest.mark.parametrize("name", ["spherical_in", "spherical_kn"])
def test_real_spherical_functions_do_not_overflow_or_underflow_on_the_way(name):
    n, x = np.array([(0, 716), (0, -716), (1, 1e-300), (1, -1e-150), (3, 700), (4, -2.5), (120, -30), (0, 1e-308)]).T
    found = getattr(tvmops, name)(n, x)
    assert found.dtype == np.float64
    assert_right(name, n, x + 0j, found)
