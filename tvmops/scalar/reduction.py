"""Reduction of a positive angle: by half turns for the Bessel functions, and by quarter turns for sin and cos."""

from fractions import Fraction
from typing import NamedTuple

from .errorless import fast_two_sum
from .fits import exact_constant, pi
from .formats import width
from .value import Value, fma, select

# How far `reduce_moderate` goes before its product with the rest of pi loses too much.
MODERATE = {"float32": 2.0**17, "float64": 2.0**44}
# Beyond 2^this, the second and third parts of pi / 2 each cost `quadrant_moderate` a rounding, which is too much.
QUADRANT_BITS = {"float32": 16, "float64": 28}


class Reduced(NamedTuple):
    """x - (k + offset) pi = high + low, about pi / 2 at most. The top bit of `parity` is set where k is odd."""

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


def _window_of_turn(name: str, position: Value, lead: int, count: int) -> list[Value]:
    """`count` words of 1 / (2 pi), of `position`'s type, from `position` - `lead` bits after the point."""
    size = width(position.dtype)
    steps = (8, 4, 2, 1) if size == 64 else (2, 1)  # enough for every exponent of a float that wide
    length = 2 * steps[0] + count
    places = size * length - lead
    table = int(exact_constant(name, lambda one: 1 / (2 * one.pi()), places) * (1 << places))
    words = [position.like(table >> (size * i) & (2**size - 1)) for i in reversed(range(length))]
    for step in steps:  # a barrel shifter, since lanes cannot index a table cheaply
        stay = (position & (size * step)).equals(0)
        words = [select(stay, words[i], words[i + step]) for i in range(step + count)]
    shift = position & (size - 1)
    return [(words[i] << shift) | (words[i + 1] >> 1 >> (size - 1 - shift)) for i in range(count)]


def reduce_huge(x: Value, offset: Fraction) -> Reduced:
    """For every finite float64 from MODERATE up, to within 2^-60: Payne and Hanek's method, in integers."""
    significand = (x.bits & (2**52 - 1)) | 2**52
    upper, lower = _window_of_turn("turn", (x.bits >> 52) - (1075 - 8), lead=8, count=2)
    (a_high, a_low), (b_high, b_low) = ((word >> 32, word & (2**32 - 1)) for word in (significand, lower))
    carry = a_high * b_high + (a_high * b_low >> 32) + (a_low * b_high >> 32)
    # Whole turns fall off the top. What is left counts 2^-64 turns, moved on a quarter turn to round k.
    angle = significand * upper + carry + int((Fraction(1, 4) - offset / 2) % 1 * 2**64)
    remainder = (angle & (2**63 - 1)).view("int64") - 2**62
    coarse, fine = (remainder & -(2**12)).astype("float64"), (remainder & (2**12 - 1)).astype("float64")
    unit, unit_low = x.format.split(pi() / 2**63)
    high = coarse * unit
    return Reduced(high, fma(fine, unit, fma(coarse, unit_low, fma(coarse, unit, -high))), angle)


class Quadrant(NamedTuple):
    """x = k pi / 2 + r, where r is about pi / 4 at most, right to an ULP however small. `k` has only the low bits."""

    r: Value
    k: Value


def quadrant_moderate(x: Value) -> Quadrant:
    """For x from 0 to 2^QUADRANT_BITS."""
    shifted = fma(x, 2 / pi(), x.format.integer_shifter)
    k, r, rest = shifted - x.format.integer_shifter, x, pi() / 2
    for _ in range(3):
        part = x.format.round(rest)
        r, rest = fma(k, -part, r), rest - Fraction(part)
    return Quadrant(r, shifted.bits)


def _upper_product(a: Value, b: Value) -> Value:
    """The word that falls off the top of a * b."""
    if a.dtype == "uint32":
        return (a.astype("uint64") * b.astype("uint64") >> 32).astype("uint32")
    (a_high, a_low), (b_high, b_low) = ((word >> 32, word & (2**32 - 1)) for word in (a, b))
    middle = a_high * b_low + (a_low * b_low >> 32)
    return a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & (2**32 - 1)) >> 32)


def quadrant_huge(x: Value) -> Quadrant:
    """For every finite x from 2^QUADRANT_BITS up. Two words of the angle hold any cancellation that a float has."""
    format, size = x.format, width(x.dtype)
    hidden, first = 1 << format.fraction_bits, QUADRANT_BITS[x.dtype]
    significand = (x.bits & (hidden - 1)) | hidden
    position = (x.bits >> format.fraction_bits) - (format.bias + first)
    upper, middle, lower = _window_of_turn(f"turn.{x.dtype}", position, format.fraction_bits - first, count=3)
    carried = _upper_product(significand, lower)
    bottom = significand * middle + carried
    # Whole turns fall off the top. An eighth of a turn more rounds k.
    eighth = 1 << (size - 3)
    top = significand * upper + _upper_product(significand, middle) + eighth
    top = select(bottom < carried, top + 1, top)

    def exactly(word: Value, exponent: int) -> Value:
        return word.view(f"int{size}").astype(x.dtype) * 2.0**exponent

    # In units of the last bit of `top`, the remainder is the sum of three floats.
    spare = size - format.precision
    borrowed, mask = format.precision - spare, (1 << spare) - 1
    coarse = exactly((top & (2 * eighth - 1 - mask)) - eighth, 0)
    fine = exactly((top & mask) << borrowed | bottom >> (size - borrowed), -borrowed)
    high, low = fast_two_sum(coarse, fine)
    low += exactly(bottom & ((1 << (size - borrowed)) - 1), -size)
    unit, unit_low = format.split(2 * pi() / 2**size)
    return Quadrant(fma(high, unit, fma(high, unit_low, low * unit)), top >> (size - 2))
