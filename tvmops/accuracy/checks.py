"""Checking any kernel of the catalogue on a sample."""

from collections.abc import Callable, Sequence

import numpy as np

from ..abi.dtypes import dtype_named
from ..abi.kernels import Kernel
from ..ops import Operator
from ..scalar.formats import SIGNED
from ..tooling.libraries import Library
from .errors import errors_by
from .floats import differing, rounded
from .results import Result
from .runner import Runner
from .ulp import ulp_errors

Points = Callable[[Operator, str], tuple[list[np.ndarray], np.ndarray]]
"""Gives an operator's arrays in a type, and the reference at them."""

_SHAPES = ((2, 1, 1), (5, 7, 7), (3, 33, 70), (2, 3, 67, 5))
_DIAGONALS = (0, 1, -1, 3, -40, 69, 2**40, -(2**70))


def _check_values(run: Runner, arrays: Sequence[np.ndarray], reference: np.ndarray) -> None:
    result, kernel = run.result, run.result.kernel
    if kernel.mode == "vjp":  # powers of two leave the derivative's bound as it is
        dy = np.random.default_rng(0).choice([-2, -1, 1, 2], arrays[0].size)
        ys = run.all_results(*arrays, rounded(dy, kernel.dtype))
    else:
        dy, ys = np.array(1), run.all_results(*arrays)

    if kernel.dtype in SIGNED:
        extremes = np.iinfo(kernel.dtype)
        result.note(arrays, abs(ys[0] - np.trunc(reference[0]).clip(extremes.min, extremes.max)))
    elif operator := kernel.spec.one_variable:
        result.note(arrays, ulp_errors(operator, result.derivative, arrays[0], ys[0], reference * dy))
    else:
        measure, modes = kernel.spec.measure_of(result.derivative), list(kernel.signature.modes(kernel.dtype))
        for y, (real, imag, size) in zip(ys, reference[modes.index(kernel.mode)], strict=True):
            errors = errors_by(measure, y, real * dy + 1j * (imag * dy), size * abs(dy))
            unsettled = np.isnan(size)
            result.points -= int(unsettled.sum())
            result.note(arrays, np.where(unsettled, 0, errors))


def _check_triangle(run: Runner, keeps: Callable[[np.ndarray, int], np.ndarray]) -> None:
    """The inputs are random bits, so they hold NaNs, which must stay out of the dropped part."""
    rng = np.random.default_rng(0)
    kernel, dtype = run.result.kernel, dtype_named(run.result.dtype)

    def noise(shape: tuple[int, ...]) -> np.ndarray:
        data = rng.integers(0, 2 if dtype.kind == "b" else 256, (*shape[:-1], shape[-1] * dtype.itemsize), np.uint8)
        return data.view(dtype)

    for shape in _SHAPES:
        arrays = [noise(shape) for _ in range(kernel.inputs)]
        source = np.ones(shape, dtype) if kernel.mode == "grad" else arrays[-1]
        rows, columns = np.indices(shape[-2:])
        for k in _DIAGONALS:
            expected = np.where(keeps(columns - rows, k), source, np.zeros((), dtype))
            if differing(run(*arrays, k=k), expected).any():
                run.result.error, run.result.x = np.inf, f"shape {shape}, k={k}"


def check(kernel: Kernel, points: Points, library: Library) -> Result:
    run = Runner(Result(*kernel), library)
    if kernel.signature.keeps:
        _check_triangle(run, kernel.signature.keeps)
    else:
        _check_values(run, *points(kernel.operator, kernel.dtype))
    return run.result
