"""Plans an operator's call on the arrays of PyTorch or CuPy. A later call with the same layouts only runs the plan."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from .binding import bind
from .cpu import ONE_THREAD_BYTES
from .cuda import STAGED_ELEMENTS
from .layout import Layout
from .modules import load_kernel
from .task import Task

if TYPE_CHECKING:
    from .library import AddressedLibrary

PlannedCall: TypeAlias = Callable[[Sequence[Any], Any], Any]
"""Takes the operands and `out`, and gives the result. It gives None if `out` partly overlaps an operand."""


def _is_like(layout: Layout, model: Layout) -> bool:
    """Whether it is aligned, and has its elements in the model's places."""
    return layout.address % layout.itemsize == 0 and layout._replace(address=model.address).coincides(model)


def plan_call(library: "AddressedLibrary", task: Task, operands: Sequence[Any], out: Any) -> PlannedCall | None:
    """None where it takes more than one launch into a dense result: `cpu.run` and `cuda.run` do all that."""
    has_number = task.kernel.takes_order and type(operands[0]) in (int, float)
    if not all(isinstance(x, library.array_type) for x in operands[has_number:]):
        return None
    has_lone_order = has_number or (task.kernel.takes_order and library.layout_of(operands[0]).is_one_element())
    model = next((at for at, x in enumerate(operands) if at >= has_number and x.shape == task.shape), None)
    if model is None or not (size := math.prod(task.shape)):
        return None
    place, dtype, address = library.place_of(operands[model]), task.computing.dtype, library.address_of
    if place.device == "cpu" and size * library.layout_of(operands[model]).itemsize > ONE_THREAD_BYTES:
        return None
    empty = library.allocator_like(operands[model], dtype)
    layout = library.layout_of(empty(operands[model]) if out is None else out)
    turned, axes = task.in_memory_order(layout.strides)
    if layout.address % layout.itemsize or not layout.transposed(axes).is_contiguous():
        return None

    def is_ready(at: int) -> bool:
        own, is_lone = library.layout_of(operands[at]), has_lone_order and at == 0
        fits = own.address % own.itemsize == 0 if is_lone else _is_like(own, layout)
        return fits and library.dtype_of(operands[at]) == dtype

    staged = [at for at in range(has_number, len(operands)) if not is_ready(at)]
    narrowing = [] if dtype == task.kernel.dtype else [*task.narrowing, task.kernel.dtype]
    if (staged or narrowing) and (out is not None or size > STAGED_ELEMENTS or (has_lone_order and 0 in staged)):
        return None
    if has_lone_order and not has_number and out is not None:
        return None
    slots = turned.slots(len(operands) + 1, has_lone_order)
    kernel, stream = bind(load_kernel(turned.computing, place.device), place, slots), place.stream
    value_of, nbytes = float if has_number else address, size * layout.itemsize

    def into_out(operands: Sequence[Any], out: Any) -> Any:
        target, values = address(out), [value_of(operands[0]), *map(address, operands[1:])]
        for value in values[has_number:]:
            if 0 < abs(value - target) < nbytes:
                return None
        library.mark_written(out)
        kernel(stream(), *values, target)
        return out

    def with_copies(operands: Sequence[Any], _: None) -> Any:
        like, operands = operands[model], list(operands)
        for at in staged:
            library.copy(operands[at], copy := empty(like))
            operands[at] = copy
        result = operands[staged[0]] if staged else empty(like)  # kernels work in place
        kernel(stream(), value_of(operands[0]), *map(address, operands[1:]), address(result))
        return functools.reduce(library.converted, narrowing, result)

    def of_one(operands: Sequence[Any], _: None) -> Any:
        kernel(stream(), address(operands[0]), address(result := empty(operands[0])))
        return result

    def of_two(operands: Sequence[Any], _: None) -> Any:
        kernel(stream(), value_of(operands[0]), address(operands[1]), address(result := empty(operands[model])))
        return result

    if out is not None:
        return into_out
    return with_copies if staged or narrowing else of_one if len(operands) == 1 else of_two
