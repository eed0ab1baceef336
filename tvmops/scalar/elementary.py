"""The steps of exp, log and sin. They are kept separate, so that a formula can combine them with few roundings."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from .fits import Ball, exact_constant, fit, fit_tail
from .formats import Grade, width
from .polynomial import Polynomial
from .value import Operand, Value, at_least, at_most, fma, lazily, select

# Beyond this, e^x overflows and e^-x vanishes, whatever moderate factor goes with them.
EXP_LIMIT = {"float32": 110.0, "float64": 760.0}
# 2^k alone may be out of range where the result is not, so it is applied in two steps.
EXP_HEADROOM = {"float32": 40, "float64": 80}


def ln2() -> Fraction:
    return exact_constant("ln2", lambda one: (2 * one).log())


class Exponential(NamedTuple):
    """e^x = (1 + r + r^2 tail) * power * 2^-offset, where `power` is a normal power of two."""

    r: Value
    tail: Value
    power: Value
    offset: int

    @property
    def excess(self) -> Value:
        """e^r - 1."""
        return fma(self.r * self.r, self.tail, self.r)

    def scale(self, mantissa: Value, factor: float = 1.0) -> Value:
        """Apply the power of two, and `factor`, which is another. Only overflow and underflow round."""
        step = math.ldexp(factor, -self.offset)
        return mantissa * step * self.power if self.offset < 0 else mantissa * self.power * step

    def times(self, amplitude: Operand, correction: Value | None = None, factor: float = 1.0) -> Value:
        """factor * amplitude * (1 + correction) * e^x."""
        excess = self.excess
        if correction is not None:
            excess = fma(correction, excess, correction) + excess
        return self.scale(fma(amplitude, excess, amplitude), factor)


def within_exp_limit(size: Value) -> Value:
    return at_most(size, EXP_LIMIT[size.dtype])


class ReducedExponent(NamedTuple):
    """An exponent as k ln 2 + rest + k * rest_per_k, where `rest` is exact. `power` is 2^(k + offset), if in range."""

    k: Value
    rest: Value
    rest_per_k: float
    power: Value

    def remainder(self, grade: Grade) -> Value:
        return self.rest if grade.coarse else fma(self.k, self.rest_per_k, self.rest)


def reduce_exponent(size: Value, sign: int = 1, offset: int = 0) -> ReducedExponent:
    """Splits the exponent sign * size into a multiple of ln 2 and a small rest (Cody and Waite)."""
    format = size.format
    shifter = format.integer_shifter + format.bias + offset
    shifted = fma(size, sign / ln2(), shifter)
    k = shifted - shifter
    high, low = format.split(ln2())
    power = (shifted.bits << format.fraction_bits).view(size.dtype)
    return ReducedExponent(k, fma(k, -high, size if sign > 0 else -size), -low, power)


def exp_tail(r: Value, grade: Grade) -> Value:
    """(e^r - 1 - r) / r^2, for |r| up to ln 2 / 2."""

    def target(r: Ball) -> tuple[Ball, Ball]:
        return (r.expm1() - r) / r**2, r.expm1() / r**2

    return fit("exp", grade, r, (-0.347, 0.347), target).value


def exponential(size: Value, sign: int, grade: Grade, *, normal: bool = False) -> Exponential:
    """e^(sign * size), for a size from 0 to EXP_LIMIT. If the result is always `normal`, `power` is 2^k itself."""
    offset = 0 if normal else -sign * EXP_HEADROOM[size.dtype]
    parts = reduce_exponent(size, sign, offset)
    r = parts.remainder(grade)
    return Exponential(r, exp_tail(r, grade), parts.power, offset)


def exp_of_either_sign(x: Value, mantissa: Callable[[ReducedExponent], Value]) -> Value:
    """2^k * mantissa, where k and the mantissa come from the reduced x. Only overflow and underflow round."""
    limit, headroom = EXP_LIMIT[x.dtype], EXP_HEADROOM[x.dtype]
    parts = reduce_exponent(within_exp_limit(at_least(x, -limit)), offset=x.format.bias)
    step = select(x < 0.0, x.like(2.0**-headroom), 2.0**headroom)
    return mantissa(parts) * (parts.power.bits - step.bits).view(x.dtype) * step


class Binade(NamedTuple):
    """x = 2^k (1 + f). `shift` is k as an integer, moved to the exponent's bits."""

    k: Value
    f: Value
    shift: Value


