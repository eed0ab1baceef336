"""Checking any kernel of the catalogue on a sample."""

from collections.abc import Callable

import numpy as np

from ..abi.kernels import Kernel
from ..benchmark.libraries import Library
from ..ops import Elementwise, OfOrder, Triangle
from ..scalar.formats import FLOATS
from .floats import differing, numpy_dtype, rounded, widened
from .order_errors import check_of_order
from .results import Result
from .runner import Runner
from .ulp import ulp_errors

Points = Callable[[Elementwise | OfOrder, str], tuple[np.ndarray, np.ndarray]]
"""Gives inputs of a type, and the reference at them."""

_SHAPES = ((2, 1, 1), (5, 7, 7), (3, 33, 70), (2, 3, 67, 5))
_DIAGONALS = (0, 1, -1, 3, -40, 69, 2**40, -(2**70))


def _check_floats(run: Runner, operator: Elementwise, x: np.ndarray, reference: np.ndarray) -> None:
    result = run.result
    if result.mode == "vjp":
        # Powers of two leave the derivative's bound as it is.
        dy = rounded(np.random.default_rng(0).choice([-2, -1, 1, 2], x.size), result.dtype)
        y, reference = run(x, dy), reference * widened(dy)
    else:
        y = run(x)
    result.note(x, ulp_errors(operator, result.order, x, y, reference))


def _check_integers(run: Runner, x: np.ndarray, reference: np.ndarray) -> None:
    info = np.iinfo(x.dtype)
    expected = np.trunc(reference[0]).clip(info.min, info.max)
    run.result.note(x, abs(run(x) - expected))


def _check_triangle(run: Runner, operator: Triangle) -> None:
    """The inputs are random bits, so they hold NaNs, which must stay out of the dropped part."""
    rng = np.random.default_rng(0)
    mode, dtype = run.result.mode, numpy_dtype(run.result.dtype)

    def noise(shape: tuple[int, ...]) -> np.ndarray:
        data = rng.integers(0, 2 if dtype.kind == "b" else 256, (*shape[:-1], shape[-1] * dtype.itemsize), np.uint8)
        return data.view(dtype)

    for shape in _SHAPES:
        arrays = [noise(shape) for _ in range(2 if mode == "vjp" else 1)]
        source = arrays[-1] if mode in ("value", "vjp") else np.full(shape, mode == "grad", dtype)
        rows, columns = np.indices(shape[-2:])
        for k in _DIAGONALS:
            expected = np.where(operator.keeps(columns - rows, k), source, np.zeros((), dtype))
            if differing(run(*arrays, k=k), expected).any():
                run.result.error, run.result.x = np.inf, f"shape {shape}, k={k}"


def check(kernel: Kernel, points: Points, library: Library) -> Result:
    run, operator = Runner(Result(*kernel), library), kernel.operator
    if isinstance(operator, Triangle):
        _check_triangle(run, operator)
    elif isinstance(operator, OfOrder):
        check_of_order(run, operator, *points(operator, kernel.dtype))
    elif kernel.dtype in FLOATS:
        _check_floats(run, operator, *points(operator, kernel.dtype))
    else:
        _check_integers(run, *points(operator, kernel.dtype))
    return run.result
