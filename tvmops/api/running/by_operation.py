"""Runs a graph one operation at a time, as the plain function would run: by eager calls and the arrays' arithmetic.

A single operator under vmap or grad always runs this way, on its precompiled kernels. Some other graphs do when there
is no compiler.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...abi.errors import TvmopsError
from ...graph import nodes, shapes
from ...graph.derivatives import Derivative
from ...graph.graph import Graph, cached_per_graph
from ...ops import OPERATORS
from ...scalar.value import Value, in_order
from .. import eager, trees
from ..libraries import library_for, library_of
from ..operators import function
from .eager_steps import LEAVES, as_one_operator, rewritten
from .views import NamedAxes, View

NOT_COMPILED = "not compiled"
"""This key is in a graph's cache once compiling it has failed."""

_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv, "neg": operator.neg},
    **{"lt": operator.lt, "le": operator.le, "eq": operator.eq},
    **{"and": operator.and_, "or": operator.or_, "not": operator.invert},
    "is_nan": lambda x: x != x,
    "view": lambda x: x,  # only between integers, which wrap in any library
    **{"select": eager.where, "real": eager.real, "imag": eager.imag, "complex": eager.join},
    "power 0 0": operator.pow,
}
_OTHERS = (*LEAVES, "count", "cast", "item", "relabel", "sum", "keeps", "triangle")


def _elementwise(node: Value) -> Callable[..., Any] | None:
    if node.op == "call":
        return function(*node.payload)
    if node.op == "primitive" and (derivative := Derivative.of(node)).op == "tie":
        slope = 0.5 if sum(derivative.multi_index) == 1 else 0.0
        return lambda a, b: eager.where(a == b, *((slope, slope) if any(derivative.multi_index) else (a, b)))
    return _ELEMENTWISE.get(node.payload.name if node.op == "primitive" else node.op)


class _Step(NamedTuple):
    node: Value
    elementwise: Callable[..., Any] | None
    inputs: list[tuple[str, str | None]]
    """The digest of each, and the type to convert it to, if any."""
    finished: list[str]
    """The inputs that no later step needs."""


class _Steps(NamedTuple):
    steps: list[_Step]
    results: list[Value]
    is_one_operator: bool


def _inputs(node: Value) -> list[tuple[str, str | None]]:
    """Orders and diagonals stay as they were given, and so does what is only moved."""
    has_order = node.op == "call" and OPERATORS[node.payload[0]].signature.orders
    as_given = 0 if has_order or node.op in ("relabel", "item", "keeps") else 1 if node.op == "triangle" else None
    return [(x.digest, None if place == as_given else x.dtype) for place, x in enumerate(nodes.data_of(node))]


@cached_per_graph
def _steps(graph: Graph) -> _Steps:
    results = rewritten(graph)
    single = [value for value in map(as_one_operator, results) if value is not None]
    results = single if len(single) == len(results) else results
    steps = [_Step(node, _elementwise(node), _inputs(node), []) for node in in_order(results, nodes.data_of)]
    last_use = {digest: step for step in steps for digest, _ in step.inputs}
    for digest in last_use.keys() - {result.digest for result in results}:
        last_use[digest].finished.append(digest)
    return _Steps(steps, results, results is single)


def is_one_operator(graph: Graph, operands: Sequence[Any] = ()) -> bool:
    """Whether it should run here even where there is a compiler."""
    return _steps(graph).is_one_operator and library_for(operands)[0].has_views


def applies(graph: Graph, operands: Sequence[Any]) -> bool:
    """Whether it can run here."""
    has_eager_calls = all(step.elementwise or step.node.op in _OTHERS for step in _steps(graph).steps)
    return has_eager_calls and library_for(operands)[0].has_views


