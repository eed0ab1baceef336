"""Whole numbers that are stored as floats, as orders and exponents are."""

from .formats import width
from .value import Value, at_most, select


def nearest_integer(x: Value) -> Value:
    """For an x of either sign that is far below 2^fraction_bits in size."""
    return (x + x.format.integer_shifter) - x.format.integer_shifter


def round_nonnegative(size: Value) -> Value:
    """The nearest integer, however large the number is."""
    all_whole = 2.0**size.format.fraction_bits
    return select(size < all_whole, (size + all_whole) - all_whole, size)


def is_odd(whole: Value) -> Value:
    """For a whole number that is not negative, however large."""
    return ~round_nonnegative(whole * 0.5).equals(whole * 0.5)


def odd_bit(whole: Value) -> Value:
    """Bits whose top one is set where a number far below 2^fraction_bits is odd, for `flip_sign`."""
    return (whole + whole.format.integer_shifter).bits << (width(whole.dtype) - 1)


def power_of_two(exponent: Value) -> Value:
    """For a whole exponent whose power is a normal float."""
    format = exponent.format
    return ((exponent + (format.integer_shifter + format.bias)).bits << format.fraction_bits).view(exponent.dtype)


def times_power_of_two(x: Value, exponent: Value) -> Value:
    """x * 2^exponent. Only overflow and underflow round."""
    limit = 2.0 * (x.format.bias - 1)
    exponent = select(exponent < -limit, -limit, at_most(exponent, limit))
    half = nearest_integer(exponent * 0.5)
    return x * power_of_two(half) * power_of_two(exponent - half)
