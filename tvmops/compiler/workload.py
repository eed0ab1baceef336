"""The unscheduled function of a kernel: its tensor expression, sealed so that TVM cannot see into the arithmetic."""

import functools
from collections.abc import Sequence
from typing import Any

from tvm import te

from .. import te as operators
from ..abi.kernels import Kernel, storage_dtype
from ..ops import Triangle
from ..scalar.formats import HALVES, width
from ..scalar.value import Value, constant, parameter, select, substitute
from ..te.formula import Expr, Lifter, dtype_of, guarded, is_load, one_or_each, split_guard, wrap
from ..te.operators import Tensor
from ..te.stages import body_at


def rounded_to(value: Value, dtype: str) -> Value:
    """`value` as `dtype`. What is only selected from loads and constants is never widened in the first place."""

    def narrow(part: Value) -> Value | None:
        if part.op == "select":
            chosen, otherwise = narrow(part.args[1]), narrow(part.args[2])
            return None if chosen is None or otherwise is None else select(part.args[0], chosen, otherwise)
        if part.op == "cast" and part.args[0].dtype == dtype:
            return part.args[0]
        return constant(part.payload, dtype) if part.op == "constant" else None

    exact = narrow(value)
    return value.astype(dtype) if exact is None else exact


def seal(arguments: Sequence[Tensor], stage: Tensor, scalars: Sequence[Expr] = ()) -> Any:
    """A function of (arguments, output, scalars) that computes one stage as a single formula, on storage types."""
    stored = {
        tensor.op: te.placeholder(tensor.shape, storage_dtype(str(tensor.dtype)), tensor.name) for tensor in arguments
    }

    def element(*at: Expr) -> Expr:
        lifter, dtype = Lifter(), str(stage.dtype)
        formula = lifter.lift(body_at(stage, at))
        leaves, widened = [], {}
        for position, leaf in enumerate(lifter.leaves):
            guard, load = split_guard(leaf)
            leaves.append(guarded(guard, stored[load.args[0].op](*load.args[1:])) if is_load(load) else leaf)
            value = parameter(position, dtype_of(leaves[-1]))
            widened[position] = value.view(dtype_of(leaf)).astype("float32") if dtype_of(leaf) in HALVES else value
        return wrap(
            rounded_to(substitute(formula, widened), dtype).view(storage_dtype(dtype)), leaves, storage_dtype(dtype)
        )

    return te.create_prim_func([*stored.values(), te.compute(stage.shape, element, "out"), *scalars])


def _with_lone_order(v: Tensor, stage: Tensor) -> tuple[Tensor, Tensor]:
    """An order of a length of its own, and the stage that reads its only element if it has no more."""
    order = te.placeholder([te.var("orders", "int64")], v.dtype, v.name)

    def element(i: Expr) -> Expr:
        lifter = Lifter()
        formula = lifter.lift(body_at(stage, [i]))
        leaves = [one_or_each(order, i) if leaf.args[0].op == v.op else leaf for leaf in lifter.leaves]
        return wrap(formula, leaves, str(stage.dtype))

    return order, te.compute(stage.shape, element, stage.name)


@functools.cache
def workload(kernel: Kernel) -> Any:
    """Its one block is named "out"."""
    operator = getattr(operators, kernel.op)
    if isinstance(kernel.operator, Triangle):
        *shape, k = (te.var(name, "int64") for name in ("batch", "rows", "columns", "k"))
        dtype = kernel.storage if kernel.mode == "value" else kernel.dtype
        inputs = [te.placeholder(shape, dtype, "x")]
        y, scalars = operator(*inputs, k, words=width(kernel.dtype) // width(dtype)), [k]
    else:
        shape = [te.var("n", "int64")]
        inputs = [te.placeholder(shape, kernel.dtype, name) for name in ("v", "x")[-len(kernel.multi_index) :]]
        y, scalars = operator(*inputs), []
    heads = [te.placeholder(y.shape, y.dtype, "dy")] if kernel.mode == "vjp" else []
    for tensor, times in zip(inputs, kernel.multi_index, strict=True):
        for _ in range(times):
            (y,) = operators.gradient(y, [tensor], *heads)
    if kernel.takes_order:
        inputs[0], y = _with_lone_order(inputs[0], y)
    return seal([*inputs, *heads], y, scalars)
