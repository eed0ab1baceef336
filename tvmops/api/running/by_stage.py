"""Runs a graph a stage at a time, for libraries that cut arrays into blocks: JAX's shards and Dask's chunks.

Within a stage all operands broadcast to one shape, so a block needs only its own part of each. The library runs the
blocks, and adds up their sums.
"""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from ...graph import nodes, shapes
from ...graph.graph import Graph, Operand
from ...graph.shapes import Shape
from ...graph.stages import VIRTUAL, Program, Stage, innermost, is_mean
from ...scalar.formats import complex_dtype
from ...scalar.value import Value
from .views import NamedAxes, View

_OUTER = 1 << 20  # the first level for the axes of a library's own vmap, beyond any of the graph's


class Lengths(shapes.Evaluator):
    """Evaluates shapes where the operands have `outer` leading axes from a framework's vmap. Every shape gets them."""

    def __init__(self, operand_shapes: Sequence[Sequence[Any]], outer: int = 0) -> None:
        super().__init__(lambda place: operand_shapes[place][outer:])
        self.batch = {_OUTER + axis: self._joined([own[axis] for own in operand_shapes]) for axis in range(outer)}

    def _joined(self, lengths: Sequence[Any]) -> Any:
        return next((length for length in lengths if length != 1), 1)

    def _evaluate(self, term: Value) -> Shape:
        return super()._evaluate(term) | self.batch

    def in_order(self, term: Value) -> list[Any]:
        shape = self(term)
        return [shape[axis] for axis in shapes.logical_order(shape)]

    def of_results(self, graph: Graph) -> list[list[Any]]:
        return [self.in_order(result.args[1]) for result in graph.results]


class Labels(Lengths):
    """Follows labels, such as chunk sizes or names, in place of lengths. Each axis gets its operands' set of labels."""

    def __init__(self, labels: Sequence[Sequence[Hashable | None]], outer: int = 0) -> None:
        super().__init__([[frozenset({label} - {None}) for label in own] for own in labels], outer)

    def _joined(self, lengths: Sequence[Any]) -> Any:
        return frozenset().union(*lengths)

    def _evaluate(self, term: Value) -> Shape:
        if term.op == "joint":
            parts = [self(arg) for arg in term.args] or [self.batch]
            return {axis: self._joined([own.get(axis, ()) for own in parts]) for part in parts for axis in part}
        return {axis: frozenset() if own == 1 else own for axis, own in super()._evaluate(term).items()}


class Step(NamedTuple):
    """A stage with a known shape. Its results have as many axes, with length 1 along those that are summed."""

    graph: Graph
    number: int
    shape: tuple[int, ...]
    indices: tuple[tuple[int, tuple[int, ...]] | None, ...]
    """For each read that needs no memory, its value at the first place and its strides."""
    wanted: tuple[int, ...]
    """Which of the stage's writes are needed."""
    summed: tuple[tuple[int, ...], ...]

    @property
    def stage(self) -> Stage:
        return self.graph.program.stages[self.number]

    @property
    def dtypes(self) -> list[str]:
        return [self.stage.writes[place].dtype for place in self.wanted]

    @property
    def means(self) -> list[bool]:
        return [is_mean(self.stage.writes[place]) for place in self.wanted]

    @property
    def placed(self) -> tuple[int, ...]:
        """The axes along which it matters where a block starts."""
        strides = [index[1] for index in self.indices if index]
        return tuple(axis for axis in range(len(self.shape)) if any(own[axis] for own in strides))

    def on_block(self, start: Sequence[int], shape: Sequence[int]) -> Graph:
        """The same kernel as a graph for one block, whose sums and means are those of the block alone."""
        domain, operands, reads = shapes.fixed(shape), list[Operand](), []
        for read, index in zip(self.stage.reads, self.indices, strict=True):
            if index:
                first, strides = index
                first += sum(map(operator.mul, start, strides))
                reads.append(Value("index", "int64", (domain,), (first, strides)))
            else:
                is_part = (op := innermost(read).op) in nodes.PARTS
                reads.append(Value(op if is_part else "parameter", read.dtype, payload=len(operands)))
                operands.append(Operand(complex_dtype(read.dtype) if is_part else read.dtype))
        writes = list(self.stage.writes)
        for place, summed in zip(self.wanted, self.summed, strict=True):
            own = shapes.fixed([1 if axis in summed else length for axis, length in enumerate(shape)])
            writes[place] = Value("buffer", writes[place].dtype, (own,), writes[place].payload)
        results = tuple(writes[place] for place in self.wanted)
        program = Program((Stage(self.stage.fusion, domain, tuple(reads), tuple(writes)),), results)
        return Graph(operands, [nodes.spread(buffer, buffer.args[0]) for buffer in results], program)


