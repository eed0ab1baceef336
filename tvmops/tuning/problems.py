"""The arrays on which a kernel is timed and checked."""

import functools
import math

import numpy as np

from ..benchmark.cases import Case
from ..kernels import Kernel
from ..ops import Triangle
from .sizes import BYTES, Shape, element_bytes, shape_of

DIAGONAL = 1
_DRAWN = 1 << 15  # longer arrays repeat these, since drawing takes longer than timing


@functools.lru_cache(1)
def _typical_values(kernel: Kernel) -> np.ndarray:
    parts = [Case(kernel, (_DRAWN,), kind, "contiguous").values() for kind in ("uniform", "log-uniform")]
    return np.random.default_rng(0).permutation(np.concatenate(parts)).view(kernel.storage)


def _filled(values: np.ndarray, shape: Shape) -> np.ndarray:
    return np.tile(values, math.ceil(math.prod(shape) / values.size))[: math.prod(shape)].reshape(shape)


def _inputs(kernel: Kernel, values: np.ndarray, shape: Shape) -> list[np.ndarray]:
    return [_filled(source, shape) for source in (values, values[::-1])[: 2 if kernel.mode == "vjp" else 1]]


def typical_inputs(kernel: Kernel, shape: Shape) -> list[np.ndarray]:
    return _inputs(kernel, _typical_values(kernel), shape)


def awkward_inputs(kernel: Kernel, device: str) -> list[list[np.ndarray]]:
    """Arrays with tails, in which random bit patterns between the typical values reach the rare paths."""
    values = _typical_values(kernel).copy()
    patterns = values[_DRAWN // 8 : _DRAWN // 4]
    patterns[:] = np.frombuffer(np.random.default_rng(1).bytes(patterns.nbytes), values.dtype)
    large = shape_of(kernel, BYTES[device].cache // element_bytes(kernel) + 1)
    small = [(3, 37, 53), (5, 7, 3)] if isinstance(kernel.operator, Triangle) else [(7,)]
    return [_inputs(kernel, values, shape) for shape in (large, *small)]


def scalars(kernel: Kernel) -> list[int]:
    return [DIAGONAL] if isinstance(kernel.operator, Triangle) else []
