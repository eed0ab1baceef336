"""Functions that run as graphs: how a call's arguments become operands, and its results come back."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from ...graph.graph import Graph
from ...graph.promotion import Promotion
from ...graph.tracer import ACTIVE
from ...graph.tracing import RECORDING
from ...runtime.graph_on_numpy import numpy_runner
from ...runtime.library import AddressedLibrary
from .. import trees
from ..dynamo import call_as_dynamo_node, dynamo_is_tracing
from ..libraries import library_for, library_of
from ..recording.closed import Composed
from ..recording.recorder import Recording, Unforeseen
from .shortcuts import KnownCalls, Shortcut, addressed_shortcut
from .traced_function import TracedFunction

REMEMBERED = 256
_BY_VALUE = frozenset((bool, str, type(None)))
_PLAIN_NUMPY = frozenset((ndarray, np.float32, np.float64, np.complex64, np.complex128))


def run_graph(graph: Graph, operands: Sequence[Any]) -> list[Any]:
    """The results, in the library of the operands. Each operand has the graph's type, or is a Python number."""
    return library_for(operands)[0].take_over_graph(graph, operands)


def promotion_for(leaves: Sequence[Any]) -> Promotion:
    return Promotion(*library_for(leaves)[0].promotion())


def kind_of(leaf: Any) -> Any:
    """What tracing needs to know of a leaf: the class of a Python number, and else its type and weakness."""
    return trees.number_type(leaf) or library_of(leaf).operand_type(leaf)


def _is_plain(x: Any, leaf: Any) -> bool:
    """Whether an argument is a plain NumPy array or a number that was not converted on its way to being a leaf."""
    if type(x) in (int, float, complex):
        return True
    return type(x) in _PLAIN_NUMPY and x.dtype == getattr(leaf, "dtype", None)


def _is_own_leaf(x: Any, leaf: Any) -> bool:
    """Whether an argument is another library's array or a number, and became a leaf as it is."""
    return x is leaf and (type(x) in (int, float, complex) or not (isinstance(x, ndarray) or trees.is_number(x)))


def _signature(leaves: Sequence[Any]) -> Hashable:
    return *map(kind_of, leaves), library_for(leaves)[0].promotion()


