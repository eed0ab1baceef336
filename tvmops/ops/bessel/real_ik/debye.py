"""I and K where hypot(v, x) is large, by Debye's uniform expansion.

A negative order is reflected: I_-v = I_v + (2 / pi) sin(pi v) K_v.

All take a finite v and x >= 0, and `is_near` says whether hypot(v, x) < FAR_RADIUS. K takes no negative v. The
logarithm and the ratio of I take a negative integer only in a derivative by v.
"""

import functools
import math

from ....scalar.elementary import ln2
from ....scalar.formats import Grade
from ....scalar.value import Value, at_least, fma, lazily, select
from ..equation import by_bessels_equation
from .debye_point import FAR_RADIUS, Point, exponential_factor
from .debye_reflection import PRECISE_BITS, log_of_reflected, sines
from .i_near_zero import CLOSE_WITHIN, one_plus
from .parts import MOST_BY_X, Quantity, normal_exp, normal_log, times_exp

_TINY_ORDER, _BOOST_BITS = 2.0**-700, 600


def _factor(point: Point, sign: int, shift: int, by_v: int, by_x: int) -> Value:
    """A derivative of the function, over the function. Past MOST_BY_X it is also times c^by_x, to stay finite."""
    if by_x > MOST_BY_X:
        one = point.u.like(1.0)
        first = fma(point.c, point.correction(sign, 0, 1), sign)
        return by_bessels_equation(one, first, by_x, square=one, x_square=point.c * point.c, unit=point.u)[-1]
    factor = exponential_factor(functools.partial(point.log_derivative, sign, shift), by_v, by_x)
    return point.u.like(1.0) if factor is None else factor


def _clamped(quantity: Quantity, v: Value, x: Value) -> Value:
    """x, within limits beyond which the result has long been zero or infinite, and a derivative's factor might be."""
    x = at_least(x, v * 2.0 ** (-1000 if quantity.by_x > MOST_BY_X else -200))
    if quantity.by_v and quantity.form == "plain":
        return select(x * 2.0**-100 > v + 1.0, (v + 1.0) * 2.0**100, x)
    return x


def _term(point: Point, sign: int, shift: int, factor: Value, log_factor: Value | None) -> Value:
    """I or K at the point, times `factor` and e^log_factor."""
    exponent = fma(point.exponent(shift), sign, point.correction(sign))
    exponent = exponent if log_factor is None else exponent + log_factor
    return times_exp(point.amplitude(sign) * factor, exponent, point.grade)


def _precise_term(point: Point, sign: int, shift: int, factor: Value, correction: Value) -> Value:
    eta = point.precise_eta(shift, correction if sign > 0 else -correction)
    return times_exp(point.amplitude(sign) * factor, eta if sign > 0 else -eta, point.grade)


def _log_factor(quantity: Quantity, point: Point) -> Value | None:
    """Undoes the power of c that `_factor` adds to a high derivative."""
    return normal_log(point.grade)(point.c) * -quantity.by_x if quantity.by_x > MOST_BY_X else None


def _of_positive_order(quantity: Quantity, point: Point, is_near: Value, log_factor: Value | None) -> Value:
    sign, shift = quantity.sign, quantity.shift
    factor = _factor(point, sign, shift, quantity.by_v, quantity.by_x)
    if not quantity.is_precise(point.grade):
        return _term(point, sign, shift, factor, log_factor)
    far = point.correction(sign, bits=PRECISE_BITS - 1, radius=FAR_RADIUS)
    return _precise_term(point, sign, shift, factor, lazily(is_near, point.correction(sign, bits=PRECISE_BITS), far))


def _reflected_k(quantity: Quantity, point: Point, log_factor: Value | None) -> Value:
    """(2 / pi) sin(pi v) K_v, scaled and differentiated as I is."""
    by_v, shift = quantity.by_v, -quantity.shift
    first, *rest = (
        sine * _factor(point, -1, shift, by_v - i, quantity.by_x) * math.comb(by_v, i)
        for i, sine in enumerate(sines(point.order, by_v, point.grade))
    )
    if quantity.is_precise(point.grade):
        return _precise_term(point, -1, shift, first, point.correction(-1, bits=PRECISE_BITS))
    return _term(point, -1, shift, sum(rest, first), log_factor)


def _sum_near_zero(quantity: Quantity, point: Point, of_i: Value, of_k: Value, lanes: Value) -> Value:
    """of_i + of_k, with a relative error even where they cancel."""
    bits, share = PRECISE_BITS if quantity.is_precise(point.grade) else 0, of_k / of_i
    product = normal_exp(point.grade)(point.correction(1, bits=bits) + point.correction(-1, bits=bits)) * point.u * 0.5
    close = of_i * one_plus(share, point.order, point.argument, product, lanes)
    return select(abs(share) < CLOSE_WITHIN, close, of_i + of_k)


def debye_k(quantity: Quantity, v: Value, x: Value, is_near: Value, grade: Grade) -> Value:
    point = Point(abs(v), _clamped(quantity, abs(v), x), grade)
    return _of_positive_order(quantity, point, is_near, _log_factor(quantity, point))


def debye_i(quantity: Quantity, v: Value, x: Value, is_near: Value, grade: Grade) -> Value:
    size, x = abs(v), _clamped(quantity, abs(v), x)
    if quantity.by_v == 1 and quantity.form == "plain":
        # This slope is proportional to a tiny order, and finite far beyond where I is. So such an order is scaled up.
        point = Point(select(size < _TINY_ORDER, size * 2.0**_BOOST_BITS, size), x, grade)
        log_factor: Value | None = select(size < _TINY_ORDER, -_BOOST_BITS * ln2(), x.like(0.0))
    else:
        point = Point(size, x, grade)
        log_factor = _log_factor(quantity, point)
    of_i, of_k = _of_positive_order(quantity, point, is_near, log_factor), _reflected_k(quantity, point, log_factor)
    total = of_i + of_k if quantity.by_v + quantity.by_x else _sum_near_zero(quantity, point, of_i, of_k, v < 0.0)
    return lazily(v < 0.0, -total if quantity.by_v % 2 else total, of_i)


def debye_log(quantity: Quantity, v: Value, x: Value, grade: Grade) -> Value:
    """Of I or K at the order |v|."""
    (sign, _, by_v, by_x), point = quantity, Point(abs(v), x, grade)
    if by_v + by_x:
        return point.log_derivative(sign, 0, by_v, by_x)
    return fma(point.eta(0, grade), sign, normal_log(grade)(point.amplitude(sign)) + point.correction(sign))


def debye_log_i(quantity: Quantity, v: Value, x: Value, grade: Grade) -> Value:
    return lazily(v < 0.0, log_of_reflected(quantity, abs(v), x, v < 0.0), debye_log(quantity, v, x, grade))


def debye_ratio(quantity: Quantity, v: Value, x: Value, grade: Grade) -> Value:
    of_positive = Point(abs(v), x, grade).ratio(1, quantity.by_v, quantity.by_x)
    return lazily(v < 0.0, log_of_reflected(quantity, abs(v), x, v < 0.0), of_positive)
