"""The binary floating-point formats that formulas compute in."""

import math
from fractions import Fraction
from typing import NamedTuple

HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")
COMPLEX = ("complex64", "complex128")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")


def width(dtype: str) -> int:
    """Bits that one element takes in memory."""
    return 8 if dtype == "bool" else int(dtype.lstrip("abcdefghijklmnopqrstuvwxyz"))


class Format(NamedTuple):
    dtype: str
    precision: int  # significand bits, the hidden one included
    bias: int

    @property
    def fraction_bits(self) -> int:
        return self.precision - 1

    @property
    def smallest_normal(self) -> float:
        return math.ldexp(1.0, 1 - self.bias)

    @property
    def sign_mask(self) -> int:
        return 1 << (width(self.dtype) - 1)

    @property
    def integer_shifter(self) -> float:
        """Adding this rounds a small number to an integer, and leaves that integer in the low bits."""
        return math.ldexp(1.5, self.fraction_bits)

    def round(self, value: Fraction | float, precision: int | None = None) -> float:
        """The nearest float to a finite value, optionally with fewer significant bits."""
        exponent = max(math.frexp(value)[1], 2 - self.bias) - (precision or self.precision)
        return math.copysign(math.ldexp(round(Fraction(value) / Fraction(2) ** exponent), exponent), value)

    def split(self, value: Fraction, precision: int | None = None) -> tuple[float, float]:
        """A value as the sum of two floats."""
        high = self.round(value, precision)
        return high, self.round(value - Fraction(high))

    def encode(self, value: float) -> int:
        """The bits of the nearest float."""
        sign = self.sign_mask if math.copysign(1.0, value) < 0 else 0
        infinity = (2 * self.bias + 1) << self.fraction_bits
        if math.isnan(value):
            return infinity | 1 << (self.fraction_bits - 1)
        if math.isinf(value):
            return sign | infinity
        size = self.round(abs(value))
        exponent = math.frexp(max(size, self.smallest_normal))[1] - 1
        significand = int(math.ldexp(size, self.fraction_bits - exponent))
        return sign | min(((exponent + self.bias - 1) << self.fraction_bits) + significand, infinity)


FORMATS = {
    "float16": Format("float16", 11, 15),
    "bfloat16": Format("bfloat16", 8, 127),
    "float32": Format("float32", 24, 127),
    "float64": Format("float64", 53, 1023),
}


class Grade(NamedTuple):
    """A level of accuracy: how closely a formula's polynomials must fit for one type of result."""

    name: str
    dtype: str  # the type that it computes in
    tolerance: float  # the relative error that each fit may add

    @property
    def coarse(self) -> bool:
        """Whether the result has so few bits that a rounding error more or less does not matter."""
        return self.tolerance > 2.0 ** (3 - FORMATS[self.dtype].precision)


# By the type of the result. A half may be 0.01 ULP off before it is rounded, which leaves room for several fits.
GRADES = {
    "bfloat16": Grade("bfloat", "float32", 2.0**-15),
    "float16": Grade("half", "float32", 2.0**-18),
    "float32": Grade("single", "float32", 2.0**-26),
    "float64": Grade("double", "float64", 2.0**-55),
}


def compute_dtype(dtype: str) -> str:
    return "float32" if dtype in HALVES else dtype


def real_dtype(dtype: str) -> str:
    """The type of the real part."""
    return f"float{width(dtype) // 2}" if dtype in COMPLEX else dtype


def complex_dtype(dtype: str) -> str:
    """The narrowest complex type that holds a float or complex type."""
    return "complex128" if dtype in ("float64", "complex128") else "complex64"
