"""From a scheduled function to a TVM module, by a short pipeline in which no pass simplifies a float."""

import platform
from collections.abc import Callable
from typing import Any, NamedTuple

import tvm
import tvm_ffi
from tvm import s_tir, tirx
from tvm.tirx.build import split_host_device_mods, tir_to_runtime

from ..abi.dlpack import HOST_DEVICE_TYPES
from ..abi.targets import TARGETS, Target
from ..te.formula import Expr, nodes_of, replace_vars, stores_of
from . import small_matrices, vectors_cpu, vectors_cuda
from .code import is_among
from .cuda import elementwise
from .cuda.assembly import Parts
from .cuda.by_value import with_order_by_value
from .cuda.host import source_of, with_launcher
from .element import Element
from .emit import Backend, allocate, sequence
from .object_code import object_code

# Hoisting a formula's constants out of the loop fills the registers with them, and spills the values in use.
_X86 = {"kind": "llvm", "mtriple": "x86_64-linux-gnu", "cl-opt": ["-disable-machine-licm"]}
# When it tracks register pressure, the scheduler takes interleaved vectors apart, and then spills far more.
_AVX512_OPTIONS = [*_X86["cl-opt"], "-misched-regpressure:bool=0"]
_TVM_TARGETS: dict[str, dict[str, Any]] = {
    "avx512": {**_X86, "mcpu": "x86-64-v4", "mattr": ["-prefer-256-bit"], "cl-opt": _AVX512_OPTIONS},
    "avx2": {**_X86, "mcpu": "x86-64-v3"},
    "x86-64": {**_X86, "mcpu": "x86-64"},
    "aarch64": {"kind": "llvm", "mtriple": "aarch64-linux-gnu", "mattr": ["+neon"]},
    "cuda": {"kind": "cuda", "arch": "sm_80"},
}
_DEVICE_NUMBER, _DEVICE_TYPE = 9, 10  # of a DLTensor, as tvm_struct_get numbers its fields


class Unscheduled(NamedTuple):
    """Takes a scheduled function's place, for a generator that writes its own loops."""

    content: str
    """A digest of all that `write` depends on."""
    write: Callable[[Backend], Any]
    """Returns a PrimFunc, whose arrays are declared with `data_alignment=1`."""
    is_packed: bool = False
    """Whether that function has tvm-ffi's own C signature, and itself unpacks its arguments and sets the float mode."""


def tvm_target(target: Target) -> Any:
    return tvm.target.Target(_TVM_TARGETS[target.name])


def _lower_statement(statement: Expr, backend: Backend) -> Expr:
    if isinstance(statement, tirx.SeqStmt):
        return sequence([_lower_statement(part, backend) for part in statement.seq])
    if isinstance(statement, s_tir.SBlockRealize):
        if isinstance(stores_of(statement.block)[0], tirx.BufferStore):
            return Element(statement, backend).scalar()
        if statement.block.alloc_buffers or statement.block.iter_vars:
            raise NotImplementedError("a schedule may not add buffers or nest blocks")
        return _lower_statement(statement.block.body, backend)
    if "intervals" in statement.annotations:
        return (elementwise.lower if backend.on_gpu else vectors_cpu.lower_arranged)(statement, backend)
    loop, kind = statement, statement.kind
    if kind == tirx.ForKind.PARALLEL:
        raise NotImplementedError("a schedule may not use parallel(): the runtime splits arrays over threads itself")
    if kind == tirx.ForKind.VECTORIZED:
        vectors, kind = vectors_cuda if backend.on_gpu else vectors_cpu, tirx.ForKind.SERIAL
        has_lanes = isinstance(loop.extent, tirx.IntImm) and loop.extent.value > 1
        if has_lanes and isinstance(loop.body, s_tir.SBlockRealize):
            element = Element(loop.body, backend)
            if vectors.can_vectorise(element, loop.loop_var):
                return vectors.lower(element, loop.loop_var, loop.extent.value)
    body = _lower_statement(loop.body, backend)
    return tirx.For(loop.loop_var, loop.min, loop.extent, kind, body, loop.thread_binding, loop.annotations)


def in_default_float_mode(body: Expr, machine: str | None) -> Expr:
    """Round to nearest and keep subnormals, whatever another library has set on this thread."""
    if machine == "aarch64":
        saved = tirx.Var("saved", "uint64")
        read = [tirx.Bind(saved, tirx.call_llvm_intrin("uint64", "llvm.aarch64.get.fpcr"))]
        default = tirx.const(0, "uint64")

        def write(mode: Expr) -> Expr:
            return tirx.Evaluate(tirx.call_llvm_intrin("void", "llvm.aarch64.set.fpcr", mode))

        unusual = tirx.NE(saved, default)
    else:
        saved, slot = tirx.Var("saved", "uint32"), tirx.decl_buffer((1,), "uint32", "mode", scope="local")
        store = tirx.call_llvm_intrin("void", "llvm.x86.sse.stmxcsr", tirx.address_of(slot))
        # Lying in a 64-byte vector, the slot makes LLVM align the stack, so that no spill straddles a cache line.
        line = tirx.decl_buffer((1,), "uint32x16", "line", scope="local")
        read = [allocate(line), tirx.DeclBuffer(slot, data=tirx.address_of(line)), tirx.Evaluate(store)]
        read.append(tirx.Bind(saved, tirx.BufferLoad(slot, [0])))
        default = tirx.const(0x1F80, "uint32")

        def write(mode: Expr) -> Expr:
            load = tirx.call_llvm_intrin("void", "llvm.x86.sse.ldmxcsr", tirx.address_of(slot))
            return tirx.SeqStmt([tirx.BufferStore(slot, mode, [0]), tirx.Evaluate(load)])

        unusual = tirx.NE(saved & tirx.const(0xFFC0, "uint32"), default)  # the low bits are only status flags
    enter, leave = (tirx.IfThenElse(unusual, write(mode), None) for mode in (default, saved))
    return sequence([*read, enter, body, leave])


