"""Kinds of array that hold other arrays. A call goes to what they hold, and its results are wrapped again."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..api.dispatch import NUMBERS, packed, unpacked
from ..api.eager import as_type
from ..api.functions.base import run_graph
from ..api.libraries import library_of
from ..api.numpy import LIBRARY as NUMPY
from ..api.operators import function
from ..api.running import by_operation
from ..graph.graph import Graph
from ..graph.traits import Traits
from ..ops import OPERATORS
from ..ops.signature import Signature
from ..runtime.library import Binding
from ..runtime.task import numbers_at


class OperatorCall(NamedTuple):
    """An operator's call without its operands. It pickles."""

    f: Callable[..., Any]
    op: str
    whole_numbers: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.f.__name__.replace("(", "_").removesuffix(")")

    @property
    def signature(self) -> Signature:
        return OPERATORS[self.op].signature

    def __call__(self, *operands: Any, **out: Any) -> Any:
        return self.f(*operands, *self.whole_numbers, **out)

    def results(self, *operands: Any) -> Sequence[Any]:
        return unpacked(self(*operands))

    def at(self, start: Sequence[int]) -> "OperatorCall":
        """The call on a part of the operands that starts at this index."""
        return self._replace(whole_numbers=numbers_at(self.signature, self.whole_numbers, start))


def sole_array(operands: Sequence[Any]) -> Any:
    """The one operand that is no Python number, or None. Such a call has nothing to align."""
    arrays = [each for each in operands if type(each) not in NUMBERS]
    return arrays[0] if len(arrays) == 1 else None


def run_unwrapped(graph: Graph, *operands: Any) -> list[Any]:
    """A graph's results on unwrapped operands, which may still need converting."""
    typed = [as_type(x, operand.dtype) for x, operand in zip(operands, graph.operands, strict=True)]
    is_operator = not graph.is_precompiled and by_operation.is_one_operator(graph, typed)
    return (by_operation.run if is_operator else run_graph)(graph, typed)


def keeps_shape(graph: Graph, operands: Sequence[Any], array: Any) -> bool:
    """Whether each result has the shape of `array`, the only array among the operands."""
    key = "keeps shape", *[each is array for each in operands]
    if key not in graph.cache:
        shapes = [(2,) if each is array else () for each in operands]
        graph.cache[key] = graph.is_pointwise and set(graph.result_shapes(shapes)) == {(2,)}
    return graph.cache[key]


class Wrapper(Binding, ABC):
    def take_over(self, op: str, mode: str, operands: Sequence[Any], out: Any, whole_numbers: tuple[Any, ...]) -> Any:
        call = OperatorCall(function(op, mode), op, whole_numbers)
        return packed(self.apply(call, operands)) if out is None else self.apply_into(call, operands, out)

    def take_over_function(
        self, f: Callable[..., Any], op: str, operands: Sequence[Any], whole_numbers: tuple[int, ...]
    ) -> Any:
        return packed(self.apply(OperatorCall(f, op, whole_numbers), operands))

    @abstractmethod
    def apply(self, call: OperatorCall, operands: Sequence[Any]) -> Sequence[Any]:
        """The call's results."""

    def apply_into(self, call: OperatorCall, operands: Sequence[Any], out: Any) -> Any:
        for array in unpacked(out):
            if not isinstance(array, np.ndarray):
                raise TypeError(f"with {self.name} operands out must be a NumPy array, not {type(array).__name__}")
        bare = [self.bare(each, array) if library_of(each) is self else each for each in self.aligned(operands)]
        return call(*bare, out=out)

    def bare(self, array: Any, out: np.ndarray) -> np.ndarray:
        """Its numbers, for a call into `out`."""
        return np.asanyarray(array)

    def converted(self, array: Any, dtype: str) -> Any:
        """The conversion is left to `run_unwrapped`, since the wrapper may have no such type."""
        return array

    def snapshot(self, array: Any, earlier: Any) -> Any:
        return array.copy() if hasattr(array, "copy") else array

    def disagreement(self, traits: Traits, operands: Sequence[Any]) -> str | None:
        # What a Dask array holds is the class of its `_meta`.
        return NUMPY.disagreement(traits, [getattr(each, "_meta", each) for each in operands])

    def aligned(self, operands: Sequence[Any]) -> Sequence[Any]:
        """The operands, arranged so that broadcasting pairs the elements that belong together."""
        return operands

    def check_holds(self, operands: Sequence[Any], *libraries: str) -> None:
        """Raise for the array of a library that this kind cannot hold."""
        for operand in operands:
            if (name := library_of(operand).name) not in (self.name, "NumPy", *libraries):
                raise TypeError(f"cannot mix {self.name} and {name} arrays in one call")
