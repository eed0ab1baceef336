"""I and K of any real order, with their scaled forms, their logarithms and the ratio of I.

This file has their domains, limits and derivative rules. Within a radius of the origin of (v, x) they come from
`ops/bessel/real_ik/small_i.py` and `ops/bessel/real_ik/small_k.py`, and outside it from `ops/bessel/real_ik/debye.py`.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import NamedTuple

from ....scalar.fits import Ball
from ....scalar.formats import Grade
from ....scalar.intervals import between, with_intervals
from ....scalar.polynomial import horner
from ....scalar.value import Primitive, Value, at_most, fma, lazily, rarely, select
from ....scalar.whole_numbers import is_odd, round_nonnegative
from ...of_order import EXPONENTIAL, LOGARITHMIC, ULPS, OfOrder
from ...registry import register
from ..complex.operators import OVERLOADS
from ..equation import MOST_DERIVATIVES
from ..i import i0e
from ..k import k0e, k1e
from .debye import debye
from .debye_point import FAR_RADIUS, LONG_FROM
from .parts import DOUBLE, HIGHEST_BY_X, RADIUS, WIDENED, Quantity, is_within, power_slope, times_exp
from .small_i import small_i
from .small_k import SERIES_BELOW, small_k

HIGHEST_ORDER = 1e6  # of the logarithms and the ratio
_NEAR_ZERO_PER_X, _NEAR_ZERO_FROM = 2.5e-5, 6.0  # which orders count as near zero, and from which x


class _Place(NamedTuple):
    """Where (v, x) lies, which decides the method."""

    small: Value
    """Within the radius from which Debye's expansion serves."""
    near: Value
    """Within that from which a shorter one does."""


def _finite(wanted: Quantity, v: Value, x: Value, place: _Place, grade: Grade) -> Value:
    small = place.small
    large = lazily(~small, debye(wanted, v, x, place.near, grade), x)
    if wanted.sign < 0:
        return small_k(wanted, v, x, small, grade, large)
    # The other lanes get arguments that end the loops at once.
    v, x = select(small, v, 0.0), select(small, x, 0.0)
    return lazily(small, small_i(wanted, v, x, grade), large)


def _larger_order(v: Value, x: Value, grade: Grade) -> tuple[Value, Value]:
    """Whether the slope of I by v must be found from that at a larger order, and that order."""
    larger = at_most(x, RADIUS[grade]) * _NEAR_ZERO_PER_X
    counts = (x < 400.0) | v.equals(0.0)  # else K_0 does not, and the larger order may overflow
    return (abs(v) < larger) & (x > _NEAR_ZERO_FROM) & counts, larger


def _order_slope_of_i(wanted: Quantity, v: Value, x: Value, place: _Place, grade: Grade) -> Value:
    """Near v = 0 the slope is about -K_0(x) plus a multiple of v, and unless x is small both are lost beside I.

    So the multiple is found at a somewhat larger order. The same serves for the slope's derivative by x.
    """
    near_zero, larger = _larger_order(v, x, grade)
    slope = _finite(wanted, select(near_zero, larger, v), x, place, grade)
    amplitude = k0e(x) / i0e(x) if wanted.form == "log" else k0e(x)
    if wanted.by_x:
        amplitude = {"plain": -k1e(x), "scaled": -(k0e(x) + k1e(x)), "log": -1.0 / (x * i0e(x) * i0e(x))}[wanted.form]
    k = times_exp(amplitude, -x if wanted.form == "plain" else x * -2.0, grade)
    # Each part bends a little between the two orders. Hankel's expansion says closely enough by how much.
    k_bend = (3.0 if wanted.form == "log" else 1.5) / x - math.pi**2 / 2
    i_bend = 1 / 6 / x / x if wanted.form == "log" else 0.5 / (x - 5 / 6)
    if wanted.by_x:
        k_bend += (0.75 if wanted.form == "scaled" else 1.5) / x / x
        i_bend *= 1.0 - 1.0 / x if wanted.form == "plain" else 5 / 3 if wanted.form == "scaled" else 3.0
    at_larger = fma(k, fma(k_bend, larger * larger, 1.0), slope)
    rest = select(v.equals(0.0), 0.0, at_larger * (v / larger) * fma(i_bend, fma(-v, v, larger * larger), 1.0))
    return rarely(near_zero, fma(-k, fma(v * v, k_bend, 1.0), rest), slope)


def _order_slope_of_k(wanted: Quantity, v: Value, x: Value, place: _Place, grade: Grade) -> Value:
    """It is proportional to a tiny order, which is scaled up so that no step is subnormal."""
    faint = v < 2.0**-900
    return _finite(wanted, select(faint, v * 2.0**200, v), x, place, grade) * select(faint, 2.0**-200, v.like(1.0))


