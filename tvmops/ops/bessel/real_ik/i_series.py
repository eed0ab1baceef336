"""The power series of I, where hypot(v, x) is small. `whole` is always the integer nearest v."""

import math

from ....scalar.double_word import DoubleWord
from ....scalar.formats import Grade
from ....scalar.value import Value, fma, lazily, repeat, select
from .parts import DOUBLE, RADIUS, reciprocal_gamma

PER_TURN = 4  # terms between two tests of a loop
_MOST_TERMS = 64


def _rising(mu: Value, whole: Value, grade: Grade) -> Value:
    """(mu + 1) (mu + 2) ... (mu + whole), which is 1 if whole < 1."""

    def step(product: Value, k: Value) -> tuple[Value, Value]:
        a, b, c, d = (select(k > i, mu + (k - i), 1.0) for i in range(PER_TURN))
        return product * ((a * b) * (c * d)), k - PER_TURN

    turns = math.ceil(RADIUS[grade] / PER_TURN)
    return repeat("rising", turns, [mu.like(1.0), whole], lambda _, k: k > 0.0, step)[0]


def _weight(v: Value, whole: Value, below: Value, grade: Grade) -> Value:
    """What turns a sum over the common denominator `below` into the series."""
    mu = v - whole
    return reciprocal_gamma(mu, grade).value / (below * _rising(mu, whole, grade))


def power_series(v: Value, whole: Value, x: Value, grade: Grade, with_next: bool) -> list[Value]:
    """I_v / (x / 2)^v, and perhaps I_(v+1) / (x (x / 2)^v).

    The terms are brought to a common denominator, which takes in the gamma function and so has no poles.
    """
    quarter_square = x * x * 0.25

    def going(k: Value, power: Value, _: Value, total: Value, *next_total: Value) -> Value:
        return (power > abs(total) * grade.tolerance) | (k + whole < 1.0)

    def step(k: Value, power: Value, below: Value, total: Value, *next_total: Value) -> list[Value]:
        for i in range(1, PER_TURN + 1):
            index = k + i
            factor = index * (v + index)
            next_total = tuple(fma(each, factor, power * index) for each in next_total)
            power = power * quarter_square
            total = fma(total, factor, power)
            below = below * select(index > -whole, factor, index)
        return [k + PER_TURN, power, below, total, *next_total]

    zero, one = x.like(0.0), x.like(1.0)
    turns = math.ceil(2.4 * RADIUS[grade] / PER_TURN)
    _, _, below, *totals = repeat("series", turns, [zero, one, one, one] + [zero] * with_next, going, step)
    weight = _weight(v, whole, below, grade)
    return [totals[0] * weight, *(total * weight * 0.5 for total in totals[1:])]


def ratio_series(v: Value, whole: Value, x: Value, lanes: Value) -> tuple[Value, Value]:
    """I_(v+1) / x and I_v, both times one factor. In the given lanes, and for derivatives at a negative order."""
    quarter_square = x * x * 0.25

    def going(k: Value, power: Value, total: Value, _: Value) -> Value:
        return lanes & ((abs(power) > abs(total) * DOUBLE.tolerance) | (k + whole < 3.0))

    def step(k: Value, power: Value, total: Value, next_total: Value) -> list[Value]:
        k = k + 1.0
        # Near an integer, v + k is tiny once. It goes with the smaller terms, or its derivative would cancel.
        moved = k.equals(-whole) & (power * quarter_square < abs(total * (v + k)))
        factor, power = k * select(moved, 1.0, v + k), power / select(moved, v + k, 1.0)
        following = power * quarter_square
        return [k, following, fma(total, factor, following), fma(next_total, factor, power * k)]

    zero, one = x.like(0.0), x.like(1.0)
    *_, total, next_total = repeat("ratio", _MOST_TERMS, [zero, one, one, zero], going, step)
    return next_total * 0.5, total


def precise_series(v: Value, whole: Value, x: Value, lanes: Value, grade: Grade) -> Value:
    """I_v / (x / 2)^v in the given lanes, summed in two floats, since the terms of a negative order cancel."""
    quarter_square = DoubleWord.product(x * 0.5, x * 0.5)

    def going(k: Value, power: Value, _: Value, total: Value, *rest: Value) -> Value:
        return lanes & ((power > abs(total) * grade.tolerance) | (k + whole < 1.0))

    def step(k: Value, *parts: Value) -> list[Value]:
        power, total, below = (DoubleWord(*parts[i : i + 2]) for i in (0, 2, 4))
        k = k + 1.0
        factor, power, is_past = DoubleWord.sum(v, k) * k, power * quarter_square, k > -whole
        total = (total * factor + power).normalised
        below = below * DoubleWord(select(is_past, factor.high, k), select(is_past, factor.low, 0.0))
        return [k, power.high, power.low, total.high, total.low, below.high, below.low]

    zero, one = x.like(0.0), x.like(1.0)
    *_, total, _, below, below_low = repeat("long_series", _MOST_TERMS, [zero, *[one, zero] * 3], going, step)
    return total * _weight(v, whole, below + below_low, grade)


def series_value(v: Value, whole: Value, x: Value, grade: Grade) -> Value:
    """I_v / (x / 2)^v, with a relative error even beside the zero that a negative order may have."""
    cancels = (v < -1.0) & (x < 1.0 - v)
    return lazily(cancels, precise_series(v, whole, x, cancels, grade), power_series(v, whole, x, grade, False)[0])


def differentiated_series(
    v: Value, whole: Value, x: Value, times: int, boost: Value, grade: Grade
) -> tuple[Value, Value]:
    """A derivative of I_v by x, term by term, times `boost`. Gives a multiple of (x / 2)^(v - drop), and the drop."""

    def going(k: Value, term: Value, total: Value, *_: Value) -> Value:
        return (abs(term) > abs(total) * grade.tolerance) | (k < abs(whole) + (times + 2))

    def step(k: Value, _: Value, total: Value, power: Value, below: Value, first: Value) -> list[Value]:
        # The first terms of a whole order vanish. Their powers of x are left out, or the others would underflow.
        absent, factor = total.equals(0.0) & (k <= times), k * (v + k)
        power = select(absent, boost, power * (x * x * 0.25))
        term = math.prod((v + fma(k, 2.0, -i) for i in range(times)), start=power)
        below = below * select(k < 1.0, 1.0, select(k > -whole, factor, k))
        return [k + 1.0, term, fma(total, factor, term), power, below, select(absent, k, first)]

    zero, one = x.like(0.0), x.like(1.0)
    _, _, total, _, below, first = repeat("differentiated", _MOST_TERMS, [zero, one, zero, one, one, zero], going, step)
    return total * _weight(v, whole, below, grade) * 0.5**times, fma(first, -2.0, times)
