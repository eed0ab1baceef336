"""Runs a fused kernel's host code with no GPU, to learn which kernels it launches, and with which arguments."""

import ctypes
import os
import tempfile
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_long, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

from ..abi.ffi import tvm_ffi
from ..abi.targets import TARGETS
from ..compiler import fused, toolchain
from ..graph.stages import symbol_of
from ..runtime.fused_kernels import tuned_decisions
from ..scalar.value import Value
from .listing import Function, images_of, machine_code, parameters_of

_CUDA = TARGETS["cuda"]
_RECORD = ctypes.CFUNCTYPE(None, c_char_p, c_long, c_long, POINTER(c_void_p))


class Launch(NamedTuple):
    function: Function
    threads: int
    """In all its blocks."""
    known: dict[str, int]
    """Its arguments, and the place of the first thread of its middle block."""


def recorded(fusion: Value, architecture: str, given: Sequence[Any]) -> list[Launch]:
    """The launches that a fused kernel would make, if it were given these arguments."""
    symbol = symbol_of(fusion)
    unit = fused.unit_of({symbol: fusion}, _CUDA, {symbol: tuned_decisions(_CUDA, symbol)}, [architecture])
    with tempfile.TemporaryDirectory() as scratch:
        path, source = Path(scratch, "recorded.so"), Path(__file__).with_name("recorder.c")
        toolchain.compile_c(_CUDA, ["-shared", "-Wl,-Bsymbolic", "-o", path, unit.compile(), source])
        library, module = ctypes.CDLL(str(path), os.RTLD_LAZY), tvm_ffi.load_module(path)
        image = images_of(path, f"__tvm_ffi_{symbol}_kernel")[architecture]
    functions, parameters, launches = machine_code([image], architecture), parameters_of(image), list[Launch]()

    def record(name: bytes, blocks: int, threads: int, arguments: Any) -> None:
        known = {"SR_CTAID.X": blocks // 2, "SR_TID.X": 0}
        for number, (offset, size) in enumerate(parameters[name.decode()]):
            content = ctypes.string_at(arguments[number], size)
            for at in range(0, size, 4):
                known[f"c[0x0][{offset + at:#x}]"] = int.from_bytes(content[at : at + 4], "little")
        launches.append(Launch(functions[name.decode()], blocks * threads, known))

    callback = _RECORD(record)
    c_void_p.in_dll(library, "record").value = ctypes.cast(callback, c_void_p).value
    module.get_function(symbol)(*given)
    return [launch for launch in launches if launch.threads]
