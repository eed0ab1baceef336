"""Modified Bessel functions of the second kind.

(0, 1]     the series at the origin, with its logarithm and pole (DLMF 10.31)
(1, inf)   x^(-1/2) (1 + Q(x^(-1/2))), times e^-x unless scaled (DLMF 10.40)

The derivatives of the scaled forms fall as x^(-3/2), by cancellation, so they have fits of their own.
"""

from collections.abc import Callable
from fractions import Fraction
from math import inf, sqrt

from ..scalar.bessel import ROOT_LIFT, Singular, cube_root, exact_bessel, modified_primitive, nth
from ..scalar.elementary import exponential, logarithm, within_exp_limit
from ..scalar.fits import Ball, fit, pi
from ..scalar.formats import Grade
from ..scalar.polynomial import either
from ..scalar.value import Primitive, Value, fma, select, square_root
from .registry import Elementwise, register

FAR = 1.0


def _origin(order: int, scaled: bool, slope: bool) -> Singular:
    def log_factor(x: Ball) -> Ball:
        """K_n holds (-1)^(n+1) I_n log x."""
        value, rise, _ = exact_bessel("i", order)(x)
        part = (rise + value if scaled else rise) if slope else value
        return part * (x.exp() if scaled else 1) * (1 if order else -1)

    sign, pole_order = -1 if slope else 1, order + slope
    return Singular(
        log_factor,
        at_zero=sign * inf,
        pole=lambda: Fraction(sign if pole_order else 0),
        pole_order=pole_order,
        odd=pole_order == 1 and not scaled,
        stride=1 if scaled else 2,
    )


def _formula(name: str, order: int, scaled: bool, slope: bool, x: Value, grade: Grade) -> Value:
    exact, origin = nth(exact_bessel("k", order, scaled), slope), _origin(order, scaled, slope)
    steep = scaled and slope
    # With this, a power of reach / x is the leading term: sqrt(pi / 2x), or its derivative.
    reach = x.format.round(cube_root(pi() / 8) if steep else ROOT_LIFT**2 * pi() / 2)
    factor = (-1 if slope else 1) * (1.0 if steep else 1 / ROOT_LIFT)

    def correction(root: Ball) -> tuple[Ball, Ball]:
        x = reach / root**2
        ratio = exact(x) * (1 if scaled else x.exp()) / (factor * root ** (3 if steep else 1))
        return ratio - 1, ratio

    near = x <= FAR
    quotient = (select(near, x.like(origin.numerator()), reach) if origin.pole_order else x.like(reach)) / x
    root, largest_root = square_root(quotient), sqrt(reach / FAR)
    regular, logarithmic = origin.fits(name, exact, exact, x, FAR, grade)
    far_fit = fit(f"{name}.far", grade, root, (0.0, largest_root), correction, centre=largest_root / 2)
    shared = either(near, regular, far_fit)
    if scaled:
        amplitude = root * (-quotient if steep else factor)
        far = fma(amplitude, shared, amplitude)
    else:
        far = exponential(within_exp_limit(x), -1, grade).times(root, shared, factor)
    close = origin.assemble(x, quotient, shared, logarithmic.value, logarithm(x, grade))
    return origin.complete(x, select(near, close, far), regular, logarithmic, grade)


def _operator(name: str, order: int, scaled: bool, derivative: Callable[[Value], Value] | None = None) -> Primitive:
    return register(
        Elementwise(
            name,
            f"The modified Bessel function of the second kind of order {order}{', times exp(x)' * scaled}.",
            modified_primitive(name, _formula, order, scaled, derivative),
            exact=exact_bessel("k", order, scaled),
            symmetry="undefined",
            at_zero=(inf, -inf),
            at_infinity=(0.0, 0.0),
            ulps=4,
            edges=(FAR,),
        )
    ).primitive


k0 = _operator("k0", 0, False, lambda x: -k1(x))
k0e = _operator("k0e", 0, True)
k1: Primitive = _operator("k1", 1, False)
k1e = _operator("k1e", 1, True)
