"""J, Y and the spherical j and y of a whole order, each differentiated so many `times` by x, in float64.

order up to 128   the recurrence, upward from orders 0 and 1; for J at x < n downward, then normalised (Miller)
above             `debye.py`
"""

import math
from typing import NamedTuple

from ....scalar.fits import pi
from ....scalar.intervals import between
from ....scalar.value import Value, at_least, flip_sign, fma, lazily, repeat, select, square_root
from ....scalar.whole_numbers import nearest_integer, odd_bit, times_power_of_two
from ...sin_cos import cos, sin
from ..jy import j0, j1, y0, y1
from .debye import HIGHEST_ORDER, HIGHEST_WHOLE_ORDER, LOWEST_ORDER, large_j, large_y, within_range
from .neighbours import FAR, SMALLEST_SCALE, Argument, Neighbours, derivative_of_j, derivative_of_y, orders_above

_MOST_TURNS = LOWEST_ORDER  # of two steps each, which leaves room for the orders that high derivatives add
_PLAIN = (2.0**-26, 2.0**27)  # between these x, the first two orders need no rare path
_MIDDLE = (1.7, 5.0)  # and on either side of these, J and Y take only one of their own intervals
_FEW_TURNS = 24  # lower orders are an interval of their own, so that they do not wait for higher ones
_MILLER_START = 2.0**-300  # low, since the recurrence may grow by 2^970


class Formula(NamedTuple):
    result: Value
    valid: Value
    intervals: list[Value]
    """The recurrences of a small order, with x far out or near the origin. All else is the last interval."""


def _recur(argument: Argument, behind: Value, here: Value, order: Value, steps: Value) -> tuple[Value, Value]:
    """The pair so many orders on, from `here` at `order`. A negated order stands for going down."""
    rate, last = flip_sign(2.0 / argument.mantissa, order.bits), order + steps

    def turn(behind: Value, here: Value, at: Value) -> tuple[Value, Value, Value]:
        ahead = argument.step(behind, here, at * rate)
        return ahead, argument.step(here, ahead, fma(at, rate, rate)), at + 2.0

    behind, here, at = repeat("orders", _MOST_TURNS, [behind, here, order], lambda *s: s[2] < last - 1.0, turn)
    return select(at < last, here, behind), select(at < last, argument.step(behind, here, at * rate), here)


def _small(n: Value) -> Value:
    """A larger order becomes 0, which ends the recurrence at once."""
    return select(n <= LOWEST_ORDER, n, 0.0)


def _goes_down(times: int, n: Value, x: Value) -> Value:
    """Whether J would lose its digits in the upward recurrence."""
    count = _small(n) + orders_above(times)
    return x < (count + 1.0 if times else count)


def _small_j(times: int, n: Value, x: Value, zeroth: Value, first: Value, shift: float) -> Neighbours:
    """From the first two orders. The order of J is n + shift."""
    argument, count, down = Argument.of(x), _small(n) + orders_above(times), _goes_down(times, n, x)
    margin = select(down, nearest_integer(fma(x, 1 / 6, 7.5)) * 2.0, 0.0)  # enough steps to forget the start
    above, this = _recur(argument, x.like(0.0), x.like(_MILLER_START), -(count + shift + margin), margin)
    start = select(down, -(count + shift), 1 + shift)
    behind, here = _recur(argument, select(down, above, zeroth), select(down, this, first), start, count)

    by_first = (x > 1.0) & (abs(first) > abs(zeroth))  # normalise by whichever is further from a zero
    found, known = select(by_first, behind, here), select(by_first, first, zeroth)
    pair = select(down, this / found * known, behind), select(down, above / found * known, here)
    return Neighbours(*pair, argument.exponent * _small(n))


def _as_spherical(large: Neighbours, x: Value) -> Neighbours:
    factor = math.sqrt(pi() / 2) / square_root(select(x > FAR, x, within_range(x)))
    return Neighbours(large.this * factor, large.next * factor, large.exponent)


def highest_order(spherical: bool) -> int:
    return HIGHEST_ORDER if spherical else HIGHEST_WHOLE_ORDER


def _is_valid(n: Value, x: Value, spherical: bool = False) -> Value:
    return (n <= highest_order(spherical)) & nearest_integer(n).equals(n) & (x >= 0.0)


def _either(is_large: Value, x: Value, large: tuple[Value, Value], small: tuple[Value, Value]) -> Value:
    return select(x.equals(math.inf), 0.0, lazily(is_large, times_power_of_two(*large), times_power_of_two(*small)))


