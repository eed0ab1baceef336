"""This machine's GPU, through the driver alone."""

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import c_int, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

import numpy as np
import tvm_ffi

from ..runtime.driver import ask, call
from . import timer
from .devices import Local, Turn, tensors
from .worker import Candidate

DLPACK_DEVICE = 2  # kDLCUDA
_DLPACK_CODES = {"i": 0, "u": 1, "f": 2}
_CAPSULE_NAME = b"dltensor"
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class _ManagedTensor(ctypes.Structure):
    """DLPack's DLManagedTensor, with its inner structures written flat."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
    )


class GpuArray:
    """The DLPack tensors made from it do not own its memory, so it must outlive them."""

    def __init__(self, x: np.ndarray) -> None:
        self.shape, self.dtype, self.nbytes = x.shape, x.dtype, c_size_t(x.nbytes)
        self.address = ask(c_uint64, "cuMemAlloc_v2", self.nbytes)
        weakref.finalize(self, call, "cuMemFree_v2", self.address).atexit = False
        call("cuMemcpyHtoD_v2", self.address, c_void_p(x.ctypes.data), self.nbytes)
        shape, strides = ((c_int64 * x.ndim)(*each) for each in (x.shape, [s // x.itemsize for s in x.strides]))
        kind = (_DLPACK_CODES[x.dtype.kind], 8 * x.itemsize, 1)
        self._tensor = _ManagedTensor(self.address.value, DLPACK_DEVICE, 0, x.ndim, *kind, shape, strides)

    def __dlpack__(self, **options: Any) -> Any:
        return _new_capsule(ctypes.addressof(self._tensor), _CAPSULE_NAME, None)


class Gpu(Local):
    """The first visible GPU, in its primary context."""

    def __init__(self) -> None:
        super().__init__("cuda")
        call("cuInit", 0)
        call("cuCtxSetCurrent", ask(c_void_p, "cuDevicePrimaryCtxRetain", ask(c_int, "cuDeviceGet", 0)))

    def send(self, x: np.ndarray) -> GpuArray:
        return GpuArray(np.ascontiguousarray(x))

    def fetch(self, x: GpuArray) -> np.ndarray:
        result = np.empty(x.shape, x.dtype)
        call("cuMemcpyDtoH_v2", c_void_p(result.ctypes.data), x.address, x.nbytes)  # waits for the stream
        return result

    def turn(self, candidate: Candidate, arguments: Sequence[Any]) -> Turn:
        return timer.graph_turn(tvm_ffi.load_module(candidate.library), candidate.symbol, tensors(arguments))

    def copying_turn(self, beside: Candidate, source: GpuArray, destination: GpuArray) -> Turn:
        arguments = (destination.address.value, source.address.value, source.nbytes.value)
        return timer.graph_turn(tvm_ffi.load_module(beside.library), timer.COPY, arguments)
