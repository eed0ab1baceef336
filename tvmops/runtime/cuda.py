"""Launches a kernel on a library's CUDA arrays, on their device and its current stream, without synchronising."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from .errors import TvmopsError
from .layout import Layout
from .modules import Compiled, chosen_modules, load_kernel
from .task import Task


class DeviceArrays(Protocol):
    """What a launch needs of an array library. All of it is queued on the library's current stream."""

    def dtype_of(self, array: Any) -> str: ...
    def layout_of(self, array: Any) -> Layout: ...
    def empty(self, shape: tuple[int, ...], dtype: str, beside: Any) -> Any: ...
    def transposed(self, array: Any, shape: tuple[int, ...], axes: Sequence[int]) -> Any:
        """A view, broadcast to `shape` and then transposed."""

    def copy(self, source: Any, destination: Any) -> None: ...
    def flat(self, array: Any, dtype: str) -> Any:
        """A contiguous array's bytes as a vector of another type."""

    def launch(self, compiled: Compiled, arrays: Sequence[Any], scalars: Sequence[int]) -> None: ...


def run(library: DeviceArrays, task: Task, inputs: Sequence[Any], out: Any) -> None:
    """As `cpu.run`. An array that the kernel cannot take as it lies is first copied, on the device."""
    if math.prod(task.shape) == 0:
        return
    arrays, layout, shape = [*inputs, out], library.layout_of(out), task.shape
    axes = list(range(len(shape)))
    if not layout.is_contiguous():
        task, axes = task.in_memory_order(layout.strides)
    if not layout.is_contiguous() or any(tuple(array.shape) != shape for array in inputs):
        arrays = [library.transposed(array, shape, axes) for array in arrays]
    compiled, dtype = load_kernel(task.kernel, "cuda"), task.kernel.dtype

    *inputs, out = arrays
    result = out if _is_ready(library.layout_of(out)) else library.empty(task.shape, dtype, out)
    written, read = library.layout_of(result), [library.layout_of(array) for array in inputs]
    # Kernels work in place, so one input can wait in the result's memory.
    spare = [] if any(layout.may_overlap(written) for layout in read) else [result]
    arguments = []
    for array, layout in zip(inputs, read, strict=True):
        clashes = layout.may_overlap(written) and not layout.coincides(written)
        if clashes or not _is_ready(layout) or library.dtype_of(array) != dtype:
            arguments.append(spare.pop() if spare else library.empty(task.shape, dtype, out))
            library.copy(array, arguments[-1])
        else:
            arguments.append(array)
    _launch(library, compiled, task, [*arguments, result])
    if result is not out:
        library.copy(result, out)


def _is_ready(layout: Layout) -> bool:
    return layout.is_contiguous() and layout.address % layout.itemsize == 0


def _launch(library: DeviceArrays, compiled: Compiled, task: Task, arrays: Sequence[Any]) -> None:
    views = [library.flat(array, task.kernel.storage).reshape(task.argument_shape) for array in arrays]
    try:
        library.launch(compiled, views, task.scalars)
    except TvmopsError:
        raise
    except RuntimeError as error:
        built = sorted({name for module in chosen_modules("cuda").modules for name in module.manifest.architectures})
        raise TvmopsError(
            f"CUDA could not launch {task.kernel.name}: {error}. It needs an NVIDIA driver as recent as the nvcc that "
            f"built it, and a GPU of {', '.join(built)} or later; `tvmops build --target cuda` builds for others."
        ) from error