class _Evaluator(NamedAxes):
    def converted(self, view: View, dtype: str) -> View:
        value = view.array
        if trees.is_number(value):
            # It goes by way of a float, in which the largest integers would round out of range.
            value = self.library.constant(min(value, 2**63 - 1024) if dtype == "int64" else value, dtype, self.leader)
        elif library_of(value).operand_type(value)[0] != dtype:
            value = self.library.converted(value, dtype)
        return view if value is view.array else View(value, view.axes)

    def _triangle(self, node: Value, x: View, k: View) -> View:
        if k.axes:
            raise TypeError(f"without a fused kernel, {node.payload} takes one k for all its matrices")
        shape = shapes.broadcast([shapes.matrices(self.shape(node.args[-1]), node.payload), x.shape])
        axes, diagonal = shapes.logical_order(shape), k.array if trees.is_number(k.array) else int(k.array)
        return View(function(node.payload, "value")(self.aligned(x, axes, shape), diagonal), axes)

    def _sum(self, node: Value, x: View) -> View:
        source, target = map(self.shape, node.args[1:])
        axes = shapes.logical_order(source)
        summed = tuple(i for i, axis in enumerate(axes) if target.get(axis, 1) == 1 and source[axis] != 1)
        array = self.aligned(x, axes, source)
        if summed:
            array = (eager.mean if node.payload == "mean" else eager.sum)(array, summed, keepdims=True)
        kept = tuple(slice(None) if axis in target else 0 for axis in axes)
        return View(array[(*kept, ...)], [axis for axis in axes if axis in target])

    def evaluate(self, node: Value, given: Sequence[View]) -> View:
        """A node that is not elementwise."""
        match node.op:
            case "parameter" | "number":
                operand = self.operands[node.payload]
                return View(operand, list(range(-len(getattr(operand, "shape", ())), 0)))
            case "constant":
                return View(node.payload, [])
            case "count":
                return View(shapes.terms(*map(self.shape, node.args)), [])
            case "cast":
                return self.converted(given[0], node.dtype)
            case "item":
                return View(given[0].array[node.payload], given[0].axes)
            case "relabel":
                return self.moved(given[0], node)
            case "sum":
                return self._sum(node, *given)
            case "keeps":
                return self._triangle(node, self.converted(View(1, []), "bool"), *given)
        return self._triangle(node, *given)

    def result(self, view: View, result: Value, copy: bool) -> Any:
        """With the result's whole shape. It is copied if it must be broadcast."""
        view, shape = self.converted(view, result.dtype), self.shape(result.args[1])
        array, own = self.aligned(view, shapes.logical_order(shape), shape), view.shape
        if copy or any(own.get(axis, 1) != length for axis, length in shape.items()):
            array = self.library.converted(array, result.dtype)
        return array if shape else array[()]


@np.errstate(all="ignore")
def run(graph: Graph, operands: Sequence[Any]) -> list[Any]:
    (steps, results, is_one), evaluator, views = _steps(graph), _Evaluator(operands), dict[str, View]()
    for node, elementwise, inputs, finished in steps:
        given = [evaluator.converted(views[digest], dtype) if dtype else views[digest] for digest, dtype in inputs]
        views[node.digest] = evaluator.apply(elementwise, given) if elementwise else evaluator.evaluate(node, given)
        for digest in finished:
            del views[digest]
    # An operator's results are new arrays. Any other result may be a view of an operand.
    return [evaluator.result(views[y.digest], each, not is_one) for y, each in zip(results, graph.results, strict=True)]


def lacks_compiler(error: BaseException | None) -> bool:
    """Follows the chain of causes, in which JAX puts one of its own."""
    return error is not None and (isinstance(error, ImportError) or lacks_compiler(error.__cause__))


def unless_compiled(fused: Callable[[], list[Any]], graph: Graph, operands: Sequence[Any]) -> list[Any]:
    """Call `fused`. If that needs a compiler and there is none, run the graph an operation at a time instead."""
    if NOT_COMPILED not in graph.cache or not applies(graph, operands):
        try:
            return fused()
        except TvmopsError as error:
            if not (lacks_compiler(error) and applies(graph, operands)):
                raise
        graph.cache[NOT_COMPILED] = True
    return run(graph, operands)
