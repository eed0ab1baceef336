"""A fused kernel for a CPU. It works a tile at a time, so all that passes between its parts stays in the L1 cache."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tvm import tirx

from ...abi.launch_table import STORE, SUM
from ...scalar.formats import width
from ...scalar.value import Value
from ...schedules.fused import arranging, interleaving
from ...te.formula import Expr, together, working_bytes
from ..code import Code, choice, equal, integer, least
from ..emit import splat
from ..interleaved_cpu import merge
from ..loop_cpu import Arrangement, write_loop
from ..storage import size_of
from ..sweeps_cpu import RawArray
from . import cpu_reads, cpu_sums
from .arguments import Arguments, only_element
from .segments import Cut, Segment

_WIDEST = 64  # lanes
_L1_BYTES = 24 << 10
_GROUP = 16  # LLVM takes quadratic time over the calls in one function

_SegmentCall: TypeAlias = tuple[str, Callable[..., None], list[Expr]]


def _write_segment(
    formulas: Sequence[Value],
    dtypes: Sequence[str],
    interleave: int,
    intervals: str,
    code: Code,
    count: Expr,
    room: Expr,
    *places: Expr,
) -> None:
    """`places` has an offset from `room` and a mask for each input, then each output's offset. Masks are RawArray's.

    Offsets are passed since most are constants. As many addresses in the caller would take LLVM quadratic time.
    """
    target, results = code.backend.target, together(formulas)
    inputs = [RawArray(dtype, room + places[2 * i], places[2 * i + 1]) for i, dtype in enumerate(dtypes)]
    outputs = [room + x for x in places[2 * len(dtypes) :]]
    registers = interleaving(code.backend.prepare(results), interleave)
    lanes = target.vector_bytes // working_bytes(results) * registers
    write_loop(code, formulas, inputs, outputs, count, Arrangement(lanes, arranging(target, formulas, intervals)))


def _share_tiles(cut: Cut, reads: int) -> tuple[list[int], list[int]]:
    """The tile of each register, and each tile's element size. A tile is used again once its value is dead."""
    sizes, tiles = [size_of(dtype) for dtype in cut.dtypes[:reads]], dict(enumerate(range(reads)))
    last_use = {register: segment for segment in cut.segments for register in segment.inputs}
    hoists, free = any(segment.depends is not None for segment in cut.segments), defaultdict[int, list[int]](list)
    for segment in cut.segments:
        for register in segment.outputs:
            size = size_of(cut.dtypes[register])
            if not free[size]:
                free[size].append(len(sizes))
                sizes.append(size)
            tiles[register] = free[size].pop()
        for register in segment.inputs:
            if register >= reads and last_use[register] is segment and not hoists:
                free[sizes[tiles[register]]].append(tiles[register])
    return [tiles[register] for register in range(len(cut.dtypes))], sizes


