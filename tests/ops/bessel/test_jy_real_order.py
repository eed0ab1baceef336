"""J, Y and the Hankel functions of a real order at a real argument, against Arb."""

import functools
import math

import numpy as np
import pytest
from flint import acb, arb, ctx

import tvmops
from tvmops.api.operators import function
from tvmops.api.transforms import partial_derivative

INF, NAN = math.inf, math.nan
HANKELS = ("hankel1", "hankel2", "hankel1e", "hankel2e")
NAMES = ("jv", "yv", *HANKELS)
MODES = ("value", "grad")


def run(name, v, x, mode="value"):
    return function(name, mode)(*(np.array(each, float) for each in np.broadcast_arrays(v, x)))


def every_order(fraction, x, top):
    """J and Y at fraction, fraction + 1 and so on. Arb is slow at large orders, so each recurs its stable way."""

    def recur(values, steps):
        for k in steps:
            values.append(((mu + k) * rate * values[-1] - values[-2]).mid())
        return values

    with ctx.workprec(1300):
        mu, rate = arb(fraction), 2 / arb(x)
        j, y = ([kind(arb(x), mu + k) for k in (0, 1)] for kind in (arb.bessel_j, arb.bessel_y))
    if x > top:
        return recur(j, range(1, top)), recur(y, range(1, top))
    falling = recur([arb(0), arb(1)], range(top + 100 + int(30 * x ** (1 / 3)), 0, -1))[::-1]
    factor = j[0] / falling[0]
    return [value * factor for value in falling], recur(y, range(1, top))


def combined(name, v, x, j, y):
    """A function at v and x + 0i, from J and Y at |v| and |x| (DLMF 10.4.7, 10.4.8, 10.11.1 and 10.11.2)."""
    sine, cosine = arb(abs(v)).sin_cos_pi()
    j, y = acb(j), acb(y)
    if x < 0:
        j, y = acb(cosine, sine) * j, acb(cosine, -sine) * y + 2j * j * cosine
    if v < 0:
        j, y = cosine * j - sine * y, sine * j + cosine * y
    return j if name == "jv" else y if name == "yv" else j + (1j if "1" in name else -1j) * y


def from_j_and_y(name, v, x, j, y):
    """The same, with weights that are exactly zero where they should be, since Y may be larger by 10^30000."""
    weights = (combined(name, v, x, *unit) for unit in ((1, 0), (0, 1)))
    a, b = (acb(*(0 if part.contains(0) else part for part in (each.real, each.imag))) for each in weights)
    return a * j + b * y


def reference(name, v, x, both, both_next):
    """The value and the first derivative, and the sizes that their errors are counted against."""
    n, size = arb(abs(v)), arb(abs(x))
    f = from_j_and_y(name, v, x, *both)
    slope = from_j_and_y(name, v, x, *(n / size * a - b for a, b in zip(both, both_next, strict=True))) * (size / x)
    second = (n * n / size / size - 1) * f - slope / x
    reach, scale, rate = (size / max(1, abs(v))).min(1), 1, 0
    sizes = [abs(f).max(reach * abs(slope)), abs(slope).max(reach * abs(second))]
    if name.endswith("e"):
        rate = -1j if "1" in name else 1j
        scale, sizes[1] = (acb(x) * rate).exp(), abs(slope + rate * f)
    return [complex(f * scale), complex((slope + rate * f) * scale), *(float(each.min(1e308)) for each in sizes)]


def references(name, rows):
    """Rows are (v, x, J and Y, the same at v + 1). Each is used with both signs of v, and if it can be, of x."""
    signs = [(a, b) for a in (1, -1) for b in ((1, -1) if name in HANKELS else (1,))]
    points = [(a * v, b * x, *rest) for v, x, *rest in rows for a, b in signs]
    with ctx.workprec(200):
        columns = np.array([reference(name, *point) for point in points]).T
    return *np.array([point[:2] for point in points]).T, columns[:2], columns[2:].real


def errors(v, found, exact, size):
    """In units of the value's bound. A part that overflows must be infinite, and the other one must not be NaN."""
    with np.errstate(all="ignore"):
        parts = [np.where(a == b, 0, abs(a - b)) for a, b in ((found.real, exact.real), (found.imag, exact.imag))]
        return np.hypot(*parts) / (1e-12 * np.maximum(1, abs(v) / 1000) * size + 1e-323)


def rows_at(x, fraction, random, count):
    reach = 48 + 3.1 * math.sqrt(min(x, 1e6))
    top = int(min(x + 2 * reach + 100, 1e6)) if x < 1.1e6 else 400
    picked = [0, 1, 2, 31, 32, 127, 128, 129, *random.uniform(0, [12, top], (count, 2)).flat]
    picked += [
        x + each * reach for each in (-1.01, -0.99, 0, 0.99, 1.01, *random.normal(0, [0.05, 0.6], (count, 2)).flat)
    ]
    with ctx.workprec(400):
        both = list(zip(*every_order(fraction, x, top + 2), strict=False))
    return [(k + fraction, x, *both[k : k + 2]) for k in sorted({int(k) for k in picked if 0 <= k < top})]


