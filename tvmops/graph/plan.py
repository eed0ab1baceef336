"""From a program and its operands' layouts to launches: what to allocate, and each kernel's table."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from ..abi.launch_table import MOST_AXES, SKIP, STORE, SUM, TERMS_PER_PARTIAL, partial_sums, words
from ..scalar.value import Value
from . import shapes
from .nodes import PARTS
from .shapes import Shape
from .stages import VIRTUAL, Program, Stage, innermost

Layout: TypeAlias = tuple[tuple[int, ...], tuple[int, ...] | None]
"""A shape, and strides in elements, or None for C order. A number has the shape ()."""
Strides: TypeAlias = dict[int, int]
"""By axis. Strides of 0, and axes of length 1, are left out."""


class Buffer(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


class Launch(NamedTuple):
    stage: int
    table: tuple[int, ...]
    reads: tuple[int, ...]
    """Slots, which number the operands first and then the buffers."""
    writes: tuple[int | None, ...]
    """A slot for each result and for the workspace. Where it is None, the kernel ignores that argument."""

    @property
    def places(self) -> int:
        return math.prod(self.table[:3])

    def pieces(self, size: int, threads: int) -> Iterator[tuple[int, ...]]:
        """Cut it into pieces of about `size` places, for threads. No two pieces touch the same partial sum."""
        rows, terms, inner, accumulators, _ = self.table[:5]
        span, width = terms * inner, accumulators * inner
        if self.writes[-1] is None or span <= size:
            step = -(-size // 64) * 64 if self.writes[-1] is None else size // span * span
            yield from ((first, first + step, 1, 0, self.places) for first in range(0, self.places, step))
            return
        block = width * TERMS_PER_PARTIAL
        columns = width if block <= size else max(size // TERMS_PER_PARTIAL, min(-(-width // threads), 1024))
        step = max(size // block, 1) * block
        for row in range(rows):
            end = (row + 1) * span
            for first in range(row * span, end, step):
                if columns >= width:
                    yield first, first + step, 1, 0, end
                    continue
                for column in range(first, first + width, columns):
                    yield column, min(column + columns, first + width), TERMS_PER_PARTIAL, width, end


class Plan(NamedTuple):
    buffers: tuple[Buffer, ...]
    """Each is C-contiguous, and is first needed by the launch that writes it."""
    launches: tuple[Launch, ...]
    results: tuple[tuple[int, tuple[int, ...] | None], ...]
    """Each one's slot, and the axes to transpose its buffer by, if any."""


def _dense(shape: Shape, order: Sequence[int]) -> Strides:
    strides, step = {}, 1
    for axis in reversed(order):
        if shape.get(axis, 1) > 1:
            strides[axis], step = step, step * shape[axis]
    return strides


def _description(strides: Strides, domain: Shape, order: Sequence[int]) -> list[int]:
    """A read's entries in the launch table. Neighbouring axes that one stride can step through are merged."""
    runs: list[list[int]] = []
    for axis in reversed(order):
        stride = strides.get(axis, 0)
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1][0] *= domain[axis]
        else:
            runs.append([domain[axis], stride])
    if not strides:
        return [0]
    if len(runs) > MOST_AXES:
        raise ValueError(
            f"an operand has {len(runs)} runs of axes that are broadcast or strided differently, and at most "
            f"{MOST_AXES} are supported; make it contiguous, or merge some axes"
        )
    return [len(runs), *(number for run in runs for number in run)]


