"""What the functions of order 0 and 1 share: their exact values, and how they decay toward infinity.

Here "order" is always a Bessel function's order, and `times` says how often a function is differentiated.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from ...scalar.fits import Ball

Exact: TypeAlias = Callable[[Ball], Ball]
Derivatives: TypeAlias = Callable[[Ball], tuple[Ball, Ball, Ball, Ball]]

# Far from the origin the variable is ROOT_SCALE^2 * c / x, which unlike c / x is normal at the largest x.
ROOT_SCALE = 8
# The signs (up, down) in f0' = up * f1 and f1' = down * f0 - f1 / x.
RECURRENCE_SIGNS = {"j": (-1, 1), "y": (-1, 1), "i": (1, 1), "k": (-1, -1)}


def exact_bessel(kind: str, order: int, scaled: bool = False) -> Derivatives:
    """J, Y, I or K of order 0 or 1 with three derivatives, from the recurrences (DLMF 10.6, 10.29)."""
    # Also f1' = up * f2 + f1 / x, and f2' = down * f1 - 2 f2 / x.
    up, down = RECURRENCE_SIGNS[kind]

    def derivatives(x: Ball) -> tuple[Ball, Ball, Ball, Ball]:
        function = partial(getattr(x, f"bessel_{kind}"), **({"scaled": True} if scaled else {}))
        f0, f1 = function(0), function(1)
        slope = down * f0 - f1 / x
        f2 = function(2) if kind in "ij" and x < 2.0**-16 else up * (slope - f1 / x)
        second = up * (down * f1 - f2 / x)
        if order:
            f = f1, slope, second, up * (down * (slope - f1 / x) + 3 * f2 / x / x)
        else:
            f = f0, up * f1, up * slope, up * second
        if not scaled:
            return f
        rate = -up
        return f[0], f[1] + rate * f[0], f[2] + 2 * rate * f[1] + f[0], f[3] + 3 * f[1] + rate * (3 * f[2] + f[0])

    return derivatives


def derivative_name(name: str, times: int) -> str:
    """Digests and the table of coefficients contain these names, so "_bend" for the second derivative has to stay."""
    return name + (("", "_slope", "_bend")[times] if times < 3 else f"_derivative{times}")


def ball(number: Fraction | float, like: Ball) -> Ball:
    numerator, denominator = number.as_integer_ratio()
    return type(like)(numerator) / denominator


def _nth_root(number: Fraction, degree: int) -> Fraction:
    """Exact to far more than a float64, and unlike libm's the same on every machine."""
    root = Fraction(1)
    for _ in range(16):
        root = Fraction(round(((degree - 1) * root + number / root ** (degree - 1)) / degree * 2**80), 2**80)
    return root


def half_factorial(n: int) -> Fraction:
    """1/2 * 3/2 * ... * (n - 1/2)."""
    return Fraction(math.perm(2 * n, n), 4**n)


class LeadingTerm(NamedTuple):
    """Of an expansion at large x, as a function of the quotient `numerator / x`."""

    numerator: Fraction
    of: Callable[[Any, Any], Any]
    """Given the quotient and its square root, as values or as balls."""


def inverse_root(square: Fraction, times: int) -> LeadingTerm:
    """sqrt(square / x), or a derivative. That needs no ROOT_SCALE, since it underflows before the quotient does."""
    if not times:
        return LeadingTerm(ROOT_SCALE**2 * square, lambda _, root: root * (1 / ROOT_SCALE))
    numerator = _nth_root(square * half_factorial(times) ** 2, 2 * times + 1)
    return LeadingTerm(numerator, lambda quotient, root: math.prod([-quotient] * times, start=root))
