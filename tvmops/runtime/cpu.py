"""Runs a kernel over NumPy arrays of any layout: where they lie if it can, and otherwise a block at a time."""

import functools
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..abi import ffi
from ..abi.kernels import Kernel
from .blocks import Blocks
from .layout import Layout, memory_order
from .modules import Compiled, load_kernel
from .task import Task
from .threads import Pace, share

# NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_WRITEABLE. Asking by name warns for what np.broadcast_arrays returns.
PLAIN = 0x401
ONE_THREAD_BYTES = 1 << 20  # a dense result up to this size goes straight to its kernel
_PIECE_BYTES = 16 << 20  # between pieces, Ctrl-C is noticed and a slow thread's share passes to the others
# Three staged arrays on every thread stay under 16 MB, and those of one thread in its L2 cache.
_STAGED_BYTES = 192 << 10
_STAGING_THREADS = 12
_OVERLAP_EFFORT = 1000  # past this, NumPy stops solving for a common element and assumes one

_paces: defaultdict[tuple[Kernel, bool], Pace] = defaultdict(Pace)


@functools.cache
def storage_of(kernel: Kernel) -> np.dtype:
    return np.dtype(kernel.storage)


def layout_of(array: np.ndarray) -> Layout:
    return Layout(array.__array_interface__["data"][0], array.shape, array.strides, array.itemsize)


def layout_model(shape: tuple[int, ...], inputs: Sequence[np.ndarray]) -> np.ndarray | None:
    """The input whose order in memory the result takes, as with a ufunc. None stands for C order."""
    for array in inputs:
        if array.shape == shape and not (array.ndim > 1 and 0 in array.strides):
            return array
    return None


def empty_aligned(shape: tuple[int, ...], dtype: Any, model: np.ndarray | None = None) -> np.ndarray:
    """An array that starts on a cache line. NumPy's own start on any multiple of 16 bytes."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    offset = -layout_of(memory).address % 64
    if model is None or model.flags.c_contiguous:
        return np.ndarray(shape, dtype, memory, offset)
    axes = memory_order(model.strides)
    return np.ndarray([shape[axis] for axis in axes], dtype, memory, offset).transpose(np.argsort(axes))


def run(task: Task, inputs: Sequence[np.ndarray], out: np.ndarray) -> None:
    """Inputs may need broadcasting and casting, and may overlap `out`, which has the task's shape and type."""
    if out.size == 0:
        return
    dtype, lone = _computing_dtype(task, out), None
    if task.kernel.takes_order and (inputs[0].size == 1 or not any(inputs[0].strides)):
        lone, inputs = inputs[0].flat[:1].astype(dtype), inputs[1:]
    arrays = [*(_safe_from(out, array) for array in inputs), out]
    if not out.flags.c_contiguous:
        task, axes = task.in_memory_order(out.strides)
        arrays = [array.transpose(axes) for array in arrays]
    compiled = load_kernel(task.computing)  # only now, since transposing swaps the triangles
    if lone is not None:
        compiled = functools.partial(compiled, lone)
    if out.size * dtype.itemsize <= _STAGED_BYTES:
        _run_block(compiled, task, arrays, dtype)
    else:
        _run_pieces(compiled, task, arrays, dtype)


def alone(kernel: Kernel, compiled: Compiled, nbytes: int) -> Compiled | None:
    """For a large, dense result that one thread is to make in one piece: the kernel, timed. Otherwise None."""
    pace = _paces[kernel, True]
    if nbytes > _PIECE_BYTES or pace.threads_for(nbytes) > 1:
        return None

    def timed(*arrays: np.ndarray) -> None:
        start = time.perf_counter()
        compiled(*arrays)
        pace.record(nbytes, time.perf_counter() - start)

    return timed


def _computing_dtype(task: Task, out: np.ndarray) -> np.dtype:
    if task.wider:
        return np.dtype(task.wider)
    return out.dtype if out.dtype.isnative else out.dtype.newbyteorder()


def _run_pieces(compiled: Compiled, task: Task, arrays: Sequence[np.ndarray], dtype: np.dtype) -> None:
    size, direct = arrays[-1].size, all(_is_ready(array, dtype) for array in arrays)
    if direct and size * dtype.itemsize <= ONE_THREAD_BYTES:
        _run_block(compiled, task, arrays, dtype)
        return
    pace = _paces[task.computing, direct]
    threads = pace.threads_for(size * dtype.itemsize)
    if direct:
        limit = min(math.ceil(size / threads), _PIECE_BYTES // dtype.itemsize)
        if task.k is None:
            task, arrays = task._replace(shape=(size,)), [array.ravel() for array in arrays]
    else:
        limit, threads = _STAGED_BYTES // dtype.itemsize, min(threads, _STAGING_THREADS)
    blocks = Blocks(task.shape, limit) if size > limit else None

    def run_piece(number: int) -> None:
        part, views = task, arrays
        if blocks is not None:
            block = blocks[number]
            part, views = task.part(block), [array[block] for array in arrays]
        start = time.perf_counter()
        _run_block(compiled, part, views, dtype)
        pace.record(views[-1].size * dtype.itemsize, time.perf_counter() - start)

    share(run_piece, 1 if blocks is None else len(blocks), threads)


def _safe_from(out: np.ndarray, array: np.ndarray) -> np.ndarray:
    """The input in the result's shape, copied only if writing the result could spoil elements not yet read."""
    if (
        array is not out
        and np.may_share_memory(array, out, _OVERLAP_EFFORT)  # type: ignore[arg-type]
        and not layout_of(array).coincides(layout_of(out))
    ):
        array = array.copy(order="K")
    return array if array.shape == out.shape else np.broadcast_to(array, out.shape)


def _is_ready(array: np.ndarray, dtype: np.dtype) -> bool:
    return array.flags.c_contiguous and array.dtype == dtype


def _run_block(compiled: Compiled, task: Task, arrays: Sequence[np.ndarray], dtype: np.dtype) -> None:
    *inputs, out = arrays
    staged = [np.asarray(array, dtype, order="C") for array in inputs]
    result = out if _is_ready(out, dtype) else np.empty(out.shape, dtype)
    storage, shape = storage_of(task.computing), task.argument_shape
    compiled(*[exported(array.ravel().view(storage).reshape(shape)) for array in (*staged, result)], *task.scalars)
    if task.wider:
        with np.errstate(all="ignore"):  # a kernel of the result's type would overflow without a word
            out[...] = functools.reduce(np.ndarray.astype, task.narrowing, result)
    elif result is not out:
        out[...] = result


def exported(array: np.ndarray) -> Any:
    if array.flags.num & PLAIN == PLAIN:
        return array
    # tvm-ffi asks for the unversioned capsule, which cannot describe a read-only array.
    return ffi.tvm_ffi.from_dlpack(array.__dlpack__(max_version=(1, 0)))
