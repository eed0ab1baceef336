"""tvmops's operators and array functions, applied to tracers."""

import functools
from collections.abc import Sequence
from typing import Any

from ..abi.kernels import computing_dtype, dtypes_of, modes_of
from ..ops import OPERATORS
from ..ops.signature import MultiIndex
from ..scalar.formats import COMPLEX, FLOATS, complex_dtype, compute_dtype, real_dtype
from ..scalar.value import is_nan, select
from . import nodes, shapes
from .derivatives import Derivative, components_of
from .promotion import INEXACT, INTEGERS
from .tracer import NOT_HOLOMORPHIC, Tracer, call_derivative, clamped, combined, common_type, lift, make_complex


def _check_real(subject: str, *operands: Tracer) -> None:
    for x in operands:
        if x.is_complex:
            raise TypeError(f"{subject} does not support the type {x.dtype_name}")


def _type_of_call(op: str, arguments: Sequence[Tracer]) -> str:
    """The type that an eager call promotes its arrays to. An integer order has no say in it."""
    signature = OPERATORS[op].signature
    _check_real(op, *(arguments[:-1] if signature.complex else arguments))
    is_integer_order = signature.orders is not None and arguments[0].dtype_name not in FLOATS
    dtype = common_type(arguments[is_integer_order:], floating=True)
    return dtype if dtype in signature.dtypes else arguments[0].trace.promotion.default_float


def partial_derivative(op: str, multi_index: MultiIndex, result: int, *operands: Any) -> Tracer:
    """Of one of an operator's results. With no entry for the imaginary part, it is taken along the real axis."""
    signature, arguments = OPERATORS[op].signature, [lift(operand) for operand in operands]
    dtype = _type_of_call(op, arguments)
    dtype = complex_dtype(dtype) if len(multi_index) > len(arguments) else dtype
    values = [*(x.as_type(real_dtype(dtype)) for x in arguments[:-1]), *nodes.parts_of(arguments[-1].as_type(dtype))]
    is_single = False
    if signature.orders:
        order = arguments[0].forms.get("float64", arguments[0].value)
        computing = computing_dtype(op, dtype, order.payload if order.op == "constant" else order.dtype)
        if is_single := computing != compute_dtype(dtype):  # the order must not be rounded
            values = [arguments[0].as_type("float64"), *(x.astype("float64") for x in values[1:])]
    if signature.results[result].kind == "real":
        arguments[-1].note_not_holomorphic()
    multi_index += (0,) * (len(values) - len(multi_index))
    parts = [
        Derivative(op, multi_index, component, dtype in COMPLEX, is_single)(*values)
        for component, (own, _) in enumerate(components_of(signature, dtype))
        if own == result
    ]
    value = nodes.from_parts(*(part.astype(compute_dtype(real_dtype(dtype))) for part in parts))
    return combined(value, signature.results[result].dtype(dtype), arguments)


def _gradient_type(x: Tracer, *dys: Tracer) -> str:
    """As in an eager call, an integer x becomes a float before it is promoted with dy."""
    return common_type([x if x.weak else x.astype(common_type([x], floating=True)), *dys], floating=True)


def _triangle(op: str, mode: str, operands: Sequence[Tracer], k: Tracer) -> Tracer:
    if not k.is_whole and k.dtype_name in INEXACT:
        raise TypeError(f"k must be an integer, not {k.dtype_name}")
    dtype = operands[0].dtype_name if mode == "value" else _gradient_type(*operands)
    kept = (lift(1.0) if mode == "grad" else operands[-1]).as_type(dtype)
    diagonal = k.forms["int64"] if k.is_whole else k.as_type("int64")
    if k.dtype_name == "uint64":
        diagonal = select(diagonal < 0, clamped(2**63), diagonal)
    mask = nodes.keeps(op, diagonal, shapes.joint(*(x.term for x in operands)))
    value = mask & kept if dtype == "bool" else nodes.on_parts(lambda x: select(mask, x, 0), kept)
    return combined(value, dtype, [*operands, k])


