"""The registry's operators as tensor expressions."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tvm
from tvm import te, tirx

from ..abi.kernels import computing_dtype
from ..ops import Elementwise, OfOrder, Operator, Triangle
from ..scalar.formats import FLOATS, SIGNED, UNSIGNED, compute_dtype, width
from ..scalar.value import constant
from .formula import Expr, Lifter, apply, dtype_of, wrap

Tensor: TypeAlias = Any


def function_for(operator: Operator) -> Callable[..., Any]:
    if isinstance(operator, Elementwise):
        return elementwise(operator)
    return of_order(operator) if isinstance(operator, OfOrder) else triangle(operator)


def _as_expression(x: Any) -> tuple[Expr, str]:
    """With its type, or the name of its class if it is none."""
    x = x.asobject() if hasattr(x, "asobject") else x
    return x, dtype_of(x) if hasattr(x, "ty") else type(x).__name__


def elementwise(operator: Elementwise) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        if isinstance(x, te.Tensor):
            return te.compute(x.shape, lambda *at: function(x(*at)), operator.name)
        x, dtype = _as_expression(x)
        if dtype not in operator.dtypes:
            raise TypeError(f"{operator.name} takes an expression of {', '.join(operator.dtypes)}, not {dtype}")
        formula = operator.integer_formula if operator.integer_formula and dtype not in FLOATS else operator.primitive
        lifter = Lifter()
        return wrap(apply(formula, lifter.lift(x), dtype), lifter.leaves, dtype)

    function.__name__, function.__doc__ = operator.name, f"{operator.summary} Takes an expression or a tensor."
    return function


def _is_one(extent: Expr) -> bool:
    return isinstance(extent, tirx.IntImm) and extent.value == 1


def _broadcast_shape(tensors: Sequence[Tensor]) -> list[Expr]:
    shape = []
    for axis in range(-max(tensor.ndim for tensor in tensors), 0):
        extents = [tensor.shape[axis] for tensor in tensors if tensor.ndim >= -axis]
        first, *others = [extent for extent in extents if not _is_one(extent)] or extents
        if not all(tvm.sym.Analyzer().can_prove_equal(first, other) for other in others):
            raise ValueError(f"the shapes {' and '.join(str(list(t.shape)) for t in tensors)} do not broadcast")
        shape.append(first)
    return shape


def _element(operand: Any, shape: Sequence[Expr], at: Sequence[Expr]) -> Any:
    """What an operand gives to one element of a broadcast."""
    if not isinstance(operand, te.Tensor):
        return operand
    skipped = len(at) - operand.ndim
    axes = zip(operand.shape, shape[skipped:], at[skipped:], strict=True)
    return operand(*(0 if _is_one(own) and not _is_one(extent) else index for own, extent, index in axes))


def of_order(operator: OfOrder) -> Callable[[Any, Any], Any]:
    def function(v: Any, x: Any) -> Any:
        operator.check_order(v)
        if tensors := [operand for operand in (v, x) if isinstance(operand, te.Tensor)]:
            shape = _broadcast_shape(tensors)
            return te.compute(shape, lambda *at: function(*(_element(a, shape, at) for a in (v, x))), operator.name)
        (v, v_type), (x, x_type) = (
            (operand, None) if isinstance(operand, numbers.Real) else _as_expression(operand) for operand in (v, x)
        )
        floats = {name for name in (v_type, x_type) if name in FLOATS}
        if not floats or not {v_type, x_type} <= {None, *FLOATS, *SIGNED, *UNSIGNED}:
            given = " and ".join(name or "a number" for name in (v_type, x_type))
            raise TypeError(f"{operator.name} takes real expressions, one of them of {', '.join(FLOATS)}, not {given}")
        dtype = max(floats if len(floats) == 1 else floats | {"float32"}, key=width)
        computing, lifter = computing_dtype(operator.name, dtype, v_type or v), Lifter()
        args = [
            lifter.lift(operand).astype(computing) if name else constant(float(operand), computing)
            for operand, name in ((v, v_type), (x, x_type))
        ]
        return wrap(operator.primitive(*args).astype(compute_dtype(dtype)), lifter.leaves, dtype)

    function.__name__ = operator.name
    function.__doc__ = f"{operator.summary} Takes expressions, tensors that broadcast, or a number for either."
    return function


def triangle(operator: Triangle) -> Callable[..., Tensor]:
    def function(a: Tensor, k: Expr = 0, words: int = 1) -> Tensor:
        if a.ndim < 2:
            raise ValueError(f"{operator.name} needs two or more dimensions, not {a.ndim}")

        def element(*at: Expr) -> Expr:
            keeps = operator.keeps(at[-1] // words - at[-2], k)
            return tirx.if_then_else(keeps, a(*at), tirx.const(0, a.dtype))

        return te.compute(a.shape, element, operator.name)

    function.__name__ = operator.name
    function.__doc__ = f"{operator.summary} An element may span several `words` of the last axis."
    return function
