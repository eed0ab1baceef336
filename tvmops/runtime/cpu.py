"""Runs a kernel over NumPy arrays of any layout: where they lie if it can, and otherwise a block at a time."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..abi import ffi
from ..abi.dtypes import dtype_named
from ..abi.kernels import Kernel
from .blocks import Blocks
from .layout import OVERLAP_EFFORT, Layout
from .modules import Compiled, load_kernel
from .task import Task, storages_of
from .threads import ONE_THREAD_BYTES, pace_of

# NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_WRITEABLE. Asking by name warns for what np.broadcast_arrays returns.
PLAIN = 0x401
# An array that a kernel cannot take as it lies is staged: copied, a block at a time. With this size, three staged
# arrays on every thread stay under 16 MB, and those of one thread in its L2 cache.
STAGED_BYTES = 192 << 10
_STAGING_THREADS = 12


class ArrayTypes(NamedTuple):
    """NumPy's types for a kernel's inputs and then its results."""

    dtypes: tuple[np.dtype, ...]
    storages: tuple[np.dtype, ...]
    itemsize: int
    """The largest. Work is measured in bytes of this type."""
    results: int
    without_order: "ArrayTypes | None" = None
    """If the kernel takes an order, the same for its other arrays."""


@functools.cache
def array_types(kernel: Kernel) -> ArrayTypes:
    dtypes = tuple(map(dtype_named, kernel.input_dtypes + kernel.result_dtypes))
    storages = tuple(map(np.dtype, storages_of(kernel)))
    sizes = max(dtype.itemsize for dtype in dtypes), len(kernel.result_dtypes)
    without_order = ArrayTypes(dtypes[1:], storages[1:], *sizes) if kernel.takes_order else None
    return ArrayTypes(dtypes, storages, *sizes, without_order)


def layout_of(array: np.ndarray) -> Layout:
    return Layout(array.__array_interface__["data"][0], array.shape, array.strides, array.itemsize)


def layout_model(shape: tuple[int, ...], inputs: Sequence[np.ndarray]) -> np.ndarray | None:
    """The input whose order in memory the result takes, as with a ufunc. None stands for C order."""
    for array in inputs:
        if array.shape == shape and not (array.ndim > 1 and 0 in array.strides):
            return array
    return None


def empty_aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line. NumPy's own start on any multiple of 16 bytes."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -layout_of(memory).address % 64)


def run(task: Task, inputs: Sequence[np.ndarray], outs: Sequence[np.ndarray], are_new: bool = False) -> None:
    """`outs` have the results' shape and types. Inputs may need broadcasting and casting.

    They may also overlap `outs`, unless those `are_new`.
    """
    if (size := outs[0].size) == 0:
        return
    types, lone_order = array_types(task.computing), None
    if types.without_order and (inputs[0].size == 1 or not any(inputs[0].strides)):
        lone_order, inputs, types = inputs[0].flat[:1].astype(types.dtypes[0]), inputs[1:], types.without_order
    arrays = []
    for array in inputs:
        array = array if are_new else _safe_from(outs, array)
        arrays.append(array if array.shape == task.shape else np.broadcast_to(array, task.shape))
    arrays += outs
    if not outs[0].flags.c_contiguous:
        task, axes = task.in_memory_order(outs[0].strides)
        arrays = [array.transpose(axes) for array in arrays]
    compiled = load_kernel(task.computing)  # only now, since transposing swaps the triangles
    if lone_order is not None:
        compiled = functools.partial(compiled, lone_order)
    if size * types.itemsize <= STAGED_BYTES:
        _run_block(compiled, task, arrays, types)
    else:
        _run_pieces(compiled, task, arrays, types)


def _run_pieces(compiled: Compiled, task: Task, arrays: Sequence[np.ndarray], types: ArrayTypes) -> None:
    size, is_direct = arrays[-1].size, all(map(_is_ready, arrays, types.dtypes))
    if is_direct and size * types.itemsize <= ONE_THREAD_BYTES:
        _run_block(compiled, task, arrays, types)
        return
    pace = pace_of((task.computing, is_direct))
    threads, limit = pace.split(size, types.itemsize)
    if not is_direct:
        threads, limit = min(threads, _STAGING_THREADS), STAGED_BYTES // types.itemsize
    elif not task.kernel.signature.core_axes:
        task, arrays = task._replace(shape=(size,)), [array.ravel() for array in arrays]
    blocks = Blocks(task.shape, limit) if size > limit else None

    def run_piece(number: int) -> None:
        if blocks is None:
            _run_block(compiled, task, arrays, types)
        else:
            block = blocks[number]
            _run_block(compiled, task.part(block), [array[block] for array in arrays], types)

    pace.share(run_piece, 1 if blocks is None else len(blocks), threads, size * types.itemsize)


def _safe_from(outs: Sequence[np.ndarray], array: np.ndarray) -> np.ndarray:
    """The input, copied only if writing a result could spoil elements not yet read."""
    for out in outs:
        if (
            array is not out
            and np.may_share_memory(array, out, OVERLAP_EFFORT)  # type: ignore[arg-type]
            and not layout_of(array).coincides(layout_of(out))
        ):
            array = array.copy(order="K")
    return array


def _is_ready(array: np.ndarray, dtype: np.dtype) -> bool:
    return array.flags.c_contiguous and array.dtype == dtype


def _run_block(compiled: Compiled, task: Task, arrays: Sequence[np.ndarray], types: ArrayTypes) -> None:
    """`arrays` are the inputs and then the results."""
    first_result, shape = len(arrays) - types.results, task.argument_shape
    arguments, staged_results = [], []
    for at, array in enumerate(arrays):
        dtype, storage = types.dtypes[at], types.storages[at]
        if at < first_result:
            array = np.asarray(array, dtype, order="C")
        elif not _is_ready(array, dtype):
            array = np.empty(array.shape, dtype)
            staged_results.append((at, array))
        array = array.ravel() if storage is dtype else array.ravel().view(storage)
        arguments.append(exported(array if len(shape) == 1 else array.reshape(shape)))
    compiled(*arguments, *task.scalars)
    for at, result in staged_results:
        arrays[at][...] = narrowed(result, task.narrowings[at - first_result]) if task.wider else result


@np.errstate(all="ignore")  # a kernel of the narrow type would overflow silently too
def narrowed(result: np.ndarray, dtypes: Sequence[str]) -> np.ndarray:
    for dtype in dtypes:
        result = result.astype(dtype_named(dtype))
    return result


def exported(array: np.ndarray) -> Any:
    """The array in a form that tvm-ffi takes."""
    if array.flags.num & PLAIN == PLAIN:
        return array
    # tvm-ffi asks for the unversioned capsule, which cannot describe a read-only array.
    return ffi.tvm_ffi.from_dlpack(array.__dlpack__(max_version=(1, 0)))
