"""I and K where hypot(v, x) is large, by Debye's uniform expansion.

A negative order is reflected: I_-v = I_v + (2 / pi) sin(pi v) K_v.
"""

import functools
import math

from ....scalar.elementary import ln2
from ....scalar.formats import Grade
from ....scalar.value import Value, at_least, fma, lazily, select
from ..equation import by_bessels_equation
from .debye_point import FAR_RADIUS, Point, exponential_factor
from .debye_reflection import EVERY_BIT, log_of_reflected, sines
from .i_near_zero import CLOSE_WITHIN, one_plus
from .parts import HIGHEST_BY_X, Quantity, normal_exp, normal_log, times_exp

_FAINT, _BOOST_BITS = 2.0**-700, 600


def _factor(point: Point, sign: int, shift: int, by_v: int, by_x: int) -> Value:
    """A derivative of the function, over the function. Past HIGHEST_BY_X it is also times c^by_x, to stay finite."""
    if by_x > HIGHEST_BY_X:
        one = point.u.like(1.0)
        first = fma(point.c, point.correction(sign, 0, 1), sign)
        return by_bessels_equation(one, first, by_x, square=one, x_square=point.c * point.c, unit=point.u)[-1]
    factor = exponential_factor(functools.partial(point.log_derivative, sign, shift), by_v, by_x)
    return point.u.like(1.0) if factor is None else factor


def _exponential(wanted: Quantity, v: Value, x: Value, is_near: Value, grade: Grade) -> Value:
    sign, form, by_v, by_x = wanted
    size, shift, lift = abs(v), int(form == "scaled"), None
    # Beyond these the result has long been zero or infinite, and the factor of a derivative might become so too.
    x = at_least(x, size * 2.0 ** (-1000 if by_x > HIGHEST_BY_X else -200))
    if by_v and not shift:
        x = select(x * 2.0**-100 > size + 1.0, (size + 1.0) * 2.0**100, x)
    if sign > 0 and by_v == 1 and not shift:  # it is proportional to a tiny order, and finite far beyond where I is
        lift = select(size < _FAINT, -_BOOST_BITS * ln2(), x.like(0.0))
        size = select(size < _FAINT, size * 2.0**_BOOST_BITS, size)
    point = Point(size, x, grade)
    if by_x > HIGHEST_BY_X:
        lift = normal_log(grade)(point.c) * -by_x

    def function(sign: int, shift: int, factor: Value, is_common: bool) -> Value:
        amplitude = point.amplitude(sign) * factor
        if not wanted.needs_every_bit(grade):
            exponent = fma(point.exponent(shift), sign, point.correction(sign))
            return times_exp(amplitude, exponent if lift is None else exponent + lift, grade)
        correction = point.correction(sign, bits=EVERY_BIT)
        if is_common:
            far = point.correction(sign, bits=EVERY_BIT - 1, radius=FAR_RADIUS)
            correction = lazily(is_near, correction, far)
        eta = point.long_eta(shift, correction if sign > 0 else -correction)
        return times_exp(amplitude, eta if sign > 0 else -eta, grade)

    result = function(sign, shift, _factor(point, sign, shift, by_v, by_x), True)
    if sign < 0:
        return result
    terms = [
        sine * _factor(point, -1, -shift, by_v - i, by_x) * math.comb(by_v, i)
        for i, sine in enumerate(sines(size, by_v, grade))
    ]
    reflected = function(-1, -shift, sum(terms[1:], terms[0]), False)
    mirrored = result + reflected
    if by_v + by_x == 0:
        bits = EVERY_BIT if wanted.needs_every_bit(grade) else 0
        product = normal_exp(grade)(point.correction(1, bits=bits) + point.correction(-1, bits=bits)) * point.u * 0.5
        share = reflected / result
        mirrored = select(abs(share) < CLOSE_WITHIN, result * one_plus(share, size, x, product, v < 0.0), mirrored)
    return lazily(v < 0.0, -mirrored if by_v % 2 else mirrored, result)


def debye(wanted: Quantity, v: Value, x: Value, is_near: Value, grade: Grade) -> Value:
    """For finite v and x >= 0. K takes no negative v, and I's logarithm and ratio a negative integer only by v.

    `is_near` says whether hypot(v, x) < FAR_RADIUS.
    """
    sign, form, by_v, by_x = wanted
    if wanted.is_exponential:
        return _exponential(wanted, v, x, is_near, grade)
    point = Point(abs(v), x, grade)
    if form == "ratio":
        result = point.ratio(1, by_v, by_x)
    elif by_v + by_x:
        result = point.log_derivative(sign, 0, by_v, by_x)
    else:
        result = fma(point.eta(0, grade), sign, normal_log(grade)(point.amplitude(sign)) + point.correction(sign))
    return result if sign < 0 else lazily(v < 0.0, log_of_reflected(wanted, abs(v), x, v < 0.0), result)
