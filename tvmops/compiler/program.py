"""Compiles any graph of element-by-element stages, one kernel to a stage."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 - gives NumPy the name "bfloat16"
import numpy as np
import tvm
import tvm_ffi
from tvm import te, tirx

from ..kernels import storage_dtype
from ..runtime.host import this_host
from ..runtime.modules import runnable_targets
from ..schedules import default_schedule
from ..targets import Target
from ..te.formula import Expr, dtype_of, replace_vars
from ..te.operators import Tensor
from ..te.stages import stages_under
from . import toolchain
from .objects import Unit
from .workload import seal


def _cpu_target(name: str) -> Target:
    host = this_host()
    usable = {target.name: target for target in runnable_targets("cpu", host)}
    chosen = (host.forced_target or next(iter(usable))) if name == "cpu" else name
    if chosen not in usable:
        raise ValueError(f"target must be one of cpu, {', '.join(usable)} on this machine, not {chosen!r}")
    return usable[chosen]


class Program:
    """Call it with one NumPy array for each input. It returns a list with one array for each output."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], target: Target) -> None:
        self.inputs, self.outputs, self.stages = list(inputs), list(outputs), stages_under(outputs)
        if not all(isinstance(tensor.op, te.PlaceholderOp) for tensor in self.inputs):
            raise ValueError("inputs must be placeholders")
        known = {tensor.op for tensor in (*self.inputs, *self.stages)}
        for tensor in (*self.outputs, *(source for stage in self.stages for source in stage.op.input_tensors)):
            if tensor.op not in known:
                raise ValueError(f"{tensor.name} is needed, but is not among the inputs")
        # Every kernel gets every input, since any of them may be what gives a size its value.
        self.reads = [
            list({t.op: t for t in (*self.inputs, *stage.op.input_tensors)}.values()) for stage in self.stages
        ]
        functions = {
            f"stage{number}": default_schedule(seal(reads, stage), target).mod["main"]
            for number, (reads, stage) in enumerate(zip(self.reads, self.stages, strict=True))
        }
        self.kernels = []
        if functions:
            with tempfile.TemporaryDirectory() as scratch:
                toolchain.link(target, [Unit(target, functions).compile()], Path(scratch, "program.so"))
                library = tvm_ffi.load_module(Path(scratch, "program.so"))
            self.kernels = [library.get_function(symbol) for symbol in functions]

    def __call__(self, *arrays: Any) -> list[np.ndarray]:
        if len(arrays) != len(self.inputs):
            raise TypeError(f"expected {len(self.inputs)} arrays, not {len(arrays)}")
        given = [(tensor, _as_input(tensor, array)) for tensor, array in zip(self.inputs, arrays, strict=True)]
        sizes, values = _bind_sizes(given), {tensor.op: array for tensor, array in given}
        for tensor, array in given:
            if array.shape != (expected := _shape(tensor, sizes)):
                raise ValueError(f"{tensor.name} must have shape {expected}, not {array.shape}")
        for stage, reads, kernel in zip(self.stages, self.reads, self.kernels, strict=True):
            values[stage.op] = np.empty(_shape(stage, sizes), str(stage.dtype))
            if values[stage.op].size:
                kernel(*(values[tensor.op].view(storage_dtype(str(tensor.dtype))) for tensor in (*reads, stage)))
        return [values[tensor.op] for tensor in self.outputs]


def _as_input(tensor: Tensor, array: Any) -> np.ndarray:
    if isinstance(array, np.ma.MaskedArray) or not isinstance(array, np.ndarray | np.generic):
        raise TypeError(f"{tensor.name} must be a plain NumPy array, not {type(array).__name__}")
    if array.dtype.name != str(tensor.dtype) or array.ndim != tensor.ndim:
        raise TypeError(f"{tensor.name} must be {tensor.ndim}-d {tensor.dtype}, not {array.ndim}-d {array.dtype.name}")
    return np.require(np.asarray(array), np.dtype(array.dtype.name), ["C", "W"])


def _bind_sizes(given: list[tuple[Tensor, np.ndarray]]) -> list[tuple[Expr, Expr]]:
    return [
        (extent, tirx.const(size, dtype_of(extent)))
        for tensor, array in given
        for extent, size in zip(tensor.shape, array.shape, strict=True)
        if isinstance(extent, tirx.Var)
    ]


def _shape(tensor: Tensor, sizes: list[tuple[Expr, Expr]]) -> tuple[int, ...]:
    extents = [tvm.sym.Analyzer().simplify(replace_vars(extent, sizes)) for extent in tensor.shape]
    if not all(isinstance(extent, tirx.IntImm) for extent in extents):
        raise ValueError(f"the inputs' shapes do not determine that of {tensor.name}")
    shape = tuple(max(extent.value, 0) for extent in extents)
    if np.prod(shape, dtype=object) >= 2**31 and any(dtype_of(extent) != "int64" for extent in tensor.shape):
        raise ValueError(f'{tensor.name} has too many elements for 32-bit sizes; declare them te.var(name, "int64")')
    return shape


def compile(inputs: Sequence[Tensor], outputs: Sequence[Tensor], target: str = "cpu") -> Program:
    """Compile `te.compute` stages for this CPU, with every float operation done as written.

    Reductions, and functions that tvmops has no formula for, raise NotImplementedError.
    """
    return Program(inputs, outputs, _cpu_target(target.strip().lower()))
