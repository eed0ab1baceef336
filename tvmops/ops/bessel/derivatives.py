"""Every derivative of the Bessel functions of order 0 and 1.

The first two have fits. The rest are computed in float64, from exact coefficients that follow from the rank:

               near the origin                  farther out
J, I           the series (DLMF 10.2, 10.25)    the recurrences
Y, K           the recurrences                  the recurrences
scaled I       Kummer's series (DLMF 10.39)     Laplace's integral (DLMF 10.32)
scaled K       the recurrences                  Laplace's integral

The recurrences write a derivative in the functions of order 0 and 1. They cancel where the others are used.
"""

import decimal
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from math import factorial, isqrt, nan, perm, prod

from ...scalar.elementary import exponential, within_exp_limit
from ...scalar.fits import pi
from ...scalar.formats import GRADES, Grade
from ...scalar.polynomial import Polynomial
from ...scalar.value import Primitive, Value, flip_sign, fma, select, square_root
from .common import STEPS, derivative_name, half_factorial

MOST_DERIVATIVES = 32  # J and Y lose a digit every few ranks
_WIDE = GRADES["float64"]
_NEGLIGIBLE = Fraction(1, 2**56)
_OVERFLOWN = 2.0**-400  # below this, the third derivatives of Y and K are infinite, and the functions are not yet
_K_INTEGRAL_FROM = 2.0
_WIDEST_STEP = Fraction(5, 16)  # for the branch point of K's integrand to do no harm from there on


def _decay(t: Fraction | int) -> Fraction:
    """e^-t, and unlike libm's the same on every machine."""
    context = decimal.Context(prec=30)
    return Fraction(context.exp(context.divide(-t.numerator, t.denominator)))


def _laplace_cutoff(rank: int) -> int:
    """From where t^rank e^-t adds nothing to its integral."""
    return next(t for t in itertools.count(rank + 1) if t**rank * _decay(t) < _NEGLIGIBLE * factorial(rank))


def _series(t: Value, end: int, coefficients: Iterable[Fraction]) -> Value:
    """A power series for t up to `end`, in a variable that keeps its coefficients within range."""
    unit, kept, largest = 2 ** end.bit_length(), [], Fraction(0)
    for k, coefficient in enumerate(coefficients):
        term = abs(coefficient) * end**k
        if 0 < term < largest * _NEGLIGIBLE:
            break
        largest = max(largest, term)
        kept.append(t.format.round(coefficient * unit**k))
    return Polynomial(t * (1 / unit), kept).value


@dataclass(frozen=True)
class Family:
    """One function and its derivatives."""

    kind: str
    order: int
    scaled: bool
    fitted: Callable[[int], Callable[[Value, Grade], Value]]
    """Given a rank up to 2, its formula."""
    pair: Callable[[Value], tuple[Value, Value]]
    """The functions of order 0 and 1, scaled if this one is. Those of I are always scaled."""

    def primitive(self, rank: int = 0) -> Primitive:
        name = f"{self.kind}{self.order}{'e' * self.scaled}"
        if rank > MOST_DERIVATIVES:
            raise NotImplementedError(f"{name} can be differentiated at most {MOST_DERIVATIVES} times")
        formula = self.fitted(rank) if rank < 3 else partial(self._higher, rank)
        return Primitive(derivative_name(name, rank), formula, lambda x: self.primitive(rank + 1)(x))

    def _higher(self, rank: int, signed: Value, grade: Grade) -> Value:
        wide = signed.astype("float64")
        x = abs(wide)
        if self.kind in "yk":
            result = self._by_recurrences(rank, select(x < _OVERFLOWN, _OVERFLOWN, x))
            if self.scaled:
                result = select(x < _K_INTEGRAL_FROM, result, self._by_integral(rank, x))
            return select(wide < 0.0, nan, result).astype(signed.dtype)
        odd = (self.order + rank) % 2
        if self.scaled:
            end = _laplace_cutoff(rank) // 2 + 3
            result = select(x < end, self._by_kummer(rank, x, end), self._by_integral(rank, x))
            result = select(x.equals(0.0), 0.0, result) if odd else result  # the kink
        elif self.kind == "i":
            x = within_exp_limit(x)
            far = exponential(x, 1, _WIDE).times(self._by_recurrences(rank, x))
            result = select(x < rank, self._by_series(rank, x, rank), far)
        else:
            end = 2 + rank // 3  # where both lose about as much
            result = select(x < end, self._by_series(rank, x, end), self._by_recurrences(rank, x))
        return (flip_sign(result, wide.bits) if odd else result).astype(signed.dtype)

    def _by_recurrences(self, rank: int, x: Value) -> Value:
        """The sum over k of (a[k] f0 + b[k] f1) / x^k."""
        (up, down), rate = STEPS[self.kind], int(self.scaled)
        a, b = ([int(self.order == order)] + [0] * rank for order in (0, 1))
        for _ in range(rank):
            a, b = (
                [rate * a[k] + down * b[k] - (k - 1) * a[k - 1] for k in range(rank + 1)],
                [rate * b[k] + up * a[k] - k * b[k - 1] for k in range(rank + 1)],
            )
        (f0, f1), inverse, total = self.pair(x), 1.0 / x, x.like(0.0)
        for k in reversed(range(rank + 1)):
            total = fma(total, inverse, fma(f0, a[k], f1 * b[k]))
        return total

    def _by_series(self, rank: int, x: Value, end: int) -> Value:
        def coefficient(k: int) -> Fraction:
            degree, sign = 2 * k + self.order, STEPS[self.kind][0] ** k
            return Fraction(sign * perm(degree, rank), 2**degree * factorial(k) * factorial(k + self.order))

        first, odd = (rank - self.order + 1) // 2, (self.order + rank) % 2
        total = _series(x * x, end * end, map(coefficient, itertools.count(first)))
        return total * x if odd else total

    def _by_kummer(self, rank: int, x: Value, end: int) -> Value:
        """e^-2x times a series, whose terms for i0e all have one sign. That of i1e follows from i1e = i0e + i0e'."""

        def of_i0e(n: int, k: int) -> Fraction:
            return (-2) ** n * 2**k * half_factorial(n) * half_factorial(k) / (factorial(n + k) * factorial(k))

        total = _series(x, end, (of_i0e(rank, k) + self.order * of_i0e(rank + 1, k) for k in itertools.count()))
        return exponential(x + x, -1, _WIDE, normal=True).times(total)

    def _by_integral(self, rank: int, x: Value) -> Value:
        """(-1 / x)^rank / sqrt(x) times the integral over all u of u^(2 rank) e^(-u^2) (1 + s)^order / sqrt(2 + s).

        For K, s = u^2 / x. For I, s = -u^2 / x, and the integral is divided by pi. The trapezoid rule converges fast.
        """
        cutoff = _laplace_cutoff(rank)
        sign, factor, step = -1, 2 / pi(), Fraction(3, isqrt(cutoff) + 1)
        if self.kind == "k":
            sign, factor, step = 1, Fraction(2), min(step, _WIDEST_STEP)
        inverse, total = 1.0 / x, x.like(0.0)
        for square in ((node * step) ** 2 for node in range(isqrt(int(cutoff / step**2)), 0, -1)):
            weight = (-1) ** rank * factor * step * square**rank * _decay(square)
            numerator = fma(inverse, weight * sign * square, weight) if self.order else weight
            total = total + numerator / square_root(fma(inverse, sign * square, 2.0))
        return prod([inverse] * rank, start=total * square_root(inverse))
