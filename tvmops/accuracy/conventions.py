"""What the registry declares outright: special values, and what holds for negative inputs."""

from collections.abc import Callable

import numpy as np

from ..ops import Elementwise
from .floats import widened

DERIVATIVES = (0, 1, 2)
"""The derivatives that have kernels. A reference holds one more, for the local ULP of the last."""

_MIRRORS = {"even": (1, -1, 1, -1), "odd": (-1, 1, -1, 1), "undefined": (np.nan,) * 4}


def mirror(operator: Elementwise) -> np.ndarray | None:
    """The factors that take a reference at x > 0 to that at -x, if there are such."""
    factors = _MIRRORS.get(operator.symmetry)
    return None if factors is None else np.array(factors, np.float64)[:, None]


@np.errstate(invalid="ignore")
def with_conventions(operator: Elementwise, x: np.ndarray, regular: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The reference at any x, given a function for the points where `operator.exact` applies."""
    x = x if x.dtype.kind == "i" else widened(x)
    factors = mirror(operator)
    folded = x if factors is None else abs(x)
    reference = np.full((4, x.size), np.nan, np.longdouble)

    ordinary = np.isfinite(x) & (x != 0) & (x > (0 if operator.symmetry == "undefined" else operator.lowest))
    points, positions = np.unique(folded[ordinary], return_inverse=True)
    reference[:, ordinary] = regular(points)[:, positions]
    for at, declared in (
        (0, operator.at_zero),
        (np.inf, operator.at_infinity),
        (-np.inf, operator.at_negative_infinity),
        (operator.lowest, operator.at_lowest),
    ):
        if declared is not None:
            reference[:, folded == at] = np.array([*declared, 0.0])[:, None]

    if factors is not None:
        reference[:, x < 0 if operator.symmetry == "undefined" else np.signbit(x)] *= factors
    if operator.at_negative_zero is not None:
        reference[0, (x == 0) & np.signbit(x)] = operator.at_negative_zero
    return reference
