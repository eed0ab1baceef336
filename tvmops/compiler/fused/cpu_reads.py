"""Gathers a tile of an operand that is strided, broadcast or of another type, on a CPU."""

import functools

from tvm import tirx

from ...scalar.formats import compute_dtype
from ...schedules.fused import LONGEST_TILE
from ...te.formula import Expr
from ..code import Code, equal, least, quotient
from ..emit import splat
from ..storage import size_of, stored_as
from .arguments import Read, conversion, converted_into, entry, type_code

SLACK = 64
"""How many bytes past its end a tile may be written."""


def _copy_run(code: Code, kind: str, target: Expr, source: Expr, offset: Expr, stride: Expr, run: Expr) -> None:
    dtype, size = stored_as(kind), size_of(kind)
    lanes = code.backend.target.vector_bytes // size
    if kind == "index":
        with code.for_loop(run, lanes) as at:
            code.store(target + at * size, tirx.Ramp(source + offset + at * stride, stride, lanes))
        return
    first = code.variable(source + offset * size)
    with code.when(equal(stride, 0)):
        value = code.load(first, dtype)
        with code.for_loop(run, lanes) as at:
            code.store(target + at * size, splat(value, lanes))
    with code.otherwise():
        with code.when(tirx.And(equal(stride, 1), run >= lanes)), code.for_loop(run, lanes) as at:
            within = code.variable(least(at, run - lanes) * size)  # the last vector overlaps the one before
            code.store(target + within, code.load(first + within, dtype, lanes))
        with code.otherwise():
            done = code.variable(0)
            if size >= 4:  # a part of a complex array; a vector's last load must end before the run does
                with code.when(equal(stride, 2)), code.while_loop(done + lanes < run):
                    both = code.load(first + done * (2 * size), dtype, 2 * lanes)
                    code.store(target + done * size, tirx.Shuffle([both], list(range(0, 2 * lanes, 2))))
                    code.assign(done, done + lanes)
            with code.for_loop(run, start=done) as at:
                code.store(target + at * size, code.load(first + at * stride * size, dtype))


def _write_gather(
    kind: str, code: Code, tile: Expr, source: Expr, axes: Expr, description: Expr, start: Expr, count: Expr
) -> None:
    length, stride = entry(code, description, 0), entry(code, description, 1)
    done = code.variable(0)
    with code.while_loop(done < count):
        # Dividing finds a row. Those that follow it along the next axis need no division.
        rest = code.variable(quotient(start + done, length))
        column, offset = code.variable(start + done - rest * length), code.variable(0)
        rows, pitch = code.variable(1), code.variable(0)
        with code.for_loop(axes, start=1) as axis:
            extent, step = entry(code, description, 2 * axis), entry(code, description, 2 * axis + 1)
            above = code.variable(quotient(rest, extent))
            index = code.variable(rest - above * extent)
            code.assign(offset, offset + index * step)
            code.assign(rest, above)
            with code.when(equal(axis, 1)):
                code.assign(rows, extent - index)
                code.assign(pitch, step)
        with code.while_loop(tirx.And(rows > 0, done < count)):
            run = code.variable(least(length - column, count - done))
            target = code.variable(tile + done * size_of(kind))
            _copy_run(code, kind, target, source, offset + column * stride, stride, run)
            for slot, value in ((done, done + run), (column, 0), (offset, offset + pitch), (rows, rows - 1)):
                code.assign(slot, value)


def _gather(code: Code, kind: str, *arguments: Expr) -> None:
    kind = kind if kind == "index" else f"uint{8 * size_of(kind)}"
    code.call(f"gather_{kind}", functools.partial(_write_gather, kind), *arguments)


def _write_convert(kind: str, code: Code, source_type: Expr, tile: Expr, *layout: Expr) -> None:
    source, axes, description, start, count = layout
    room = code.stack_space(LONGEST_TILE * 8 + SLACK)
    is_dense = tirx.And(equal(axes, 1), equal(entry(code, description, 1), 1))

    def convert(dtype: str, first: Expr, at: Expr, lanes: int) -> None:
        given = code.load(first + at * size_of(dtype), stored_as(dtype), lanes)
        code.store(tile + at * size_of(kind), code.compute([conversion(dtype, kind)], [given], lanes)[0])

    for dtype in converted_into(kind):
        with code.when(equal(source_type, type_code(dtype))):
            first = code.variable(source + start * size_of(dtype))
            with code.when(tirx.Not(is_dense)):
                _gather(code, dtype, room, *layout)
                code.assign(first, room)
            lanes = code.backend.target.vector_bytes // max(size_of(dtype), size_of(compute_dtype(kind)))
            code.in_vectors(lanes, count, functools.partial(convert, dtype, first))


def gather(code: Code, read: Read, tile: Expr, start: Expr, count: Expr) -> None:
    arguments = tile, read.source, read.axes, read.description, start, count
    if read.source_type is None:
        return _gather(code, read.kind, *arguments)
    with code.when(equal(read.source_type, 0)):
        _gather(code, read.kind, *arguments)
    with code.otherwise():
        code.call(f"convert_{read.kind}", functools.partial(_write_convert, read.kind), read.source_type, *arguments)
