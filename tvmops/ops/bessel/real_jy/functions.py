"""J, Y and the Hankel functions of an order of either sign at any real x, with their derivatives, in float64.

Each is a combination of J and Y of order |v| at |x| (DLMF 10.4 and 10.11), which come from `real_order.py`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ....scalar.complex import Complex
from ....scalar.fits import pi
from ....scalar.forward import derivatives
from ....scalar.reverse import partial
from ....scalar.value import Primitive, Value, flip_sign, fma, lazily, repeat, select, square_root
from ....scalar.whole_numbers import nearest_integer, odd_bit, times_power_of_two
from ...sin_cos import cos, sin
from ..jy import j0, j1, y0, y1
from ..real_ik.parts import DOUBLE, log_of_half
from . import whole_order
from .angles import half_turns
from .debye import HIGHEST_ORDER
from .neighbours import Neighbours, Order, derivative_of_j, derivative_of_y, orders_above
from .real_order import MILLER_UP_TO, Method, by_method, intervals, representative

_INFINITE = 3000.0  # an exponent that makes any mantissa overflow
_LIFT = 200  # times this power of two, J's mantissa stays normal when a derivative multiplies it by a tiny order
_LOG_OF_INFINITY = 1e30  # more than cot(pi v) can be


class Formula(NamedTuple):
    parts: list[Value]
    """One result, or the real and the imaginary part of one."""
    intervals: list[Value]


class _Term(NamedTuple):
    """mantissa * 2^exponent."""

    mantissa: Value
    exponent: Value

    def times(self, factor: Value) -> "_Term":
        return _Term(self.mantissa * factor, self.exponent)

    def plus(self, other: "_Term") -> "_Term":
        """A term that is zero does not count, however large its exponent."""
        leads = other.mantissa.equals(0.0) | ((self.exponent > other.exponent) & ~self.mantissa.equals(0.0))
        large, small = (
            _Term(select(leads, a.mantissa, b.mantissa), select(leads, a.exponent, b.exponent))
            for a, b in ((self, other), (other, self))
        )
        return _Term(
            large.mantissa + times_power_of_two(small.mantissa, small.exponent - large.exponent), large.exponent
        )


def _total(terms: Sequence[_Term]) -> Value:
    return times_power_of_two(*functools.reduce(_Term.plus, terms))


def _is_whole(v: Value) -> Value:
    return nearest_integer(v).equals(v)


def _j_term(times: int, method: Method, v: Order, x: Value, is_whole: Value) -> _Term:
    """At x = 0 a method gives the value at a tiny x, which is the limit only if J is a power series."""
    above = orders_above(times)
    argument, j, _ = method(Order(v.fixed + above, v.varied + above) if above else v)
    j = j._replace(exponent=fma(argument.exponent, -above, j.exponent)) if above else j
    j = Neighbours(j.this * 2.0**_LIFT, j.next * 2.0**_LIFT, j.exponent - _LIFT) if times else j
    mantissa, exponent = derivative_of_j(times, v.varied, argument, j, False, select(is_whole, v.fixed, math.inf))
    limit = select(v.fixed > times, -_INFINITE, x.like(_INFINITE))
    return _Term(mantissa, select(x.equals(0.0) & ~is_whole, limit, exponent))


def _y_term(times: int, method: Method, v: Order, is_pole: Value) -> _Term:
    argument, _, y = method(v)
    mantissa, exponent = derivative_of_y(times, v.varied, argument, y, False)
    return _Term(mantissa, select(is_pole, 2 * _INFINITE + times, exponent))


def _with_orders_0_and_1(
    v: Value, x: Value, general: Callable[[Value], list[Value]], *own: Sequence[Value] | None
) -> Formula:
    """`general(lanes)`, except where orders 0 and 1 have formulas of their `own`. Also gives the limit at infinity."""
    valid = (abs(v) <= HIGHEST_ORDER) & (abs(x) >= 0.0)
    is_plain = (x >= 0.0) & (x <= MILLER_UP_TO)
    special = [(v.equals(order) & is_plain, parts) for order, parts in enumerate(own) if parts]
    found = general(functools.reduce(lambda lanes, each: lanes & ~each[0], special, valid))
    found = [select(valid, select(abs(x) < math.inf, each, 0.0), math.nan) for each in found]
    for condition, parts in special:
        found = [lazily(condition, a, b) for a, b in zip(parts, found, strict=True)]
    return Formula(found, [*(condition for condition, _ in special), *intervals(abs(v), abs(x))])


def _own(times: int, x: Value, *functions: Primitive) -> list[Value] | None:
    """Higher derivatives are left to the general methods."""
    return [partial(function, (times,), x) for function in functions] if times < 2 else None


def _lost_power(method: Method, v: Order, x: Value) -> Value:
    """Where Y overflows, a method may raise x. That drops (raised / x)^v, whose derivatives by v can decide a sign.

    This is that factor over its value at the fixed order, up to the second derivative.
    """
    mantissa, _, scale = method(Order(v.fixed, v.fixed)).argument
    log = select(x < 1.0, log_of_half(mantissa * scale, DOUBLE) - log_of_half(x, DOUBLE), 0.0)
    change = (v.varied - v.fixed) * select(x.equals(0.0) & (v.fixed > 0.25), _LOG_OF_INFINITY, log)
    return fma(fma(change, 0.5, 1.0), change, 1.0)


def _combination(
    by_v: int, by_x: int, v: Value, x: Value, weights: Callable[[Complex], tuple[Value, Value]], lanes: Value
) -> Value:
    """A derivative of a J + b Y of order |v| at |x|. `weights` gives a and b from e^(i pi |v|), or 1 if v >= 0."""
    size, x = abs(v), abs(x)
    is_whole = _is_whole(size) if not by_v else size < 0.0  # a derivative by the order is no power series
    is_pole = x.equals(0.0) & (size > 0.0) if by_v == 1 else x.equals(0.0)  # Y' by the order is -pi J / 2 at order 0

    def results(method: Method) -> list[Value]:
        def terms(varied: Value) -> list[Value]:
            order = Order(size, varied)
            a, b = weights(half_turns(Order(*(select(v < 0.0, each, 0.0) for each in order))))
            y = _y_term(by_x, method, order, is_pole)
            y = y.times(_lost_power(method, order, x)) if by_v else y
            return [*_j_term(by_x, method, order, x, is_whole).times(a), *y.times(b)]

        found = derivatives(terms, size, by_v)
        return [_total([_Term(found[-1][i], found[0][i + 1]) for i in (0, 2)])]

    (result,) = by_method(size, x, lanes, results)
    return select(v < 0.0, -result, result) if by_v % 2 else result


def _general_j(by_v: int, by_x: int, v: Value, x: Value, lanes: Value) -> Value:
    """At a negative x, J is real for whole orders only, and has their parity."""
    result = _combination(by_v, by_x, v, x, lambda turn: (turn.real, -turn.imag), lanes)
    return result if by_v else select(_is_whole(v), flip_sign(result, x.bits & odd_bit(v + by_x)), result)


def _where_real(by_v: int, v: Value, x: Value, j: Value) -> Value:
    return select(x < 0.0 if by_v else (x < 0.0) & ~_is_whole(v), math.nan, j)


def jv(by_v: int, by_x: int, v: Value, x: Value) -> Formula:
    own = [] if by_v else [_own(by_x, x, j0), _own(by_x, x, j1)]
    (result,), conditions = _with_orders_0_and_1(v, x, lambda lanes: [_general_j(by_v, by_x, v, x, lanes)], *own)
    return Formula([_where_real(by_v, v, x, result)], conditions)


def jn(times: int, v: Value, x: Value) -> Formula:
    """The same function. Whole orders up to 10^4 have quicker methods, which keep a tighter bound."""
    whole, is_whole, conditions = whole_order.jn(times, v, x)
    (general,), _ = _with_orders_0_and_1(v, x, lambda lanes: [_general_j(0, times, v, x, lanes & ~is_whole)])
    result = lazily(is_whole, whole, lazily(~is_whole, _where_real(0, v, x, general), x))
    return Formula([result], [*(_is_whole(abs(v)) & condition for condition in conditions), is_whole])


def yv(by_v: int, by_x: int, v: Value, x: Value) -> Formula:
    def general(lanes: Value) -> list[Value]:
        return [_combination(by_v, by_x, v, x, lambda turn: (turn.imag, turn.real), lanes)]

    own = [] if by_v else [_own(by_x, x, y0), _own(by_x, x, y1)]
    (result,), conditions = _with_orders_0_and_1(v, x, general, *own)
    if (by_v, by_x) == (1, 1):  # the general methods' terms cancel toward x = 0
        result = lazily(v.equals(0.0), j1(x) * (pi() / 2), result)
    return Formula([select(x < 0.0, math.nan, result)], conditions)


def _hankel_weights(sign: int, v: Value, x: Value) -> tuple[Complex, Complex]:
    """a and b, where J + sign i Y of order v at x + 0i is a J + b Y of order |v| at |x|."""
    is_left = x < 0.0
    turns = abs(v) * (select(v < 0.0, sign, v.like(0.0)) - select(is_left, 1.0, v.like(0.0)))
    turn = half_turns(Order(turns, turns))
    if sign > 0:
        return turn * select(is_left, -1.0, v.like(1.0)), turn.times_i()
    # There J(-x) = e^(i pi v) J(x) adds twice over.
    extra = Complex(select(v < 0.0, 1.0, turn.real), select(v < 0.0, 0.0, -turn.imag))
    return turn + extra * select(is_left, 2.0, v.like(0.0)), -turn.times_i()


def _hankel_terms(j: _Term, y: _Term, a: Complex, b: Complex) -> tuple[list[_Term], list[_Term]]:
    """Those of the real part, and those of the imaginary part."""
    return [j.times(a.real), y.times(b.real)], [j.times(a.imag), y.times(b.imag)]


def hankel(sign: int, times: int, v: Value, x: Value) -> Formula:
    """J + sign i Y."""
    size, order = abs(x), Order(abs(v), abs(v))
    a, b = (each * select(x < 0.0, (-1.0) ** times, x.like(1.0)) for each in _hankel_weights(sign, v, x))

    def results(method: Method) -> list[Value]:
        j, y = _j_term(times, method, order, size, _is_whole(v)), _y_term(times, method, order, size.equals(0.0))
        return [_total(terms) for terms in _hankel_terms(j, y, a, b)]

    own = [_own(times, size, j0, y0), _own(times, size, j1, y1)]
    own = [parts and [parts[0], parts[1] * sign] for parts in own]
    return _with_orders_0_and_1(v, x, lambda lanes: by_method(abs(v), size, lanes, results), *own)


def _scaled_by_leibniz(
    sign: int, times: int, v: Value, x: Value, weights: tuple[Complex, Complex], lanes: Value
) -> list[Value]:
    size, order = abs(x), Order(abs(v), abs(v))
    angle = select(size > 0.0, representative(abs(v), size), size)
    scale = Complex(cos(angle), flip_sign(sin(angle), x.bits) * -sign)

    def j_term(k: int, method: Method) -> _Term:
        if not orders_above(k):
            return _j_term(k, method, order, size, _is_whole(v))
        # Where Bessel's equation cancels for J, Y is far larger. So one solution serves for every k.
        argument, j, _ = method(order)
        as_y = Neighbours(j.this, j.next * argument.scale * argument.scale, j.exponent)
        return _Term(*derivative_of_y(k, order.fixed, argument, as_y, False))

    def results(method: Method) -> list[Value]:
        real: list[_Term] = []
        imag: list[_Term] = []
        factor = scale
        for k in reversed(range(times + 1)):
            multiple = select(x < 0.0, (-1.0) ** k, x.like(1.0)) * math.comb(times, k)
            a, b = (each * (factor * multiple) for each in weights)
            more = _hankel_terms(j_term(k, method), _y_term(k, method, order, size.equals(0.0)), a, b)
            real, imag, factor = real + more[0], imag + more[1], factor.times_i() * -sign
        return [_total(real), _total(imag)]

    return by_method(abs(v), size, lanes, results)


def _scaled_far_out(sign: int, times: int, v: Value, x: Value, lanes: Value) -> list[Value]:
    """Hankel's expansion (DLMF 10.17), differentiated term by term."""
    inverse = 1.0 / x

    def step(k: Value, *parts: Value) -> list[Value]:
        """k is the term's index less 1/2."""
        term = Complex(*parts[:2]).times_i() * (
            (v - k) * (v + k) * (k + times) * inverse * sign / (k * fma(k, 2.0, 1.0))
        )
        return [k + 1.0, term.real, term.imag, parts[2] + term.real, parts[3] + term.imag]

    zero, one = x.like(0.0), x.like(1.0)
    *_, real, imag = repeat(
        "hankel", 64, [x.like(0.5), one, zero, one, zero], lambda _, a, b, *__: lanes & (abs(a + b) > 2.0**-53), step
    )
    turns = fma(v, -0.5 * sign, select(x < 0.0, -0.25 * sign - 0.5, x.like(-0.25 * sign)))
    result = Complex(real, imag) * half_turns(Order(turns, turns)) * (math.sqrt(2 / pi()) / square_root(abs(x)))
    for k in range(times):
        result = result * (inverse * -(k + 0.5))
    return [result.real, result.imag]


