"""iv_ratio_c = 1 - I_(v+1)(x) / I_v(x), without the subtraction, which cancels at large x. Within 16 ULP.

               hypot(v, x) < 25        beyond
v >= 0         Kummer's series         Debye's expansion
-1 < v < 0     Kummer's series         Hankel's expansion
v <= -1        1 - iv_ratio            the same, but from x = max(25, 2 |v|) on, Debye's expansion at the order |v| - 1

With a = v + 1/2, it is M(a, 2a + 1, 2x) / M(a, 2a, 2x), by DLMF 10.39.5 and the recurrences of Kummer's function M.
"""

import math
import sys

from ....scalar.errorless import fast_two_sum
from ....scalar.fits import Ball
from ....scalar.formats import Grade
from ....scalar.intervals import with_intervals
from ....scalar.value import Primitive, Value, at_most, fma, lazily, repeat, select
from ...of_order import OF_DERIVATIVES, ULPS
from ...registry import General, register
from ...signature import Array, Orders, Overload, Signature
from ...spec import Spec
from .debye_point import Point
from .operators import exact_values, primitive_of
from .parts import DOUBLE, Quantity, is_within, times_exp
from .place import HIGHEST_ORDER

_FAR = 25  # from here on, what the expansions leave out is below the last bit
_RATIO = Quantity(1, "ratio")
_ratio = primitive_of("iv_ratio", _RATIO)


def _by_kummer(v: Value, x: Value, lanes: Value) -> Value:
    """The terms of both series differ only by the factor 2a / (2a + k), so their rounding errors largely cancel."""
    a = v + 0.5

    def going(k: Value, term: Value, above: Value, below: Value, *_: Value) -> Value:
        return lanes & (term > below * DOUBLE.tolerance)

    def step(k: Value, term: Value, above: Value, below: Value, above_low: Value, below_low: Value) -> list[Value]:
        weighted, inverse = term * (a / fma(v, 2.0, k + 1.0)), 1.0 / (k + 1.0)
        growth = (x + x) * inverse
        growth_low = fma(-growth, k + 1.0, x + x) * inverse
        (above, above_error), (below, below_error) = fast_two_sum(above, weighted), fast_two_sum(below, term)
        following = fma(term, growth, fma(term, growth_low, -weighted * growth))
        return [k + 1.0, following, above, below, above_low + above_error, below_low + below_error]

    zero, one = x.like(0.0), x.like(1.0)
    _, _, above, below, above_low, below_low = repeat(
        "kummer", 130, [one, x, x.like(0.5), one, zero, zero], going, step
    )
    return (above + above_low) * 2.0 / (below + below_low)


def _by_debye(v: Value, x: Value) -> Value:
    """For v >= 0. The leading term is 1 - x / (v + w), and the correction adds to it."""
    point = Point(v, x, DOUBLE)
    return fma(point.v, point.tangent, point.v) / (point.v + point.w) - point.correction(1, 0, 1, bits=54, radius=_FAR)


def _by_hankel(v: Value, x: Value) -> Value:
    """For |a| <= 1/2 (DLMF 13.7.2). The exponential is all that is left at a = 0."""
    a, inverse = v + 0.5, 0.5 / x

    def step(k: Value, above: Value, below: Value) -> list[Value]:
        factor = (k - a) * inverse / k
        return [k - 1.0, fma(factor * (k + a), above, 1.0), fma(factor * (k - 1.0 + a), below, 1.0)]

    _, above, below = repeat("hankel", 24, [x.like(24.0), x.like(1.0), x.like(1.0)], lambda k, *_: k > 0.0, step)
    return a * (above / below) / x + times_exp(x.like(2.0), x * -2.0, DOUBLE)


def _of_negative_order(v: Value, x: Value, at_mirrored_order: Value) -> Value:
    """Wherever Kummer's series is not used. Far out, I_(v+1) / I_v is the reciprocal of the ratio at |v| - 1."""
    is_far = (x >= _FAR) & (x >= v * -2.0)
    far = lazily(v > -1.0, _by_hankel(v, x), at_mirrored_order / (at_mirrored_order - 1.0))
    return lazily((v <= -1.0) & ~is_far, 1.0 - _ratio(v, x), far)


def _complement(narrow_v: Value, narrow_x: Value, grade: Grade) -> Value:
    v, x = narrow_v.astype("float64"), at_most(abs(narrow_x.astype("float64")), sys.float_info.max)
    is_small = is_within(_FAR, v, x) & (v > -1.0)
    large = lazily(~is_small, _by_debye(select(v < 0.0, -1.0 - v, abs(v)), x), x)
    large = lazily((v < 0.0) & ~is_small, _of_negative_order(v, x, large), large)
    result = lazily(is_small, _by_kummer(v, x, is_small), large).astype(narrow_x.dtype)
    result = select((abs(v) <= HIGHEST_ORDER) & (narrow_x >= 0.0), select(narrow_x < math.inf, result, 0.0), math.nan)
    return with_intervals(result, [is_small, v >= 0.0])


def _exact(v: Ball, x: Ball) -> tuple[Ball, Ball, Ball]:
    ratio, slope, second = exact_values(_RATIO, v, x)
    return 1 - ratio, -slope, -second


def _envelope(v: Ball, x: Ball) -> Ball:
    """Below v = -1/2, the ratio crosses 1."""
    return exact_values(_RATIO, v, x)[0] if v < -0.5 and (x < _FAR or x < -2 * v) else 0 * x


def _edges(v: float) -> list[float]:
    return [max(_FAR, -2 * v)] if v <= -1 else [math.sqrt(_FAR**2 - v * v)] if v < _FAR else []


_RULES = (lambda v, x: -_ratio.slope(v, x, position=0), lambda v, x: -_ratio.slope(v, x))
_SPEC = Spec(
    lambda v, x: _exact(v, x)[0],
    ULPS._replace(note="For v < -1/2 and x < max(25, 2 |v|), the envelope is iv_ratio."),
    OF_DERIVATIVES,
    derivatives=_exact,
    envelope=_envelope,
    domain=(0.0, math.inf),
    order_edges=(0.5, 1.0, _FAR),
    edges=_edges,
)
register(
    General(
        "iv_ratio_c",
        "1 - iv_ratio(v, x), accurate also where the ratio nears 1, for |v| up to 10^6.",
        Signature(
            (Array("v", Orders(-HIGHEST_ORDER, HIGHEST_ORDER)), Array("x")),
            Overload(
                (Primitive("iv_ratio_c", _complement, _RULES),), kernel_dtypes=("float64",), derivatives=1, spec=_SPEC
            ),
        ),
    )
)
