"""The part of CuPy that tvmops uses, on the fake GPU. Like CuPy, it flushes float32's subnormals when it converts."""

import ctypes
import functools
from types import SimpleNamespace

import numpy as np

from tvmops.runtime.driver import ask, call

from . import context, new_stream

copies = []
"""The size of each copy or conversion on the device."""


class Device:
    current = (0,)

    def __init__(self, number):
        self.id = number

    def __eq__(self, other):
        return self.id == other.id

    def __enter__(self):
        Device.current += (self.id,)

    def __exit__(self, *_):
        Device.current = Device.current[:-1]

    def synchronize(self):
        with context(self.id):
            call("cuCtxSynchronize")


class Stream:
    """Each device has a current one of its own."""

    def __init__(self, device):
        self.ptr, self._device = new_stream(device), device

    def synchronize(self):
        with context(self._device):
            call("cuStreamSynchronize", ctypes.c_void_p(self.ptr))

    def is_capturing(self):
        with context(self._device):
            status = ctypes.c_int()
            call("cuStreamIsCapturing", ctypes.c_void_p(self.ptr), ctypes.byref(status))
        return bool(status)


stream_of = functools.cache(Stream)
cuda = SimpleNamespace(
    Device=Device,
    get_current_stream=lambda: stream_of(Device.current[-1]),
    runtime=SimpleNamespace(getDevice=lambda: Device.current[-1], is_hip=False),
)


class ndarray:
    """NumPy cannot convert it, so a copy to the host would fail."""

    def __init__(self, host, device=None):
        self.host, self.device = host, Device(Device.current[-1] if device is None else device)
        self.data = SimpleNamespace(ptr=host.ctypes.data, device_id=self.device.id)

    def __getitem__(self, index):
        return ndarray(self.host[index], self.device.id)

    def __getattr__(self, name):
        if name in ("shape", "ndim", "strides", "dtype", "size", "itemsize", "flags"):
            return getattr(self.host, name)
        if name not in ("reshape", "swapaxes", "transpose", "view", "copy"):
            raise AttributeError(name)
        return lambda *args: ndarray(getattr(self.host, name)(*args), self.device.id)

    @property
    def T(self):
        return self.transpose()

    def astype(self, dtype):
        with self.device:
            copyto(copy := empty_like(self, dtype), self, "unsafe")
        return copy

    def __dlpack_device__(self):
        return 2, self.device.id


def _flushed(host):
    if host.dtype.name not in ("float32", "bfloat16"):
        return host
    return np.where(abs(host) < np.finfo("float32").tiny, host * host.dtype.type(0), host)


@np.errstate(all="ignore")
def copyto(destination, source, casting):
    assert destination.device == source.device == Device(Device.current[-1])
    copies.append(destination.size)
    is_exact = source.dtype == destination.dtype
    np.copyto(destination.host, source.host if is_exact else _flushed(_flushed(source.host).astype(destination.dtype)))


def asarray(value):
    with context():
        call("cuMemFree_v2", ask(ctypes.c_uint64, "cuMemAlloc_v2", ctypes.c_size_t(1)))  # which a capture forbids
    return ndarray(np.array(value))


def full(shape, value, dtype):
    copies.append(1)
    return ndarray(_flushed(np.full(shape, value, dtype)))


def empty(shape, dtype):
    return ndarray(np.empty(shape, dtype))


def empty_like(array, dtype):
    return ndarray(np.empty_like(array.host, dtype))


def broadcast_to(array, shape):
    return ndarray(np.broadcast_to(array.host, shape), array.device.id)
