"""The arguments on which a kernel is timed and checked: an operator's typical values, or a function's example."""

import functools
import math
import pickle
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..abi.dtypes import dtype_named
from ..abi.kernels import Kernel, storage_dtype
from ..accuracy.floats import rounded, widened
from ..benchmark.cases import Case
from .samples import Sample, in_runs
from .sizes import BYTES, EXAMPLE, Shape, element_bytes, measured_shapes, shape_of

DIAGONAL = 1
ORDERINGS = ("shuffled", "smooth")
"""Of the two halves of an operator's typical values."""
_DRAWN = 1 << 15  # longer arrays repeat these, since drawing takes longer than timing


class KernelArguments(NamedTuple):
    arguments: list[Any]
    """Contiguous arrays, and what else the kernel takes."""
    results: dict[int, str]
    """The positions of the arrays that it fills, and the type in which each is compared."""


@functools.lru_cache(1)
def _typical_values(kernel: Kernel) -> list[np.ndarray]:
    """For each array. Half of the last is shuffled and half is sorted, so that a winner suits both."""
    parts = [Case(kernel, (_DRAWN,), kind, "contiguous").arguments() for kind in ("uniform", "log-uniform")]
    shuffled = np.random.default_rng(0).permutation(2 * _DRAWN)
    *others, x = (np.concatenate(drawn)[shuffled] for drawn in zip(*parts, strict=True))
    if kernel.signature.core_axes:
        return [x.view(kernel.storage)]
    x[_DRAWN:] = x[_DRAWN:][np.argsort(abs(x[_DRAWN:]) if x.dtype.kind == "c" else widened(x[_DRAWN:]))]
    return [*others, x]


def _filled(values: np.ndarray, shape: Shape) -> np.ndarray:
    count = math.prod(shape)
    return np.tile(values[in_runs(values.size, count)], math.ceil(count / values.size))[:count].reshape(shape)


class OperatorProblem(NamedTuple):
    kernel: Kernel

    @property
    def name(self) -> str:
        return self.kernel.name

    def shapes(self, device: str) -> dict[str, Shape]:
        return measured_shapes(self.kernel, device)

    def timed(self, shape: Shape, sample: Sample | None = None, ordering: str | None = None) -> list[KernelArguments]:
        """Calls that are timed as one."""
        values = [np.split(x, 2)[ORDERINGS.index(ordering)] if ordering else x for x in _typical_values(self.kernel)]
        if sample and sample.suits(self.kernel):
            values[-1] = rounded(sample.x, self.kernel.dtype)
            if sample.order.size and len(values) > 1:
                values[0] = rounded(sample.order, values[0].dtype.name)
        return [self._arguments(values, shape)]

    def checked(self, device: str, sample: Sample | None = None) -> list[KernelArguments]:
        """Calls that reach the kernel's tails and rare paths. Every schedule must give the same bits on them."""
        kernel, rng = self.kernel, np.random.default_rng(1)
        values = [x.copy() for x in _typical_values(kernel)]
        for number, x in enumerate(values, 1):
            patterns = x[number * _DRAWN // 8 : (number + 1) * _DRAWN // 8]
            patterns[:] = np.frombuffer(rng.bytes(patterns.nbytes), x.dtype)
        large = shape_of(kernel, BYTES[device].cache // element_bytes(kernel) + 1)
        small = [(3, 37, 53), (5, 7, 3)] if kernel.signature.core_axes else [(7,)]
        calls = [self._arguments(values, shape) for shape in (large, *small)]
        if kernel.takes_order:
            calls.append(self._arguments([values[0][:1], *values[1:]], (301,)))
        return calls + (self.timed(large, sample) if sample else [])

    def _arguments(self, values: list[np.ndarray], shape: Shape) -> KernelArguments:
        kernel = self.kernel
        inputs = [_filled(x, shape) for x in (*values, values[0][::-1])[: kernel.inputs]]  # the extra one is dy
        if kernel.takes_order and values[0].size == 1:
            inputs[0] = values[0]
        if kernel.signature.core_axes:
            dtype = kernel.storage if kernel.mode == "value" else kernel.dtype  # a value keeps even a NaN's bits
            return KernelArguments([*inputs, np.empty_like(inputs[0]), DIAGONAL], {len(inputs): dtype})
        arrays = [*inputs, *(np.empty(shape, dtype_named(dtype)) for dtype in kernel.result_dtypes)]
        results = dict(enumerate(kernel.result_dtypes, len(inputs)))
        return KernelArguments([x.view(storage_dtype(x.dtype.name)) for x in arrays], results)


class ExampleProblem(NamedTuple):
    """The calls that a fused kernel gets from a function's example arguments, saved in a scratch folder."""

    name: str
    folder: Path
    shape: Shape
    """The one that it is tuned on."""

    def shapes(self, device: str) -> dict[str, Shape]:
        return {EXAMPLE: self.shape}

    def timed(self, shape: Shape, sample: Sample | None = None, ordering: str | None = None) -> list[KernelArguments]:
        return pickle.loads(self._file(shape).read_bytes())

    def checked(self, device: str, sample: Sample | None = None) -> list[KernelArguments]:
        return [*self.timed(self.shape), *self.timed(())]

    def save(self, shape: Shape, calls: list[KernelArguments]) -> None:
        """Those to time at one shape, or with the shape () those that only check it."""
        self._file(shape).write_bytes(pickle.dumps(calls))

    def _file(self, shape: Shape) -> Path:
        return self.folder / ("x".join(map(str, shape)) or "checks")


Problem: TypeAlias = OperatorProblem | ExampleProblem
"""What a worker needs to know of a kernel. It is sent there as a pickle."""


def traffic(calls: list[KernelArguments]) -> int:
    """The bytes of all their arrays."""
    return sum(each.nbytes for call in calls for each in call.arguments if isinstance(each, np.ndarray))
