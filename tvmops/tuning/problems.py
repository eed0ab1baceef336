"""The arrays on which a kernel is timed and checked."""

import functools
import math
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..abi.kernels import Kernel
from ..accuracy.floats import rounded, widened
from ..benchmark.cases import Case
from ..ops import Triangle
from .samples import Sample, in_runs
from .sizes import BYTES, Shape, element_bytes, shape_of
from .worker import HALVES, Example

DIAGONAL = 1
_DRAWN = 1 << 15  # longer arrays repeat these, since drawing takes longer than timing


class Call(NamedTuple):
    arguments: list[Any]
    """Contiguous arrays, and what else the kernel takes."""
    results: dict[int, str]
    """The places of the arrays that it fills, and the type in which each is compared."""


@functools.lru_cache(1)
def _typical_values(kernel: Kernel) -> list[np.ndarray]:
    """For each of the operator's arguments. Half of x is shuffled and half is smooth, so that a winner suits both."""
    parts = [Case(kernel, (_DRAWN,), kind, "contiguous").arguments() for kind in ("uniform", "log-uniform")]
    shuffled = np.random.default_rng(0).permutation(2 * _DRAWN)
    *order, x = (np.concatenate(drawn)[shuffled] for drawn in zip(*parts, strict=True))
    if not isinstance(kernel.operator, Triangle):
        x[_DRAWN:] = x[_DRAWN:][np.argsort(widened(x[_DRAWN:]))]
    return [values.view(kernel.storage) for values in (*order, x)]


def _values(kernel: Kernel, sample: Sample | None, half: str | None = None) -> list[np.ndarray]:
    typical = [np.split(each, 2)[HALVES.index(half)] if half else each for each in _typical_values(kernel)]
    if sample is None or isinstance(kernel.operator, Triangle):
        return typical
    x, order = (rounded(values, kernel.dtype).view(kernel.storage) for values in sample)
    return [order if order.size else typical[0], x] if kernel.takes_order else [x]


def _filled(values: np.ndarray, shape: Shape) -> np.ndarray:
    count = math.prod(shape)
    return np.tile(values[in_runs(values.size, count)], math.ceil(count / values.size))[:count].reshape(shape)


def _inputs(kernel: Kernel, arguments: list[np.ndarray], shape: Shape) -> list[np.ndarray]:
    if kernel.takes_order and arguments[0].size == 1:
        return [arguments[0], _filled(arguments[1], shape)]
    return [_filled(source, shape) for source in (*arguments, arguments[0][::-1])[: kernel.inputs]]


def _call(kernel: Kernel, inputs: list[np.ndarray]) -> Call:
    is_triangle = isinstance(kernel.operator, Triangle)
    dtype = kernel.storage if is_triangle and kernel.mode == "value" else kernel.dtype  # which copies even a NaN's bits
    return Call([*inputs, np.empty_like(inputs[-1]), *[DIAGONAL] * is_triangle], {len(inputs): dtype})


def traffic(calls: list[Call]) -> int:
    """The bytes of all their arrays."""
    return sum(each.nbytes for call in calls for each in call.arguments if isinstance(each, np.ndarray))


def _file(folder: str | Path, shape: Shape) -> Path:
    return Path(folder, "x".join(map(str, shape)) or "checks")


def save(folder: Path, shape: Shape, calls: list[Call]) -> None:
    """An example's calls for one shape, or with no shape those that check it."""
    _file(folder, shape).write_bytes(pickle.dumps(calls))


def typical_calls(
    kernel: Kernel | Example, shape: Shape, sample: Sample | None = None, half: str | None = None
) -> list[Call]:
    """They are timed as one."""
    if isinstance(kernel, Example):
        return pickle.loads(_file(kernel.folder, shape).read_bytes())
    return [_call(kernel, _inputs(kernel, _values(kernel, sample, half), shape))]


def awkward_calls(kernel: Kernel | Example, device: str, sample: Sample | None = None) -> list[Call]:
    """On arrays with tails, in which random bit patterns between the typical values reach the rare paths."""
    if isinstance(kernel, Example):
        return [*typical_calls(kernel, kernel.shape), *typical_calls(kernel, ())]
    arguments, rng = [values.copy() for values in _typical_values(kernel)], np.random.default_rng(1)
    for place, values in enumerate(arguments, 1):
        patterns = values[place * _DRAWN // 8 : (place + 1) * _DRAWN // 8]
        patterns[:] = np.frombuffer(rng.bytes(patterns.nbytes), values.dtype)
    large = shape_of(kernel, BYTES[device].cache // element_bytes(kernel) + 1)
    small = [(3, 37, 53), (5, 7, 3)] if isinstance(kernel.operator, Triangle) else [(7,)]
    problems = [_inputs(kernel, arguments, shape) for shape in (large, *small)]
    if kernel.takes_order:
        problems.append(_inputs(kernel, [arguments[0][:1], arguments[1]], (301,)))
    if sample:
        problems.append(_inputs(kernel, _values(kernel, sample), large))
    return [_call(kernel, inputs) for inputs in problems]
