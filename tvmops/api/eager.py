"""where, minimum, maximum, sum, mean, real, imag and conj. Outside a trace each runs a graph of `graph/shipped.py`."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ..graph import operations
from ..graph.promotion import INTEGERS, REAL, Promotion, as_number
from ..graph.shapes import axes_of
from ..graph.shipped import shipped_graph
from ..graph.tracer import Tracer, make_complex
from ..graph.tracing import RECORDING, weakened
from ..scalar.formats import COMPLEX, HALVES, complex_dtype
from . import trees
from .dynamo import dynamo_node
from .functions.base import GraphFunction, kind_of, promotion_for
from .functions.traced_function import TracedFunction
from .libraries import library_for, library_of, with_numbers
from .recording.recorder import as_array
from .recording.stand_ins import Number, StandIn

Axis = int | Sequence[int] | None


def as_type(value: Any, dtype: str) -> Any:
    """Convert an array or a number to the type that a graph has for it."""
    if trees.is_number(value) or type(value) is bool:
        return as_number(value, dtype)
    library = library_of(value)
    return value if library.operand_type(value)[0] == dtype else library.converted(value, dtype)


def concrete(values: Sequence[Any]) -> list[Any]:
    """Each as an array or a Python number."""
    return [int(x) if type(x) is bool else x if trees.is_number(x) else as_array(x) for x in with_numbers(values)]


def _common_type(values: Sequence[Any], promotion: Promotion, subject: str) -> str:
    defaults = {bool: "bool", int: promotion.default_int, float: promotion.default_float}
    defaults[complex] = complex_dtype(promotion.default_float)
    kinds: list[Any] = [bool if type(value) is bool else kind_of(value) for value in values]
    numbers, arrays = [defaults[kind] for kind in kinds if kind in defaults], [k for k in kinds if k not in defaults]
    for dtype, _ in arrays:
        if dtype not in REAL and dtype not in COMPLEX:
            raise TypeError(f"{subject} does not support the type {dtype}")
    strong, weak = ([dtype for dtype, is_weak in arrays if is_weak == wanted] for wanted in (False, True))
    return promotion.of_mixed(strong, weak + numbers) if strong else promotion.of_mixed(weak, numbers)


def float_type(values: Sequence[Any], promotion: Promotion, subject: str) -> str:
    """What the values promote to, as a float."""
    return promotion.floating(_common_type(values, promotion, subject))


def _read_as(value: Any, dtype: str) -> str:
    """The type in which to pass an operand that is promoted to `dtype`. Kernels convert integers themselves."""
    own = dtype if trees.is_number(value) else kind_of(value)[0]
    looks_like_half = own == "uint16" and dtype in HALVES  # halves travel as their bits
    return own if own in INTEGERS and not looks_like_half else dtype


class _Eager(GraphFunction):
    """One of the functions below, with its options. Its first `conditions` operands are booleans."""

    def __init__(self, name: str, body: Callable[..., Tracer], conditions: int, *options: Any) -> None:
        super().__init__(name)
        self._body, self._conditions, self._options = body, conditions, options

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any], key: Hashable) -> Any:
        if Tracer in map(type, args):
            return self._body(*args, *self._options)
        if (recording := RECORDING.get()) is None:
            return self.call_now(args, kwargs, key)
        if any(isinstance(x, StandIn | Number) for x in args):
            return recording.call(self, args)
        return weakened(self.call_now(args, kwargs, key), *args)

    def call_now(self, args: tuple[Any, ...], kwargs: dict[str, Any], key: Hashable) -> Any:
        for x in args:
            if hasattr(x, "dtypes"):  # a DataFrame or a Dataset, whose columns may differ in type
                result = library_for(args)[0].in_parts(self, args, self._body is not operations.reduce)
                if result is not NotImplemented:
                    return result
        return super().call_now(args, kwargs, key)

    def prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[TracedFunction, list[Any]]:
        values = concrete(args)
        promotion, sides = promotion_for(values), slice(self._conditions, None)
        with_bools = [x if type(x) is bool else value for x, value in zip(args, values, strict=True)]
        dtype = _common_type(with_bools[sides], promotion, self.__name__)
        if self._body is operations.reduce:
            dtype = promotion.floating(dtype) if self.__name__ == "mean" else promotion.of_sum(dtype)
        dtypes = ("bool",) * self._conditions + (dtype,) * len(values[sides])
        given = dtypes if dtype in COMPLEX else tuple(map(_read_as, values, dtypes))
        traced = TracedFunction(
            shipped_graph(self._body, given, dtypes, *self._options), range(len(values)), (), trees.LEAF
        )
        return traced, list(map(as_type, values, given))


class _OfComplex(_Eager):
    """real, imag or conj. A real operand needs no kernel of its own."""

    def call_now(self, args: tuple[Any, ...], kwargs: dict[str, Any], key: Hashable) -> Any:
        values = concrete(args)
        if _common_type(values, promotion_for(values), self.__name__) in COMPLEX:
            return super().call_now(args, kwargs, key)
        return where(False, values[0], False) if self._body is operations.imag else values[0]


_eager, _of_complex = functools.lru_cache(1024)(_Eager), functools.cache(_OfComplex)
join = _Eager("complex", make_complex, 0)
"""A complex array from its parts. Unlike x + 1j * y, it keeps infinities and the signs of zeros."""


@dynamo_node
def where(condition: Any, x: Any, y: Any) -> Any:
    """x where the condition holds, and y elsewhere. The side that is not taken adds nothing to a gradient."""
    return _eager("where", operations.where, 1)(condition, x, y)


@dynamo_node
def minimum(x: Any, y: Any) -> Any:
    """The smaller of the two, or NaN if either is. At a tie, each gets half of the gradient."""
    return _eager("minimum", operations.minimum, 0)(x, y)


@dynamo_node
def maximum(x: Any, y: Any) -> Any:
    """The larger of the two, or NaN if either is. At a tie, each gets half of the gradient."""
    return _eager("maximum", operations.maximum, 0)(x, y)


@dynamo_node
def sum(x: Any, axis: Axis = None, keepdims: bool = False) -> Any:
    """The sum over some axes, or all. Floats are added in about twice the precision, in an order that never varies."""
    return _eager("sum", operations.reduce, 0, axes_of(axis), bool(keepdims), False)(x)


@dynamo_node
def mean(x: Any, axis: Axis = None, keepdims: bool = False) -> Any:
    """The mean over some axes, or all. It is `sum` divided by the number of terms, and rounded once."""
    return _eager("mean", operations.reduce, 0, axes_of(axis), bool(keepdims), True)(x)


@dynamo_node
def real(z: Any) -> Any:
    """The real part, as a new array. A real array is returned as it is."""
    return _of_complex("real", operations.real, 0)(z)


@dynamo_node
def imag(z: Any) -> Any:
    """The imaginary part, as a new array. That of a real array is zeros."""
    return _of_complex("imag", operations.imag, 0)(z)


@dynamo_node
def conj(z: Any) -> Any:
    """The complex conjugate, as a new array. A real array is returned as it is."""
    return _of_complex("conj", operations.conj, 0)(z)


FUNCTIONS = (where, minimum, maximum, sum, mean, real, imag, conj)
