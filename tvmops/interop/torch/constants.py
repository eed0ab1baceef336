"""`torch.compiler.assume_constant_result` for functions that take objects, which PyTorch allows only from 2.12."""

import ctypes
import types
from collections.abc import Callable
from typing import Any

import torch

from ...abi.versions import release

_PLAIN = (types.FunctionType, tuple, list, dict, str, int, float, type(None))


def constant_result(f: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo runs `f` once, as it compiles, and guards on the identity of each object among its arguments."""
    if release(torch.__version__) >= (2, 12):
        return torch.compiler.assume_constant_result(f)

    # Dynamo answers id() with the address of the real object, which it keeps alive.
    @torch.compiler.assume_constant_result
    def at_addresses(*pairs: tuple[Any, int]) -> Any:
        return f(*[ctypes.cast(address, ctypes.py_object).value if address else value for value, address in pairs])

    def call(*args: Any) -> Any:
        return at_addresses(*[(arg, 0) if isinstance(arg, _PLAIN) else (None, id(arg)) for arg in args])

    return call
