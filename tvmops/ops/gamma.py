"""log |Gamma(x)|, the digamma function, and their derivatives of any order.

              gammaln                               digamma
near 0        x P(x) - log x, up to 1/2             P(x) - 1 / x, up to 1
middle        (x - 1) (x - 2) P(log x), up to 4     (x - zero) P(log x), up to 3
far           Stirling's series (DLMF 5.11.1)       its derivative (DLMF 5.11.2)
x < 0         the reflection formulas (DLMF 5.5.3, 5.5.4), always in float64

Both are within 4 ULP. Only in float64 at x < 0 is that a local ULP. As functions of log x, they have no singularity
nearer than pi to the real axis, which makes the middle polynomials short.
"""

import functools
import itertools
import math
from collections.abc import Callable
from fractions import Fraction
from math import inf, nan

from ..scalar.elementary import log_anywhere
from ..scalar.fits import Ball, exact_constant, fit, fit_tail, pi
from ..scalar.formats import GRADES, Grade
from ..scalar.intervals import piecewise, shared, with_intervals
from ..scalar.polynomial import Polynomial, horner
from ..scalar.value import Primitive, Value, fma, lazily, select
from ..scalar.whole_numbers import round_nonnegative
from .registry import General, register
from .signature import Array, Overload, Signature
from .spec import Spec, ulps

_DOUBLE = GRADES["float64"]
_GAMMALN_EDGES, _DIGAMMA_EDGES = (0.5, 4.0), (1.0, 3.0)
# Around its minimum at -2.61, gammaln and its slope are both small, so the reflection formula would cancel.
_DIP = (-2.72, -2.5)


def _log_abs_gamma(x: Ball) -> Ball:
    return x.lgamma() if x > 0 else (x.pi() / abs(x.sin_pi())).log() - (1 - x).lgamma()


def _sine(r: Value) -> Value:
    """sin(pi r) / pi, for |r| <= 1/2."""
    return fma(r * (r * r), fit_tail("gammaln.sine", _DOUBLE, r * r, 0.25, lambda r: r.sinc_pi()).value, r)


def _past_pole(x: Value) -> Value:
    """x minus the nearest integer, for x < 0."""
    return x + round_nonnegative(-x)


def _cotangent(x: Value) -> Value:
    """pi cot(pi x), for x < 0."""
    r = _past_pole(x)
    return _sine(0.5 - abs(r)) * pi() / _sine(r)


def _with_edges(result: Value, size: Value, edges: tuple[float, float]) -> Value:
    """States the intervals again, since `lazily` hides them. In float32, all of them together cost little."""
    return with_intervals(result, [size <= edge for edge in edges]) if result.dtype == "float64" else result


def _gammaln_near_zero(x: Value, log: Value, grade: Grade) -> Value:
    def target(x: Ball) -> tuple[Ball, Ball]:
        return (1 + x).lgamma() / x, x.lgamma() / x

    polynomial = fit("gammaln.near", grade, x, (0.0, _GAMMALN_EDGES[0]), target, centre=0.25)
    return fma(x, shared("polynomial", polynomial), -log)


def _gammaln_middle(x: Value, log: Value, grade: Grade) -> Value:
    def target(log: Ball) -> tuple[Ball, Ball]:
        ratio = log.exp().lgamma() / (log.expm1() * (log.exp() - 2))
        return ratio - 0.5, ratio

    zeros = fma(x - 1.0, x - 1.0, 1.0 - x)  # (x - 1) (x - 2), rounded once
    polynomial = fit("gammaln.middle", grade, log, (-0.694, 1.387), target, centre=0.375)
    return fma(zeros, shared("polynomial", polynomial), zeros * 0.5)


def _gammaln_far(x: Value, log: Value, grade: Grade) -> Value:
    def target(square: Ball) -> tuple[Ball, Ball]:
        x = square.rsqrt()
        return (x.lgamma() - (x - 0.5) * x.log() + x - (2 * x.pi()).log() / 2) * x, x.lgamma() * x

    inverse = 1.0 / x
    series = fit("gammaln.far", grade, inverse * inverse, (0.0, _GAMMALN_EDGES[1] ** -2), target).value
    offset = exact_constant("gammaln.offset", lambda one: ((2 * one.pi()).log() - 1) / 2)
    return fma(x - 0.5, log - 1.0, fma(inverse, series, offset))


