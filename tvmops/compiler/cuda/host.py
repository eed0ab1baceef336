"""Turns the launches in a module's host functions into calls of the launcher, and prints its kernels' source."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import tvm
import tvm_ffi
from tvm import tirx
from tvm.tirx.build import codegen_build

from ...te.formula import Expr, calls, dtype_of, nodes_of
from ..emit import COEFFICIENT
from .nvrtc import PRELUDE
from .tables import declare_tables

_C_TYPES = {"float32": "float", "float64": "double", "int64": "long", "handle": "void*"}
_SOURCE_ONLY = "TVM_COMPILE_FORCE_FALLBACK"


def _sets_device(node: Expr) -> bool:
    return calls(node, "tirx.tvm_call_packed") and node.args[0].value == "__tvm_set_device"


def _passed(argument: Expr) -> Expr:
    """Every integer goes as 64 bits, of which the driver reads as many as the kernel takes."""
    return argument if _kind(argument) in _C_TYPES else tirx.Cast("int64", argument)


def _kind(argument: Expr) -> str:
    return "handle" if isinstance(argument.ty, tvm.ir.PointerType) else dtype_of(argument)


def with_launcher(function: Any, parameters: dict[str, list[str]]) -> Any:
    """A host function that calls `launch_<kernel>` for each launch. The kernels' C types are added to `parameters`."""
    devices = [call.args[2] for call in nodes_of(function.body, tvm.ir.Call) if _sets_device(call)]

    def replaced(statement: Expr) -> Expr:
        call = statement.value
        if _sets_device(call):
            return tirx.Evaluate(0)
        if not calls(call, "tirx.call_ffi_kernel"):
            return statement
        if list(call.attrs.launch_params) != ["blockIdx.x", "threadIdx.x"]:
            raise NotImplementedError("a schedule must bind blockIdx.x and then threadIdx.x, and no other axis")
        name, *arguments = call.args
        *arguments, blocks, threads = map(_passed, arguments)
        parameters[name.value] = [_C_TYPES[_kind(argument)] for argument in arguments]
        status = tirx.call_extern("int32", f"launch_{name.value}", _passed(devices[0]), blocks, threads, *arguments)
        return tirx.IfThenElse(status != 0, tirx.Evaluate(tirx.tvm_throw_last_error()), None)

    return function.with_body(tvm_ffi.structural_map(function.body, (tirx.Evaluate, replaced)))


@contextlib.contextmanager
def _source_only() -> Iterator[None]:
    """Where TVM finds a driver, it would compile the source itself, and for that start the GPU."""
    before = os.environ.get(_SOURCE_ONLY)
    os.environ[_SOURCE_ONLY] = "1"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(_SOURCE_ONLY, None)
        else:
            os.environ[_SOURCE_ONLY] = before


def source_of(kernels: Any, target: Any, coefficients: Sequence[float]) -> str:
    """A module of device functions as CUDA C++, with our prelude in place of TVM's, which needs NVIDIA's headers."""
    with _source_only():
        text = codegen_build(kernels, target).inspect_source("cuda")
    text = text[text.index('extern "C" __') :]
    text = text.replace('extern "C" __device__ ', "static __device__ __attribute__((noinline)) ")
    table = ", ".join(map(float.hex, coefficients)) or "0"
    return (
        f'#include "{PRELUDE.name}"\nstatic __constant__ double coefficients[] = {{{table}}};\n'
        f"#define {COEFFICIENT}(i) coefficients[i]\n{declare_tables(text)}"
    )
