"""exp, log and sqrt of a complex number, with the special values of C99's Annex G.

The cut of log and sqrt is the negative real axis, and the sign of a zero imaginary part picks the side.
"""

import functools
import math
from collections.abc import Callable
from math import inf

from ..scalar.complex import Complex, ComplexPrimitive
from ..scalar.elementary import exp_tail, reduce_exponent
from ..scalar.fits import Ball
from ..scalar.formats import COMPLEX, Grade
from ..scalar.modulus import angle, direction, is_infinite_point, log_modulus, scaled_point
from ..scalar.value import Value, at_least, at_most, flip_sign, fma, select, square_root
from ..scalar.whole_numbers import power_of_two, times_power_of_two
from .signature import Overload
from .sin_cos import cos, sin
from .spec import Spec, ulps

# Beyond this, e^x overflows even when it is multiplied by the smallest float.
_EXP_LIMIT = {"float32": 200.0, "float64": 1500.0}


def _exp(z: Complex, grade: Grade) -> Complex:
    x, y, limit = z.real, z.imag, _EXP_LIMIT[z.real.dtype]
    reduced = reduce_exponent(at_most(at_least(x, -limit), limit))
    r = reduced.remainder(grade)
    mantissa = fma(fma(r, exp_tail(r, grade), 1.0), r, 1.0)
    # As much of 2^k as is in range comes first, and the rest last. So a part is out of range only if it truly is.
    first = at_most(at_least(reduced.k, 2.0 - x.format.bias), x.format.bias - 2.0)

    def times_exp(wave: Value) -> Value:
        return times_power_of_two(mantissa * power_of_two(first) * wave, reduced.k - first)

    has_no_angle = ~(abs(y) < inf)
    vanishes = has_no_angle & x.equals(-inf)
    real = select(has_no_angle & x.equals(inf), x, select(vanishes, 0.0, times_exp(cos(y))))
    return Complex(real, select(y.equals(0.0) | vanishes, flip_sign(y.like(0.0), y.bits), times_exp(sin(y))))


def _log(z: Complex, grade: Grade) -> Complex:
    return Complex(log_modulus(z.real, z.imag, grade), angle(z.real, z.imag, grade))


def _sqrt(z: Complex, grade: Grade) -> Complex:
    """The larger part is sqrt((|x| + |z|) / 2), which never cancels. The product of the parts is y / 2."""
    x, y, point = z.real, z.imag, scaled_point(z.real, z.imag)
    larger = square_root((abs(point.x) + square_root(point.square)) * 0.5) * point.root_of_unit
    larger = select(is_infinite_point(x, y), inf, larger)
    smaller = abs(y) / select(larger.equals(0.0) | abs(y).equals(inf), 1.0, larger + larger)
    return Complex(select(x < 0.0, smaller, larger), flip_sign(select(x < 0.0, larger, smaller), y.bits))


def _power_derivative(exponent: float, times: int, z: Complex, grade: Grade) -> Complex:
    """A derivative of sqrt (the exponent 1/2) or of log (0). At 0 it is the limit along the positive axis."""
    point = direction(z.real, z.imag)
    factor = (exponent or 1.0) * math.prod(exponent - k for k in range(1, times))
    inverse = Complex(point.x, -point.y) * (1.0 / point.square)
    result = math.prod([inverse] * (times - 1), start=inverse * factor)
    # The unit is applied last, to each part by itself, so that an overflow never makes a NaN.
    units = [point.inverse_unit] * times
    if exponent:
        result, units[0] = result * _sqrt(Complex(point.x, point.y), grade), square_root(point.inverse_unit)
    for unit in units:
        result *= unit
    at_zero = point.square.equals(0.0)
    return Complex(select(at_zero, factor * inf, result.real), select(at_zero, -z.imag * factor, result.imag))


@functools.cache
def _derivative(name: str, exponent: float, times: int = 1) -> ComplexPrimitive:
    formula = functools.partial(_power_derivative, exponent, times)
    return ComplexPrimitive(f"{name}_derivative{times}", formula, lambda z: _derivative(name, exponent, times + 1)(z))


def _overload(function: ComplexPrimitive, exact: Callable[[Ball], Ball], edges: tuple[float, ...] = ()) -> Overload:
    return Overload(function.parts, COMPLEX, derivatives=1, spec=Spec(exact, ulps(4), edges=lambda: edges))


exp: ComplexPrimitive = ComplexPrimitive("exp", _exp, lambda z: exp(z))
log = ComplexPrimitive("log", _log, _derivative("log", 0.0))
sqrt = ComplexPrimitive("sqrt", _sqrt, _derivative("sqrt", 0.5))

COMPLEX_EXP = _overload(exp, lambda z: z.exp())
COMPLEX_LOG = _overload(log, lambda z: z.log(), edges=(1.0,))
COMPLEX_SQRT = _overload(sqrt, lambda z: z.sqrt())
