"""Runs a graph on masked arrays. A value's mask follows from its shape term, which names its operands."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...graph import nodes, shapes
from ...graph.graph import Graph, Operand, cached_per_graph
from ...runtime.graph_on_numpy import run_on_numpy
from ...scalar.value import Value, in_order, rewrite_all, select
from . import by_operation
from .views import NamedAxes, View


class _Masks(NamedAxes):
    def __init__(self, operands: Sequence[Any]) -> None:
        masks = [np.ma.getmaskarray(x) if np.ma.isMA(x) else np.broadcast_to(False, np.shape(x)) for x in operands]
        super().__init__(masks)
        self._known: dict[str, View] = {}

    def _view(self, term: Value) -> View:
        if term.op == "extent":
            mask = self.operands[term.args[0].payload]
            return View(mask, list(range(-mask.ndim, 0)))
        parts = [self._known[arg.digest] for arg in term.args]
        if term.op == "level" or not parts:
            return View(np.array(False), [])
        if term.op == "joint":
            return self.apply(lambda *masks: np.asarray(functools.reduce(np.logical_or, masks)), parts)
        if term.op == "renamed":
            return self.moved(parts[0], nodes.relabel(term, term.args[0], term.payload))
        return View(np.asarray(self.unmasked(term.args[0], term) == 0), shapes.logical_order(self.shape(term)))

    def of(self, term: Value) -> np.ndarray:
        """The mask of a shape term, broadcast to that shape. The axes of vmap come first."""
        for part in in_order([term], lambda x: () if x.op == "extent" or x.digest in self._known else x.args):
            if part.digest not in self._known:
                self._known[part.digest] = self._view(part)
        shape = self.shape(term)
        return self.aligned(self._known[term.digest], shapes.logical_order(shape), shape)

    def unmasked(self, source: Value, target: Value) -> np.ndarray:
        """How many unmasked terms each sum has."""
        axes, shape = shapes.logical_order(self.shape(source)), self.shape(target)
        summed = tuple(place for place, axis in enumerate(axes) if shape.get(axis, 1) == 1)
        counts = np.sum(~self.of(source), summed, np.int64)
        return np.asarray(counts).reshape([shape[axis] for axis in shapes.logical_order(shape)])


@cached_per_graph
def _skipping_masked(graph: Graph) -> tuple[Graph, list[tuple[Value, ...]]]:
    """A graph whose sums skip masked elements. It takes extra operands, each made from the shape terms returned:
    one term stands for that shape's mask, and two for the count of unmasked terms in a sum from one to the other.
    """
    operands, sources = list(graph.operands), list[tuple[Value, ...]]()
    made: dict[tuple[str, ...], Value] = {}

    def operand(dtype: str, *terms: Value) -> Value:
        if (key := tuple(term.digest for term in terms)) not in made:
            value = Value("parameter", dtype, payload=len(operands))
            shape = shapes.extent(value)
            for level in sorted(nodes.levels_of(terms[-1])):
                rule = ("enter", level, 0)
                value, shape = nodes.relabel(value, shape, rule), shapes.renamed(shape, rule)
            made[key] = value
            operands.append(Operand(dtype))
            sources.append(terms)
        return made[key]

    def skipping(node: Value) -> Value:
        if node.op == "count":
            return operand("int64", *node.args)
        if node.op != "sum":
            return node
        x, source, target = node.args
        total = nodes.sum_down(select(operand("bool", source), x.like(0.0), x), source, target)
        return total / operand("int64", source, target).astype(x.dtype) if node.payload == "mean" else total

    results = rewrite_all(graph.results, skipping)
    return Graph(operands, results) if sources else graph, sources


def run_masked(graph: Graph, operands: Sequence[Any]) -> list[np.ma.MaskedArray]:
    (skipping, sources), masks = _skipping_masked(graph), _Masks(operands)
    graph.result_shapes([np.shape(x) for x in operands])
    bare = [np.asarray(x) if isinstance(x, np.ndarray) else x for x in operands]
    extra = [masks.of(*terms) if len(terms) == 1 else masks.unmasked(*terms) for terms in sources]
    inputs = [*bare, *map(np.asarray, extra)]
    fused = functools.partial(run_on_numpy, skipping, inputs)
    arrays = by_operation.unless_compiled(fused, skipping, inputs) if sources and graph.is_precompiled else fused()
    results = zip(arrays, graph.results, strict=True)
    return [np.ma.array(array, mask=np.array(masks.of(result.args[1]))) for array, result in results]
