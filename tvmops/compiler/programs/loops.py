"""Writes a flattened nest as a function, for a CPU or for CUDA, with the same operations in the same order."""

import functools
from collections.abc import Callable, Mapping, Sequence

from tvm import tirx

from ...scalar.value import Value, expand, in_order, parameter, select, substitute
from ...te.formula import Expr, both, is_very_long, lane_dtype_of, working_bytes
from ...te.indices import ZERO, Index, greatest, least, operation
from ...te.ranges import Box, Range
from ..code import Code, ceiling, integer
from ..cuda.warps import launch
from ..element import serial_loop
from ..emit import Backend, Scope, allocate, any_lane
from ..storage import from_storage, rounded_to, stored_as, to_storage
from .lanes import Lanes, local_array, span
from .nests import Leaf, Nest
from .reductions import Reducer
from .vector_axes import PARTIAL_RESULTS, VectorAxes, gathers, place_in, vector_axes_for

_THREADS = 256
_ROWS = 4
_MOST_OPERATIONS_IN_ROWS = 24
_SHORT_LOOP = 4  # not worth shortening


def arrays_of(nest: Nest) -> dict[int, str]:
    """The function's first arguments, which are vectors, with their types. The result is the last."""
    return {leaf.array: leaf.dtype for leaf in nest.leaves if leaf.array is not None} | {nest.array: nest.dtype}


def sizes_of(nest: Nest) -> list[str]:
    """The function's other arguments."""
    return sorted({name for index in nest.indices() for name in index.names} - set(nest.loops))


def function_of(nest: Nest, backend: Backend) -> Expr:
    arrays = {
        number: tirx.decl_buffer(
            [tirx.Var(f"length{number}", "int64")], stored_as(dtype), f"array{number}", data_alignment=1
        )
        for number, dtype in arrays_of(nest).items()
    }
    sizes = {name: tirx.Var(name, "int64") for name in sizes_of(nest)}
    body = None
    for condition, vector in reversed(vector_axes_for(nest)):
        writer = _Writer(nest, vector, arrays, sizes, backend)
        written = writer.threads() if backend.on_gpu else writer.loops(list(nest.axes))
        body = written if body is None else tirx.IfThenElse(writer.lanes.scalar(condition) >= 0, written, body)
    return tirx.PrimFunc([*arrays.values(), *sizes.values()], body)


