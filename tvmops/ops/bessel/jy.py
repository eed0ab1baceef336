"""Bessel functions of the first and second kinds.

near the origin   the series, with a logarithm and a pole for Y (DLMF 10.2, 10.8)
middle            one polynomial; in float32 it is centred on the first zero, and keeps relative accuracy there
far               amplitude * sin(x + phase - offset * pi), both fitted in 1 / x (DLMF 10.18)

In float32 the leading term of the phase is carried in two floats. An angle that is still too close to a multiple
of pi for that, or a huge one, is computed again in float64.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from math import inf
from typing import NamedTuple

from ...scalar.elementary import sine
from ...scalar.fits import Ball, exact_constant, fit, pi
from ...scalar.formats import GRADES, Grade
from ...scalar.intervals import between, piecewise, shared
from ...scalar.polynomial import Polynomial
from ...scalar.reduction import MODERATE, Reduced, reduce_huge, reduce_moderate
from ...scalar.value import Primitive, Value, flip_sign, fma, rarely, select, square_root
from ..registry import Elementwise, Limit, register
from .common import ROOT_SCALE, Singular, derivative_name, exact_bessel
from .derivatives import Family


class Intervals(NamedTuple):
    middle: tuple[float, float]
    far: float
    """Where it is past the middle, the series takes the gap."""
    zero: float | None = None
    """The zero in the middle, if the result must be relatively accurate at every zero."""

    @property
    def series_end(self) -> float:
        return self.middle[0] if self.middle[1] == self.far else self.far


_INTERVALS = {
    "j0": {"float32": Intervals((1.4, 3.6), 3.6, zero=2.404825557695773), "float64": Intervals((1.7, 4.3), 4.3)},
    "j1": {"float32": Intervals((1.95, 4.5), 4.5, zero=3.831705970207512), "float64": Intervals((1.9, 4.5), 4.5)},
    "y0": {"float32": Intervals((0.62, 1.2), 2.0, zero=0.8935769662791675), "float64": Intervals((1.9, 3.9), 3.9)},
    "y1": {"float32": Intervals((1.35, 3.0), 3.0, zero=2.197141326031017), "float64": Intervals((1.9, 3.9), 3.9)},
    "j1_slope": {"float32": Intervals((2.0, 4.5), 4.5), "float64": Intervals((2.0, 5.0), 5.0)},
    "y1_slope": {"float32": Intervals((2.4, 4.2), 4.2), "float64": Intervals((2.4, 4.5), 4.5)},
    "j1_bend": {"float32": Intervals((2.0, 4.5), 4.5), "float64": Intervals((2.0, 5.0), 5.0)},
    "y1_bend": {"float32": Intervals((3.0, 4.5), 4.5), "float64": Intervals((3.0, 5.0), 5.0)},
}
FLAT = 2.0**-30  # below this, J is its first term; working with less would make subnormals, which are slow
SINE_REACH = 1.8  # pi / 2, and the largest phase
RARE_MARGIN = 6.0  # an angle below this multiple of its inexact part may be more than an ULP off


@dataclass(frozen=True)
class Wave:
    """The formula of J or Y of order 0 or 1, or of its first or second derivative."""

    kind: str
    order: int
    rank: int = 0

    @property
    def name(self) -> str:
        return derivative_name(f"{self.kind}{self.order}", self.rank)

    @property
    def odd(self) -> bool:
        return (self.order + self.rank) % 2 == 1

    @property
    def lag(self) -> Fraction:
        """Far out, J + iY turns as e^(i (x - lag * pi))."""
        return Fraction(1 + 2 * self.order - 2 * self.rank, 4)

    @property
    def offset(self) -> Fraction:
        return self.lag - Fraction(self.kind == "j", 2)

    @property
    def lead(self) -> float:
        """The phase tends to lead / x."""
        return (4 * self.order**2 + 4 * self.rank - 1) / 8

    def exact(self, x: Ball, kind: str | None = None) -> Ball:
        return exact_bessel(kind or self.kind, self.order)(x)[self.rank]

    def polar(self, x: Ball) -> tuple[Ball, Ball]:
        """The exact amplitude and phase."""
        j, y = self.exact(x, "j"), self.exact(x, "y")
        sine, cosine = (x - x.pi() * float(self.lag)).sin_cos()
        return (j * j + y * y).sqrt(), ((y * cosine - j * sine) / (j * cosine + y * sine)).atan()

    def error_scale(self, x: Ball) -> Ball:
        """Near the origin and in the middle: the value, or near a zero the size of the wave."""
        return abs(self.exact(x)).max(x.min(1) / 4)

    def __call__(self, x: Value, grade: Grade) -> Value:
        return (self._first_kind if self.kind == "j" else self._second_kind)(x, grade)

    def _first_kind(self, signed: Value, grade: Grade) -> Value:
        x = select(abs(signed) < FLAT, FLAT, abs(signed))
        series = shared("polynomial", self._regular_series(x, self._intervals(x).series_end, grade))
        ordinary = between(abs(signed), FLAT, MODERATE[x.dtype])
        result = self._piecewise(x, series * abs(signed) if self.odd else series, ordinary, grade)
        return flip_sign(result, signed.bits) if self.odd else result

    def _second_kind(self, x: Value, grade: Grade) -> Value:
        origin = self._singular()
        series = origin.fits(self.name, self.exact, self.error_scale, x, self._intervals(x).series_end, grade)
        result = self._piecewise(x, origin.near(x, series, grade), between(x, high=MODERATE[x.dtype]), grade)
        return origin.complete(x, result, series, grade)

    def _piecewise(self, x: Value, near: Value, ordinary: Value, grade: Grade) -> Value:
        intervals = self._intervals(x)
        low, high = intervals.middle
        return piecewise(
            (x > intervals.far, self._far(x, intervals, grade)),
            (x > low if high == intervals.far else (x > low) & (x <= high), self._middle(x, intervals, grade)),
            otherwise=near,
            ordinary=ordinary,
        )

    def _far(self, x: Value, intervals: Intervals, grade: Grade) -> Value:
        quotient = shared("quotient", _reach(x) / x)
        amplitude = shared("polynomial", self._amplitude(quotient, intervals.far, grade))
        phase = shared("second polynomial", self._phase(quotient, intervals.far, grade, intervals.zero))
        angle = self._angle(x, quotient, phase, intervals, grade)
        return sine(angle, amplitude, SINE_REACH, grade) * (square_root(quotient) * (1 / ROOT_SCALE))

    def _middle(self, x: Value, intervals: Intervals, grade: Grade) -> Value:
        def target(x: Ball) -> tuple[Ball, Ball]:
            return self.exact(x), self.error_scale(x) if intervals.zero is None else self.exact(x)

        centre, residue = sum(intervals.middle) / 2, None
        if intervals.zero is not None:
            centre = x.format.round(intervals.zero)
            residue = x.format.round(exact_constant(f"{self.name}.residue", lambda one: self.exact(one * centre)))
        polynomial = fit(
            f"{self.name}.middle", grade, x, intervals.middle, target, centre=centre, constant_term=residue
        )
        return shared("second polynomial", polynomial)

    def _intervals(self, x: Value) -> Intervals:
        return _INTERVALS[self.name][x.dtype]

    def _singular(self) -> Singular:
        pole_order = self.order + self.rank
        return Singular(
            lambda x: 2 / x.pi() * self.exact(x, "j"),
            at_zero=inf if self.rank == 1 else -inf,
            pole=lambda: (0, -2, 2, -4)[pole_order] / pi(),
            pole_order=pole_order,
            odd=self.odd,
            lesser_pole=self.rank == 2,
        )

    def _regular_series(self, x: Value, end: float, grade: Grade) -> Polynomial:
        def target(square: Ball) -> tuple[Ball, Ball]:
            x = square.sqrt()
            return self.exact(x) / x**self.odd, self.error_scale(x) / x**self.odd

        leading = (1.0, 0.5, 0.5, -0.375)[self.order + self.rank]
        return fit(f"{self.name}.near", grade, x * x, (0.0, end * end), target, constant_term=leading)

    def _amplitude(self, quotient: Value, start: float, grade: Grade) -> Polynomial:
        """The amplitude's relative excess over sqrt(2 / (pi x))."""
        reach = _reach(quotient)

        def target(quotient: Ball) -> tuple[Ball, Ball]:
            ratio = self.polar(reach / quotient)[0] / quotient.sqrt() * ROOT_SCALE
            return ratio - 1, ratio

        return fit(f"{self.name}.amplitude", grade, quotient, (0.0, reach / start), target, centre=reach / start / 2)

    def _phase(self, quotient: Value, start: float, grade: Grade, first_zero: float | None = None) -> Polynomial:
        """The phase over the quotient. Given the first zero, what follows its leading term, over the cube."""
        reach = _reach(quotient)

        def target(quotient: Ball) -> tuple[Ball, Ball]:
            x = reach / quotient
            phase = self.polar(x)[1]
            if first_zero is None:
                return phase / quotient, 1 / quotient
            # Before the first far zero, the angle is never small.
            margin = (first_zero + 3 - x).max(0) / 4
            rest = phase - self.lead / x
            return rest / quotient**3, (RARE_MARGIN * abs(rest) + margin) / quotient**3

        name = f"{self.name}.phase{start}"
        return fit(name, grade, quotient, (0.0, reach / start), target, centre=reach / start / 2)

    def _angle(self, x: Value, quotient: Value, phase: Value, intervals: Intervals, grade: Grade) -> Value:
        """An angle of at most SINE_REACH whose sine is the wave's."""
        if x.dtype == "float64":
            return self._wide_angle(x, quotient, phase)
        reduced = reduce_moderate(x, self.offset)
        doubtful = x > MODERATE[x.dtype]
        if intervals.zero is None:
            angle = reduced.high + fma(quotient, phase, reduced.low)
        else:
            inverse = 1 / Fraction(_reach(x))
            # On the grid of `reduced.high`, so that their sum is exact.
            leading = fma(quotient, Fraction(self.lead) * inverse, 1.5) - 1.5
            rest = quotient * fma(fma(-leading, x, self.lead), inverse, quotient * quotient * phase)
            angle = (reduced.high + leading) + (rest + reduced.low)
            roundoff = abs(rest) + abs(reduced.low)
            doubtful |= (x > intervals.far) & (abs(angle) < roundoff * RARE_MARGIN)
        wide = x.astype("float64")
        wide_quotient = _reach(wide) / wide
        wide_phase = self._phase(wide_quotient, intervals.far, GRADES["float64"]).value
        again = self._wide_angle(wide, wide_quotient, wide_phase).astype(x.dtype)
        return rarely(doubtful, again, flip_sign(angle, reduced.parity))

    def _wide_angle(self, x: Value, quotient: Value, phase: Value) -> Value:
        def finish(reduced: Reduced) -> Value:
            return flip_sign(reduced.high + fma(quotient, phase, reduced.low), reduced.parity)

        # At infinity the amplitude is zero, and the angle gives only its sign.
        huge = select(x.equals(inf), 1.0, finish(reduce_huge(x, self.offset)))
        return rarely(x > MODERATE["float64"], huge, finish(reduce_moderate(x, self.offset)))