def _of_signed_order(wanted: Quantity, v: Value, x: Value, place: _Place, grade: Grade) -> Value:
    """The logarithm or the ratio of I. At a negative integer, I is that of the positive order."""
    _, form, by_v, by_x = wanted
    size, is_ratio = abs(v), form == "ratio"
    is_whole = (v < 0.0) & round_nonnegative(size).equals(size)
    result = _with_limits(wanted, v if by_v else select(is_whole, size, v), x, place, grade)
    if by_v:  # there K_v / I_v leads, and may overflow on the way
        infinity = x.like(math.inf if (by_x + is_ratio) % 2 else -math.inf)
        infinity = select(is_odd(size), -infinity, infinity) if by_v == 1 else infinity
        return select(is_whole & ~(abs(result) < math.inf), infinity, result)
    if not is_ratio:
        return result
    if by_x:  # at v = -1/2 the ratio is tanh x, whose derivatives are far smaller than the terms of either method
        result = lazily(v.equals(-0.5) & (x > 1.0), _derivative_of_tanh(by_x, x), result)
    return lazily(is_whole, fma(power_slope(size, x, 0, by_x), 2.0, result), result)


def _derivative_of_tanh(times: int, x: Value) -> Value:
    """For x > 1."""
    decay = times_exp(x.like(1.0), x * -2.0, DOUBLE)
    # The Eulerian polynomials, from the series of tanh in powers of -decay.
    coefficients = [[1], [1, 1], [1, 4, 1], [1, 11, 11, 1]][times - 1]
    amplitude = horner(-decay, coefficients) * (-2) ** (times + 1)
    return times_exp(amplitude / math.prod([decay + 1.0] * times, start=decay + 1.0), x * -2.0, DOUBLE)


def _infinite_unless_zero(size: Value) -> Value:
    return select(size.equals(0.0), size, size * math.inf)


def _with_limits(wanted: Quantity, v: Value, x: Value, place: _Place, grade: Grade) -> Value:
    """For x >= 0. Where a method gives only the sign of a limit at 0 or infinity, this makes it the limit."""
    sign, form, by_v, by_x = wanted
    method = _finite if not wanted.is_order_slope else _order_slope_of_i if sign > 0 else _order_slope_of_k
    result = method(wanted, v, at_most(x, sys.float_info.max), place, grade)
    if sign < 0 and (by_v, by_x) == (1, 1):  # K is even in v
        result = select(v.equals(0.0), 0.0, result)
    if sign < 0 and (form, by_v) == ("log", 2):  # at x = 0 it is the trigamma function, with its pole
        result = select(v.equals(0.0) & x.equals(0.0), math.inf, result)
    if (sign, form, by_v, by_x) == (1, "log", 1, 0):  # log x outweighs the digamma function, however near its pole
        result = select(x.equals(0.0), -abs(result), result)
    if (form == "log" and by_x == 0 and by_v < 2) or (sign < 0 and wanted.is_exponential):
        result = select(x.equals(0.0), _infinite_unless_zero(result), result)
    if form == "plain":
        return result
    limits = {("log", 0, 0): sign * math.inf, ("log", 0, 1): sign, ("ratio", 0, 0): 1.0}
    return select(x.equals(math.inf), limits.get((form, by_v, by_x), 0.0), result)


def _in_double(wanted: Quantity, v: Value, x: Value, place: _Place, grade: Grade) -> Value:
    size, argument, defined = abs(v), abs(x), abs(v) <= HIGHEST_ORDER
    if wanted.is_exponential:  # an infinite order outgrows every finite x
        defined = (size < math.inf) | (size.equals(math.inf) & (argument < math.inf))
        size, argument = at_most(size, sys.float_info.max), select(size < math.inf, argument, 1.0)
    if wanted.sign < 0:
        result = _with_limits(wanted, size, argument, place, grade)
        return select(defined & (x >= 0.0), select(v < 0.0, -result, result) if wanted.by_v % 2 else result, math.nan)
    if not wanted.is_exponential:
        result = _of_signed_order(wanted, select(v < 0.0, v, size), argument, place, grade)
        return select(defined & (x >= 0.0), result, math.nan)
    result = _with_limits(wanted, select(v < 0.0, -size, size), argument, place, grade)
    # At a negative x, I is real for integer orders only, and has their parity.
    mirrored = select(is_odd(size), -result, result)
    mirrored = select(round_nonnegative(size).equals(size), -mirrored if wanted.by_x % 2 else mirrored, math.nan)
    result = select(x >= 0.0, result, select(x < 0.0, math.nan if wanted.by_v else mirrored, x))
    return select(defined, result, math.nan)


def _place(wanted: Quantity, v: Value, x: Value, grade: Grade) -> _Place:
    if wanted.sign > 0 and wanted.is_order_slope:
        v = select(*_larger_order(v, abs(x), grade), v)
    small = is_within(RADIUS[grade], v, x)
    return _Place(small, is_within(FAR_RADIUS, v, x) if wanted.needs_every_bit(grade) else small)


