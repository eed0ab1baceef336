"""What the methods for I and K of any order have in common. All of them compute in float64."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ....scalar.double_word import DoubleWord
from ....scalar.elementary import any_binade, exp_tail, ln2, log_factors, log_from_parts, logarithm, reduce_exponent
from ....scalar.errorless import fast_two_sum
from ....scalar.fits import Ball, fit
from ....scalar.formats import GRADES, Grade
from ....scalar.polynomial import horner
from ....scalar.value import Primitive, Value, at_least, at_most, fma, select

DOUBLE = GRADES["float64"]
WIDENED = Grade("widened", "float64", 2.0**-32)  # for a float32 result
# Debye's expansion serves where hypot(v, x) is at least this. It cannot do better than exp(-2 hypot(v, x)).
RADIUS = {DOUBLE: 20.0, WIDENED: 12.0}
MOST_BY_X = 4  # each derivative magnifies what Debye's expansion leaves out at the radius
EXPONENT_LIMIT = 1416.0  # half of it gives a normal float


class Quantity(NamedTuple):
    """One function, and how often it is differentiated by each argument: twice in all, or more by x alone."""

    sign: int
    """Of the exponent at large x: 1 for I, and -1 for K."""
    form: Literal["plain", "scaled", "log", "ratio"]
    by_v: int = 0
    by_x: int = 0

    @property
    def is_exponential(self) -> bool:
        return self.form in ("plain", "scaled")

    @property
    def shift(self) -> int:
        """How many times x is taken from the exponent."""
        return int(self.form == "scaled")

    @property
    def is_order_slope(self) -> bool:
        """Whether it is a first derivative by v that is tiny near v = 0, as the ratio's is not."""
        return self.by_v == 1 and self.form != "ratio"

    def is_precise(self, grade: Grade) -> bool:
        """Whether it needs nearly every bit of a float64 exponential, and so a double word for the exponent."""
        return grade == DOUBLE and self.is_exponential and self.by_v + self.by_x == 0


def _exp(x: Value, grade: Grade) -> Value:
    parts = reduce_exponent(x)
    r = parts.remainder(grade)
    return fma(r * r, exp_tail(r, grade), r + 1.0) * parts.power


@functools.cache
def normal_exp(grade: Grade) -> Primitive:
    """e^x, where that is a normal float."""
    return Primitive(f"exp.{grade.name}", lambda x, _: _exp(x, grade), lambda x: normal_exp(grade)(x))


def normal_log(grade: Grade) -> Primitive:
    """log x, of a positive, normal float."""
    return Primitive(f"log.{grade.name}", lambda x, _: logarithm(x, grade), lambda x: 1.0 / x)


def times_exp(amplitude: Value, exponent: Value | DoubleWord, grade: Grade) -> Value:
    """amplitude * e^exponent, which overflows or underflows only if the product does."""
    if isinstance(exponent, DoubleWord):
        amplitude = select(abs(exponent.high) < EXPONENT_LIMIT, fma(amplitude, exponent.low, amplitude), amplitude)
        exponent = exponent.high
    root = normal_exp(grade)(at_most(at_least(exponent, -EXPONENT_LIMIT), EXPONENT_LIMIT) * 0.5)
    return amplitude * root * root


def times_exponential(derivatives: Sequence[Value], rate: Value) -> Value:
    """Given f, f', ... up to the n-th derivative: the n-th derivative of e^(rate x) f, divided by e^(rate x)."""
    times = len(derivatives) - 1
    return horner(rate, [each * math.comb(times, k) for k, each in enumerate(reversed(derivatives))])


def power_slope(v: Value, x: Value, by_v: int, by_x: int) -> Value:
    """A derivative of v / x."""
    if by_v > 1:
        return x.like(0.0)
    result = (1.0 if by_v else v) / x
    for k in range(1, by_x + 1):
        result = result / x * -k
    return result


def finite_order(v: Value, x: Value) -> tuple[Value, Value, Value]:
    """Whether I and K have a value or a limit, and a finite |v| and an |x| that give it.

    An infinite order outgrows every finite x, as the largest float outgrows 1.
    """
    is_defined = (abs(v) < math.inf) | (abs(v).equals(math.inf) & (abs(x) < math.inf))
    return is_defined, at_most(abs(v), sys.float_info.max), select(abs(v) < math.inf, abs(x), 1.0)


def infinite_unless_zero(result: Value) -> Value:
    """The limit at x = 0, where a method gives only its sign."""
    return select(result.equals(0.0), result, result * math.inf)


def is_within(radius: float, v: Value, x: Value) -> Value:
    return fma(v, v, x * x) < radius**2


def log_of_half(x: Value, grade: Grade) -> Value:
    """log(x / 2). At 0 it is finite, and below that of any other float."""
    k, f = any_binade(x)
    return log_from_parts(k - 1.0, f, *log_factors(f, grade))


def times_ln2(k: Value, plus: Value, low: Value) -> DoubleWord:
    """k ln 2 + plus + low, for a whole k below 2^12, |plus| < ln 2 and a small `low`."""
    step, step_low = k.format.split(ln2(), k.format.precision - 12)
    high, error = fast_two_sum(k * step, plus)
    return DoubleWord(high, fma(k, step_low, error + low))


def precise_log(x: Value, halvings: int = 0) -> DoubleWord:
    """log(x / 2^halvings), off by about 2^-56 whatever its size."""
    k, f = any_binade(x)
    s, q = log_factors(f, DOUBLE)
    log = times_ln2(k - halvings, f, s * q)
    return DoubleWord(*fast_two_sum(log.high, log.low))


class ReciprocalGamma(NamedTuple):
    """1 / Gamma(1 + mu) = even + mu * odd, for |mu| <= 1/2. Both parts are functions of mu^2."""

    mu: Value
    even: Value
    odd: Value

    @property
    def value(self) -> Value:
        return fma(self.mu, self.odd, self.even)

    @property
    def sinc(self) -> Value:
        """sin(pi mu) / (pi mu), which is 1 / (Gamma(1 + mu) Gamma(1 - mu))."""
        return fma(self.even, self.even, -(self.mu * self.mu) * (self.odd * self.odd))


def reciprocal_gamma(mu: Value, grade: Grade) -> ReciprocalGamma:
    def part(sign: int, square: Ball) -> tuple[Ball, Ball]:
        mu = square.sqrt()
        return ((1 + mu).rgamma() + sign * (1 - mu).rgamma()) / (2 if sign > 0 else 2 * mu), 1

    span = (0.0, 0.25)
    even = fit("gamma.even", grade, mu * mu, span, functools.partial(part, 1), constant_term=1.0)
    return ReciprocalGamma(mu, even.value, fit("gamma.odd", grade, mu * mu, span, functools.partial(part, -1)).value)
