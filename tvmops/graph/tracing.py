"""What an operator's call needs to know of a function that is being recorded."""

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
    """A function of Python numbers alone. Like them, it takes the type of a traced array that it meets."""


NUMBERS = frozenset((bool, int, float, WeakFloat))


def weakened(result: Any, *operands: Any) -> Any:
    """While a function is recorded, a result of numbers alone is a number too."""
    if RECORDING.get() is None or not NUMBERS.issuperset(map(type, operands)):
        return result
    return WeakFloat(result) if type(result) is np.float64 else result.item() if type(result) is np.int64 else result


def _staying_weak(method: Callable[..., Any]) -> Callable[..., Any]:
    def weak(self: WeakFloat, *others: Any) -> Any:
        result = method(np.float64(self), *(np.float64(x) if type(x) is WeakFloat else x for x in others))
        return weakened(result, *others)

    return weak


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg", "pos", "abs"):
    for _method in filter(vars(float).__contains__, (f"__{_name}__", f"__r{_name}__")):
        setattr(WeakFloat, _method, _staying_weak(getattr(np.float64, _method)))
