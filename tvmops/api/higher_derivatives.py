"""Derivatives of Bessel functions beyond the first, from the kernels of the value and the first derivative.

The same code runs on numbers, on any library's arrays, under jit and in Numba. So it has only arithmetic, `choose`,
`known` and `size`. A method that is not chosen is given a harmless z, or a framework's gradient would have 0 * inf.
"""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from ..graph.tracer import Tracer
from ..graph.tracing import RECORDING
from .eager import where
from .operators import function
from .recording.stand_ins import Number, StandIn

MOST_TIMES = 1000  # the weights of a longer sum would underflow
_LARGEST_ORDER = 1e6
_NUMPY_OPERANDS = frozenset((np.ndarray, np.float64, np.complex128, int, float, complex))
_SCALAR_CONDITIONS = (bool, np.bool_, Number)  # asking for a Number's truth makes jit run on the numbers themselves


class Family(NamedTuple):
    below: int
    above: int
    """2 f'(v) = below f(v - 1) + above f(v + 1) (DLMF 10.6.1 and 10.29.1)."""
    is_first_kind: bool
    pole_can_vanish: bool
    """Whether at some orders a solution with a pole at z = 0 turns into one without."""


FAMILIES = {
    "jv": Family(1, -1, True, True),
    "iv": Family(1, 1, True, True),
    "yv": Family(1, -1, False, True),
    "kv": Family(-1, -1, False, False),
    "hankel1": Family(1, -1, False, False),
    "hankel2": Family(1, -1, False, False),
}
PRECISIONS = {64: (2.0**-52, 2.0**-1022), 32: (2.0**-23, 2.0**-126)}
"""For a float's bits, its epsilon and its smallest normal number."""


def choose(condition: Any, x: Any, y: Any) -> Any:
    if type(condition) in _SCALAR_CONDITIONS:
        return x if condition else y
    is_numpy = _NUMPY_OPERANDS.issuperset((type(condition), type(x), type(y)))
    return np.where(condition, x, y) if is_numpy else where(condition, x, y)  # the first is quicker on few elements


def known(condition: Any) -> Any:
    """Whether it holds for every element. An array that may be traced, lazy or on a GPU is not read."""
    if type(condition) in _SCALAR_CONDITIONS:
        return condition
    return type(condition) is np.ndarray and np.count_nonzero(condition) == condition.size


def size(x: Any) -> Any:
    """|x|, for use in a condition. Unlike abs it leaves a traced function holomorphic, and never raises."""
    if type(x) is StandIn:
        return RECORDING.get().add(size, (), x)
    if type(x) is Tracer and x.is_complex:
        return function("hypot", "value")(*x.parts)
    return abs(np.complex128(x)) if type(x) is complex else abs(x)


def derivative(family: Family, value: Any, slope: Any, v: Any, z: Any, times: int, precision: Any) -> Any:
    """By Bessel's equation, or by a sum over orders where that would cancel or leave the range of floats."""
    epsilon, smallest = precision
    can_shift = abs(v) <= _LARGEST_ORDER - times
    # The equation loses about times! / |z|^times.
    is_far = size(z) >= times - 1.95
    at = divisor = z
    if not known(is_far):
        at, divisor = choose(is_far, z, choose(can_shift, abs(v) + 1, z)), choose(is_far, z, 1.0)
    f, df = value(v, at), slope(v, at)
    total = _by_equation(family, f, df, v, 1 / divisor, times)
    is_sound = is_far & (size(total) < inf) & (size(f) >= smallest)
    if known(is_sound):
        return total
    order = choose(can_shift, v, 0.0)
    shifted = _by_exact_shifts(family, slope, order, choose(is_sound, abs(order) + 1, z), times, epsilon)
    if not known(can_shift):
        # At the largest orders, what is left is an overflow. It has the sign of f or f', and up to twice the size of
        # the derivative before it.
        overflow = df if times % 2 else f
        for _ in range(times):
            overflow = overflow + overflow
        shifted = choose(can_shift, shifted, choose(total == total, total, overflow))
    return choose(is_sound, total, shifted)


def _by_equation(family: Family, f: Any, df: Any, v: Any, r: Any, times: int) -> Any:
    """z^2 f'' + z f' + (sign z^2 - v^2) f = 0, differentiated k times by Leibniz's rule. r is 1 / z."""
    sign, ratio = -family.below * family.above, v * r
    w = ratio * ratio - sign
    d0, d1, d2, d3 = f, f, df, w * f - r * df  # the derivatives k - 2 to k + 1, for k = 1
    for k in range(1, times - 1):
        lower = 2 * sign * k * r * d1 + sign * k * (k - 1) * r * r * d0
        d0, d1, d2, d3 = d1, d2, d3, (w - k * k * r * r) * d2 - (2 * k + 1) * r * d3 - lower
    return d3


def _by_exact_shifts(family: Family, slope: Any, v: Any, z: Any, times: int, epsilon: float) -> Any:
    """`_sum_over_orders`, interpolated between the two nearest orders that can be shifted without rounding.

    Near an order at which the pole vanishes, its strength is the distance from that order, which rounding would spoil.
    """
    if not family.pole_can_vanish:
        return _sum_over_orders(family, slope, v, z, times)
    # Floats around 768 are this far apart. abs keeps XLA from cancelling the constants.
    spacing, rounded = 512 * epsilon, choose(abs(v) < 256, abs(v + 768.0) - 768.0, v)
    nearest = _sum_over_orders(family, slope, rounded, z, times)
    if known(v == rounded):
        return nearest
    neighbour = choose(v > rounded, rounded + spacing, choose(v < rounded, rounded - spacing, rounded))
    other = _sum_over_orders(family, slope, neighbour, z, times)
    between = nearest + abs(v - rounded) / spacing * (other - nearest)
    # At z = 0 the limit is 0 or infinite, unless the order is whole.
    between = choose((z == 0) & (v != rounded), nearest - nearest, between)
    overflows = size(other) == inf
    # The pole of a tiny order is much weaker than its neighbour's, and may be finite. It is that of v log z.
    is_weaker = overflows & (rounded == 0) & (z != 0)
    divisor = choose(is_weaker, z, 1.0)
    pole = v / divisor
    for k in range(1, times):
        pole = -k * pole / divisor
    between = choose(is_weaker & (size(pole) < inf), nearest + pole, choose(overflows, other, between))
    return choose(size(nearest) == inf, nearest, between)


def _sum_over_orders(family: Family, slope: Any, v: Any, z: Any, times: int) -> Any:
    """The family's recurrence, applied times - 1 times to the first derivative. It cancels only near |z| = |v|."""
    steps = times - 1
    sign, weight, lowest = family.below**steps, 0.5**steps, slope(v - steps, z)
    unweighted = highest = lowest = lowest if sign > 0 else -lowest
    total = weight * lowest
    for up in range(1, times):
        sign, weight = sign * family.below * family.above, weight * (times - up) / up
        highest = slope(v + (2 * up - steps), z)
        highest = highest if sign > 0 else -highest
        # A weight times a complex infinity has a NaN part, so such terms are added without their weights.
        total, unweighted = total + weight * highest, unweighted + highest
    if known(total == total):
        return total
    # Near z = 0 several terms may overflow with opposite signs. The one with the strongest pole then decides.
    strongest = lowest if family.is_first_kind else choose((v < 0) & (size(lowest) > 0), lowest, highest)
    return choose(total == total, total, choose(unweighted == unweighted, unweighted, strongest))


SHARED_WITH_NUMBA = (derivative, _by_equation, _by_exact_shifts, _sum_over_orders)
