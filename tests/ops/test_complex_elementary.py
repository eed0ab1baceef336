"""hypot, and exp, log, sqrt and abs of a complex number. NumPy's long doubles are the reference, and follow C99."""

import math

import numpy as np
import pytest
from formula_checks import any_finite, derivative, worst_ulps

import tvmops

DTYPES = ["float32", "float64"]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def joined(x, y):
    return np.stack([x, y], axis=-1).view(np.result_type(x, 1j))[:, 0]


def special_points(dtype):
    limits = np.finfo(dtype)
    sizes = np.array([0, limits.smallest_subnormal, limits.tiny, 1, 4, limits.max, np.inf], dtype)
    values = np.concatenate([sizes, -sizes, [np.nan]], dtype=dtype)
    return [axis.ravel() for axis in np.meshgrid(values, values)]


def dense_points(dtype, count=5000):
    """Any two floats; any modulus at any angle; the unit circle; and real parts around exp's overflow."""
    rng = np.random.default_rng(1)
    angle, radius, reach = rng.uniform(-4, 4, count), any_finite(rng, count, dtype), 2.1 * np.log(np.finfo(dtype).max)
    x = [any_finite(rng, count, dtype), radius * np.cos(angle), np.cos(angle), rng.uniform(-reach, reach, count)]
    y = [any_finite(rng, count, dtype), radius * np.sin(angle), np.sin(angle), any_finite(rng, count, dtype)]
    return np.concatenate(x).astype(dtype), np.concatenate(y).astype(dtype)


def parts_and_references(op, x, y):
    found, exact = getattr(tvmops, op)(joined(x, y)), getattr(np, op)(joined(x, y).astype(np.clongdouble))
    return (found.real, exact.real), (found.imag, exact.imag)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", ["exp", "log", "sqrt"])
def test_each_part_is_accurate_by_itself(op, dtype):
    for found, exact in parts_and_references(op, *dense_points(dtype)):
        assert worst_ulps(found, exact) <= 4


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", ["exp", "log", "sqrt"])
def test_special_values_and_both_sides_of_the_cut(op, dtype):
    x, y = special_points(dtype)
    sign_is_free = ~np.isfinite(y) & np.isinf(x) if op == "exp" else np.isnan(y)
    for found, exact in parts_and_references(op, x, y):
        is_number = ~np.isnan(exact)
        assert np.array_equal(np.isnan(found), ~is_number)
        assert worst_ulps(abs(found[is_number]), abs(exact[is_number])) <= 4
        assert np.all((np.signbit(found) == np.signbit(exact))[is_number & ~sign_is_free])


@pytest.mark.parametrize("dtype", DTYPES)
def test_hypot_is_symmetric_and_is_the_complex_abs(dtype):
    x, y = np.concatenate([dense_points(dtype), special_points(dtype)], axis=1)
    found, exact = tvmops.hypot(x, y), np.hypot(x.astype(np.longdouble), y)
    assert np.array_equal(np.isnan(found), np.isnan(exact))
    assert worst_ulps(found[~np.isnan(exact)], exact[~np.isnan(exact)]) <= 2
    np.testing.assert_array_equal(tvmops.hypot(-y, x), found, strict=True)
    np.testing.assert_array_equal(tvmops.abs(joined(x, y)), found, strict=True)


@pytest.mark.parametrize(
    ("multi_index", "exact"),
    [
        ((1, 0), lambda x, y, h: x / h),
        ((0, 1), lambda x, y, h: y / h),
        ((2, 0), lambda x, y, h: y * y / h**3),
        ((1, 1), lambda x, y, h: -x * y / h**3),
        ((0, 3), lambda x, y, h: -3 * x * x * y / h**5),
    ],
)
def test_derivatives_of_hypot_at_any_size(multi_index, exact):
    x, y = np.append(dense_points("float64"), [[0.0], [-0.0]], axis=1)
    (found,) = derivative("hypot", multi_index, x, y)
    x, y = x[:-1].astype(np.longdouble), y[:-1].astype(np.longdouble)
    assert worst_ulps(found[:-1], exact(x, y, np.hypot(x, y))) <= (8 if sum(multi_index) < 3 else 32)
    assert found[-1] == 0


def test_derivatives_of_hypot_at_infinity_and_of_a_high_order():
    assert derivative("hypot", (1, 0), [-np.inf, 1e308], [3, np.inf])[0].tolist() == [-1, 0]
    assert derivative("hypot", (2, 0), [3], [np.inf])[0].tolist() == [0]
    (found,) = derivative("hypot", (2, 2), [3], [-4])
    assert found[0] == pytest.approx((-2 * 3**4 + 11 * 3**2 * 4**2 - 2 * 4**4) / -(5**7), rel=1e-14)


@pytest.mark.parametrize(
    ("op", "fifth"),
    [
        ("exp", np.exp),
        ("log", lambda z: 24 / z**5),
        ("sqrt", lambda z: math.prod(0.5 - k for k in range(5)) * np.sqrt(z) / z**5),
    ],
)
def test_fifth_derivatives(op, fifth):
    z = np.array([0.3 + 2j, -4 + 0j, complex(-4, -0.0), -1e-30 - 2e-30j, 5 + 1e40j])
    real, imag = derivative(op, (5, 0), z.real, z.imag, dtype="complex128")
    np.testing.assert_allclose(joined(real, imag), fifth(z), rtol=1e-14)


def test_a_derivative_that_overflows_has_no_nan():
    real, imag = derivative("log", (2, 0), [1e-200, 1e-200, 0, np.inf], [1e-200, 0, 0, 1], dtype="complex128")
    assert real.tolist() == [0, -np.inf, -np.inf, 0] and imag.tolist() == [np.inf, 0, 0, 0]
