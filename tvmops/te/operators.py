"""The registry's operators as tensor expressions."""

from collections.abc import Callable
from typing import Any, TypeAlias

from tvm import te, tirx

from ..ops import Elementwise, Triangle
from ..scalar.formats import FLOATS
from .formula import Expr, Lifter, apply, dtype_of, wrap

Tensor: TypeAlias = Any


def elementwise(operator: Elementwise) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        if isinstance(x, te.Tensor):
            return te.compute(x.shape, lambda *at: function(x(*at)), operator.name)
        x = x.asobject() if hasattr(x, "asobject") else x
        dtype = dtype_of(x) if hasattr(x, "ty") else type(x).__name__
        if dtype not in operator.dtypes:
            raise TypeError(f"{operator.name} takes an expression of {', '.join(operator.dtypes)}, not {dtype}")
        formula = operator.integer_formula if operator.integer_formula and dtype not in FLOATS else operator.primitive
        lifter = Lifter()
        return wrap(apply(formula, lifter.lift(x), dtype), lifter.leaves, dtype)

    function.__name__, function.__doc__ = operator.name, f"{operator.summary} Takes an expression or a tensor."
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