class GraphFunction(Composed):
    """A function that is traced once for each combination of argument types and static values.

    Its *leaves* are the arrays and numbers among its arguments. A call tries, from the quickest: the latest shortcut,
    a NumPy shortcut for the same layouts, a known call, and lastly `prepare`.
    """

    def __init__(self, name: str) -> None:
        self.__name__ = self.__qualname__ = name
        self._shortcuts: dict[Hashable, Shortcut] = {}
        self._known_calls: dict[Hashable, KnownCalls] = {}
        self._latest: Shortcut | None = None

    def __repr__(self) -> str:
        return f"<tvmops function {self.__name__}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_shortcuts": {}, "_known_calls": {}, "_latest": None}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # A small call takes about 2 microseconds, so the path to a shortcut avoids calling helpers.
        if args and type(args[0]) is not ndarray and not dynamo_is_tracing() and (latest := self._latest):
            proof: Any = latest.traced.proof
            is_plain = not kwargs and RECORDING.get() is None and ACTIVE.get() is None
            if is_plain and latest.guard(args) and (not proof.reads or proof.holds()):
                try:
                    return latest.run(args)
                except Unforeseen:
                    pass
        given = (*args, *kwargs.values()) if kwargs else args
        key: Any = tuple([
            (x.dtype, x.shape, x.strides, x.flags.num) if type(x) is ndarray
            else x if type(x) in _BY_VALUE else type(x)
            for x in given
        ])  # fmt: skip
        if kwargs:
            key += (tuple(kwargs),)
        if self.static and not dynamo_is_tracing():
            key += self._static_key(args, kwargs)
        if (shortcut := self._shortcuts.get(key)) and RECORDING.get() is None:
            proof = shortcut.traced.proof
            if not proof.reads or proof.holds():
                try:
                    return shortcut.run(given)
                except Unforeseen:
                    pass
        return self.call(args, kwargs, key)

    def _static_key(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, ...]:
        """The static arguments as text, which tells (1,) from (1.0,)."""
        pairs = (*enumerate(args), *kwargs.items())
        return tuple([repr(x) for name, x in pairs if name in self.static and type(x) in (int, tuple)])

    def _static_places(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[int]:
        return [place for place, name in enumerate((*range(len(args)), *kwargs)) if name in self.static]

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any], key: Hashable) -> Any:
        if dynamo_is_tracing():
            return call_as_dynamo_node(self, *args, **kwargs)
        if (recording := RECORDING.get()) is not None:
            return self.recorded(recording, args, kwargs)
        return self.call_now(args, kwargs, key) if ACTIVE.get() is None else self.body(*args, **kwargs)

    def call_now(self, args: tuple[Any, ...], kwargs: dict[str, Any], key: Hashable) -> Any:
        """A call on real arrays, from outside any trace."""
        if known := self._known_calls.get(key):
            places, by_signature, library, by_layouts = known
            given = (*args, *kwargs.values()) if kwargs else args
            leaves = given if places is None else [given[place] for place in places]
            layouts = library and library.layouts_of(leaves)
            shortcut = layouts and by_layouts.get(layouts := (layouts, library.default_float()))
            traced: Any = shortcut.traced if shortcut else by_signature.get(_signature(leaves))
            if traced and (not traced.proof.reads or traced.proof.holds()):
                try:
                    if shortcut:
                        self._latest = shortcut if shortcut.guard and places is None and not kwargs else None
                        return shortcut.run(leaves)
                    values = traced.values(leaves)
                except Unforeseen:
                    pass
                else:
                    answer = traced.nested(self._results(traced, values), values)
                    if layouts and self.is_fused(traced) and (shortcut := addressed_shortcut(library, traced, values)):
                        if len(by_layouts) >= REMEMBERED:
                            by_layouts.clear()
                        by_layouts[layouts] = shortcut
                    return answer
        traced, values = self.prepare(args, kwargs)
        answer = traced.nested(self._results(traced, values), values)
        if traced.proof and (self.keeps_order or not kwargs):
            self._remember(key, traced, values[: len(values) - len(traced.captured)], args, kwargs)
        return answer

    def _results(self, traced: TracedFunction, values: Sequence[Any]) -> list[Any]:
        operands = traced.operands(values)
        if traced.traits and (reason := library_for(operands)[0].disagreement(traced.traits, operands)):
            if traced.plain is None:
                raise TypeError(f"{self.__name__} cannot {reason}")
            tape, places = traced.plain
            return tape.play([values[place] for place in places])
        return self.run(traced, operands) if traced.graph.results else []

    def _remember(
        self, key: Hashable, traced: TracedFunction, leaves: list[Any], args: Any, kwargs: dict[str, Any]
    ) -> None:
        given, static = (*args, *kwargs.values()), self._static_places(args, kwargs)
        places = [place for place, x in enumerate(given) if place not in static and type(x) not in _BY_VALUE]
        if len(places) != len(leaves) or any(type(given[place]) not in (int, tuple, *_BY_VALUE) for place in static):
            return
        own, picked = [given[place] for place in places], None if len(places) == len(given) else places
        for known in (self._shortcuts, self._known_calls):
            if len(known) >= REMEMBERED:
                known.clear()
        is_plain = all(map(_is_plain, own, leaves))
        if is_plain and self.is_fused(traced):
            values = traced.values(own)
            runner = numpy_runner(traced.graph, [values[source] for source in traced.sources])
            self._shortcuts[key] = Shortcut(traced, runner, picked)
        elif is_plain or all(map(_is_own_leaf, own, leaves)):
            library = next(filter(None, map(AddressedLibrary.by_class.get, map(type, own))), None)
            known_call = self._known_calls.setdefault(key, KnownCalls(picked, {}, library, {}))
            known_call.by_signature[_signature(own)] = traced
            known_call.by_layouts.clear()  # they may belong to the trace that this replaces

    # For subclasses to override:

    static: frozenset[int | str] = frozenset()
    """The arguments that are not traced, each by its position and by its name."""
    is_loaded = False
    """Whether it comes from an exported file."""
    keeps_order = True
    """Whether the leaves of keyword arguments are in the order that they are passed in."""

    def prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[TracedFunction, list[Any]]:
        """Trace the function for these arguments, or find its trace. Also returns the call's values."""
        raise NotImplementedError

    def recorded(self, recording: Recording, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A call from a function that is being recorded."""
        raise NotImplementedError

    def body(self, *args: Any, **kwargs: Any) -> Any:
        """A call on tracers, for a function that is a step of a tape."""
        raise NotImplementedError

    def run(self, traced: TracedFunction, operands: Sequence[Any]) -> list[Any]:
        return run_graph(traced.graph, operands)

    def is_fused(self, traced: TracedFunction) -> bool:
        """Whether `run` uses the graph's fused kernels, so that a shortcut may go straight to them."""
        return True


def name_of(f: Any) -> str:
    return getattr(f, "__name__", type(f).__name__)


def check_callable(f: Any, taker: str) -> None:
    if not callable(f):
        raise TypeError(f"{taker} takes a function, as in {taker}(tvmops.j0), not {type(f).__name__}")
