"""cosh, sinh and tanh, each within 2 ULP.

         near 0                          farther out
cosh     as farther out                  e^x / 2 + e^-x / 2
sinh     x + x^3 P(x^2), below 1         e^x / 2 - e^-x / 2
tanh     x + x^3 P(x^2), below 3/4       1 - 2 / (e^2x + 1)
"""

import functools
from collections.abc import Callable
from math import inf

from ..scalar.elementary import exponential, within_exp_limit
from ..scalar.fits import Ball, fit_tail
from ..scalar.formats import Grade
from ..scalar.value import Primitive, Value, at_most, flip_sign, fma, select
from .registry import Elementwise, register

SINH_FAR, TANH_FAR = 1.0, 0.75
COSH_SLOPE_FAR = 0.5  # a derivative may be less accurate, and so has a shorter polynomial
TANH_SATURATED = 20.0  # from here on, tanh rounds to 1


def _odd_series(name: str, exact: Callable[[Ball], Ball], x: Value, end: float, grade: Grade) -> Value:
    """For |x| up to `end`, of a function whose slope at 0 is 1."""
    tail = fit_tail(name, grade, x * x, end * end, lambda x: exact(x) / x).value
    return fma(abs(x) * (x * x), tail, abs(x))


def _half_exponentials(x: Value, sign: float, grade: Grade) -> Value:
    """(e^|x| + sign * e^-|x|) / 2, halved before it can overflow."""
    half = exponential(within_exp_limit(abs(x)), 1, grade).times(1.0, factor=0.5)
    return half + sign / 4 / half


def _sinh(fit_name: str, far: float, x: Value, grade: Grade) -> Value:
    near = _odd_series(fit_name, lambda x: x.sinh(), x, far, grade)
    return flip_sign(select(abs(x) < far, near, _half_exponentials(x, -1.0, grade)), x.bits)


def _tanh(x: Value, grade: Grade) -> Value:
    growth = exponential(at_most(abs(x), TANH_SATURATED) * 2.0, 1, grade, normal=True)
    far = 1.0 - 2.0 / fma(growth.excess, growth.power, growth.power + 1.0)
    near = _odd_series("tanh", lambda x: x.tanh(), x, TANH_FAR, grade)
    return flip_sign(select(abs(x) < TANH_FAR, near, far), x.bits)


def _tanh_slope(x: Value, grade: Grade) -> Value:
    """Unlike 1 - tanh^2, this keeps its digits in the tails."""
    decay = exponential(within_exp_limit(abs(x) * 2.0), -1, grade).times(1.0)
    return decay * 4.0 / fma(decay, decay + 2.0, 1.0)


@functools.cache
def _tanh_derivative(times: int, coefficients: tuple[int, ...]) -> Primitive:
    """The sum of c s^k for k from 1, where s is the slope of tanh. It is multiplied by tanh if `times` is even."""

    def formula(x: Value, grade: Grade) -> Value:
        slope, total = tanh_slope(x), x.like(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            total = fma(total, slope, coefficient)
        return (total if times % 2 else tanh(x) * total) * slope

    def rule(x: Value) -> Value:
        # (s^k)' = -2k tanh s^k, and (tanh s^k)' = (2k + 1) s^(k + 1) - 2k s^k.
        following = [-2 * k * c for k, c in enumerate(coefficients, start=1)]
        if times % 2 == 0:
            raised = [(2 * k + 1) * c for k, c in enumerate(coefficients, start=1)]
            following = [a + b for a, b in zip([*following, 0], [0, *raised], strict=True)]
        return _tanh_derivative(times + 1, tuple(following))(x)

    return Primitive(f"tanh_derivative_{times}", formula, rule)


def _exact_tanh(x: Ball) -> tuple[Ball, Ball, Ball, Ball]:
    value, slope = x.tanh(), x.sech() ** 2
    return value, slope, -2 * value * slope, 2 * slope * (2 * value * value - slope)


cosh: Primitive = Primitive("cosh", lambda x, grade: _half_exponentials(x, 1.0, grade), lambda x: _cosh_slope(x))
_cosh_slope: Primitive = Primitive("sinh", lambda x, grade: _sinh("sinh", COSH_SLOPE_FAR, x, grade), cosh)
sinh = Primitive("accurate_sinh", lambda x, grade: _sinh("sinh.accurate", SINH_FAR, x, grade), cosh)
tanh_slope: Primitive = Primitive("tanh_slope", _tanh_slope, lambda x: _tanh_derivative(2, (-2,))(x))
tanh: Primitive = Primitive("accurate_tanh", _tanh, tanh_slope)

register(
    Elementwise(
        "cosh",
        "The hyperbolic cosine.",
        cosh,
        exact=lambda x: (x.cosh(), x.sinh()) * 2,
        symmetry="even",
        at_zero=(1.0, 0.0, 1.0),
        at_infinity=(inf, inf, inf),
        ulps=2,
        edges=(COSH_SLOPE_FAR,),
    )
)
register(
    Elementwise(
        "sinh",
        "The hyperbolic sine.",
        sinh,
        exact=lambda x: (x.sinh(), x.cosh()) * 2,
        symmetry="odd",
        at_zero=(0.0, 1.0, 0.0),
        at_infinity=(inf, inf, inf),
        ulps=2,
        edges=(COSH_SLOPE_FAR, SINH_FAR),
    )
)
register(
    Elementwise(
        "tanh",
        "The hyperbolic tangent.",
        tanh,
        exact=_exact_tanh,
        symmetry="odd",
        at_zero=(0.0, 1.0, 0.0),
        at_infinity=(1.0, 0.0, 0.0),
        ulps=2,
        edges=(TANH_FAR, TANH_SATURATED),
    )
)
