"""J and Y of a large order: Debye's expansions (DLMF 10.19), and a recurrence across the turning point x = order.

With w = sqrt|order^2 - x^2|, one run of operations serves both sides of that point:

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

LOWEST_ORDER = 128  # above it, an x near the turning point is large enough for the expansion of order 0
FAR = 2.0**200  # from here on, order / x no longer counts
_NEAR = 2.0**-10  # below it, every result underflows or overflows
_TERMS = 9  # good to 1e-14 outside the zone
_ZONE = (48.0, 3.1)  # it reaches a + b sqrt(x) to each side, where the phase or the exponent is 50 or more
_MOST_TURNS = 400  # of two steps each: enough to cross the zone at order 10^4


class Neighbours(NamedTuple):
    """A function at one order and at the next, both divided by 2^exponent."""

    this: Value
    next: Value
    exponent: Value


def edges_of_large_order(order: float) -> list[float]:
    """The x at which `large_order` changes method: the ends of the zone and of the sectors of `_angle`."""
    a, b = _ZONE
    zone = [(math.sqrt(b * b / 4 + order + side * a) + side * b / 2) ** 2 for side in (-1, 1)]
    return [_NEAR, *zone, order / math.cos(math.pi / 8), order / math.sin(math.pi / 8), MODERATE["float64"], FAR]


def within_range(x: Value) -> Value:
    """An x that gives the same ratios between orders, and whose square is finite."""
    return select(x < _NEAR, _NEAR, at_most(x, FAR))


def _series(t: Value, terms: int, coefficient: Callable[[int], Fraction]) -> Value:
    return Polynomial(t, [float(coefficient(k)) for k in range(terms)]).value


def _sums(polynomial: Callable[[int], tuple[Fraction, ...]], t_square: Value, inverse: Value) -> list[Value]:
    """The even terms of an expansion, and the odd ones times w. `inverse` is 1 / (order^2 - x^2)."""
    terms = [Polynomial(t_square, [float(c) for c in polynomial(k)]).evaluate(1) for k in range(_TERMS)]
    while len(terms) > 2:
        last = terms.pop()
        terms[-2] = fma(last, inverse, terms[-2])
    return terms


def _root(order: Value, x: Value, waves: Value) -> tuple[Value, Value, Value]:
    """order^2 - x^2, and w in two floats."""
    square, square_low = two_product(x, x)
    difference, rest = two_sum(order * order, -square)
    w = square_root(abs(difference))
    # At a huge x the first two errors cancel exactly, and leave order^2 whole.
    excess = (fma(select(waves, w, -w), w, difference) - square_low) + rest
    return difference, w, excess / (select(waves, -w, w) * 2.0)


def _angle(order: Value, x: Value, w: Value, w_low: Value, waves: Value) -> tuple[Value, Value, Value]:
    """atan(w / order) in units of pi, or atanh(w / order) in units of log 2, and what remains, in two floats.

    What remains is atan(z) for |z| <= tan(pi / 8), or 2 atanh(z) for a yet smaller z.
    """
    top, top_low = two_sum(w, select(waves, 0.0, order))
    top_low = top_low + w_low
    doublings, _, shift = binade(top / x)
    bottom = select(waves, order, (x.bits + shift).view(x.dtype))
    # Turn (bottom, top) back by 0, 1 or 2 eighths of a turn. For the logarithm, the same sums as for 1 serve.
    cosine = select(waves & (order < w * (math.sqrt(2) - 1)), 0.0, x.like(1.0))
    sine = select(waves & (w < order * (math.sqrt(2) - 1)), 0.0, x.like(1.0))
    p, p_low = two_sum(cosine * top, -sine * bottom)
    q, q_low = two_sum(sine * top, cosine * bottom)
    z = p / q
    square = z * select(waves, -z, z)
    residue = fma(-z, fma(sine, top_low, q_low), fma(-z, q, p) + fma(cosine, top_low, p_low))
    tail = fma(z * square, _series(square, 20, lambda k: Fraction(1, 2 * k + 3)), residue / fma(-q, square, q))
    twice = select(waves, 1.0, x.like(2.0))
    return select(waves, (sine - cosine + 1.0) * 0.25, doublings), z * twice, tail * twice


def _reduced(kind: str, order: Value, x: Value, true_w: Value, w_low: Value, waves: Value) -> tuple[Value, Value]:
    """The wave's phase as k pi + r, or J's exponent as k log 2 + r. Gives k and r."""
    w = at_most(true_w, FAR)
    units, z, tail = _angle(order, x, w, w_low, waves)
    huge = reduce_huge(true_w, Fraction(0))
    lead = rarely(x > MODERATE["float64"], huge.high + select((huge.parity >> 63).equals(0), 0.0, x.like(pi())), w)
    product, product_low = two_product(order, z)
    high, low = two_sum(lead, -product)
    low = fma(-order, tail, (low + w_low) - product_low)
    offset = fma(order, units, select(waves, 0.25 if kind == "j" else 0.75, x.like(0.0)))
    unit, unit_low = (select(waves, a, x.like(b)) for a, b in zip(*map(x.format.split, (pi(), ln2())), strict=True))
    k = nearest_integer(fma(high + low, select(waves, 1 / pi(), x.like(1 / ln2())), -offset))
    return k, fma(k + offset, -unit, high) + fma(k + offset, -unit_low, low)


def _expansion(kind: str, order: Value, true_x: Value) -> tuple[Value, Value, Value]:
    """The function and its derivative, both divided by a power of two, and its exponent."""
    x = within_range(true_x)
    waves = x > order
    difference, w, w_low = _root(order, x, waves)
    true_w = select(true_x > FAR, true_x, w)
    k, r = _reduced(kind, order, x, true_w, w_low, waves)

    square = r * select(waves, -r, r)  # which makes the sine and the cosine circular or hyperbolic
    cosine = _series(square, 11, lambda i: Fraction(1, math.factorial(2 * i)))
    sine = r * _series(square, 10, lambda i: Fraction(1, math.factorial(2 * i + 1)))
    growth = (cosine + sine) * 0.5 if kind == "j" else cosine - sine
    even = select(waves, flip_sign(cosine, odd_bit(k)), growth if kind == "j" else -growth)
    inverse = 1.0 / difference
    odd, over_w = select(waves, flip_sign(sine, odd_bit(k)), growth), abs(inverse) * w

    (u_even, u_odd), (v_even, v_odd) = (_sums(each, order * order * inverse, inverse) for each in (debye_u, debye_v))
    amplitude = math.sqrt(2 / pi()) / square_root(true_w)
    value = fma(odd * over_w, u_odd, even * u_even) * amplitude
    slope = fma(even * over_w, v_odd, select(waves, -odd, odd) * v_even) * (amplitude * (w / x))
    return value, slope, select(waves, 0.0, k if kind == "j" else -k)


def large_order(kind: str, order: Value, true_x: Value, wanted: Value) -> Neighbours:
    """J or Y of an order above LOWEST_ORDER, in the lanes where it is `wanted`."""
    x = within_range(true_x)
    reach = fma(square_root(x), _ZONE[1], _ZONE[0])
    direction = -1.0 if kind == "j" else 1.0  # in which the function grows, so that the recurrence is stable
    distance = (x + reach) - order if kind == "j" else order - select(x < reach, 0.0, x - reach)
    steps = select(wanted & (abs(order - x) < reach), nearest_integer(distance * 0.5) * 2.0, 0.0)
    start, rate = fma(steps, -direction, order), 2.0 / x
    value, slope, exponent = _expansion(kind, start, true_x)

    # Near the turning point neighbours hardly differ. Carrying their difference keeps its digits (Reinsch).
    def step(value: Value, change: Value, at: Value) -> tuple[Value, Value, Value]:
        change = fma((at - x) * rate, value, change)
        return value + change, change, at + direction

    change = fma((x - start) * rate * 0.5, value, slope * -direction)
    value, change, _ = repeat(
        "zone",
        _MOST_TURNS,
        [value, change, start],
        lambda value, change, at: order < at if kind == "j" else at < order,
        lambda *state: step(*step(*state)),
    )
    return Neighbours(value, value - change if kind == "j" else step(value, change, order)[0], exponent)
