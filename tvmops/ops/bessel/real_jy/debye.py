"""J and Y of a large order: Debye's expansions (DLMF 10.19), and a recurrence across the turning point x = order.

With w = sqrt|order^2 - x^2|, the same operations serve both sides of that point:

x > order   a wave, of phase w - order * atan(w / order)
x < order   an exponential, of w - order * atanh(w / order)

Both reach thousands and must be right to 1e-13, so they are carried in two floats. All of this is float64.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from ....scalar.elementary import binade, ln2
from ....scalar.errorless import two_product, two_sum
from ....scalar.fits import pi
from ....scalar.polynomial import Polynomial
from ....scalar.reduction import MODERATE, reduce_huge
from ....scalar.value import Value, at_most, flip_sign, fma, rarely, repeat, select, square_root
from ....scalar.whole_numbers import nearest_integer, odd_bit
from ..debye import debye_u, debye_v
from .angles import cosine_and_sine, taylor_series
from .neighbours import FAR, Neighbours, Order, Start

LOWEST_ORDER = 128  # above it, an x near the turning point is large enough for the expansion of order 0
NEAR = 2.0**-10  # below it, every result underflows or overflows
_TERMS = 9  # good to 1e-14 outside the turning zone
_ZONE = (48.0, 3.1)  # that zone reaches a + b sqrt(x) to each side, where the phase or the exponent is 50 or more
HIGHEST_ORDER, HIGHEST_WHOLE_ORDER = 1_000_000, 10_000  # the latter is that of yn, and of the tighter bound
MOST_STEPS = {HIGHEST_ORDER: 6400, HIGHEST_WHOLE_ORDER: 800}  # enough to cross the zone at these orders


def edges_of_large_order(order: float) -> list[float]:
    """The x at which the method changes: the ends of the turning zone and of the sectors of `_angle`."""
    a, b = _ZONE
    zone = [(math.sqrt(b * b / 4 + order + side * a) + side * b / 2) ** 2 for side in (-1, 1)]
    return [NEAR, *zone, order / math.cos(math.pi / 8), order / math.sin(math.pi / 8), MODERATE["float64"], FAR]


def within_range(x: Value) -> Value:
    """An x that gives the same ratios between orders, and whose square is finite."""
    return select(x < NEAR, NEAR, at_most(x, FAR))


class _Point(NamedTuple):
    """Where the expansions are taken. All but `true_w` belong to `within_range(x)`."""

    order: Value
    x: Value
    waves: Value
    """Whether x > order."""
    difference: Value
    """order^2 - x^2."""
    w: Value
    w_low: Value
    true_w: Value

    @classmethod
    def at(cls, order: Value, true_x: Value) -> "_Point":
        x = within_range(true_x)
        waves, (square, square_low) = x > order, two_product(x, x)
        difference, rest = two_sum(order * order, -square)
        w = square_root(abs(difference))
        # At a huge x the first two errors cancel exactly, and leave order^2 whole.
        excess = (fma(select(waves, w, -w), w, difference) - square_low) + rest
        return cls(
            order, x, waves, difference, w, excess / (select(waves, -w, w) * 2.0), select(true_x > FAR, true_x, w)
        )


def _angle(point: _Point) -> tuple[Value, Value, Value]:
    """atan(w / order) in units of pi, or atanh(w / order) in units of log 2, and what remains, in two floats.

    What remains is atan(z) for |z| <= tan(pi / 8), or 2 atanh(z) for a yet smaller z.
    """
    order, x, waves, w = point.order, point.x, point.waves, at_most(point.true_w, FAR)
    top, top_low = two_sum(w, select(waves, 0.0, order))
    top_low = top_low + point.w_low
    doublings, _, shift = binade(top / x)
    bottom = select(waves, order, (x.bits + shift).view(x.dtype))
    # Rotate (bottom, top) back by 0, 45 or 90 degrees. The logarithm needs the same sums as 45 degrees do.
    cosine = select(waves & (order < w * (math.sqrt(2) - 1)), 0.0, x.like(1.0))
    sine = select(waves & (w < order * (math.sqrt(2) - 1)), 0.0, x.like(1.0))
    p, p_low = two_sum(cosine * top, -sine * bottom)
    q, q_low = two_sum(sine * top, cosine * bottom)
    z = p / q
    square = z * select(waves, -z, z)
    residue = fma(-z, fma(sine, top_low, q_low), fma(-z, q, p) + fma(cosine, top_low, p_low))
    tail = fma(z * square, taylor_series(square, 20, lambda k: Fraction(1, 2 * k + 3)), residue / fma(-q, square, q))
    twice = select(waves, 1.0, x.like(2.0))
    return select(waves, (sine - cosine + 1.0) * 0.25, doublings), z * twice, tail * twice


def _remainder(point: _Point, offset: Value, correction: Value | None = None) -> tuple[Value, Value]:
    """k and r, where w - order * (what `_angle` leaves) + correction = (k + offset) units + r. k + offset is exact."""
    order, x, waves = point.order, point.x, point.waves
    _, z, tail = _angle(point)
    huge = reduce_huge(point.true_w, Fraction(0))
    huge_w = huge.high + select((huge.parity >> 63).equals(0), 0.0, x.like(pi()))
    product, product_low = two_product(order, z)
    high, low = two_sum(rarely(x > MODERATE["float64"], huge_w, at_most(point.true_w, FAR)), -product)
    low = fma(-order, tail, (low + point.w_low) - product_low)
    low = low if correction is None else low + correction
    unit, unit_low = (select(waves, a, x.like(b)) for a, b in zip(*map(x.format.split, (pi(), ln2())), strict=True))
    k = nearest_integer(fma(high + low, select(waves, 1 / pi(), x.like(1 / ln2())), -offset))
    return k, fma(k + offset, -unit, high) + fma(k + offset, -unit_low, low)


def _phase(point: _Point, lag: float) -> tuple[Value, Value]:
    """k and r, where the wave's phase is (k + lag) pi + r, or J's exponent is k log 2 + r. Twice the order is whole."""
    return _remainder(point, fma(point.order, _angle(point)[0], select(point.waves, lag, point.x.like(0.0))))


def _phase_of_real_order(point: _Point, varied: Value) -> tuple[Value, Value]:
    """The same for a lag of 1/4 and any order. r has the first two derivatives by `varied`, which equals the order."""
    order, waves, w = point.order, point.waves, point.w
    signed_inverse = select(waves, 1.0, w.like(-1.0)) / w
    point = point._replace(w_low=fma(two_product(order, order)[1] * -0.5, signed_inverse, point.w_low))
    (units, z, tail), whole = _angle(point), nearest_integer(order)
    whole_angle = units * select(waves, pi(), w.like(ln2()))
    offset = fma(whole, units, select(waves, 0.25, w.like(0.0)))
    k, r = _remainder(point, offset, (whole - order) * whole_angle)
    change = varied - order
    return k, fma(change, fma(change * 0.5, signed_inverse, -(whole_angle + z + tail)), r)


def _sums(polynomial: Callable[[int], tuple[Fraction, ...]], t_square: Value, inverse: Value) -> list[Value]:
    """The even terms of an expansion, and the odd ones times w. `inverse` is 1 / (order^2 - x^2)."""
    terms = [Polynomial(t_square, [float(c) for c in polynomial(k)]).evaluate(1) for k in range(_TERMS)]
    while len(terms) > 2:
        last = terms.pop()
        terms[-2] = fma(last, inverse, terms[-2])
    return terms


def _expansion(point: _Point, even: Value, odd: Value) -> tuple[Value, Value]:
    """A function and its derivative, from the waves or exponentials that multiply its even and its odd terms."""
    inverse, amplitude = 1.0 / point.difference, math.sqrt(2 / pi()) / square_root(point.true_w)
    t_square, over_w = point.order * point.order * inverse, abs(inverse) * point.w
    (u_even, u_odd), (v_even, v_odd) = _sums(debye_u, t_square, inverse), _sums(debye_v, t_square, inverse)
    value = fma(odd * over_w, u_odd, even * u_even) * amplitude
    return value, fma(even * over_w, v_odd, select(point.waves, -odd, odd) * v_even) * (amplitude * (point.w / point.x))


def _reach(x: Value) -> Value:
    """Half the width of the turning zone."""
    return fma(square_root(x), _ZONE[1], _ZONE[0])


def _start(order: Value, x: Value, distance: Value, direction: float, wanted: Value) -> Value:
    """The order itself, or in the turning zone one that lies an even number of steps, about `distance`, behind it."""
    steps = select(wanted & (abs(order - x) < _reach(x)), nearest_integer(distance * 0.5) * 2.0, 0.0)
    return fma(steps, -direction, order)


def _step(x: Value, direction: float, value: Value, change: Value, at: Value) -> tuple[Value, Value, Value]:
    """Near the turning point neighbours hardly differ. Carrying their difference keeps its digits (Reinsch)."""
    change = fma((at - x) * (2.0 / x), value, change)
    return value + change, change, at + direction


def _cross_zone(start: _Point, order: Value, direction: float, highest: int, value: Value, slope: Value) -> list[Value]:
    """The function at `order`, and its change in the last step, from its value and derivative at `start`."""
    x = start.x
    return repeat(
        "zone",
        MOST_STEPS[highest] // 2,
        [value, fma((x - start.order) * (2.0 / x) * 0.5, value, slope * -direction), start.order],
        lambda value, change, at: order < at if direction < 0 else at < order,
        lambda *state: _step(x, direction, *_step(x, direction, *state)),
    )[:2]


def _start_below(order: Value, x: Value, wanted: Value) -> Value:
    return _start(order, x, order - select(x < _reach(x), 0.0, x - _reach(x)), 1.0, wanted)


def large_j(order: Value, true_x: Value, wanted: Value, highest: int) -> Neighbours:
    """From LOWEST_ORDER to `highest`, in the lanes where it is `wanted`. Its recurrence is stable downward."""
    x = within_range(true_x)
    start = _Point.at(_start(order, x, (x + _reach(x)) - order, -1.0, wanted), true_x)
    k, r = _phase(start, 0.25)
    cosine, sine = cosine_and_sine(r, r * select(start.waves, -r, r))
    even, odd = (select(start.waves, flip_sign(each, odd_bit(k)), (cosine + sine) * 0.5) for each in (cosine, sine))
    value, change = _cross_zone(start, order, -1.0, highest, *_expansion(start, even, odd))
    return Neighbours(value, value - change, select(start.waves, 0.0, k))


def large_y(order: Value, true_x: Value, wanted: Value, highest: int) -> Neighbours:
    """As `large_j`. Its recurrence is stable upward."""
    x = within_range(true_x)
    start = _Point.at(_start_below(order, x, wanted), true_x)
    k, r = _phase(start, 0.75)
    cosine, sine = cosine_and_sine(r, r * select(start.waves, -r, r))
    even = select(start.waves, flip_sign(cosine, odd_bit(k)), -(cosine - sine))
    odd = select(start.waves, flip_sign(sine, odd_bit(k)), cosine - sine)
    value, change = _cross_zone(start, order, 1.0, highest, *_expansion(start, even, odd))
    return Neighbours(value, _step(x, 1.0, value, change, order)[0], select(start.waves, 0.0, -k))


def start_by_debye(v: Order, true_x: Value, wanted: Value) -> Start:
    """Of any order above LOWEST_ORDER, or of any at a huge x. J is right only where x is the larger."""
    x = within_range(true_x)
    start = _start_below(v.fixed, x, wanted)
    point = _Point.at(v.varied - (v.fixed - start), true_x)
    k, r = _phase_of_real_order(_Point.at(start, true_x), point.order)
    waves, sign = point.waves, flip_sign(x.like(1.0), odd_bit(k))
    cosine, sine = cosine_and_sine(r, r * select(waves, -r, r))
    j = _expansion(point, cosine * sign, sine * sign)
    y = _expansion(point, select(waves, sine * sign, sine - cosine), select(waves, -cosine * sign, cosine - sine))
    j, y = ((value, fma((point.order - x) / x, value, -slope)) for value, slope in (j, y))
    return Start(point.order, j, y, select(waves, 0.0, -k))
