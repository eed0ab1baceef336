"""I and K where |w| is large beside the order, by Hankel's expansions (DLMF 10.40.2 and 10.40.5)."""

import math
import sys

from ....scalar.complex import Complex
from ....scalar.intervals import ALWAYS
from ....scalar.value import Value, at_most, fma, select
from .arithmetic import norm, polynomial, reciprocal
from .derivatives import times_powers
from .point import Point, Solutions, Term

RADIUS = 18.0
SQUARED_ORDER_PER_MODULUS = 2.5
_TERMS = 20  # the next is below 3e-14
_HUGE, _SHRINK = 2.0**500, 2.0**-600
_VANISHING = -(2.0**1000)  # an exponent that only the largest floats outweigh


def converges(point: Point) -> Value:
    least = point.v * point.v * (1 / SQUARED_ORDER_PER_MODULUS)
    return (norm(point.w) >= RADIUS**2) & (norm(point.w) >= least * least)


def finite(w: Complex) -> Complex:
    return Complex(at_most(w.real, sys.float_info.max), at_most(w.imag, sys.float_info.max))


def expansion(point: Point) -> Solutions:
    one, size = point.order.like(1.0), point.w.real + point.w.imag
    scale = select(size > _HUGE, _SHRINK, one)
    w = finite(point.w) * scale
    inverse, power = reciprocal(w) * scale, 1.0 if point.spherical else 0.5

    coefficients = [one]
    for k in range(1, _TERMS):
        coefficients.append(coefficients[-1] * fma(point.v * point.v, 0.5 / k, -((k - 0.5) ** 2) * 0.5 / k))
    of_i, of_k = [], []
    for j in range(point.times + 1):
        even, odd = (polynomial(inverse * inverse, coefficients[first::2]) for first in (0, 1))
        of_i.append(even - odd * inverse)
        of_k.append(even + odd * inverse)
        coefficients = [coefficient * -(k + power + j) for k, coefficient in enumerate(coefficients)]

    is_infinite = point.w.real.equals(math.inf) | point.w.imag.equals(math.inf)
    exponent = select(is_infinite, _VANISHING, select(size > _HUGE, power * math.log(_SHRINK), one.like(0.0)))
    i_term, k_term = (
        Term([each * amplitude for each in times_powers(sums, inverse)], exponent)
        for sums, amplitude in zip((of_i, of_k), point.amplitudes(w, reciprocal(w)), strict=True)
    )
    # Where w is not steep, K is negligible beside I.
    return Solutions(i_term, k_term, is_split=ALWAYS, removed_rate=one, lacks_k=point.is_steep)
