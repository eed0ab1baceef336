"""Launches a kernel on a library's CUDA arrays, on their device and its current stream, without synchronising."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from .binding import bind
from .blocks import Blocks
from .layout import Layout
from .library import AddressedLibrary
from .modules import load_kernel
from .task import Task

STAGED_ELEMENTS = 1 << 24  # larger arrays are copied a block at a time


def run(library: AddressedLibrary, task: Task, inputs: Sequence[Any], outs: Sequence[Any]) -> None:
    """As `cpu.run`. An array that the kernel cannot take as it lies is first copied, on the device."""
    if math.prod(task.shape) == 0:
        return
    layout, shape, lone_order = library.layout_of(outs[0]), task.shape, []
    if task.kernel.takes_order and library.layout_of(inputs[0]).is_one_element():
        lone_order, inputs = [_lone_order(library, inputs[0], task.computing.input_dtypes[0], outs)], inputs[1:]
    axes = list(range(len(shape)))
    if not layout.is_contiguous():
        task, axes = task.in_memory_order(layout.strides)
    if not layout.is_contiguous() or any(tuple(array.shape) != shape for array in inputs):
        inputs, outs = ([library.transposed(array, shape, axes) for array in each] for each in (inputs, outs))
    if math.prod(shape) <= STAGED_ELEMENTS or not _gains_from_blocks(library, task, inputs, outs):
        _run_block(library, task, lone_order, inputs, outs)
        return
    blocks = Blocks(task.shape, STAGED_ELEMENTS)
    for block in map(blocks.__getitem__, range(len(blocks))):
        _run_block(library, task.part(block), lone_order, [x[block] for x in inputs], [out[block] for out in outs])


def _lone_order(library: AddressedLibrary, order: Any, dtype: str, outs: Sequence[Any]) -> Any:
    order = order[(slice(1),) * len(order.shape)] if order.shape else order
    is_overwritten = any(map(library.layout_of(order).may_overlap, map(library.layout_of, outs)))
    return order if _suits(library, order, dtype) and not is_overwritten else library.converted(order, dtype)


def _gains_from_blocks(library: AddressedLibrary, task: Task, inputs: Sequence[Any], outs: Sequence[Any]) -> bool:
    """Whether something must be copied, and writing one block cannot spoil the input of another."""
    dtypes = task.computing.input_dtypes[-len(inputs) :] + task.computing.result_dtypes
    is_direct = all(_suits(library, *pair) for pair in zip([*inputs, *outs], dtypes, strict=True))
    written = list(map(library.layout_of, outs))
    return not is_direct and not any(_clashes(library.layout_of(array), written) for array in inputs)


def _run_block(
    library: AddressedLibrary, task: Task, lone_order: Sequence[Any], inputs: Sequence[Any], outs: Sequence[Any]
) -> None:
    kernel, place = task.computing, library.place_of(outs[0])
    compiled = load_kernel(kernel, "cuda")
    results = [
        out if _suits(library, out, dtype) else library.empty(task.shape, dtype, out)
        for out, dtype in zip(outs, kernel.result_dtypes, strict=True)
    ]
    written, read = list(map(library.layout_of, results)), list(map(library.layout_of, inputs))
    # Kernels work in place, so one input of the same type can be copied to where the first result will be.
    spare = {} if any(map(written[0].may_overlap, read)) else {kernel.result_dtypes[0]: results[0]}
    arguments = list(lone_order)
    for array, layout, dtype in zip(inputs, read, kernel.input_dtypes[len(lone_order) :], strict=True):
        if _clashes(layout, written) or not layout.is_ready() or library.dtype_of(array) != dtype:
            arguments.append(spare.pop(dtype) if dtype in spare else library.empty(task.shape, dtype, outs[0]))
            library.copy(array, arguments[-1])
        else:
            arguments.append(array)
    bind(compiled, place, task.slots(bool(lone_order)))(place.stream(), *map(library.address_of, arguments + results))
    for result, out, narrowing in zip(results, outs, task.narrowings, strict=True):
        if result is not out:
            library.copy(functools.reduce(library.converted, narrowing[:-1], result), out)


def _clashes(read: Layout, written: Sequence[Layout]) -> bool:
    return any(read.may_overlap(each) and not read.coincides(each) for each in written)


def _suits(library: AddressedLibrary, array: Any, dtype: str) -> bool:
    return library.dtype_of(array) == dtype and library.layout_of(array).is_ready()
