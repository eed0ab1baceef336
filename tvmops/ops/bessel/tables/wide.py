"""Real or complex numbers whose power of two is kept apart, so that they neither overflow nor underflow."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from ....scalar.complex import Complex
from ....scalar.elementary import exp_tail, reduce_exponent
from ....scalar.formats import GRADES
from ....scalar.value import Value, at_least, at_most, fma, select
from ....scalar.whole_numbers import power_of_two

Number: TypeAlias = Any
"""A `Value` or a `Complex`. One recurrence serves both."""

INFINITE = 2.0**32
"""An exponent that no recurrence brings back into range."""
_LARGEST_SHIFT = 1022.0


def parts_of(number: Number) -> list[Value]:
    return [number.real, number.imag] if isinstance(number, Complex) else [number]


def from_parts(parts: list[Any]) -> Number:
    return Complex(*parts) if len(parts) == 2 else parts[0]


def each_part(f: Callable[..., Value], *numbers: Number) -> Number:
    return from_parts([f(*parts) for parts in zip(*map(parts_of, numbers), strict=True)])


def either(condition: Value, chosen: Number, otherwise: Number) -> Number:
    return each_part(functools.partial(select, condition), chosen, otherwise)


def size_of(*numbers: Number) -> Value:
    """The sum of the sizes of all their parts."""
    return functools.reduce(operator.add, [abs(part) for number in numbers for part in parts_of(number)])


def clamped(x: Value, limit: float) -> Value:
    return at_most(at_least(x, -limit), limit)


def exponent_of(size: Value) -> Value:
    """floor(log2(size)), limited so that its power of two and the reciprocal are normal. It is 0 for zero."""
    field = ((size.bits >> 52) | size.format.encode(2.0**52)).view(size.dtype) - (2.0**52 + size.format.bias)
    return select(size.equals(0.0), 0.0, clamped(field, _LARGEST_SHIFT))


class Wide(NamedTuple):
    """mantissa * 2^exponent."""

    mantissa: Number
    exponent: Value

    @classmethod
    def times_exp(cls, factor: Number, high: Value, low: Value | None = None) -> "Wide":
        """factor * e^(high + low)."""
        parts = reduce_exponent(clamped(high, INFINITE))
        r = parts.remainder(GRADES["float64"])
        r = r if low is None else r + select(abs(high) < INFINITE, low, 0.0)
        return cls(factor * fma(r * r, exp_tail(r, GRADES["float64"]), r + 1.0), parts.k)

    @property
    def normalised(self) -> "Wide":
        shift = exponent_of(size_of(self.mantissa))
        return Wide(self.mantissa * power_of_two(-shift), self.exponent + shift)

    def times(self, factor: Number) -> "Wide":
        return Wide(self.mantissa * factor, self.exponent)

    def unless(self, condition: Value, other: "Wide") -> "Wide":
        return Wide(either(condition, other.mantissa, self.mantissa), select(condition, other.exponent, self.exponent))


def as_factors(exponent: Value, is_complex: bool) -> list[Value]:
    """Normal floats that, applied in turn, multiply a mantissa by 2^exponent."""
    format = exponent.format
    biased = (clamped(exponent, 2 * _LARGEST_SHIFT) + (format.integer_shifter + 2 * format.bias)).bits
    halves = [(bits << format.fraction_bits).view("float64") for bits in (biased >> 1, biased - (biased >> 1))]
    # One part may be so small beside the other that the two halves do not make it overflow.
    return halves + [select(exponent > 2 * _LARGEST_SHIFT + 64, 2.0**64, exponent.like(1.0))] * is_complex
