"""What one call of a function did with its arrays. Equal tapes have the same graph, so a tape is traced only once."""

import contextlib
import functools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...abi.dtypes import dtype_name
from ...graph.graph import Graph, finish
from ...graph.promotion import Promotion
from ...graph.tracer import Trace, lift, traced_step, tracing
from ...graph.traits import Traits, traits_of

_REMEMBERED = 512

Step: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...], tuple[int, ...], int | None]
"""(function, leading arguments, slots of the other arguments, number of results or None for just one)"""


class Literal(NamedTuple):
    """A number that is compiled in."""

    text: str
    """Tells apart numbers that are equal, such as 1 and 1.0, or 0.0 and -0.0."""
    value: Any


class Tape(NamedTuple):
    """The results of steps have the slots from 0 up, and inputs those from -1 down."""

    kinds: tuple[Hashable, ...]
    """Of each input: an array's type and weakness, a number's class, or a `Literal`."""
    arguments: int
    """How many of the inputs are the call's own."""
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    def play(self, inputs: Sequence[Any], apply: Callable[..., Any] = operator.call) -> list[Any]:
        """Run the steps on tracers, or on the arrays themselves."""
        values: list[Any] = []
        for f, options, slots, count in self.steps:
            step, operands = functools.partial(f, *options), [inputs[~i] if i < 0 else values[i] for i in slots]
            values += [apply(step, *operands)] if count is None else step(*operands)
        return [inputs[~slot] if slot < 0 else values[slot] for slot in self.outputs]


class TracedTape(NamedTuple):
    graph: Graph
    sources: Sequence[int]
    """For each operand, its place among the tape's inputs followed by `constants`."""
    constants: Sequence[Any]
    """The constants of any loaded functions that it calls."""
    traits: Traits


def _traced_input(trace: Trace, kind: Any) -> Any:
    if type(kind) is Literal:
        trace.inputs += 1
        return kind.value
    if type(kind) is tuple:
        return trace.array(*kind)
    if kind is bool or kind is np.bool_:
        return trace.flag(weak=kind is bool)
    if issubclass(kind, np.generic) and trace.promotion.integers_widen:
        return trace.scalar(dtype_name(np.dtype(kind)))
    return trace.number(whole=issubclass(kind, int | np.integer))


@contextlib.contextmanager
def _played(tape: Tape, promotion: Promotion) -> Iterator[tuple[Trace, list[Any]]]:
    """Play the tape on tracers. Yields the trace, which is still active, and the outputs."""
    with tracing(promotion, [kind[0] for kind in tape.kinds[: tape.arguments] if type(kind) is tuple]) as trace:
        yield trace, tape.play([_traced_input(trace, kind) for kind in tape.kinds], traced_step)


@functools.lru_cache(_REMEMBERED)
def trace_tape(tape: Tape, promotion: Promotion) -> TracedTape:
    with _played(tape, promotion) as (trace, outputs):
        graph, sources = finish(trace, outputs)
    traits = traits_of(graph, tape.steps)._replace(splits_complex=trace.splits_complex)
    return TracedTape(graph, sources, trace.captured, traits)


@functools.lru_cache(_REMEMBERED)
def dtype_of(tape: Tape, promotion: Promotion) -> str:
    """The type of the tape's one output."""
    with _played(tape, promotion) as (_, outputs):
        return lift(*outputs).dtype_name
