"""Finding a kernel's worst error among many results: a fast reference finds the suspects, and Arb measures them."""

import numpy as np

from ..ops import Elementwise
from ..tooling.libraries import Library
from .exact import exact_reference
from .results import Result
from .runner import Runner
from .ulp import ulp_errors

_RESOLUTION = 1e-3  # ULP; gains smaller than this are not worth a call of Arb, unless they cross the bound
_GROUP = 8


class Judge:
    """For one kernel: the value (0), or the first or second derivative, of an operator in one type."""

    def __init__(self, operator: Elementwise, dtype: str, derivative: int, library: Library) -> None:
        self.operator, self.derivative = operator, derivative
        self.result = Result(operator.name, ("value", "grad", "grad2")[derivative], dtype)
        self.bound = self.result.bound
        self.run = Runner(self.result, library)

    @property
    def threshold(self) -> float:
        """An error up to this would not change the result."""
        result = self.result
        if result.x is None:
            return -1.0
        return min(result.error + _RESOLUTION, self.bound.ulps if result.error <= self.bound.ulps else np.inf)

    def consider(self, x: np.ndarray, y: np.ndarray, reference: np.ndarray, slack: float = 0.0) -> np.ndarray:
        """Returns the errors, most by the fast reference. With `slack`, its uncertainty, they are upper bounds."""
        estimates = ulp_errors(self.operator, self.derivative, x, y, reference, slack)
        suspects = np.flatnonzero(estimates > self.threshold)
        suspects = suspects[np.argsort(-estimates[suspects])]
        # Past the likeliest few, only those that might break the bound are worth a call of Arb.
        suspects = suspects[(np.arange(suspects.size) < 4 * _GROUP) | (estimates[suspects] > self.bound.ulps)]
        count = _GROUP
        while suspects.size:
            group, suspects, count = suspects[:count], suspects[count:], count + count // 2
            exact = exact_reference(self.operator, x[group])
            estimates[group] = ulp_errors(self.operator, self.derivative, x[group], y[group], exact)
            self.result.note([x[group]], estimates[group])
            suspects = suspects[estimates[suspects] > self.threshold]
        return estimates
