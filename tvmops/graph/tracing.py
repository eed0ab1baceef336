"""The little that an eager call needs to know about tracing: whether an operand is traced, and weak numbers."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

RECORDING: ContextVar[Any] = ContextVar("recording", default=None)


class Traced:
    """A value of a function that is being traced. A call on one is recorded, not run."""

    def record(self, op: str, mode: str, operands: Sequence[Any], out: Any, whole_numbers: tuple[Any, ...]) -> Any:
        raise NotImplementedError


class WeakFloat(np.float64):
    """An operator's result on Python numbers. Like them, it takes the precision of a traced array that it meets."""


class WeakComplex(np.complex128):
    """The same for a complex result."""


_WEAK = {np.float64: WeakFloat, np.complex128: WeakComplex}
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_STRONG = {weak: strong for strong, weak in _WEAK.items()}
NUMBERS = frozenset((bool, int, float, complex, WeakFloat, WeakComplex))


def weakened(result: Any, *operands: Any) -> Any:
    """While a function is recorded, a result of numbers alone is a number too."""
    if RECORDING.get() is None or not NUMBERS.issuperset(map(type, operands)):
        return result
    return _WEAK[kind](result) if (kind := type(result)) in _WEAK else result.item() if kind is np.int64 else result


def strengthened(x: Any) -> Any:
    """The NumPy scalar that a weak one stands for, and anything else as it is."""
    return _STRONG[type(x)](x) if type(x) in _STRONG else x


def _staying_weak(name: str) -> Callable[..., Any]:
    def method(self: Any, *others: Any) -> Any:
        if others and isinstance(others[0], Traced):
            return NotImplemented  # its reflected method then sees that this number is weak
        return weakened(getattr(strengthened(self), name)(*map(strengthened, others)), *others)

    return method


for _kind, _python_kind in ((WeakFloat, float), (WeakComplex, complex)):
    for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg", "pos", "abs", *_COMPARISONS):
        for _method in filter(vars(_python_kind).__contains__, (f"__{_name}__", f"__r{_name}__")):
            setattr(_kind, _method, _staying_weak(_method))
    for _name in ("real", "imag"):
        setattr(_kind, _name, property(lambda self, part=_name: weakened(getattr(strengthened(self), part))))  # type: ignore[misc]
    for _name in ("conj", "conjugate"):
        setattr(_kind, _name, _staying_weak(_name))
