"""Seeded orders and arguments that aim at a function's changes of method, and Arb's values at them."""

import math

import numpy as np
from flint import arb, ctx

from ..abi.kernels import modes_of
from ..ops import OfOrder
from ..scalar.fits import Ball
from .exact import long_doubles
from .floats import limits, rounded, widened
from .samples import generator, special_inputs

_PRECISIONS = (192, 512, 1536)
_TIGHT = 2.0**-62
_STEP = 2.0**-32  # of the differences, whose error is its square
# Arb takes seconds where both v and x are in the thousands. Higher orders meet only x < sqrt(v) and x > v^2.
_DENSE_ORDERS = 600.0
_HIGHEST_DRAWN = 1e6


def _log_uniform(rng: np.random.Generator, low: float, high: float, count: int) -> np.ndarray:
    return np.exp(rng.uniform(math.log(low), math.log(high), count))


def _beside(centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At every distance, from none to a tenth."""
    return centres * (1 + rng.choice([-1, 0, 1], centres.size) * _log_uniform(rng, 1e-16, 0.1, centres.size))


def _orders(operator: OfOrder, count: int, rng: np.random.Generator) -> np.ndarray:
    lowest, highest = operator.orders
    halves = rng.integers(0, 100, count) / 2
    kinds = [
        rng.uniform(0, 50, count),
        halves,
        _beside(halves, rng),
        _beside(rng.choice([1.0, *operator.order_edges], count), rng),
        _log_uniform(rng, 1e-6, 2, count),
        _log_uniform(rng, 30, _DENSE_ORDERS, count),
        _log_uniform(rng, _DENSE_ORDERS, min(highest, _HIGHEST_DRAWN), count),
    ]
    v = np.choose(rng.integers(len(kinds), size=count), kinds)
    v *= np.where((rng.random(count) < 0.25) & (lowest < 0), -1, 1)
    return np.rint(v) if operator.integer_order else v


def _arguments(operator: OfOrder, v: np.ndarray, dtype: str, rng: np.random.Generator) -> np.ndarray:
    limit, count, size = limits(dtype), v.size, abs(v)
    kinds = [
        rng.uniform(0.1, 100, count),
        _log_uniform(rng, 1e-3, 1e3, count),
        (size + 1) * _log_uniform(rng, 0.3, 3, count),
        _beside(np.array([rng.choice([*operator.edges(order)] or [1.0]) for order in v.tolist()]), rng),
        _log_uniform(rng, limit.smallest, limit.largest, count),
    ]
    x = np.choose(rng.integers(len(kinds), size=count), kinds)
    root = np.sqrt(size)
    apart = np.where(x < size, np.minimum(x, root), np.maximum(x, size * size))
    return np.where(size > _DENSE_ORDERS, apart, x).clip(limit.smallest, limit.largest)


def sample(operator: OfOrder, dtype: str, count: int, seed: int = 0) -> np.ndarray:
    """Two rows, of v and x: `count` random points, then orders at and past the ends of the domain, and NaNs."""
    rng = generator(operator, dtype, seed)
    v = widened(rounded(_orders(operator, count, rng), dtype))
    lowest, highest = operator.orders
    ends = [order for order in (lowest, highest, lowest - 1, highest + 1) if math.isfinite(order)]
    further = [*((order, 3.0) for order in (*ends, 2.5, math.nan)), (1.0, math.nan)]
    return rounded(np.hstack([[v, _arguments(operator, v, dtype, rng)], np.transpose(further)]), dtype)


def special_pairs(operator: OfOrder, dtype: str) -> np.ndarray:
    """Every special argument with every special order."""
    x = special_inputs(dtype)
    v = np.concatenate([x, rounded([0.5, -0.5, 2, -3, 150, 1e4, 1e6, *operator.order_edges], dtype)])
    return np.stack([np.repeat(v, x.size), np.tile(x, v.size)])


def _order_reach(v: Ball, x: Ball) -> Ball:
    """A change of the order over which a function is smooth. Beside a negative integer, K soon outweighs I."""
    return abs(v.sin_pi()).max((x / (x - 2 * v)) ** (-2 * v)).mid() if v < -0.5 else arb(1)


def _enclosures(operator: OfOrder, v: Ball, x: Ball) -> list[tuple[Ball, Ball]]:
    """For each mode, the exact result and the size that its error is counted against."""
    value, slope, bend = operator.exact(v, x)
    floor = operator.envelope(v, x) if operator.envelope else arb(0)
    # Near a zero of a derivative, its size is what it gains over the distance in which the function changes.
    height = abs(value.mid()).max(floor.mid()).max(int(operator.measure.at_least_order))
    reach = (1 / (1 / x).max(abs(slope.mid()) / height).max((abs(bend.mid()) / height).sqrt())).mid()
    further_bend = operator.exact(v, x + reach * _STEP)[2]
    pairs: dict[tuple[int, ...], tuple[Ball, Ball]] = {}
    pairs[0, 1], pairs[0, 2] = (slope, bend * reach), (bend, (further_bend - bend) / _STEP)
    pairs[0, 0] = value, abs(v).max(1) if operator.measure.at_least_order else floor
    if operator.has_order_rule:
        step = _order_reach(v, x) * _STEP
        above, below = (operator.exact(v + each, x) for each in (step, -step))
        by_order = [(a - b) / (2 * step) for a, b in zip(above, below, strict=True)]
        pairs[1, 0] = by_order[0], by_order[1] * reach
        for times in (1, 2) if v < 0 else ():  # as iv_ratio's at v = -1/2, a derivative may have a zero in the order
            exact, other = pairs[0, times]
            pairs[0, times] = exact, abs(other).max(abs(by_order[times] * v.sin_pi()) / 4)
    ordered = (pairs[orders] for orders in modes_of(operator.name).values())
    return [(exact, abs(exact.mid()).max(other.abs_lower()).max(floor.abs_lower())) for exact, other in ordered]


def _reference_at(operator: OfOrder, v: float, x: float) -> np.ndarray:
    modes, (lowest, highest) = len(modes_of(operator.name)), operator.orders
    if math.isnan(x) or not lowest <= v <= highest or (operator.integer_order and v != round(v)):
        return np.tile(np.array([np.nan, 1], np.longdouble), (modes, 1))
    found = np.full((modes, 2), np.nan, np.longdouble)
    negligible = arb(limits("float64").smallest)
    for precision in _PRECISIONS:
        with ctx.workprec(precision + 3 * max(0, math.frexp(x)[1])):
            for mode, (exact, size) in enumerate(_enclosures(operator, arb(v), arb(x))):
                if exact.is_finite() and size.is_finite() and exact.rad() <= size.max(negligible) * _TIGHT:
                    found[mode] = long_doubles([exact, size])
        if not np.isnan(found).any():
            break
    return found


def exact_sample(operator: OfOrder, dtype: str, count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A sample, and by mode the exact results and their sizes. A size is NaN where Arb found no tight enclosure."""
    points = sample(operator, dtype, count, seed)
    return points, np.stack([_reference_at(operator, v, x) for v, x in widened(points).T.tolist()], axis=-1)
