"""The error of a result, in units in the last place."""

import numpy as np

from ..ops import Elementwise
from ..scalar.formats import FORMATS
from .floats import limits, widened


def local_size(x: np.ndarray, reference: np.ndarray, derivative: int) -> np.ndarray:
    """max(|g|, min(1, |x|) |g'|), which is about |g| except close to a zero of g."""
    return np.fmax(abs(reference[derivative]), np.minimum(1, abs(x)) * abs(reference[derivative + 1]))


def ulp(size: np.ndarray, dtype: str) -> np.ndarray:
    """The spacing of the floats at a magnitude. It is constant over the subnormals, and beyond the largest float."""
    limit = limits(dtype)
    exponent = np.frexp(np.clip(size, limit.smallest_normal, limit.largest))[1]
    return np.ldexp(size.dtype.type(1), exponent - FORMATS[dtype].precision)


@np.errstate(all="ignore")
def ulp_errors(
    operator: Elementwise, derivative: int, x: np.ndarray, y: np.ndarray, reference: np.ndarray, slack: float = 0.0
) -> np.ndarray:
    """The errors of y as the value (0) or a derivative at x, in the measure of the operator's bound.

    A wrong NaN, a wrong infinity, an early overflow and a special value with the wrong sign of zero are infinitely
    wrong. `slack` is the reference's own absolute uncertainty, which is added to the error.
    """
    dtype = x.dtype.name
    x, y, exact = widened(x), widened(y), reference[derivative]
    size = local_size(x, reference, derivative) if operator.bound(dtype, derivative).local else abs(exact)
    # 1 - 1e-30 is stored as 1, so a result below a power of two is judged by the finer spacing on its own side.
    size = np.where(abs(y) < size, np.nextafter(size, 0), size)
    errors = ((abs(y - exact) + slack) / ulp(size - slack, dtype)).astype(np.float64)
    errors[np.isnan(errors)] = np.inf

    largest = np.full(1, limits(dtype).largest, exact.dtype)
    overflows = abs(exact) >= largest + ulp(largest, dtype) / 2
    errors[overflows & (y == np.copysign(np.inf, exact))] = 0
    errors[np.isnan(exact) & np.isnan(y)] = 0

    zero_by_definition = (exact == 0) & ((x == 0) | np.isinf(x))
    errors[zero_by_definition & (y != 0)] = np.inf
    if derivative == 0:
        errors[zero_by_definition & (np.signbit(y) != np.signbit(exact))] = np.inf
    return errors
