"""Ai, Ai', Bi and Bi' at a complex z, from the terms `minus` and `plus` of `expansions.py`.

The lower half-plane is the mirror image of the upper. There, by DLMF 9.2.11 and 9.2.12:

arg z up to 2 pi / 3     Ai = minus               Bi = i minus + 2 plus
beyond                   Ai = minus + i plus      Bi = i minus + plus

Where a term that counts cannot be summed, the function is Maclaurin's series instead.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from ....scalar.complex import Complex
from ....scalar.double_word import DoubleWord
from ....scalar.fits import pi
from ....scalar.modulus import is_infinite_point, scaled_point
from ....scalar.value import Value, at_least, at_most, flip_sign, fma, is_nan, select, square_root
from ..complex.arithmetic import (
    DOUBLE,
    choose,
    from_real,
    polynomial,
    reciprocal,
    reciprocal_root,
    times_exp,
    unit_circle,
)
from ..real_ik.parts import EXPONENT_LIMIT, normal_exp
from . import expansions
from .expansions import AMPLITUDE, CANCELLATION, FAR, LARGEST, SERIES_TERMS, by_equation

STOKES_SLOPE = 0.125
"""Nearer the positive axis than this, `minus` is negligible in Bi, but would spoil its small imaginary part."""
_VANISHING = 350.0  # beyond this |Re zeta|, the smaller term is dropped
_HUGE = 2.0**100


def _root(square: DoubleWord) -> DoubleWord:
    high = square_root(square.high)
    return DoubleWord(high, (fma(-high, high, square.high) + square.low) / at_least(high + high, sys.float_info.min))


class _Point(NamedTuple):
    """A finite z of the upper half-plane."""

    z: Complex
    root: Complex
    inverse_fourth_root: Complex
    growth: Value
    """Re zeta."""
    sign: Value
    """That of Re zeta, even where it underflows: 1, 0 or -1."""
    wave: Complex
    """e^(i Im zeta)."""
    size: Value
    """|zeta|."""
    is_left: Value
    """Whether arg z > 2 pi / 3."""

    @classmethod
    def of(cls, anywhere: Complex) -> "_Point":
        """With r = |z|, z^(3/2) = (2 x - r) Re sqrt(z) + i (2 x + r) Im sqrt(z). All of that needs double words."""
        x, y = at_least(at_most(anywhere.real, LARGEST), -LARGEST), at_most(abs(anywhere.imag), LARGEST)
        scaled = scaled_point(x, y)
        r = _root(DoubleWord.product(scaled.x, scaled.x) + DoubleWord.product(scaled.y, scaled.y))
        larger = _root((r + abs(scaled.x)) * x.like(0.5)) * scaled.root_of_unit
        divisor = DoubleWord(at_least(larger.high * 2.0, sys.float_info.min), larger.low * 2.0)
        smaller = DoubleWord(y, y.like(0.0)) / divisor
        u, v = DoubleWord.select(x < 0.0, smaller, larger), DoubleWord.select(x < 0.0, larger, smaller)
        below, above = (-r + scaled.x * 2.0).normalised, (r + scaled.x * 2.0).normalised

        growth = (u * below * DoubleWord.of(Fraction(2, 3), x)).rounded * scaled.unit
        sign = select((x > 0.0) | (y > 0.0), flip_sign(x.like(1.0), below.high.bits), 0.0)
        angle = v * above * DoubleWord.of(4 / (3 * pi()), x)
        turns = expansions.within_one_turn(angle.high * scaled.unit, angle.low * scaled.unit)
        root, modulus = Complex(u.high, v.high), r.high * scaled.unit
        size = modulus * square_root(modulus) * (2 / 3)
        inverse = reciprocal_root(root * 0.25, 0.5)
        return cls(Complex(x, y), root, inverse, growth, sign, unit_circle(quarter_turns=turns), size, above.high < 0.0)

    @property
    def inverse_root(self) -> Complex:
        return self.inverse_fourth_root * self.inverse_fourth_root

    @property
    def inverse(self) -> Complex:
        return self.inverse_root * self.inverse_root

    @property
    def is_far(self) -> Value:
        return self.size >= FAR

    @property
    def series_serves(self) -> tuple[Value, Value]:
        """For Ai, and for Bi."""
        margins = self.size + self.growth, self.size - abs(self.growth)
        return ~self.is_far & (margins[0] < CANCELLATION), ~self.is_far & (margins[1] < CANCELLATION)

    @property
    def ratio(self) -> Value:
        """e^(-2 |Re zeta|): the smaller exponential over the larger."""
        return select(abs(self.growth) < _VANISHING, normal_exp(DOUBLE)(abs(self.growth) * -2.0), 0.0)


def _terms(point: _Point, is_slope: bool, times: int = 0) -> list[Complex]:
    """`minus` and `plus` without their exponentials. Their derivatives are right only where the point is far."""
    t = point.inverse * point.inverse_root * 1.5

    def at_both_signs(coefficients: Sequence[float]) -> list[Complex]:
        even, odd = (polynomial(t * t, coefficients[first::2]) for first in (0, 1))
        return [even - odd * t, even + odd * t]

    sums = at_both_signs(expansions.asymptotic(is_slope, times))
    if not times:
        tops, bottoms = map(at_both_signs, expansions.pade(is_slope))
        near = [top * reciprocal(bottom) * each + 1.0 for top, bottom, each in zip(tops, bottoms, (-t, t), strict=True)]
        sums = [choose(point.is_far, *pair) for pair in zip(sums, near, strict=True)]
    amplitude = (point.inverse_fourth_root * point.root if is_slope else point.inverse_fourth_root) * AMPLITUDE
    for _ in range(times):
        amplitude = amplitude * point.inverse
    return [sums[0] * (-amplitude if is_slope else amplitude), sums[1] * amplitude]


def _scaled_ai(point: _Point, minus: Complex, plus: Complex) -> Complex:
    has_plus = point.is_left & (point.ratio > 0.0)
    return choose(has_plus, minus + (plus * (point.wave * point.wave * point.ratio)).times_i(), minus)


def _scaled_bi(point: _Point, minus: Complex, plus: Complex) -> Complex:
    rises, one = point.growth > 0.0, point.growth.like(1.0)
    of_minus = select(point.z.imag < point.z.real * STOKES_SLOPE, 0.0, select(rises, point.ratio, one))
    of_plus = select(rises, one, point.ratio) * select(point.is_left, one, 2.0)

    def weighted(term: Complex, weight: Value) -> Complex:
        return choose(weight > 0.0, term * weight, from_real(one.like(0.0)))  # a high derivative may have overflowed

    return weighted((minus * point.wave.conjugate()).times_i(), of_minus) + weighted(plus * point.wave, of_plus)


def _pairs(
    point: _Point, of_series: Sequence[Complex | None], of_terms: Sequence[Complex | None]
) -> list[list[Complex]]:
    """Ai and Bi, each with its slope: Maclaurin's series or else the scaled terms, times any factor that is given."""

    def times(number: Complex, factor: Complex | None) -> Complex:
        return number * factor if factor else number

    z = point.z
    series = expansions.from_maclaurin(z, [polynomial(z * z * z, each) for each in expansions.maclaurin(SERIES_TERMS)])
    return [
        [
            choose(
                point.series_serves[kind],
                times(series[kind][is_slope], of_series[kind]),
                times(combine(point, *_terms(point, is_slope)), of_terms[kind]),
            )
            for is_slope in (False, True)
        ]
        for kind, combine in enumerate((_scaled_ai, _scaled_bi))
    ]


