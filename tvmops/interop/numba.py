"""The operators on scalars inside Numba's compiled functions. Types follow the rules for NumPy's scalars."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.registry import cpu_target
from numba.extending import NativeValue, intrinsic, models, overload, register_jitable, register_model, unbox
from numba.np.numpy_support import as_dtype

from ..abi.errors import TvmopsError
from ..abi.kernels import SCALAR_SLOT_BYTES
from ..api import bessel, higher_derivatives
from ..api.docstrings import array_names, takes_derivative
from ..api.higher_derivatives import FAMILIES, MOST_TIMES, PRECISIONS
from ..api.operators import Function, function
from ..api.transforms import Gradient, grad
from ..ops import OPERATORS
from ..runtime import scalars
from ..runtime.planned import written_out
from ..runtime.task import Task

_BYTE, _STATUS = ir.IntType(8), ir.IntType(32)
_POINTER = _BYTE.as_pointer()
_RUN = ir.FunctionType(_STATUS, [_POINTER, _POINTER])


class _OperatorType(types.Function):
    """Unlike other functions of Numba's, an operator may be an argument of a compiled function."""

    def __init__(self, templates: Any, f: Function, takes_complex: bool) -> None:
        super().__init__(templates)
        self.f, self.takes_complex = f, takes_complex

    def __reduce__(self) -> tuple[Any, ...]:
        return _operator_type, (self.f, self.takes_complex)


register_model(_OperatorType)(models.OpaqueModel)
unbox(_OperatorType)(lambda kind, value, unboxing: NativeValue(unboxing.context.get_dummy_value()))


def _entry(context: Any, builder: Any, name: str) -> Any:
    """The address of a kernel's entry. The code asks Python for it at its first run, so it is safe to cache."""
    known = builder.module.globals.get(label := f"tvmops.entry.{name}")
    if known is None:
        known = cgutils.add_global_variable(builder.module, _POINTER, label)
        known.linkage, known.initializer = "internal", _POINTER(None)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load_atomic(known, "acquire", 8))):
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        module = python.import_module(context.insert_const_string(builder.module, scalars.__name__))
        with builder.if_then(cgutils.is_not_null(builder, module)):
            text = python.string_from_string(context.insert_const_string(builder.module, name))
            address = python.call_method(module, scalars.entry_address.__name__, [text])
            with builder.if_then(cgutils.is_not_null(builder, address)):
                builder.store_atomic(python.long_as_voidptr(address), known, "release", 8)
            for each in (address, text, module):
                python.decref(each)
        python.err_clear()
        python.gil_release(gil)
        with builder.if_then(cgutils.is_null(builder, builder.load_atomic(known, "acquire", 8))):
            context.call_conv.return_user_exc(builder, RuntimeError, (f"{name} does not load; see `tvmops info`",))
    return builder.load_atomic(known, "acquire", 8)


