"""Any combination of I and K at a point of the first quadrant, or a derivative of it.

region                                       method
|w| >= 18 and v^2 <= 2.5 |w|                 `hankel.py`
|w| up to about 3, and v < 44                `temme.py`
|w| < 64, where Debye's expansions fail      `weniger.py`
all the rest                                 `debye.py`

Each method gives both functions, with their exponential factors kept apart until each has its weight. Its `lanes` are
those that it serves: in the others, its loops end at once.
"""

from fractions import Fraction
from typing import NamedTuple

from ....scalar.complex import Complex
from ....scalar.fits import pi
from ....scalar.reduction import MODERATE, reduce_huge
from ....scalar.value import Value, fma, is_nan, rarely, select
from . import debye, hankel, temme, weniger
from .arithmetic import choose, from_real, norm, times_exp, unit_circle
from .derivatives import differentiated
from .point import Point, Solutions, Term

_OUT_OF_RANGE = 1500.0  # from this Re w on, e^w overflows and e^-w underflows, whatever float multiplies them


class Weights(NamedTuple):
    """Of the two terms of `Solutions`."""

    i: Complex
    k: Complex

    def times(self, factor: Complex | Value) -> "Weights":
        return Weights(self.i * factor, self.k * factor)


class Scale(NamedTuple):
    """A factor e^(rate w), or e^(rate Re w). The rate is 1 or -1, and where it is 1, I must have no weight."""

    rate: Value
    is_holomorphic: bool


def regions(point: Point) -> list[Value]:
    """The conditions of the first three methods, of which the first that holds decides."""
    is_small = temme.is_small(point.w)
    is_moderate = ~is_small & (norm(point.w) < debye.TURNING_RADIUS**2) & ~debye.converges(point)
    return [hankel.converges(point), is_moderate, is_small & (point.v < temme.HIGHEST_ORDER)]


def _either(condition: Value, chosen: Solutions, otherwise: Solutions) -> Solutions:
    def term(a: Term, b: Term) -> Term:
        derivatives = [choose(condition, *pair) for pair in zip(a.derivatives, b.derivatives, strict=True)]
        return Term(derivatives, select(condition, a.exponent, b.exponent))

    return Solutions(
        term(chosen.i, otherwise.i),
        term(chosen.k, otherwise.k),
        condition & chosen.is_split | ~condition & otherwise.is_split,
        select(condition, chosen.removed_rate, otherwise.removed_rate),
        condition & chosen.lacks_k | ~condition & otherwise.lacks_k,
    )


def _solutions(point: Point) -> Solutions:
    is_far, is_moderate, is_small = regions(point)
    found = debye.expansion(point, ~is_far & ~is_moderate & ~is_small)
    found = _either(is_small, temme.series(point, is_small), found)
    found = _either(is_moderate, weniger.by_recurrence(point, is_moderate & ~is_far), found)
    return _either(is_far, hankel.expansion(point), found)


def wave_of(point: Point) -> Complex:
    """e^(i Im w). Only Hankel's expansion reaches a huge w."""
    y = hankel.finite(point.w).imag
    huge = reduce_huge(y, Fraction(0))
    reduced = huge.high + select((huge.parity >> 63).equals(0), huge.low, huge.low + pi())
    return unit_circle(rarely(hankel.converges(point) & (y > MODERATE["float64"]), reduced, y))


def lift_of(point: Point) -> Value:
    """A factor for where only signs count, so that a tiny phase does not underflow before e^w makes it overflow."""
    x = hankel.finite(point.w).real
    return select(hankel.converges(point) & (x > _OUT_OF_RANGE), 2.0**600, x.like(1.0))


def _derivative(term: Term, own_rate: Value, point: Point, scale: Scale | None, by_imag: int) -> Complex:
    """So many of the derivatives are by Im w, and the rest by Re w."""
    along_real = along_imag = own_rate
    if scale and scale.is_holomorphic:
        along_real = along_imag = own_rate + scale.rate
    elif scale:  # on the axis the scale has a kink, and the mean of its slopes on the two sides is 0
        along_real = select(point.w.real.equals(0.0), own_rate, own_rate + scale.rate)
    derivatives = term.derivatives
    for rate in [along_real] * (point.times - by_imag) + [along_imag] * by_imag:
        derivatives = differentiated(derivatives, rate)
    return derivatives[0]


def with_waves(i: Complex, k: Complex, is_split: Value, wave: Complex, scale: Scale | None) -> tuple[Complex, Complex]:
    """Times the phases of the factors that were split off, and of the scale."""
    back = wave.conjugate()
    if not (scale and scale.is_holomorphic):
        return choose(is_split, i * wave, i), choose(is_split, k * back, k)
    rises = scale.rate > 0.0
    of_k = choose(is_split, choose(rises, from_real(wave.real.like(1.0)), back * back), choose(rises, wave, back))
    return choose(is_split, i, i * back), k * of_k


def combination(point: Point, weights: Weights, scale: Scale | None, by_imag: int) -> Complex:
    """Its derivative, taken `by_imag` times by Im w, and otherwise by Re w."""
    found, zero, x = _solutions(point), point.order.like(0.0), hankel.finite(point.w).real
    i = _derivative(found.i, found.removed_rate, point, scale, by_imag)
    k = _derivative(found.k, -found.removed_rate, point, scale, by_imag)
    wave = wave_of(point)
    i, k = with_waves(i, k, found.is_split, wave if scale else wave * lift_of(point), scale)

    # On the imaginary axis the terms are J and -(Y + i J). Taking only J and Y from them makes real results exactly
    # real, and keeps J where it is far smaller than Y.
    is_on_axis = point.is_steep & (point.is_zero if scale and scale.is_holomorphic else x.equals(0.0))
    i_on_axis, k_on_axis = (Complex(zero, z.imag) if point.times % 2 else Complex(z.real, zero) for z in (i, k))
    i = choose(is_on_axis, i_on_axis * select(found.lacks_k, 2.0, zero.like(1.0)), i)
    k = choose(is_on_axis, k_on_axis, k)
    i_weight = choose(is_on_axis, weights.i - weights.k.times_i(), weights.i)
    k_weight = choose(found.lacks_k & ~is_on_axis, weights.k + weights.i.times_i() * 0.5, weights.k)

    split = select(found.is_split, 1.0, zero)
    i_rate, k_rate = (split + scale.rate, scale.rate - split) if scale else (split, -split)
    i = times_exp(i * i_weight, fma(i_rate, x, found.i.exponent))
    k = times_exp(k * k_weight, fma(k_rate, x, found.k.exponent))
    total = i + k
    if point.times:  # both may overflow toward w = 0, where K has the stronger pole
        total = Complex(select(is_nan(total.real), k.real, total.real), select(is_nan(total.imag), k.imag, total.imag))
    for _ in range(by_imag % 4):
        total = total.times_i()
    return total