@functools.cache
def rows():
    random = np.random.default_rng(3)
    arguments = [
        5e-324,
        1e-300,
        1e-150,
        2.0**-101,
        2.0**-99,
        1e-9,
        9e-4,
        0.3,
        1,
        2.404825557695773,
        2.999,
        3,
        5.5,
        15.9,
    ]
    arguments += [16, 25.9, 26.1, 58, 100, 127.7, 300, 1024.0000000000002, 9000, 2.0**27, 2.0**27.1, 2.0**44.1, 1e22]
    fractions = [0, 0.5, 2.0**-36, 1 - 2.0**-36, 0.5 + 2.0**-36, *np.round(random.uniform(0, 1, 3) * 2**36) / 2**36]
    return [
        row
        for x in arguments
        for fraction in random.choice(fractions, 2)
        for row in rows_at(x, float(fraction), random, 2)
    ]


@pytest.mark.parametrize("name", NAMES)
def test_across_every_change_of_method(name):
    v, x, exact, sizes = references(name, rows())
    for mode, values, size, limit in zip(MODES, exact, sizes, (1, 1000), strict=True):
        wrong = ~(errors(v, run(name, v, x, mode), values, size) <= limit)
        assert not wrong.any(), (mode, v[wrong][:5], x[wrong][:5], values[wrong][:5])


def by_arb(name, v, x):
    if name in HANKELS:
        sign, z = 1j if "1" in name else -1j, acb(x)
        return (z.bessel_j(v) + sign * z.bessel_y(v)) * ((-sign * z).exp() if name.endswith("e") else 1)
    return acb(x.bessel_j(v) if name == "jv" else x.bessel_y(v))


def derivative_by_arb(name, v, x, by_v=0, by_x=0):
    """By central differences."""
    with ctx.workprec(300 + 200 * (by_v + by_x)):
        step, total = arb(2) ** -60, 0
        for i in range(by_v + 1):
            for k in range(by_x + 1):
                at = v + step * (by_v / 2 - i), x + step * min(1, abs(x)) * (by_x / 2 - k)
                total += (-1) ** (i + k) * math.comb(by_v, i) * math.comb(by_x, k) * by_arb(name, *at)
        return complex(total / step**by_v / (step * min(1, abs(x))) ** by_x)


@pytest.mark.parametrize("name", ["jv", "yv"])
def test_derivative_by_the_order(name):
    orders = [0, 1e-9, 0.3, 0.5, 1, 2 - 1e-12, 7.5, 40.2, 128, 150.7]
    v, x = np.array([(sign * v, x) for v in orders for sign in (1, -1) for x in (1e-3, 2.9, 3.1, 41, 140, 1e9)]).T
    v, x = np.append(v, [-298.95, -168.43, -40.995]), np.append(x, [2e-18, 6e-10, 1e-300])  # log x decides the sign
    exact = [derivative_by_arb(name, *point, by_v=1).real for point in zip(v.tolist(), x.tolist(), strict=True)]
    np.testing.assert_allclose(run(name, v, x, "grad_order"), exact, rtol=1e-10)


@pytest.mark.parametrize(("name", "by_v", "by_x"), [("jv", 0, 4), ("yv", 1, 1), ("jv", 2, 0), ("hankel2e", 0, 3)])
def test_higher_derivatives(name, by_v, by_x):
    v, x = np.array([(v, x) for v in (0, 2, 2 + 1e-9, -3, -0.4, 127.5, 133.3) for x in (1e-3, 2.5, 19, 131, 1e5)]).T
    exact = [derivative_by_arb(name, *point, by_v, by_x) for point in zip(v.tolist(), x.tolist(), strict=True)]
    found = partial_derivative(name, (by_v, by_x))(v, x)
    for part in (np.real, np.imag):
        is_finite = np.isfinite(exact)
        assert (part(found)[~is_finite] == part(exact)[~is_finite]).all()
    np.testing.assert_allclose(found[is_finite], np.array(exact)[is_finite], rtol=1e-8)


@pytest.mark.parametrize("name", ["hankel1e", "hankel2e"])
def test_the_derivative_of_a_scaled_function_does_not_cancel(name):
    v, x = np.array([(v, x) for v in (0, 2.5, -8.5 + 1e-13, 30.2) for x in (27, -60, 1e12, -1e12)]).T
    exact = [derivative_by_arb(name, *point, by_x=1) for point in zip(v.tolist(), x.tolist(), strict=True)]
    np.testing.assert_allclose(run(name, v, x, "grad"), exact, rtol=1e-11)


