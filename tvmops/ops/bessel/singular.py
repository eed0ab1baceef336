"""The series of Y and K at the origin, where they have a logarithm and a pole (DLMF 10.8, 10.31)."""

from collections.abc import Callable
from fractions import Fraction
from math import nan
from typing import NamedTuple

from ...scalar.elementary import logarithm
from ...scalar.fits import Ball, fit
from ...scalar.formats import Grade
from ...scalar.intervals import shared
from ...scalar.polynomial import Polynomial
from ...scalar.value import Value, fma, rarely, select
from .common import Exact, ball


class Form(NamedTuple):
    """f = c / x^pole_power + x^p_power P + x^r_power R log x, where P and R are polynomials in x^stride."""

    pole_power: int
    p_power: int
    r_power: int
    stride: int

    def assemble(self, x: Value, c: Fraction, over_x: Callable[..., Value], p: Value, r: Value, log: Value) -> Value:
        """`over_x` divides a number by x."""
        inverse = over_x(1.0)
        return {
            (0, 0, 0): fma(log, r, p),
            (1, 0, 0): fma(log, r, p) + over_x(c),
            (1, 1, 1): fma(x, fma(log, r, p), over_x(c)),
            (2, 0, 0): fma(inverse * c, inverse, fma(log, r, p)),
            (2, -1, 0): inverse * fma(inverse, c, fma(log * x, r, p)),
            (3, -1, 0): inverse * fma(inverse * inverse, c, fma(log * x, r, p)),
            (3, -1, 1): inverse * fma(inverse * inverse, c, fma(log * (x * x), r, p)),
        }[self.pole_power, self.p_power, self.r_power]


# By the order, and how often the function is differentiated.
UNSCALED_FORMS = {
    (0, 0): Form(0, 0, 0, stride=2),
    (1, 0): Form(1, 1, 1, stride=2),
    (1, 1): Form(2, 0, 0, stride=2),
    (1, 2): Form(3, -1, 1, stride=2),
}
SCALED_FORMS = {
    (0, 0): Form(0, 0, 0, stride=1),
    (0, 1): Form(1, 0, 0, stride=1),
    (0, 2): Form(2, -1, 0, stride=1),
    (1, 0): Form(1, 0, 0, stride=1),
    (1, 1): Form(2, 0, 0, stride=1),
    (1, 2): Form(3, -1, 0, stride=1),
}


class SingularSeries:
    """A form with its polynomials, fitted on (0, end] to the grade's tolerance times `error_scale`."""

    def __init__(
        self,
        name: str,
        form: Form,
        x: Value,
        grade: Grade,
        *,
        end: float,
        pole: Fraction,
        exact: Exact,
        log_factor: Exact,
        error_scale: Exact,
    ) -> None:
        def p_target(t: Ball) -> tuple[Ball, Ball]:
            x = t.root(form.stride)
            rest = exact(x) - x.log() * log_factor(x) - ball(pole, x) / x**form.pole_power
            return rest / x**form.p_power, error_scale(x) / x**form.p_power

        def r_target(t: Ball) -> tuple[Ball, Ball]:
            x = t.root(form.stride)
            return log_factor(x) / x**form.r_power, error_scale(x) / x**form.r_power / (abs(x.log()) + 0.01)

        t, span = x * x if form.stride == 2 else x, (0.0, end**form.stride)
        self._p: Polynomial = fit(f"{name}.near", grade, t, span, p_target)
        self._r: Polynomial = fit(f"{name}.log", grade, t, span, r_target)
        self._form, self._x, self._pole, self._grade = form, x, pole, grade

    def piece(self) -> Value:
        """For a positive, normal x, as a piece of `piecewise`."""
        x, p, log = self._x, shared("polynomial", self._p), logarithm(self._x, self._grade)
        return self._form.assemble(x, self._pole, lambda c: shared("quotient", c / x), p, self._r.value, log)

    def extend(self, usual: Value, at_zero: float) -> Value:
        """Extends `usual`, which is right for positive normal x, to subnormal, zero and negative x."""
        x, format = self._x, self._x.format
        log = logarithm(x * 2.0**format.precision, self._grade, offset=format.precision)
        p, r = x.like(self._p.coefficients[0]), x.like(self._r.coefficients[0])
        tiny = self._form.assemble(x, self._pole, lambda c: c / x, p, r, log)
        near_zero = select(x.equals(0.0), at_zero, tiny)
        return select(x < 0.0, nan, rarely(abs(x) < format.smallest_normal, near_zero, usual))