def binade(x: Value, start: float = math.sqrt(0.5)) -> Binade:
    """Splits a positive, normal x, so that 1 + f is from `start` to twice that."""
    format, signed = x.format, f"int{width(x.dtype)}"
    lowest, fraction = format.encode(start), (1 << format.fraction_bits) - 1
    offset = x.bits - lowest
    f = ((offset & fraction) + lowest).view(x.dtype) - 1.0
    # The exponent lies in the top 32 bits, and every target converts those in one instruction.
    top = offset.view(signed)
    if x.dtype == "float64":
        top = (top >> 32).astype("int32")
    k = (top >> (format.fraction_bits - (width(x.dtype) - 32))).astype(x.dtype)
    return Binade(k, f, offset & (2 * format.sign_mask - 1 - fraction))


def any_binade(x: Value) -> tuple[Value, Value]:
    """k and f of a positive x that may be subnormal."""
    subnormal, offset = x < x.format.smallest_normal, x.format.precision
    k, f, _ = binade(select(subnormal, x * 2.0**offset, x))
    return select(subnormal, k - offset, k), f


def log_factors(f: Value, grade: Grade, name: str = "log", reach: float = 0.0295) -> tuple[Value, Value]:
    """s and q such that log(1 + f) = f + s q. The square of s = f / (f + 2) is at most `reach`."""
    s = f / (f + 2.0)
    square = s * s

    def tail(square: Ball) -> tuple[Ball, Ball]:
        return 2 * (square.sqrt().atanh() / square.sqrt() - 1) / square, 2 / square

    # log(1 + f) = 2 atanh(s), and 2 s = f - s f
    return s, fma(square, fit(name, grade, square, (0.0, reach), tail).value, -f)


def logarithm(x: Value, grade: Grade, offset: int = 0) -> Value:
    """log(x * 2^-offset) for a positive, normal x, within about an ULP."""
    k, f, _ = binade(x)
    return fma(k - offset if offset else k, ln2(), fma(*log_factors(f, grade), f))


def log_from_parts(k: Value, f: Value, s: Value, q: Value) -> Value:
    """k ln 2 + f + s q."""
    high, low = f.format.split(ln2())
    # By luck, the nearest float32 to ln 2 is only 0.03 ULP off.
    return fma(k, high, fma(s, q, f) if f.dtype == "float32" else f + fma(s, q, k * low))


def unusual_for_log(x: Value) -> Value:
    """Whether x is anything but positive, normal and finite, in one comparison."""
    lowest, infinity = map(x.format.encode, (x.format.smallest_normal, math.inf))
    return x.bits - lowest >= infinity - lowest


def with_log_limits(x: Value, ordinary: Value) -> Value:
    """`ordinary` for a positive, finite x, and elsewhere log x."""
    special = select(x.equals(0.0), -math.inf, select(x < 0.0, math.nan, x))
    return select((x > 0.0) & (x < math.inf), ordinary, special)


def log_anywhere(x: Value, grade: Grade) -> Value:
    # Any bits give a finite f, so an infinite or NaN k decides the result. Selects in every vector would cost double.
    (k, f, _), (any_k, any_f), unusual = binade(x), any_binade(x), unusual_for_log(x)
    k, f = lazily(unusual, with_log_limits(x, any_k), k), lazily(unusual, any_f, f)
    return log_from_parts(k, f, *log_factors(f, grade))


def sine_tail(square: Value, reach: float, grade: Grade) -> Polynomial:
    """(sin(r) / r - 1) / r^2 for |r| <= reach, from the square of r."""
    return fit_tail(f"sin{reach}", grade, square, reach**2, lambda r: r.sinc())


def sine(r: Value, correction: Value, reach: float, grade: Grade) -> Value:
    """(1 + correction) * sin(r) for |r| <= reach, which may go somewhat past pi / 2."""
    square = r * r
    tail = sine_tail(square, reach, grade).value
    return fma(r, fma(square, tail, fma(correction, square * tail, correction)), r)
