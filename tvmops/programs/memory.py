"""The arrays of one call of a program, which are of the kind that the caller gave."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..abi.dtypes import dtype_named
from ..abi.targets import Target
from ..api.libraries import library_for
from ..runtime.binding import Slot, bind
from ..runtime.cpu import empty_aligned, exported
from ..runtime.modules import Compiled


class HostMemory:
    """NumPy's arrays."""

    device = "cpu"

    def __init__(self, library: Any, leader: Any) -> None:
        self.library, self.leader = library, leader

    def accept(self, array: Any, name: str) -> Any:
        if isinstance(array, np.ma.MaskedArray):
            raise TypeError(f"{name} must be a plain NumPy array, not {type(array).__name__}")
        return self.library.accept(array, self.leader)

    def ready(self, array: Any) -> Any:
        """As a kernel can take it."""
        return np.require(np.asarray(array), dtype_named(self.library.dtype_of(array)), ["C", "A"])

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return empty_aligned(shape, dtype_named(dtype))

    def launch(self, kernel: Compiled, arrays: Sequence[tuple[Any, str]], sizes: Sequence[int]) -> None:
        """Each array comes with the type that the kernel views it as."""
        kernel(*(exported(array.reshape(-1).view(dtype)) for array, dtype in arrays), *sizes)

    def result(self, array: Any) -> Any:
        return array

    def on_device(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()


class JaxMemory(HostMemory):
    def accept(self, array: Any, name: str) -> Any:
        import jax

        array = super().accept(array, name)
        if isinstance(array, jax.core.Tracer) or any(device.platform != "cpu" for device in array.devices()):
            raise TypeError(
                f"{name} must be a concrete JAX array on the CPU; tvmops.jit runs under JAX's transformations"
            )
        return array

    def result(self, array: Any) -> Any:
        import jax

        return jax.device_put(array)


class LibraryMemory(HostMemory):
    """The arrays of a library that can launch kernels, on their own device and stream."""

    def ready(self, array: Any) -> Any:
        if self.library.layout_of(array).is_ready():
            return array
        copy = self.empty(tuple(array.shape), self.library.dtype_of(array))
        self.library.copy(array, copy)
        return copy

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return self.library.empty(shape, dtype, self.leader)

    def launch(self, kernel: Compiled, arrays: Sequence[tuple[Any, str]], sizes: Sequence[int]) -> None:
        place = self.library.place_of(self.leader)
        slots = [Slot(dtype, (math.prod(array.shape),)) for array, dtype in arrays]
        bind(kernel, place, [*slots, *sizes])(place.stream(), *(self.library.address_of(x) for x, _ in arrays))


class CuPyMemory(LibraryMemory):
    device = "cuda"

    def on_device(self) -> contextlib.AbstractContextManager[Any]:
        return self.leader.device


class TorchMemory(LibraryMemory):
    def __init__(self, library: Any, leader: Any) -> None:
        super().__init__(library, leader)
        self.device = leader.device.type

    def accept(self, array: Any, name: str) -> Any:
        import torch

        tensor = super().accept(array, name)
        has_tangent = torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
        if has_tangent or (tensor.requires_grad and torch.is_grad_enabled()):
            raise TypeError(f"{name} requires a gradient, and autograd does not record a program; pass it detached")
        is_transformed = torch._C._are_functorch_transforms_active() or torch.jit.is_tracing()
        if is_transformed or type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise TypeError(f"{name} must be a plain tensor; tvmops.jit runs under PyTorch's transformations")
        return tensor.detach().resolve_neg()  # DLPack would drop a pending negation


_KINDS = {"NumPy": HostMemory, "JAX": JaxMemory, "PyTorch": TorchMemory, "CuPy": CuPyMemory}


def memory_for(arrays: Sequence[Any], target: Target) -> HostMemory:
    library, leader = library_for(arrays)
    if library.name not in _KINDS:
        raise TypeError(f"a program takes arrays of {', '.join(_KINDS)}, not of {library.name}")
    memory = _KINDS[library.name](library, leader)
    if memory.device != target.device:
        raise TypeError(
            f"the program was compiled for {target.name}, "
            f"and these {library.name} arrays are on the device {memory.device}"
        )
    return memory
