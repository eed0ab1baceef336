"""Ai, Ai', Bi and Bi' at a real x.

x                   Ai                  Bi
below -3.8          Pade, as a wave     the same
up to 2.4           Maclaurin           Maclaurin
up to 9             Pade                Maclaurin
beyond              asymptotic          asymptotic
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from ....scalar.complex import Complex
from ....scalar.double_word import DoubleWord
from ....scalar.fits import pi
from ....scalar.intervals import piecewise
from ....scalar.polynomial import Polynomial, horner
from ....scalar.value import Value, at_most, fma, select, square_root
from ..complex.arithmetic import DOUBLE, norm, unit_circle
from ..real_ik.parts import normal_exp
from . import expansions
from .expansions import AMPLITUDE, CANCELLATION, FAR, LARGEST, SERIES_TERMS, by_equation, modulus_at

EDGES = WAVES_BELOW, SERIES_UP_TO, FAR_FROM = -modulus_at(CANCELLATION), modulus_at(CANCELLATION / 2), modulus_at(FAR)
_OUT_OF_RANGE = 160.0  # Ai and its derivatives have underflowed here, and e^(zeta / 2) is still finite


class _Size(NamedTuple):
    """Powers of |x|."""

    power: DoubleWord
    """The 3/2 power."""
    inverse_zeta: Value
    amplitudes: tuple[Value, Value]
    """Of a term and of its slope."""

    @classmethod
    def of(cls, size: Value) -> "_Size":
        root = square_root(size)
        fourth_root = square_root(root)
        inverse = 1.0 / fourth_root
        inverse_root = inverse * inverse
        power = DoubleWord(root, fma(-root, root, size) * (inverse_root * 0.5)) * size
        inverse_zeta = inverse_root * inverse_root * (inverse_root * 1.5)
        return cls(power, inverse_zeta, (inverse * AMPLITUDE, fourth_root * AMPLITUDE))

    def exp(self, multiple: Fraction) -> tuple[Value, Value]:
        """e^(multiple zeta) and its reciprocal."""
        exponent = self.power * DoubleWord.of(multiple * Fraction(2, 3), self.inverse_zeta)
        rough = normal_exp(DOUBLE)(exponent.high)
        growth = fma(rough, exponent.low, rough)
        return growth, 1.0 / growth


def _maclaurin(x: Value, terms: int) -> tuple[list[Value], list[Value]]:
    return expansions.from_maclaurin(x, [horner(x * x * x, each) for each in expansions.maclaurin(terms)])


def _results(x: Value, times: int, ai: Sequence[Value], bi: Sequence[Value]) -> tuple[Value, ...]:
    return (*by_equation(x, ai, times)[-2:], *by_equation(x, bi, times)[-2:])


def _waves(x: Value, times: int) -> tuple[Value, ...]:
    """The two terms are conjugates but for a factor, so Ai and Bi are the parts of one."""
    finite = at_most(-x, LARGEST)
    size = _Size.of(finite)
    t, angle = size.inverse_zeta, size.power * DoubleWord.of(4 / (3 * pi()), x)
    wave = unit_circle(quarter_turns=0.5 - expansions.within_one_turn(angle.high, angle.low))

    def term(is_slope: bool) -> Complex:
        top, bottom = (Complex(horner(t * -t, c[::2]), horner(t * -t, c[1::2]) * t) for c in expansions.pade(is_slope))
        series = (top * bottom.conjugate()).times_i() * (t / norm(bottom)) + 1.0
        return series * wave * (size.amplitudes[is_slope] * 2.0)

    value, slope = term(False), term(True).times_i()
    results = _results(-finite, times, (value.real, slope.real), (value.imag, slope.imag))
    limits = [math.nan if times + is_slope else 0.0 for is_slope in (0, 1, 0, 1)]
    return tuple(select(x < -LARGEST, *pair) for pair in zip(limits, results, strict=True))


def _near_zero(x: Value, times: int, is_scaled: bool) -> tuple[Value, ...]:
    ai, bi = _maclaurin(x, 17)
    if is_scaled:
        growth = normal_exp(DOUBLE)(select(x < 0.0, 0.0, x * square_root(abs(x)) * (2 / 3)))
        ai, bi = [each * growth for each in ai], [each * (1.0 / growth) for each in bi]
    return _results(x, times, ai, bi)


def _moderate(x: Value, times: int, is_scaled: bool) -> tuple[Value, ...]:
    size, (_, bi) = _Size.of(abs(x)), _maclaurin(x, SERIES_TERMS)
    t, (_, decay) = -size.inverse_zeta, size.exp(Fraction(1))

    def term(is_slope: bool) -> Value:
        top, bottom = (Polynomial(t, each).value for each in expansions.pade(is_slope))
        return fma(t, top / bottom, 1.0) * size.amplitudes[is_slope]

    ai = [term(False), -term(True)]
    if is_scaled:
        return _results(x, times, ai, [each * decay for each in bi])
    return _results(x, times, [each * decay for each in ai], bi)


def _far(x: Value, times: int, is_scaled: bool) -> tuple[Value, ...]:
    x = x if is_scaled else at_most(x, _OUT_OF_RANGE)
    size, ai, bi = _Size.of(x), [], []
    t = size.inverse_zeta
    for is_slope in (False, True):
        even, odd = (horner(t * t, expansions.asymptotic(is_slope)[first::2]) for first in (0, 1))
        ai.append(fma(-t, odd, even) * (-size.amplitudes[True] if is_slope else size.amplitudes[False]))
        bi.append(fma(t, odd, even) * (size.amplitudes[is_slope] * 2.0))
    results = _results(x, times, ai, bi)
    if is_scaled:
        return results
    growth, decay = size.exp(Fraction(1, 2))
    return tuple(each * half * half for each, half in zip(results, (decay, decay, growth, growth), strict=True))


def _by_interval(x: Value, times: int, is_scaled: bool) -> tuple[Value, ...]:
    return piecewise(
        (x < WAVES_BELOW, _waves(x, times)),
        (x <= SERIES_UP_TO, _near_zero(x, times, is_scaled)),
        (x < FAR_FROM, _moderate(x, times, is_scaled)),
        otherwise=_far(x, times, is_scaled),
    )


def airy(x: Value, times: int) -> tuple[Value, ...]:
    """The four results, each differentiated so many times."""
    return _by_interval(x, times, is_scaled=False)


def airye(x: Value) -> tuple[Value, ...]:
    """At x < 0 the scale of Bi is 1. That of Ai is complex there, and is left out."""
    return _by_interval(x, 0, is_scaled=True)
