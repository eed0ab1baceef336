"""Moves a fused kernel's elements between memory and registers on CUDA, a vector of neighbouring places at a time."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tvm import tirx

from ...abi.launch_table import MOST_AXES
from ...te.formula import Expr
from ..code import Code, choice, equal, least
from ..cuda.arrangements import filler
from ..cuda.warps import int32
from ..emit import allocate
from ..storage import size_of, stored_as
from ..vectors_cuda import ACCESS_BITS
from .arguments import Read, entry, only_element, with_each_type
from .division import Divisor

_SHIFT_BITS = 8
_LONGEST_RUN = 1 << 27  # places; a batch of such steps still fits 32 bits


def access_bytes(kind: str, lanes: int) -> int:
    return min(size_of(kind) * lanes, ACCESS_BITS // 8)


def is_multiple(value: Expr, power_of_two: int) -> Expr:
    return equal(value & (power_of_two - 1), 0)


def move(code: Code, address: Expr, kind: str, slots: Sequence[Expr], store: bool) -> None:
    """Loads or stores neighbouring elements, in the widest accesses that they fill."""
    size, address = access_bytes(kind, len(slots)), code.variable(address)
    dtype, count = f"uint32x{size // 4}" if size > 4 else f"uint{8 * size}", size // size_of(kind)
    for first in range(0, len(slots), count):
        code.add(allocate(lanes := tirx.decl_buffer((count,), stored_as(kind), "lanes", scope="local")))
        code.add(tirx.DeclBuffer(whole := tirx.decl_buffer((1,), dtype, "whole"), data=tirx.address_of(lanes)))
        own, at = list(enumerate(slots[first : first + count])), address + first * size_of(kind)
        if store:
            code.add(*(tirx.BufferStore(lanes, slot, [lane]) for lane, slot in own))
            code.call_extern("store_global", at, tirx.BufferLoad(whole, [0]))
        else:
            code.call_extern("load_global", at, tirx.BufferLoad(whole, [0]))
            for lane, slot in own:
                code.assign(slot, tirx.BufferLoad(lanes, [lane]))


class Addressing:
    """Where a read's elements lie. The table is in the host's memory, so the layout is passed as kernel arguments.

    With q[0] the place and q[i + 1] = q[i] / length[i], the offset in bytes is the sum of q[i] * gain[i].
    """

    def __init__(self, code: Code, read: Read) -> None:
        self.code, self.read = code, read
        self.axes = code.let(int32(read.axes), "axes")
        self.varies = self.axes > 0
        size = self._size = 1 if read.kind == "index" else size_of(read.kind)
        if read.source_type is not None:
            size = choice(read.source_type > 0, read.source_type >> 11, size)  # the bytes in a `type_code`
        self._gains, self._multipliers, shifts = [], [], code.variable(0)
        length, extent = code.variable(1), code.variable(0)
        for axis in range(MOST_AXES):
            gain, multiplier = code.variable(0), code.variable(0)
            with code.when(read.axes > axis):
                if axis:
                    divisor = Divisor.of(code, length)
                    code.assign(multiplier, divisor.multiplier)
                    code.assign(shifts, shifts | divisor.shift << (axis - 1) * _SHIFT_BITS)
                code.assign(length, entry(code, read.description, 2 * axis))
                stride = entry(code, read.description, 2 * axis + 1) * size
                code.assign(gain, stride - extent)
                code.assign(extent, stride * length)
            self._gains.append(code.let(gain, "gain"))
            if axis:
                self._multipliers.append(code.let(multiplier, "multiplier"))
            else:
                self._length = code.let(length, "length")
        self.stride, self._shifts = self._gains[0], code.let(shifts, "shifts")

    def takes_vectors(self, lanes: int) -> Expr:
        """On the host. Whether each vector lies along the innermost axis, and is one element or an aligned run."""
        read = self.read
        along = tirx.Or(read.axes <= 1, is_multiple(self._length, lanes))
        if read.kind == "index":
            return along
        offsets = functools.reduce(tirx.BitwiseOr, self._gains[1:], read.source)
        is_run = tirx.And(equal(self.stride, self._size), is_multiple(offsets, access_bytes(read.kind, lanes)))
        is_own = tirx.const(True) if read.source_type is None else equal(read.source_type, 0)
        return tirx.all(along, is_own, tirx.Or(equal(self.stride, 0), is_run))

    def step(self, places: Expr) -> "Step":
        """On the host."""
        return Step(places, *map(self.code.let, (int32(least(places, _LONGEST_RUN)), places * self.stride)))

    def along_first_axis(self, place: Expr) -> Expr:
        return self.read.source + place * self.stride

    def locate(self, place: Expr, address: Expr, run: Expr) -> None:
        """Assigns a place's address, and for how many places from there the innermost axis goes on."""
        code = self.code
        code.assign(address, self.along_first_axis(place))
        code.assign(run, int32(_LONGEST_RUN))
        with code.when(self.axes > 1):
            rest, shifts = code.variable(place), code.variable(self._shifts)
            multiplier, gain = code.variable(self._multipliers[0]), code.variable(self._gains[1])

            def add_axis() -> None:
                code.assign(rest, Divisor(multiplier, shifts & 63).quotient(code, rest))
                code.assign(address, address + rest * gain)

            add_axis()
            code.assign(run, int32(least((rest + 1) * self._length - place, _LONGEST_RUN)))
            with code.for_loop(self.axes, start=int32(2)) as axis:
                code.assign(shifts, shifts >> _SHIFT_BITS)
                for slot, values in ((multiplier, self._multipliers[1:]), (gain, self._gains[2:])):
                    for number, value in enumerate(values, 2):  # arguments cannot be indexed
                        code.assign(slot, choice(equal(axis, number), value, slot))
                add_axis()


