"""The third and higher derivatives of the Bessel functions of order 0 and 1.

They are computed in float64, from exact coefficients and with no fits:

               near the origin                  farther out
J, I           the series (DLMF 10.2, 10.25)    the recurrences
Y, K           the recurrences                  the recurrences
scaled I       Kummer's series (DLMF 10.39)     Laplace's integral (DLMF 10.32)
scaled K       the recurrences                  Laplace's integral

The recurrences write a derivative in the functions of order 0 and 1. They cancel where the other methods are used.
"""

import decimal
import functools
import itertools
from collections.abc import Callable, Iterable
from fractions import Fraction
from math import factorial, isqrt, perm, prod

from ...scalar.elementary import exponential
from ...scalar.fits import pi
from ...scalar.formats import GRADES, Grade
from ...scalar.polynomial import Polynomial
from ...scalar.value import Primitive, Value, flip_sign, fma, square_root
from .common import RECURRENCE_SIGNS, derivative_name, half_factorial

MOST_DERIVATIVES = 32  # J and Y lose a digit every few derivatives
OVERFLOWN_BELOW = 2.0**-400  # there the third derivatives of Y and K are infinite, and the functions are not yet
K_INTEGRAL_FROM = 2.0
_K_WIDEST_STEP = Fraction(5, 16)  # so that from there on the branch point of K's integrand does no harm
_NEGLIGIBLE = Fraction(1, 2**56)


def differentiable(
    name: str, fitted: Callable[[int, Value, Grade], Value], higher: Callable[[int, Value], Value]
) -> Primitive:
    """A function with all its derivatives. Both formulas are first given how often it is differentiated.

    `fitted` serves for the function and two derivatives. `higher` serves for the rest, and gets a float64.
    """

    def widened(times: int, x: Value, grade: Grade) -> Value:
        return higher(times, x.astype("float64")).astype(x.dtype)

    @functools.cache
    def primitive(times: int) -> Primitive:
        if times > MOST_DERIVATIVES:
            raise NotImplementedError(f"{name} can be differentiated at most {MOST_DERIVATIVES} times")
        formula = functools.partial(fitted if times < 3 else widened, times)
        return Primitive(derivative_name(name, times), formula, lambda x: primitive(times + 1)(x))

    return primitive(0)


def with_parity(at_size: Value, x: Value, parity: int) -> Value:
    """From a function's value at |x| to that at x. The function is odd if `parity` is, and otherwise even."""
    return flip_sign(at_size, x.bits) if parity % 2 else at_size


def _exp_minus(t: Fraction | int) -> Fraction:
    """e^-t, and unlike libm's the same on every machine."""
    context = decimal.Context(prec=30)
    return Fraction(context.exp(context.divide(-t.numerator, t.denominator)))


def laplace_cutoff(times: int) -> int:
    """The t beyond which t^times e^-t adds nothing to its integral."""
    return next(t for t in itertools.count(times + 1) if t**times * _exp_minus(t) < _NEGLIGIBLE * factorial(times))


def power_series(t: Value, end: int, coefficients: Iterable[Fraction]) -> Value:
    """A power series for t up to `end`, in a variable that keeps its coefficients within range."""
    unit, kept, largest = 2 ** end.bit_length(), [], Fraction(0)
    for k, coefficient in enumerate(coefficients):
        term = abs(coefficient) * end**k
        if 0 < term < largest * _NEGLIGIBLE:
            break
        largest = max(largest, term)
        kept.append(t.format.round(coefficient * unit**k))
    return Polynomial(t * (1 / unit), kept).value


def by_recurrences(kind: str, order: int, times: int, x: Value, f0: Value, f1: Value, rate: int = 0) -> Value:
    """The sum over k of (a[k] f0 + b[k] f1) / x^k. The function, f0 and f1 all have the factor e^(rate x)."""
    up, down = RECURRENCE_SIGNS[kind]
    a, b = [1 - order] + [0] * times, [order] + [0] * times
    for _ in range(times):
        a, b = (
            [rate * a[k] + down * b[k] - (k - 1) * a[k - 1] for k in range(times + 1)],
            [rate * b[k] + up * a[k] - k * b[k - 1] for k in range(times + 1)],
        )
    inverse, total = 1.0 / x, x.like(0.0)
    for k in reversed(range(times + 1)):
        total = fma(total, inverse, fma(f0, a[k], f1 * b[k]))
    return total


def by_series(kind: str, times: int, x: Value, end: int) -> Value:
    """For J or I of order 1, up to `end`."""

    def coefficient(k: int) -> Fraction:
        degree, sign = 2 * k + 1, RECURRENCE_SIGNS[kind][0] ** k
        return Fraction(sign * perm(degree, times), 2**degree * factorial(k) * factorial(k + 1))

    total = power_series(x * x, end * end, map(coefficient, itertools.count(times // 2)))
    return total if times % 2 else total * x


def by_kummers_series(order: int, times: int, x: Value, end: int) -> Value:
    """For scaled I: e^-2x times a series. Its terms for i0e all have one sign, and i1e = i0e + i0e'."""

    def of_i0e(n: int, k: int) -> Fraction:
        return (-2) ** n * 2**k * half_factorial(n) * half_factorial(k) / (factorial(n + k) * factorial(k))

    total = power_series(x, end, (of_i0e(times, k) + order * of_i0e(times + 1, k) for k in itertools.count()))
    return exponential(x + x, -1, GRADES["float64"], normal=True).times(total)


def by_laplaces_integral(kind: str, order: int, times: int, x: Value) -> Value:
    """(-1 / x)^times / sqrt(x) times the integral over all u of u^(2 times) e^(-u^2) (1 + s)^order / sqrt(2 + s).

    For scaled K, s = u^2 / x. For scaled I, s = -u^2 / x, and it is divided by pi. The trapezoid rule converges fast.
    """
    cutoff = laplace_cutoff(times)
    step = Fraction(3, isqrt(cutoff) + 1)
    sign, factor, step = (1, Fraction(2), min(step, _K_WIDEST_STEP)) if kind == "k" else (-1, 2 / pi(), step)
    inverse, total = 1.0 / x, x.like(0.0)
    for square in ((node * step) ** 2 for node in range(isqrt(int(cutoff / step**2)), 0, -1)):
        weight = (-1) ** times * factor * step * square**times * _exp_minus(square)
        numerator = fma(inverse, weight * sign * square, weight) if order else weight
        total = total + numerator / square_root(fma(inverse, sign * square, 2.0))
    return prod([inverse] * times, start=total * square_root(inverse))
