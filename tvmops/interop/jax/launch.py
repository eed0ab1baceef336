"""A kernel's launch as a custom call of XLA. `tvmops.abi.xla_frame` gives the format."""

import ctypes
import functools
import hashlib
import math
import struct
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from ...abi import dlpack
from ...abi.errors import TvmopsError
from ...abi.ffi import tvm_ffi
from ...abi.ffi_layout import ArrayObject, DLTensor, TypeIndex
from ...abi.forks import fork_waits
from ...abi.xla_frame import HANDLER, KERNELS, Base, Header
from ...runtime.modules import Compiled, chosen_modules
from ...runtime.threads import threads_in_advance

TARGET = "tvmops"

_entries: dict[tuple[str, str], tuple[Any, Compiled]] = {}
_lock = threading.Lock()


class BufferView(NamedTuple):
    """A dense array in one of the call's buffers: its inputs and then its outputs."""

    buffer: int
    dtype: str
    shape: tuple[int, ...]
    offset: int = 0  # in bytes


Argument: TypeAlias = BufferView | tuple[int, ...] | int | float | None


class Callee(NamedTuple):
    name: str
    device: str

    @property
    def key(self) -> int:
        return int.from_bytes(hashlib.sha256(repr(self).encode()).digest()[:7])


@functools.cache
def handler_library() -> ctypes.CDLL:
    modules = chosen_modules("cpu").modules
    if not modules:
        raise TvmopsError("JAX needs a CPU module, also for arrays on a GPU; make one with `tvmops build --target cpu`")
    library = ctypes.CDLL(modules[0].path)
    for platform in ("cpu", "CUDA"):
        jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(getattr(library, HANDLER)), platform)
    return library


@fork_waits()
def published(name: str, device: str, compiled: Compiled) -> Callee:
    """Lets the handler find a kernel, for as long as the process lives."""
    callee = Callee(name, device)
    with _lock:
        if callee not in _entries:
            first = ctypes.c_int64.in_dll(handler_library(), KERNELS)
            entry = (ctypes.c_int64 * 3)(first.value, callee.key, compiled.__chandle__())  # type: ignore[attr-defined]
            _entries[callee], first.value = (entry, compiled), ctypes.addressof(entry)
    return callee


def threads_for(nbytes: int, device: str, limit: int) -> int:
    return threads_in_advance(nbytes, limit) if device == "cpu" else 1


class _Image:
    def __init__(self, on_gpu: bool, reserved: int) -> None:
        self.words, self.patches, self._on_gpu = [0] * reserved, list[int](), on_gpu
        self._tensors: dict[BufferView, int] = {}

    def _append(self, *words: int) -> int:
        self.words += words
        return len(self.words) - len(words)

    def _point(self, place: int, target: int) -> None:
        self.words[place] = 8 * target
        self.patches += [place, Base.IMAGE]

    def _structure(self, structure: ctypes.Structure) -> int:
        return self._append(*memoryview(bytes(structure)).cast("q"))

    def _tensor(self, view: BufferView) -> int:
        if view not in self._tensors:
            dtype, ndim = tvm_ffi.dtype(view.dtype), len(view.shape)
            device = dlpack.CUDA if self._on_gpu else dlpack.CPU
            tensor = DLTensor(view.offset, device, 0, ndim, dtype.type_code, dtype.bits, dtype.lanes)
            start = self._tensors[view] = self._structure(tensor)
            self.patches += [start, view.buffer, start + DLTensor.device_id.offset // 8, Base.GPU]
            strides = [math.prod(view.shape[axis + 1 :]) for axis in range(ndim)]
            self._point(start + DLTensor.shape.offset // 8, self._append(*view.shape))
            self._point(start + DLTensor.strides.offset // 8, self._append(*strides))
        return self._tensors[view]

    def _array(self, numbers: Sequence[int]) -> int:
        """With a reference that is never given up, so that nothing frees it."""
        start = self._structure(ArrayObject(1, 1, TypeIndex.ARRAY, size=len(numbers), capacity=len(numbers)))
        items = self._append(*(word for number in numbers for word in (TypeIndex.INT, number)))
        self._point(start + ArrayObject.data.offset // 8, items)
        return start

    def put(self, place: int, argument: Argument) -> None:
        """A TVMFFIAny."""
        if isinstance(argument, tuple):
            self.words[place] = TypeIndex.DL_TENSOR if isinstance(argument, BufferView) else TypeIndex.ARRAY
            start = self._tensor(argument) if isinstance(argument, BufferView) else self._array(argument)
            self._point(place + 1, start)
        elif isinstance(argument, float):
            self.words[place : place + 2] = TypeIndex.FLOAT, *struct.unpack("q", struct.pack("d", argument))
        else:
            self.words[place : place + 2] = (TypeIndex.NONE, 0) if argument is None else (TypeIndex.INT, argument)


def attributes(
    callee: Callee, pieces: Sequence[Sequence[Argument]], threads: int = 1, then: Sequence[Sequence[Argument]] = ()
) -> dict[str, Any]:
    """For calls of one kernel: pieces that `threads` share, and `then` calls that follow them."""
    calls, count, on_gpu = [*pieces, *then], len(pieces[0]), callee.device == "cuda"
    image = _Image(on_gpu, len(Header) + 2 * (count + 1) * len(calls))
    helpers = min(threads, len(pieces)) - 1
    image.words[: Header.KERNEL + 1] = int(on_gpu), count, len(pieces), len(calls), helpers, callee.key
    for number, arguments in enumerate(calls):
        for position, argument in enumerate(arguments):
            image.put(len(Header) + 2 * ((count + 1) * number + position), argument)
    return {"image": np.array(image.words, "int64"), "kernel": callee.name, "patches": np.array(image.patches, "int64")}


def launch(call: dict[str, Any], inputs: Sequence[Any], outputs: Sequence[tuple[tuple[int, ...], Any]]) -> list[Any]:
    """The outputs, each given as a shape and a type."""
    return jax.ffi.ffi_call(TARGET, [jax.ShapeDtypeStruct(*output) for output in outputs])(*inputs, **call)
