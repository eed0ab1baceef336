"""J or Y at two neighbouring orders, and the derivatives in x that follow from them.

Each method keeps a power of two apart, which is applied last, so nothing overflows or underflows before the result.
"""

import math
from typing import NamedTuple

from ....scalar.elementary import binade
from ....scalar.value import Value, at_least, at_most, fma, select
from ..equation import by_bessels_equation

FAR = 2.0**200  # from here on, order / x no longer counts
SMALLEST_SCALE = 2.0**-100  # below it, every function of a whole order is its first term


class Argument(NamedTuple):
    """x = mantissa * 2^exponent, where x < 1. Each next order of J is then divided by that power, and of Y times it."""

    mantissa: Value
    exponent: Value
    scale: Value
    """2^exponent, or SMALLEST_SCALE."""

    @classmethod
    def of(cls, x: Value) -> "Argument":
        small = x < 1.0
        k, f, _ = binade(x * 2.0**64, start=1.0)  # zero counts as 2^-1087, which is as good
        scale = select(small, (at_least(x, SMALLEST_SCALE).bits & x.format.encode(math.inf)).view(x.dtype), 1.0)
        return cls(select(small, f + 1.0, at_most(x, FAR)), select(small, k - 64.0, 0.0), scale)

    @classmethod
    def unscaled(cls, x: Value) -> "Argument":
        return cls(x, x.like(0.0), x.like(1.0))

    def step(self, behind: Value, here: Value, coefficient: Value) -> Value:
        """The next order, up or down, where the coefficient is 2 order / mantissa."""
        return fma(coefficient, here, -(self.scale * self.scale) * behind)


class Neighbours(NamedTuple):
    """A function at one order and at the next, both divided by 2^exponent."""

    this: Value
    next: Value
    exponent: Value


class Order(NamedTuple):
    """One number twice, for derivatives by the order. Only `varied` is differentiated, so only `fixed` is rounded."""

    fixed: Value
    varied: Value


class Start(NamedTuple):
    """Where a recurrence starts. Each function is its value there, and its change toward the next order."""

    order: Value
    j: tuple[Value, Value]
    y: tuple[Value, Value]
    exponent: Value
    """Y has been divided by 2^exponent."""


def orders_above(times: int) -> int:
    """How far above n `derivative_of_j` needs its neighbours. It recurs downward from there, where J is stable."""
    return times - 1 if times > 2 else 0


def derivative_of_y(times: int, n: Value, argument: Argument, y: Neighbours, spherical: bool) -> tuple[Value, Value]:
    """A mantissa and an exponent, from f_n' = n f_n / x - f_(n+1) and Bessel's equation."""
    if not times:
        return y.this, y.exponent
    x, square, exponent = argument.mantissa, argument.scale * argument.scale, fma(argument.exponent, -times, y.exponent)
    if times == 1:
        return fma(n / x, y.this, -y.next * 1.0), exponent
    if times == 2:
        return _second_derivative(n, x, square, y.this, y.next * 1.0, spherical), exponent
    return _high_derivative(times, n, x, square, y.this, y.next, spherical), exponent


def derivative_of_j(
    times: int, n: Value, argument: Argument, j: Neighbours, spherical: bool, whole: Value | None = None
) -> tuple[Value, Value]:
    """As for Y. That cancels toward x = 0, where a sum over the orders n to n + times does not.

    If n need not be whole, `whole` is n where it is, and infinity elsewhere.
    """
    if not times:
        return j.this, j.exponent
    x, square, exponent = argument.mantissa, argument.scale * argument.scale, fma(argument.exponent, -times, j.exponent)
    weights = [square] * times  # of each term of that sum against the one before
    for i in range((times + 1) // 2):  # where the first terms vanish, the next must not underflow
        vanishes = (n if whole is None else whole) < times - 2 * i
        weights[i] = select(vanishes, 1.0, square)
        exponent = select(vanishes, fma(argument.exponent, 2.0, exponent), exponent)
    if times == 1:
        return fma(n / x, j.this, -j.next * weights[0]), exponent
    if times == 2:
        return _second_derivative(n, x, weights[0], j.this, j.next * weights[0], spherical), exponent

    orders, factors = [j.this, j.next], _factors(times, n, x)
    for i in range(orders_above(times), 0, -1):
        orders.insert(0, argument.step(orders[1], orders[0], (n + (i + spherical / 2)) * (2.0 / x)))
    total = factors[-1] * orders[-1]
    for i in reversed(range(times)):
        total = fma(factors[i], orders[i], total * weights[i])
    by_equation = _high_derivative(times, n, x, square, orders[0], orders[1], spherical)
    return select((x < n * 0.5) | (x < 0.6 * times + 0.5), total, by_equation), exponent


def _second_derivative(n: Value, x: Value, square: Value, this: Value, following: Value, spherical: bool) -> Value:
    """By Bessel's equation, which keeps its digits at the turning point too."""
    return fma(fma(-square * x, x, n * (n - 1.0)) / x, this, following * (1 + spherical)) / x


def _high_derivative(
    times: int, n: Value, x: Value, square: Value, this: Value, above: Value, spherical: bool
) -> Value:
    slope, excess = fma(n * (1.0 / x), this, -above), fma(-square * x, x, n * (n + spherical)) / x / x
    return by_bessels_equation(this, slope, times, excess, -square, 1.0 / x, spherical)[-1]


def _factors(times: int, n: Value, x: Value) -> list[Value]:
    """What multiplies f_n, f_(n+1) and so on in a derivative of f_n."""
    factors = [x.like(1.0)]
    for k in range(times):
        own = [factor * (n + (2 * j - k)) / x for j, factor in enumerate(factors)]
        factors = [own[0], *(a - b for a, b in zip(own[1:], factors, strict=False)), -factors[-1]]
    return factors
