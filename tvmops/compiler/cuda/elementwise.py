"""The kernel over flat arrays whose schedule has chosen an arrangement of the intervals."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tvm import s_tir, tirx

from ...scalar.formats import width
from ...te.formula import Expr, nodes_of
from ..code import Code, address_of, ceiling, choice, equal, least, quotient
from ..element import Element
from ..emit import Backend, allocate
from ..vectors_cuda import ACCESS_BITS
from .arrangements import Elements, WarpArrangement, evaluate, filler
from .methods import sort_by_method
from .tables import Table
from .warps import int32, launch


class _ThreadArray:
    """A thread's numbers of one array, in registers. Its vectors lie a block apart, so a warp's are contiguous.

    A vector has `lanes` elements of `parts` numbers each. Where `repeats` holds, each is the array's first.
    """

    def __init__(
        self, code: Code, array: Expr, first: Expr, offsets: Sequence[int], parts: int, repeats: Expr | None
    ) -> None:
        self.code, self.array, self.first, self.parts, self.repeats = code, array, first, parts, repeats
        self.offsets = [offset for offset in offsets for _ in range(parts)]
        self.registers = tirx.decl_buffer([len(self.offsets)], array.dtype, f"{array.name}_lanes", scope="local")
        code.add(allocate(self.registers))

    def __getitem__(self, number: int) -> Expr:
        return tirx.BufferLoad(self.registers, [number])

    def __setitem__(self, number: int, value: Expr) -> None:
        self.code.add(tirx.BufferStore(self.registers, value, [number]))

    def in_memory(self, number: int) -> Expr:
        return tirx.BufferLoad(self.array, [(self.first + self.offsets[number]) * self.parts + number % self.parts])

    def move_vectors(self, function: str) -> None:
        for number in range(0, len(self.offsets), ACCESS_BITS // width(str(self.array.dtype))):
            self.code.call_extern(function, tirx.address_of(self[number]), tirx.address_of(self.in_memory(number)))

    @contextlib.contextmanager
    def unless_repeated(self) -> Iterator[None]:
        if self.repeats is None:
            yield
            return
        with self.code.when(self.repeats):
            for number in range(len(self.offsets)):
                self[number] = tirx.BufferLoad(self.array, [0])
        with self.code.otherwise():
            yield

    def load_singly(self, left: Expr) -> None:
        for number, offset in enumerate(self.offsets):
            self[number] = filler(str(self.array.dtype))
            with self.code.when(left > offset):
                self[number] = self.in_memory(number)

    def store_singly(self, left: Expr) -> None:
        for number, offset in enumerate(self.offsets):
            with self.code.when(left > offset):
                self.code.add(tirx.BufferStore(self.array, self[number], self.in_memory(number).indices))


class _Thread(NamedTuple):
    inputs: dict[Expr, _ThreadArray]
    outputs: dict[Expr, _ThreadArray]
    """Both by array."""
    elements: Elements
    """The leaves of each element, in the registers of the inputs."""
    is_whole: Expr
    """Whether its block has all its elements, in aligned vectors."""
    left: Expr
    """Its elements exist at offsets below this."""


@contextlib.contextmanager
def _each_thread(code: Code, element: Element, vectors: int, threads: int, lanes: int) -> Iterator[_Thread]:
    repeats = {x.source: element.repeats_if(x) for x in (*element.leaves, *element.places)}
    offsets = [vector * threads * lanes + lane for vector in range(vectors) for lane in range(lanes)]
    per_block, count = vectors * threads * lanes, element.shape[0]
    addresses = (
        address_of(x.data) if holds is None else choice(holds, 0, address_of(x.data)) for x, holds in repeats.items()
    )
    starts = functools.reduce(tirx.BitwiseOr, addresses)
    whole = code.let(choice(equal(starts & (ACCESS_BITS // 8 - 1), 0), quotient(count, per_block), 0), "whole")
    with launch(code, ceiling(count, per_block), threads) as (block, thread):
        first = code.variable(block * per_block + thread * lanes)
        shares = {x: _ThreadArray(code, x, first, offsets, element.parts_in(x), holds) for x, holds in repeats.items()}
        inputs, outputs = ({x.source: shares[x.source] for x in side} for side in (element.leaves, element.places))
        elements = [
            [inputs[x.source][number * inputs[x.source].parts + element.part_of(x)] for x in element.leaves]
            for number in range(len(offsets))
        ]
        yield _Thread(inputs, outputs, elements, int32(block) < int32(whole), int32(least(count - first, per_block)))


def _by_formula(code: Code, element: Element, thread: _Thread, arrangement: WarpArrangement) -> None:
    """At the tail, or with a misaligned array, only the loads and stores differ. So warps are always whole."""
    with code.when(thread.is_whole):
        for share in thread.inputs.values():
            with share.unless_repeated():
                share.move_vectors("load_vector")
    with code.otherwise():
        for share in thread.inputs.values():
            with share.unless_repeated():
                share.load_singly(thread.left)
    for number, results in enumerate(evaluate(code, element.unexpanded, thread.elements, arrangement)):
        for place, result in zip(element.places, results, strict=True):
            share = thread.outputs[place.source]
            share[number * share.parts + element.part_of(place)] = result
    with code.when(thread.is_whole):
        for share in thread.outputs.values():
            share.move_vectors("store_vector")
    with code.otherwise():
        for share in thread.outputs.values():
            share.store_singly(thread.left)


def _by_table(code: Code, element: Element, thread: _Thread, threads: int, lanes: int) -> None:
    """A thread that misses an entry has stored nothing, and starts again an element at a time."""
    table, output = Table(code, element.unexpanded[0], len(thread.inputs)), thread.outputs[element.output]
    left = code.variable(thread.left)
    with code.when(thread.is_whole):
        for share in thread.inputs.values():
            share.move_vectors("load_vector_past_l1")  # which is left to the table
        entries = [table.entry(leaves) for leaves in thread.elements]
        with code.when(tirx.all(*(entry > 0 for entry in entries))):
            for number, (leaves, entry) in enumerate(zip(thread.elements, entries, strict=True)):
                output[number] = table.result(leaves, entry)
            output.move_vectors("store_vector_past_l1")
            code.assign(left, int32(0))
    with code.for_loop(tirx.Min(left, int32(output.offsets[-1] + 1)), start=int32(0)) as offset:
        index = [output.first + offset]
        leaves = [code.variable(element.at(leaf, index)) for leaf in element.leaves]
        code.add(tirx.BufferStore(element.output, table.result(leaves, table.filled_entry(leaves)), index))
        with code.when(equal((offset + 1) & (lanes - 1), 0)):
            code.assign(offset, offset + (threads - 1) * lanes)


def lower(loop: Expr, backend: Backend) -> Expr:
    """The loop over blocks, with all that is in it."""
    threads, vectors, lanes = (each.extent.value for each in (loop.body, loop.body.body, loop.body.body.body))
    code, element = Code(backend), Element(nodes_of(loop, s_tir.SBlockRealize)[0], backend)

    def load(index: Expr) -> list[Expr]:
        return [code.variable(element.at(leaf, [index])) for leaf in element.leaves]

    def store(index: Expr, results: Sequence[Expr]) -> None:
        code.add(*element.stores([index], results))

    if element.is_very_long:
        sort_by_method(code, element.unexpanded, load, store, element.shape[0], threads, vectors)
        return code.finished()
    arrangement = WarpArrangement(str(loop.annotations["intervals"]), threads, int(loop.annotations.get("round", 1)))
    with _each_thread(code, element, vectors, threads, lanes) as thread:
        if arrangement.intervals == "table":
            _by_table(code, element, thread, threads, lanes)
        else:
            _by_formula(code, element, thread, arrangement)
    return code.finished()