def operator_call(op: str, mode: str, operands: Sequence[Any], k: Any = None) -> Any:
    """A tracer, or a tuple of them for an operator with several results."""
    signature, arguments = OPERATORS[op].signature, [lift(operand) for operand in operands]
    x = arguments[0]
    if signature.keeps:
        return _triangle(op, mode, arguments, lift(k))
    if signature.real.integer_formula and x.dtype_name in INTEGERS and x.dtype_name in dtypes_of(op, mode):
        return combined(signature.real.integer_formula(x.value), x.dtype_name, [x])
    if mode != "value" and x.is_complex and "vjp" in modes_of(op):
        return _complex_gradient(op, mode, *arguments)
    if mode == "vjp":
        arguments[1] = arguments[1].parts[0]  # a real result meets only the real part of dy
        dtype = _gradient_type(*arguments)
        slope = call_derivative(op, modes_of(op)[mode], [x], dtype)
        return combined(arguments[1].as_type(dtype) * slope.value, dtype, arguments)
    multi_index = modes_of(op).get(mode) or modes_of(op, "complex128")[mode]
    results = [partial_derivative(op, multi_index, i, *arguments) for i in range(len(signature.results))]
    return tuple(results) if len(results) > 1 else results[0]


def _complex_gradient(op: str, mode: str, z: Tracer, dy: Tracer | None = None) -> Tracer:
    """Of an operator with one array and one result, as `grad` and `vjp` define it for any function."""
    along_real = partial_derivative(op, modes_of(op).get(mode, (0, 1)), 0, z)
    if along_real.is_complex or mode == "grad_imag":
        return along_real if dy is None else dy * along_real.conjugate()
    if mode == "grad2":
        raise TypeError(NOT_HOLOMORPHIC)
    slopes = along_real, partial_derivative(op, (0, 1), 0, z)
    return make_complex(*(slope if dy is None else dy.parts[0] * slope for slope in slopes))


def whole_order(v: Any) -> Any:
    """An order of an even function, without its fraction. It takes a tracer, or an array or a number itself."""
    if type(v) is not Tracer:
        return abs(v) - abs(v) % 1
    if v.is_whole or v.dtype_name not in FLOATS:
        return v
    x = v.as_type(dtype := common_type([v]))
    fits = (x > -(2.0**31)) & (x < 2.0**31)
    return combined(select(fits, select(fits, x, 0.0).astype("int32").astype(x.dtype), x), dtype, [v])


def where(condition: Any, x: Any, y: Any) -> Tracer:
    mask, *sides = operands = [lift(operand) for operand in (condition, x, y)]
    dtype = _chosen_type(sides)
    a, b = (side.as_type(dtype) for side in sides)
    holds = mask.as_type("bool")
    value = (holds & a) | (~holds & b) if dtype == "bool" else nodes.on_parts(functools.partial(select, holds), a, b)
    return combined(value, dtype, operands)


def _chosen_type(sides: Sequence[Tracer]) -> str:
    """The type of a choice between two sides. Two Python numbers give the library's default type."""
    if not all(side.forms for side in sides):
        return common_type(sides)
    promotion = sides[0].trace.promotion
    if any(side.is_complex for side in sides):
        return complex_dtype(promotion.default_float)
    return promotion.default_int if all(side.is_whole for side in sides) else promotion.default_float


def _extreme(first: Any, second: Any, largest: bool) -> Tracer:
    operands = [lift(first), lift(second)]
    _check_real("maximum" if largest else "minimum", *operands)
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


def real(z: Any) -> Tracer:
    return lift(z).real


def imag(z: Any) -> Tracer:
    return lift(z).imag


def conj(z: Any) -> Tracer:
    return lift(z).conjugate()


def minimum(x: Any, y: Any) -> Tracer:
    return _extreme(x, y, largest=False)


def maximum(x: Any, y: Any) -> Tracer:
    return _extreme(x, y, largest=True)
