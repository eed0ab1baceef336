"""K of order 0 and 1, and its scaled form e^x K. Each is within 4 ULP.

(0, 1]     the series at the origin, with its logarithm and pole (DLMF 10.31)
(1, inf)   x^(-1/2) (1 + Q(x^(-1/2))), times e^-x for K itself (DLMF 10.40)

The first two derivatives have fits of their own, since those of the scaled form fall as x^(-3/2) and x^(-5/2), by
cancellation.
"""

from fractions import Fraction
from functools import partial
from math import comb, inf, nan, sqrt

from ...scalar.elementary import EXP_LIMIT, exponential, within_exp_limit
from ...scalar.fits import Ball, fit, pi
from ...scalar.formats import Grade
from ...scalar.intervals import between, piecewise, shared
from ...scalar.value import Primitive, Value, at_least, fma, select, square_root
from ..registry import Elementwise, register
from .common import ROOT_SCALE, Exact, LeadingTerm, derivative_name, exact_bessel, inverse_root
from .derivatives import K_INTEGRAL_FROM, OVERFLOWN_BELOW, by_laplaces_integral, by_recurrences, differentiable
from .singular import SCALED_FORMS, UNSCALED_FORMS, Form, SingularSeries

FAR = 1.0


def _near(name: str, form: Form, times: int, exact: Exact, log_factor: Exact, x: Value, grade: Grade) -> SingularSeries:
    pole = Fraction((-1) ** times * (0, 1, 1, 2)[form.pole_power])
    return SingularSeries(
        name, form, x, grade, end=FAR, pole=pole, exact=exact, log_factor=log_factor, error_scale=exact
    )


def _far(name: str, leading: LeadingTerm, exact: Exact, x: Value, grade: Grade) -> tuple[Value, Value]:
    """The quotient that the leading term is a function of, and the relative correction to that term."""
    numerator = x.format.round(leading.numerator)

    def target(root: Ball) -> tuple[Ball, Ball]:
        ratio = exact(numerator / root**2) / leading.of(root**2, root)
        return ratio - 1, ratio

    quotient, largest = shared("quotient", numerator / x), sqrt(numerator / FAR)
    polynomial = fit(f"{name}.far", grade, square_root(quotient), (0.0, largest), target, centre=largest / 2)
    return quotient, shared("polynomial", polynomial)


def _unscaled(order: int, times: int, x: Value, grade: Grade) -> Value:
    def exact(x: Ball) -> Ball:
        return exact_bessel("k", order)(x)[times]

    def log_factor(x: Ball) -> Ball:
        """K_n contains (-1)^(n+1) I_n log x."""
        return (-1) ** (order + 1) * exact_bessel("i", order)(x)[times]

    name, sign = derivative_name(f"k{order}", times), (-1) ** times
    near = _near(name, UNSCALED_FORMS[order, times], times, exact, log_factor, x, grade)
    quotient, correction = _far(name, inverse_root(pi() / 2, 0), lambda x: sign * x.exp() * exact(x), x, grade)
    far = exponential(within_exp_limit(x), -1, grade).times(square_root(quotient), correction, sign / ROOT_SCALE)
    usual = piecewise((x <= FAR, near.piece()), otherwise=far, ordinary=between(x, high=EXP_LIMIT[x.dtype]))
    return near.extend(usual, at_zero=sign * inf)


def _scaled(order: int, times: int, x: Value, grade: Grade) -> Value:
    def exact(x: Ball) -> Ball:
        return exact_bessel("k", order, scaled=True)(x)[times]

    def log_factor(x: Ball) -> Ball:
        of_i = exact_bessel("i", order)(x)
        return (-1) ** (order + 1) * x.exp() * sum(comb(times, k) * of_i[k] for k in range(times + 1))

    name, leading = derivative_name(f"k{order}e", times), inverse_root(pi() / 2, times)
    near = _near(name, SCALED_FORMS[order, times], times, exact, log_factor, x, grade)
    quotient, correction = _far(name, leading, exact, x, grade)
    amplitude = leading.of(quotient, square_root(quotient))
    usual = piecewise((x <= FAR, near.piece()), otherwise=fma(amplitude, correction, amplitude), ordinary=between(x))
    return near.extend(usual, at_zero=(-1) ** times * inf)


def _higher_of_k1(times: int, x: Value) -> Value:
    size = at_least(abs(x), OVERFLOWN_BELOW)
    return select(x < 0.0, nan, by_recurrences("k", 1, times, size, k0(size), k1(size)))


def _higher_of_scaled(order: int, times: int, x: Value) -> Value:
    size = at_least(abs(x), OVERFLOWN_BELOW)
    near = by_recurrences("k", order, times, size, k0e(size), k1e(size), rate=1)
    return select(x < 0.0, nan, select(abs(x) < K_INTEGRAL_FROM, near, by_laplaces_integral("k", order, times, abs(x))))


k0: Primitive = Primitive("k0", partial(_unscaled, 0, 0), lambda x: -k1(x))
k1: Primitive = differentiable("k1", partial(_unscaled, 1), _higher_of_k1)
k0e: Primitive = differentiable("k0e", partial(_scaled, 0), partial(_higher_of_scaled, 0))
k1e: Primitive = differentiable("k1e", partial(_scaled, 1), partial(_higher_of_scaled, 1))


def _register(primitive: Primitive, order: int, scaled: bool) -> None:
    register(
        Elementwise(
            primitive.name,
            f"The modified Bessel function of the second kind of order {order}{', times exp(x)' * scaled}.",
            primitive,
            exact=exact_bessel("k", order, scaled),
            symmetry="undefined",
            at_zero=(inf, -inf, inf),
            at_infinity=(0.0, 0.0, 0.0),
            ulps=4,
            edges=(FAR,),
        )
    )


_register(k0, 0, scaled=False)
_register(k0e, 0, scaled=True)
_register(k1, 1, scaled=False)
_register(k1e, 1, scaled=True)