def _runner(task: Task) -> Any:
    """An intrinsic that takes a tuple of the operands."""
    kernel = task.computing
    inputs, written, results = (
        [getattr(types, dtype) for dtype in dtypes]
        for dtypes in (kernel.input_dtypes, kernel.result_dtypes, task.kernel.result_dtypes)
    )

    def write(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        slot_type = ir.ArrayType(ir.IntType(64), SCALAR_SLOT_BYTES // 8)
        slots = cgutils.alloca_once(builder, slot_type, len(inputs + written))
        places = [
            builder.bitcast(cgutils.gep(builder, slots, at), context.get_value_type(kind).as_pointer())
            for at, kind in enumerate(inputs + written)
        ]
        for at, kind in enumerate(inputs):
            builder.store(
                context.cast(builder, builder.extract_value(args[0], at), signature.args[0][at], kind), places[at]
            )
        entry = _entry(context, builder, kernel.name)
        run = builder.load(builder.bitcast(entry, _RUN.as_pointer().as_pointer()))
        with cgutils.if_unlikely(
            builder, cgutils.is_not_null(builder, builder.call(run, [entry, builder.bitcast(slots, _POINTER)]))
        ):
            context.call_conv.return_user_exc(builder, RuntimeError, (f"{kernel.name} refused its arguments",))
        values = [
            context.cast(builder, builder.load(place), wide, kind)
            for place, wide, kind in zip(places[len(inputs) :], written, results, strict=True)
        ]
        return values[0] if len(values) == 1 else context.make_tuple(builder, signature.return_type, values)

    def run(typing_context: Any, operands: Any) -> Any:
        return (results[0] if len(results) == 1 else types.Tuple(results))(operands), write

    return intrinsic(run)


def _task(f: Function, kinds: Sequence[Any]) -> Task:
    if OPERATORS[f.op].signature.core_axes:
        raise TypingError(f"tvmops.{f.__name__} takes matrices, and inside Numba tvmops takes scalars; use np.{f.op}")
    for kind in kinds:
        if not isinstance(kind, types.Number | types.Boolean):
            raise TypingError(f"inside Numba {f.__name__} takes scalars, not {kind}; loop, or use numba.vectorize")
    try:
        task = f.task_on(*(as_dtype(types.unliteral(kind)).type(0) for kind in kinds))
        scalars.entry_of(task.computing)
    except (TypeError, TvmopsError) as error:
        raise TypingError(str(error)) from None
    return task


def _new_type(parameters: Sequence[str], implement: Callable[..., Any], name: str) -> Any:
    """The type of a function. `implement` is given its arguments' types, and returns the function to compile."""
    names = ", ".join(parameter.partition("=")[0] for parameter in parameters)
    typer = written_out("typer", parameters, [f"return implement({names})"], {"implement": implement})
    typer.__name__ = typer.__qualname__ = name
    typer.__module__ = "tvmops"
    overload(typer)(typer)
    return _registered_type(typer)


def _registered_type(value: Any) -> Any:
    cpu_target.typing_context.refresh()  # Numba may be in the middle of compiling
    return cpu_target.typing_context.resolve_value_type(value)


@functools.cache
def _operator_type(f: Function, takes_complex: bool) -> Any:
    arrays, has_derivative = array_names(f.op, f.mode), takes_derivative(f.op, f.mode)
    options = [f"{name}=0" for name in OPERATORS[f.op].signature.whole_numbers] + ["derivative=False"] * has_derivative
    parameters, operands = [*arrays, *options], f"({', '.join(arrays)},)"

    def implement(*kinds: Any) -> Callable[..., Any]:
        kinds = kinds[: len(arrays)]
        if not takes_complex and any(isinstance(kind, types.Complex) for kind in kinds):
            raise TypingError(f"inside Numba, grad({f.op}) takes real numbers")
        names, body = {"__name__": __name__, "run": _runner(_task(f, kinds))}, [f"return run({operands})"]
        if has_derivative:
            names["slope"] = _runner(_task(function(f.op, "grad"), kinds))
            body = ["if derivative:", f"    return slope({operands})", *body]
        return written_out(f"{f.op}_{f.mode}", parameters, body, names)

    return _OperatorType(_new_type(parameters, implement, f.__name__).templates, f, takes_complex)


def type_of(f: Function | Gradient) -> Any:
    """None for a gradient that is not one of the precompiled kernels."""
    if isinstance(f, Function):
        return _operator_type(f, True)
    return (precompiled := f.precompiled()) and _operator_type(precompiled, False)


def _grad(typing_context: Any, f: Any, argnums: Any = 0) -> Any:
    """An intrinsic, since a compiled function cannot return a function. The result's type says all about it."""
    position = getattr(argnums, "literal_value", getattr(argnums, "value", argnums))
    if not isinstance(f, _OperatorType) or type(position) is not int:
        raise TypingError("inside Numba, grad takes one of tvmops' operators, and a constant integer for argnums")
    if (result := type_of(gradient := grad(f.f, position))) is None:
        raise TypingError(f"inside Numba, grad gives only precompiled derivatives, and {gradient.__name__} is not one")
    return result(
        f, types.Omitted(0) if type(argnums) is int else argnums
    ), lambda context, *_: context.get_dummy_value()


def _implement_kn(*kinds: Any) -> Callable[..., Any]:
    kv = function("kv", "value")
    _task(kv, kinds)

    return (lambda n, x: kv(np.trunc(n), x)) if isinstance(kinds[0], types.Float) else lambda n, x: kv(n, x)


def _implement_derivative(op: str, v: Any, z: Any, n: Any) -> Callable[..., Any]:
    if not isinstance(n, int | types.Integer | types.Omitted):
        raise TypingError(f"n must be a non-negative integer, not {n}")
    value, slope, family = function(op, "value"), function(op, "grad"), FAMILIES[op]
    (dtype,) = _task(slope, (v, z)).kernel.result_dtypes
    narrow, wide = np.dtype(dtype).type, np.complex128 if isinstance(z, types.Complex) else np.float64
    precision, refusal = PRECISIONS[64], f"n must be a non-negative integer up to {MOST_TIMES}"

    def derivative(v, z, n=1):  # type: ignore[no-untyped-def]  # Numba would compare the annotations
        if not 0 <= n <= MOST_TIMES:
            raise ValueError(refusal)
        if n < 2:
            return slope(v, z) if n else value(v, z)
        return narrow(
            higher_derivatives.derivative(family, value, slope, np.float64(v), wide(z), np.int64(n), precision)
        )

    return derivative


@functools.cache
def register() -> None:
    """Gives types to the public functions that are plain Python ones. Operators give theirs when Numba asks."""
    overload(higher_derivatives.choose, strict=False)(
        lambda condition, x, y: lambda condition, x, y: x if condition else y
    )
    overload(higher_derivatives.known, strict=False)(lambda condition: lambda condition: condition)
    overload(higher_derivatives.size, strict=False)(lambda x: lambda x: abs(x))
    for shared in higher_derivatives.SHARED_WITH_NUMBA:
        register_jitable(shared)
    for public, op in bessel.DERIVATIVES.items():
        implement = functools.partial(_implement_derivative, op)
        vars(public)["_numba_type_"] = _new_type(["v", "z", "n=1"], implement, public.__name__)
    vars(bessel.kn)["_numba_type_"] = _new_type(["n", "x"], _implement_kn, "kn")
    vars(grad)["_numba_type_"] = _registered_type(intrinsic(prefer_literal=True)(_grad))
