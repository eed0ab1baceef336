"""The floating-point types as NumPy sees them. Positive floats are ordered as their bits are."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ..scalar.formats import FORMATS, width


def numpy_dtype(dtype: str) -> np.dtype:
    if dtype != "bfloat16":
        return np.dtype(dtype)
    import ml_dtypes  # late, because it is slow to import

    return np.dtype(ml_dtypes.bfloat16)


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
    return np.asarray(bits, f"uint{width(dtype)}").view(numpy_dtype(dtype))


def to_bits(x: np.ndarray) -> np.ndarray:
    return x.view(f"uint{8 * x.itemsize}")


@np.errstate(all="ignore")
def rounded(x: Any, dtype: str) -> np.ndarray:
    return np.asarray(x, np.float64).astype(numpy_dtype(dtype))


@np.errstate(invalid="ignore")
def widened(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float64, copy=False)


def differing(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Which elements differ in their bits, the sign and payload of a real NaN aside."""
    a, b = a.ravel(), b.ravel()
    differs = (a.view(np.uint8) != b.view(np.uint8)).reshape(-1, a.itemsize).any(axis=1)
    if a.dtype.name in FORMATS:
        differs &= ~(np.isnan(widened(a)) & np.isnan(widened(b)))
    return differs
