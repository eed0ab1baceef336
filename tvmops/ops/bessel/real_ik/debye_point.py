"""The parts of Debye's expansion of I and K at one point. `debye_logarithm.py` names them."""

import functools
import itertools
import math
from collections.abc import Callable
from fractions import Fraction

from ....scalar.double_word import DoubleWord
from ....scalar.elementary import ln2
from ....scalar.errorless import fast_two_sum, two_product, two_sum
from ....scalar.fits import Ball, exact_constant, fit, pi
from ....scalar.formats import Grade
from ....scalar.polynomial import horner
from ....scalar.value import Value, fma, lazily, select, square_root
from .debye_logarithm import correction
from .parts import DOUBLE, RADIUS, times_ln2

PRECISE_FROM = 128.0  # above this order, the exponent needs more bits than below
ROOT_FROM = 2.0**24  # and above this one, two floats do not hold its terms closely enough where they cancel
FAR_RADIUS = 32  # from here on, far fewer terms give every bit
_HUGE, _SHRINK = 2.0**500, 2.0**-520
_ATANH_SPAN = (0.0, 0.041)


def _atanh_tail(square: Ball) -> Ball:
    s = square.sqrt()
    return (2 * s.atanh() / s - 2) / square


def _about_half(row: list[Fraction]) -> list[Fraction]:
    """From powers of t to powers of t - 1/2."""
    return [Fraction(sum(c * math.comb(n, k) / 2**n for n, c in enumerate(row)) * 2**k) for k in range(len(row))]


def _root_of_eta(shift: int, one: Ball) -> Ball:
    """x / v where eta is zero, by Newton's method."""
    z = one / 2
    for _ in range(10):
        w = (z * z + 1).sqrt()
        z = (z - (w - (1 / z).asinh() - shift * z) / (w / z - shift)).mid()
    return z


def exponential_factor(log_derivative: Callable[[int, int], Value], by_v: int, by_x: int) -> Value | None:
    """A derivative of f over f, from those of log f, by Leibniz's rule on f' = f (log f)'. None stands for 1."""
    if by_v + by_x == 0:
        return None
    first_v, first_x = (1, 0) if by_v else (0, 1)
    total = log_derivative(by_v, by_x)
    for i, j in itertools.product(range(by_v - first_v + 1), range(by_x - first_x + 1)):
        if (lower := exponential_factor(log_derivative, i, j)) is not None:
            total = fma(log_derivative(by_v - i, by_x - j), lower * math.comb(by_x - first_x, j), total)
    return total