class _Kernel:
    def __init__(self, code: Code, call: Arguments, cut: Cut, decisions: Mapping[str, Any]) -> None:
        self.code, self.call, self.cut, self.interleave = code, call, cut, decisions["interleave"]
        self.intervals = decisions.get("intervals", "all")
        tiles, sizes = _share_tiles(cut, len(call.reads))
        self.length = min(decisions["tile"], max(_WIDEST, 1 << (2 * _L1_BYTES // sum(sizes)).bit_length() >> 1))
        offsets = [0, *itertools.accumulate(self.length * size + cpu_reads.SLACK for size in sizes)]
        self.room = code.stack_space(offsets[-1])
        self.offsets = [integer(offsets[tile]) for tile in tiles]
        self.tiles = [self.room + offset for offset in self.offsets]
        self.masks: list[Expr] = [integer(-1)] * len(tiles)
        for number, read in enumerate(call.reads):
            self.masks[number] = code.variable(choice(equal(read.axes, 0), 0, -1))
            with code.when(equal(read.axes, 0)):
                code.store(self.tiles[number], splat(only_element(code, read), _WIDEST))
        for segment in cut.segments:
            if segment.depends is not None:
                masks = (self.masks[i] for i in segment.depends)
                mask = code.variable(functools.reduce(tirx.BitwiseOr, masks, integer(0)))
                for register in segment.outputs:
                    self.masks[register] = mask
                with code.when(equal(mask, 0)):
                    self._run([segment], self.offsets, integer(_WIDEST))

    def _call_of(self, segment: Segment, offsets: Sequence[Expr]) -> _SegmentCall:
        dtypes = [self.cut.dtypes[register] for register in segment.inputs]
        name = f"segment_{self.interleave}_{self.intervals}_{together(segment.formulas).digest}"
        places = [part for register in segment.inputs for part in (offsets[register], self.masks[register])]
        places += [offsets[register] for register in segment.outputs]
        write = functools.partial(_write_segment, segment.formulas, dtypes, self.interleave, self.intervals)
        return name, write, places

    def _run(self, segments: Sequence[Segment], offsets: Sequence[Expr], count: Expr) -> None:
        calls = [self._call_of(segment, offsets) for segment in segments]
        if len(calls) == 1:
            name, write, places = calls[0]
            self.code.call(name, write, count, self.room, *places)
            return
        varying = [place for *_, places in calls for place in places if not isinstance(place, tirx.IntImm)]

        def write_group(code: Code, count: Expr, room: Expr, *parameters: Expr) -> None:
            given = iter(parameters)
            for name, write, places in calls:
                code.call(name, write, count, room, *(x if isinstance(x, tirx.IntImm) else next(given) for x in places))

        self.code.call(f"group_{len(self.code.backend.functions)}", write_group, count, self.room, *varying)

    def tile(self, start: Expr, count: Expr) -> None:
        code, offsets = self.code, list(self.offsets)

        def in_place(register: int, condition: Expr, array: Expr) -> None:
            offset = array + start * size_of(self.cut.dtypes[register]) - self.room
            offsets[register] = code.variable(choice(condition, offset, self.offsets[register]))

        for number, read in enumerate(self.call.reads):
            in_place(number, read.is_dense, read.source)
            with code.when(tirx.And(read.axes > 0, tirx.Not(read.is_dense))):
                cpu_reads.gather(code, read, self.tiles[number], start, count)
        stored = list(zip(self.cut.stored, self.call.results, strict=True))
        for (register, *imaginary), result in stored:
            if not imaginary:
                in_place(register, equal(result.mode, STORE), result.address)
        for segment in self.cut.segments:
            if segment.depends is not None:
                with code.when(tirx.Not(equal(self.masks[segment.outputs[0]], 0))):
                    self._run([segment], offsets, count)
        always = [segment for segment in self.cut.segments if segment.depends is None]
        for first in range(0, len(always), _GROUP):
            self._run(always[first : first + _GROUP], offsets, count)
        for registers, result in stored:
            if len(registers) == 2:
                with code.when(equal(result.mode, STORE)):
                    pairs, dtype = result.address + start * (width(result.dtype) // 8), self.cut.dtypes[registers[0]]
                    write = functools.partial(merge, dtype)
                    code.call(f"merge_{dtype}", write, pairs, count, *(self.tiles[part] for part in registers))
        for register, result in zip(self.cut.unrounded, self.call.results, strict=True):
            if result.kind != "store":
                with code.when(equal(result.mode, SUM)):
                    cpu_sums.accumulate(code, self.call, result, self.tiles[register], start, count)


def write(code: Code, call: Arguments, cut: Cut, decisions: Mapping[str, Any]) -> None:
    finishes, (first, last, repeats, pitch, limit) = call.piece()
    kernel = _Kernel(code, call, cut, decisions)
    with code.for_loop(repeats) as repeat:
        stop = code.variable(least(last + repeat * pitch, limit))
        with code.for_loop(stop, kernel.length, start=first + repeat * pitch) as start:
            kernel.tile(start, code.variable(least(kernel.length, stop - start)))
    for result in call.results:
        if result.kind != "store":
            with code.when(tirx.And(finishes, equal(result.mode, SUM))):
                cpu_sums.finish(code, call, result)
