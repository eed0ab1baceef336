"""CUDA's launches, shared memory and warp functions, for kernels that are written with `Code`.

A warp function must be reached by all 32 lanes, so no thread of such a kernel may leave early.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import tvm
from tvm import tirx

from ...te.formula import Expr
from ..code import Code, integer
from ..emit import allocate

WARP = 32
_ALL_LANES = tirx.const(0xFFFF_FFFF, "uint32")


def int32(value: Any) -> Expr:
    """As an int32, which is all that a place within a block needs."""
    return tirx.const(value, "int32") if isinstance(value, int) else tirx.Cast("int32", value)


@contextlib.contextmanager
def launch(code: Code, blocks: Expr, threads: int) -> Iterator[tuple[Expr, Expr]]:
    """The body runs on the device. It is given the numbers of its block and its thread."""
    block, thread, blocks = tirx.Var("block", "int64"), tirx.Var("thread", "int64"), code.let(blocks, "blocks")

    def bound(body: Expr) -> Expr:
        for var, extent, tag in ((thread, integer(threads), "threadIdx.x"), (block, blocks, "blockIdx.x")):
            axis = tirx.IterVar(tvm.ir.Range.from_min_extent(integer(0), extent), var, tirx.IterVar.ThreadIndex, tag)
            body = tirx.AttrStmt(axis, "thread_extent", extent, body)
        return body

    with code.inside(bound):
        yield block, thread


def ballot(code: Code, holds: Expr) -> Expr:
    """A bit for each lane in which the condition holds."""
    return code.variable(tirx.call_extern("uint32", "__ballot_sync", _ALL_LANES, holds))


def in_all_lanes(holds: Expr) -> Expr:
    return tirx.NE(tirx.call_extern("int32", "__all_sync", _ALL_LANES, holds), int32(0))


def sync_warp(code: Code) -> None:
    """Only after this may a lane use what another wrote to shared memory, or write over what another read."""
    code.call_extern("__syncwarp", _ALL_LANES)


def count_bits(bits: Expr) -> Expr:
    return tirx.call_pure_extern("int32", "__popc", bits)


def lowest_bit(bits: Expr) -> Expr:
    return tirx.call_pure_extern("int32", "__ffs", bits) - 1


class Lane:
    """A thread's place in its warp."""

    def __init__(self, code: Code) -> None:
        thread = tirx.call_pure_extern("uint32", "thread_in_block")
        self.warp, self.number = code.variable(int32(thread >> 5)), code.variable(int32(thread & (WARP - 1)))
        self._below = code.variable((tirx.const(1, "uint32") << tirx.Cast("uint32", self.number)) - 1)

    def votes_below(self, votes: Expr) -> Expr:
        """How many of the lanes below it have voted."""
        return count_bits(votes & self._below)


class Shared:
    """An array in a block's shared memory. Its indices count from `start`."""

    def __init__(self, code: Code, dtype: str, length: int, start: Any = 0) -> None:
        self._code, self._start = code, code.variable(int32(start))
        self._buffer = tirx.decl_buffer((length,), dtype, "shared", scope="shared", data_alignment=8)
        code.add(allocate(self._buffer))

    def __getitem__(self, index: Expr) -> Expr:
        return self._code.variable(tirx.BufferLoad(self._buffer, [self._start + index]))

    def __setitem__(self, index: Expr, value: Expr) -> None:
        self._code.add(tirx.BufferStore(self._buffer, value, [self._start + index]))


def put(arrays: Sequence[Shared], index: Expr, values: Sequence[Expr]) -> None:
    for array, value in zip(arrays, values, strict=True):
        array[index] = value
