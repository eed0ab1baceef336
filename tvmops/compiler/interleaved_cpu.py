"""Complex arrays on a CPU. Loops want each part contiguous, so the parts are split and merged a tile at a time."""

from collections.abc import Sequence
from typing import NamedTuple

from tvm import tirx

from ..scalar.formats import width
from ..scalar.value import Value
from ..te.formula import Expr
from .code import Code, least
from .loop_cpu import Arrangement, write_loop
from .sweeps_cpu import RawArray, prefetches

_TILE = 256  # elements, where no intervals are sorted
_PADDING = 64  # bytes, so that tiles do not compete for the same lines of the cache


def split(dtype: str, code: Code, pairs: Expr, count: Expr, *parts: Expr) -> None:
    """From `count` complex numbers at the address `pairs` to the addresses of their parts."""
    size = width(dtype) // 8

    def move(at: Expr, lanes: int) -> None:
        code.add(*prefetches(pairs + at * (2 * size), dtype, 2 * lanes))
        both = code.load(pairs + at * (2 * size), dtype, 2 * lanes)
        for part, address in enumerate(parts):
            code.store(address + at * size, tirx.Shuffle([both], list(range(part, 2 * lanes, 2))))

    code.in_vectors(code.backend.target.vector_bytes // size, count, move)


def merge(dtype: str, code: Code, pairs: Expr, count: Expr, *parts: Expr) -> None:
    """The reverse of `split`."""
    size = width(dtype) // 8

    def move(at: Expr, lanes: int) -> None:
        both = [code.load(address + at * size, dtype, lanes) for address in parts]
        places = [lane + lanes * part for lane in range(lanes) for part in (0, 1)]
        code.store(pairs + at * (2 * size), tirx.Shuffle(both, places))

    code.in_vectors(code.backend.target.vector_bytes // size, count, move)


class Component(NamedTuple):
    """A real array, or one part of a complex one."""

    array: RawArray
    buffer: Expr | None
    """For a part, what tells its complex array from the others."""
    part: int


def write_interleaved(
    code: Code,
    formulas: Sequence[Value],
    inputs: Sequence[Component],
    outputs: Sequence[Component],
    count: Expr,
    arrangement: Arrangement,
) -> None:
    """As `write_loop`. A whole tile is read before any of it is written, so an output may be an input."""
    length = arrangement.tile or _TILE
    read, written = ({x.buffer: x.array for x in side if x.buffer is not None} for side in (inputs, outputs))
    if not read and not written:
        write_loop(code, formulas, [x.array for x in inputs], [x.array.address for x in outputs], count, arrangement)
        return
    tiles = {
        buffer: [code.stack_space(length * width(array.dtype) // 8 + _PADDING) for _ in range(2)]
        for buffer, array in (read | written).items()
    }

    def contiguous(component: Component, start: Expr) -> RawArray:
        array, buffer, part = component
        return array._replace(address=code.variable(array.at(start)) if buffer is None else tiles[buffer][part])

    with code.for_loop(count, length) as start:
        own = code.variable(least(count - start, length))
        for buffer, array in read.items():
            split(array.dtype, code, code.variable(array.at(2 * start)), own, *tiles[buffer])
        sources, destinations = ([contiguous(x, start) for x in side] for side in (inputs, outputs))
        write_loop(code, formulas, sources, [x.address for x in destinations], own, arrangement)
        for buffer, array in written.items():
            merge(array.dtype, code, code.variable(array.at(2 * start)), own, *tiles[buffer])
