"""Runs a graph that is only one operator, under any vmaps and gradients, with that operator's precompiled kernels."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ...abi.kernels import mode_of, modes_of
from ...graph import nodes
from ...graph.graph import Graph
from ...ops import OPERATORS
from ...scalar.formats import FLOATS, compute_dtype
from ...scalar.value import Value
from ..libraries import library_for
from ..operators import function
from .views import NamedAxes, View

_Step: TypeAlias = Callable[[NamedAxes], View]


def _input(node: Value, dtype: str, converts: bool = True) -> _Step | None:
    """For an operand or a constant, under any relabels. `dtype` is the result's. An order is not converted to it."""
    if node.op == "relabel":
        inner = _input(node.args[0], dtype, converts)
        return inner and (lambda call: call.moved(inner(call), node))
    if node.op == "cast" and node.dtype in (compute_dtype(dtype), "float64"):
        return _input(node.args[0], dtype, converts)
    if node.op not in ("constant", *nodes.OPERANDS):
        return None
    if node.op == "parameter" and node.dtype in FLOATS and node.dtype != dtype:
        return None

    def step(call: NamedAxes) -> View:
        value = node.payload if node.op == "constant" else call.operands[node.payload]
        array = call.array(value, dtype) if converts else value
        return View(array, list(range(-len(getattr(array, "shape", ())), 0)))

    return step


def _applying(kernel: Callable[..., Any], steps: Sequence[_Step | None]) -> _Step | None:
    known = [step for step in steps if step is not None]
    return (lambda call: call.apply(kernel, [step(call) for step in known])) if len(known) == len(steps) else None


def _derivative(node: Value, dtype: str, head: _Step | None = None) -> _Step | None:
    op, orders = nodes.parse_derivative(node.payload.name)
    op = op.removesuffix(nodes.SINGLE)
    if op not in OPERATORS or (mode := mode_of(op, orders)) is None:
        return None
    *order, x = node.args
    steps = [*(_input(v, dtype, converts=False) for v in order), _input(x, dtype)]
    if head is None:
        return _applying(function(op, mode), steps)
    if modes_of(op).get("vjp") == orders:
        return _applying(function(op, "vjp"), [*steps, head])
    return (
        _applying(lambda dy, slope: dy * slope, [head, _applying(function(op, mode), steps)]) if any(orders) else None
    )


def _triangle(node: Value, dtype: str) -> _Step | None:
    mask, kept, dropped = node.args
    if mask.op != "keeps" or dropped.digest != dropped.like(0).digest or mask.args[0].op not in ("constant", "number"):
        return None
    k, source = _input(mask.args[0], dtype, converts=False), _input(kept, dtype)
    return source and k and (lambda call: call.triangle(source(call), mask, k(call).array))


def _computed(node: Value, dtype: str) -> _Step | None:
    if node.op == "relabel" or (node.op == "sum" and node.payload == "sum"):
        inner = _computed(node.args[0], dtype)
        work = NamedAxes.summed if node.op == "sum" else NamedAxes.moved
        return inner and (lambda call: work(call, inner(call), node))
    if node.op == "cast" and any(
        x.op == "primitive" and nodes.SINGLE in x.payload.name for x in (*node.args, *node.args[0].args)
    ):
        node = node.args[0]
    if node.op == "primitive":
        return _derivative(node, dtype)
    if node.op == "mul" and node.args[1].op == "primitive" and (head := _input(node.args[0], dtype)):
        return _derivative(node.args[1], dtype, head)
    if node.op == "constant":
        return _input(node, dtype)
    return _triangle(node, dtype) if node.op == "select" else None


def _steps(graph: Graph) -> list[_Step | None]:
    if "unfused" not in graph.cache:
        graph.cache["unfused"] = [_computed(nodes.unrounded(y.args[0]), y.dtype) for y in graph.results]
    return graph.cache["unfused"]


def applies(graph: Graph, operands: Sequence[Any]) -> bool:
    return all(_steps(graph)) and library_for(operands or [0.0])[0].has_views


def run(graph: Graph, operands: Sequence[Any]) -> list[Any]:
    call = NamedAxes(operands)
    return [call.result(step(call), result) for step, result in zip(_steps(graph), graph.results, strict=True) if step]
