"""PyTorch tensors, on the CPU and on CUDA."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import tvm_ffi
from torch.autograd import forward_ad

from ..runtime import cpu, cuda
from ..runtime.layout import Layout
from ..runtime.modules import Compiled
from ..runtime.task import Task
from .library import Library
from .numpy import dtype_named


@functools.cache
def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _check_plain(tensor: torch.Tensor) -> None:
    """PyTorch does not see a kernel run, so whatever it would have to record or reinterpret is refused."""
    if torch._C._are_functorch_transforms_active() or torch._C._is_tracing():
        raise TypeError("tvmops operators cannot run under torch.func transforms or torch.jit.trace")
    if tensor.requires_grad:
        raise TypeError(
            "the tensor requires a gradient, and tvmops operators are not recorded by autograd; "
            "pass x.detach(), and take the gradient from tvmops.vjp or tvmops.grad"
        )
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"{type(tensor).__name__} is not supported: it is more than its memory (__torch_dispatch__)")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(f"only dense tensors are supported, not {'nested' if tensor.is_nested else tensor.layout} ones")
    if not (tensor.is_cpu or tensor.is_cuda):
        raise TypeError(f"tensors on the device {tensor.device} are not supported, only on the CPU and CUDA")
    if forward_ad.unpack_dual(tensor).tangent is not None:
        raise TypeError("the tensor has a forward-mode tangent, which would be lost; use tvmops.vjp(op)(x, tangent)")


def _as_numpy(tensor: torch.Tensor) -> np.ndarray:
    # Tensor.numpy() would forbid resizing the tensor from then on.
    if tensor.dtype is torch.bfloat16:
        return _as_numpy(tensor.view(torch.int16)).view(dtype_named("bfloat16"))
    return np.from_dlpack(tvm_ffi.from_dlpack(tensor))


class PyTorch(Library):
    name = "PyTorch"
    array_type = torch.Tensor

    def accept(self, value: Any, leader: torch.Tensor) -> torch.Tensor:
        if not isinstance(value, torch.Tensor):
            self.refuse_numpy_array(value)
            return torch.tensor(value, device=leader.device)
        _check_plain(value)
        if value is not leader:
            self.check_same_device(value, leader)
        # DLPack would drop a pending negation or conjugation.
        return value.resolve_conj().resolve_neg() if value.is_neg() or value.is_conj() else value

    def constant(self, number: float, dtype: str, beside: torch.Tensor) -> torch.Tensor:
        # A fill needs no copy from the host. Filling the narrow type itself would raise where it overflows.
        return torch.full((), float(number), dtype=torch.float64, device=beside.device).to(getattr(torch, dtype))

    def dtype_of(self, array: torch.Tensor) -> str:
        return _dtype_name(array.dtype)

    def default_float(self) -> str:
        return _dtype_name(torch.get_default_dtype())

    def product_type(self, dtype: str, x: torch.Tensor, dy: torch.Tensor) -> str:
        if not dy.is_floating_point() or (x.ndim and not dy.ndim):
            return dtype
        if dy.ndim and not x.ndim:
            return self.dtype_of(dy)
        return _dtype_name(torch.promote_types(getattr(torch, dtype), dy.dtype))

    def layout_of(self, array: torch.Tensor) -> Layout:
        size = array.element_size()
        return Layout(array.data_ptr(), tuple(array.shape), tuple(stride * size for stride in array.stride()), size)

    def check_out(self, out: torch.Tensor, x: torch.Tensor) -> None:
        _check_plain(out)
        self.check_same_device(out, x)
        if out.is_neg() or out.is_conj():
            raise ValueError("out is a lazily negated or conjugated view, which cannot be written to")

    def run(self, task: Task, inputs: Sequence[torch.Tensor], out: torch.Tensor | None) -> torch.Tensor:
        if torch.compiler.is_dynamo_compiling():
            # Dynamo would replace the NumPy views below by tensors of its own. The graph breaks here instead.
            return torch.compiler.disable(self.run)(task, inputs, out)
        x, dtype, result = inputs[0], task.kernel.dtype, out
        if result is not None:
            # A backward pass that saved this tensor must find out that it changed.
            torch.autograd.graph.increment_version(result)
        elif x.shape == task.shape:
            result = torch.empty_like(x, dtype=getattr(torch, dtype))
        else:
            result = self.empty(task.shape, dtype, x)
        if x.is_cuda:
            with torch.cuda.device(x.device):
                cuda.run(self, task, inputs, result)
        elif result.numel():
            cpu.run(task, [_as_numpy(tensor) for tensor in inputs], _as_numpy(result))
        return result

    def empty(self, shape: tuple[int, ...], dtype: str, beside: torch.Tensor) -> torch.Tensor:
        return beside.new_empty(shape, dtype=getattr(torch, dtype))

    def transposed(self, array: torch.Tensor, shape: tuple[int, ...], axes: Sequence[int]) -> torch.Tensor:
        return array.expand(shape).permute(axes)

    def copy(self, source: torch.Tensor, destination: torch.Tensor) -> None:
        destination.copy_(source)

    def flat(self, array: torch.Tensor, dtype: str) -> torch.Tensor:
        # reshape(-1) can leave a lone element with a stride that view() refuses.
        return array.as_strided((array.numel(),), (1,)).view(getattr(torch, dtype))

    def launch(self, compiled: Compiled, arrays: Sequence[torch.Tensor], scalars: Sequence[int]) -> None:
        compiled(*arrays, *scalars)  # tvm-ffi takes the current stream from the first tensor


LIBRARY = PyTorch()
