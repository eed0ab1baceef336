"""Runs a graph on the arrays of PyTorch or CuPy, whose addresses are all that a call passes."""

import functools
from collections.abc import Sequence
from typing import Any

from ..graph.graph import Graph
from ..graph.numbers import converters
from ..graph.plan import Buffer, Launch, Layout
from ..scalar.formats import real_dtype
from .binding import Slot, bind
from .graph_launch import Runner, cached_runner
from .library import AddressedLibrary
from .modules import Compiled


def _layout(library: AddressedLibrary, operand: Any) -> Layout:
    if not isinstance(operand, library.array_type):
        return (), None
    layout = library.layout_of(operand)
    return layout.shape, tuple(stride // layout.itemsize for stride in layout.strides)


class AddressedRunner(Runner):
    """For operands with the types, layouts and device of these. Each is an aligned array or a number.

    Work that threads share is passed as tensors, since a kernel that is bound to addresses has only one table.
    """

    def __init__(self, library: AddressedLibrary, graph: Graph, operands: Sequence[Any], leader: Any) -> None:
        self._operands, self._place = graph.operands, library.place_of(leader)
        self._numbers = {slot for slot, x in enumerate(operands) if not isinstance(x, library.array_type)}
        for slot, x in enumerate(operands):
            if slot not in self._numbers:
                library.check_same_device(x, leader)
        conversions = [convert if slot in self._numbers else None for slot, convert in enumerate(converters(graph))]
        layouts, allocator = [_layout(library, x) for x in operands], functools.partial(library.allocator, model=leader)
        super().__init__(graph, self._place.device, layouts, allocator, conversions)
        self._names |= {"stream": self._place.stream, "address": library.address_of, "permuted": library.permuted}

    def _prepared(self, kernel: Compiled, launch: Launch, table: Any) -> Compiled:
        if self.is_shared:
            return super()._prepared(kernel, launch, table)
        # A fused kernel looks only at an array's address and type, so any shape will do.
        dtypes = [x.dtype for x in self._operands] + [buffer.dtype for buffer in self.plan.buffers]
        slots = [
            None if slot is None else Slot(real_dtype(dtypes[slot]), None if slot in self._numbers else (1,))
            for slot in (*launch.reads, *launch.writes)
        ]
        return bind(kernel, self._place, [table, *slots])

    def _arguments(self, number: int, launch: Launch) -> list[str]:
        if self.is_shared:
            return super()._arguments(number, launch)
        slots = [slot for slot in (*launch.reads, *launch.writes) if slot is not None]
        return ["stream()", *(f"x{slot}" if slot in self._numbers else f"address(x{slot})" for slot in slots)]

    def _result(self, name: str, buffer: Buffer, axes: tuple[int, ...] | None) -> str:
        return f"permuted({name}, {axes})" if axes else name


def addressed_runner(library: AddressedLibrary, graph: Graph, operands: Sequence[Any], leader: Any) -> AddressedRunner:
    """On the device of `leader`, which need not be an operand."""
    key = library, library.layouts_of(operands), library.place_of(leader)[:2]
    return cached_runner(graph, key, lambda: AddressedRunner(library, graph, operands, leader))
