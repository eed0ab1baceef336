"""airy and airye against Arb, across every change of method."""

import numpy as np
import pytest
from flint import acb, arb, ctx
from formula_checks import derivative
from scipy import special

import tvmops
from tvmops.accuracy.floats import from_parts
from tvmops.api.operators import function
from tvmops.ops import OPERATORS
from tvmops.ops.bessel.airy.real import EDGES

NAMES = ["airy", "airye"]
ACROSS = np.array([1 - 1e-9, 1, 1 + 1e-9])
SIZES = np.array([1e-200, 0.3, 2, 3, 5, 8.9, 9.1, 40, 1e3, 1e8])


def exact(name, z):
    """The four results and their unscaled slopes, all times the scale, at a ball."""
    ai, aip, bi, bip = z.airy()
    zeta = 2 * z * z.sqrt() / 3
    scales = [zeta.exp()] * 2 + [(-abs(zeta.real)).exp()] * 2 if name == "airye" else [1] * 4
    return [
        [f * s for f, s in zip(row, scales, strict=True)] for row in ((ai, aip, bi, bip), (aip, z * ai, bip, z * bi))
    ]


def worst_error(name, z, found):
    with ctx.workprec(200):
        values, slopes = np.array([exact(name, acb(complex(each))) for each in z], complex).transpose(1, 2, 0)
    with np.errstate(all="ignore"):
        size = np.maximum(abs(values), np.minimum(abs(z), abs(z) ** -0.5) * abs(slopes))
        errors = abs(np.array(found) - values) / np.maximum(size, 1e-300)
    if name == "airye" and z.dtype == float:
        assert np.isnan(found)[:2, z < 0].all()
        errors[:2, z < 0] = 0
    return errors[np.isfinite(size)].max()


def upper_points():
    """Across the declared edges; and on and beside the real axis and the lines of Stokes and anti-Stokes."""
    edges = np.array(OPERATORS["airy"].signature.spec("complex128").edges())
    angles = np.outer(np.arange(3) * np.pi / 3, ACROSS).ravel()
    rays = np.concatenate([np.exp(1j * angles), [1 + 1e-20j, -1 + 1e-20j, -1 + 1e-10j, -1]])
    circle = edges[0] * np.exp(1j * np.linspace(0, np.pi, 37))
    return np.concatenate([np.outer(np.append(edges, circle), ACROSS).ravel(), np.outer(SIZES, rays).ravel()])


@pytest.mark.parametrize("name", NAMES)
def test_real_arguments(name):
    x = np.concatenate([np.outer(EDGES, ACROSS).ravel(), SIZES, -SIZES, np.linspace(-12, 12, 98), [104.0, -98765432.1]])
    assert worst_error(name, x, getattr(tvmops, name)(x)) < 1e-13


@pytest.mark.parametrize("name", NAMES)
def test_complex_arguments_and_their_conjugates(name):
    z, f = upper_points(), getattr(tvmops, name)
    assert worst_error(name, z, f(z)) < 2e-13
    assert np.array(f(z.conj())).tobytes() == np.conj(f(z)).tobytes()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("z", [np.linspace(-20, 20, 41), np.linspace(-20, 20, 40) * (1 + 0.7j)])
def test_scipys_definitions(name, z):
    np.testing.assert_allclose(getattr(tvmops, name)(z), getattr(special, name)(z), rtol=1e-10, strict=True)


def test_the_real_axis_gives_real_results_and_a_complex_step_gives_the_slope():
    x = np.array([-50.0, -2, 0, 1, 3, 8, 9.5, 50])
    assert not np.imag(tvmops.airy(x + 0j)).any()
    _, aip, _, bip = tvmops.airy(x[1:])
    np.testing.assert_allclose(np.imag(tvmops.airy(x[1:] + 1e-40j))[::2] * 1e40, [aip, bip], rtol=1e-12)


def test_limits():
    inf, nan = np.inf, np.nan
    x = np.array([inf, 1e300, 200, -inf, nan])
    expected = [[0, 0, inf, inf]] * 3 + [[0, nan, 0, nan], [nan] * 4]
    np.testing.assert_array_equal(np.transpose(tvmops.airy(x)), expected)
    np.testing.assert_array_equal(np.real(tvmops.airy(from_parts(x, np.zeros(5)))).T, expected)
    np.testing.assert_array_equal(tvmops.airye(inf), [0, -inf, 0, inf])


def test_only_the_part_that_overflows_is_infinite():
    bi = tvmops.airy(105 + 1e-10j)[2]
    with ctx.workprec(200):
        expected = complex(acb(105, 1e-10).airy()[2])
    assert bi.real == expected.real == np.inf
    assert bi.imag == pytest.approx(expected.imag, rel=1e-12)


def test_huge_arguments_keep_their_amplitude_and_never_give_nan():
    size = np.array([1e12, 1e50, 1e200, 1.7e308])
    for z in (-size, -size + 0j):
        ai, aip, bi, bip = np.real(tvmops.airy(z))
        np.testing.assert_allclose(np.hypot(ai, bi), size**-0.25 / np.sqrt(np.pi), rtol=1e-14)
        np.testing.assert_allclose(ai * bip - aip * bi, 1 / np.pi, rtol=1e-14)
    z = np.outer(size, np.exp(1j * np.linspace(0, 3, 13)))
    np.testing.assert_allclose(tvmops.airye(z)[0], z**-0.25 / (2 * np.sqrt(np.pi)), rtol=1e-13)
    for name in NAMES:
        assert not np.isnan(function(name, "grad")(z)).any()


def differences(name, z, by_real, by_imag):
    step = arb(2) ** -70
    if by_real:
        above, below = (differences(name, z + k * step, by_real - 1, by_imag) for k in (1, -1))
    elif by_imag:
        above, below = (differences(name, z + acb(0, k * step), 0, by_imag - 1) for k in (1, -1))
    else:
        return np.array(exact(name, z)[0], object)
    return (above - below) / (2 * step)


@pytest.mark.parametrize(("name", "index"), [("airy", (4,)), ("airy", (2, 1)), ("airye", (3,)), ("airye", (1, 1))])
def test_higher_derivatives(name, index):
    sizes = np.array([0.4, 3, 8.5, 9.5, 60, *[1e4, 1e8] * (name == "airye")])
    z = np.outer(sizes, [1, -1] if len(index) == 1 else np.exp([0.05j, 1.1j, -2.3j, 3.1j])).ravel()
    with ctx.workprec(500):
        expected = np.array([differences(name, acb(complex(each)), *(*index, 0)[:2]) for each in z], complex).T
    if len(index) == 2:
        parts = np.array(derivative(name, index, z.real, z.imag, dtype="complex128"))
        found = parts[::2] + 1j * parts[1::2]
    else:
        found, expected = derivative(name, index, z), expected.real
        if name == "airye":
            expected[:2, z < 0] = np.nan
    np.testing.assert_allclose(found, expected, rtol=1e-8)
