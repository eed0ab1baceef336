"""What the Bessel families share: their exact values, the series at the origin, and the decay toward infinity."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import NamedTuple, TypeAlias

from ...scalar.elementary import logarithm
from ...scalar.fits import Ball, fit
from ...scalar.formats import Grade
from ...scalar.intervals import shared
from ...scalar.polynomial import Polynomial
from ...scalar.value import Value, fma, rarely, select, square_root

Function: TypeAlias = Callable[[Ball], Ball]
Derivatives: TypeAlias = Callable[[Ball], tuple[Ball, Ball, Ball, Ball]]

# Far from the origin the variable is ROOT_SCALE^2 * c / x, which unlike c / x is normal at the largest x.
ROOT_SCALE = 8
# The signs in f0' = up * f1 and f1' = down * f0 - f1 / x.
STEPS = {"j": (-1, 1), "y": (-1, 1), "i": (1, 1), "k": (-1, -1)}


def exact_bessel(kind: str, order: int, scaled: bool = False) -> Derivatives:
    """J, Y, I or K of order 0 or 1 with three derivatives, from the recurrences (DLMF 10.6, 10.29)."""
    # f0' = up * f1, f1' = down * f0 - f1 / x = up * f2 + f1 / x, and f2' = down * f1 - 2 f2 / x.
    up, down = STEPS[kind]

    def derivatives(x: Ball) -> tuple[Ball, Ball, Ball, Ball]:
        function = partial(getattr(x, f"bessel_{kind}"), **({"scaled": True} if scaled else {}))
        zeroth, first = function(0), function(1)
        over_x = first / x
        slope = down * zeroth - over_x
        second_over_x = (function(2) if kind in "ij" and x < 2.0**-16 else up * (slope - over_x)) / x
        bend = up * (down * first - second_over_x)
        if order:
            f = first, slope, bend, up * (down * (slope - over_x) + 3 * second_over_x / x)
        else:
            f = zeroth, up * first, up * slope, up * bend
        if not scaled:
            return f
        rate = -up
        return f[0], f[1] + rate * f[0], f[2] + 2 * rate * f[1] + f[0], f[3] + 3 * f[1] + rate * (3 * f[2] + f[0])

    return derivatives


def ball(number: Fraction | float, like: Ball) -> Ball:
    numerator, denominator = number.as_integer_ratio()
    return type(like)(numerator) / denominator


def nth_root(number: Fraction, degree: int) -> Fraction:
    """Exact to far more than a float64, and unlike libm's the same on every machine."""
    root = Fraction(1)
    for _ in range(16):
        root = Fraction(round(((degree - 1) * root + number / root ** (degree - 1)) / degree * 2**80), 2**80)
    return root


def half_factorial(n: int) -> Fraction:
    """1/2 * 3/2 * ... * (n - 1/2)."""
    return Fraction(math.perm(2 * n, n), 4**n)


class Decay(NamedTuple):
    """sqrt(square / x), or its derivative of that rank, as a function of the quotient reach / x."""

    square: Fraction
    rank: int = 0
    lift: int = 1
    """What the quotient's root is larger by. A derivative needs none, since it underflows before the quotient does."""

    @property
    def reach(self) -> Fraction:
        if self.rank:
            return nth_root(self.square * half_factorial(self.rank) ** 2, 2 * self.rank + 1)
        return self.lift**2 * self.square

    def exact(self, quotient: Ball) -> Ball:
        return quotient.sqrt() * (-quotient) ** self.rank if self.rank else quotient.sqrt() / self.lift

    def value(self, quotient: Value) -> Value:
        root = square_root(quotient)
        if self.rank:
            return math.prod([-quotient] * self.rank, start=root)
        return root if self.lift == 1 else root * (1 / self.lift)


def derivative_name(name: str, rank: int) -> str:
    """The name of a function's derivative. Its rank is how often it is taken, since a Bessel function has an order."""
    return name + (("", "_slope", "_bend")[rank] if rank < 3 else f"_derivative{rank}")


class Singular(NamedTuple):
    """Near the origin, f = pole / x^pole_order + x^odd * (P + R log x), with P and R polynomials in x^stride.

    With a `lesser_pole`, as second derivatives have, P is divided by x instead.
    """

    log_factor: Function
    """What multiplies log x in f."""
    at_zero: float
    pole: Callable[[], Fraction] = Fraction
    pole_order: int = 0
    odd: bool = False
    stride: int = 2
    lesser_pole: bool = False

    def _numerator(self) -> Fraction:
        """What to divide by x for `_assemble`."""
        return self.pole() if self.pole_order == 1 else Fraction(1)

    def fits(
        self, name: str, f: Function, scale: Function, x: Value, end: float, grade: Grade
    ) -> tuple[Polynomial, Polynomial]:
        """P and R on (0, end], each good to the tolerance times `scale`."""
        pole, power = self.pole(), -1 if self.lesser_pole else self.odd

        def regular(t: Ball) -> tuple[Ball, Ball]:
            x = t.root(self.stride)
            rest = f(x) - x.log() * self.log_factor(x) - ball(pole, x) / x**self.pole_order
            return rest / x**power, scale(x) / x**power

        def logarithmic(t: Ball) -> tuple[Ball, Ball]:
            x = t.root(self.stride)
            return self.log_factor(x) / x**self.odd, scale(x) / x**self.odd / (abs(x.log()) + 0.01)

        variable, span = x * x if self.stride == 2 else x, (0.0, end**self.stride)
        return fit(f"{name}.near", grade, variable, span, regular), fit(
            f"{name}.log", grade, variable, span, logarithmic
        )

    def near(self, x: Value, fits: tuple[Polynomial, Polynomial], grade: Grade) -> Value:
        """f for a positive, normal x, as a piece of `piecewise`."""
        quotient, regular = shared("quotient", self._numerator() / x), shared("polynomial", fits[0])
        return self._assemble(x, quotient, regular, fits[1].value, logarithm(x, grade))

    def _assemble(self, x: Value, quotient: Value, regular: Value, logarithmic: Value, log: Value) -> Value:
        """f from `_numerator() / x`, P, R and log x."""
        if self.lesser_pole:
            series = fma(log * (x * x if self.odd else x), logarithmic, regular)
            return quotient * fma(quotient * quotient if self.pole_order == 3 else quotient, self.pole(), series)
        series = fma(log, logarithmic, regular)
        if self.pole_order == 2:
            return fma(quotient * self.pole(), quotient, series)
        if self.pole_order == 1:
            return fma(x, series, quotient) if self.odd else series + quotient
        return series

    def complete(self, x: Value, usual: Value, fits: tuple[Polynomial, Polynomial], grade: Grade) -> Value:
        """Extend `usual`, which is right for positive normal x, to subnormal, zero and negative x."""
        format = x.format
        log = logarithm(x * 2.0**format.precision, grade, lift=format.precision)
        leading = (x.like(part.coefficients[0]) for part in fits)
        tiny = self._assemble(x, self._numerator() / x, next(leading), next(leading), log)
        usual = rarely(abs(x) < format.smallest_normal, select(x.equals(0.0), self.at_zero, tiny), usual)
        return select(x < 0.0, math.nan, usual)
