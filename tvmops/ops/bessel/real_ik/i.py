"""I of any real order, its scaled form, its logarithm and its ratio: their domains, limits and symmetries.

hypot(v, x) < RADIUS     the power series, or for the ratio a continued fraction (`small_i.py`)
beyond                   Debye's expansion (`debye.py`)
"""

import math
import sys

from ....scalar.formats import Grade
from ....scalar.polynomial import horner
from ....scalar.value import Value, at_most, fma, lazily, rarely, select
from ....scalar.whole_numbers import is_odd, round_nonnegative
from ..i import i0e
from ..k import k0e, k1e
from .debye import debye_i, debye_log_i, debye_ratio
from .parts import DOUBLE, RADIUS, Quantity, finite_order, infinite_unless_zero, power_slope, times_exp
from .place import HIGHEST_ORDER, Place, highest_plain_order
from .small_i import small_i, small_log_i, small_ratio

NEAR_ZERO_PER_X, NEAR_ZERO_FROM = 2.5e-5, 6.0  # which orders count as near zero, and from which x


def locate(quantity: Quantity, v: Value, x: Value, grade: Grade) -> tuple[Place, list[Value]]:
    """With the conditions of the intervals."""
    used_order = select(*_larger_order(v, abs(x), grade), v) if quantity.is_order_slope else v
    place = Place.of(quantity, used_order, x, grade)
    return place, place.intervals((v >= 0.0) & (v <= highest_plain_order(quantity, grade)), x)


def _finite(quantity: Quantity, v: Value, x: Value, place: Place, grade: Grade) -> Value:
    # The lanes beyond the radius get arguments that end the loops at once.
    inside = select(place.small, v, 0.0), select(place.small, x, 0.0)
    if quantity.form == "log":
        small, large = small_log_i(quantity, *inside, grade), debye_log_i(quantity, v, x, grade)
    elif quantity.form == "ratio":
        small, large = small_ratio(*inside, quantity.by_v, quantity.by_x, grade), debye_ratio(quantity, v, x, grade)
    else:
        small, large = small_i(quantity, *inside, grade), debye_i(quantity, v, x, place.near, grade)
    return lazily(place.small, small, lazily(~place.small, large, x))


def _larger_order(v: Value, x: Value, grade: Grade) -> tuple[Value, Value]:
    """Whether the slope of I by v must be found from that at a larger order, and that order."""
    larger = at_most(x, RADIUS[grade]) * NEAR_ZERO_PER_X
    counts = (x < 400.0) | v.equals(0.0)  # beyond that K_0 is negligible, and the larger order may overflow
    return (abs(v) < larger) & (x > NEAR_ZERO_FROM) & counts, larger


def _order_slope(quantity: Quantity, v: Value, x: Value, place: Place, grade: Grade) -> Value:
    """Near v = 0 the slope is about -K_0(x) plus a multiple of v, and unless x is small both are lost beside I.

    So the multiple is found at a somewhat larger order. The same serves for the slope's derivative by x.
    """
    near_zero, larger = _larger_order(v, x, grade)
    slope = _finite(quantity, select(near_zero, larger, v), x, place, grade)
    amplitude = k0e(x) / i0e(x) if quantity.form == "log" else k0e(x)
    if quantity.by_x:
        amplitude = {"plain": -k1e(x), "scaled": -(k0e(x) + k1e(x)), "log": -1.0 / (x * i0e(x) * i0e(x))}[quantity.form]
    k = times_exp(amplitude, -x if quantity.form == "plain" else x * -2.0, grade)
    # Each part curves a little between the two orders. Hankel's expansion says closely enough by how much.
    k_curvature = (3.0 if quantity.form == "log" else 1.5) / x - math.pi**2 / 2
    i_curvature = 1 / 6 / x / x if quantity.form == "log" else 0.5 / (x - 5 / 6)
    if quantity.by_x:
        k_curvature += (0.75 if quantity.form == "scaled" else 1.5) / x / x
        i_curvature *= 1.0 - 1.0 / x if quantity.form == "plain" else 5 / 3 if quantity.form == "scaled" else 3.0
    at_larger = fma(k, fma(k_curvature, larger * larger, 1.0), slope)
    rest = select(v.equals(0.0), 0.0, at_larger * (v / larger) * fma(i_curvature, fma(-v, v, larger * larger), 1.0))
    return rarely(near_zero, fma(-k, fma(v * v, k_curvature, 1.0), rest), slope)


