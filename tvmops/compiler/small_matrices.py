"""A CPU path for batches of matrices whose rows are too short to fill vectors.

Conditions on the row and the column repeat from one matrix to the next. They are tabulated once, and the batch is then
one flat array in whole vectors, whatever the schedule does for longer rows.
"""

import math

from tvm import tirx

from ..te.formula import Expr, dtype_of, split_guard
from .code import Code, choice, integer
from .element import Element, depends_on
from .emit import splat
from .sweeps_cpu import RawArray, flat, prefetches

_FALSE = tirx.const(0, "int8")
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
    code, widest = Code(element.backend), element.backend.target.vector_bytes // element.working_bytes
    *_, rows, columns = element.shape
    period, total = rows * columns, math.prod(element.shape)

    def tabulate(condition: Expr) -> Expr:
        table = code.stack_space(_MOST_ELEMENTS + widest)
        with code.for_loop(period + widest) as index:
            position = [*element.axes[:-2], tirx.Mod(tirx.Div(index, columns), rows), tirx.Mod(index, columns)]
            code.store(table + index, tirx.Cast("int8", element.at(condition, position)))
        return table

    def read(table: Expr | None, source: RawArray | None, at: Expr, lanes: int) -> Expr:
        holds = None if table is None else code.load(table + phase, "int8", lanes) > splat(_FALSE, lanes)
        if source is None:
            return holds
        code.add(*prefetches(source.at(at), source.dtype, lanes))
        values = code.load(source.at(at), source.dtype, lanes)
        return values if holds is None else tirx.Select(holds, values, splat(tirx.const(0, source.dtype), lanes))

    def compute(at: Expr, lanes: int) -> None:
        leaves = [read(table, source, at, lanes) for table, source in zip(tables, sources, strict=True)]
        code.store(flat(element.output).at(at), *code.compute(element.unexpanded, leaves, lanes))
        code.assign(phase, phase + steps[lanes] - choice(phase + steps[lanes] < period, 0, period))

    fits = tirx.all(columns < 2 * widest, period > 0, period <= _MOST_ELEMENTS, total >= period * _FEWEST_MATRICES)
    with code.when(fits):
        tables = [None if (condition := _condition(leaf)) is None else tabulate(condition) for leaf in element.leaves]
        sources = [next((flat(load.source) for load in element.loads_in(leaf)), None) for leaf in element.leaves]
        phase = code.variable(0)  # where the next element lies in its matrix
        steps = {lanes: code.variable(tirx.Mod(integer(lanes), period)) for lanes in (widest, 1)}
        code.in_vectors(widest, total, compute)
    with code.otherwise():
        code.add(otherwise)
    return code.finished()
