"""The values of `all_orders`: against the single functions, against Arb, and on every target."""

import itertools

import numpy as np
import pytest
from complex_reference import by_arb
from flint import arb, ctx
from runtime_helpers import assert_same_bits
from table_checks import NAMES, complex_points, errors, orders_of, real_points

import tvmops
from tvmops import all_orders
from tvmops.abi.tables import Table
from tvmops.runtime.host import this_host
from tvmops.runtime.modules import chosen_modules, runnable_targets
from tvmops.runtime.tables import on_numpy

WHOLE = [(140, 0), (1, 0), (2, 1), (20, 0), (40, 900)]
OTHERS = [(70, -50), (70, 0.3), (60, -40.5), (45, -30 + 1e-9), (140, -135.3), (3, -1e-9)]


@pytest.mark.parametrize("points", [real_points, complex_points])
@pytest.mark.parametrize("name", NAMES)
def test_every_entry_agrees_with_the_function(name, points):
    z = points(np.random.default_rng(1), 60)
    if name in ("hankel1e", "hankel2e", "kve") and (name != "kve" or points is complex_points):
        z = z[~((abs(z) > 0) & (abs(z) < 1e-300))]  # a part 10^308 times smaller than the other need not overflow
    for count, start in WHOLE + OTHERS * (not name.startswith("spherical")):
        assert errors(name, count, start, z).max() < 1, (count, start)


@pytest.mark.parametrize("name", ["jv", "yv", "iv", "kve", "hankel1", "spherical_jn"])
def test_long_tables_and_high_orders_keep_the_bound(name):
    x = np.array([0.5, 800.0, 3000.0, 19_000.0, 1e5, 1e9])
    for z in (x, x * np.exp(0.003j), x * np.exp(-2j)):
        assert errors(name, 20_000, 0, z).max() < 1
    x = np.array([662_500.0, 999_000.0, 999_900.0, 1e6, 3e6])
    for z in (x, x + 30j):
        assert errors(name, 300, 999_700, z).max() < 1


@pytest.mark.parametrize("name", ["jv", "yv", "iv", "kv", "hankel1", "hankel2", "spherical_yn", "spherical_kn"])
def test_entries_agree_with_arb(name):
    rng, start = np.random.default_rng(2), 0 if name.startswith("spherical") else -59.7
    z = rng.uniform(0.1, 90, 12) * np.exp(1j * rng.uniform(-np.pi, np.pi, 12))
    table = all_orders(getattr(tvmops, name), 200, start)(z)
    for column, row in enumerate(rng.integers(0, 200, z.size)):
        value, size = by_arb(name, float(start + row), complex(z[column]))
        assert abs(table[row, column] - value) <= 1e-12 * size


@pytest.mark.parametrize("start", [0, 0.3, -20.6])
@pytest.mark.parametrize("name", ["iv", "kv"])
def test_real_i_and_k_keep_32_ulp(name, start):
    x = np.array([0.7, 13.0, 77.7])
    table = all_orders(getattr(tvmops, name), 100, start)(x)
    with ctx.workprec(600):
        exact = [[float(getattr(arb(at), f"bessel_{name[0]}")(arb(v))) for at in x] for v in orders_of(100, start, 0)]
    np.testing.assert_allclose(table, exact, rtol=7.1e-15)


@pytest.mark.parametrize(("name", "start"), [("yv", 2001.6155), ("yv", -899), ("jv", -54_869.8), ("hankel1e", 4079.03)])
def test_the_turning_point_magnifies_no_error(name, start):
    x = abs(start) + np.linspace(-200, 200, 101)
    for z in (x, x + 0.3j, 0.6j - x):
        assert errors(name, 260, start, z).max() < 1


def test_an_order_is_rounded_as_in_start_plus_arange():
    assert errors("ive", 167, 2044.3020285970172, np.linspace(1000, 4000, 50)).max() < 1


def test_entries_are_right_where_the_seeds_overflow_or_underflow():
    for name in ("iv", "kv"):
        table = all_orders(getattr(tvmops, name), 4000)(2000.0)
        assert {table[0], table[-1]} == {0, np.inf} and np.count_nonzero(np.isfinite(table) & (table > 0)) > 1000
        assert errors(name, 4000, 0, 2000.0).max() < 1


def test_a_seed_may_lie_at_a_zero():
    for start in (0, 1, 2.5, 128):
        x = np.concatenate([tvmops.jn_zeros(start, 20), tvmops.jn_zeros(start + 1, 20), tvmops.yn_zeros(start, 20)])
        assert max(errors(name, 40, start, z).max() for name in ("jv", "yv") for z in (x, x + 0j)) < 1
    assert errors("yv", 204, 9225.5, 9393.663811288885 - 0.024j).max() < 0.5  # near the turning point
    assert errors("spherical_jn", 40, 0, np.pi * np.arange(1, 30)).max() < 1


@pytest.mark.parametrize("name", NAMES)
def test_conjugates_and_neighbours_change_no_bit(name):
    z = complex_points(np.random.default_rng(3), 20)
    z, start = z[~np.isnan(z)], 0 if name.startswith("spherical") else -3.25
    f, mirrored = (all_orders(getattr(tvmops, x), 40, start) for x in (name, name.translate({49: 50, 50: 49})))
    np.testing.assert_array_equal(mirrored(z.conj()), f(z).conj())
    for points in (z, z.real):
        assert_same_bits(f(points), np.stack([f(each) for each in points], 1))


@pytest.mark.parametrize("target", runnable_targets("cpu", this_host())[1:], ids=lambda target: target.name)
def test_every_instruction_set_gives_the_same_bits(target):
    (module, *_), rng = chosen_modules("cpu", target.name).modules, np.random.default_rng(4)
    for name, z in itertools.product(NAMES, (real_points(rng, 8), complex_points(rng, 8))):
        table = Table(name, 140, 0.0 if name.startswith("spherical") else -5.3)
        expected, (symbol, numbers) = on_numpy(table, z), table.launch(np.iscomplexobj(z), z.size)
        found = np.empty_like(expected)
        module.library.get_function(symbol)(z.view(float), found.ravel().view(float), *numbers, 0, z.size)
        assert_same_bits(found, expected)
