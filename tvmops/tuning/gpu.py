"""This machine's GPU, through the driver alone."""

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import c_char, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np

from ..abi import dlpack
from ..abi.ffi import tvm_ffi
from ..runtime.driver import ask, call
from . import timer
from .devices import Local, Turn
from .worker import Candidate


def as_if_on_gpu(array: np.ndarray, device: int = 0, kind: int = dlpack.CUDA) -> Any:
    """A tensor over a NumPy array's memory that claims to be on a GPU."""
    capsule = array.__dlpack__()
    pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)
    address = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    (ctypes.c_int32 * 2).from_address(address + ctypes.sizeof(c_void_p))[:] = [kind, device]
    return tvm_ffi.from_dlpack(capsule)


class Gpu(Local):
    """The first visible GPU, in its primary context."""

    def __init__(self) -> None:
        super().__init__("cuda")
        call("cuInit", 0)
        call("cuCtxSetCurrent", ask(c_void_p, "cuDevicePrimaryCtxRetain", ask(c_int, "cuDeviceGet", 0)))

    def send(self, x: np.ndarray) -> Any:
        x = np.ascontiguousarray(x)
        address = ask(c_uint64, "cuMemAlloc_v2", c_size_t(x.nbytes))
        memory = (c_char * x.nbytes).from_address(address.value)  # the host never reads it; the tensor keeps it alive
        weakref.finalize(memory, call, "cuMemFree_v2", address).atexit = False
        call("cuMemcpyHtoD_v2", address, c_void_p(x.ctypes.data), c_size_t(x.nbytes))
        return as_if_on_gpu(np.ctypeslib.as_array(memory).view(x.dtype).reshape(x.shape))

    def fetch(self, x: Any) -> np.ndarray:
        """It waits for the stream."""
        result = np.empty(x.shape, str(x.dtype))
        call("cuMemcpyDtoH_v2", c_void_p(result.ctypes.data), c_uint64(x.data_ptr()), c_size_t(result.nbytes))
        return result

    def turn(self, candidate: Candidate, arguments: Sequence[Any]) -> Turn:
        converted = list(map(tvm_ffi.convert, arguments))
        return timer.graph_turn(tvm_ffi.load_module(candidate.library), candidate.symbol, converted)

    def copying_turn(self, beside: Candidate, source: Any, destination: Any) -> Turn:
        arguments = (destination.data_ptr(), source.data_ptr(), source.shape[0])  # they are vectors of bytes
        return timer.graph_turn(tvm_ffi.load_module(beside.library), timer.COPY, arguments)
