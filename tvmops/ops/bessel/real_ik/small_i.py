"""I where hypot(v, x) is small: by its power series, and the ratio by its continued fraction.

All take x >= 0. The logarithm and the ratio take a negative integer order only in a derivative by v.
"""

import functools
import math

from ....scalar.double_word import DoubleWord
from ....scalar.elementary import ln2
from ....scalar.formats import Grade
from ....scalar.forward import derivatives
from ....scalar.value import Value, at_least, fma, lazily, repeat, select
from ....scalar.whole_numbers import nearest_integer, round_nonnegative
from .i_series import PER_TURN, differentiated_series, power_series, precise_series, ratio_series, series_value
from .parts import (
    DOUBLE,
    RADIUS,
    Quantity,
    log_of_half,
    normal_log,
    power_slope,
    precise_log,
    times_exp,
    times_exponential,
)

_TINY_ORDER, _BOOST_BITS = 2.0**-900, 128


def _fraction(v: Value, x: Value, turns: Value, by_x: int, grade: Grade) -> Value:
    """I_(v+1) / I_v or one of two derivatives by x. y_k = I_(v+k) / x^k recurs downward with positive terms only."""
    square = x * x

    def step(k: Value, y: Value, above: Value) -> tuple[Value, Value, Value]:
        for i in range(PER_TURN):
            y, above = fma(v + (k - i), y + y, square * above), y
        return k - PER_TURN, y, above

    start = [fma(turns, PER_TURN, 1.0), x.like(1.0), x.like(0.0)]
    _, y1, y2 = repeat("fraction", round(0.3 * RADIUS[grade] + 4), start, lambda k, *_: k > 1.0, step)
    over_x = y1 / fma(v + 1.0, y1 + y1, square * y2)
    ratio, odd = x * over_x, fma(v, 2.0, 1.0)
    slope = fma(-odd, over_x, fma(-ratio, ratio, 1.0))
    return [ratio, slope, ratio * fma(odd, over_x - y2 / y1, slope * -2.0)][by_x]


def _ratio_by_series(v: Value, x: Value, by_v: int, by_x: int, lanes: Value) -> Value:
    """For v <= -1, where the continued fraction is unstable."""
    whole = nearest_integer(v)
    if by_v + by_x == 0:
        this, following = (precise_series(v + k, whole + k, x, lanes, DOUBLE) for k in (0.0, 1.0))
        return x * (following / this * 0.5)

    def function(v: Value, x: Value) -> list[Value]:
        following, this = ratio_series(v, whole, x, lanes)
        over_x, ratio = following / this, x * following / this
        return [fma(-fma(v, 2.0, 1.0), over_x, fma(-ratio, ratio, 1.0)) if by_x else ratio]

    if by_v:
        return derivatives(lambda v: function(v, x), v, by_v)[-1][0]
    return derivatives(lambda x: function(v, x), x, by_x - 1)[-1][0]


def small_ratio(v: Value, x: Value, by_v: int, by_x: int, grade: Grade) -> Value:
    # Enough turns to forget the start: a float64 needs 30 steps at x = 20, and 8 at x = 1.
    turns = round_nonnegative(fma(x, 0.3, select(v < 0.0, 3.5, x.like(2.5))))
    if by_x > 2:
        result = derivatives(lambda x: [_fraction(v, x, turns, 2, grade)], x, by_x - 2)[-1][0]
    else:
        result = derivatives(lambda v: [_fraction(v, x, turns, by_x, grade)], v, by_v)[-1][0]
    return lazily(v <= -1.0, _ratio_by_series(v, x, by_v, by_x, v <= -1.0), result)


def small_log_i(quantity: Quantity, v: Value, x: Value, grade: Grade) -> Value:
    by_v, by_x, whole = quantity.by_v, quantity.by_x, nearest_integer(v)

    def function(v: Value) -> list[Value]:
        return [fma(v, log_of_half(x, grade), normal_log(grade)(*power_series(v, whole, x, grade, False)))]

    if by_x:
        of_power = power_slope(v, x, by_v, by_x - 1)
        result = (of_power if by_v else select(v.equals(0.0), 0.0, of_power)) + small_ratio(v, x, by_v, by_x - 1, grade)
    else:
        result = derivatives(function, v, by_v)[-1][0]
    if by_v + by_x:
        return lazily(v < -1.0, select(power_series(v, whole, x, DOUBLE, False)[0] < 0.0, math.nan, result), result)
    # Near a negative integer the series is small, and its logarithm cancels that of the power.
    series = series_value(v, whole, x, DOUBLE)
    of_negative = select(series > 0.0, (precise_log(x, 1) * v + precise_log(series)).rounded, -math.inf)
    return lazily(v < 0.0, select(series < 0.0, math.nan, of_negative), result)


