"""The NVIDIA driver's own interface, for machines with no array library that reaches the GPU."""

import ctypes
import functools
from typing import Any

from ..abi.errors import TvmopsError

LIBRARY = "libcuda.so.1"
_CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(LIBRARY)
    except OSError as error:
        raise TvmopsError(f"no NVIDIA driver was found ({error})") from error


def call(name: str, *arguments: Any) -> None:
    """A bare integer is passed as a C int, so wrap addresses and sizes."""
    if status := getattr(_library(), name)(*arguments):
        text = ctypes.c_char_p()
        _library().cuGetErrorName(status, ctypes.byref(text))
        raise TvmopsError(f"the NVIDIA driver's {name} failed: {text.value.decode() if text.value else status}")


def ask(kind: Any, name: str, *arguments: Any) -> Any:
    """Call a function that returns a value of `kind` through its first parameter."""
    answer = kind()
    call(name, ctypes.byref(answer), *arguments)
    return answer


def gpus() -> list[tuple[str, str]]:
    """The model and the compute capability of each visible GPU."""
    call("cuInit", 0)
    found = []
    for ordinal in range(ask(ctypes.c_int, "cuDeviceGetCount").value):
        gpu = ask(ctypes.c_int, "cuDeviceGet", ordinal)
        model = ask(ctypes.c_char * 256, "cuDeviceGetName", 256, gpu).value.decode()
        major, minor = (ask(ctypes.c_int, "cuDeviceGetAttribute", part, gpu).value for part in _CAPABILITY)
        found.append((model, f"{major}.{minor}"))
    return found


@functools.cache
def architectures() -> tuple[str, ...]:
    """Those of the visible GPUs, such as sm_89. With no GPU or no driver there are none."""
    try:
        return tuple(sorted({f"sm_{capability.replace('.', '')}" for _, capability in gpus()}))
    except TvmopsError:
        return ()
