"""A zero from its order v and its index: an estimate by the phase of Debye's expansions, then Halley's method.

With w = sqrt(x^2 - v^2), that phase is w - v atan(w / v) plus a small correction, and each zero has its own multiple of
pi / 4 (DLMF 10.19.6 and 10.21(viii)). The estimate is McMahon's far out and near Olver's at the turning point. For
every order and index it is far nearer to its own zero than to any other.
"""

import math
from collections.abc import Callable

from ....scalar.fits import Ball, exact_constant, fit, pi
from ....scalar.modulus import angle
from ....scalar.value import Value, fma, repeat, select, square_root
from ....scalar.whole_numbers import round_nonnegative
from ..real_ik.parts import DOUBLE, normal_exp, normal_log
from ..real_jy.real_order import HIGHEST_ORDER, j_and_y
from .exact import exact
from .kind import Kind

MCMAHON_FROM = 2.0**38
"""The index from which two terms of McMahon's expansion are exact."""
_NEWTON_STEPS, _MOST_HALLEY_STEPS = 4, 5


def _estimate(kind: Kind, v: Value, phase: Value) -> Value:
    """Newton's method in w, from above, where the phase is convex."""
    cube_root = normal_exp(DOUBLE)(normal_log(DOUBLE)(fma(v * v, phase * 3.0, 2.0**-100)) * (1 / 3))
    start = phase + select(cube_root < v * (pi() / 2), cube_root, v * (pi() / 2))

    def step(w: Value) -> list[Value]:
        inverse, (a, b) = 1.0 / w, kind.correction
        ratio = (v * inverse) * (v * inverse)
        excess = fma(fma(ratio, b, a), inverse, fma(-v, angle(v, w, DOUBLE), w - phase))
        return [fma(-excess, ratio + 1.0, w)]

    (w,) = repeat("estimate", _NEWTON_STEPS, [start], lambda w: w > 0.0, step)
    return square_root(fma(w, w, v * v))


def _first(kind: Kind, v: Value) -> Value:
    """The first zero, for an order below `kind.fitted_below`."""

    def polynomial(target: Callable[[Ball], Ball]) -> Value:
        span = (0.0, kind.fitted_below)
        return fit(kind.name, DOUBLE, v, span, lambda v: (target(v),) * 2, centre=kind.fitted_below / 2).value

    if kind.starts_at_origin:  # the powers of two are for a subnormal v
        return square_root(v * 2.0**100 * polynomial(lambda v: exact(kind, v, v**0) ** 2 / v)) * 2.0**-50
    at_zero = exact_constant(f"{kind.name}.first", lambda one: exact(kind, 0 * one, one))
    high, low = v.format.split(at_zero)
    return fma(v, polynomial(lambda v: (exact(kind, v, v**0) - exact(kind, 0 * v, v**0)) / v), low) + high


def _refined(kind: Kind, v: Value, estimate: Value, lanes: Value) -> Value:
    def is_unsettled(x: Value, change: Value) -> Value:
        """A step leaves an error of less than its cube."""
        return lanes & (abs(change * change * change) > x * 2.0**-57)

    def step(x: Value, change: Value) -> list[Value]:
        f, above = j_and_y(v, x, is_unsettled(x, change))[2 * kind.is_y :][:2]
        inverse, ratio = 1.0 / x, v / x
        slope, square = fma(ratio, f, -above), (x - v) * (x + v) * (inverse * inverse)
        second = -fma(slope, inverse, square * f)  # Bessel's equation
        if kind.is_derivative:
            third = -fma(fma(ratio * ratio * 2.0, f, fma(-slope, inverse, second)), inverse, square * slope)
            f, slope, second = slope, second, third
        change = f * slope / fma(f * 0.5, second, -slope * slope)
        return [x + change, change]

    return repeat("halley", _MOST_HALLEY_STEPS, [estimate, estimate], is_unsettled, step)[0]


def zero(kind: Kind, v: Value, index: Value) -> Value:
    """NaN unless the index is a whole number from 1 up."""
    is_valid = (v >= 0.0) & (v <= HIGHEST_ORDER) & (index >= 1.0) & round_nonnegative(index).equals(index)
    if kind.starts_at_origin:
        index = select(v.equals(0.0), index + 1.0, index)
    is_fitted, is_far = index.equals(1.0) & (v < kind.fitted_below), index >= MCMAHON_FROM
    found = _refined(kind, v, _estimate(kind, v, (index - kind.lag) * pi()), is_valid & ~is_fitted & ~is_far)
    half_turns = index + fma(v, 0.5, -kind.lag)
    far = fma(half_turns, pi(), v * v / (half_turns * (-2 * pi())))
    return select(is_valid, select(is_fitted, _first(kind, v), select(is_far, far, found)), math.nan)
