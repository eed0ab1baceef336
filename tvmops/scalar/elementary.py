"""The parts of exp, log and sin, left apart so that a formula can combine them with the fewest roundings."""

import math
from fractions import Fraction
from typing import NamedTuple

from .fits import Ball, exact_constant, fit
from .formats import Grade, width
from .value import Operand, Value, at_most, fma

# Beyond this, e^x overflows and e^-x vanishes, whatever moderate factor goes with them.
EXP_LIMIT = {"float32": 110.0, "float64": 760.0}
# 2^k alone may be out of range where the result is not, so it is applied in two steps.
EXP_HEADROOM = {"float32": 40, "float64": 80}


def ln2() -> Fraction:
    return exact_constant("ln2", lambda one: (2 * one).log())


class Exponential(NamedTuple):
    """e^x = (1 + r + r^2 curve) * power * 2^-lift, where `power` is a normal power of two."""

    r: Value
    curve: Value
    power: Value
    lift: int

    @property
    def excess(self) -> Value:
        """e^r - 1."""
        return fma(self.r * self.r, self.curve, self.r)

    def scale(self, mantissa: Value, factor: float = 1.0) -> Value:
        """Apply the power of two, and `factor`, which is another. Only overflow and underflow round."""
        step = math.ldexp(factor, -self.lift)
        return mantissa * step * self.power if self.lift < 0 else mantissa * self.power * step

    def times(self, amplitude: Operand, correction: Value | None = None, factor: float = 1.0) -> Value:
        """factor * amplitude * (1 + correction) * e^x."""
        excess = self.excess
        if correction is not None:
            excess = fma(correction, excess, correction) + excess
        return self.scale(fma(amplitude, excess, amplitude), factor)


def within_exp_limit(size: Value) -> Value:
    return at_most(size, EXP_LIMIT[size.dtype])


def exponential(size: Value, sign: int, grade: Grade, *, normal: bool = False) -> Exponential:
    """e^(sign * size), for a size from 0 to EXP_LIMIT. If the result is always `normal`, `power` is 2^k itself."""
    format = size.format
    lift = 0 if normal else -sign * EXP_HEADROOM[size.dtype]
    shifter = format.integer_shifter + format.bias + lift
    shifted = fma(size, sign / ln2(), shifter)
    k = shifted - shifter
    high, low = format.split(ln2())
    r = fma(k, -high, size if sign > 0 else -size)
    r = r if grade.coarse else fma(k, -low, r)

    def curve(r: Ball) -> tuple[Ball, Ball]:
        return (r.expm1() - r) / r**2, r.expm1() / r**2

    power = (shifted.bits << format.fraction_bits).view(size.dtype)
    return Exponential(r, fit("exp", grade, r, (-0.347, 0.347), curve).value, power, lift)


def logarithm(x: Value, grade: Grade, lift: int = 0) -> Value:
    """log(x * 2^-lift) for a positive, normal x, within about an ULP."""
    format, signed = x.format, f"int{width(x.dtype)}"
    lowest = format.encode(math.sqrt(0.5))
    offset = x.bits - lowest
    f = ((offset & ((1 << format.fraction_bits) - 1)) + lowest).view(x.dtype) - 1.0
    # The exponent lies in the top 32 bits, and every target converts those in one instruction.
    top = (
        (offset.view(signed) >> (width(x.dtype) - 32)).astype("int32") if x.dtype == "float64" else offset.view(signed)
    )
    k = (top >> (format.fraction_bits - (width(x.dtype) - 32))).astype(x.dtype)
    s = f / (f + 2.0)
    square = s * s

    def tail(square: Ball) -> tuple[Ball, Ball]:
        return 2 * (square.sqrt().atanh() / square.sqrt() - 1) / square, 2 / square

    # log(1 + f) = 2 atanh(s), and 2 s = f - s f
    mantissa_log = fma(s, fma(square, fit("log", grade, square, (0.0, 0.0295), tail).value, -f), f)
    return fma(k - lift if lift else k, ln2(), mantissa_log)


def sine(r: Value, correction: Value, reach: float, grade: Grade) -> Value:
    """(1 + correction) * sin(r) for |r| <= reach, which may go somewhat past pi / 2."""
    square = r * r

    def target(square: Ball) -> tuple[Ball, Ball]:
        return (square.sqrt().sinc() - 1) / square, square.sqrt().sinc() / square

    curve = fit(f"sin{reach}", grade, square, (0.0, reach**2), target).value
    return fma(r, fma(square, curve, fma(correction, square * curve, correction)), r)