class _Stepper(NamedAxes):
    def __init__(self, operands: Sequence[Any], outer: int) -> None:
        super().__init__(operands)
        self.shape = lengths = Lengths([getattr(x, "shape", ()) for x in operands], outer)
        self._batch = list(lengths.batch)
        self.buffers: dict[Any, View] = {}

    def view(self, read: Value) -> View:
        if read.op == "relabel":
            return self.moved(self.view(read.args[0]), read)
        if read.op == "buffer":
            return self.buffers[read.payload]
        array = self.operands[read.payload]
        return View(array, [*self._batch, *range(len(self._batch) - getattr(array, "ndim", 0), 0)])

    def _strides(self, read: Value) -> dict[int, int]:
        if read.op == "relabel":
            moves = self.moves(read)
            return {moves[axis]: stride for axis, stride in self._strides(read.args[0]).items()}
        return {axis: stride for axis, stride in ((-2, -1), (-1, 1)) if self.shape(read.args[0])[axis] != 1}

    def index(self, read: Value, axes: Sequence[int]) -> tuple[int, tuple[int, ...]] | None:
        leaf = innermost(read)
        if leaf.op == "count":
            return shapes.terms(*map(self.shape, leaf.args)), (0,) * len(axes)
        return (0, tuple(self._strides(read).get(axis, 0) for axis in axes)) if leaf.op == "diagonal" else None


def run_in_steps(
    graph: Graph, operands: Sequence[Any], run: Callable[[Step, list[Any]], Sequence[Any]], outer: int = 0
) -> list[Any]:
    """Call `run` for each step, with numbers, 0-d arrays, and arrays whose axes line up with the step's shape."""
    call = _Stepper(operands, outer)
    graph.program.check(call.shape)
    for number, buffers in graph.program.wanted():
        stage = graph.program.stages[number]
        domain, targets = call.shape(stage.domain), [call.shape(buffer.args[0]) for buffer in buffers]
        axes, names = shapes.logical_order(domain), [buffer.payload for buffer in stage.writes]
        step = Step(
            graph,
            number,
            tuple(domain[axis] for axis in axes),
            tuple(call.index(read, axes) for read in stage.reads),
            tuple(names.index(buffer.payload) for buffer in buffers),
            tuple(tuple(i for i, axis in enumerate(axes) if own.get(axis, 1) != domain[axis]) for own in targets),
        )
        inputs = [call.aligned(call.view(read), axes) for read in stage.reads if innermost(read).op not in VIRTUAL]
        for buffer, target, array in zip(buffers, targets, run(step, inputs), strict=True):
            kept = [axis for axis in axes if axis in target]
            array = array if kept == axes else array[tuple(slice(None) if axis in target else 0 for axis in axes)]
            call.buffers[buffer.payload] = View(array, kept)
    targets = [call.shape(result.args[1]) for result in graph.results]
    return [
        call.aligned(call.view(result), shapes.logical_order(target), target)
        for result, target in zip(graph.program.results, targets, strict=True)
    ]
