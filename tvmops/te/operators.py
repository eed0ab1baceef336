"""The registry's operators as tensor expressions. A complex operand or result is a pair (real, imag)."""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tvm
from tvm import te, tirx

from ..abi.kernels import computing_dtype
from ..ops import Operator
from ..scalar.formats import COMPLEX, FLOATS, SIGNED, UNSIGNED, complex_dtype, compute_dtype, real_dtype, width
from ..scalar.value import constant
from .formula import Expr, Lifter, apply, as_expression, dtype_of, wrap

Tensor: TypeAlias = Any


def function_for(operator: Operator) -> Callable[..., Any]:
    function = _triangle(operator) if operator.signature.keeps else _elementwise(operator)
    function.__name__, function.__doc__ = operator.name, f"{operator.summary} {function.__doc__}"
    return function


def parts_of(operand: Any) -> tuple[Any, ...]:
    """Two for a complex operand or result, and one for a real one."""
    if isinstance(operand, complex):
        return operand.real, operand.imag
    return operand if isinstance(operand, tuple) else (operand,)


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


def _type_of(part: Any) -> str | None:
    """None for a number, and the name of its class for what is no expression either."""
    if isinstance(part, numbers.Real):
        return None
    if isinstance(part, te.Tensor):
        return str(part.dtype)
    return dtype_of(part) if hasattr(part, "ty") else type(part).__name__


def _common_type(operator: Operator, parts: Sequence[Any]) -> str:
    """The type of the operator's arrays, which is complex if they have more parts than there are arrays."""
    signature, types = operator.signature, [_type_of(part) for part in parts]
    given = " and ".join(name or "a number" for name in types)
    if len(parts) == 1:
        if types[0] not in signature.real.dtypes:
            raise TypeError(f"{operator.name} takes an expression of {', '.join(signature.real.dtypes)}, not {given}")
        return given
    floats = {name for name in types if name in FLOATS}
    if not floats or not set(types) <= {None, *FLOATS, *SIGNED, *UNSIGNED}:
        raise TypeError(f"{operator.name} takes real expressions, one of them of {', '.join(FLOATS)}, not {given}")
    dtype = max(floats if len(floats) == 1 else floats | {"float32"}, key=width)
    return complex_dtype(dtype) if len(parts) > len(signature.arrays) else dtype


def _component(operator: Operator, dtype: str, number: int, result_dtype: str, parts: Sequence[Any]) -> Expr:
    """One component of the results, from expressions and numbers."""
    overload, lifter = operator.signature.overload(dtype), Lifter()
    if operator.signature.orders:
        computing = real_dtype(computing_dtype(operator.name, dtype, _type_of(parts[0]) or parts[0]))
    else:
        computing = real_dtype(operator.signature.kernel_dtype(dtype))
    working = compute_dtype(computing)
    args = [lifter.lift(part).astype(working) if _type_of(part) else constant(float(part), working) for part in parts]
    function = overload.integer_formula if overload.integer_formula and dtype in SIGNED else overload.primitives[number]
    return wrap(apply(function, args, computing).astype(compute_dtype(result_dtype)), lifter.leaves, result_dtype)


def _broadcast(function: Callable[[Sequence[Any]], Expr], parts: Sequence[Any], name: str) -> Any:
    """A stage if there is a tensor among the parts, and else an expression."""
    if not (tensors := [part for part in parts if isinstance(part, te.Tensor)]):
        return function(parts)
    shape = _broadcast_shape(tensors)
    return te.compute(shape, lambda *at: function([as_expression(_element(x, shape, at)) for x in parts]), name)


def _elementwise(operator: Operator) -> Callable[..., Any]:
    signature = operator.signature
    names = [array.name for array in signature.arrays]

    def function(*given: Any, **named: Any) -> Any:
        """Takes expressions, tensors that broadcast, or numbers. A complex one is a pair of its parts."""
        if len(given) + len(named) != len(names) or set(named) != set(names[len(given) :]):
            raise TypeError(f"{operator.name} takes {' and '.join(names)}")
        *others, last = (*given, *(named[name] for name in names[len(given) :]))
        if len(parts_of(last)) != 1 and (signature.complex is None or len(parts_of(last)) != 2):
            raise TypeError(f"{names[-1]} of {operator.name} must be real{', or a pair' * bool(signature.complex)}")
        parts = [x if isinstance(x, te.Tensor) else as_expression(x) for x in (*others, *parts_of(last))]
        if signature.orders:
            signature.orders.check(operator.name, parts[0])
        dtype, results, first = _common_type(operator, parts), [], 0
        for own in (result.dtype(dtype) for result in signature.results):
            components = tuple(
                _broadcast(
                    functools.partial(_component, operator, dtype, number, real_dtype(own)), parts, operator.name
                )
                for number in range(first, first + (2 if own in COMPLEX else 1))
            )
            results.append(components if own in COMPLEX else components[0])
            first += len(components)
        return tuple(results) if len(results) > 1 else results[0]

    return function


def _triangle(operator: Operator) -> Callable[..., Tensor]:
    keeps = operator.signature.keeps
    assert keeps

    def function(a: Tensor, k: Expr = 0, words: int = 1) -> Tensor:
        """An element may span several `words` of the last axis."""
        if a.ndim < 2:
            raise ValueError(f"{operator.name} needs two or more dimensions, not {a.ndim}")

        def element(*at: Expr) -> Expr:
            return tirx.if_then_else(keeps(at[-1] // words - at[-2], k), a(*at), tirx.const(0, a.dtype))

        return te.compute(a.shape, element, operator.name)

    return function