class Step(NamedTuple):
    """From one of a thread's vectors to the next."""

    places: Expr
    short: Expr
    """The same in 32 bits, or else the longest run."""
    advance: Expr
    """In bytes, along the innermost axis."""


class Reader:
    """A thread's way through one read, in batches of vectors that lie `step` places apart.

    It divides only on leaving a run of the innermost axis.
    """

    def __init__(self, code: Code, addressing: Addressing, start: Expr, step: Step, batch: int, lanes: int) -> None:
        self.code, self._addressing, self._step = code, addressing, step
        self._read = addressing.read if lanes == 1 else addressing.read._replace(source_type=None)
        self.only = code.variable(filler(stored_as(self._read.kind)))
        """The element, if the read does not vary."""
        with code.when(tirx.Not(addressing.varies)):
            code.assign(self.only, only_element(code, self._read))
        self._vectors = [[code.variable(self.only) for _ in range(lanes)] for _ in range(batch)]
        self.elements = [slot for slots in self._vectors for slot in slots]
        self._address = code.variable(addressing.along_first_axis(start))
        self._run = code.variable(tirx.Select(addressing.axes > 1, int32(0), int32(_LONGEST_RUN)))

    def _addresses(self, first: Expr) -> list[Expr]:
        code, batch = self.code, len(self._vectors)
        addresses = [code.variable(self._address)]
        while len(addresses) < batch:
            addresses.append(code.variable(addresses[-1] + self._step.advance))
        code.assign(self._run, self._run - self._step.short * (batch - 1))
        with code.when(self._run <= 0):
            run = code.variable(int32(0))
            with code.for_loop(int32(batch), start=int32(0)) as turn:
                # Registers cannot be indexed, so the addresses are shifted along.
                code.assign_all(addresses, [*addresses[1:], addresses[-1] + self._step.advance])
                code.assign(run, run - self._step.short)
                with code.when(run <= 0):
                    self._addressing.locate(first + self._step.places * tirx.Cast("int64", turn), addresses[-1], run)
            code.assign(self._run, run)
        code.assign(self._address, addresses[-1] + self._step.advance)
        code.assign(self._run, self._run - self._step.short)
        return addresses

    def fetch(self, first: Expr, exist: Sequence[Expr]) -> None:
        """The next batch, into `elements`. All its loads are under way before the first is needed."""
        code, read, lanes = self.code, self._read, len(self._vectors[0])

        def each_vector() -> Iterator[tuple[Expr, list[Expr]]]:
            for exists, address, slots in zip(exist, addresses, self._vectors, strict=True):
                with code.when(exists):
                    yield address, slots

        with code.when(self._addressing.varies):
            addresses = self._addresses(first)
            if read.kind == "index":
                for address, slots in each_vector():
                    code.assign_all(slots, [address + self._addressing.stride * lane for lane in range(lanes)])
            elif lanes == 1:
                for load in with_each_type(code, read):
                    for address, (slot,) in each_vector():
                        code.assign(slot, load(address))
            else:
                with code.when(equal(int32(self._addressing.stride), 0)):
                    for address, slots in each_vector():
                        move(code, address, read.kind, slots[:1], store=False)
                    for slot, *others in self._vectors:
                        code.assign_all(others, [slot] * len(others))
                with code.otherwise():
                    for address, slots in each_vector():
                        move(code, address, read.kind, slots, store=False)
