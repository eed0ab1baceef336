"""Calls on numbers, served in C: a Python `__call__` alone would take about as long as SciPy's whole call.

At its first call on numbers, an operator's object moves to a subclass whose call slot is `tvmops_call`, of
`compiler/scalar_calls.c`. That asks Python once for each combination of types, so the rules stay in `dispatch`.
"""

import ctypes
import functools
import gc
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_double, c_int, c_int32, c_ssize_t, c_uint, c_void_p, py_object
from typing import Any

import numpy as np

from ..graph.promotion import INEXACT
from ..graph.tracing import RECORDING
from ..ops import OPERATORS
from ..runtime.modules import chosen_modules
from ..runtime.scalars import MOST_SLOTS, Entry, address_of_function, entry_of, glue
from ..runtime.task import Task

_KINDS = (
    *(float, np.float64, int, complex, np.complex128, np.float32, np.complex64, bool),
    *(np.int64, np.int32, np.int16, np.int8, np.uint64, np.uint32, np.uint16, np.uint8),
)
SCALAR_TYPES = frozenset(_KINDS)
_MOST_INPUTS = 2
_TP_ALLOC, _TP_CALL, _TPFLAGS_BASETYPE = 47, 50, 1 << 10  # of Python's stable ABI


class _Python(ctypes.Structure):
    _fields_ = (
        ("head", c_ssize_t),
        ("none", c_void_p),
        ("recording", c_void_p),
        ("classes", c_void_p * len(_KINDS)),
        ("allocators", c_void_p * len(_KINDS)),
    )


class _ScalarPlan(ctypes.Structure):
    _fields_ = (("entry", POINTER(Entry)), ("results", c_int32), ("kinds", c_int32 * MOST_SLOTS))


class _Callable(ctypes.Structure):
    _fields_ = (
        *((name, py_object) for name in ("self", "in_python", "planner")),
        *((name, c_int32) for name in ("inputs", "has_order", "are_whole")),
        ("lowest", c_double),
        ("highest", c_double),
        ("next", c_void_p),
        ("plans", c_void_p * (2 * len(_KINDS) ** _MOST_INPUTS)),
    )


class _TypeSlot(ctypes.Structure):
    _fields_ = (("slot", c_int), ("function", c_void_p))


class _TypeSpec(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("sizes", c_int * 2), ("flags", c_uint), ("slots", POINTER(_TypeSlot)))


def _python_api(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    """With a prototype of its own, since other packages share the attributes of `ctypes.pythonapi`."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _kept(value: Any) -> Any:
    """Never freed, not even while Python shuts down, since C holds its address."""
    _python_api("Py_IncRef", None, py_object)(value)
    return value


@functools.cache
def _library() -> ctypes.PyDLL:
    python, slot_of = _Python.in_dll(glue(), "tvmops_python"), _python_api("PyType_GetSlot", c_void_p, py_object, c_int)
    python.head, python.none, python.recording = object.__basicsize__, id(None), id(_kept(RECORDING))
    python.classes[:] = [id(kind) for kind in _KINDS]
    python.allocators[:] = [slot_of(kind, _TP_ALLOC) for kind in _KINDS]
    return glue()


@functools.cache
def _class_called_in_c(base: type) -> type:
    slots = (_TypeSlot * 2)(_TypeSlot(_TP_CALL, address_of_function(_library().tvmops_call)))
    spec = _kept(_TypeSpec(f"{base.__module__}.{base.__name__}".encode(), (0, 0), _TPFLAGS_BASETYPE, slots))
    subclass = _python_api("PyType_FromSpecWithBases", py_object, POINTER(_TypeSpec), py_object)(spec, (base,))
    # torch.compile, `inspect` and subclasses must still find the Python `__call__`. `del` would reset the slot too.
    (attributes,) = gc.get_referents(vars(subclass))
    del attributes["__call__"]
    _python_api("PyType_Modified", None, py_object)(subclass)
    return subclass


def new_plan(task_on: Callable[..., Task], *numbers: Any) -> int:
    """The address of what C needs to know about calls on numbers of these types."""
    plan = _kept(_ScalarPlan())
    try:
        task = task_on(*numbers)
    except TypeError:
        return ctypes.addressof(plan)
    if task.kernel.dtype in INEXACT:
        kinds = [_KINDS.index(np.dtype(dtype).type) for dtype in task.kernel.result_dtypes]
        plan.entry, plan.results, plan.kinds[: len(kinds)] = ctypes.pointer(entry_of(task.computing)), len(kinds), kinds
    return ctypes.addressof(plan)


def serve_in_c(function: Any, inputs: int) -> None:
    """From now on, C gets the calls of an operator's object first."""
    if inputs > _MOST_INPUTS or "_callable" in vars(function) or not chosen_modules("cpu").modules:
        return
    base: Any = type(function)
    orders = OPERATORS[function.op].signature.orders
    planner = functools.partial(new_plan, function.task_on)
    own = _Callable(function, function.__call__, planner, inputs)
    if orders:
        own.has_order, own.are_whole, own.lowest, own.highest = True, orders.are_whole, orders.lowest, orders.highest
    if vars(function).setdefault("_callable", own) is own:  # or another thread has come first
        subclass = _class_called_in_c(base)
        _library().tvmops_add_callable(ctypes.byref(_kept(own)))
        function.__class__ = subclass
