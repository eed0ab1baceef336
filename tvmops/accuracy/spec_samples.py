"""Seeded arguments for an operator of any signature, aimed at the changes of method that its `Spec` declares."""

import math

import numpy as np

from ..ops import Operator
from ..ops.signature import Orders
from ..ops.spec import Spec
from ..scalar.formats import real_dtype
from .floats import from_parts, limits, rounded, widened
from .samples import generator

# Arb takes seconds where both v and x are in the thousands. Higher orders meet only x < sqrt(v) and x > v^2.
_DENSE_ORDERS = 600.0
_HIGHEST_DRAWN = 1e6


def _log_uniform(rng: np.random.Generator, low: float, high: float, count: int) -> np.ndarray:
    return np.exp(rng.uniform(math.log(low), math.log(high), count))


def _one_of(kinds: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    return np.choose(rng.integers(len(kinds), size=kinds[0].size), kinds)


def _beside(centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At every relative distance, from none to a tenth."""
    return centres * (1 + rng.choice([-1, 0, 1], centres.size) * _log_uniform(rng, 1e-16, 0.1, centres.size))


def _orders(orders: Orders, spec: Spec, count: int, rng: np.random.Generator) -> np.ndarray:
    halves = rng.integers(0, 100, count) / 2
    kinds = [
        rng.uniform(0, 50, count),
        halves,
        _beside(halves, rng),
        _beside(rng.choice([1.0, *spec.order_edges], count), rng),
        _log_uniform(rng, 1e-6, 2, count),
        _log_uniform(rng, 30, _DENSE_ORDERS, count),
        _log_uniform(rng, min(orders.highest, _DENSE_ORDERS), min(orders.highest, _HIGHEST_DRAWN), count),
    ]
    v = _one_of(kinds, rng) * np.where((rng.random(count) < 0.25) & (orders.lowest < 0), -1, 1)
    return np.rint(v) if orders.are_whole else v


def _directions(count: int, rng: np.random.Generator) -> np.ndarray:
    """At any angle; beside a multiple of 30 degrees; and on or just off an axis, with either sign of zero."""
    angles = _one_of([rng.uniform(0, np.pi / 2, count), _beside(rng.integers(1, 3, count) * np.pi / 6, rng)], rng)
    off_axis = rng.integers(2, size=count) * _log_uniform(rng, 1e-30, 0.1, count)
    return _one_of([np.exp(1j * angles)] * 2 + [1 + 1j * off_axis, off_axis + 1j], rng)


def _arguments(
    operator: Operator, dtype: str, others: list[np.ndarray], count: int, rng: np.random.Generator
) -> np.ndarray:
    """An array that is not an order. Some elements are about as large as those of the first of `others`."""
    signature, limit = operator.signature, limits(real_dtype(dtype))
    spec, is_last = signature.spec(dtype), len(others) == len(signature.arrays) - 1
    lowest, highest = spec.domain if is_last else (-math.inf, math.inf)
    smallest, largest = max(lowest, limit.smallest), min(highest, limit.largest)
    first = abs(others[0]) if others else np.ones(count)
    rows = ([other[at].item() for other in others] for at in range(count))
    kinds = [
        rng.uniform(0.1, 100, count),
        _log_uniform(rng, 1e-3, 1e3, count),
        (first + bool(signature.orders)) * _log_uniform(rng, 0.3, 3, count),
        _beside(np.array([rng.choice([*(spec.edges(*row) if is_last else ())] or [1.0]) for row in rows]), rng),
        _log_uniform(rng, smallest, largest, count),
    ]
    drawn = _one_of(kinds, rng)
    size = abs(drawn)
    if signature.orders:
        apart = np.where(size < first, np.minimum(size, np.sqrt(first)), np.maximum(size, first * first))
        size = np.where(first > _DENSE_ORDERS, apart, size)
    size = size.clip(smallest, largest)
    if signature.is_complex(dtype):
        z, signs = size * _directions(count, rng), rng.choice([-1, 1], (2, count))
        is_declared_point = (drawn.imag != 0) & (size == abs(drawn))
        return np.where(is_declared_point, drawn, from_parts(z.real * signs[0], z.imag * signs[1]))
    if lowest < 0:
        size *= np.where((drawn < 0) | (rng.random(count) < 0.3), -1, 1)
    return (np.ceil(size) if spec.is_whole and is_last else size).clip(lowest, highest)


@np.errstate(over="ignore")
def sample(operator: Operator, dtype: str, count: int, seed: int = 0) -> list[np.ndarray]:
    """For each array: `count` random elements, then orders at and past the ends of their domain, and NaNs."""
    signature, rng = operator.signature, generator(operator, dtype, seed)
    dtypes = [real_dtype(dtype) if array.orders else dtype for array in signature.arrays]
    columns: list[np.ndarray] = []
    for array, own in zip(signature.arrays, dtypes, strict=True):
        if array.orders:
            columns.append(widened(rounded(_orders(array.orders, signature.spec(dtype), count, rng), own)))
        else:
            columns.append(_arguments(operator, dtype, columns, count, rng))
    further = np.where(np.eye(len(columns)), np.nan, 3.0).tolist()
    if signature.orders:
        lowest, highest, _ = signature.orders
        ends = filter(math.isfinite, (lowest, highest, lowest - 1, highest + 1, 2.5))
        further += ([order, *[3.0] * (len(columns) - 1)] for order in ends)
    return [
        rounded(np.append(drawn, more), own)
        for drawn, more, own in zip(columns, np.transpose(further), dtypes, strict=True)
    ]
