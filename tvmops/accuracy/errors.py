"""The errors of results, by the measure of their operator's `Spec`."""

import numpy as np

from ..ops.spec import Measure
from ..scalar.formats import HALVES, real_dtype
from .floats import limits, widened
from .ulp import ulp


@np.errstate(all="ignore")
def errors_by(measure: Measure, y: np.ndarray, exact: np.ndarray, size: np.ndarray) -> np.ndarray:
    """A wrong NaN, and a finite real result that should be far past the largest float, are infinitely wrong."""
    dtype = real_dtype(y.dtype.name)
    y, (_, smallest_normal, largest, _) = widened(y), limits(dtype)
    unit = ulp(size, dtype) if measure.in_ulps or dtype in HALVES else np.clip(size, smallest_normal, largest)

    def of_part(found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        clipped = abs(found.astype(np.longdouble).clip(-largest, largest) - wanted.clip(-largest, largest)) / unit
        if y.dtype.kind == "c":  # a finite part is counted against the modulus, even if that overflows
            return np.where(np.isfinite(found), abs(found - wanted) / unit / np.maximum(1, size / largest), clipped)
        return np.where(np.isfinite(found) & (abs(wanted) / 2 > largest), np.inf, clipped)

    errors = np.hypot(of_part(y.real, exact.real), of_part(y.imag, exact.imag)).astype(np.float64)
    errors[np.isnan(errors)] = np.inf
    errors[np.isnan(y) & np.isnan(exact)] = 0
    return errors
