"""Runs a graph on the arrays of PyTorch or CuPy, whose addresses are all that a call passes."""

from collections.abc import Hashable, Sequence
from operator import itemgetter
from typing import Any

from ..graph.graph import Graph
from ..graph.plan import Layout
from .binding import Slot, bind
from .graph_launch import REMEMBERED_PLANS, runner_for
from .library import AddressedLibrary
from .threads import ONE_THREAD_PLACES


def _layout(library: AddressedLibrary, operand: Any) -> Layout:
    if not isinstance(operand, library.array_type):
        return (), None
    layout = library.layout_of(operand)
    return layout.shape, tuple(stride // layout.itemsize for stride in layout.strides)


class AddressedCall:
    """For operands with the types, layouts and device of these. Each is an aligned array or a number."""

    def __init__(self, library: AddressedLibrary, graph: Graph, operands: Sequence[Any], leader: Any) -> None:
        self._arrays = [at for at, x in enumerate(operands) if isinstance(x, library.array_type)]
        for at in self._arrays:
            library.check_same_device(operands[at], leader)
        self._library, self._place = library, library.place_of(leader)
        self.runner = runner_for(graph, self._place.device, tuple(_layout(library, x) for x in operands))
        plan = self.runner.plan
        self.is_shared = self._place.device == "cpu" and any(x.places > ONE_THREAD_PLACES for x in plan.launches)
        """Whether threads should share the work, which this cannot do."""
        # A fused kernel looks only at an array's address and type.
        self._slots = [Slot(kind.dtype, (1,) if at in self._arrays else None) for at, kind in enumerate(graph.operands)]
        self._slots += [Slot(buffer.dtype, (1,)) for buffer in plan.buffers]
        self._allocators = {at: library.allocator(*each, leader) for at, each in enumerate(plan.buffers, len(operands))}
        self._spare = [None] * len(plan.buffers)
        self._bind()

    def _bind(self) -> None:
        runner, steps = self.runner, []
        for kernel, table, new, slots, done in runner.steps if not self.is_shared else ():
            used = [slot for slot in slots if slot < len(self._slots)]
            bound = bind(kernel, self._place, [table, *(self._slots[slot] if slot in used else None for slot in slots)])
            steps.append((bound, [(slot, self._allocators[slot]) for slot, *_ in new], itemgetter(-1, *used), done))
        self._steps, self._kernels = steps, runner.kernels

    def run(self, operands: Sequence[Any]) -> list[Any]:
        runner, address = self.runner, self._library.address_of
        if runner.kernels is not self._kernels:  # they have been tuned since
            self._bind()
        arrays = [*operands, *self._spare, self._place.stream()]
        values = arrays.copy()
        for at in self._arrays:
            values[at] = address(values[at])
        for slot, _, _ in runner.empties:
            arrays[slot] = array = self._allocators[slot]()
            values[slot] = address(array)
        for kernel, new, arguments_in, done in self._steps:
            for slot, empty in new:
                arrays[slot] = array = empty()
                values[slot] = address(array)
            kernel(*arguments_in(values))
            for slot in done:
                arrays[slot] = None
        results = []
        for slot, axes in runner.plan.results:
            results.append(self._library.permuted(arrays[slot], axes) if axes else arrays[slot])
        return results


def addressed_call(library: AddressedLibrary, graph: Graph, operands: Sequence[Any], leader: Any) -> AddressedCall:
    """On the device of `leader`, which need not be an operand."""
    calls: dict[Hashable, AddressedCall] = graph.cache.setdefault("addressed", {})
    if (call := calls.get(key := (library, library.layouts_of(operands), library.place_of(leader)[:2]))) is None:
        if len(calls) >= REMEMBERED_PLANS:
            calls.clear()
        call = calls[key] = AddressedCall(library, graph, operands, leader)
    return call