def _nonnegative(quantity: Quantity, v: Value, x: Value, place: Place, grade: Grade) -> Value:
    """For x >= 0. Infinity counts as the largest float."""
    method = _order_slope if quantity.is_order_slope else _finite
    return method(quantity, v, at_most(x, sys.float_info.max), place, grade)


def bessel_i(quantity: Quantity, v: Value, x: Value, place: Place, grade: Grade) -> Value:
    """Plain or scaled. At a negative x, it is real for integer orders only, and has their parity."""
    is_defined, order, size = finite_order(v, x)
    result = _nonnegative(quantity, select(v < 0.0, -order, order), size, place, grade)
    if quantity.form == "scaled":
        result = select(size.equals(math.inf), 0.0, result)
    mirrored = select(is_odd(order), -result, result)
    mirrored = select(round_nonnegative(order).equals(order), -mirrored if quantity.by_x % 2 else mirrored, math.nan)
    result = select(x >= 0.0, result, select(x < 0.0, math.nan if quantity.by_v else mirrored, x))
    return select(is_defined, result, math.nan)


def _is_negative_integer(v: Value) -> Value:
    return (v < 0.0) & round_nonnegative(abs(v)).equals(abs(v))


def _order_used(quantity: Quantity, v: Value) -> Value:
    """At a negative integer, I is that of the positive order, though its derivatives by v are not."""
    return v if quantity.by_v else select(_is_negative_integer(v), abs(v), v)


def _with_overflows(result: Value, v: Value, by_v: int, by_x: int) -> Value:
    """For a derivative of log I by v. At a negative integer K_v / I_v leads, and may overflow on the way."""
    infinity = result.like(math.inf if by_x % 2 else -math.inf)
    infinity = select(is_odd(abs(v)), -infinity, infinity) if by_v == 1 else infinity
    return select(_is_negative_integer(v) & ~(abs(result) < math.inf), infinity, result)


def log_i(quantity: Quantity, v: Value, x: Value, place: Place, grade: Grade) -> Value:
    _, _, by_v, by_x = quantity
    order, size = select(v < 0.0, v, abs(v)), abs(x)
    result = _nonnegative(quantity, _order_used(quantity, order), size, place, grade)
    if (by_v, by_x) == (1, 0):  # log x outweighs the digamma function, however near its pole
        result = select(size.equals(0.0), -abs(result), result)
    if by_v < 2 and by_x == 0:
        result = select(size.equals(0.0), infinite_unless_zero(result), result)
    result = select(size.equals(math.inf), {(0, 0): math.inf, (0, 1): 1.0}.get((by_v, by_x), 0.0), result)
    if by_v:
        result = _with_overflows(result, order, by_v, by_x)
    return select((abs(v) <= HIGHEST_ORDER) & (x >= 0.0), result, math.nan)


def _derivative_of_tanh(times: int, x: Value) -> Value:
    """For x > 1."""
    decay = times_exp(x.like(1.0), x * -2.0, DOUBLE)
    # The Eulerian polynomials, from the series of tanh in powers of -decay.
    coefficients = [[1], [1, 1], [1, 4, 1], [1, 11, 11, 1]][times - 1]
    amplitude = horner(-decay, coefficients) * (-2) ** (times + 1)
    return times_exp(amplitude / math.prod([decay + 1.0] * times, start=decay + 1.0), x * -2.0, DOUBLE)


def ratio(quantity: Quantity, v: Value, x: Value, place: Place, grade: Grade) -> Value:
    """I_(v+1) / I_v, which is the derivative of log I by x, less v / x."""
    _, _, by_v, by_x = quantity
    order, size = select(v < 0.0, v, abs(v)), abs(x)
    result = _nonnegative(quantity, _order_used(quantity, order), size, place, grade)
    result = select(size.equals(math.inf), 0.0 if by_v + by_x else 1.0, result)
    if by_v:
        result = _with_overflows(result, order, by_v, by_x + 1)
    else:
        if by_x:  # at v = -1/2 it is tanh x, whose derivatives are far smaller than the terms of either method
            result = lazily(order.equals(-0.5) & (size > 1.0), _derivative_of_tanh(by_x, size), result)
        result = lazily(_is_negative_integer(order), fma(power_slope(abs(order), size, 0, by_x), 2.0, result), result)
    return select((abs(v) <= HIGHEST_ORDER) & (x >= 0.0), result, math.nan)