def _gammaln_positive(x: Value, grade: Grade) -> Value:
    log, (low, high) = log_anywhere(x, grade), _GAMMALN_EDGES
    return piecewise(
        (x <= low, _gammaln_near_zero(x, log, grade)),
        (x <= high, _gammaln_middle(x, log, grade)),
        otherwise=_gammaln_far(x, log, grade),
    )


def _gammaln_negative(x: Value, at_minus_x: Value) -> Value:
    """From gammaln(-x)."""
    r = _past_pole(x)
    # Beside 0, the product would underflow, and gammaln(x) is gammaln(-x) to the last bit.
    reflected = select(x > -(2.0**-60), at_minus_x, -log_anywhere(abs(x * _sine(r)), _DOUBLE) - at_minus_x)
    dip = fit("gammaln.dip", _DOUBLE, x, _DIP, lambda x: (_log_abs_gamma(x), 0.125), centre=-2.61).value
    return select(abs(r) > 0.0, lazily((x > _DIP[0]) & (x < _DIP[1]), dip, reflected), inf)


def _gammaln(x: Value, grade: Grade) -> Value:
    wide = x.astype("float64")
    negative = _gammaln_negative(wide, _gammaln_positive(abs(wide), _DOUBLE))
    result = lazily(x < 0.0, negative.astype(x.dtype), _gammaln_positive(abs(x), GRADES[x.dtype]))
    return _with_edges(result, abs(x), _GAMMALN_EDGES)


def _digamma_near_zero(x: Value, grade: Grade) -> Value:
    def target(x: Ball) -> tuple[Ball, Ball]:
        return (1 + x).digamma(), x.digamma()

    return shared("polynomial", fit("digamma.near", grade, x, (0.0, _DIGAMMA_EDGES[0]), target, centre=0.5)) - 1.0 / x


def _zero_of_digamma(one: Ball) -> Ball:
    x = 1.5 * one
    for _ in range(8):  # Newton's method
        x = (x - x.digamma() / (2 * one).zeta(x)).mid()
    return x


def _digamma_middle(x: Value, log: Value, grade: Grade) -> Value:
    zero = exact_constant("digamma.zero", _zero_of_digamma)

    def target(log: Ball) -> tuple[Ball, Ball]:
        ratio = log.exp().digamma() * zero.denominator / (log.exp() * zero.denominator - zero.numerator)
        return ratio - 0.75, ratio

    high, low = x.format.split(zero)
    rest = shared("polynomial", fit("digamma.middle", grade, log, (0.0, 1.099), target, centre=0.75))
    return fma(x - high, 0.75, fma(x - high, rest, (rest + 0.75) * -low))


def _digamma_far(x: Value, log: Value, grade: Grade) -> Value:
    def target(square: Ball) -> tuple[Ball, Ball]:
        x = square.rsqrt()
        return (x.digamma() - x.log() + 0.5 / x) / square, x.digamma() / square

    inverse = 1.0 / x
    series = fit("digamma.far", grade, inverse * inverse, (0.0, 1 / _DIGAMMA_EDGES[1] ** 2), target).value
    return fma(inverse, fma(inverse, series, -0.5), log)


def _digamma_positive(x: Value, grade: Grade) -> Value:
    """At either zero, it is the limit from that side."""
    log, (low, high) = log_anywhere(x, grade), _DIGAMMA_EDGES
    return piecewise(
        (x <= low, _digamma_near_zero(x, grade)),
        (x <= high, _digamma_middle(x, log, grade)),
        otherwise=_digamma_far(x, log, grade),
    )


def _digamma(x: Value, grade: Grade) -> Value:
    wide = x.astype("float64")
    reflected = select(wide < 0.0, 1.0 - wide, wide)
    at_positive = _digamma_positive(reflected, _DOUBLE)
    negative = select(_past_pole(wide).equals(0.0), nan, at_positive - _cotangent(wide)).astype(x.dtype)
    usual = at_positive if x.dtype == "float64" else _digamma_positive(x, GRADES[x.dtype])
    return _with_edges(lazily(x < 0.0, negative, usual), reflected, _DIGAMMA_EDGES)


