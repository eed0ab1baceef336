"""J and Y of order 0 and 1 far from the origin: amplitude * sin(x + phase - offset * pi), fitted in 1 / x (DLMF 10.18).

float32 keeps its relative accuracy at every zero. For that, the leading term of the phase is carried in two floats,
and an angle that is still too close to a multiple of pi is computed again in float64, as a huge one is.
"""

from fractions import Fraction
from math import inf
from typing import NamedTuple

from ...scalar.elementary import sine
from ...scalar.fits import Ball, fit, pi
from ...scalar.formats import GRADES, Grade
from ...scalar.intervals import shared
from ...scalar.polynomial import Polynomial
from ...scalar.reduction import MODERATE, Reduced, reduce_huge, reduce_moderate
from ...scalar.value import Value, flip_sign, fma, rarely, select, square_root
from .common import ROOT_SCALE, derivative_name, exact_bessel

SINE_REACH = 1.8  # pi / 2, and the largest phase
RARE_MARGIN = 6.0  # an angle below this multiple of its inexact part may be more than an ULP off


class Wave(NamedTuple):
    """J or Y of order 0 or 1, or its first or second derivative."""

    kind: str
    order: int
    times: int

    @property
    def name(self) -> str:
        return derivative_name(f"{self.kind}{self.order}", self.times)

    @property
    def lag(self) -> Fraction:
        """Far out, J + iY turns as e^(i (x - lag * pi))."""
        return Fraction(1 + 2 * self.order - 2 * self.times, 4)

    @property
    def offset(self) -> Fraction:
        return self.lag - Fraction(self.kind == "j", 2)

    @property
    def lead(self) -> float:
        """The phase tends to lead / x."""
        return (4 * self.order**2 + 4 * self.times - 1) / 8

    def exact(self, x: Ball, kind: str | None = None) -> Ball:
        return exact_bessel(kind or self.kind, self.order)(x)[self.times]

    def polar(self, x: Ball) -> tuple[Ball, Ball]:
        """The exact amplitude and phase."""
        j, y = self.exact(x, "j"), self.exact(x, "y")
        sine, cosine = (x - x.pi() * float(self.lag)).sin_cos()
        return (j * j + y * y).sqrt(), ((y * cosine - j * sine) / (j * cosine + y * sine)).atan()

    def error_scale(self, x: Ball) -> Ball:
        """What an error is counted against before the far interval: the value, or near a zero the wave's height."""
        return abs(self.exact(x)).max(x.min(1) / 4)


def _numerator(x: Value) -> float:
    """The variable of the fits is the quotient of this and x. Its root is ROOT_SCALE sqrt(2 / (pi x))."""
    return x.format.round(ROOT_SCALE**2 * 2 / pi())


def _amplitude(wave: Wave, quotient: Value, start: float, grade: Grade) -> Polynomial:
    """The amplitude's relative excess over sqrt(2 / (pi x))."""

    def target(t: Ball) -> tuple[Ball, Ball]:
        ratio = wave.polar(_numerator(quotient) / t)[0] / t.sqrt() * ROOT_SCALE
        return ratio - 1, ratio

    largest = _numerator(quotient) / start
    return fit(f"{wave.name}.amplitude", grade, quotient, (0.0, largest), target, centre=largest / 2)


def _phase(wave: Wave, quotient: Value, start: float, grade: Grade) -> Polynomial:
    """The phase over the quotient."""

    def target(t: Ball) -> tuple[Ball, Ball]:
        return wave.polar(_numerator(quotient) / t)[1] / t, 1 / t

    largest = _numerator(quotient) / start
    return fit(f"{wave.name}.phase{start}", grade, quotient, (0.0, largest), target, centre=largest / 2)


def _phase_tail(wave: Wave, quotient: Value, start: float, first_zero: float, grade: Grade) -> Polynomial:
    """The phase without its leading term, over the quotient's cube."""

    def target(t: Ball) -> tuple[Ball, Ball]:
        x = _numerator(quotient) / t
        tail = wave.polar(x)[1] - wave.lead / x
        margin = (first_zero + 3 - x).max(0) / 4  # before the second zero, the angle is never small
        return tail / t**3, (RARE_MARGIN * abs(tail) + margin) / t**3

    largest = _numerator(quotient) / start
    return fit(f"{wave.name}.phase{start}", grade, quotient, (0.0, largest), target, centre=largest / 2)


def _angle(reduced: Reduced, quotient: Value, phase: Value) -> Value:
    return flip_sign(reduced.high + fma(quotient, phase, reduced.low), reduced.parity)


def _angle64(wave: Wave, x: Value, quotient: Value, phase: Value) -> Value:
    # At infinity the amplitude is zero, and the angle gives only its sign.
    huge = select(x.equals(inf), 1.0, _angle(reduce_huge(x, wave.offset), quotient, phase))
    return rarely(x > MODERATE["float64"], huge, _angle(reduce_moderate(x, wave.offset), quotient, phase))


def _angle32_slow_path(wave: Wave, x: Value, start: float) -> Value:
    wide = x.astype("float64")
    quotient = _numerator(wide) / wide
    return _angle64(wave, wide, quotient, _phase(wave, quotient, start, GRADES["float64"]).value).astype(x.dtype)


def _angle32(wave: Wave, x: Value, quotient: Value, phase: Value, start: float) -> Value:
    angle = _angle(reduce_moderate(x, wave.offset), quotient, phase)
    return rarely(x > MODERATE[x.dtype], _angle32_slow_path(wave, x, start), angle)


def _relative_angle32(wave: Wave, x: Value, quotient: Value, phase_tail: Value, start: float) -> Value:
    """Right to an ULP, however small it is."""
    reduced, inverse = reduce_moderate(x, wave.offset), 1 / Fraction(_numerator(x))
    # Adding and subtracting 1.5 puts it on the grid of `reduced.high`, so that their sum is exact.
    leading = fma(quotient, Fraction(wave.lead) * inverse, 1.5) - 1.5
    rest = quotient * fma(fma(-leading, x, wave.lead), inverse, quotient * quotient * phase_tail)
    angle = (reduced.high + leading) + (rest + reduced.low)
    cancels = (x > start) & (abs(angle) < (abs(rest) + abs(reduced.low)) * RARE_MARGIN)
    again = _angle32_slow_path(wave, x, start)
    return rarely((x > MODERATE[x.dtype]) | cancels, again, flip_sign(angle, reduced.parity))


def far(wave: Wave, x: Value, start: float, first_zero: float | None, grade: Grade) -> Value:
    """For x > start, as a piece of `piecewise`. Given the first zero, it keeps relative accuracy at the others."""
    quotient = shared("quotient", _numerator(x) / x)
    if first_zero:
        tail = shared("second polynomial", _phase_tail(wave, quotient, start, first_zero, grade))
        angle = _relative_angle32(wave, x, quotient, tail, start)
    else:
        phase = shared("second polynomial", _phase(wave, quotient, start, grade))
        angle = (
            _angle32(wave, x, quotient, phase, start) if x.dtype == "float32" else _angle64(wave, x, quotient, phase)
        )
    amplitude = shared("polynomial", _amplitude(wave, quotient, start, grade))
    return sine(angle, amplitude, SINE_REACH, grade) * (square_root(quotient) * (1 / ROOT_SCALE))
