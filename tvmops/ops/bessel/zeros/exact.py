"""The zeros in Arb's arithmetic, which the accuracy checks compare with."""

import math

from ....scalar.fits import Ball
from ..debye import debye_u
from .kind import Kind

_ARB_BELOW = 60  # Arb's own functions take seconds, or lose every digit, where both x and the order are large
_TERMS = 20  # of Debye's expansion: good to 1e-23 outside the turning zone
_ZONE = 15  # that zone is so many cube roots of x wide


def _by_debye(is_y: bool, v: Ball, x: Ball) -> Ball:
    """DLMF 10.19.6."""
    w = (x * x - v * v).sqrt()
    square, sums = -((v / w) ** 2), [0 * w, 0 * w]
    for k in range(_TERMS):
        term = 0 * w
        for c in reversed(debye_u(k)):
            term = term * square + w**0 * c.numerator / c.denominator
        sums[k % 2] += term * (-1) ** (k // 2) / w**k
    sine, cosine = (w - v * (v / x).acos() - w.pi() * (0.75 if is_y else 0.25)).sin_cos()
    return (cosine * sums[0] + sine * sums[1]) * (2 / (w.pi() * w)).sqrt()


def value_and_slope(is_y: bool, v: Ball, x: Ball) -> tuple[Ball, Ball]:
    """Of J or Y, at an x that is small or not far below v."""
    if x < _ARB_BELOW:
        f, above = (x.bessel_y(order) if is_y else x.bessel_j(order) for order in (v, v + 1))
    else:
        steps = max(0, math.ceil(float(v - x + _ZONE * x.root(3))))
        f, above = (_by_debye(is_y, v - steps + k, x) for k in (0, 1))
        for k in range(steps):  # the recurrence is stable here, but a ball's radius would grow
            f, above = above, (2 * (v - steps + k + 1) / x * above - f).mid()
    return f, v / x * f - above


def _estimate(kind: Kind, v: Ball, index: Ball) -> Ball:
    """By the leading term of Debye's phase, which is increasing."""
    if kind.starts_at_origin:
        if v.is_zero():
            index += 1
        elif index == 1 and v < 1:
            return (v * (v + 2)).sqrt()
    phase = (index - kind.lag) * v.pi()
    low, high = v, v * 2 + phase
    for _ in range(40):
        x = ((low + high) / 2).mid()
        low, high = (x, high) if (x * x - v * v).sqrt() - v * (v / x).acos() < phase else (low, x)
    for _ in range(3):  # Newton's method, since bisection is too coarse for a huge index
        w = (x * x - v * v).sqrt()
        x = (x - (w - v * (v / x).acos() - phase) * x / w).mid()
    return x


def exact(kind: Kind, v: Ball, index: Ball) -> Ball:
    """By Newton's method. The radius is that of its last step, and leaves out what Debye's expansion does."""
    x = _estimate(kind, v, index)
    for _ in range(12):
        x = x.mid()
        f, slope = value_and_slope(kind.is_y, v, x)
        change = slope / (slope / x + (1 - (v / x) ** 2) * f) if kind.is_derivative else -f / slope
        x += change
        if not abs(change) > x.min(1) * 2.0**-50:
            break
    return x
