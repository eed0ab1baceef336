"""What each method is given, and what it gives back."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

from ....scalar.complex import Complex
from ....scalar.elementary import binade
from ....scalar.value import Value, select
from .arithmetic import choose, from_real, reciprocal_root, unit_circle

_TINY, _LIFT = 2.0**-500, 600
_EXPONENT_OF_ZERO = -(2.0**900)


class Term(NamedTuple):
    """A function and its derivatives by w, each divided by e^exponent."""

    derivatives: list[Complex]
    exponent: Value


class Solutions(NamedTuple):
    """I and (2 / pi) K at a point, or the spherical i and (2 / pi) k, turned as `Point.is_steep` says."""

    i: Term
    k: Term
    is_split: Value
    """Whether I still lacks a factor e^w, and K a factor e^-w."""
    removed_rate: Value
    """1 if those factors were taken out before differentiating, so that scaled derivatives do not cancel. Else 0."""
    lacks_k: Value
    """Whether I still lacks i / 2 times the term of K, as an expansion does beyond its Stokes line."""


@dataclass(frozen=True)
class Point:
    """An order that is not negative, and a w in the first quadrant."""

    order: Value
    w: Complex
    is_steep: Value
    """Where it holds, I is divided by i^order and K is multiplied by that. The spherical k is also multiplied by i.

    On the imaginary axis the two terms are then J and -(Y + i J), with no phase that would mix their parts.
    """
    spherical: bool
    times: int
    """How many derivatives are wanted."""

    @property
    def v(self) -> Value:
        """The order of the I and K that the functions are made of."""
        return self.order + 0.5 if self.spherical else self.order

    @property
    def is_zero(self) -> Value:
        return (self.w.real + self.w.imag).equals(0.0)

    @property
    def steepness(self) -> Value:
        return select(self.is_steep, 1.0, self.order.like(0.0))

    @functools.cached_property
    def normalised(self) -> tuple[Complex, Value]:
        """A number near the unit circle, and e such that w is 2^e times it. At zero, e is hugely negative."""
        size, zero = self.w.real + self.w.imag, self.order.like(0.0)
        lift = select(size < _TINY, 2.0**_LIFT, size.like(1.0))
        exponent, _, shift = binade(size * lift)
        near_one = self.w * lift * (size.format.encode(1.0) - shift).view(size.dtype)
        exponent = exponent - select(size < _TINY, _LIFT, zero)
        axis = Complex(1.0 - self.steepness, self.steepness)
        return choose(self.is_zero, axis, near_one), select(self.is_zero, _EXPONENT_OF_ZERO, exponent)

    def amplitudes(self, w: Complex, inverse: Complex) -> tuple[Complex, Complex]:
        """What multiplies e^w in I, and e^-w in (2 / pi) K, as w grows."""
        amplitude = inverse if self.spherical else reciprocal_root(w, math.sqrt(2 / math.pi))
        turn = choose(self.is_steep, unit_circle(quarter_turns=self.order), from_real(self.order.like(1.0)))
        of_k = amplitude * turn
        if self.spherical:
            of_k = choose(self.is_steep, of_k.times_i(), of_k)
        return amplitude * turn.conjugate() * 0.5, of_k
