"""What the Bessel families share: their exact values, the series at the origin, and the decay toward infinity."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import NamedTuple, TypeAlias

from .elementary import logarithm
from .fits import Ball, fit
from .formats import Grade
from .polynomial import Polynomial
from .value import Primitive, Value, fma, rarely, select

Function: TypeAlias = Callable[[Ball], Ball]
Derivatives: TypeAlias = Callable[[Ball], tuple[Ball, Ball, Ball]]

# Far from the origin the variable is ROOT_LIFT^2 * c / x, which unlike c / x is normal at the largest x.
ROOT_LIFT = 8


def exact_bessel(kind: str, order: int, scaled: bool = False) -> Derivatives:
    """J, Y, I or K of order 0 or 1 with two derivatives, from the recurrences and the differential equation."""

    def derivatives(x: Ball) -> tuple[Ball, Ball, Ball]:
        zeroth, first = (getattr(x, f"bessel_{kind}")(n, **({"scaled": True} if scaled else {})) for n in (0, 1))
        value = first if order else zeroth
        slope = (-zeroth if kind == "k" else zeroth) - first / x if order else first if kind == "i" else -first
        bend = (order / (x * x) + (1 if kind in "ik" else -1)) * value - slope / x
        if not scaled:
            return value, slope, bend
        rate = 1 if kind == "k" else -1
        return value, slope + rate * value, bend + 2 * rate * slope + value

    return derivatives


def nth(derivatives: Derivatives, order: int) -> Function:
    return lambda x: derivatives(x)[order]


def ball(number: Fraction | float, like: Ball) -> Ball:
    numerator, denominator = number.as_integer_ratio()
    return type(like)(numerator) / denominator


def cube_root(number: Fraction) -> Fraction:
    """Exact to far more than a float64, and unlike libm's the same on every machine."""
    root = Fraction(1)
    for _ in range(16):
        root = Fraction(round((2 * root + number / root**2) / 3 * 2**80), 2**80)
    return root


def modified_primitive(
    name: str, formula: Callable[..., Value], order: int, scaled: bool, derivative: Callable[[Value], Value] | None
) -> Primitive:
    """An I or K function from `formula(name, order, scaled, slope, x, grade)`, which also serves for its derivative."""
    own_slope = Primitive(f"{name}_slope", partial(formula, f"{name}_slope", order, scaled, True))
    return Primitive(name, partial(formula, name, order, scaled, False), derivative or own_slope)


class Singular(NamedTuple):
    """Near the origin, f = pole / x^pole_order + x^odd * (P + R log x), with P and R polynomials in x^stride."""

    log_factor: Function
    """What multiplies log x in f."""
    at_zero: float
    pole: Callable[[], Fraction] = Fraction
    pole_order: int = 0
    odd: bool = False
    stride: int = 2

    def numerator(self) -> Fraction:
        """What to divide by x for `assemble`."""
        return self.pole() if self.pole_order == 1 else Fraction(1)

    def fits(
        self, name: str, f: Function, scale: Function, x: Value, end: float, grade: Grade
    ) -> tuple[Polynomial, Polynomial]:
        """P and R on (0, end], each good to the tolerance times `scale`."""
        pole = self.pole()

        def regular(t: Ball) -> tuple[Ball, Ball]:
            x = t.root(self.stride)
            rest = f(x) - x.log() * self.log_factor(x) - ball(pole, x) / x**self.pole_order
            return rest / x**self.odd, scale(x) / x**self.odd

        def logarithmic(t: Ball) -> tuple[Ball, Ball]:
            x = t.root(self.stride)
            return self.log_factor(x) / x**self.odd, scale(x) / x**self.odd / (abs(x.log()) + 0.01)

        variable, span = x * x if self.stride == 2 else x, (0.0, end**self.stride)
        return fit(f"{name}.near", grade, variable, span, regular), fit(
            f"{name}.log", grade, variable, span, logarithmic
        )

    def assemble(self, x: Value, quotient: Value, regular: Value, logarithmic: Value, log: Value) -> Value:
        """f from `numerator() / x`, P, R and log x."""
        series = fma(log, logarithmic, regular)
        if self.pole_order == 2:
            return fma(quotient * self.pole(), quotient, series)
        if self.pole_order == 1:
            return fma(x, series, quotient) if self.odd else series + quotient
        return series

    def complete(self, x: Value, usual: Value, regular: Polynomial, logarithmic: Polynomial, grade: Grade) -> Value:
        """Extend `usual`, which is right for positive normal x, to subnormal, zero and negative x."""
        format = x.format
        log = logarithm(x * 2.0**format.precision, grade, lift=format.precision)
        leading = (x.like(part.coefficients[0]) for part in (regular, logarithmic))
        tiny = self.assemble(x, self.numerator() / x, next(leading), next(leading), log)
        usual = rarely(abs(x) < format.smallest_normal, select(x.equals(0.0), self.at_zero, tiny), usual)
        return select(x < 0.0, math.nan, usual)
