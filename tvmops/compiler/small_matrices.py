"""A CPU path for batches of matrices whose rows are too short to fill vectors.

Conditions on the row and the column repeat from one matrix to the next. They are tabulated once, and the batch is then
one flat array in whole vectors, whatever the schedule does for longer rows.
"""

import functools
import operator

from tvm import tirx

from ..te.formula import Expr, dtype_of, split_guard
from .element import Element, depends_on, serial_loop
from .emit import Scope, allocate, sequence, splat
from .vectors_cpu import prefetch_after

_MOST_ELEMENTS = 4096  # in one matrix
_FEWEST_MATRICES = 8  # to pay for the table


def _condition(leaf: Expr) -> Expr | None:
    return leaf if dtype_of(leaf) == "bool" else split_guard(leaf)[0]


def applies(element: Element) -> bool:
    """Each leaf must be the element's own load, or a condition within the matrix, or the one under the other."""

    def repeats(leaf: Expr) -> bool:
        condition = _condition(leaf)
        if condition is not None and any(depends_on(condition, axis) for axis in element.axes[:-2]):
            return False
        return element.follows_output(split_guard(leaf)[1]) if condition is not leaf else not element.loads_in(leaf)

    return len(element.axes) > 2 and all(map(repeats, element.leaves))


def lower(element: Element, otherwise: Expr) -> Expr:
    lanes = element.backend.target.vector_bytes // element.working_bytes
    *_, rows, columns = shape = list(element.output.shape)
    period, total = rows * columns, functools.reduce(operator.mul, shape)
    zero = tirx.const(0, dtype_of(period))
    setup: list[Expr] = []

    def flat(array: Expr) -> Expr:
        view = tirx.decl_buffer([total], array.dtype, f"{array.name}_flat", data_alignment=1)
        setup.append(tirx.DeclBuffer(view, data=array.data))
        return view

    def tabulate(condition: Expr) -> Expr:
        index = tirx.Var("index", period.ty)
        table = tirx.decl_buffer([_MOST_ELEMENTS + lanes], "int8", "holds", scope="local", data_alignment=1)
        position = [*element.axes[:-2], tirx.Mod(tirx.Div(index, columns), rows), tirx.Mod(index, columns)]
        entry = tirx.BufferStore(table, tirx.Cast("int8", element.at(condition, position)), [index])
        setup.extend([allocate(table), serial_loop(index, period + lanes, entry)])
        return table

    output = flat(element.output)
    tables = [None if (condition := _condition(leaf)) is None else tabulate(condition) for leaf in element.leaves]
    sources = [next((flat(load.source) for load in element.loads_in(leaf)), None) for leaf in element.leaves]
    scope = Scope(element.backend, [], lanes=1)
    phase = scope.bind(zero)  # where the next element lies in its matrix

    def run(first: Expr, count: Expr, lanes: int) -> Expr:
        index = tirx.Var("index", period.ty)

        def span(start: Expr) -> list[Expr]:
            return [tirx.Ramp(start, zero + 1, lanes) if lanes > 1 else start]

        def leaf(table: Expr | None, source: Expr | None) -> Expr:
            holds = None if table is None else tirx.BufferLoad(table, span(phase))
            holds = None if holds is None else tirx.NE(holds, splat(tirx.const(0, "int8"), lanes))
            if source is None:
                return holds
            values = tirx.BufferLoad(source, span(first + index * lanes))
            return values if holds is None else tirx.Select(holds, values, splat(tirx.const(0, source.dtype), lanes))

        step = scope.bind(tirx.Mod(zero + lanes, period))
        body = Scope(element.backend, list(map(leaf, tables, sources)), lanes)
        store = tirx.BufferStore(output, body.emit(*element.formulas), span(first + index * lanes))
        advance = tirx.BufferStore(phase.source, phase + step - tirx.Select(phase + step < period, zero, period), [0])
        starts = [tirx.BufferLoad(source, [first + index * lanes]) for source in sources if source is not None]
        hints = [hint for start in starts for hint in prefetch_after(start, lanes)]
        return serial_loop(index, count, body.before(*hints, store, advance))

    vectors = tirx.Div(total, zero + lanes)
    loops = [run(zero, vectors, lanes), run(vectors * lanes, total - vectors * lanes, 1)]
    small = tirx.all(columns < 2 * lanes, period > 0, period <= _MOST_ELEMENTS, total >= period * _FEWEST_MATRICES)
    return tirx.IfThenElse(small, sequence([*setup, scope.before(*loops)]), otherwise)
