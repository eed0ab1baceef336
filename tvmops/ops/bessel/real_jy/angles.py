"""Sines and cosines as plain polynomials, which forward-mode differentiation passes through."""

import math
from collections.abc import Callable
from fractions import Fraction

from ....scalar.complex import Complex
from ....scalar.fits import pi
from ....scalar.polynomial import Polynomial
from ....scalar.value import Value, flip_sign, fma
from ....scalar.whole_numbers import nearest_integer, odd_bit
from .neighbours import Order


def taylor_series(t: Value, terms: int, coefficient: Callable[[int], Fraction]) -> Value:
    return Polynomial(t, [float(coefficient(k)) for k in range(terms)]).value


def cosine_and_sine(r: Value, square: Value, terms: int = 10) -> tuple[Value, Value]:
    """For |r| <= pi / 2. They are circular if `square` is -r^2, and hyperbolic if it is r^2."""
    cosine = taylor_series(square, terms + 1, lambda i: Fraction(1, math.factorial(2 * i)))
    return cosine, r * taylor_series(square, terms, lambda i: Fraction(1, math.factorial(2 * i + 1)))


def half_turns(t: Order) -> Complex:
    """e^(i pi t). Each part keeps its relative accuracy near its zeros, and is exactly zero at them."""
    quarters = nearest_integer(t.fixed * 2.0)
    r = fma(quarters, -0.5, t.varied) * pi()
    quadrant = fma(nearest_integer(quarters * 0.25), -4.0, quarters)  # from -2 to 2
    return Complex(*cosine_and_sine(r, r * -r, 8)) * Complex(1.0 - abs(quadrant), quadrant * (2.0 - abs(quadrant)))


def outgoing_wave(mu: Order, x: Value) -> Complex:
    """e^(i (x - mu pi / 2 - pi / 4)), for |mu| <= 1/2 and x from 2 to 2^44."""
    k = nearest_integer(fma(x, 1 / pi(), fma(mu.fixed, -0.5, -0.25)))
    high, low = x.format.split(pi(), x.format.precision - 1)  # so short that the first difference is exact
    r = fma(mu.varied, -pi() / 2, fma(k + 0.25, -high, x)) + (k + 0.25) * -low
    return Complex(*cosine_and_sine(r, r * -r)) * flip_sign(x.like(1.0), odd_bit(k))
