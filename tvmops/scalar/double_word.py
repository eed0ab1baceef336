"""Double-word arithmetic: twice the precision, from pairs of floats."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from .errorless import fast_two_sum, two_product, two_sum
from .value import Value, fma, select


@dataclass(frozen=True)
class DoubleWord:
    """A number as the sum of two floats. After a sum that cancels, the low one may be the larger."""

    high: Value
    low: Value

    @classmethod
    def of(cls, number: Fraction, like: Value) -> DoubleWord:
        return cls(*map(like.like, like.format.split(number)))

    @classmethod
    def sum(cls, a: Value, b: Value) -> DoubleWord:
        return cls(*two_sum(a, b))

    @classmethod
    def product(cls, a: Value, b: Value) -> DoubleWord:
        return cls(*two_product(a, b))

    @classmethod
    def select(cls, condition: Value, chosen: DoubleWord, otherwise: DoubleWord) -> DoubleWord:
        return cls(select(condition, chosen.high, otherwise.high), select(condition, chosen.low, otherwise.low))

    @property
    def rounded(self) -> Value:
        return self.high + self.low

    @property
    def normalised(self) -> DoubleWord:
        return DoubleWord(*two_sum(self.high, self.low))

    def __neg__(self) -> DoubleWord:
        return DoubleWord(-self.high, -self.low)

    def __add__(self, other: DoubleWord | Value) -> DoubleWord:
        high, error = two_sum(self.high, other.high if isinstance(other, DoubleWord) else other)
        return DoubleWord(high, error + (self.low + other.low if isinstance(other, DoubleWord) else self.low))

    def __mul__(self, other: DoubleWord | Value) -> DoubleWord:
        factor = other.high if isinstance(other, DoubleWord) else other
        high, error = two_product(self.high, factor)
        low = fma(self.low, factor, error)
        return DoubleWord(high, fma(self.high, other.low, low) if isinstance(other, DoubleWord) else low)

    def __truediv__(self, other: DoubleWord) -> DoubleWord:
        high = self.high / other.high
        return DoubleWord(
            *fast_two_sum(high, fma(-high, other.low, fma(-high, other.high, self.high) + self.low) / other.high)
        )