class Point:
    """For v >= 0 and x >= 0. Lengths are multiplied by `scale`, so that squares are finite.

    A sign is 1 for I and -1 for K. A shift is how many times x is taken from eta, for the scaled forms.
    """

    def __init__(self, v: Value, x: Value, grade: Grade) -> None:
        self.grade, self.order, self.argument = grade, v, x
        self.huge = (v > _HUGE) | (x > _HUGE)
        self.scale = select(self.huge, _SHRINK, v.like(1.0))
        self.v, self.x = v * self.scale, x * self.scale
        self.w = square_root(fma(self.v, self.v, self.x * self.x))
        self.inverse = 1.0 / self.w
        self.p, self.c, self.u = self.v * self.inverse, self.x * self.inverse, self.inverse * self.scale
        self.tangent = self.v / (self.w + self.x)  # (w - x) / v
        # asinh(v / x) = k log 2 + log((v + w) / near), where near = 2^k x is within 2^0.59 of v + w
        subnormal = self.x < x.format.smallest_normal
        normal = select(subnormal, self.x * 2.0**64, self.x)
        shift = ((self.v + self.w).bits - normal.bits + 2**51) & (2**64 - 2**52)
        self.near = (normal.bits + shift).view(x.dtype)
        biased = ((shift >> 52) | x.format.encode(2.0**52)).view(x.dtype)
        self.k = biased - select(subnormal, 2.0**52 - 64, x.like(2.0**52))

    @staticmethod
    def _tail(square: Value, grade: Grade) -> Value:
        return fit("debye.atanh", grade, square, _ATANH_SPAN, lambda t: (_atanh_tail(t), 2 / t)).value

    def asinh(self, grade: Grade) -> Value:
        s = (fma(self.v, self.tangent, self.v) + (self.x - self.near)) / (self.v + self.w + self.near)
        return fma(self.k, ln2(), fma(s * (s * s), self._tail(s * s, grade), s + s))

    def _unscaled(self, length: Value) -> Value:
        return length * select(self.huge, 1 / _SHRINK, length.like(1.0))

    def _w_less(self, shift: int) -> Value:
        """w - shift * x."""
        return {1: self.v * self.tangent, 0: self.w, -1: self.w + self.x}[shift]

    def eta(self, shift: int, grade: Grade) -> Value:
        """w - v asinh(v / x) - shift * x, to a few ULP of its terms."""
        return self._unscaled(fma(-self.v, self.asinh(grade), self._w_less(shift)))

    @functools.cached_property
    def precise_w(self) -> DoubleWord:
        (v_square, v_low), (x_square, x_low) = two_product(self.v, self.v), two_product(self.x, self.x)
        square, rest = two_sum(v_square, x_square)
        # At a huge x the first two errors cancel exactly, and leave v^2 whole.
        return DoubleWord(self.w, ((fma(-self.w, self.w, square) + x_low) + (rest + v_low)) * (self.inverse * 0.5))

    def _precise_asinh(self) -> DoubleWord:
        def target(square: Ball) -> tuple[Ball, Ball]:
            return (_atanh_tail(square) - 2 * square**0 / 3) / square, 4

        top, top_low = fast_two_sum(self.w, self.v)
        top_low, difference = top_low + self.precise_w.low, top - self.near
        total, total_low = fast_two_sum(self.near + self.near, difference)
        inverse = 1.0 / total
        s = difference * inverse
        s_low = fma(-s, total_low + top_low, fma(-s, total, difference) + top_low) * inverse
        square, square_low = two_product(s, s)
        # A high order magnifies even the rounding of the terms of 2 atanh(s) that follow 2 s.
        third, third_low = s.format.split(Fraction(2, 3))
        rest = fma(square, fit("debye.long_atanh", DOUBLE, square, _ATANH_SPAN, target).value, third_low)
        tail = DoubleWord(square, square_low) * s * DoubleWord(*fast_two_sum(s.like(third), rest))
        is_high = self.order > PRECISE_FROM
        first = lazily(is_high, (s + s) + tail.high, s + s)
        second = lazily(is_high, ((s + s) - first + tail.high) + tail.low, s * square * self._tail(square, DOUBLE))
        return times_ln2(self.k, first, fma(s_low, horner(square, [2, 2, 2]), second))

    def precise_eta(self, shift: int, plus: Value) -> DoubleWord:
        """Eta and a small term, so closely that their exponential has nearly every bit."""
        w = self.precise_w
        if shift:
            high, error = fast_two_sum(w.high, self.x * -shift)
            w = DoubleWord(high, error + w.low)
        eta = self._precise_asinh() * -self.v + w
        high, low = fast_two_sum(eta.high, fma(plus, self.scale, eta.low))
        high, is_huge = self._unscaled(high), self.order > ROOT_FROM
        if shift == 1:
            return DoubleWord(high, self._unscaled(low))
        near_root, eta_there = self._near_root(shift)
        return DoubleWord(lazily(is_huge, select(near_root, eta_there + plus, high), high), select(is_huge, 0.0, low))

    def _near_root(self, shift: int) -> tuple[Value, Value]:
        """Whether x is near the root of eta, and eta from Taylor's series in the distance. For a huge order."""
        root = exact_constant(f"debye.root{-shift}", functools.partial(_root_of_eta, shift), bits=224)
        distance = DoubleWord(self.x, self.x.like(0.0))
        for _ in range(4):  # no quotient of two floats comes so near that more would count
            part = self.v.format.round(root)
            root -= Fraction(part)
            for term in two_product(self.v, self.v.like(-part)):
                distance += term
        d, t = distance.rounded, self.c * self.c
        share = d / self.x
        curvature = horner(share, [0.5, (t + 2.0) * (1 / 6), horner(t, [1 / 4, 1 / 8, 1 / 8])])
        slope = fma(share * curvature, self.p * self.v, self._w_less(shift)) / self.x
        return abs(share) < 2.0**-10, self._unscaled(d * slope)

    def exponent(self, shift: int) -> Value:
        """Eta in one float, so closely that its exponential keeps the bound of a derivative, or of float32."""
        eta = self.eta(shift, DOUBLE)
        if self.grade == DOUBLE:
            return lazily(self.order > PRECISE_FROM, self.precise_eta(shift, eta.like(0.0)).high, eta)
        return eta if shift == 1 else lazily(self.order > ROOT_FROM, select(*self._near_root(shift), eta), eta)

    def amplitude(self, sign: int) -> Value:
        factor = math.sqrt(1 / (2 * pi()) if sign > 0 else pi() / 2)
        return square_root(self.inverse) * select(self.huge, factor * math.sqrt(_SHRINK), self.u.like(factor))

    def correction(self, sign: int, by_v: int = 0, by_x: int = 0, bits: int = 0, radius: int = 0) -> Value:
        """Without the terms that are below 2^-bits from the radius on. By default, as the grade asks."""
        bits = bits or (25 if self.grade != DOUBLE else 50 if (by_v, by_x) == (0, 1) else 44)
        rows = correction(sign, by_v, by_x, radius or int(RADIUS[self.grade]), 2.0**-bits)
        t = self.p * self.p
        if by_v + by_x > 2:  # their coefficients are large, and would cancel toward p = 1
            t, rows = t - 0.5, [_about_half(row) for row in rows]
        total = horner(self.u, [horner(t, row) for row in rows])
        for factor in [self.p] * (by_v % 2) + [self.c] * (by_x % 2) + [self.u] * max(1, by_v + by_x):
            total = total * factor
        return total

    def log_derivative(self, sign: int, shift: int, by_v: int, by_x: int) -> Value:
        """Of log I or log K, less sign * shift * x."""
        x, c_square = self.argument, self.c * self.c
        curvature = -(self.p * (self.v / self.x)) / x
        of_eta = {
            (0, 1): self.v / self.x * self.tangent if shift == 1 else self._w_less(shift) / self.x,
            (0, 2): curvature,
            (0, 3): -curvature * (c_square + 2.0) / x,
            (0, 4): curvature * horner(c_square, [6, 3, 3]) / x / x,
            (0, 5): -curvature * horner(c_square, [24, 12, 9, 15]) / x / x / x,
            (1, 0): -self.asinh(self.grade),
            (1, 1): self.p / x,
            (1, 2): -self.p * (c_square + 1.0) / x / x,
            (2, 0): -self.u,
            (2, 1): self.c * self.u * self.u,
        }[by_v, by_x]
        return fma(of_eta, sign, self.correction(sign, by_v, by_x))

    def ratio(self, sign: int, by_v: int, by_x: int) -> Value:
        """I_(v+1) / I_v = d/dx log I_v - v / x, or -K_(v-1) / K_v = d/dx log K_v + v / x."""
        p, c, u = self.p, self.c, self.u
        share = self.w / (self.v + self.w)
        leading = {
            (0, 0): self.x / (self.v + self.w),
            (0, 1): p * share * u,
            (0, 2): -(p * c * (p + 2.0) * (share * share)) * u * u,
            (0, 3): p * horner(p, [6, 0, -6, -3]) * (share * share) * u * u * u,
            (0, 4): p * c * horner(p, [-24, -12, 36, 45, 15]) * (share * share * share) * u * u * u * u,
            (1, 0): -(c * share) * u,
            (1, 1): fma(-p, p, 1.0 - p) * share * u * u,
            (2, 0): c * u * u,
        }[by_v, by_x]
        return (leading if sign > 0 else -leading) + self.correction(sign, by_v, by_x + 1)
