"""Runs a graph an operation at a time, as the plain function would run: by the arrays' arithmetic and eager calls.

This is for what cannot have a fused kernel: complex arrays, and a vmap or a masked sum where there is no compiler.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...abi.errors import TvmopsError
from ...abi.kernels import mode_of
from ...graph import nodes, shapes
from ...graph.graph import Graph
from ...ops import OPERATORS, Elementwise
from ...scalar.formats import COMPLEX, SIGNED
from ...scalar.value import Value, in_order
from ..operators import function
from .views import NamedAxes, View

NOT_COMPILED = "not compiled"
"""In a graph's cache, once that has failed."""

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "lt", "le", "eq")},
    **{"div": operator.truediv, "and": operator.and_, "or": operator.or_, "not": operator.invert},
    "is_nan": lambda x: x != x,
    "view": lambda x: x,  # only between integers, which wrap in any library
    "power 0 0": operator.pow,
}
_OTHERS = (*nodes.OPERANDS, "constant", "count", "cast", "relabel", "sum", "keeps", "select")


def _where(condition: Any, x: Any, y: Any) -> Any:
    from ..eager import where

    return where(condition, x, y)


def _elementwise(node: Value) -> Callable[..., Any] | None:
    if node.op != "primitive" or node.payload.name in _ARITHMETIC:
        return _ARITHMETIC.get(node.payload.name if node.op == "primitive" else node.op)
    op, orders = nodes.parse_derivative(node.payload.name)
    if op == "tie":
        slope = 0.5 if sum(orders) == 1 else 0.0
        return lambda a, b: _where(a == b, *((slope, slope) if any(orders) else (a, b)))
    op = op.removesuffix(nodes.SINGLE)
    return function(op, mode) if op in OPERATORS and (mode := mode_of(op, orders)) else None


def _steps(graph: Graph) -> list[tuple[Value, Callable[..., Any] | None, Sequence[Value]]]:
    """Each node with its elementwise function and its operands. An operator on integers is one step again."""
    if "stepwise" not in graph.cache:
        roots = [result.args[0] for result in graph.results]
        formulas = {op: each.integer_formula for op, each in OPERATORS.items() if isinstance(each, Elementwise)}
        whole = {
            formula(x).digest: (function(op, "value"), [x])
            for x in in_order(roots, nodes.data_of)
            for op, formula in formulas.items()
            if formula and x.dtype in SIGNED
        }

        def step(node: Value) -> tuple[Callable[..., Any] | None, Sequence[Value]]:
            return whole.get(node.digest) or (_elementwise(node), nodes.data_of(node))

        graph.cache["stepwise"] = [(node, *step(node)) for node in in_order(roots, lambda node: step(node)[1])]
    return graph.cache["stepwise"]


def applies(graph: Graph, operands: Sequence[Any]) -> bool:
    known = all(work or node.op in _OTHERS for node, work, _ in _steps(graph))
    return known and NamedAxes(operands).library.has_views


class _Run(NamedAxes):
    def __init__(self, operands: Sequence[Any]) -> None:
        super().__init__(operands)
        self.views: dict[str, View] = {}

    def _triangle(self, mask: Value, kept: View) -> View:
        if (k := self.views[mask.args[0].digest]).axes:
            raise TypeError(f"without a fused kernel, {mask.payload} takes one k for all its matrices")
        return self.triangle(kept, mask, int(k.array))

    def view(self, node: Value, given: Sequence[View]) -> View:
        match node.op:
            case "parameter" | "number":
                array = self.array(self.operands[node.payload], node.dtype)
                return View(array, list(range(-len(array.shape), 0)))
            case "constant" | "count":
                number = node.payload if node.op == "constant" else shapes.terms(*map(self.shape, node.args))
                return View(self.array(number, node.dtype), [])
            case "cast":
                return View(self.array(given[0].array, node.dtype), given[0].axes)
            case "relabel":
                return self.moved(given[0], node)
            case "sum":
                return self.summed(given[0], node)
            case "keeps":
                return self._triangle(node, View(self.array(1, "bool"), []))
        if node.dtype in COMPLEX:  # which only a triangle selects
            return self._triangle(node.args[0], given[1])
        return self.apply(_where, given)


@np.errstate(all="ignore")
def run(graph: Graph, operands: Sequence[Any]) -> list[Any]:
    call, steps = _Run(operands), _steps(graph)
    last_use = {x.digest: node for node, _, inputs in steps for x in inputs}
    kept = {y.args[0].digest for y in graph.results} | {node.args[0].digest for node, *_ in steps if node.op == "keeps"}
    for node, work, inputs in steps:
        given = [call.views[x.digest] for x in inputs]
        view = call.apply(work, given) if work else call.view(node, given)
        call.views[node.digest] = (
            View(call.array(view.array, node.dtype), view.axes) if node.op == "primitive" else view
        )
        for x in inputs:
            if last_use[x.digest] is node and x.digest not in kept:
                call.views.pop(x.digest, None)
    return [call.result(call.views[y.args[0].digest], y, copy=True) for y in graph.results]


def _lacks_compiler(error: BaseException | None) -> bool:
    """JAX puts a cause of its own in between."""
    return error is not None and (isinstance(error, ImportError) or _lacks_compiler(error.__cause__))


def unless_compiled(fused: Callable[[], list[Any]], graph: Graph, operands: Sequence[Any]) -> list[Any]:
    """What `fused` gives, or the same from `run` if its kernels need a compiler that is not there."""
    if NOT_COMPILED not in graph.cache or not applies(graph, operands):
        try:
            return fused()
        except TvmopsError as error:
            if not (_lacks_compiler(error) and applies(graph, operands)):
                raise
        graph.cache[NOT_COMPILED] = True
    return run(graph, operands)
