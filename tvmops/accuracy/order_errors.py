"""The errors of a function of an order, by its own measure."""

import numpy as np

from ..abi.kernels import modes_of
from ..ops import OfOrder
from ..ops.of_order import Measure
from .floats import limits, widened
from .runner import Runner
from .ulp import ulp


@np.errstate(all="ignore")
def errors_by(measure: Measure, y: np.ndarray, exact: np.ndarray, size: np.ndarray) -> np.ndarray:
    """A wrong NaN, and a finite result that should be far past the largest float, are infinitely wrong."""
    dtype, limit, y = y.dtype.name, limits(y.dtype.name), widened(y)
    unit = ulp(size, dtype) if measure.in_ulps else np.clip(size, limit.smallest_normal, limit.largest)
    found, wanted = (np.clip(each.astype(np.longdouble), -limit.largest, limit.largest) for each in (y, exact))
    errors = (abs(found - wanted) / unit).astype(np.float64)
    errors[np.isnan(errors) | (np.isfinite(y) & (abs(exact) / 2 > limit.largest))] = np.inf
    errors[np.isnan(y) & np.isnan(exact)] = 0
    return errors


def check_of_order(run: Runner, operator: OfOrder, points: np.ndarray, reference: np.ndarray) -> None:
    result = run.result
    exact, size = reference[list(modes_of(result.op)).index(result.mode)]
    known = ~np.isnan(size)
    v, x = np.ascontiguousarray(points[:, known])
    errors = errors_by(operator.measure_of(result.kernel.multi_index), run(v, x), exact[known], size[known])
    result.error, worst = float(errors.max()), errors.argmax()
    result.x = ", ".join(float(array[worst]).hex() for array in (v, x))
