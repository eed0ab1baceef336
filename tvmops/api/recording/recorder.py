"""Records one call of a function on a tape. It is cheap enough to be done at every call."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...graph.nodes import PARTS
from ...graph.promotion import Promotion
from ...graph.tracer import check_operations, make_complex
from ...graph.tracing import NUMBERS, RECORDING, WeakComplex, WeakFloat
from ...scalar.formats import FORMATS
from .. import trees
from ..libraries import library_for, library_of
from ..numpy import from_list
from . import tape
from .stand_ins import Number, StandIn
from .tape import Literal, Step, Tape

Arithmetic: TypeAlias = tuple[int, Callable[..., Any], Callable[[Sequence[Any]], Sequence[Any]]]
"""A computed number: its place among a call's values, its function, and a getter for that function's arguments."""

# A kernel's arguments are limited. Past the first count equal numbers share one; past the second they are literals.
_MOST_SEPARATE, _MOST_OPERANDS = 128, 384
_SCALARS = NUMBERS | {np.bool_, *(np.dtype(code).type for code in "efdFDbhilqBHI")}
_COMPLEX_SCALARS = (complex, WeakComplex, np.complex64, np.complex128)
_SAMPLE = 1024
_SMALLEST = FORMATS["float32"].smallest_normal


def as_array(value: Any) -> Any:
    """NumPy arrays as views, whose shape nobody else can set."""
    if type(value) is np.ndarray:
        return value.view()
    if isinstance(value, list | tuple):
        return from_list(value)
    return value if hasattr(value, "dtype") or hasattr(value, "dtypes") else np.asarray(value)


class ArgumentPart(NamedTuple):
    """Among the values of a function that is being exported, a part of a complex number that it is called with."""

    argument: int
    part: str


class Unforeseen(Exception):
    """Arithmetic on a call's numbers gave another type than when it was recorded, so the trace does not apply."""


def _kind_of_number(number: Any) -> type:
    if type(number) is not WeakFloat:
        return type(number)
    # What float32 cannot hold stays a float64, as in a plain call.
    return float if _SMALLEST <= (size := math.fabs(number)) <= 1 / _SMALLEST or not 0 < size < math.inf else np.float64


def _power_of_kind(kind: type, base: Any, exponent: Any) -> Any:
    if type(result := base**exponent) is not kind:
        raise Unforeseen
    return result


def _float_of_kind(kind: type, number: float) -> float:
    if _kind_of_number(WeakFloat(number)) is not kind:
        raise Unforeseen
    return number


