"""The objects that users call: one for each operator in the registry, and one for each of its precompiled modes."""

import functools
import inspect
import operator
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray  # noqa: F401 - each `__call__` uses it

from ..abi.kernels import is_float32
from ..graph.tracing import Traced, WeakFloat
from ..ops import OPERATORS
from ..runtime.planned import plan_on_numpy, written_out
from ..runtime.task import Task
from .dispatch import call, task_of
from .docstrings import array_names, describe, parameters_of
from .dynamo import dynamo_is_tracing
from .libraries import numba_type_of
from .numpy import LIBRARY as NUMPY
from .scalars import SCALAR_TYPES, serve_in_c

_PLAIN_TYPES = frozenset((np.ndarray, WeakFloat, *SCALAR_TYPES))


class Function:
    """An operator or one of its gradients. `_class_for` gives it a `__call__` with the operator's parameters."""

    def __init__(self, op: str, mode: str) -> None:
        self.op, self.mode = op, mode
        self.__name__ = self.__qualname__ = op if mode == "value" else f"{mode}({op})"
        self.__module__ = "tvmops"
        self.__doc__ = describe(op, mode)
        self._orders = OPERATORS[op].signature.orders
        self._call: Callable[..., Any] = call
        """What serves a call that has no fast path."""
        self._plans: dict[Hashable, Callable[..., Any]] = {}
        """The fast paths for NumPy, by the type of each operand."""

    if TYPE_CHECKING:

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    def __repr__(self) -> str:
        return f"<tvmops function {self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return function, (self.op, self.mode)

    @property
    def _numba_type_(self) -> Any:
        return numba_type_of(self)

    def task_on(self, *operands: Any) -> Task:
        """The work of a call on numbers or NumPy's arrays. Raises TypeError if no kernel does it."""
        return task_of(NUMPY, None, self.op, self.mode, operands)[0]

    def _unplanned(self, *operands_and_out: Any) -> Any:
        return self._call(self.op, self.mode, operands_and_out[:-1], operands_and_out[-1])

    def _planned(self, key: Hashable, *operands: Any) -> Callable[..., Any]:
        return self._plans.setdefault(key, plan_on_numpy(self.task_on(*operands), operands, self._unplanned))

    def _new_plan(self, key: Hashable, *operands: Any) -> Callable[..., Any]:
        def by_order(v: float, *others_and_out: Any) -> Any:
            own = key, is_float32(v)
            return (self._plans.get(own) or self._planned(own, v, *others_and_out[:-1]))(v, *others_and_out)

        if not dynamo_is_tracing() and SCALAR_TYPES.issuperset(map(type, operands)):
            serve_in_c(self, len(operands))
        if type(operands[0]) is int and len(OPERATORS[self.op].signature.arrays) == 1:
            return self._plans.setdefault(key, self._unplanned)  # NumPy gives it a type by its value
        is_double = getattr(operands[-1], "dtype", np.float64) in (np.float64, np.complex128)
        if self._orders and type(operands[0]) in (int, float) and not is_double:
            return self._plans.setdefault(key, by_order)  # an order is never rounded, so its value chooses the kernel
        return self._planned(key, *operands)


class _SphericalFunction(Function):
    """It shows SciPy's parameters, n and z. They can also be passed as v and x, like those of the other functions."""

    __signature__ = inspect.signature(lambda n, z, derivative=False, *, out=None: None)

    def __init__(self, op: str, mode: str) -> None:
        super().__init__(op, mode)
        self._slope = function(op, "grad")

    def _one_of(self, name: str, value: Any, other_name: str, other: Any) -> Any:
        if (value is None) == (other is None):
            raise TypeError(f"{self.op} needs the argument {name}, or {other_name} in its place, and not both")
        return other if value is None else value


@functools.cache
def _class_for(
    parameters: tuple[str, ...], arrays: tuple[str, ...], whole_numbers: tuple[str, ...], takes_order: bool
) -> type[Function]:
    """`__call__` is written out, as a dataclass's `__init__` is: real parameters are quicker than `*args`."""
    operands = ", ".join(arrays)
    body = ["out = (out, *other_outs) if other_outs else out"] * ("*other_outs" in parameters)
    if "derivative=False" in parameters:
        parameters = ("n=None", "z=None", *parameters[2:], "v=None", "x=None")
        body += ["if n is None or z is None or v is not None or x is not None:"]
        body += ["    n, z = self._one_of('n', n, 'v', v), self._one_of('z', z, 'x', x)"]
        body += ["if derivative:", "    return self._slope(n, z) if out is None else self._slope(n, z, out=out)"]
    body += [f"self._orders.check(self.op, {arrays[0]})"] * takes_order
    if not whole_numbers:
        body += [
            f"if {' and '.join(f'type({x}) in _PLAIN_TYPES' for x in reversed(arrays))}:",
            f"    key = {', '.join(f'{x}.dtype if type({x}) is ndarray else type({x})' for x in arrays)}",
            f"    return (self._plans.get(key) or self._new_plan(key, {operands}))({operands}, out)",
        ]
    numbers = "".join(f"{name} if type({name}) is int else _whole_number({name}, {name!r}), " for name in whole_numbers)
    body += [f"return self._call(self.op, self.mode, ({operands},), out, ({numbers}))"]
    base = _SphericalFunction if "derivative=False" in parameters else Function
    return type("Function", (base,), {"__call__": written_out("__call__", ["self", *parameters], body, globals())})


def _whole_number(number: Any, name: str) -> Any:
    # operator.index would fix a length that PyTorch keeps symbolic.
    if type(number).__name__ == "SymInt" or isinstance(number, Traced):
        return number
    try:
        return operator.index(number)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(number).__name__}") from None


@functools.cache
def function(op: str, mode: str) -> Any:
    """The one object for an operator of the registry in one of its signature's modes, such as "value" or "grad"."""
    signature = OPERATORS[op].signature
    arrays = array_names(op, mode)
    own_class = _class_for(parameters_of(op, mode), arrays, signature.whole_numbers, bool(signature.orders))
    return own_class(op, mode)
