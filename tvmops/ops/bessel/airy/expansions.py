"""What the real and the complex formulas share: series with exact coefficients, and Airy's equation.

With zeta = (2/3) z^(3/2), every Airy function is a combination of two terms (DLMF 9.7):

    minus = z^(-1/4) U(-1 / zeta) e^-zeta / (2 sqrt(pi))      its slope has -z^(1/4) V in place of z^(-1/4) U
    plus  = z^(-1/4) U(+1 / zeta) e^+zeta / (2 sqrt(pi))      its slope has +z^(1/4) V

The series U and V diverge. From |zeta| = FAR on, their first terms are enough. Nearer in, a Pade approximant sums
them, except beside the positive axis of their variable, where its poles lie. It is the Gaussian quadrature of a
Stieltjes integral, and fails just where Maclaurin's series does not cancel.
"""

import functools
import itertools
import math
import sys
from collections.abc import Sequence
from fractions import Fraction
from typing import TypeVar

from ....scalar.complex import Complex
from ....scalar.fits import exact_constant
from ....scalar.value import Value, flip_sign, fma, select
from ....scalar.whole_numbers import round_nonnegative

FAR = 18.0
CANCELLATION = 5.0
"""Maclaurin's series is used as long as its terms exceed its sum by no more than e to this power."""
AMPLITUDE = 0.5 / math.sqrt(math.pi)
LARGEST = sys.float_info.max
SERIES_TERMS = 33  # enough up to FAR
_ASYMPTOTIC_TERMS = 22  # the next is below 1e-15 at FAR
_PADE_DEGREE = 16

Number = TypeVar("Number", Value, Complex)


def modulus_at(zeta: float) -> float:
    """|z| for this |zeta|, rounded so that it does not depend on the platform's pow."""
    return round((1.5 * zeta) ** (2 / 3), 3)


def _coefficients(is_slope: bool, count: int) -> list[Fraction]:
    """Of U, or of V for a slope (DLMF 9.7.2)."""
    u = [Fraction(1)]
    for k in range(1, count):
        u.append(u[-1] * Fraction((6 * k - 5) * (6 * k - 1), 72 * k))
    return [each * Fraction(1 + 6 * k, 1 - 6 * k) for k, each in enumerate(u)] if is_slope else u


def asymptotic(is_slope: bool, times: int = 0) -> list[float]:
    """Of U or V. With `times`, of the series for z^times times that derivative of a term without its exponential."""
    power = Fraction(1 if is_slope else -1, 4)
    return [
        float(each * math.prod(power - Fraction(3 * k, 2) - j for j in range(times)))
        for k, each in enumerate(_coefficients(is_slope, _ASYMPTOTIC_TERMS))
    ]


@functools.cache
def pade(is_slope: bool) -> tuple[list[float], list[float]]:
    """The coefficients of N and D, where U(t) or V(t) is 1 + t N(t) / D(t)."""
    # Viskovatov's algorithm turns the series into c0 / (1 - c1 t / (1 - c2 t / ...)).
    top = _coefficients(is_slope, 2 * _PADE_DEGREE + 1)[1:]
    bottom, partial_numerators = [Fraction(k == 0) for k in range(len(top))], []
    while top:
        partial_numerators.append(c := top[0] / bottom[0])
        top, bottom = [a - c * b for a, b in zip(top[1:], bottom[1:], strict=False)], top
    top, bottom = [], [Fraction(1)]
    for c in reversed(partial_numerators):
        pairs = itertools.zip_longest(bottom, [Fraction(0), *top], fillvalue=Fraction(0))
        top, bottom = [c * each for each in bottom], [a - b for a, b in pairs]
    return list(map(float, top)), list(map(float, bottom))


def maclaurin(terms: int) -> list[list[float]]:
    """Polynomials in z^3 for f, g / z, f' / z^2 and g', where Ai = f - g and Bi = sqrt(3) (f + g) (DLMF 9.4)."""
    f = [exact_constant("airy.value", lambda one: (0 * one).airy()[0])]
    g = [exact_constant("airy.slope", lambda one: -(0 * one).airy()[1])]
    for n in range(3, 3 * terms, 3):
        f.append(f[-1] / (n * (n - 1)))
        g.append(g[-1] / (n * (n + 1)))
    f_slope = [each * 3 * k for k, each in enumerate(f)][1:]
    g_slope = [each * (3 * k + 1) for k, each in enumerate(g)]
    return [list(map(float, each)) for each in (f, g, f_slope, g_slope)]


def from_maclaurin(z: Number, sums: Sequence[Number]) -> tuple[list[Number], list[Number]]:
    """Ai and Bi, each with its slope, from the values of `maclaurin`'s polynomials."""
    pairs = (sums[0], sums[1] * z), (sums[2] * (z * z), sums[3])
    return [f - g for f, g in pairs], [(f + g) * math.sqrt(3) for f, g in pairs]


def by_equation(z: Number, pair: Sequence[Number], times: int) -> list[Number]:
    """From a solution of w'' = z w and its slope, those two and so many further derivatives."""
    found = list(pair)
    for n in range(times):
        found.append(z * found[n] + found[n - 1] * n if n else z * found[0])
    return found


def within_one_turn(high: Value, low: Value) -> Value:
    """An angle in quarter turns, given as a double word, less its whole turns. One that has overflowed counts as 0."""
    a, b = (fma(flip_sign(round_nonnegative(abs(each) * 0.25), each.bits), -4.0, each) for each in (high, low))
    return select(abs(a + b) <= 4.0, a + b, 0.0)


def limit(at_largest: Value, oscillates: Value) -> Value:
    """The result at infinity, from that at the largest float, where every function is either tiny or huge."""
    return select(abs(at_largest) < 1.0, at_largest * 0.0, select(oscillates, math.nan, at_largest * math.inf))