@pytest.mark.parametrize("name", NAMES)
def test_the_phase_holds_up_to_the_largest_float(name):
    v, x = np.array([(v, x) for v in (0, -0.3, 77.7, -999_999.9) for x in (1e15, 1e60, 2e60, 1e200, 1.79e308)]).T
    with ctx.workprec(1300):
        exact = [complex(by_arb(name, arb(a), arb(b))) for a, b in zip(v.tolist(), x.tolist(), strict=True)]
    assert (abs(run(name, v, x) - exact) < 1e-12 / np.sqrt(x)).all()


def test_the_recurrence_holds_at_the_highest_orders():
    """On both sides of the turning zone's ends, so it ties the expansions to the steps across the zone."""
    x = 990_000.3
    v = np.arange(x // 1 - 3300, x + 3300, 1) + 0.375
    for name in ("jv", "yv"):
        f = run(name, v, x)
        assert (
            abs(f[:-2] + f[2:] - 2 * v[1:-1] / x * f[1:-1]) < 1e-11 * np.maximum(abs(f[1:-1]), 1e-3 * (v[1:-1] < x))
        ).all()


def test_the_slope_of_j_at_a_tiny_order_does_not_underflow():
    v, x = np.array([(1e-300, 1e-305), (-1e-300, 1e-160), (5e-324, 5e-324), (-1e-307, 1e-200)]).T
    np.testing.assert_allclose(run("jv", v, x, "grad"), v / x, rtol=1e-14)
    np.testing.assert_allclose(run("hankel1", v, x, "grad").real, v / x, rtol=1e-14)


def test_limits_at_zero():
    v = [0, 1e-20, 0.3, 1, 2, 200.5, -1e-20, -0.5, -1, -1.5, -2.25, -200.5]
    np.testing.assert_array_equal(run("jv", v, 0), [1, 0, 0, 0, 0, 0, INF, INF, 0, -INF, INF, INF])
    np.testing.assert_array_equal(run("yv", v, 0), [-INF] * 7 + [0, INF, 0, -INF, 0])
    np.testing.assert_allclose(run("jv", [0, 0.5, 1, 1.5, -1, -0.5], 0, "grad"), [0, INF, 0.5, 0, -0.5, -INF])
    np.testing.assert_array_equal(run("jv", [0, 0.5, 1, -1], 0, "grad_order"), [-INF, 0, 0, INF])
    np.testing.assert_allclose(run("yv", [0, 0.5], 0, "grad_order"), [-math.pi / 2, -INF])
    for name in HANKELS:
        found = run(name, v, 0)
        np.testing.assert_allclose(found.real, run("jv", v, 0), rtol=1e-15)
        np.testing.assert_array_equal(found.imag, run("yv", v, 0) * (1 if "1" in name else -1))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("mode", MODES)
def test_infinity_gives_zero_and_what_is_outside_the_domain_nan(name, mode):
    assert (run(name, [0, 1, -0.3, 50, 1e6], INF, mode) == 0).all()
    assert np.isnan(run(name, [0, 1, -0.3, 1e6], NAN, mode)).all()
    assert np.isnan(run(name, [1e6 + 1, -1e30, INF, NAN], [[0.0], [2.0], [200.0], [INF]], mode)).all()
    with pytest.raises(ValueError, match="the order of"):
        function(name, mode)(1e6 + 1, np.ones(1))


def test_a_negative_argument_gives_nan_unless_the_result_is_real():
    v, x = np.array([[0], [1], [-3], [20_001]]), np.array([0.5, 40, 20_000])
    np.testing.assert_allclose(run("jv", v, -x), (-1.0) ** v * run("jv", v, x), rtol=1e-13)
    assert np.isnan([run("jv", v + 0.5, -x), run("yv", v, -x), run("jv", v, -x, "grad_order")]).all()


def test_orders_0_and_1_are_the_functions_of_those_orders():
    x = np.geomspace(1e-300, 1e8, 500)
    assert np.array_equal(tvmops.jv(0, x), tvmops.j0(x)) and np.array_equal(tvmops.yv(1, x), tvmops.y1(x))
    assert np.array_equal(tvmops.hankel2(1, x), tvmops.j1(x) - 1j * tvmops.y1(x))


@functools.cache
def mixed_points():
    random = np.random.default_rng(5)
    v = 10 ** random.uniform(-1, 4, 300) * random.choice([-1, 1], 300)
    return v, abs(v) * np.exp(random.normal(0, random.choice([0.03, 3], 300)))


@pytest.mark.parametrize(("name", "same"), [("jn", "jv"), ("jve", "jv"), ("yve", "yv")])
def test_other_names_for_the_same_function(name, same):
    for mode in MODES:
        np.testing.assert_array_equal(run(name, *mixed_points(), mode), run(same, *mixed_points(), mode))


@pytest.mark.parametrize("name", ["jv", "hankel1e"])
def test_a_result_does_not_depend_on_its_neighbours(name):
    alone = [run(name, [v], [x])[0] for v, x in zip(*mixed_points(), strict=True)]
    assert run(name, *mixed_points()).tobytes() == np.array(alone).tobytes()
