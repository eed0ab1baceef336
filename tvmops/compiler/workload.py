"""The unscheduled function of a kernel: its tensor expression, with the arithmetic hidden from TVM in opaque calls."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import tvm
import tvm_ffi
from tvm import s_tir, te, tirx

from ..abi.kernels import Kernel, storage_dtype
from ..scalar.formats import real_dtype, width
from ..scalar.value import parameter, substitute
from ..te.formula import Expr, Lifter, dtype_of, guarded, is_load, nodes_of, one_or_each, split_guard, wrap_all
from ..te.gradient import gradient
from ..te.operators import Tensor, function_for, parts_of
from ..te.stages import body_at
from .storage import from_storage, rounded_to, to_storage

Operand: TypeAlias = Tensor | tuple[Tensor, Tensor]
"""A real tensor, or the two parts of a complex one."""


def _stored_shape(operand: Operand) -> list[Expr]:
    first, *others = parts_of(operand)
    return [_doubled(first.shape[0])] if others else list(first.shape)


def _doubled(count: Expr) -> Expr:
    """TVM can bind a variable only to a whole extent. So for a complex input the variable counts floats."""
    return count.a if isinstance(count, tirx.FloorDiv) else count * 2


def _with_stores(function: Any, results: Sequence[Operand], keys: Sequence[Expr], place: int) -> Any:
    """Replaces the one output, which is the parameter at `place`, by arrays for all results. They share its block."""
    (block,) = (each for each in nodes_of(function.body, s_tir.SBlock) if each.iter_vars)
    (axis,), (_, *leaves), remaining = block.body.indices, block.body.value.args, iter(keys)
    outputs, regions, stores = [], [], []
    for number, result in enumerate(results):
        count, dtype = len(parts_of(result)), storage_dtype(str(parts_of(result)[0].dtype))
        outputs.append(output := tirx.decl_buffer(_stored_shape(result), dtype, f"out{number}"))
        regions.append(tirx.BufferRegion(output, [tvm.ir.Range.from_min_extent(axis * count, axis * 0 + count)]))
        for part in range(count):
            value = tirx.call_intrin(dtype, block.body.value.op, next(remaining), *leaves)
            stores.append(tirx.BufferStore(output, value, [axis * count + part]))
    shared = s_tir.SBlock(block.iter_vars, block.reads, regions, "out", tirx.SeqStmt(stores))
    body = tvm_ffi.structural_map(function.body, (s_tir.SBlock, lambda each: shared if each.iter_vars else each))
    return tirx.PrimFunc(
        [*function.params[:place], *outputs, *function.params[place + 1 :]], body, attrs=function.attrs
    )


def seal(
    arguments: Sequence[Operand], results: Sequence[Operand], scalars: Sequence[Expr] = (), order: Tensor | None = None
) -> Any:
    """A function of (arguments, results, scalars) that computes the results in one block, on storage types.

    A pair of vectors becomes one array with its parts interleaved. The array of `order` may have a single element.
    """
    stages, arrays = [part for result in results for part in parts_of(result)], []
    places: dict[Any, tuple[Tensor, int, int]] = {}
    for argument in arguments:
        first, *_ = parts = parts_of(argument)
        shape = [te.var("orders", "int64")] if first is order else _stored_shape(argument)
        arrays.append(te.placeholder(shape, storage_dtype(str(first.dtype)), first.name))
        places |= {tensor.op: (arrays[-1], len(parts), part) for part, tensor in enumerate(parts)}

    def stored(load: Expr) -> Expr:
        tensor, *at = load.args
        array, count, part = places[tensor.op]
        if order is not None and tensor.op == order.op:
            return one_or_each(array, *at)
        return array(*at) if count == 1 else array(at[0] * count + part)

    def element(*at: Expr) -> Expr:
        lifter, dtypes = Lifter(), [str(stage.dtype) for stage in stages]
        formulas = [lifter.lift(body_at(stage, at)) for stage in stages]
        leaves, widened = [], {}
        for position, leaf in enumerate(lifter.leaves):
            guard, load = split_guard(leaf)
            leaves.append(guarded(guard, stored(load)) if is_load(load) else leaf)
            value = parameter(position, dtype_of(leaves[-1]))
            widened[position] = from_storage(value, dtype_of(leaf)) if is_load(load) else value
        formulas = [
            to_storage(rounded_to(substitute(formula, widened), dtype), dtype)
            for formula, dtype in zip(formulas, dtypes, strict=True)
        ]
        calls.extend(wrap_all(formulas, leaves, [formula.dtype for formula in formulas]))
        return calls[0]

    calls: list[Expr] = []
    function = te.create_prim_func([*arrays, te.compute(stages[0].shape, element, "out"), *scalars])
    return function if len(calls) == 1 else _with_stores(function, results, [x.args[0] for x in calls], len(arrays))


def _placeholders(kernel: Kernel) -> tuple[list[Operand], list[Expr]]:
    """For its arrays and its whole numbers. The names are part of the digests that tuning logs go by."""
    signature = kernel.signature
    scalars = [te.var(name, "int64") for name in signature.whole_numbers]
    if signature.core_axes:
        shape = [te.var(name, "int64") for name in ("batch", "rows", "columns")]
        return [te.placeholder(shape, kernel.storage if kernel.mode == "value" else kernel.dtype, "x")], scalars
    is_complex, dtype = signature.is_complex(kernel.dtype), real_dtype(kernel.dtype)
    shape = [te.var("floats", "int64") // 2 if is_complex else te.var("n", "int64")]
    others = [te.placeholder(shape, dtype, "v" if x.orders else f"x{i}") for i, x in enumerate(signature.arrays[:-1])]
    x = te.placeholder(shape, dtype, "x")
    return [*others, (x, te.placeholder(shape, dtype, "y")) if is_complex else x], scalars


@functools.cache
def workload(kernel: Kernel) -> Any:
    """Its one block is named "out"."""
    signature, (inputs, scalars) = kernel.signature, _placeholders(kernel)
    options = {"words": width(kernel.dtype) // width(str(parts_of(inputs[0])[0].dtype))} if signature.core_axes else {}
    values = function_for(kernel.operator)(*inputs, *scalars, **options)
    heads = [te.placeholder(values.shape, values.dtype, "dy")] if kernel.mode == "vjp" else []

    def differentiated(y: Tensor) -> Tensor:
        for x, times in zip((part for each in inputs for part in parts_of(each)), kernel.multi_index, strict=True):
            for _ in range(times):
                (y,) = gradient(y, [x], *heads)
        return y

    results = [
        tuple(map(differentiated, parts_of(each))) for each in (values if len(signature.results) > 1 else [values])
    ]
    return seal([*inputs, *heads], results, scalars, inputs[0] if signature.orders else None)