def _finished(result: Complex, z: Complex, by_imag: int, is_real_on_axis: Value) -> Complex:
    """From a derivative at the `_Point` of z, that at z itself."""
    zero, on_axis = z.real.like(0.0), is_real_on_axis & z.imag.equals(0.0)
    result = choose(on_axis, Complex(zero, result.imag) if by_imag % 2 else Complex(result.real, zero), result)
    oscillates = (z.real < -LARGEST) & z.imag.equals(0.0)
    real, imag = (
        select(is_infinite_point(z.real, z.imag), expansions.limit(part, oscillates), part)
        for part in (result.real, result.imag)
    )
    mirrored = (
        Complex(flip_sign(real, z.imag.bits), imag) if by_imag % 2 else Complex(real, flip_sign(imag, z.imag.bits))
    )
    return choose(is_nan(abs(z.real) + abs(z.imag)), Complex(zero.like(math.nan), zero.like(math.nan)), mirrored)


def airy(z: Complex, times: int) -> list[Complex]:
    """The four results, each differentiated so many times. Their exponentials come last, so nothing overflows early."""
    point, results = _Point.of(z), []
    # Where only a result's sign is left to find, a smaller z keeps the products of Airy's equation finite.
    scaled = scaled_point(point.z.real, point.z.imag)
    is_settled = (scaled.unit > _HUGE) & (abs(point.growth) > 2 * EXPONENT_LIMIT)
    factor = choose(is_settled, Complex(scaled.x, scaled.y), point.z)
    pairs = _pairs(point, (None, None), (point.wave.conjugate(), None))
    for pair, is_series, exponent in zip(pairs, point.series_serves, (-point.growth, abs(point.growth)), strict=True):
        results += [times_exp(each, select(is_series, 0.0, exponent)) for each in by_equation(factor, pair, times)[-2:]]
    return [_finished(each, z, 0, z.imag.equals(0.0)) for each in results]