def _intervals(wanted: Quantity, v: Value, x: Value, place: _Place, grade: Grade) -> list[Value]:
    """Debye's expansion with nothing to reflect, scale or refine; the rest of it; and the methods within its radius."""
    highest = LONG_FROM if wanted.is_exponential and grade == DOUBLE else HIGHEST_ORDER
    plain_order = abs(v) <= highest if wanted.sign < 0 else (v >= 0.0) & (v <= highest)
    plain = plain_order & between(x, 2.0**-100, 2.0**100)
    return [plain & ~place.near, ~place.small, *[abs(x) < SERIES_BELOW] * (wanted.sign < 0)]


def _formula(wanted: Quantity, narrow_v: Value, narrow_x: Value, grade: Grade) -> Value:
    # Derivatives other than the first by x magnify the errors of short expansions too much.
    grade = WIDENED if grade != DOUBLE and wanted.by_v == 0 and wanted.by_x <= 1 else DOUBLE
    v, x = narrow_v.astype("float64"), narrow_x.astype("float64")
    place = _place(wanted, v, x, grade)
    result = _in_double(wanted, v, x, place, grade).astype(narrow_x.dtype)
    return with_intervals(result, _intervals(wanted, v, x, place, grade))


@functools.cache
def _primitive(name: str, wanted: Quantity) -> Primitive:
    def rule(by_v: int, by_x: int) -> Callable[[Value, Value], Value] | None:
        if by_v + by_x > (2 if by_v else MOST_DERIVATIVES if wanted.form == "plain" else HIGHEST_BY_X):
            return None
        return lambda v, x: _primitive(name, wanted._replace(by_v=by_v, by_x=by_x))(v, x)

    by_v, by_x = wanted.by_v, wanted.by_x
    label = f"{name}_d{'v' * by_v}{'x' * by_x}" if by_v + by_x else name
    return Primitive(label, functools.partial(_formula, wanted), (rule(by_v + 1, by_x), rule(by_v, by_x + 1)))


def _scaled(sign: int, v: Ball, x: Ball) -> Ball:
    if sign < 0:
        return x.bessel_k(abs(v), scaled=True)
    size = x.bessel_i(abs(v), scaled=True)  # Arb is slow at large negative orders
    return size - 2 / v.pi() * v.sin_pi() * _scaled(-1, v, x) * (-2 * x).exp() if v < 0 else size


def _exact(wanted: Quantity, v: Ball, x: Ball) -> tuple[Ball, Ball, Ball]:
    sign = wanted.sign
    this, following = _scaled(sign, v, x), _scaled(sign, v + 1, x)
    ratio = following / this
    if wanted.form == "ratio":
        slope = 1 - ratio * ratio - (2 * v + 1) * ratio / x
        return ratio, slope, -2 * ratio * slope - (2 * v + 1) * (slope - ratio / x) / x
    first, second = v / x + sign * ratio, 1 + v * (v - 1) / (x * x) - sign * ratio / x  # each over the function
    if wanted.form == "log":
        return this.log() + sign * x, first, second - first * first
    if wanted.form == "scaled":
        return this, this * (first - sign), this * (second - 2 * sign * first + 1)
    value = this * (sign * x).exp()
    return value, value * first, value * second


def _edges(sign: int, v: float) -> list[float]:
    on_circles = [math.sqrt(radius**2 - v * v) for radius in (*RADIUS.values(), FAR_RADIUS) if abs(v) < radius]
    return sorted([*on_circles, _NEAR_ZERO_FROM if sign > 0 else SERIES_BELOW])


def _register(name: str, wanted: Quantity, summary: str) -> None:
    register(
        OfOrder(
            name,
            summary,
            _primitive(name, wanted),
            exact=functools.partial(_exact, wanted),
            measure={"log": LOGARITHMIC, "ratio": ULPS}.get(wanted.form, EXPONENTIAL),
            orders=(-math.inf, math.inf) if wanted.is_exponential else (-HIGHEST_ORDER, HIGHEST_ORDER),
            order_edges=(_NEAR_ZERO_PER_X * RADIUS[DOUBLE], 0.5, *sorted(RADIUS.values()), LONG_FROM),
            edges=functools.partial(_edges, wanted.sign),
            complex=OVERLOADS.get(name),
        )
    )


_register("iv", Quantity(1, "plain"), "The modified Bessel function of the first kind of real order v.")
_register("ive", Quantity(1, "scaled"), "exp(-|x|) I_v(x), for a real order v.")
_register(
    "log_iv", Quantity(1, "log"), "log I_v(x), which never overflows, for |v| up to 10^6. NaN where I is negative."
)
_register("iv_ratio", Quantity(1, "ratio"), "I_(v+1)(x) / I_v(x), for |v| up to 10^6.")
_register("kv", Quantity(-1, "plain"), "The modified Bessel function of the second kind of real order v.")
_register("kve", Quantity(-1, "scaled"), "exp(x) K_v(x), for a real order v.")
_register("log_kv", Quantity(-1, "log"), "log K_v(x), which never overflows, for |v| up to 10^6.")