def _far_and_near(n: Value, x: Value, middle: tuple[float, float]) -> tuple[Value, Value]:
    return (n <= LOWEST_ORDER) & between(x, middle[1], _PLAIN[1]), (n <= LOWEST_ORDER) & between(
        x, _PLAIN[0], middle[0]
    )


def _first_kind(times: int, n: Value, signed_x: Value, valid: Value, small: Neighbours, spherical: bool) -> Formula:
    x, is_large = abs(signed_x), valid & (n > LOWEST_ORDER)
    large = large_j(n + (orders_above(times) + spherical / 2), x, is_large, highest_order(spherical))
    unscaled = Argument.unscaled(within_range(x))
    of_large = derivative_of_j(times, n, unscaled, _as_spherical(large, x) if spherical else large, spherical)
    result = _either(is_large, x, of_large, derivative_of_j(times, _small(n), Argument.of(x), small, spherical))
    (far, near), down = _far_and_near(n, x, (1.0, 1.0) if spherical else _MIDDLE), _goes_down(times, n, x)
    intervals = [far & ~down & (_small(n) < _FEW_TURNS), far & ~down, near & down, far & down]
    return Formula(flip_sign(result, signed_x.bits & odd_bit(n + times)), valid, intervals)


def _second_kind(times: int, n: Value, x: Value, valid: Value, small: Neighbours, spherical: bool) -> Formula:
    is_large = valid & (n > LOWEST_ORDER)
    large = large_y(n + spherical / 2, x, is_large, highest_order(spherical))
    unscaled = Argument.unscaled(within_range(x))
    of_large = derivative_of_y(times, n, unscaled, _as_spherical(large, x) if spherical else large, spherical)
    result = _either(is_large, x, of_large, derivative_of_y(times, _small(n), Argument.of(x), small, spherical))
    far, near = _far_and_near(n, x, (1.0, 1.0) if spherical else _MIDDLE)
    result = select(x.equals(0.0), math.inf if times % 2 else -math.inf, result)
    return Formula(result, valid, [far & (_small(n) < _FEW_TURNS), far, near])


def _with_sign_of_order(signed_n: Value, formula: Formula) -> Formula:
    return formula._replace(result=flip_sign(formula.result, signed_n.bits & odd_bit(abs(signed_n))))


def jn(times: int, signed_n: Value, signed_x: Value) -> Formula:
    n, x = abs(signed_n), abs(signed_x)
    small = _small_j(times, n, x, j0(at_least(x, SMALLEST_SCALE)), j1(at_least(x, SMALLEST_SCALE)), 0.0)
    return _with_sign_of_order(signed_n, _first_kind(times, n, signed_x, _is_valid(n, x), small, False))


def spherical_jn(times: int, signed_n: Value, signed_x: Value) -> Formula:
    n, x = abs(signed_n), abs(signed_x)
    raised = at_least(x, SMALLEST_SCALE)
    small = _small_j(times, n, x, sin(raised) / raised, (sin(raised) / raised - cos(raised)) / raised, 0.5)
    return _first_kind(times, n, signed_x, _is_valid(n, x, True) & (signed_n >= 0.0), small, True)


def yn(times: int, signed_n: Value, signed_x: Value) -> Formula:
    n, x = abs(signed_n), abs(signed_x)
    mantissa, exponent, scale = argument = Argument.of(x)
    first = y1(select(x < SMALLEST_SCALE, mantissa * scale, x)) * scale
    small = Neighbours(*_recur(argument, y0(x), first, x.like(1.0), _small(n)), -exponent * _small(n))
    return _with_sign_of_order(signed_n, _second_kind(times, n, x, _is_valid(n, x) & (signed_x >= 0.0), small, False))


def spherical_yn(times: int, signed_n: Value, signed_x: Value) -> Formula:
    n, x = abs(signed_n), abs(signed_x)
    mantissa, exponent, scale = argument = Argument.of(x)
    zeroth = -cos(x) / select(x > FAR, x, mantissa)
    first = fma(-scale, sin(x), zeroth) / select(x > FAR, x, mantissa)
    small = Neighbours(*_recur(argument, zeroth, first, x.like(1.5), _small(n)), -exponent * (_small(n) + 1.0))
    result, valid, intervals = _second_kind(times, n, x, _is_valid(n, x, True) & (signed_n >= 0.0), small, True)
    return Formula(select(signed_x < 0.0, flip_sign(result, odd_bit(n + (times + 1))), result), valid, intervals)
