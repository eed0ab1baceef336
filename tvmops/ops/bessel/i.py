"""I of order 0 and 1, and its scaled form e^-|x| I. Each is within 4 ULP.

[0, FAR]     a rough rational function, times 1 + x Q(x)
(FAR, inf)   x^(-1/2) (1 + Q(1 / x)) (DLMF 10.40)

Both give the scaled form, which is multiplied by e^|x| for I itself. The first two derivatives have fits of their own,
since those of the scaled form fall as x^(-3/2) and x^(-5/2), by cancellation.
"""

from functools import partial
from math import inf
from typing import NamedTuple

from ...scalar.elementary import EXP_LIMIT, exponential, within_exp_limit
from ...scalar.fits import Ball, exact_constant, fit, pi
from ...scalar.formats import GRADES, Grade
from ...scalar.intervals import between, piecewise, shared
from ...scalar.polynomial import Polynomial
from ...scalar.value import Primitive, Value, fma, select, square_root
from ..registry import Elementwise, Limit, register
from . import derivatives
from .common import Exact, LeadingTerm, ball, derivative_name, exact_bessel, inverse_root
from .derivatives import differentiable, with_parity

FAR = {"bfloat": 2.25, "half": 2.75, "single": 4.0, "double": 7.0}


class Rough(NamedTuple):
    """A rational function that is exact at the origin and within some percent up to FAR, so that Q is small."""

    denominator: list[float]
    root: float | None = None
    """The numerator is x if this is 0, 1 if it is None, and otherwise 1 - x / z for the zero z near it."""
    height: float = 1.0
    """A factor of the numerator, for a value at the origin whose reciprocal is no float."""


_I0 = Rough([1.0, 1.25, -0.0685])
_I1 = Rough([2.0, 2.125, 0.71875], root=0.0)
_ROUGH = {
    "i0": _I0,
    "i0e": _I0,
    "i1": _I1,
    "i1e": _I1,
    "i1_slope": Rough([2.0, 1.5, -0.125]),
    "i0e_slope": Rough([-1.0, -1.25, -1.75]),
    "i1e_slope": Rough([2.0, 2.0, 3.0], root=1.545),
    "i1_bend": Rough([1.0, 1.125, 0.28125], root=0.0, height=0.375),
    "i0e_bend": Rough([1.0, 2.0, 0.125, 1.75], height=1.5),
    "i1e_bend": Rough([-1.0, -1.5, 0.0, -1.625], root=2.78),
}


def _zero_of_i1e(times: int, guess: float, one: Ball) -> Ball:
    """Of a derivative, by Newton's method."""
    x = guess * one
    for _ in range(8):
        value, slope = exact_bessel("i", 1, scaled=True)(x)[times : times + 2]
        x = (x - value / slope).mid()
    return x


def _near(name: str, times: int, exact: Exact, x: Value, grade: Grade) -> tuple[Value, Value]:
    """The rough function, and the relative correction to it."""
    rough, end = _ROUGH[name], FAR[grade.name]
    denominator = [x.format.round(c) for c in rough.denominator]
    zero = exact_constant(f"{name}.zero", partial(_zero_of_i1e, times, rough.root)) if rough.root else None

    def target(x: Ball) -> tuple[Ball, Ball]:
        numerator = 1 - x / ball(zero, x) if zero else 1 if rough.root is None else x
        ratio = exact(x) / (numerator * rough.height) * sum(c * x**k for k, c in enumerate(denominator))
        return (ratio - 1) / x, ratio / x

    numerator = fma(x, -1 / zero, 1.0) if zero else x.like(1.0) if rough.root is None else x
    numerator = numerator if rough.height == 1 else numerator * rough.height
    polynomial = fit(f"{name}.near", grade, x, (0.0, end), target, centre=0.55 * end)
    return shared("quotient", numerator / Polynomial(x, denominator).value), shared("polynomial", polynomial) * x


