"""CuPy arrays."""

import functools
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import cupy
import numpy as np

from ..abi.dtypes import dtype_name, dtype_named
from ..abi.kernels import is_float32
from ..abi.tables import Table
from ..api.all_orders import types_of
from ..api.numpy import LIBRARY as NUMPY
from ..api.numpy import NumPyLike
from ..graph.shipped import CONVERSIONS, conversion
from ..runtime import cuda
from ..runtime.binding import Place
from ..runtime.graph_on_addresses import addressed_runner
from ..runtime.layout import Layout
from ..runtime.library import AddressedLibrary
from ..runtime.tables import on_addresses
from ..runtime.task import Task
from .uploads import Uploads


def _upload(array: np.ndarray) -> cupy.ndarray:
    copy = cupy.asarray(np.array(array, dtype_named(dtype_name(array.dtype)), order="C"))
    cupy.cuda.get_current_stream().synchronize()
    return copy


@functools.cache
def _uploads(device: int) -> Uploads:
    return Uploads(_upload, cupy.cuda.Device(device).synchronize)


class CuPy(NumPyLike, AddressedLibrary):
    name = "CuPy"
    array_type = cupy.ndarray
    address_of = attrgetter("data.ptr")

    def take_over_graph(self, graph: Any, operands: Sequence[Any]) -> list[Any]:
        leader = next(x for x in operands if isinstance(x, cupy.ndarray))
        with leader.device:
            ready = [self._graph_operand(x, leader) for x in operands]
            return addressed_runner(self, graph, ready, leader).run(ready)

    def take_over_table(self, table: Table, z: cupy.ndarray) -> cupy.ndarray:
        wide, narrowing = types_of(self, table, z)
        with z.device:
            z = z if self.dtype_of(z) == wide else self.converted(z, wide)
            result = on_addresses(self, table, z if z.flags.c_contiguous and self.can_address([z]) else z.copy("C"))
            return functools.reduce(self.converted, narrowing, result)

    def _graph_operand(self, operand: Any, leader: cupy.ndarray) -> Any:
        if type(operand) in (bool, int, float):
            return operand
        if isinstance(operand, np.ndarray | np.generic) and not np.ma.isMaskedArray(operand):
            is_capturing = cupy.cuda.get_current_stream().is_capturing()
            return _uploads(leader.device.id).copy_of(np.asarray(operand), is_capturing)
        return array if self.can_address([array := self.accept(operand, leader)]) else array.copy()

    def accept(self, value: Any, leader: cupy.ndarray) -> cupy.ndarray:
        if not isinstance(value, cupy.ndarray):
            self.refuse_numpy_array(value)
            with leader.device:
                return cupy.asarray(value)
        self.check_same_device(value, leader)
        if cupy.cuda.runtime.is_hip:
            raise TypeError("CuPy arrays must be on an NVIDIA GPU, not in ROCm memory")
        return value

    def constant(self, number: complex, dtype: str, beside: cupy.ndarray) -> cupy.ndarray:
        # The host rounds it, and the GPU fills in the bits, since CuPy's own rounding would flush a subnormal.
        with beside.device, np.errstate(over="ignore"):
            rounded = NUMPY.constant(number, dtype, None)
            if dtype == "complex128":
                return cupy.full((), rounded[()], dtype)
            return cupy.full((), rounded.view(bits := f"u{rounded.itemsize}")[()], bits).view(rounded.dtype)

    def layout_of(self, array: cupy.ndarray) -> Layout:
        return Layout(array.data.ptr, array.shape, array.strides, array.itemsize)

    def layouts_of(self, operands: Sequence[Any]) -> tuple[Any, ...] | None:
        layouts: list[Any] = []
        device = cupy.cuda.runtime.getDevice()  # which is where CuPy allocates
        for x in operands:
            if isinstance(x, cupy.ndarray) and (memory := x.data).device_id == device:
                layouts += x.dtype, x.shape, x.strides, device, memory.ptr % x.itemsize
            elif type(x) in (float, int, bool):
                layouts += type(x), is_float32(x)
            else:
                return None
        return tuple(layouts)

    def place_of(self, array: cupy.ndarray) -> Place:
        return Place("cuda", array.device.id, lambda: cupy.cuda.get_current_stream().ptr)

    def run(self, task: Task, inputs: Sequence[cupy.ndarray], outs: Sequence[Any]) -> list[cupy.ndarray]:
        x, model = inputs[0], next((array for array in inputs if array.shape == task.shape), None)

        def new(dtype: str) -> cupy.ndarray:
            return self.empty(task.shape, dtype, x) if model is None else self.allocator_like(model, dtype)(model)

        with x.device:
            pairs = zip(outs, task.kernel.result_dtypes, strict=True)
            results = [new(dtype) if out is None else out for out, dtype in pairs]
            cuda.run(self, task, inputs, results)
        return results

    def allocator_like(self, model: cupy.ndarray, dtype: str) -> Callable[[Any], cupy.ndarray]:
        if model.flags.c_contiguous or 0 in model.strides:
            empty = self.allocator(model.shape, dtype, model)
            return lambda _: empty()
        return functools.partial(cupy.empty_like, dtype=dtype_named(dtype))

    def allocator(self, shape: tuple[int, ...], dtype: str, model: cupy.ndarray) -> Callable[[], cupy.ndarray]:
        return functools.partial(cupy.empty, shape, dtype_named(dtype))

    def transposed(self, array: cupy.ndarray, shape: tuple[int, ...], axes: Sequence[int]) -> cupy.ndarray:
        return (array if array.shape == shape else cupy.broadcast_to(array, shape)).transpose(tuple(axes))

    def converted(self, array: cupy.ndarray, dtype: str) -> cupy.ndarray:
        if (self.dtype_of(array), dtype) in CONVERSIONS:
            return self.take_over_graph(conversion(self.dtype_of(array), dtype), [array])[0]
        return super().converted(array, dtype)

    def copy(self, source: cupy.ndarray, destination: cupy.ndarray) -> None:
        if (self.dtype_of(source), self.dtype_of(destination)) in CONVERSIONS:
            source = self.converted(source, self.dtype_of(destination))
        cupy.copyto(destination, source, casting="unsafe")


LIBRARY = CuPy()
AddressedLibrary.by_class[cupy.ndarray] = LIBRARY
