"""What a graph function keeps of a call, so that the next one with the same layouts goes straight to its kernels."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ...graph.numbers import Converter, converters
from ...runtime.graph_on_addresses import AddressedCall, addressed_call
from ...runtime.graph_on_numpy import NumPyCall
from ...runtime.library import AddressedLibrary
from .. import trees
from .traced_function import TracedFunction


class Shortcut(NamedTuple):
    """All that a call on NumPy arrays of known layouts needs."""

    traced: TracedFunction
    call: NumPyCall | None
    places: Sequence[int] | None
    """Of the arguments that are leaves, unless all are."""

    def __call__(self, given: Sequence[Any]) -> Any:
        traced, call, places = self
        values = traced.values(given if places is None else [given[place] for place in places])
        results = call([values[source] for source in traced.sources]) if call else ()
        if traced.results is trees.LEAF and results:
            return results[0] if results[0].ndim else results[0][()]
        return traced.nested([result if result.ndim else result[()] for result in results], values)


class Planned(NamedTuple):
    """As `Shortcut`, for the arrays of PyTorch or CuPy."""

    traced: TracedFunction
    call: AddressedCall
    numbers: Sequence[tuple[int, Converter]]
    """The operands that are numbers, and what each is passed through."""
    guard: Any
    """See `AddressedLibrary.guard_of`."""

    @classmethod
    def of(cls, library: AddressedLibrary, traced: TracedFunction, values: Sequence[Any]) -> "Planned | None":
        """None unless each operand goes to the kernels as it is, at every call."""
        operands, kinds = traced.operands(values), traced.graph.operands
        is_array = [isinstance(x, library.array_type) for x in operands]
        arrays = list(itertools.compress(traced.sources, is_array))
        if not (traced.graph.results and arrays and max(arrays) < len(values) - len(traced.captured)):
            return None
        # A number that int64 cannot hold becomes an array.
        if any(kind.dtype == "uint64" and not own for kind, own in zip(kinds, is_array, strict=True)):
            return None
        if not library.can_address(operands):
            return None
        if (call := addressed_call(library, traced.graph, operands, values[arrays[0]])).is_shared:
            return None
        numbers = [pair for pair in enumerate(converters(traced.graph)) if not is_array[pair[0]]]
        return cls(traced, call, numbers, library.guard_of(values[: len(values) - len(traced.captured)]))

    def run(self, leaves: Sequence[Any]) -> Any:
        traced, call, numbers, _ = self
        values = traced.values(leaves) if traced.captured or traced.arithmetic else leaves
        operands = [values[source] for source in traced.sources]
        for place, convert in numbers:
            operands[place] = convert(operands[place])
        results = call.run(operands)
        return results[0] if traced.results is trees.LEAF else traced.nested(results, values)


class Known(NamedTuple):
    """What a function has learnt of arguments of given classes, from another library than NumPy."""

    places: Sequence[int] | None
    """Of the arguments that are leaves, unless all are."""
    by_signature: dict[Hashable, TracedFunction]
    library: Any
    """If it is an `AddressedLibrary`."""
    planned: dict[Hashable, Planned]
