"""Graph functions that wrap a Python function. A closed one (see closed.py) is recorded once, others at every call."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ...graph.tracing import NUMBERS
from .. import trees
from ..libraries import with_numbers
from ..recording.closed import Proof, is_immutable, prove
from ..recording.recorder import Recording, Unforeseen, as_array
from ..recording.stand_ins import Number
from ..recording.tape import trace_tape
from ..running import by_operation
from .base import REMEMBERED, GraphFunction, kind_of, promotion_for
from .traced_function import TracedFunction

_OPEN_CALLS = 16  # to wait after a global number changes: it may keep changing, and proving costs more than recording


def _is_fixed(tree: trees.Tree) -> bool:
    """Whether a function can read no state through these arguments."""
    if tree is trees.LEAF:
        return True
    if tree[0] == "static":
        return is_immutable(tree[1])
    return tree[0] in (tuple, list, dict) and is_immutable(tree[1]) and all(map(_is_fixed, tree[2]))


def _is_number(x: Any) -> bool:
    return type(x) in NUMBERS or type(x) is Number or issubclass(type(x), np.generic)


class RecordedFunction(GraphFunction):
    _needs_no_compiler = False
    """Whether it runs an operation at a time where there is no compiler. A function of complex arrays always may."""

    def __init__(self, name: str, f: Callable[..., Any]) -> None:
        super().__init__(name)
        self._function: Callable[..., Any] = f
        self._traced: dict[Hashable, TracedFunction | None] = {}
        """By argument types. None where it must be recorded at every call, because it looks at a number's value."""
        self._proof: Proof | None = None
        self._is_open, self._open_calls = False, 0

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_traced": {}, "_proof": None}

    def marked(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments, with those that are not to be traced wrapped in `trees.Static`."""
        if not self.static:
            return args, kwargs
        return (
            tuple(trees.static(x) if i in self.static else x for i, x in enumerate(args)),
            {name: trees.static(x) if name in self.static else x for name, x in kwargs.items()},
        )

    def prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[TracedFunction, list[Any]]:
        leaves, tree = trees.flatten(self.marked(args, kwargs))
        leaves = [leaf if trees.is_number(leaf) else as_array(leaf) for leaf in with_numbers(leaves)]
        kinds = tuple(map(kind_of, leaves))
        proof = self._current_proof() if not self._is_open and _is_fixed(tree) else None
        if proof and not proof.has_arrays and (traced := self._kept(tree, kinds, leaves)):
            with contextlib.suppress(Unforeseen):
                return traced, traced.values(leaves)
        recording = Recording(leaves, fixes_numbers=False, copies_arrays=proof is None)
        return self._record(recording, tree, recording.arguments(kinds, "plain"))

    def run(self, traced: TracedFunction, operands: Sequence[Any]) -> list[Any]:
        fused = functools.partial(super().run, traced, operands)
        may_fall_back = self._needs_no_compiler or traced.graph.is_complex
        return by_operation.unless_compiled(fused, traced.graph, operands) if may_fall_back else fused()

    def is_fused(self, traced: TracedFunction) -> bool:
        return by_operation.NOT_COMPILED not in traced.graph.cache

    def for_export(self, tree: trees.Tree, kinds: Sequence[Any]) -> TracedFunction:
        """Trace it with all that it reads from outside fixed, and with the kernel doing its arithmetic on numbers."""
        models = [np.empty(0, bool) if type(kind) is tuple else kind() for kind in kinds]
        recording = Recording(models, fixes_numbers=True, copies_arrays=True)
        traced, values = self._record(recording, tree, recording.arguments(kinds, "traced"), returns_numbers=False)
        kept = [*range(len(kinds)), *sorted({source for source in traced.sources if source >= len(kinds)})]
        captured = [values[place] for place in kept[len(kinds) :]]
        return traced._replace(sources=list(map(kept.index, traced.sources)), captured=captured, plain=None)

    def _current_proof(self) -> Proof | None:
        if self._proof and not self._proof.holds():
            self._open_calls, self._proof = _OPEN_CALLS * self._proof.has_numbers, None
            for known in (self._traced, self._shortcuts, self._known_calls):
                known.clear()
        if self._open_calls > 0:
            self._open_calls -= 1
        elif self._proof is None:
            self._proof = prove(self._function)
            self._is_open = self._proof is None
        return self._proof

    def _kept(self, tree: trees.Tree, kinds: tuple[Any, ...], leaves: list[Any]) -> TracedFunction | None:
        key = tree, kinds, promotion_for(leaves), tuple([type(x) in (int, float, complex) for x in leaves])
        traced: Any = self._traced.get(key, False)
        if traced is False or (traced and not traced.proof.holds()):
            if len(self._traced) >= REMEMBERED:
                self._traced.clear()
            traced = self._traced[key] = self._record_closed(tree, kinds, leaves)
        return traced

    def _record_closed(self, tree: trees.Tree, kinds: tuple[Any, ...], leaves: list[Any]) -> TracedFunction | None:
        if (proof := prove(self._function)) is None or proof.has_arrays:
            return None
        recording = Recording(leaves, fixes_numbers=not proof.has_numbers, copies_arrays=False)
        try:
            return self._record(recording, tree, recording.arguments(kinds, "noted"))[0]._replace(proof=proof)
        except Exception:  # it has no side effects, so it can safely be run again on the numbers themselves
            return None

    def _record(
        self, recording: Recording, tree: trees.Tree, given: list[Any], returns_numbers: bool = True
    ) -> tuple[TracedFunction, list[Any]]:
        try:
            args, kwargs = trees.unflatten(tree, given)
            outputs, results = trees.flatten(recording.run(self.recorded, args, kwargs), opens_lists=True)
            if trees.is_changed((args, kwargs), tree, iter(given)):  # it was given copies, so the write would be lost
                raise TypeError(f"{self.__name__} writes to a dict or list among its arguments; return the new value")
            numbers = {at: recording.place_of(y) for at, y in enumerate(outputs) if returns_numbers and _is_number(y)}
            tape = recording.tape_of([y for at, y in enumerate(outputs) if at not in numbers])
            graph, sources, constants, traits = trace_tape(tape, recording.promotion())
            recording.settle_grad_mode()
            values = [*recording.values, *constants]
            places = [*recording.origins, *range(len(recording.values), len(values))]
        finally:
            recording.close()
        sources, captured = [places[source] for source in sources], values[len(given) :]
        plain = None if traits.is_transformed else (tape, recording.origins)
        arithmetic, passed = recording.arithmetic, list(numbers.items())
        return TracedFunction(graph, sources, captured, results, arithmetic, passed, None, traits, plain), values