def _far(name: str, leading: LeadingTerm, exact: Exact, x: Value, grade: Grade) -> tuple[Value, Value]:
    """The leading term, and the relative correction to it."""
    numerator = x.format.round(leading.numerator)

    def target(quotient: Ball) -> tuple[Ball, Ball]:
        ratio = exact(numerator / quotient) / leading.of(quotient, quotient.sqrt())
        return ratio - 1, ratio

    quotient, largest = shared("quotient", numerator / x), numerator / FAR[grade.name]
    polynomial = fit(f"{name}.far", grade, quotient, (0.0, largest), target, centre=largest / 2)
    return leading.of(quotient, square_root(quotient)), shared("polynomial", polynomial)


def _unscaled(order: int, times: int, x: Value, grade: Grade) -> Value:
    def exact(x: Ball) -> Ball:
        return exact_bessel("i", order)(x)[times] / x.exp()

    name, size = derivative_name(f"i{order}", times), within_exp_limit(abs(x))
    leading = LeadingTerm(1 / (2 * pi()), lambda _, root: root)  # I overflows long before the quotient is subnormal
    amplitude, correction = piecewise(
        (size <= FAR[grade.name], _near(name, times, exact, size, grade)),
        otherwise=_far(name, leading, exact, size, grade),
        ordinary=between(abs(x), high=EXP_LIMIT[x.dtype]),
    )
    return with_parity(exponential(size, 1, grade).times(amplitude, correction), x, order + times)


def _scaled(order: int, times: int, x: Value, grade: Grade) -> Value:
    def exact(x: Ball) -> Ball:
        return exact_bessel("i", order, scaled=True)(x)[times]

    name, size = derivative_name(f"i{order}e", times), abs(x)
    amplitude, correction = piecewise(
        (size <= FAR[grade.name], _near(name, times, exact, size, grade)),
        otherwise=_far(name, inverse_root(1 / (2 * pi()), times), exact, size, grade),
        ordinary=between(size),
    )
    return _mirrored_at_kink(order, times, fma(amplitude, correction, amplitude), x)


def _mirrored_at_kink(order: int, times: int, at_size: Value, x: Value) -> Value:
    """e^-|x| has a kink at 0. There an odd derivative jumps, and counts as 0."""
    jumps = times and (order + times) % 2
    return with_parity(select(abs(x).equals(0.0), 0.0, at_size) if jumps else at_size, x, order + times)


def _higher_of_i1(times: int, x: Value) -> Value:
    size = within_exp_limit(abs(x))
    scaled = derivatives.by_recurrences("i", 1, times, size, i0e(size), i1e(size))
    far = exponential(size, 1, GRADES["float64"]).times(scaled)
    return with_parity(select(size < times, derivatives.by_series("i", times, size, times), far), x, 1 + times)


def _higher_of_scaled(order: int, times: int, x: Value) -> Value:
    size, end = abs(x), derivatives.laplace_cutoff(times) // 2 + 3
    near = derivatives.by_kummers_series(order, times, size, end)
    far = derivatives.by_laplaces_integral("i", order, times, size)
    return _mirrored_at_kink(order, times, select(size < end, near, far), x)


i0 = Primitive("i0", partial(_unscaled, 0, 0), lambda x: i1(x))
i1: Primitive = differentiable("i1", partial(_unscaled, 1), _higher_of_i1)
i0e: Primitive = differentiable("i0e", partial(_scaled, 0), partial(_higher_of_scaled, 0))
i1e: Primitive = differentiable("i1e", partial(_scaled, 1), partial(_higher_of_scaled, 1))


def _register(primitive: Primitive, order: int, scaled: bool, at_zero: Limit) -> None:
    register(
        Elementwise(
            primitive.name,
            f"The modified Bessel function of the first kind of order {order}{', times exp(-|x|)' * scaled}.",
            primitive,
            exact=exact_bessel("i", order, scaled),
            symmetry="odd" if order else "even",
            at_zero=at_zero,
            at_infinity=(0.0, 0.0, 0.0) if scaled else (inf, inf, inf),
            ulps=4,
            edges=tuple(FAR.values()),
        )
    )


_register(i0, 0, scaled=False, at_zero=(1.0, 0.0, 0.5))
_register(i0e, 0, scaled=True, at_zero=(1.0, 0.0, 1.5))
_register(i1, 1, scaled=False, at_zero=(0.0, 0.5, 0.0))
_register(i1e, 1, scaled=True, at_zero=(0.0, 0.5, 0.0))