def _fingerprint(array: Any) -> Any:
    """Detects a write to an argument, which the kernel reads only later. A large NumPy array is only sampled."""
    if type(array) is np.ndarray:
        return (array if array.size <= _SAMPLE else array.flat[:: array.size // _SAMPLE | 1]).tobytes()
    return array._version if hasattr(type(array), "_version") and not array.is_inference() else None


def _item_of(f: Callable[..., Any], *numbers: Any) -> Any:
    return f(*numbers).item()


class Recording:
    def __init__(self, leaves: Sequence[Any], *, fixes_numbers: bool, copies_arrays: bool) -> None:
        self.values = list(leaves)
        """The call's leaves, and then the arrays and numbers that the function read or computed."""
        self.arithmetic: list[Arithmetic] = []
        self.origins: list[int] = []
        """For each input of the tape, its place among the values."""
        self._is_open = True
        self._leaves, self._fixes_numbers, self._copies_arrays = leaves, fixes_numbers, copies_arrays
        self._kinds: list[Hashable] = []
        self._arrays: list[Any] = []
        self._steps: list[Step] = []
        self._arguments = self._results = self._operands = 0
        self._known: dict[Hashable, Any] = {}
        self._grad_mode = getattr(sys.modules.get("torch"), "is_grad_enabled", bool)
        self._first_grad_mode, self._steps_in_other_mode = self._grad_mode(), 0

    def arguments(self, kinds: Sequence[Any], numbers: str) -> list[Any]:
        """What the function is given for its leaves. Numbers are "plain", "noted" as `Number`, or "traced"."""
        given: list[Any] = []
        for place, (leaf, kind) in enumerate(zip(self._leaves, kinds, strict=True)):
            is_array = type(kind) is tuple
            if is_array or numbers == "traced" or type(leaf) is not kind:
                self._arrays += [leaf] * is_array
                x = self._complex_argument(place) if kind is complex else StandIn(self, self._input(place, kind))
                x.is_argument, x.is_immutable = True, not is_array or isinstance(leaf, np.generic)
                x.model = type(leaf) if is_array else kind
                given.append(x)
            else:
                given.append(leaf if numbers == "plain" else Number(self, place))
                if self._fixes_numbers and kind is not complex:
                    self._known["slot", place] = self._input(place, kind)
        self._arguments = len(self._kinds)
        return given

    def run(self, f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        watched = list(self._arrays) if self._copies_arrays else []
        before, token = list(map(_fingerprint, watched)), RECORDING.set(self)
        try:
            result = f(self, args, kwargs)
        finally:
            RECORDING.reset(token)
        if before != list(map(_fingerprint, watched)):
            raise TypeError("a traced function wrote to one of its arguments under another name; pass it a copy")
        return result

    def check_write(self, arrays: Sequence[Any]) -> None:
        """Before an operator writes to `out`. The proof that no array is written to only sees `out` as a keyword."""
        if not self._copies_arrays and not any(type(x) is StandIn for x in arrays):
            raise TypeError("in a traced function, out must be passed by its name")

    # Inputs:

    def _input(self, place: int, kind: Any) -> int:
        self.origins.append(place)
        self._kinds.append(kind)
        return -len(self._kinds)

    def _complex_argument(self, place: int) -> StandIn:
        slots = [self._input(self.place_of(ArgumentPart(place, part)), float) for part in PARTS]
        return self.add(make_complex, (), *(StandIn(self, slot) for slot in slots))

    def place_of(self, number: Any) -> int:
        if type(number) is Number:
            return number.place
        self.values.append(number)
        return len(self.values) - 1

    def literal(self, number: Any) -> StandIn:
        plain = _kind_of_number(number)(number)
        return StandIn(self, self._input(self.place_of(plain), Literal(repr(plain), plain)))

    def _number(self, number: Any) -> int:
        if self._fixes_numbers or (type(number) is int and 2**63 <= number < 2**64):
            return self.literal(number)._slot
        if self._operands >= _MOST_SEPARATE and (slot := self._known.get(repr(number))):
            return slot
        if self._operands >= _MOST_OPERANDS:
            return self.literal(number)._slot
        self._operands += 1
        slot = self._input(self.place_of(number), _kind_of_number(number))
        return slot if self._operands < _MOST_SEPARATE else self._known.setdefault(repr(number), slot)

    def _noted(self, number: Number) -> int:
        if self._fixes_numbers and (slot := self._known.get(("slot", number.place))):
            return slot
        value, place = self.values[number.place], number.place
        kind = _kind_of_number(value)
        if type(value) is WeakFloat:
            place = self._note(functools.partial(_float_of_kind, kind), [place], value)
        slot = self._known["slot", number.place] = self._input(place, kind)
        return slot

    def _array(self, value: Any) -> int:
        """The function may write to it later, so the kernel reads a copy."""
        array, key = as_array(value), (id(value), self._grad_mode())
        library = library_of(array)
        _, earlier, slot = self._known.get(key, (None, None, 0))
        kept = library.snapshot(array, earlier) if self._copies_arrays else array if earlier is None else earlier
        if kept is not earlier:
            self._arrays.append(kept)
            slot = self._input(self.place_of(kept), library.operand_type(kept))
            self._known[key] = value, kept, slot
        return slot

    def slot_of(self, x: Any) -> int:
        kind = type(x)
        if kind is StandIn:
            if x._usable_in is self and self._is_open:
                return x._slot
            if x._usable_in is None:
                raise TypeError("+= or the like has written to a traced value that is used again; write a = a + b")
            raise TypeError("a traced value has outlived its function; return it as a result instead of storing it")
        if kind in _COMPLEX_SCALARS or (kind is Number and type(self.values[x.place]) in _COMPLEX_SCALARS):
            return self.add(make_complex, (), x.real, x.imag)._slot  # a kernel takes it as two numbers
        if kind in _SCALARS:
            return self._number(x)
        if kind is Number:
            return self._noted(x)
        if isinstance(x, int | float):
            return self._number(float(x) if isinstance(x, float) else int(x))
        if symbolic := trees.number_type(x):
            return self._input(self.place_of(x), symbolic)
        return self._array(x)

    # Steps:

    def add(self, f: Callable[..., Any], options: tuple[Any, ...], *operands: Any) -> StandIn:
        """The step `f(*options, *operands)`."""
        self._steps.append((f, options, tuple(map(self.slot_of, operands)), None))
        self._results += 1
        if self._grad_mode() is not self._first_grad_mode:
            self._steps_in_other_mode += 1
        if not self._results & 0x3FFF:  # stops an endless loop; tracing checks the exact limit
            check_operations(self._results)
        return StandIn(self, self._results - 1)

    def add_several(self, f: Callable[..., Any], options: Any, operands: Sequence[Any], count: int) -> list[StandIn]:
        """A step that returns a list."""
        self._steps.append((f, options, tuple(map(self.slot_of, operands)), count))
        self._steps_in_other_mode += self._grad_mode() is not self._first_grad_mode
        self._results += count
        return [StandIn(self, slot) for slot in range(self._results - count, self._results)]

    def call(self, f: Callable[..., Any], operands: Sequence[Any]) -> Any:
        """Record a call of a tvmops function, some of whose operands are traced."""
        if StandIn in map(type, operands) or not all(type(x) in _SCALARS or type(x) is Number for x in operands):
            return self.add(f, (), *operands)
        return self.compute(f, operands, is_python=False)

    def _note(self, f: Callable[..., Any], places: Sequence[int], value: Any) -> int:
        first = places[0]
        pick = operator.itemgetter(*places) if len(places) > 1 else operator.itemgetter(slice(first, first + 1))
        self.arithmetic.append((place := self.place_of(value), f, pick))
        return place

    def compute(self, f: Callable[..., Any], operands: Sequence[Any], is_python: bool = True) -> Number:
        """Arithmetic among numbers, or a function of numbers alone."""
        key = f, *((x.place,) if type(x) is Number else repr(x) for x in operands)
        if key not in self._known:
            places = list(map(self.place_of, operands))
            value = f(*(self.values[place] for place in places))
            if not all(type(x) in _SCALARS for x in (value, *(self.values[place] for place in places))):
                raise Unforeseen
            if f is operator.pow and type(value) in (int, float, complex):
                f = functools.partial(_power_of_kind, type(value))
            elif type(value) is int and not is_python:
                f = functools.partial(_item_of, f)
            self._known[key] = Number(self, self._note(f, places, value))
        return self._known[key]

    # What has been recorded:

    def promotion(self) -> Promotion:
        return Promotion(*library_for(self._arrays)[0].promotion())

    def library_name(self) -> str:
        return library_for(self._arrays)[0].name

    def array_class(self) -> type:
        return type(library_for(self._arrays)[1])

    def tape_of(self, outputs: Sequence[Any]) -> Tape:
        slots = tuple(map(self.slot_of, outputs))
        return Tape(tuple(self._kinds), self._arguments, tuple(self._steps), slots)

    def dtype_of(self, x: StandIn) -> str:
        kind: Any = self._kinds[~slot] if (slot := self.slot_of(x)) < 0 else None
        return kind[0] if type(kind) is tuple else tape.dtype_of(self.tape_of([x]), self.promotion())

    def close(self) -> None:
        """From now on its stand-ins raise, and keep no array alive. Take `values` before calling this."""
        self._is_open, self._leaves, self._arrays, self._known, self.values = False, (), [], {}, []

    def settle_grad_mode(self) -> None:
        """A kernel runs wholly inside or outside torch.no_grad, so refuse a function that is partly inside."""
        if self._steps_in_other_mode and any(getattr(x, "requires_grad", False) for x in self._arrays):
            if self._steps_in_other_mode < len(self._steps) or not self._first_grad_mode:
                raise TypeError(
                    "torch.no_grad or enable_grad cannot cover a part of a traced function; "
                    "compute that part outside, and pass it in"
                )
            self.values = [x.detach() if getattr(x, "requires_grad", False) else x for x in self.values]
