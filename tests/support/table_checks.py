"""Compares a table of `all_orders` with the function's own values."""

import numpy as np

import tvmops
from tvmops.abi.tables import FUNCTIONS

NAMES = list(dict.fromkeys(FUNCTIONS.values()))
SPECIAL = [0.0, 5e-324, 1e-310, 1e-200, 1e-40, 1.0, 710.0, 1e17, 1e200, 1.7e308, np.inf]


def real_points(rng, count):
    sizes = [10 ** rng.uniform(-3, 3.6, count), rng.uniform(0, 150, count), 10 ** rng.uniform(-320, 308, count // 4)]
    x = np.concatenate(sizes)
    return np.concatenate([x * rng.choice([1, 1, 1, -1], x.size), SPECIAL, np.negative(SPECIAL), [np.nan]])


def complex_points(rng, count):
    """At any angle, near both axes, and on both sides of them."""
    x = real_points(rng, count)
    finite = x[np.isfinite(x)]
    near = np.pi / 2 * rng.integers(-2, 3, finite.size) + rng.choice([-1, 1], finite.size) * 10 ** rng.uniform(
        -12, 0, finite.size
    )
    z = finite * np.exp(1j * np.where(rng.random(finite.size) < 0.5, near, rng.uniform(-np.pi, np.pi, finite.size)))
    on_axes = [
        complex(*pair) for each in (*x[::8], *x[-23:]) for zero in (0.0, -0.0) for pair in ((each, zero), (zero, each))
    ]
    return np.concatenate([z, on_axes, [1e110 + 1e-299j, 1e-200 - 1e300j]])


def orders_of(count, start, z):
    return (start + np.arange(count, dtype=float)).reshape(-1, *[1] * np.ndim(z))


@np.errstate(all="ignore")
def errors(name, count, start, z):
    """Each entry's distance from the function's, in units of its bound. Infinities and NaN must be the same."""
    f, v = getattr(tvmops, name), orders_of(count, start, z)
    found, expected = tvmops.all_orders(f, count, start)(z), f(v, z)
    assert found.dtype == expected.dtype and found.shape == expected.shape
    if name in ("iv", "ive", "kv", "kve") and not np.iscomplexobj(z):
        bound = 7.1e-15 * abs(expected)
    else:
        sign = 1 if name in ("iv", "ive", "spherical_in") else -1
        slope = np.nan_to_num(abs(v * expected / z + sign * f(v + 1, z)), nan=0, posinf=0)
        size = np.maximum(abs(expected), np.fmin(1, abs(z) / np.maximum(1, abs(v))) * slope)
        bound = 1e-12 * np.maximum(1, abs(v) / 1000) * size
    bound = np.where(np.isinf(abs(expected)), 1e308, bound)  # a finite part beside an infinite one need only be finite
    parts = [(found.real, expected.real), (found.imag, expected.imag)]
    distances = [np.where((a == b) | np.isnan(a) & np.isnan(b), 0, abs(a - b)) for a, b in parts]
    return np.nan_to_num(np.maximum(*distances) / (np.nan_to_num(bound) + 2e-323), nan=np.inf, posinf=np.inf)
