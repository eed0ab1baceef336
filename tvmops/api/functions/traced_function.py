"""A function as it was traced for one signature, and how a call's values become its graph's operands."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...graph.graph import Graph
from ...graph.numbers import converters
from ...graph.tracing import strengthened
from ...graph.traits import Traits
from .. import trees
from ..recording.closed import Proof
from ..recording.recorder import Arithmetic
from ..recording.tape import Tape


class TracedFunction(NamedTuple):
    """A function for one signature. A call's values are its leaves followed by `captured`."""

    graph: Graph
    sources: Sequence[int]
    """For each operand, its place among the values."""
    captured: Sequence[Any]
    results: trees.Tree
    arithmetic: Sequence[Arithmetic] = ()
    """The steps that compute some of `captured` anew from the call's numbers."""
    numbers: Sequence[tuple[int, int]] = ()
    """For each result that is a Python number, its place among the results and its place among the values."""
    proof: Proof | None = Proof((), (), has_numbers=False, has_arrays=False)
    """Later calls may reuse this trace while the proof holds. With None they never may."""
    traits: Traits | None = None
    """None for where, sum and the like, which have no plain call to agree with."""
    plain: tuple[Tape, Sequence[int]] | None = None
    """The tape, to play on arrays whose own arithmetic differs, and the places of its inputs among the values."""

    def values(self, leaves: Sequence[Any]) -> list[Any]:
        values = [*leaves, *self.captured]
        for place, f, pick in self.arithmetic:
            values[place] = f(*pick(values))
        return values

    def operands(self, values: Sequence[Any]) -> list[Any]:
        # A symbolic number is left for its binding to convert.
        return [
            convert(x) if type(x := values[source]) in (int, float) or (kind.is_number and np.isscalar(x)) else x
            for source, convert, kind in zip(self.sources, converters(self.graph), self.graph.operands, strict=True)
        ]

    def nested(self, results: list[Any], values: Sequence[Any]) -> Any:
        for place, source in self.numbers:
            results.insert(place, strengthened(values[source]))
        return trees.unflatten(self.results, results)