class _Planner:
    def __init__(self, program: Program, layouts: Sequence[Layout]) -> None:
        self._layouts, self._shape = layouts, shapes.Evaluator(lambda i: layouts[i][0])
        program.check(self._shape)
        self.buffers: list[Buffer] = []
        self.launches: list[Launch] = []
        self._written: dict[int, tuple[int, Strides]] = {}
        for number, wanted in program.wanted():
            self._launch_stage(number, program.stages[number], wanted)
        self.results = tuple(map(self._result, program.results))

    def _allocate(self, length: int, dtype: str) -> int:
        self.buffers.append(Buffer((length,), dtype))
        return len(self._layouts) + len(self.buffers) - 1

    def _slot(self, leaf: Value) -> int:
        return self._written[leaf.payload][0] if leaf.op == "buffer" else leaf.payload

    def _view(self, read: Value) -> tuple[Shape, Strides]:
        if read.op == "relabel":
            (rule, undo), before = read.payload, self._shape(read.args[1])
            after = self._shape(shapes.renamed(read.args[1], rule))
            shape, strides = self._view(read.args[0])
            _check_within(shape, after if undo else before)
            moves = shapes.moves(rule, undo, before)
            return before if undo else after, {moves[axis]: stride for axis, stride in strides.items()}
        if read.op == "buffer":
            return self._shape(read.args[0]), self._written[read.payload][1]
        if read.op == "count":
            return {}, {}
        if read.op == "index":
            shape, strides = self._shape(read.args[0]), shapes.as_shape(read.payload[1])
        elif read.op == "diagonal":
            shape, strides = self._shape(read.args[0]), {-2: -1, -1: 1}
        else:
            lengths, given = self._layouts[read.payload]
            shape = shapes.as_shape(lengths)
            strides = _dense(shape, list(shape)) if given is None else shapes.as_shape(given)
            strides = {axis: 2 * stride for axis, stride in strides.items()} if read.op in PARTS else strides
        return shape, {axis: stride for axis, stride in strides.items() if stride and shape[axis] > 1}

    def _first_index(self, leaf: Value) -> int:
        if leaf.op != "count":
            return leaf.payload[0] if leaf.op == "index" else 0
        return shapes.terms(*map(self._shape, leaf.args))

    def _launch_stage(self, number: int, stage: Stage, wanted: Sequence[Value]) -> None:
        domain, views = self._shape(stage.domain), [self._view(read) for read in stage.reads]
        for shape, _ in views:
            _check_within(shape, domain)
        axes = [axis for axis in shapes.logical_order(domain) if domain[axis] != 1]
        # Results take the order in memory of an operand that has every axis, as with a ufunc.
        in_memory = (
            strides for read, (_, strides) in zip(stage.reads, views, strict=True) if innermost(read).op not in VIRTUAL
        )
        model = next((strides for strides in in_memory if len(strides) == len(axes)), None)
        order = sorted(axes, key=lambda axis: -abs(model[axis])) if model else axes

        # Results that are summed over the same axes share a launch. Stored ones join the first that keeps the order.
        groups: dict[tuple[int, ...], list[Value]] = defaultdict(list)
        for buffer in wanted:
            target = self._shape(buffer.args[0])
            groups[tuple(axis for axis in axes if target.get(axis, 1) == 1)].append(buffer)
        stored = groups.pop((), [])
        for summed, buffers in groups.items():
            innermost_summed = max(map(order.index, summed))
            outer = [axis for axis in order[:innermost_summed] if axis not in summed]
            parts = outer, list(summed), order[innermost_summed + 1 :]
            if [axis for part in parts for axis in part] == order:
                self._launch(number, stage, views, parts, stored, buffers)
                stored = []
            else:
                self._launch(number, stage, views, parts, [], buffers)
        if stored:
            self._launch(number, stage, views, (order, [], []), stored, [])

    def _launch(
        self,
        number: int,
        stage: Stage,
        views: Sequence[tuple[Shape, Strides]],
        parts: Sequence[list[int]],
        stored: Sequence[Value],
        summed: Sequence[Value],
    ) -> None:
        domain, order = self._shape(stage.domain), [axis for part in parts for axis in part]
        rows, terms, inner = (math.prod(domain[axis] for axis in part) for part in parts)
        accumulators, partials = partial_sums(terms)
        modes = {buffer.payload: STORE for buffer in stored} | {buffer.payload: SUM for buffer in summed}
        for buffer in (*stored, *summed):
            shape = self._shape(buffer.args[0])
            self._written[buffer.payload] = (
                self._allocate(math.prod(shape.values()), buffer.dtype),
                _dense(shape, order),
            )
        if rows * inner == 0:
            return
        table = [
            rows,
            terms,
            inner,
            accumulators,
            partials,
            *(modes.get(buffer.payload, SKIP) for buffer in stage.writes),
        ]
        leaves = [innermost(read) for read in stage.reads]
        for leaf, (_, strides) in zip(leaves, views, strict=True):
            table += [self._first_index(leaf)] if leaf.op in VIRTUAL else []
            # An empty operand has no first element to read, and a kernel that has no terms reads none.
            table += _description(strides, domain, order) if terms else [1, 0, 1]
        room = rows * partials * inner * sum(words(buffer.dtype) for buffer in summed)
        writes = [self._slot(buffer) if buffer.payload in modes else None for buffer in stage.writes]
        writes.append(self._allocate(room, "float64") if summed else None)
        reads = tuple(self._slot(leaf) for leaf in leaves if leaf.op not in VIRTUAL)
        self.launches.append(Launch(number, tuple(table), reads, tuple(writes)))

    def _result(self, result: Value) -> tuple[int, tuple[int, ...] | None]:
        (shape, strides), slot = self._view(result), self._slot(innermost(result))
        by_stride = iter(sorted(strides, key=lambda axis: -strides[axis]))
        order = [next(by_stride) if axis in strides else axis for axis in shapes.logical_order(shape)]
        place = slot - len(self._layouts)
        self.buffers[place] = self.buffers[place]._replace(shape=tuple(shape[axis] for axis in order))
        return slot, shapes.permutation(order)


def _check_within(shape: Shape, domain: Shape) -> None:
    """A kernel trusts its table, so this check is all that keeps it from reading past an operand's end."""
    if any(length not in (1, domain.get(axis, 1)) for axis, length in shape.items()):
        raise ValueError(f"the shape {shapes.visible(shape)} does not broadcast to {shapes.visible(domain)}")


def plan_of(program: Program, layouts: Sequence[Layout]) -> Plan:
    planner = _Planner(program, layouts)
    return Plan(tuple(planner.buffers), tuple(planner.launches), planner.results)
