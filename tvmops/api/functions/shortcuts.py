"""What a graph function remembers of a call, so that the next with the same layouts goes straight to its kernels."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ...runtime.graph_launch import Runner
from ...runtime.graph_on_addresses import addressed_runner
from ...runtime.library import AddressedLibrary
from ...scalar.formats import COMPLEX
from .. import trees
from .traced_function import TracedFunction


class Shortcut(NamedTuple):
    """All that a call with known layouts needs."""

    traced: TracedFunction
    runner: Runner
    places: Sequence[int] | None = None
    """Which of the arguments that `run` is given are leaves, unless all are."""
    guard: Any = None
    """See `AddressedLibrary.guard_of`."""

    def run(self, given: Sequence[Any]) -> Any:
        traced, runner, places, _ = self
        leaves = given if places is None else [given[place] for place in places]
        values = traced.values(leaves) if traced.captured or traced.arithmetic else leaves
        results = runner.run([values[source] for source in traced.sources])
        return results[0] if traced.results is trees.LEAF and results else traced.nested(results, values)


def addressed_shortcut(library: AddressedLibrary, traced: TracedFunction, values: Sequence[Any]) -> Shortcut | None:
    """For the arrays of PyTorch or CuPy. None unless each operand goes to the kernels as it is, at every call."""
    operands, leaves = traced.operands(values), values[: len(values) - len(traced.captured)]
    is_array = [isinstance(x, library.array_type) for x in operands]
    arrays = list(itertools.compress(traced.sources, is_array))
    if not (traced.graph.results and arrays and max(arrays) < len(leaves) and library.can_address(operands)):
        return None
    # A complex number, or one that int64 cannot hold, becomes an array.
    if any(x.dtype in ("uint64", *COMPLEX) and not own for x, own in zip(traced.graph.operands, is_array, strict=True)):
        return None
    runner = addressed_runner(library, traced.graph, operands, values[arrays[0]])
    return None if runner.is_shared else Shortcut(traced, runner, guard=library.guard_of(leaves))


class KnownCalls(NamedTuple):
    """What a function remembers for arguments of given classes, where it has no shortcut to kernels on NumPy."""

    places: Sequence[int] | None
    """Which of the arguments are leaves, unless all are."""
    by_signature: dict[Hashable, TracedFunction]
    library: Any
    """The library if it is an `AddressedLibrary`, and otherwise None."""
    by_layouts: dict[Hashable, Shortcut]
