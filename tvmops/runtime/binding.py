"""Kernels that are bound to their arrays' types and shapes, and are then called with bare addresses."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..abi import ffi
from ..abi.errors import TvmopsError
from .modules import Compiled, chosen_modules

BIND = "tvmops_bind"
"""Every module has this function, from compiler/binder.c."""


class Place(NamedTuple):
    """Where an array lies."""

    device: str  # "cpu" or "cuda"
    number: int
    stream: Callable[[], int]
    """Gives the library's current CUDA stream."""


HOST = Place("cpu", 0, int)


class Slot(NamedTuple):
    """An argument that each call supplies: a dense array's address, or a number if the shape is None."""

    dtype: str
    shape: tuple[int, ...] | None


@functools.cache
def _binder(device: str) -> Callable[..., Compiled]:
    for kind in (device, "cpu"):  # an exported file's CUDA kernels need no CUDA module
        for module in chosen_modules(kind).modules:
            return module.library.get_function(BIND)
    raise TvmopsError(f"this installation has no usable module; make one with `tvmops build --target {device}`")


def bind(kernel: Compiled, place: Place, arguments: Sequence[Any]) -> Compiled:
    """A function of a stream and a value for each `Slot`. The other arguments are constants."""
    pairs: list[Any] = []
    for argument in arguments:
        if isinstance(argument, Slot):
            pairs += _ffi_dtype(argument.dtype), None if argument.shape is None else ffi.tvm_ffi.Shape(argument.shape)
        else:
            pairs += None, argument
    return _binder(place.device)(kernel, ffi.tvm_ffi.device(place.device, place.number), *pairs)


@functools.cache
def _ffi_dtype(name: str) -> Any:
    return ffi.tvm_ffi.dtype(name)
