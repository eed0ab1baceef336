"""Modified Bessel functions of the second kind.

(0, 1]     the series at the origin, with its logarithm and pole (DLMF 10.31)
(1, inf)   x^(-1/2) (1 + Q(x^(-1/2))), times e^-x unless scaled (DLMF 10.40)

The derivatives of the scaled forms fall as x^(-3/2) and x^(-5/2), by cancellation, so they have fits of their own.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from math import comb, inf, sqrt

from ...scalar.elementary import EXP_LIMIT, exponential, within_exp_limit
from ...scalar.fits import Ball, fit, pi
from ...scalar.formats import Grade
from ...scalar.intervals import between, piecewise, shared
from ...scalar.value import Primitive, Value, fma, square_root
from ..registry import Elementwise, register
from .common import ROOT_SCALE, Decay, Singular, derivative_name, exact_bessel
from .derivatives import Family

FAR = 1.0


@dataclass(frozen=True)
class _Formula:
    """Of K of order 0 or 1, or of its first or second derivative."""

    order: int
    scaled: bool
    rank: int

    def __call__(self, x: Value, grade: Grade) -> Value:
        origin = self._origin()
        series = origin.fits(self._name, self._exact, self._exact, x, FAR, grade)
        result = piecewise(
            (x <= FAR, origin.near(x, series, grade)),
            otherwise=self._far(x, grade),
            ordinary=between(x, high=None if self.scaled else EXP_LIMIT[x.dtype]),
        )
        return origin.complete(x, result, series, grade)

    def _origin(self) -> Singular:
        def log_factor(x: Ball) -> Ball:
            """K_n holds (-1)^(n+1) I_n log x."""
            f, rank = exact_bessel("i", self.order)(x), self.rank
            part = x.exp() * sum(comb(rank, k) * f[k] for k in range(rank + 1)) if self.scaled else f[rank]
            return part if self.order else -part

        sign, pole_order = (-1) ** self.rank, self.order + self.rank
        return Singular(
            log_factor,
            at_zero=sign * inf,
            pole=lambda: Fraction(sign * (0, 1, 1, 2)[pole_order]),
            pole_order=pole_order,
            odd=pole_order % 2 == 1 and not self.scaled,
            stride=1 if self.scaled else 2,
            lesser_pole=self.rank == 2,
        )

    def _far(self, x: Value, grade: Grade) -> Value:
        """The leading term is sqrt(pi / 2x) e^-x. Where scaled, it is sqrt(pi / 2x) or its derivative."""
        decay = Decay(pi() / 2, self.rank if self.scaled else 0, ROOT_SCALE)
        reach, sign = x.format.round(decay.reach), (-1) ** self.rank

        def target(root: Ball) -> tuple[Ball, Ball]:
            x = reach / root**2
            ratio = self._exact(x) / decay.exact(root**2) * (1 if self.scaled else sign * x.exp())
            return ratio - 1, ratio

        quotient, largest = shared("quotient", reach / x), sqrt(reach / FAR)
        root = square_root(quotient)
        polynomial = fit(f"{self._name}.far", grade, root, (0.0, largest), target, centre=largest / 2)
        correction = shared("polynomial", polynomial)
        if self.scaled:
            amplitude = decay.value(quotient)
            return fma(amplitude, correction, amplitude)
        return exponential(within_exp_limit(x), -1, grade).times(root, correction, sign / ROOT_SCALE)

    @property
    def _name(self) -> str:
        return derivative_name(f"k{self.order}{'e' * self.scaled}", self.rank)

    def _exact(self, x: Ball) -> Ball:
        return exact_bessel("k", self.order, self.scaled)(x)[self.rank]


def _operator(name: str, order: int, scaled: bool) -> Primitive:
    def pair(x: Value) -> tuple[Value, Value]:
        return (k0e(x), k1e(x)) if scaled else (k0(x), k1(x))

    primitive = Family("k", order, scaled, partial(_Formula, order, scaled), pair).primitive()
    return register(
        Elementwise(
            name,
            f"The modified Bessel function of the second kind of order {order}{', times exp(x)' * scaled}.",
            primitive if order or scaled else replace(primitive, derivative=lambda x: -k1(x)),
            exact=exact_bessel("k", order, scaled),
            symmetry="undefined",
            at_zero=(inf, -inf, inf),
            at_infinity=(0.0, 0.0, 0.0),
            ulps=4,
            edges=(FAR,),
        )
    ).primitive


k0: Primitive = _operator("k0", 0, False)
k0e: Primitive = _operator("k0e", 0, True)
k1: Primitive = _operator("k1", 1, False)
k1e: Primitive = _operator("k1e", 1, True)