def _reach(x: Value) -> float:
    return x.format.round(ROOT_SCALE**2 * 2 / pi())


def _operator(kind: str, order: int, at_zero: Limit, derivative: Callable[[Value], Value] | None = None) -> Primitive:
    def pair(x: Value) -> tuple[Value, Value]:
        return (j0(x), j1(x)) if kind == "j" else (y0(x), y1(x))

    name = f"{kind}{order}"
    primitive = Family(kind, order, False, partial(Wave, kind, order), pair).primitive()
    used = {name, *(derivative_name(f"{kind}1", rank) for rank in (order, order + 1))}
    layouts = [layout for wave in used for layout in _INTERVALS[wave].values()]
    return register(
        Elementwise(
            name,
            f"The Bessel function of the {'first' if kind == 'j' else 'second'} kind of order {order}.",
            replace(primitive, derivative=derivative) if derivative else primitive,
            exact=exact_bessel(kind, order),
            symmetry="undefined" if kind == "y" else "odd" if order else "even",
            at_zero=at_zero,
            at_infinity=(0.0, 0.0, 0.0),
            ulps=4,
            oscillates=True,
            edges=tuple(sorted({*MODERATE.values(), *(edge for it in layouts for edge in (*it.middle, it.far))})),
        )
    ).primitive


j0: Primitive = _operator("j", 0, (1.0, 0.0, -0.5), lambda x: -j1(x))
j1: Primitive = _operator("j", 1, (0.0, 0.5, 0.0))
y0: Primitive = _operator("y", 0, (-inf, inf, -inf), lambda x: -y1(x))
y1: Primitive = _operator("y", 1, (-inf, inf, -inf))
