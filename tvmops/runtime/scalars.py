"""The C entry points that run a kernel on one element. `compiler/scalar_calls.c` has the code and the same structs."""

import ctypes
from ctypes import c_int32, c_int64, c_uint8, c_uint16, c_void_p
from typing import Any

import numpy as np

from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel, storage_dtype
from ..scalar.formats import COMPLEX
from .modules import Module, chosen_modules

MOST_SLOTS = 8
_DLPACK_CODES = {"i": 0, "u": 1, "f": 2}


class _DataType(ctypes.Structure):
    _fields_ = (("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16))


class Entry(ctypes.Structure):
    """`run(entry, slots)` reads the inputs from the first slots, writes the results to the next, and returns 0."""

    _fields_ = (
        ("run", c_void_p),
        ("kernel", c_void_p),
        ("is_single_lane", c_int32),
        ("count", c_int32),
        ("dtypes", _DataType * MOST_SLOTS),
        ("lengths", c_int64 * MOST_SLOTS),
    )


_entries: dict[Kernel, Entry] = {}
"""C code holds their addresses, so none is ever replaced."""


def _library_of(module: Module) -> ctypes.PyDLL:
    """The library that is already loaded. Calls into it keep the GIL."""
    return ctypes.PyDLL(module.path)


def glue() -> ctypes.PyDLL:
    """The library whose copy of the C code this process uses. There must be a CPU module."""
    return _library_of(chosen_modules("cpu").modules[0])


def address_of_function(function: Any) -> int:
    return ctypes.cast(function, c_void_p).value or 0


def entry_of(kernel: Kernel) -> Entry:
    if kernel in _entries:
        return _entries[kernel]
    choice = chosen_modules("cpu")
    if (module := choice.holder(kernel)) is None:
        raise TvmopsError(choice.why_missing(kernel))
    single_lane = module.manifest.kernels[kernel.name].get("single_lane")
    function = _library_of(module)[f"__tvm_ffi_{single_lane or module.variant(kernel)['symbol']}"]
    dtypes = kernel.input_dtypes + kernel.result_dtypes
    run = glue().tvmops_run_short if single_lane and kernel.input_dtypes == ("float64",) else glue().tvmops_run_scalar
    entry = Entry(address_of_function(run), address_of_function(function), bool(single_lane), len(dtypes))
    for at, dtype in enumerate(dtypes):
        stored = np.dtype(storage_dtype(dtype))
        entry.dtypes[at] = _DataType(_DLPACK_CODES[stored.kind], 8 * stored.itemsize, 1)
        entry.lengths[at] = 2 if dtype in COMPLEX else 1
    return _entries.setdefault(kernel, entry)


def entry_address(name: str) -> int:
    """Code that Numba has compiled calls this at its first run, so what Numba caches holds no address."""
    return ctypes.addressof(entry_of(Kernel(*name.split("."))))
