"""Adds tiles into partial sums, and those into results, on a CPU. `abi/launch_table.py` gives the order."""

import functools
from collections.abc import Sequence

from tvm import tirx

from ...abi.launch_table import MOST_ACCUMULATORS, TERMS_PER_PARTIAL
from ...scalar.formats import compute_dtype
from ...te.formula import Expr
from ..code import Code, ceiling, choice, equal, least, quotient
from ..storage import size_of
from . import sums
from .arguments import Arguments, Output

_LANES = 8


def _state(code: Code, address: Expr, plane: Expr, dtype: str, lanes: int, is_started: Expr) -> Sequence[Expr]:
    state = sums.zeros(code, dtype, lanes)
    with code.when(is_started):
        code.assign_all(state, sums.load(code, address, plane, dtype, lanes))
    return state


def _write_accumulate(
    dtype: str,
    code: Code,
    tile: Expr,
    start: Expr,
    count: Expr,
    partials: Expr,
    plane: Expr,
    span: Expr,
    width: Expr,
    row_size: Expr,
) -> None:
    size, block = size_of(dtype), width * TERMS_PER_PARTIAL
    row = code.variable(quotient(start, span))
    in_row = code.variable(start - row * span)
    in_block = code.variable(in_row - quotient(in_row, block) * block)
    accumulator = code.variable(in_block - quotient(in_block, width) * width)
    base = code.variable(row * row_size + quotient(in_row, block) * width)
    source, end = code.variable(tile), code.variable(tile + count * size)

    def add_vector(at: Expr, lanes: int) -> None:
        address = code.variable(partials + (base + accumulator + at) * 8)
        state = _state(code, address, plane, dtype, lanes, in_block >= width)
        sums.store(code, address, plane, sums.added(code, state, [code.load(source + at * size, dtype, lanes)]))

    def add_rounds(run: Expr, lanes: int) -> None:
        state = _state(code, partials + base * 8, plane, dtype, lanes, in_block >= width)
        with code.for_loop(run, lanes) as at:
            code.assign_all(state, sums.added(code, state, [code.load(source + at * size, dtype, lanes)]))
        sums.store(code, partials + base * 8, plane, state)

    with code.while_loop(source < end):
        run = code.variable(least(quotient(end - source, size), block - in_block, span - in_row))
        # Where adjacent terms are summed, a round of the accumulators is narrow enough to stay in registers.
        is_narrow = tirx.And(width <= MOST_ACCUMULATORS, equal(width & (width - 1), 0))
        with code.when(tirx.all(is_narrow, equal(accumulator, 0), run >= width)):
            code.assign(run, run - (run & (width - 1)))
            for power in range(MOST_ACCUMULATORS.bit_length()):
                with code.when(equal(width, 1 << power)):
                    add_rounds(run, 1 << power)
        with code.otherwise():
            code.assign(run, least(run, width - accumulator))
            code.in_vectors(_LANES, run, add_vector)
            code.assign(accumulator, choice(equal(accumulator + run, width), 0, accumulator + run))
        for slot, step in ((source, run * size), (in_row, run), (in_block, run)):
            code.assign(slot, slot + step)
        with code.when(equal(in_block, block)):
            code.assign(in_block, 0)
            code.assign(base, base + width)
        with code.when(equal(in_row, span)):
            for slot, value in ((row, row + 1), (base, row * row_size), (in_row, 0), (in_block, 0), (accumulator, 0)):
                code.assign(slot, value)


def accumulate(code: Code, call: Arguments, result: Output, tile: Expr, start: Expr, count: Expr) -> None:
    dtype = compute_dtype(result.dtype)
    sizes = [length * call.inner for length in (call.terms, call.accumulators, call.partials)]
    write = functools.partial(_write_accumulate, dtype)
    code.call(f"accumulate_{dtype}", write, tile, start, count, result.partials, call.plane, *sizes)


def _write_finish(
    dtype: str,
    kind: str,
    code: Code,
    output: Expr,
    address: Expr,
    plane: Expr,
    rows: Expr,
    terms: Expr,
    inner: Expr,
    partials: Expr,
) -> None:
    # With one partial sum for each element, the rows are one run.
    columns = code.variable(choice(partials > 1, inner, rows * inner))
    with code.for_loop(choice(partials > 1, rows, 1)) as row:
        base, left = code.variable(address + row * partials * inner * 8), code.variable(partials)
        with code.while_loop(left > 1):
            kept = code.variable(ceiling(left, TERMS_PER_PARTIAL))
            with code.for_loop(left, kept, start=kept) as first:

                def merge(at: Expr, lanes: int) -> None:
                    state, other = (
                        sums.load(code, base + (at + skip * inner) * 8, plane, dtype, lanes) for skip in (0, first)
                    )
                    sums.store(code, base + at * 8, plane, sums.added(code, state, other))

                code.in_vectors(_LANES, code.variable(least(kept, left - first) * inner), merge)
            code.assign(left, kept)

        def store_result(at: Expr, lanes: int) -> None:
            state = _state(code, base + at * 8, plane, dtype, lanes, partials > 0)
            code.store(output + (row * inner + at) * size_of(dtype), sums.outcome(code, state, terms, dtype, kind))

        code.in_vectors(_LANES, columns, store_result)


def finish(code: Code, call: Arguments, result: Output) -> None:
    write = functools.partial(_write_finish, result.dtype, result.kind)
    sizes = call.rows, call.terms, call.inner, call.partials
    code.call(f"finish_{result.kind}_{result.dtype}", write, result.address, result.partials, call.plane, *sizes)