def _turned(z: Complex, quarter_turns: int) -> Complex:
    return _turned(z.times_i(), quarter_turns - 1) if quarter_turns % 4 else z


def _leibniz(a: Callable[[int, int], Complex], b: Callable[[int, int], Complex | None], m: int, n: int) -> Complex:
    """A product's derivative, m times by x and n times by y, from those of its factors. None stands for 1."""
    terms = []
    for j in range(m + 1):
        for k in range(n + 1):
            term, factor, count = a(j, k), b(m - j, n - k), math.comb(m, j) * math.comb(n, k)
            term = term * factor if factor else term
            terms.append(term * count if count > 1 else term)
    return sum(terms[1:], terms[0])


def _with_exponential(point: _Point, h: Sequence[Complex], rates: Complex, by_real: int, by_imag: int) -> Complex:
    """The derivative of h e^p, over e^p, where p = rates.real Re zeta + i rates.imag Im zeta.

    `h` lists the derivatives of a holomorphic function.
    """
    of_zeta = [point.root, point.inverse_root * 0.5]  # from the first derivative on
    for k in range(1, by_real + by_imag):
        of_zeta.append(of_zeta[-1] * point.inverse * (0.5 - k))

    def of_exponent(m: int, n: int) -> Complex:
        turned = _turned(of_zeta[m + n - 1], n)
        return Complex(turned.real * rates.real, turned.imag * rates.imag)

    @functools.cache
    def of_exponential(m: int, n: int) -> Complex | None:
        if m:
            return _leibniz(lambda j, k: of_exponent(j + 1, k), of_exponential, m - 1, n)
        return _leibniz(lambda j, k: of_exponent(j, k + 1), of_exponential, m, n - 1) if n else None

    return _leibniz(lambda j, k: _turned(h[j + k], k), of_exponential, by_real, by_imag)


def airye(z: Complex, by_real: int, by_imag: int) -> list[Complex]:
    """Ai and Ai' times e^zeta, and Bi and Bi' times e^-|Re zeta|, differentiated so many times by each part of z.

    Far out, the scale's slope would cancel the function's. So each term's exponential takes in the scale first.
    """
    point, times, one = _Point.of(z), by_real + by_imag, z.real.like(1.0)
    of_ai, of_bi = (normal_exp(DOUBLE)(exponent) for exponent in (point.growth, -abs(point.growth)))
    pairs = _pairs(point, (point.wave * of_ai, from_real(of_bi)), (None, None))
    sign = point.sign  # where it is 0 the scale of Bi has a kink, and takes the mean of its slopes on the two sides

    def derivative(h: Sequence[Complex], of_growth: Value, of_angle: float) -> Complex:
        return _with_exponential(point, h, Complex(of_growth, one.like(of_angle)), by_real, by_imag)

    def result(is_bi: bool, is_slope: bool) -> Complex:
        if not times:
            return pairs[is_bi][is_slope]
        unscaled = by_equation(point.z, pairs[is_bi], times)[is_slope:]
        minus, plus = zip(*(_terms(point, is_slope, k) for k in range(times + 1)), strict=True)
        if is_bi:
            far = _scaled_bi(point, derivative(minus, -one - sign, -1), derivative(plus, one - sign, 1))
            return choose(point.is_far, far, derivative(unscaled, -sign, 0))
        far = _scaled_ai(point, _turned(minus[-1], by_imag), derivative(plus, one + one, 2))
        return choose(point.is_far, far, derivative(unscaled, one, 1))

    return [
        _finished(result(is_bi, is_slope), z, by_imag, z.imag.equals(0.0) if is_bi else z.real >= 0.0)
        for is_bi in (False, True)
        for is_slope in (False, True)
    ]
