"""The library's functions on traced values."""

from collections.abc import Sequence
from typing import Any

from ..abi.kernels import computing_dtype, dtypes_of, modes_of
from ..ops import OPERATORS
from ..ops.signature import MultiIndex
from ..scalar.formats import FLOATS, compute_dtype
from ..scalar.value import constant, is_nan, select
from . import nodes, shapes
from .derivatives import Derivative
from .promotion import INTEGERS
from .tracer import Tracer, call_derivative, clamped, combined, common_type, lift


def partial_derivative(op: str, multi_index: MultiIndex, result: int, *operands: Any) -> Tracer:
    """Of one of an operator's results, with the types of an eager call."""
    signature, arguments = OPERATORS[op].signature, [lift(operand) for operand in operands]
    has_order = signature.orders is not None
    # An integer order does not take part in promotion.
    dtype = common_type(arguments[has_order and arguments[0].dtype_name not in FLOATS :], floating=True)
    dtype = dtype if dtype in signature.dtypes else arguments[0].trace.promotion.default_float
    values, is_single = [x.as_type(dtype) for x in arguments], False
    if has_order:
        order = arguments[0].forms.get("float64", arguments[0].value)
        computing = computing_dtype(op, dtype, order.payload if order.op == "constant" else order.dtype)
        if is_single := computing != compute_dtype(dtype):  # the order must not be rounded
            values = [arguments[0].as_type("float64"), *(x.astype("float64") for x in values[1:])]
    value = Derivative(op, multi_index, result, is_single=is_single)(*values)
    return combined(value.astype(compute_dtype(dtype)), dtype, arguments)


def _gradient_type(x: Tracer, *heads: Tracer) -> str:
    """As in an eager call, where x is a float before it meets dy."""
    return common_type([x if x.weak else x.astype(common_type([x], floating=True)), *heads], floating=True)


def _triangle(op: str, mode: str, operands: Sequence[Tracer], k: Tracer) -> Tracer:
    if not k.is_whole and k.dtype_name in FLOATS:
        raise TypeError(f"k must be an integer, not {k.dtype_name}")
    dtype = operands[0].dtype_name if mode == "value" else _gradient_type(*operands)
    kept = constant(1.0, compute_dtype(dtype)) if mode == "grad" else operands[-1].as_type(dtype)
    diagonal = k.forms["int64"] if k.is_whole else k.as_type("int64")
    if k.dtype_name == "uint64":
        diagonal = select(diagonal < 0, clamped(2**63), diagonal)
    mask = nodes.keeps(op, diagonal, shapes.joint(*(x.term for x in operands)))
    return combined(mask & kept if dtype == "bool" else select(mask, kept, 0), dtype, [*operands, k])


def operator_call(op: str, mode: str, operands: Sequence[Any], out: Any, k: Any = None) -> Any:
    """A tracer, or a tuple of them for an operator with several results."""
    if out is not None:
        raise TypeError("out= cannot be used in a traced function; return the result")
    signature, arguments = OPERATORS[op].signature, [lift(operand) for operand in operands]
    x = arguments[0]
    if signature.keeps:
        return _triangle(op, mode, arguments, lift(k))
    if signature.real.integer_formula and x.dtype_name in INTEGERS and x.dtype_name in dtypes_of(op, mode):
        return combined(signature.real.integer_formula(x.value), x.dtype_name, [x])
    if mode == "vjp":
        dtype = _gradient_type(*arguments)
        slope = call_derivative(op, modes_of(op)[mode], [x], dtype)
        return combined(arguments[1].as_type(dtype) * slope.value, dtype, arguments)
    results = [partial_derivative(op, modes_of(op)[mode], i, *arguments) for i in range(len(signature.results))]
    return tuple(results) if len(results) > 1 else results[0]


def where(condition: Any, x: Any, y: Any) -> Tracer:
    mask, *sides = operands = [lift(operand) for operand in (condition, x, y)]
    dtype = _chosen_type(sides)
    a, b = (side.as_type(dtype) for side in sides)
    holds = mask.as_type("bool")
    return combined((holds & a) | (~holds & b) if dtype == "bool" else select(holds, a, b), dtype, operands)


def _chosen_type(sides: Sequence[Tracer]) -> str:
    """Two numbers make an array of a default type, whatever other arrays the function has."""
    if not all(side.forms for side in sides):
        return common_type(sides)
    promotion = sides[0].trace.promotion
    return promotion.default_int if all(side.is_whole for side in sides) else promotion.default_float


def _extreme(first: Any, second: Any, largest: bool) -> Tracer:
    operands = [lift(first), lift(second)]
    dtype = _chosen_type(operands)
    a, b = (operand.as_type(dtype) for operand in operands)
    if dtype == "bool":
        return combined(a | b if largest else a & b, dtype, operands)
    wins = a > b if largest else a < b
    if dtype not in FLOATS:
        return combined(select(wins, a, b), dtype, operands)
    tie = Derivative("tie", (0, 0))(a, b)
    return combined(select(wins | is_nan(a), a, select(a.equals(b), tie, b)), dtype, operands)


def reduce(x: Any, axis: Any, keepdims: bool, mean: bool) -> Tracer:
    return lift(x).reduced(axis, keepdims, mean)


def minimum(x: Any, y: Any) -> Tracer:
    return _extreme(x, y, largest=False)


def maximum(x: Any, y: Any) -> Tracer:
    return _extreme(x, y, largest=True)