def scaled_hankel(sign: int, times: int, v: Value, x: Value) -> Formula:
    """(J + sign i Y) e^(-sign i x). Far out it hardly varies, so Leibniz's rule would cancel."""
    weights = _hankel_weights(sign, v, x)
    if not times:
        return _with_orders_0_and_1(v, x, lambda lanes: _scaled_by_leibniz(sign, 0, v, x, weights, lanes))
    is_covered = is_far = (abs(x) > 24.0 + 2 * times) & (abs(x) * 16.0 > v * v)
    if sign < 0:  # at x < 0 the expansion leaves out a wave: 2 cos(pi v) times the function at |x|
        is_covered, twice_cosine = is_far & (x > 0.0), half_turns(Order(v, v)).real * 2.0
        a, b = (
            Complex(
                select(is_far, wave.real * twice_cosine, own.real), select(is_far, wave.imag * twice_cosine, own.imag)
            )
            for wave, own in zip(_hankel_weights(sign, v, abs(x)), weights, strict=True)
        )
        weights = a, b

    def general(lanes: Value) -> list[Value]:
        far = _scaled_far_out(sign, times, v, x, is_far)
        rest = _scaled_by_leibniz(sign, times, v, x, weights, lanes & ~is_covered)
        zero = x.like(0.0)
        return [lazily(is_far, a, zero) + lazily(~is_covered, b, zero) for a, b in zip(far, rest, strict=True)]

    parts, conditions = _with_orders_0_and_1(v, x, general)
    return Formula(parts, [is_covered, *conditions])