def _high_derivative(
    quantity: Quantity, v: Value, whole: Value, x: Value, boost: Value, grade: Grade
) -> tuple[Value, Value]:
    """A third or higher derivative by x, as a multiple of the lowest power of x / 2 that is present, and that power."""
    counts = range(quantity.by_x + 1) if quantity.form == "scaled" else [quantity.by_x]
    found = [differentiated_series(v, whole, x, times, boost, grade) for times in counts]
    most = functools.reduce(at_least, [drop for _, drop in found])
    terms = [
        math.prod((select(most - drop > i, x * 0.5, 1.0) for i in range(len(found) - 1)), start=each)
        for each, drop in found
    ]
    return times_exponential(terms, x.like(-1.0)), v - most


def _from_lowest_power(coefficients: list[Value], v: Value, x: Value) -> tuple[Value, Value]:
    """Their sum as a multiple of the lowest power that is present, and that power, which may overflow by itself."""
    amplitude, total, power = coefficients[0], coefficients[0], v
    for drop, coefficient in enumerate(coefficients[1:], 1):
        total, absent = fma(total, x * 0.5, coefficient), coefficient.equals(0.0)
        amplitude, power = select(absent, amplitude, total), select(absent, power, v - drop)
    return amplitude, power


def _coefficients(quantity: Quantity, v: Value, whole: Value, x: Value, boost: Value, grade: Grade) -> list[Value]:
    """Of (x / 2)^v, (x / 2)^(v - 1) and so on, in the value or one of the first two derivatives by x."""
    if not quantity.by_x:
        return power_series(v, whole, x, grade, False) if quantity.by_v else [series_value(v, whole, x, grade)]
    a, b = (each * boost for each in power_series(v, whole, x, grade, True))
    lowest = v * (v - 1.0) * a * 0.25
    return {
        ("plain", 1): [x * b, v * a * 0.5],
        ("scaled", 1): [fma(x, b, -a), v * a * 0.5],
        ("plain", 2): [a - b, x.like(0.0), lowest],
        ("scaled", 2): [fma(fma(-x, b, a), 2.0, -b), -v * a, lowest],
    }[quantity.form, quantity.by_x]


def _low_derivative(
    quantity: Quantity, v: Value, whole: Value, x: Value, boost: Value, grade: Grade
) -> tuple[Value, Value]:
    """As `_high_derivative`, for the others. By v, it is Leibniz's rule with the logarithms that (x / 2)^v brings."""
    found, *higher = derivatives(lambda v: _coefficients(quantity, v, whole, x, boost, grade), v, quantity.by_v)
    log = log_of_half(x, grade)
    for i, row in enumerate(higher, 1):
        found = [fma(total, log, term * math.comb(quantity.by_v, i)) for total, term in zip(found, row, strict=True)]
    return _from_lowest_power(found, v, x)


def _times_power(
    quantity: Quantity, amplitude: Value, power: Value, x: Value, is_boosted: Value, grade: Grade
) -> Value:
    """amplitude * (x / 2)^power, times e^-x if it is scaled."""
    scaled, log = quantity.form == "scaled", log_of_half(x, grade)
    at_zero = select(power > 0.0, -math.inf, select(power < 0.0, math.inf, x.like(math.inf if quantity.by_v else 0.0)))
    if quantity.is_precise(grade):
        precise = precise_log(x, 1) * power + -x if scaled else precise_log(x, 1) * power
        return times_exp(amplitude, DoubleWord.select(x.equals(0.0), DoubleWord(at_zero, x), precise), grade)
    exponent = select(x.equals(0.0), at_zero, fma(power, log, -x) if scaled else power * log)
    if quantity.by_x:
        exponent = select(is_boosted, exponent - _BOOST_BITS * ln2(), exponent)
    return times_exp(amplitude, exponent, grade)


def small_i(quantity: Quantity, v: Value, x: Value, grade: Grade) -> Value:
    """Plain or scaled."""
    whole = round_nonnegative(abs(v))
    if not quantity.by_v:
        v = select(whole.equals(-v), whole, v)  # the series of a negative integer begins with zeros
    # A derivative by x has the order as a factor. A tiny one is boosted, so that the product is not subnormal.
    is_tiny = (abs(v) < _TINY_ORDER) & ~v.equals(0.0)
    boost = select(is_tiny, 2.0**_BOOST_BITS, x.like(1.0))
    method = _high_derivative if quantity.by_x > 2 else _low_derivative
    amplitude, power = method(quantity, v, select(v < 0.0, -whole, whole), x, boost, grade)
    return _times_power(quantity, amplitude, power, x, is_tiny, grade)
