"""What a function is given in place of its arrays and numbers while it is recorded."""

import dis
import functools
import operator
import sys
from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ...abi.dtypes import dtype_named
from ...graph.tracer import in_place
from ...graph.tracing import Traced
from ...ops import OPERATORS
from ..operators import function
from .refusals import WRITE_TO_ARRAY, Refusing, foreign

if TYPE_CHECKING:
    from .recorder import Recording

_LOADS_LITERAL = {dis.opmap[name] for name in ("LOAD_CONST", "LOAD_SMALL_INT") if name in dis.opmap}
_REAL, _IMAG, _CONJUGATE = operator.attrgetter("real"), operator.attrgetter("imag"), operator.methodcaller("conjugate")
_UFUNCS = {
    **{"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "power": "pow"},
    **{"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"},
}
_COMPARISONS = {
    **{"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge", "equal": "eq", "not_equal": "ne"}
}


def _operator(name: str) -> Callable[..., Any]:
    return getattr(operator, f"__{name}__")


def call_method(name: str, args: tuple[Any, ...], named: tuple[tuple[str, Any], ...], x: Any) -> Any:
    return getattr(x, name)(*args, **dict(named))


def _attribute(name: str, x: Any) -> Any:
    return getattr(x, name)


def _indexed(pattern: str, x: Any) -> Any:
    return x[tuple({"+": None, ".": ..., ":": slice(None)}[mark] for mark in pattern)]


def _mark(item: Any) -> str:
    if item is None or item is Ellipsis:
        return "+" if item is None else "."
    if type(item) is slice and item.start is item.stop is item.step is None:
        return ":"
    raise TypeError("a traced value can be indexed only with None, : and ...; slice it outside, and pass the parts")


def _hashable(option: Any) -> Any:
    """An axis or a type."""
    if type(option) in (list, tuple):
        return tuple(map(_hashable, option))
    return operator.index(option) if type(option) in (StandIn, Number, np.ndarray) else option


@functools.lru_cache(1024)
def _calls_isinstance(code: CodeType, offset: int) -> bool:
    """Whether the instruction calls isinstance. In the source, a call starts where its function's name does."""
    instructions = list(dis.get_instructions(code))
    this = next(each for each in reversed(instructions) if each.offset <= offset)
    start = this.positions and this.positions[::2]
    names = (each for each in instructions if each.argval == "isinstance" and each.positions)
    is_call = "CALL" in this.opname and any(each.positions and each.positions[::2] == start for each in names)
    return is_call or this.opname == "MATCH_CLASS"


def _user_asks_for_class(frame: FrameType | None) -> bool:
    """Whether user code called isinstance. Libraries must see the true class, or they would read its memory."""
    while frame and frame.f_code.co_name in ("__instancecheck__", "isscalar", "is_tensor"):
        if frame.f_code.co_name != "__instancecheck__":
            return not _is_library(frame.f_back)
        frame = frame.f_back
    return frame is not None and not _is_library(frame) and _calls_isinstance(frame.f_code, frame.f_lasti)


def _is_library(frame: FrameType | None) -> bool:
    package = frame and str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in ("tvmops", "numpy", "torch", "jax", "cupy", "dask", "pandas", "xarray")


class _Recorded(Traced):
    _recording: "Recording"

    def record(self, op: str, mode: str, operands: Sequence[Any], out: Any, whole_numbers: Any) -> Any:
        if out is not None:
            raise TypeError("out= cannot be used in a traced function; return the result")
        f, count, operands = function(op, mode), len(OPERATORS[op].signature.results), (*operands, *whole_numbers)
        if count == 1:
            return self._recording.call(f, operands)
        return tuple(self._recording.call(_one_result(f, place), operands) for place in range(count))


class StandIn(Refusing, _Recorded):
    """Stands for an array, or for a number whose value only the kernel will know."""

    is_argument = False
    is_immutable = False
    """Whether `+=` on what it stands for makes a new value."""
    views: list["StandIn"] | None = None
    """If it has views, all the stand-ins that would share its memory, itself included."""
    model: Any = None
    """The class of the argument that it stands for."""

    def __init__(self, recording: "Recording", slot: int) -> None:
        self._recording, self._slot = recording, slot
        self._usable_in: Recording | None = recording

    def _view(self, f: Callable[..., Any], *options: Any) -> "StandIn":
        view = self._recording.add(f, options, self)
        self.views = view.views = self.views or [self]
        self.views.append(view)
        return view

    def _method(self, name: str, /, *args: Any, **named: Any) -> "StandIn":
        return self._recording.add(call_method, (name, _hashable(args), _hashable(tuple(named.items()))), self)

    def sum(self, *args: Any, **named: Any) -> "StandIn":
        return self._method("sum", *args, **named)

    def mean(self, *args: Any, **named: Any) -> "StandIn":
        return self._method("mean", *args, **named)

    def astype(self, dtype: Any) -> "StandIn":
        return self._method("astype", dtype)

    def swapaxes(self, axis1: int, axis2: int) -> "StandIn":
        return self._view(call_method, "swapaxes", (operator.index(axis1), operator.index(axis2)), ())

    def conj(self) -> "StandIn":
        return self._view(call_method, "conj", (), ())  # it is a view in PyTorch

    conjugate = conj
    real = property(lambda self: self._view(_attribute, "real"))
    imag = property(lambda self: self._view(_attribute, "imag"))
    T = property(lambda self: self._view(_attribute, "T"))
    mT = property(lambda self: self._view(_attribute, "mT"))

    def __getitem__(self, index: Any) -> "StandIn":
        return self._view(_indexed, "".join(map(_mark, index if type(index) is tuple else (index,))))

    @property
    def dtype(self) -> Any:
        name = self._recording.dtype_of(self)
        return getattr(sys.modules["torch"], name) if self._recording.library_name() == "PyTorch" else dtype_named(name)

    def plain_class(self) -> type:
        return self.model or self._recording.array_class()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` answers as in a plain call."""
        return self.plain_class() if _user_asks_for_class(sys._getframe(1)) else StandIn

    def __pow__(self, exponent: Any) -> "StandIn":
        # A literal is compiled in, so that x**2 is one product. Either way gives the right result.
        caller = sys._getframe(1)
        if type(exponent) in (int, float) and caller.f_code.co_code[caller.f_lasti - 2] in _LOADS_LITERAL:
            exponent = self._recording.literal(exponent)
        return self._recording.add(operator.pow, (), self, exponent)

    def _updated(self, f: Callable[..., Any], other: Any) -> "StandIn":
        """`+=` and the like. Other names and views of the value would miss the write, so they become unusable."""
        if self.is_immutable or self._recording.library_name() == "JAX":
            return self._recording.add(f, (), self, other)
        views = self.views or [self]
        if views[0].is_argument:
            raise TypeError("+= and the like would write to an argument of a traced function; write x = x + y")
        result = self._recording.add(in_place, (f,), self, other)
        for view in views:
            view._usable_in = None
        return result

    def __repr__(self) -> str:
        return "<traced value>"

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "StandIn":
        # This is also how `array * traced` arrives.
        name = _UFUNCS.get(ufunc.__name__) or _COMPARISONS.get(ufunc.__name__)
        if "out" in options:
            raise TypeError(WRITE_TO_ARRAY)
        if method != "__call__" or options or name is None:
            foreign(ufunc.__name__)
        return self._recording.add(_operator(name), (), *inputs)

    __pandas_priority__ = 10_000  # so that `series * traced` comes here


@functools.cache
def _one_result(f: Callable[..., Any], place: int) -> Callable[..., Any]:
    """A step has one result. In the graph, an operator's several results share their work again."""
    return lambda *operands: f(*operands)[place]


def _define(name: str, reflects: bool) -> None:
    f = _operator(name)
    if name != "pow":
        setattr(StandIn, f"__{name}__", lambda self, *other: self._recording.add(f, (), self, *other))
    if reflects:
        setattr(StandIn, f"__r{name}__", lambda self, other: self._recording.add(f, (), other, self))
        setattr(StandIn, f"__i{name}__", lambda self, other: self._updated(f, other))


for _name in (*_UFUNCS.values(), *_COMPARISONS.values(), "neg", "pos", "abs", "invert"):
    _define(_name, reflects=_name in _UFUNCS.values())


class Number(_Recorded):
    """Stands for a number passed to a closed function. Arithmetic on it is noted, and redone in Python at each call.

    Any other use raises, and the function is then run on the numbers themselves.
    """

    def __init__(self, recording: "Recording", place: int) -> None:
        self._recording, self.place = recording, place
        """Its place among the recording's values."""

    def _compute(self, f: Callable[..., Any], *operands: Any) -> Any:
        return NotImplemented if StandIn in map(type, operands) else self._recording.compute(f, operands)

    real = property(lambda self: self._compute(_REAL, self))
    imag = property(lambda self: self._compute(_IMAG, self))

    def conjugate(self) -> Any:
        return self._compute(_CONJUGATE, self)

    def _needs_value(self, *others: Any) -> NoReturn:
        raise TypeError("the value of a number is needed")

    __bool__ = __hash__ = __repr__ = __array__ = __getattr__ = _needs_value
    __array_ufunc__ = None  # so that a NumPy scalar leaves the arithmetic to it


def _define_for_numbers(name: str, reflects: bool) -> None:
    f = _operator(name)
    setattr(Number, f"__{name}__", lambda self, *other: self._compute(f, self, *other))
    if reflects:
        setattr(Number, f"__r{name}__", lambda self, other: self._compute(f, other, self))


for _name in (*_UFUNCS.values(), "floordiv", "mod"):
    _define_for_numbers(_name, reflects=True)
for _name in (*_COMPARISONS.values(), "neg", "pos", "abs"):
    _define_for_numbers(_name, reflects=False)
