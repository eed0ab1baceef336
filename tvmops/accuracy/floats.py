"""The floating-point types as NumPy sees them. Positive floats are ordered as their bits are."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ..abi.dtypes import dtype_named
from ..scalar.formats import COMPLEX, FORMATS, width


class Limits(NamedTuple):
    smallest: float
    smallest_normal: float
    largest: float
    infinity_bits: int


@functools.cache
def limits(dtype: str) -> Limits:
    form = FORMATS[dtype]
    step = 2.0**-form.fraction_bits
    largest = math.ldexp(2 - step, form.bias)
    return Limits(form.smallest_normal * step, form.smallest_normal, largest, form.encode(math.inf))


def from_bits(bits: Any, dtype: str) -> np.ndarray:
    return np.asarray(bits, f"uint{width(dtype)}").view(dtype_named(dtype))


def to_bits(x: np.ndarray) -> np.ndarray:
    return x.view(f"uint{8 * x.itemsize}")


@np.errstate(all="ignore")
def rounded(x: Any, dtype: str) -> np.ndarray:
    return np.asarray(x, np.complex128 if dtype in COMPLEX else np.float64).astype(dtype_named(dtype))


@np.errstate(invalid="ignore")
def widened(x: np.ndarray) -> np.ndarray:
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64, copy=False)


def from_parts(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    """Unlike real + 1j * imag, it keeps infinities and the signs of zeros."""
    return np.stack([real, imag], axis=-1).view(np.complex128)[..., 0]


def differing(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Which elements differ in their bits, the sign and payload of a NaN aside."""
    a, b = a.ravel(), b.ravel()
    if a.dtype.kind == "c":
        return differing(a.real, b.real) | differing(a.imag, b.imag)
    differs = (a.view(np.uint8) != b.view(np.uint8)).reshape(-1, a.itemsize).any(axis=1)
    if a.dtype.name in FORMATS:
        differs &= ~(np.isnan(widened(a)) & np.isnan(widened(b)))
    return differs