@functools.cache
def _bernoulli(n: int) -> Fraction:
    return -sum(math.comb(n + 1, k) * _bernoulli(k) for k in range(n)) / Fraction(n + 1) if n else Fraction(1)


def _polygamma_positive(n: int, x: Value, tolerance: float) -> Value:
    """|psi^(n)|, which is n! times the sum of (x + k)^-(n + 1): the first terms, and DLMF 5.15.8 for the others."""
    count = n + (7 if tolerance < 2.0**-30 else 3)

    def term(times: int, inverse: Value) -> Value:
        """times! * inverse^(times + 1), in an order that neither overflows nor underflows early."""
        return math.prod((inverse * k if k > 1 else inverse for k in range(1, times + 1)), start=inverse)

    coefficients = []
    for k in itertools.count(2, 2):
        coefficient = _bernoulli(k) * math.comb(k + n - 1, k)
        if abs(coefficient) < tolerance * count**k:
            break
        coefficients.append(float(coefficient))
    inverse = 1.0 / (x + count)
    series = fma(Polynomial(inverse * inverse, coefficients).value, inverse, n / 2)
    total = term(n - 1, inverse) * fma(series, inverse, 1.0)
    for k in reversed(range(count)):
        total += term(n, 1.0 / (x + k if k else x))
    return total


def _cotangent_derivative(n: int, c: Value) -> Value:
    """(-1)^n times the n-th derivative of c = pi cot(pi x). As c' = -(pi^2 + c^2), its terms have one sign."""
    coefficients, zeros = [Fraction(0), Fraction(1)], [Fraction(0)] * 2
    for _ in range(n):
        slope = [k * each for k, each in enumerate(coefficients)][1:]
        coefficients = [pi() * pi() * a + b for a, b in zip(slope + zeros, zeros + slope, strict=True)]
    return horner(c * c, coefficients[::2]) if n % 2 else c * horner(c * c, coefficients[1::2])


def _polygamma(n: int, x: Value, grade: Grade) -> Value:
    """The n-th derivative of digamma, for n >= 1. At a pole it is NaN if the two sides differ in sign."""
    wide = x.astype("float64")
    size = _polygamma_positive(n, select(wide < 0.0, 1.0 - wide, wide), GRADES[x.dtype].tolerance)
    periodic = _cotangent_derivative(n, _cotangent(wide))
    negative = periodic - size if n % 2 else select(_past_pole(wide).equals(0.0), nan, -periodic - size)
    return lazily(wide < 0.0, negative, size if n % 2 else -size).astype(x.dtype)


@functools.cache
def polygamma(n: int) -> Primitive:
    return Primitive(f"polygamma{n}", functools.partial(_polygamma, n), lambda x: polygamma(n + 1)(x))


digamma = Primitive("digamma", _digamma, polygamma(1))
gammaln = Primitive("gammaln", _gammaln, digamma)


def _register(primitive: Primitive, summary: str, exact: Callable[[Ball], Ball], edges: tuple[float, ...]) -> None:
    measure = ulps(4, local=True)._replace(note="The value's ULP is local only in float64 at x < 0.")
    spec = Spec(exact, measure, edges=lambda: edges)
    overload = Overload((primitive,), kernel_dtypes=("float32", "float64"), spec=spec)
    register(General(primitive.name, summary, Signature((Array("x"),), overload)))


_register(
    gammaln,
    "log |Gamma(x)|. It is +inf at 0, at the negative integers and at both infinities.",
    lambda x: type(x).pos_inf() if x <= 0 and x.is_integer() else _log_abs_gamma(x),
    (*_DIP, *_GAMMALN_EDGES, 1.0, 2.0),
)
_register(
    digamma,
    "The derivative of gammaln. It is NaN at the negative integers.",
    lambda x: x.digamma(),
    _DIGAMMA_EDGES,
)
