"""K of any real order, its scaled form and its logarithm: their domains, limits and symmetries.

hypot(v, x) < RADIUS     a recurrence, from Temme's series below x = 1 and from fits above it (`small_k.py`)
beyond                   Debye's expansion (`debye.py`)
"""

import math
import sys

from ....scalar.formats import Grade
from ....scalar.value import Value, at_most, lazily, select
from .debye import debye_k, debye_log
from .parts import Quantity, finite_order, infinite_unless_zero
from .place import HIGHEST_ORDER, Place, highest_plain_order
from .small_k import SERIES_BELOW, small_k


def locate(quantity: Quantity, v: Value, x: Value, grade: Grade) -> tuple[Place, list[Value]]:
    """With the conditions of the intervals."""
    place = Place.of(quantity, v, x, grade)
    return place, [*place.intervals(abs(v) <= highest_plain_order(quantity, grade), x), abs(x) < SERIES_BELOW]


def _finite(quantity: Quantity, v: Value, x: Value, place: Place, grade: Grade) -> Value:
    large = debye_log(quantity, v, x, grade) if quantity.form == "log" else debye_k(quantity, v, x, place.near, grade)
    return small_k(quantity, v, x, place.small, grade, lazily(~place.small, large, x))


def _nonnegative(quantity: Quantity, v: Value, x: Value, place: Place, grade: Grade) -> Value:
    """For v >= 0 and x >= 0. An infinite x counts as the largest float."""
    x = at_most(x, sys.float_info.max)
    if quantity.by_v != 1:
        return _finite(quantity, v, x, place, grade)
    # K is even in v. So this slope is proportional to a tiny order, which is scaled up so that no step is subnormal.
    is_tiny = v < 2.0**-900
    slope = _finite(quantity, select(is_tiny, v * 2.0**200, v), x, place, grade)
    slope *= select(is_tiny, 2.0**-200, v.like(1.0))
    return select(v.equals(0.0), 0.0, slope) if quantity.by_x else slope


def _with_sign_of_order(quantity: Quantity, v: Value, at_size: Value) -> Value:
    return select(v < 0.0, -at_size, at_size) if quantity.by_v % 2 else at_size


def bessel_k(quantity: Quantity, v: Value, x: Value, place: Place, grade: Grade) -> Value:
    """Plain or scaled."""
    is_defined, order, size = finite_order(v, x)
    result = _nonnegative(quantity, order, size, place, grade)
    result = select(size.equals(0.0), infinite_unless_zero(result), result)
    if quantity.form == "scaled":
        result = select(size.equals(math.inf), 0.0, result)
    return select(is_defined & (x >= 0.0), _with_sign_of_order(quantity, v, result), math.nan)


def log_k(quantity: Quantity, v: Value, x: Value, place: Place, grade: Grade) -> Value:
    (_, _, by_v, by_x), size = quantity, abs(x)
    result = _nonnegative(quantity, abs(v), size, place, grade)
    if by_v == 2:  # at x = 0 it is the trigamma function, with its pole
        result = select(abs(v).equals(0.0) & size.equals(0.0), math.inf, result)
    elif by_x == 0:
        result = select(size.equals(0.0), infinite_unless_zero(result), result)
    result = select(size.equals(math.inf), {(0, 0): -math.inf, (0, 1): -1.0}.get((by_v, by_x), 0.0), result)
    return select((abs(v) <= HIGHEST_ORDER) & (x >= 0.0), _with_sign_of_order(quantity, v, result), math.nan)
