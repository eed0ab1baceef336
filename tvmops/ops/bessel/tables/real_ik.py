"""The seeds of I, K and their scaled forms at a real x, whose bound of 32 ULP leaves little room."""

import math
import sys

from ....scalar.double_word import DoubleWord
from ....scalar.value import Value, at_least, at_most, flip_sign, lazily, select
from ....scalar.whole_numbers import odd_bit
from ..real_ik.debye import debye_i
from ..real_ik.debye_point import FAR_RADIUS, Point
from ..real_ik.debye_reflection import PRECISE_BITS
from ..real_ik.parts import DOUBLE, RADIUS, Quantity, is_within, normal_exp
from ..real_ik.small_i import small_i
from ..real_ik.small_k import small_k
from .recurrence import Equation, Family, Request, Seeds, at_two_orders, fraction_of, rows_of_one_fraction
from .wide import INFINITE, Wide

_FUNCTIONS = ("iv", "ive", "kv", "kve")
_SEGMENT = 32


def _is_k(request: Request) -> Value:
    return request.is_among(("kv", "kve"), _FUNCTIONS)


def _is_reflected(request: Request) -> Value:
    """I of a negative order that is not whole. Its error is relative even beside its zero, which no sum can keep."""
    return ~_is_k(request) & (request.sign < 0.0) & ~fraction_of(request.size).equals(0.0)


def _equation(request: Request) -> Equation:
    one = request.size.like(1.0)
    return Equation(select(_is_k(request), one, -1.0), one, one.like(0.0))


def _rows(request: Request, start: Value, row: Value) -> Value:
    return select(_is_reflected(request), 1.0, rows_of_one_fraction(request, start, row, _SEGMENT, 0.0))


def _by_debye(v: Value, excess: Value, x: Value, is_k: Value, is_scaled: Value) -> Wide:
    """At the order v - excess, which is not a float."""
    point = Point(v, at_least(x, v * 2.0**-200), DOUBLE)
    of_i, of_k = (point.correction(sign, bits=PRECISE_BITS) for sign in (1, -1))
    correction = lazily(is_k, -of_k, lazily(~is_k, of_i, x))
    correction += lazily(~excess.equals(0.0), excess * point.asinh(DOUBLE), excess)
    eta = DoubleWord.select(is_scaled, point.precise_eta(1, correction), point.precise_eta(0, correction))
    eta = DoubleWord.select(is_k, -eta, eta)
    return Wide.times_exp(select(is_k, point.amplitude(-1), point.amplitude(1)), eta.high, eta.low)


def _value(request: Request, excess: Value, x: Value, lanes: Value) -> Wide:
    """At a finite x >= 0."""
    size, is_k, is_reflected = request.size, _is_k(request), _is_reflected(request)
    is_scaled, is_small = request.is_among(("ive", "kve"), _FUNCTIONS), is_within(RADIUS[DOUBLE], size, x)
    v, far = select(is_reflected, -size, size), lanes & ~is_small
    mantissa, exponent = (
        lazily(far & ~is_reflected, part, x.like(0.0)) for part in _by_debye(size, excess, x, is_k, is_scaled)
    )
    for form, is_own in (("plain", ~is_scaled), ("scaled", is_scaled)):
        reflected = debye_i(Quantity(1, form), v, x, is_within(FAR_RADIUS, v, x), DOUBLE)  # type: ignore[arg-type]
        mantissa = lazily(far & is_reflected & is_own, reflected, mantissa)

    v, x = select(is_small, v, 0.0), select(is_small, x, 1.0)
    small = small_k(Quantity(-1, "plain"), v, x, lanes & is_small & is_k, DOUBLE, x)
    small = lazily(lanes & is_small & ~is_k, small_i(Quantity(1, "plain"), v, x, DOUBLE), small)
    scale = lazily(is_small & is_scaled, normal_exp(DOUBLE)(select(is_k, x, -x)), x.like(1.0))
    found = Wide(select(is_small, small * scale, mantissa), exponent)
    overflows = (abs(found.mantissa) > sys.float_info.max) | is_k & x.equals(0.0)
    return found.unless(overflows, Wide(select(found.mantissa < 0.0, -1.0, x.like(1.0)), x.like(2048.0)))


def _terms(request: Request, excess: Value, lanes: Value) -> list[Wide]:
    size, x, is_k = request.size, request.z, _is_k(request)
    is_real = (x >= 0.0) | (x < 0.0) & ~is_k & fraction_of(size).equals(0.0)
    found = _value(request, excess, select(is_real, at_most(abs(x), sys.float_info.max), 1.0), lanes)
    vanishes = abs(x).equals(math.inf) & request.is_among(("ive", "kve"), _FUNCTIONS)
    mantissa = select(x < 0.0, flip_sign(found.mantissa, odd_bit(size)), found.mantissa)
    exponent = select(vanishes, -INFINITE, found.exponent)
    rises = is_k | _is_reflected(request)  # a row by itself needs no downward run
    rising = select(is_real, select(rises, mantissa, 0.0), math.nan)
    return [Wide(select(is_real & ~rises, mantissa, 0.0), exponent), Wide(rising, exponent)]


def _seeds(request: Request, lanes: Value) -> Seeds:
    def terms(each: Request) -> list[Wide]:
        is_wanted = lanes & (each.size.equals(request.size) | ~_is_reflected(request))
        return _terms(each, fraction_of(fraction_of(each.size) - fraction_of(request.size)), is_wanted)

    return at_two_orders(request, lanes, terms)


FAMILY = Family("real_ik", _FUNCTIONS, _seeds, _equation, _rows)
