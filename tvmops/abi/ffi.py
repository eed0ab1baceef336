"""`from .ffi import tvm_ffi` loads tvm-ffi, which is slow to import, in a way that is safe at any time."""

from typing import Any

from .errors import TvmopsError
from .forks import fork_waits


def __getattr__(name: str) -> Any:
    if name != "tvm_ffi":
        raise AttributeError(name)
    with fork_waits():
        from .lazy_torch import tvm_ffi
    tvm_ffi.register_error(TvmopsError.__name__, TvmopsError)  # which the CUDA launcher raises
    globals()[name] = tvm_ffi
    return tvm_ffi
