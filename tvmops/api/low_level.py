"""The operators as C functions for SciPy's integrators, which then never enter Python."""

import ctypes
import numbers
from ctypes import POINTER, c_double, c_int, c_void_p
from typing import Any

from ..abi.forks import fork_waits
from ..ops import OPERATORS
from ..runtime.scalars import Entry, entry_of, glue
from .operators import Function
from .transforms import Gradient

_OF_X = ctypes.CFUNCTYPE(c_double, c_double, c_void_p)
_WITH_ARGS = ctypes.CFUNCTYPE(c_double, c_int, POINTER(c_double), c_void_p)


class _Integrand(ctypes.Structure):
    _fields_ = (("entry", POINTER(Entry)), ("first", c_double))


def low_level_callable(f: Any, order: float | None = None) -> Any:
    """An operator, or a precompiled derivative of one, as a `scipy.LowLevelCallable` of a real x.

        quad(low_level_callable(tvmops.j0), 0, 10)
        quad(low_level_callable(tvmops.kv, 1.5), 1, 10)             # kv(1.5, x)
        quad(low_level_callable(tvmops.kv), 1, 10, args=(1.5,))     # the same

    A function of two arguments takes its first from `order`, or else from the integrator's one extra argument. With
    any other number of those it gives NaN, since C cannot raise.
    """
    own = f.precompiled() if isinstance(f, Gradient) else f
    if not isinstance(own, Function) or own.mode == "vjp":
        raise TypeError(f"low_level_callable takes one of tvmops' operators or a precompiled derivative, not {f!r}")
    signature = OPERATORS[own.op].signature
    count, results = len(signature.arrays), [result.dtype("float64") for result in signature.results]
    if signature.core_axes or count > 2 or results != ["float64"]:
        raise TypeError(f"a LowLevelCallable takes numbers and gives one real number, which {own.__name__} does not")
    if order is not None:
        if count == 1:
            raise TypeError(f"{own.__name__} takes no order")
        if not isinstance(order, numbers.Real):
            raise TypeError(f"the order must be a real number, not {type(order).__name__}")
        if signature.orders:
            signature.orders.check(own.op, float(order))
    if (kernel := own.task_on(*[1.0] * count).computing).dtype != "float64":
        raise TypeError(f"{own.__name__} is for complex numbers, and a LowLevelCallable takes real ones")
    integrand = _Integrand(ctypes.pointer(entry_of(kernel)), 0.0 if order is None else float(order))
    if count == 2 and order is None:
        c_function = _WITH_ARGS(("tvmops_integrand_with_args", glue()))
    else:
        c_function = _OF_X(("tvmops_integrand", glue()))
    with fork_waits():
        from scipy import LowLevelCallable

    return LowLevelCallable(c_function, ctypes.cast(ctypes.pointer(integrand), c_void_p))
