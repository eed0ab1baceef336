"""A checked call, and how its arrays are turned and cut to suit the kernel's calling convention."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..abi.kernels import Kernel
from ..ops import OPERATORS, Triangle
from ..scalar.formats import HALVES, width
from .binding import Slot
from .layout import memory_order


class Task(NamedTuple):
    kernel: Kernel
    """With the type of the result."""
    shape: tuple[int, ...]
    """Of the result. The inputs broadcast to it."""
    k: int | None = None
    """A triangle's diagonal, of any size; None for an elementwise operator."""
    wider: str | None = None
    """The type to compute in, where it is not the result's. A half is then rounded from float32."""

    @property
    def computing(self) -> Kernel:
        """The kernel that runs."""
        return self.kernel if self.wider is None else self.kernel._replace(dtype=self.wider)

    @property
    def narrowing(self) -> tuple[str, ...]:
        """The types between that kernel's and the result's. Libraries differ in how they round float64 to a half."""
        return ("float32",) if self.wider == "float64" and self.kernel.dtype in HALVES else ()

    def in_memory_order(self, strides: Sequence[int]) -> tuple["Task", list[int]]:
        """The same work on arrays transposed by the returned axes, which makes a dense result C-contiguous."""
        axes, kernel, k = memory_order(strides), self.kernel, self.k
        if k is not None:
            matrix = [axis for axis in axes if axis >= len(axes) - 2]
            axes = [axis for axis in axes if axis not in matrix] + matrix
            if matrix[0] > matrix[1]:
                kernel, k = kernel._replace(op=_mirror_image(kernel.op)), -k
        return Task(kernel, tuple(self.shape[axis] for axis in axes), k, self.wider), axes

    def part(self, block: Sequence[slice]) -> "Task":
        """The work on a block, given as one slice within bounds for each axis."""
        k = None if self.k is None else self.k + block[-2].start - block[-1].start
        return Task(self.kernel, tuple(span.stop - span.start for span in block), k, self.wider)

    @property
    def argument_shape(self) -> tuple[int, ...]:
        """The last length is left open, because the storage type may be narrower than an element."""
        return (-1,) if self.k is None else (math.prod(self.shape[:-2]), self.shape[-2], -1)

    @property
    def scalars(self) -> tuple[int, ...]:
        return () if self.k is None else (min(max(self.k, -self.shape[-2]), self.shape[-1]),)

    def slots(self, arrays: int, has_lone_order: bool) -> list[Slot | int]:
        """The kernel's arguments, for `bind`."""
        storage = self.computing.storage
        *outer, _ = self.argument_shape
        length = math.prod(self.shape) * width(self.computing.dtype) // width(storage) // math.prod(outer)
        lone, whole = Slot(storage, (1,)), Slot(storage, (*outer, length))
        return [*[lone] * has_lone_order, *[whole] * (arrays - has_lone_order), *self.scalars]


@functools.cache
def _mirror_image(op: str) -> str:
    """The triangle that does to a transposed matrix what this one does to the matrix."""
    triangles = {name: operator for name, operator in OPERATORS.items() if isinstance(operator, Triangle)}
    wanted = [triangles[op].keeps(-diagonal, 0) for diagonal in (-1, 0, 1)]
    return next(name for name, other in triangles.items() if [other.keeps(at, 0) for at in (-1, 0, 1)] == wanted)