def _with_small_matrices(function: Any, body: Expr, backend: Backend) -> Expr:
    for loop in nodes_of(function.body, tirx.For):
        if loop.kind == tirx.ForKind.VECTORIZED and isinstance(loop.body, s_tir.SBlockRealize):
            element = Element(loop.body, backend)
            return small_matrices.lower(element, body) if small_matrices.applies(element) else body
    return body


def _lower_schedule(function: Any, backend: Backend) -> Any:
    # TVM assumes 64-byte alignment unless told otherwise, and does not check it.
    arrays = [param for param in function.params if isinstance(param.ty, tirx.BufferType)]
    loose = [(array, tirx.decl_buffer(array.shape, array.dtype, array.name, data_alignment=1)) for array in arrays]
    function = replace_vars(function, loose)
    body = _lower_statement(function.body, backend)
    if backend.on_gpu:
        return with_order_by_value(tirx.PrimFunc(function.params, body))
    return tirx.PrimFunc(function.params, _with_small_matrices(function, body, backend))


def _lower_function(function: Any, symbol: str, backend: Backend) -> Any:
    if isinstance(function, Unscheduled) and function.is_packed:
        function = function.write(backend)
        attributes = {"global_symbol": f"__tvm_ffi_{symbol}", "calling_conv": tvm.ir.CallingConv.C_PACKED_FUNC.value}
        return tirx.PrimFunc(function.params, function.body, tvm.ir.PrimType("int32")).with_attr(attributes)
    function = function.write(backend) if isinstance(function, Unscheduled) else _lower_schedule(function, backend)
    body = function.body if backend.on_gpu else in_default_float_mode(function.body, backend.target.machine)
    return tirx.PrimFunc(function.params, body).with_attr("global_symbol", symbol)


# TVM promises the code generator that arrays never overlap, but the output may be an input.
_allow_overlap = tirx.transform.Apply(lambda function: function.with_attr("tirx.noalias", False))


def _on_any_host_memory(function: Any) -> Any:
    """TVM would refuse pinned and managed memory, which have device types and numbers of their own."""

    def relaxed(check: Expr) -> Expr:
        fields = {
            call.args[2].value: call
            for call in nodes_of(check.condition, tvm.ir.Call)
            if call.op.name == "tirx.tvm_struct_get"
        }
        if _DEVICE_TYPE in fields:
            holds = is_among(fields[_DEVICE_TYPE], HOST_DEVICE_TYPES)
            return tirx.AssertStmt(holds, check.error_kind, check.message_parts)
        return tirx.Evaluate(0) if _DEVICE_NUMBER in fields else check

    return function.with_body(tvm_ffi.structural_map(function.body, (tirx.AssertStmt, relaxed)))


def _split(functions: dict[str, Any], backend: Backend, host: Any) -> tuple[Any, Any]:
    """The module of packed functions, and that of the CUDA kernels which they launch, if any."""
    bound = tvm_target(backend.target)
    lowered = {symbol: _lower_function(function, symbol, backend) for symbol, function in functions.items()}
    passes = tirx.transform
    module = tvm.transform.Sequential([
        passes.BindTarget(bound.with_host(host)),
        s_tir.transform.UnifyThreadBinding(),
        s_tir.transform.LowerOpaqueBlock(),
        passes.FlattenBuffer(),
        passes.UnrollLoop(),
        passes.ConvertSSA(),
        *([passes.SplitHostDevice()] if backend.on_gpu else []),
        _allow_overlap,
        passes.MakePackedAPI(),
        *([] if backend.on_gpu else [passes.Apply(_on_any_host_memory)]),
        passes.Apply(lambda each: each.with_attr("target", host) if each.attrs["target"].host else each),
    ])(tvm.IRModule(lowered))  # fmt: skip
    host_module, device_modules = split_host_device_mods(module)
    return host_module, next(iter(device_modules.values()), None)


def _with_helpers(module: Any, backend: Backend) -> Any:
    for name, function in backend.functions.values():
        module[name] = function.with_attr("target", tvm_target(backend.target))
    return module


def _lower_builtins(module: Any) -> Any:
    return tirx.transform.LowerIntrin()(tirx.transform.LowerTVMBuiltin()(module))


def build_module(functions: dict[str, Any], target: Target) -> Any:
    """One TVM module for a CPU, which exports each scheduled function under its symbol."""
    backend, host = Backend(target), tvm_target(target)
    module, _ = _split(functions, backend, host)
    return tir_to_runtime(_with_helpers(_lower_builtins(module), backend), {}, host)


def cuda_parts(functions: dict[str, Any], machine: str | None = None) -> Parts:
    """The kernels' source, and the host code that launches them on a CPU family: by default this one."""
    backend, parameters = Backend(TARGETS["cuda"]), dict[str, list[str]]()
    host = tvm_target([target for target in TARGETS.values() if target.machine == (machine or platform.machine())][-1])
    module, kernels = _split(functions, backend, host)
    module = tirx.transform.Apply(lambda function: with_launcher(function, parameters))(module)
    kernels = tirx.transform.LowerIntrin()(_with_helpers(kernels, backend))
    source = source_of(kernels, tvm_target(backend.target), list(backend.coefficients))
    return Parts(source, parameters, object_code(tir_to_runtime(_lower_builtins(module), {}, host)))
