"""The zeros of J, Y and their derivatives: each is accurate, and is the one that was asked for."""

import numpy as np
import pytest
from flint import arb, ctx
from scipy import special

import tvmops
from tvmops.ops.bessel.zeros.exact import exact
from tvmops.ops.bessel.zeros.formula import MCMAHON_FROM
from tvmops.ops.bessel.zeros.operators import KINDS

FUNCTIONS = {"jn_zero": special.jv, "yn_zero": special.yv, "jnp_zero": special.jvp, "ynp_zero": special.yvp}
ORDERS = np.concatenate([np.linspace(0.01, 6, 600), np.geomspace(1e-12, 1e6, 400)])


def from_arb(kind, v, x):
    """The function, by Arb's own methods alone."""
    f = x.bessel_y if kind.is_y else x.bessel_j
    return v / x * f(v) - f(v + 1) if kind.is_derivative else f(v)


@pytest.mark.parametrize("name", KINDS)
def test_the_sign_changes_within_four_ulp(name):
    edge = KINDS[name].fitted_below
    orders = [0, 5e-324, 1e-9, 0.366, 0.493, 1, 1.532, np.nextafter(edge, 0), edge, 7.3, 128, 128.5, 700]
    v, index = (each.ravel() for each in np.meshgrid(orders, [1, 2, 3, 30, 1e9, MCMAHON_FROM - 1, MCMAHON_FROM, 1e14]))
    for order, x in zip(v, getattr(tvmops, name)(v, index), strict=True):
        with ctx.workprec(1500):
            below, above = (from_arb(KINDS[name], arb(order), arb(x + k * np.spacing(x))) for k in (-4, 4))
        assert below * above < 0, (order, x)


@pytest.mark.parametrize("name", KINDS)
def test_large_orders(name):
    v, index = (each.ravel() for each in np.meshgrid([3000.7, 1e6], [1, 2, 20, 1000, 1e6, 1e9, MCMAHON_FROM]))
    with ctx.workprec(200):
        expected = [float(exact(KINDS[name], arb(a), arb(b))) for a, b in zip(v, index, strict=True)]
    np.testing.assert_array_max_ulp(getattr(tvmops, name)(v, index), expected, 3)


def test_the_reference_for_large_orders_agrees_with_arb():
    with ctx.workprec(1500):
        for kind in KINDS.values():
            assert abs(from_arb(kind, arb(300.25), exact(kind, arb(300.25), arb(1)).mid())) < 1e-21


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("v", [0, 1e-3, 0.5, 1.9, 2.1, 3.1, 17.3, 281, 20_000.5])
def test_no_zero_is_skipped_or_repeated(name, v):
    zeros = getattr(tvmops, name + "s")(v, 12)
    grid = np.linspace(max(v, 1e-3), zeros[-1] + 1, 500)  # there is none below v
    changes = np.flatnonzero(np.diff(np.sign(FUNCTIONS[name](v, grid))))
    np.testing.assert_array_equal(np.searchsorted(grid, zeros), changes + 1)


def test_zeros_interlace():
    """v < j'_1 < y_1 < y'_1 < j_1 < j'_2 and so on (DLMF 10.21.3)."""
    v, index = ORDERS[:, None], np.arange(1.0, 31)
    zeros = np.stack([getattr(tvmops, name)(v, index) for name in ("jnp_zero", "yn_zero", "ynp_zero", "jn_zero")], -1)
    assert (np.diff(zeros.reshape(v.size, -1), prepend=v) > 0).all()


@pytest.mark.parametrize("name", KINDS)
def test_arguments_out_of_range(name):
    f = getattr(tvmops, name)
    assert np.isnan(f(np.array([-0.5, 2e6, np.nan, np.inf]), 1.0)).all()
    np.testing.assert_array_equal(f(1.0, np.array([0, -1, 1.5, np.nan, np.inf])), [np.nan] * 4 + [np.inf])
    assert f(1.0, 1e300) == pytest.approx(np.pi * 1e300, rel=1e-15)
    with pytest.raises(ValueError, match="order"):
        getattr(tvmops, name + "s")(-0.5, 3)


def test_derivative_by_the_order():
    v, step = np.array([0.25, 2.5, 40.0, 300.0]), arb(2) ** -20
    with ctx.workprec(300):
        above, below = ([exact(KINDS["yn_zero"], arb(a) + k * step, arb(2)) for a in v] for k in (1, -1))
        expected = [float((a - b) / (2 * step)) for a, b in zip(above, below, strict=True)]
    np.testing.assert_allclose(tvmops.grad(lambda v: tvmops.yn_zero(v, 2))(v), expected, rtol=1e-10)


def test_there_is_no_derivative_by_the_index():
    with pytest.raises(NotImplementedError, match="jn_zero"):
        tvmops.grad(lambda index: tvmops.jn_zero(1.0, index))(np.ones(3))
