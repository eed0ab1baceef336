"""Launches a kernel on a library's CUDA arrays, on their device and its current stream, without synchronising."""

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .binding import bind
from .blocks import Blocks
from .layout import Layout
from .modules import load_kernel
from .task import Task

if TYPE_CHECKING:
    from .library import AddressedLibrary

STAGED_ELEMENTS = 1 << 24  # larger arrays are copied a block at a time


def run(library: "AddressedLibrary", task: Task, inputs: Sequence[Any], out: Any) -> None:
    """As `cpu.run`. An array that the kernel cannot take as it lies is first copied, on the device."""
    if math.prod(task.shape) == 0:
        return
    layout, shape, whole = library.layout_of(out), task.shape, []
    if task.kernel.takes_order and library.layout_of(inputs[0]).is_one_element():
        whole, inputs = [_lone_order(library, inputs[0], task.computing.dtype, layout)], inputs[1:]
    arrays, axes = [*inputs, out], list(range(len(shape)))
    if not layout.is_contiguous():
        task, axes = task.in_memory_order(layout.strides)
    if not layout.is_contiguous() or any(tuple(array.shape) != shape for array in inputs):
        arrays = [library.transposed(array, shape, axes) for array in arrays]
    if math.prod(shape) <= STAGED_ELEMENTS or not _gains_from_blocks(library, task, arrays):
        _run_block(library, task, whole, arrays)
        return
    blocks = Blocks(task.shape, STAGED_ELEMENTS)
    for block in map(blocks.__getitem__, range(len(blocks))):
        _run_block(library, task.part(block), whole, [array[block] for array in arrays])


def _lone_order(library: "AddressedLibrary", order: Any, dtype: str, written: Layout) -> Any:
    order = order[(slice(1),) * len(order.shape)] if order.shape else order
    if _suits(library, order, dtype) and not library.layout_of(order).may_overlap(written):
        return order
    return library.converted(order, dtype)


def _gains_from_blocks(library: "AddressedLibrary", task: Task, arrays: Sequence[Any]) -> bool:
    """Whether something must be copied, and writing one block cannot spoil the input of another."""
    *read, written = map(library.layout_of, arrays)
    direct = all(_suits(library, array, task.computing.dtype) for array in arrays)
    return not direct and not any(_clashes(layout, written) for layout in read)


def _run_block(library: "AddressedLibrary", task: Task, whole: Sequence[Any], arrays: Sequence[Any]) -> None:
    *inputs, out = arrays
    compiled, dtype = load_kernel(task.computing, "cuda"), task.computing.dtype
    result = out if _suits(library, out, dtype) else library.empty(task.shape, dtype, out)
    written, read = library.layout_of(result), [library.layout_of(array) for array in inputs]
    # Kernels work in place, so one input can wait in the result's memory.
    spare = [] if any(layout.may_overlap(written) for layout in read) else [result]
    arguments = list(whole)
    for array, layout in zip(inputs, read, strict=True):
        if _clashes(layout, written) or not _is_ready(layout) or library.dtype_of(array) != dtype:
            arguments.append(spare.pop() if spare else library.empty(task.shape, dtype, out))
            library.copy(array, arguments[-1])
        else:
            arguments.append(array)
    place, arguments = library.place_of(out), [*arguments, result]
    bind(compiled, place, task.slots(len(arguments), bool(whole)))(place.stream(), *map(library.address_of, arguments))
    if result is not out:
        library.copy(functools.reduce(library.converted, task.narrowing, result), out)


def _clashes(read: Layout, written: Layout) -> bool:
    return read.may_overlap(written) and not read.coincides(written)


def _suits(library: "AddressedLibrary", array: Any, dtype: str) -> bool:
    return library.dtype_of(array) == dtype and _is_ready(library.layout_of(array))


def _is_ready(layout: Layout) -> bool:
    return layout.is_contiguous() and layout.address % layout.itemsize == 0
