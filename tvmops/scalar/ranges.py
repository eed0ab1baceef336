"""Interval arithmetic on a formula's floats, rounding included. What it cannot bound, it calls anything."""

import math
import struct
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from .formats import FORMATS, Format, width
from .value import Value

_PACKING = {"float32": ("I", "f"), "float64": ("Q", "d")}


class Range(NamedTuple):
    """Every value is from `low` to `high`, or may be NaN if `nan`."""

    low: float = -inf
    high: float = inf
    nan: bool = True
    gap: float = 0.0
    """If positive, no value but +0 is smaller than this in size."""

    @property
    def is_finite(self) -> bool:
        return not self.nan and -inf < self.low <= self.high < inf

    @property
    def smallest(self) -> float:
        return max(self.low, -self.high, 0.0)

    @property
    def largest(self) -> float:
        return max(-self.low, self.high)

    def meet(self, other: "Range") -> "Range":
        return Range(
            max(self.low, other.low), min(self.high, other.high), self.nan and other.nan, max(self.gap, other.gap)
        )

    def join(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high), self.nan or other.nan)


ANYTHING = Range()


def compared(op: str, a: Range, b: Range) -> bool | None:
    """The outcome of `lt`, `le` or `eq`, if it is the same for all values."""
    if a.low > b.high or (op == "lt" and a.low == b.high) or (op == "eq" and a.high < b.low):
        return False
    if op != "eq" and not (a.nan or b.nan) and (a.high < b.low or (op == "le" and a.high == b.low)):
        return True
    return None


def _rounded(format: Format, ends: Sequence[float], gap: float = 0.0) -> Range:
    """The range of a rounded result, from its exact extremes. The slack also covers Python's own rounding of them."""
    slack, tiniest = 2.0 ** (2 - format.precision), math.ldexp(format.smallest_normal, -format.fraction_bits)
    low, high = min(ends), max(ends)
    if not max(-low, high) < 2.0**format.bias:
        return ANYTHING
    return Range(low - abs(low) * slack - tiniest, high + abs(high) * slack + tiniest, False, gap)


def _product(format: Format, a: Range, b: Range, is_square: bool) -> Range:
    ends = [a.smallest, a.largest]
    return _rounded(format, [x * x for x in ends] if is_square else [x * y for x in a[:2] for y in b[:2]])


def _sum(format: Format, a: Range, b: Range, bits: int) -> Range:
    """Of a + b, which have so many significant bits. If they cancel, the sum is a multiple of their last bit."""
    gap = math.ldexp(max(a.smallest, b.smallest), -bits - 3)
    return _rounded(format, [a.low + b.low, a.high + b.high], gap if gap >= format.smallest_normal else 0.0)


def _negated(a: Range) -> Range:
    return Range(-a.high, -a.low, a.nan)


def _of_unsigned(node: Value, args: Sequence[Range]) -> Range:
    """Just enough to follow a float that is put together from bits."""
    whole = Range(0, 2 ** width(node.dtype) - 1, False)
    if node.op == "and":
        return Range(0, min(args[0].high, args[1].high), False)
    if node.op == "add" and args[0].high + args[1].high <= whole.high:
        return Range(args[0].low + args[1].low, args[0].high + args[1].high, False)
    return whole


def _of_finite(node: Value, args: Sequence[Range]) -> Range:
    format, is_square = node.format, len(args) > 1 and node.args[0].digest == node.args[1].digest
    match node.op, args:
        case "add", (a, b):
            return _sum(format, a, b, format.precision)
        case "sub", (a, b):
            return _sum(format, a, _negated(b), format.precision)
        case "mul", (a, b):
            return _product(format, a, b, is_square)
        case "fma", (a, b, c) if (product := _product(format, a, b, is_square)).is_finite:
            return _sum(format, product, c, 2 * format.precision)
        case "div", (a, b) if b.smallest > 0:
            return _rounded(format, [x / y for x in a[:2] for y in b[:2]])
        case "sqrt", (a,) if a.low >= 0:
            return _rounded(format, [math.sqrt(a.low), math.sqrt(a.high)])
        case "cast", (a,):
            return _rounded(format, a[:2])
        case "view", (a,) if node.args[0].dtype.startswith("uint") and node.dtype in _PACKING:
            if a.high < format.encode(inf):
                bits, number = _PACKING[node.dtype]
                low, high = (struct.unpack(number, struct.pack(bits, end))[0] for end in a[:2])
                return Range(low, high, False)
    return ANYTHING


def range_of(node: Value, args: Sequence[Range]) -> Range:
    """A node's range, from those of its operands."""
    if node.op == "constant":
        return ANYTHING if math.isnan(node.payload) else Range(node.payload, node.payload, False)
    if node.dtype.startswith("uint"):
        return _of_unsigned(node, args)
    if node.dtype not in FORMATS:
        return ANYTHING
    if node.op == "abs":
        return Range(args[0].smallest, args[0].largest, args[0].nan)
    if node.op == "neg":
        return _negated(args[0])
    if node.op == "cast" and node.args[0].dtype in FORMATS and width(node.dtype) > width(node.args[0].dtype):
        return args[0]
    return _of_finite(node, args) if all(arg.is_finite for arg in args) else ANYTHING
