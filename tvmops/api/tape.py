"""What one call of a function did with its arrays. Equal tapes have the same graph, so a tape is traced only once."""

import contextlib
import functools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..abi.dtypes import dtype_name
from ..graph.graph import Graph, finish
from ..graph.promotion import REAL, Promotion
from ..graph.tracer import ACTIVE, Trace, lift, traced_step
from ..scalar.formats import FLOATS, compute_dtype
from .traits import Traits, traits_of

_REMEMBERED = 512

Step: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...], tuple[int, ...], int | None]
"""A function, its first arguments, the slots of the rest, and the length of the list that it returns, if it does."""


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
        """On tracers, or on the arrays themselves."""
        values: list[Any] = []
        for f, options, slots, count in self.steps:
            step, operands = functools.partial(f, *options), [inputs[~i] if i < 0 else values[i] for i in slots]
            values += [apply(step, *operands)] if count is None else step(*operands)
        return [inputs[~slot] if slot < 0 else values[slot] for slot in self.outputs]


class Blueprint(NamedTuple):
    graph: Graph
    sources: Sequence[int]
    """For each operand, its place among the tape's inputs followed by `constants`."""
    constants: Sequence[Any]
    """Those of the loaded functions that were called."""
    traits: Traits


@contextlib.contextmanager
def tracing(kinds: Sequence[Any], promotion: Promotion, arguments: int) -> Iterator[tuple[Trace, list[Any]]]:
    """A new trace, and what stands for each input in it."""
    arrays = [kind[0] for kind in kinds[:arguments] if type(kind) is tuple and kind[0] in REAL]
    floats = [dtype for dtype in arrays if dtype in FLOATS]
    number_type = compute_dtype(promotion.of(floats)) if floats else promotion.default_float if arrays else "float64"
    trace = Trace(promotion, number_type)

    def entered(kind: Any) -> Any:
        if type(kind) is Literal:
            trace.inputs += 1
            return kind.value
        if type(kind) is tuple:
            return trace.array(*kind)
        if kind is bool or kind is np.bool_:
            return trace.flag(weak=kind is bool)
        if issubclass(kind, np.generic) and promotion.integers_widen:
            return trace.scalar(dtype_name(np.dtype(kind)))
        return trace.number(whole=issubclass(kind, int | np.integer))

    token = ACTIVE.set(trace)
    try:
        yield trace, list(map(entered, kinds))
    finally:
        ACTIVE.reset(token)


@functools.lru_cache(_REMEMBERED)
def blueprint_of(tape: Tape, promotion: Promotion) -> Blueprint:
    with tracing(tape.kinds, promotion, tape.arguments) as (trace, inputs):
        graph, sources = finish(trace, tape.play(inputs, traced_step))
    return Blueprint(graph, sources, trace.captured, traits_of(graph, tape.steps))


@functools.lru_cache(_REMEMBERED)
def dtype_of(tape: Tape, promotion: Promotion) -> str:
    """Of its one output."""
    with tracing(tape.kinds, promotion, tape.arguments) as (_, inputs):
        return lift(*tape.play(inputs, traced_step)).dtype_name