def _vector_shape(nest: Nest, vector: VectorAxes, backend: Backend) -> tuple[int, int]:
    """How many lanes and rows are computed together."""
    if backend.on_gpu or vector.lane is None:
        return 1, 1
    expanded = expand(nest.formula)
    rows = _ROWS if vector.row and len(in_order([expanded])) <= _MOST_OPERATIONS_IN_ROWS else 1
    rows = min(rows, nest.axes[vector.row].extent.number or rows) if vector.row else 1
    if vector.lane in nest.reduced:
        return PARTIAL_RESULTS, max(rows if backend.target.name == "avx512" else rows // 2, 1)
    register = backend.target.vector_bytes // max(working_bytes(nest.formula), 4)
    is_short = (nest.axes[vector.lane].extent.number or 2 * register) <= register
    lacks_registers = rows > 1 and backend.target.name != "avx512"
    single = is_short or lacks_registers or gathers(nest, vector.lane) or is_very_long(expanded)
    return register * (1 if single else 2), max(rows, 1)


class _Writer:
    """Writes a nest from the outermost loop inwards, for one choice of vector axes. `lanes` has the loops' values."""

    def __init__(
        self, nest: Nest, vector: VectorAxes, arrays: Mapping[int, Expr], sizes: Mapping[str, Expr], backend: Backend
    ) -> None:
        self.nest, self.vector, self.arrays, self.backend = nest, vector, arrays, backend
        count, self.row_count = _vector_shape(nest, vector, backend)
        self.lanes = Lanes(sizes, vector.lane, count)
        self.along = vector.lane in nest.reduced
        self.rows: list[dict[str, Index]] = [{}]
        self.pending, self.is_masked = list(nest.where), False

    def _scope(self, lanes: int = 1) -> Scope:
        return Scope(self.backend, [], lanes)

    def threads(self) -> Expr:
        """One to an element."""
        code, total = Code(self.backend), self.lanes.scalar(self.nest.axes.volume)
        with launch(code, ceiling(total, _THREADS), _THREADS) as (block, thread):
            rest = code.variable(tirx.Cast("int64", block) * _THREADS + thread)
            with code.when(rest < total):
                for name, axis in reversed(self.nest.axes.items()):
                    extent = self.lanes.scalar(axis.extent)
                    self.lanes.values[name], rest = map(code.variable, (tirx.Mod(rest, extent), tirx.Div(rest, extent)))
                code.add(self._elements())
        return code.finished()

    def _step(self, name: str) -> int:
        return self.lanes.count if name == self.lanes.axis else self.row_count if name == self.vector.row else 1

    def loops(self, names: Sequence[str]) -> Expr:
        if not names:
            return self._elements()
        return self._loop(names[0], self.nest.axes[names[0]], lambda: self.loops(names[1:]))

    def _loop(self, name: str, limits: Range, body: Callable[[], Expr]) -> Expr:
        step, turn, scope = self._step(name), tirx.Var(f"{name}_turn", "int64"), self._scope()
        first, last = (self.lanes.scalar(limit // step) for limit in limits)
        first, last = (limit if isinstance(limit, tirx.IntImm) else scope.bind(limit) for limit in (first, last))
        self.lanes.values[name] = (first + turn) * step
        return scope.before(serial_loop(turn, last - first + 1, body()))

    def _tail(self) -> list[Index]:
        """The condition for a lane to exist, unless all do."""
        axis = self.lanes.axis
        if not axis or self.nest.loops[axis].extent % self.lanes.count == ZERO:
            return []
        return [self.nest.loops[axis].last - Index.of(axis)]

    def _elements(self) -> Expr:
        nest, lanes, row, scope = self.nest, self.lanes, self.vector.row, self._scope()
        if row and self.row_count > 1:  # rows past the end repeat the last
            self.rows = [{row: Index.of(f"{row}_{i}")} for i in range(self.row_count)]
            for i in range(self.row_count):
                lanes.values[f"{row}_{i}"] = scope.bind(lanes.scalar(least([Index.of(row) + i, nest.axes[row].last])))
        if self.along:
            self.pending += self._tail()
        elif self._tail():
            lanes.active = scope.bind(lanes.mask(self._tail()))
        stored = Lanes(lanes.values, lanes.axis, 1 if self.along else lanes.count)
        stored.active = lanes.active
        work = self._scope(lanes=stored.count)
        results = self._reduced(scope, work) if nest.reduction else self._terms(work)
        remaining = stored.scalar(nest.axes[stored.axis].extent - Index.of(stored.axis)) if stored.axis else integer(1)
        values = [self._emit(work, to_storage(rounded_to(result, nest.dtype), nest.dtype)) for result in results]
        stores = [
            stored.write(self.arrays[nest.array], place_in(nest).where(row), value, remaining)
            for row, value in zip(self.rows, values, strict=True)
        ]
        return scope.before(work.before(*stores))

    def _emit(self, scope: Scope, formula: Value) -> Expr:
        return scope.emit(self.backend.prepare(formula))

    def _terms(self, scope: Scope) -> list[Value]:
        """The formula for each row."""

        @functools.cache
        def value_of(leaf: Leaf) -> Value:
            if leaf.array is None:
                return _taken_in(scope, self.lanes.read(leaf, None, scope))
            own = leaf._replace(guard=tuple(each for each in leaf.guard if each not in self.nest.where))
            return from_storage(_taken_in(scope, self.lanes.read(own, self.arrays[leaf.array], scope)), leaf.dtype)

        return [
            substitute(self.nest.formula, {i: value_of(leaf.where(row)) for i, leaf in enumerate(self.nest.leaves)})
            for row in self.rows
        ]

    def _reduced(self, scope: Scope, after: Scope) -> list[Value]:
        """Puts the reduction in one scope, and returns each row's result in the other."""
        nest, count = self.nest, PARTIAL_RESULTS if self.along else self.lanes.count
        reducer = Reducer(nest.reduction or "", nest.formula.dtype)
        partials = [[local_array(value.dtype, count) for value in reducer.start] for _ in self.rows]
        arrays = [array for partial in partials for array in partial]

        def update(place: Expr, inner: Scope, rule: Callable[[int, list[Value]], list[Value]]) -> Expr:
            moved = [rule(row, _read(inner, partial, place)) for row, partial in enumerate(partials)]
            values = [self._emit(inner, value) for partial in moved for value in partial]
            return inner.before(*(tirx.BufferStore(a, value, [place]) for a, value in zip(arrays, values, strict=True)))

        def clear(first: Expr, lanes: int) -> Expr:
            return update(span(first, lanes), self._scope(lanes=lanes), lambda row, partial: reducer.start)

        def add() -> Expr:
            inner = self._scope(lanes=self.lanes.count)
            terms = self._terms(inner)
            if self.is_masked:
                active = _taken_in(inner, self.lanes.active)
                terms = [select(active, term, reducer.neutral) for term in terms]
            place = span(integer(0), count)
            if self.along and self.backend.on_gpu:  # a thread adds to one partial result after another
                place = self.lanes.values[self.vector.lane or ""] & integer(PARTIAL_RESULTS - 1)
            return update(place, inner, lambda row, partial: reducer.added(partial, terms[row]))

        def fold(distance: int, first: Expr, lanes: int) -> Expr:
            inner = self._scope(lanes=lanes)
            others = [_read(inner, partial, span(first + distance, lanes)) for partial in partials]
            return update(span(first, lanes), inner, lambda row, partial: reducer.joined(partial, others[row]))

        order = sorted(nest.reduced, key=lambda name: name == self.vector.lane)
        scope.statements += [*map(allocate, arrays), self._over(count, clear), self._level(order, add)]
        while self.along and (count := count // 2):
            scope.statements.append(self._over(count, functools.partial(fold, count)))
        return [reducer.result(_read(after, partial, span(integer(0), after.lanes))) for partial in partials]

    def _over(self, count: int, body: Callable[[Expr, int], Expr]) -> Expr:
        """So many partial results, as one vector or one after another."""
        if not self.backend.on_gpu or count == 1:
            return body(integer(0), count)
        number = tirx.Var("partial", "int64")
        return serial_loop(number, integer(count), body(number, 1))

    def _level(self, names: Sequence[str], innermost: Callable[[], Expr]) -> Expr:
        """The loops of a reduction. Each condition is tested as soon as its variables have their values."""
        ready, scope = [each for each in self.pending if not each.uses(names)], self._scope()
        self.pending = [each for each in self.pending if each not in ready]
        test, mask = self.lanes.shared(ready), self.lanes.mask(ready)
        if mask is not None:
            self.lanes.active, self.is_masked = scope.bind(both(self.lanes.active, mask)), True
            test = both(test, any_lane(self.lanes.active))
        if names:
            body = self._loop(names[0], self._limits(names), lambda: self._level(names[1:], innermost))
        else:
            body = innermost()
        return scope.before(body if test is None else tirx.IfThenElse(test, body, None))

    def _limits(self, names: Sequence[str]) -> Range:
        """Of the outermost of these loops, leaving out turns at which a condition fails whatever happens within."""
        name, *inner = names
        first, last = limits = self.nest.reduced[name]
        if limits.extent.number is not None and limits.extent.number <= _SHORT_LOOP:
            return limits
        within = Box({each: self.nest.reduced[each] for each in inner})
        if (axis := self.lanes.axis) and not self.along:
            # The lanes' numbers get a variable of their own, since the axis stands for the first lane.
            within["lane"] = Range.below(Index.of(self.lanes.count))
        for condition in self.pending:
            line = condition.where({axis: Index.of(axis) + Index.of("lane")} if "lane" in within else {}).line(name)
            if line is None or line[0] == ZERO or line[0].uses(within) or (rest := within.bounds(line[1])) is None:
                continue
            slope = line[0]
            first = operation("select", slope - 1, greatest([first, -(rest.last // slope)]), first)
            last = operation("select", -slope - 1, least([last, rest.last // -slope]), last)
        return Range(first, last)


def _taken_in(scope: Scope, leaf: Expr) -> Value:
    scope.leaves = [*scope.leaves, leaf]
    return parameter(len(scope.leaves) - 1, lane_dtype_of(leaf))


def _read(scope: Scope, partial: Sequence[Expr], place: Expr) -> list[Value]:
    return [_taken_in(scope, tirx.BufferLoad(array, [place])) for array in partial]
