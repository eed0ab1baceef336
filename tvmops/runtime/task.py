"""A checked call, and how its arrays are transposed and cut to suit the kernel's calling convention."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..abi.kernels import Kernel, storage_dtype
from ..ops import OPERATORS
from ..ops.signature import Signature
from ..scalar.formats import HALVES, width
from .binding import Slot
from .layout import memory_order


class Task(NamedTuple):
    kernel: Kernel
    """With the type that the arrays promote to. Its `result_dtypes` are those that the caller gets."""
    shape: tuple[int, ...]
    """Of every result. The inputs broadcast to it."""
    whole_numbers: tuple[int, ...] = ()
    """As the caller gave them, so a triangle's k may have any size."""
    wider: str | None = None
    """The type to compute in, where it is not the kernel's."""

    @property
    def computing(self) -> Kernel:
        """The kernel that runs."""
        return self.kernel if self.wider is None else Kernel(self.kernel.op, self.kernel.mode, self.wider)

    @property
    def narrowings(self) -> tuple[tuple[str, ...], ...]:
        """For each result, the types that it is converted to in turn after the kernel has written it."""
        return tuple(map(_narrowing, self.computing.result_dtypes, self.kernel.result_dtypes))

    @property
    def _is_triangle(self) -> bool:
        return OPERATORS[self.kernel.op].signature.core_axes > 0

    def in_memory_order(self, strides: Sequence[int]) -> tuple["Task", list[int]]:
        """The same work on arrays transposed by the returned axes, which makes a dense result C-contiguous."""
        axes, kernel, numbers = memory_order(strides), self.kernel, self.whole_numbers
        if self._is_triangle:
            matrix = [axis for axis in axes if axis >= len(axes) - 2]
            axes = [axis for axis in axes if axis not in matrix] + matrix
            if matrix[0] > matrix[1]:
                kernel, numbers = kernel._replace(op=_mirror_image(kernel.op)), (-numbers[0],)
        return Task(kernel, tuple(self.shape[axis] for axis in axes), numbers, self.wider), axes

    def part(self, block: Sequence[slice]) -> "Task":
        """The work on a block, given as one slice within bounds for each axis."""
        numbers = numbers_at(self.kernel.signature, self.whole_numbers, [span.start for span in block])
        return Task(self.kernel, tuple(span.stop - span.start for span in block), numbers, self.wider)

    @property
    def argument_shape(self) -> tuple[int, ...]:
        """The last length is left open, because the storage type may be narrower than an element."""
        return (math.prod(self.shape[:-2]), self.shape[-2], -1) if self.whole_numbers and self._is_triangle else (-1,)

    @property
    def scalars(self) -> tuple[int, ...]:
        """The whole numbers as the kernel takes them: a diagonal beyond the matrix is moved to its edge."""
        if not (self.whole_numbers and self._is_triangle):
            return self.whole_numbers
        return (min(max(self.whole_numbers[0], -self.shape[-2]), self.shape[-1]),)

    def slots(self, has_lone_order: bool) -> list[Slot | int]:
        """The kernel's arguments, for `bind`. A lone order is one element, which serves all of x."""
        kernel, (*outer, _) = self.computing, self.argument_shape
        length = math.prod(self.shape) // math.prod(outer)
        slots = [
            Slot(storage, (*outer, length * width(dtype) // width(storage)))
            for dtype, storage in zip(kernel.input_dtypes + kernel.result_dtypes, storages_of(kernel), strict=True)
        ]
        if has_lone_order:
            slots[0] = Slot(slots[0].dtype, (1,))
        return [*slots, *self.scalars]


@functools.cache
def storages_of(kernel: Kernel) -> tuple[str, ...]:
    """The types that its inputs and then its results are viewed as."""
    dtypes = kernel.input_dtypes + kernel.result_dtypes
    return tuple(kernel.storage if dtype == kernel.dtype else storage_dtype(dtype) for dtype in dtypes)


def numbers_at(signature: Signature, whole_numbers: tuple[int, ...], start: Sequence[int]) -> tuple[int, ...]:
    """The whole numbers for a part of the arrays that starts at this index. A triangle's diagonal moves with it."""
    return (whole_numbers[0] + start[-2] - start[-1],) if signature.core_axes else whole_numbers


def _narrowing(computed: str, wanted: str) -> tuple[str, ...]:
    if computed == wanted:
        return ()
    # Libraries differ in how they round float64 to a half, so all go by way of float32.
    return ("float32", wanted) if computed == "float64" and wanted in HALVES else (wanted,)


@functools.cache
def _mirror_image(op: str) -> str:
    """The triangle that does to a transposed matrix what this one does to the matrix."""
    kept = {
        name: [keeps(diagonal, 0) for diagonal in (-1, 0, 1)]
        for name, operator in OPERATORS.items()
        if (keeps := operator.signature.keeps)
    }
    return next(name for name, own in kept.items() if own == kept[op][::-1])
