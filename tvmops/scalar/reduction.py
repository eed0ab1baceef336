"""Reduction of a positive angle to x - (k + offset) pi, about pi / 2 at most in size, with the parity of k."""

from fractions import Fraction
from typing import NamedTuple

from .fits import exact_constant, pi
from .value import Value, constant, fma, select

# How far `reduce_moderate` goes before its product with the rest of pi loses too much.
MODERATE = {"float32": 2.0**17, "float64": 2.0**44}
_TABLE_WORDS = 18


class Reduced(NamedTuple):
    """The remainder is high + low. The top bit of `parity` is set where k is odd."""

    high: Value
    low: Value
    parity: Value


def reduce_moderate(x: Value, offset: Fraction) -> Reduced:
    """For x from 2 to MODERATE, and an offset in quarters. `high` is exact: a multiple of the ULP of 1."""
    format = x.format
    shifted = fma(x, 1 / pi(), -offset) + format.integer_shifter
    turns = (shifted - format.integer_shifter) + offset
    high, low = format.split(pi(), format.precision - 1)  # short enough that a quarter of it stays on the grid
    return Reduced(fma(turns, -high, x), turns * -low, shifted.bits << (format.sign_mask.bit_length() - 1))


def _window_of_turn(position: Value) -> tuple[Value, Value]:
    """The 128 bits of 1 / (2 pi) that follow `position` - 8 binary places."""
    places = 64 * _TABLE_WORDS - 8
    table = int(exact_constant("turn", lambda one: 1 / (2 * one.pi()), places) * (1 << places))
    words = [constant(table >> (64 * i) & (2**64 - 1), "uint64") for i in reversed(range(_TABLE_WORDS))]
    for step in (8, 4, 2, 1):  # a barrel shifter, since lanes cannot index a table cheaply
        stay = (position & (64 * step)).equals(0)
        words = [select(stay, words[i], words[i + step]) for i in range(step + 2)]
    shift = position & 63
    upper, lower = ((words[i] << shift) | (words[i + 1] >> 1 >> (63 - shift)) for i in (0, 1))
    return upper, lower


def reduce_huge(x: Value, offset: Fraction) -> Reduced:
    """For every finite float64 from MODERATE up, to within 2^-60: Payne and Hanek's method, in integers."""
    significand = (x.bits & (2**52 - 1)) | 2**52
    upper, lower = _window_of_turn((x.bits >> 52) - (1075 - 8))
    (a_high, a_low), (b_high, b_low) = ((word >> 32, word & (2**32 - 1)) for word in (significand, lower))
    carry = a_high * b_high + (a_high * b_low >> 32) + (a_low * b_high >> 32)
    # Whole turns fall off the top. What is left counts 2^-64 turns, moved on a quarter turn to round k.
    angle = significand * upper + carry + int((Fraction(1, 4) - offset / 2) % 1 * 2**64)
    remainder = (angle & (2**63 - 1)).view("int64") - 2**62
    coarse, fine = (remainder & -(2**12)).astype("float64"), (remainder & (2**12 - 1)).astype("float64")
    unit, unit_low = x.format.split(pi() / 2**63)
    high = coarse * unit
    return Reduced(high, fma(fine, unit, fma(coarse, unit_low, fma(coarse, unit, -high))), angle)
