"""Modified Bessel functions of the first kind. Each is its scaled form, times e^|x| unless that is the one wanted.

[0, FAR]     a rough rational function, times 1 + x Q(x)
(FAR, inf)   x^(-1/2) (1 + Q(1 / x)) (DLMF 10.40)

The derivatives of the scaled forms fall as x^(-3/2) and x^(-5/2), by cancellation, so they have fits of their own.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import NamedTuple

from ...scalar.elementary import EXP_LIMIT, exponential, within_exp_limit
from ...scalar.fits import Ball, exact_constant, fit, pi
from ...scalar.formats import Grade
from ...scalar.intervals import between, piecewise, shared
from ...scalar.polynomial import Polynomial
from ...scalar.value import Primitive, Value, flip_sign, fma, select
from ..registry import Elementwise, register
from .common import ROOT_SCALE, Decay, ball, derivative_name, exact_bessel
from .derivatives import Family

FAR = {"bfloat": 2.25, "half": 2.75, "single": 4.0, "double": 7.0}


class Rough(NamedTuple):
    """A rational function that is exact at the origin and within some percent up to FAR, so that Q is small."""

    denominator: list[float]
    root: float | None = None
    """The numerator is x if this is 0, 1 if it is None, and otherwise 1 - x / z for the zero z near it."""
    height: float = 1.0
    """A factor of the numerator, for a value at the origin whose reciprocal is no float."""


_I0 = Rough([1.0, 1.25, -0.0685])
_I1 = Rough([2.0, 2.125, 0.71875], root=0.0)
_ROUGH = {
    "i0": _I0,
    "i0e": _I0,
    "i1": _I1,
    "i1e": _I1,
    "i1_slope": Rough([2.0, 1.5, -0.125]),
    "i0e_slope": Rough([-1.0, -1.25, -1.75]),
    "i1e_slope": Rough([2.0, 2.0, 3.0], root=1.545),
    "i1_bend": Rough([1.0, 1.125, 0.28125], root=0.0, height=0.375),
    "i0e_bend": Rough([1.0, 2.0, 0.125, 1.75], height=1.5),
    "i1e_bend": Rough([-1.0, -1.5, 0.0, -1.625], root=2.78),
}


@dataclass(frozen=True)
class _Formula:
    """Of I of order 0 or 1, or of its first or second derivative."""

    order: int
    scaled: bool
    rank: int

    def __call__(self, signed: Value, grade: Grade) -> Value:
        x = abs(signed) if self.scaled else within_exp_limit(abs(signed))
        amplitude, correction = piecewise(
            (x <= FAR[grade.name], self._near(x, grade)),
            otherwise=self._far(x, grade),
            ordinary=between(abs(signed), high=None if self.scaled else EXP_LIMIT[x.dtype]),
        )
        odd = (self.order + self.rank) % 2
        if self.scaled:
            result = fma(amplitude, correction, amplitude)
            result = select(x.equals(0.0), 0.0, result) if self.rank and odd else result  # the kink
        else:
            result = exponential(x, 1, grade).times(amplitude, correction)
        return flip_sign(result, signed.bits) if odd else result

    def _near(self, x: Value, grade: Grade) -> tuple[Value, Value]:
        """The rough function, and the relative correction to it."""
        rough, end = _ROUGH[self._name], FAR[grade.name]
        denominator = [x.format.round(c) for c in rough.denominator]
        zero = exact_constant(f"{self._name}.zero", partial(self._zero_near, rough.root)) if rough.root else None

        def target(x: Ball) -> tuple[Ball, Ball]:
            numerator = 1 - x / ball(zero, x) if zero else 1 if rough.root is None else x
            ratio = self._exact(x) / (numerator * rough.height) * sum(c * x**k for k, c in enumerate(denominator))
            return (ratio - 1) / x, ratio / x

        numerator = fma(x, -1 / zero, 1.0) if zero else x.like(1.0) if rough.root is None else x
        numerator = numerator if rough.height == 1 else numerator * rough.height
        polynomial = fit(f"{self._name}.near", grade, x, (0.0, end), target, centre=0.55 * end)
        return shared("quotient", numerator / Polynomial(x, denominator).value), shared("polynomial", polynomial) * x

    def _far(self, x: Value, grade: Grade) -> tuple[Value, Value]:
        """The leading term, which is 1 / sqrt(2 pi x) or its derivative, and the relative correction to it."""
        # The unscaled forms overflow long before the quotient is subnormal.
        decay = Decay(1 / (2 * pi()), self.rank, ROOT_SCALE) if self.scaled else Decay(1 / (2 * pi()))
        reach = x.format.round(decay.reach)

        def target(quotient: Ball) -> tuple[Ball, Ball]:
            ratio = self._exact(reach / quotient) / decay.exact(quotient)
            return ratio - 1, ratio

        quotient, largest = shared("quotient", reach / x), reach / FAR[grade.name]
        polynomial = fit(f"{self._name}.far", grade, quotient, (0.0, largest), target, centre=largest / 2)
        return decay.value(quotient), shared("polynomial", polynomial)

    def _zero_near(self, guess: float, one: Ball) -> Ball:
        x = guess * one
        for _ in range(8):
            value, slope = exact_bessel("i", self.order, scaled=True)(x)[self.rank : self.rank + 2]
            x = (x - value / slope).mid()
        return x

    @property
    def _name(self) -> str:
        return derivative_name(f"i{self.order}{'e' * self.scaled}", self.rank)

    def _exact(self, x: Ball) -> Ball:
        """Times e^-x, unless it is scaled already."""
        value = exact_bessel("i", self.order, self.scaled)(x)[self.rank]
        return value if self.scaled else value / x.exp()


def _operator(name: str, order: int, scaled: bool) -> Primitive:
    primitive = Family("i", order, scaled, partial(_Formula, order, scaled), lambda x: (i0e(x), i1e(x))).primitive()
    return register(
        Elementwise(
            name,
            f"The modified Bessel function of the first kind of order {order}{', times exp(-|x|)' * scaled}.",
            primitive if order or scaled else replace(primitive, derivative=lambda x: i1(x)),
            exact=exact_bessel("i", order, scaled),
            symmetry="odd" if order else "even",
            at_zero=(0.0, 0.5, 0.0) if order else (1.0, 0.0, 1.5 if scaled else 0.5),
            at_infinity=(0.0, 0.0, 0.0) if scaled else (inf, inf, inf),
            ulps=4,
            edges=tuple(FAR.values()),
        )
    ).primitive


i0 = _operator("i0", 0, False)
i0e: Primitive = _operator("i0e", 0, True)
i1: Primitive = _operator("i1", 1, False)
i1e: Primitive = _operator("i1e", 1, True)
