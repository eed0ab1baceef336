"""PyTorch tensors as memory on the CPU or CUDA. Nothing here is seen by autograd or by a tracer."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch._C._dynamo import eval_frame
from torch.utils._pytree import tree_leaves

from ...abi import ffi
from ...abi.dtypes import dtype_named
from ...api.dispatch import call_as_planned, packed, prepare
from ...runtime import cpu, cuda
from ...runtime.binding import HOST, Place
from ...runtime.layout import Layout
from ...runtime.library import AddressedLibrary
from ...runtime.task import Task
from ...runtime.threads import as_task
from ...scalar.formats import COMPLEX

_Function = TypeVar("_Function", bound=Callable[..., Any])
DOUBLES = (torch.float64, torch.complex128)


def never_compiled(f: _Function) -> _Function:
    """Keeps Dynamo out of a function. When it cannot compile a caller it tries each callee, even one that uses NumPy.

    `torch.compiler.disable` does the same, but takes a second to import and a microsecond to call.
    """
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(f.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return f


@functools.cache
def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _as_numpy(tensor: torch.Tensor) -> np.ndarray:
    # Tensor.numpy() would forbid resizing the tensor from then on.
    if tensor.dtype is torch.bfloat16:
        return _as_numpy(tensor.view(torch.int16)).view(dtype_named("bfloat16"))
    return np.from_dlpack(ffi.tvm_ffi.from_dlpack(tensor))


def _check_dense(tensor: torch.Tensor) -> None:
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(f"only dense tensors are supported, not {'nested' if tensor.is_nested else tensor.layout} ones")
    if not (tensor.is_cpu or tensor.is_cuda or tensor.is_meta):
        raise TypeError(f"tensors on the device {tensor.device} are not supported, only on the CPU and CUDA")


def _from_numbers(value: Any, leader: torch.Tensor) -> torch.Tensor:
    if any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(value)):
        raise TypeError("a list of tensors would lose their gradients; join them with torch.stack")
    tensor = torch.tensor(value, device=leader.device)
    if leader.dtype in DOUBLES and (tensor.is_floating_point() or tensor.is_complex()):
        return torch.tensor(value, dtype=DOUBLES[tensor.is_complex()], device=leader.device)
    return tensor


class TensorMemory(AddressedLibrary):
    name = "PyTorch"
    array_type = torch.Tensor

    def accept(self, value: Any, leader: torch.Tensor) -> torch.Tensor:
        if not isinstance(value, torch.Tensor):
            self.refuse_numpy_array(value)
            return _from_numbers(value, leader)
        _check_dense(value)
        if value is not leader:
            self.check_same_device(value, leader)
        return value

    def constant(self, number: Any, dtype: str, beside: torch.Tensor) -> torch.Tensor:
        # A fill needs no copy from the host. Filling the narrow type itself would raise where it overflows.
        value, wide = (complex(number), torch.complex128) if dtype in COMPLEX else (float(number), torch.float64)
        return torch.full((), value, dtype=wide, device=beside.device).to(getattr(torch, dtype))

    def dtype_of(self, array: torch.Tensor) -> str:
        return _dtype_name(array.dtype)

    def operand_type(self, array: torch.Tensor) -> tuple[str, bool]:
        return _dtype_name(array.dtype), not array.ndim

    def promotion(self) -> tuple[str, bool, int, bool]:
        return self.default_float(), False, 64, False

    def takes_as_number(self, scalar: np.generic) -> bool:
        return True

    def converted(self, array: torch.Tensor, dtype: str) -> torch.Tensor:
        return array.to(getattr(torch, dtype), copy=True)

    def default_float(self) -> str:
        return _dtype_name(torch.get_default_dtype())

    def product_type(self, dtype: str, x: torch.Tensor, dy: torch.Tensor) -> str:
        if not dy.is_floating_point() or (x.ndim and not dy.ndim):
            return dtype
        if dy.ndim and not x.ndim:
            return self.dtype_of(dy)
        return _dtype_name(torch.promote_types(getattr(torch, dtype), dy.dtype))

    def broadcast_shapes(self, shape: tuple[Any, ...], other: tuple[Any, ...]) -> tuple[Any, ...]:
        if all(type(length) is int for length in shape + other):
            return super().broadcast_shapes(shape, other)
        try:
            return tuple(torch.broadcast_shapes(shape, other))  # slower, but it leaves symbolic lengths free
        except RuntimeError as error:
            raise ValueError from error

    def layout_of(self, array: torch.Tensor) -> Layout:
        size = array.element_size()
        return Layout(array.data_ptr(), tuple(array.shape), tuple(stride * size for stride in array.stride()), size)

    def check_out(self, out: torch.Tensor) -> None:
        if out.is_neg() or out.is_conj():
            raise ValueError("out is a lazily negated or conjugated view, which cannot be written to")

    def new_result(self, shape: tuple[Any, ...], dtype: str, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        """In the memory format of the first input that has the result's shape."""
        for tensor in inputs:
            if tensor.ndim == len(shape) and tensor.shape == shape:
                return torch.empty_like(tensor, dtype=getattr(torch, dtype))
        return self.empty(shape, dtype, inputs[0])

    @never_compiled
    def run(self, task: Task, inputs: Sequence[torch.Tensor], outs: Sequence[Any]) -> list[torch.Tensor]:
        results = []
        for out, dtype in zip(outs, task.kernel.result_dtypes, strict=True):
            if out is not None:
                self.mark_written(out)
            results.append(self.new_result(task.shape, dtype, inputs) if out is None else out)
        if results[0].is_cuda:
            cuda.run(self, task, inputs, results)
        elif results[0].numel():
            with sharing_cores():
                cpu.run(task, list(map(_as_numpy, inputs)), list(map(_as_numpy, results)))
        return results

    address_of = staticmethod(torch.Tensor.data_ptr)

    def layouts_of(self, operands: Sequence[Any]) -> tuple[Any, ...] | None:
        layouts = [
            (x.dtype, x.shape, x.stride(), x.get_device()) if isinstance(x, torch.Tensor) else type(x) for x in operands
        ]
        return tuple(layouts)

    def place_of(self, array: torch.Tensor) -> Place:
        if not array.is_cuda:
            return HOST
        number = array.get_device()
        return Place("cuda", number, functools.partial(torch._C._cuda_getCurrentRawStream, number))

    def allocator_like(self, model: torch.Tensor, dtype: str) -> Callable[[torch.Tensor], torch.Tensor]:
        own = getattr(torch, dtype)
        return torch.empty_like if own is model.dtype else functools.partial(torch.empty_like, dtype=own)

    def allocator(self, shape: tuple[int, ...], dtype: str, model: torch.Tensor) -> Callable[[], torch.Tensor]:
        # PyTorch takes longer to parse a tuple or a keyword than to allocate.
        if not shape:
            return functools.partial(torch.empty_like, self.empty((), dtype, model))
        return functools.partial(self.empty((0,), dtype, model).new_empty, *shape)

    def empty(self, shape: tuple[int, ...], dtype: str, beside: torch.Tensor) -> torch.Tensor:
        return beside.new_empty(shape, dtype=getattr(torch, dtype))

    def mark_written(self, out: torch.Tensor) -> None:
        torch.autograd.graph.increment_version(out)  # a backward pass that saved it must find out that it changed

    def permuted(self, result: torch.Tensor, axes: tuple[int, ...]) -> torch.Tensor:
        return result.permute(axes).detach()  # detached, since autograd restricts what may be done to a view

    def transposed(self, array: torch.Tensor, shape: tuple[int, ...], axes: Sequence[int]) -> torch.Tensor:
        return array.expand(shape).permute(axes)

    def copy(self, source: torch.Tensor, destination: torch.Tensor) -> None:
        destination.copy_(source)


MEMORY = TensorMemory()


def sharing_cores() -> contextlib.AbstractContextManager[None]:
    """Takes one thread where PyTorch does, as in a DataLoader worker: other processes have the other cores."""
    return as_task() if torch.get_num_threads() == 1 else contextlib.nullcontext()


def compute(op: str, mode: str, operands: Sequence[torch.Tensor], whole_numbers: tuple[int, ...]) -> Any:
    """What a call returns, straight from its kernel."""
    if (result := call_as_planned(MEMORY, op, mode, operands, None, whole_numbers)) is not None:
        return result
    task, inputs = prepare(MEMORY, operands[0], op, mode, operands, whole_numbers)
    return packed(MEMORY.run(task, inputs, [None] * len(task.kernel.result_dtypes)))
