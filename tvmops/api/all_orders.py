"""`all_orders`: a Bessel function at many neighbouring orders, by its recurrence."""

import functools
import numbers
import operator
from collections.abc import Callable
from typing import Any, SupportsFloat, SupportsIndex

import numpy as np

from ..abi.tables import FUNCTIONS, Table
from ..graph.tracing import Traced
from ..ops import OPERATORS
from ..ops.bessel.complex.functions import HIGHEST_ORDER
from ..ops.signature import Orders
from ..runtime import tables
from ..runtime.cpu import narrowed
from ..runtime.library import Library
from ..scalar.formats import COMPLEX, HALVES
from .dispatch import NUMBERS, task_of
from .dynamo import dynamo_is_tracing, dynamo_node
from .libraries import library_of
from .numpy import LIBRARY as NUMPY
from .operators import Function

MOST_ORDERS = 1_000_000
_DOUBLES = np.dtype(float), np.dtype(complex)


class AllOrders:
    """What `all_orders` returns: a function of z, whose result has the orders along a new first axis."""

    def __init__(self, op: str, count: int, start: float) -> None:
        self.op, self.count, self.start = op, count, start

    def __repr__(self) -> str:
        return f"tvmops.all_orders({self.op}, {self.count}, start={self.start:g})"

    def __call__(self, z: Any) -> Any:
        if type(z) is float or type(z) is complex or (type(z) is np.ndarray and z.dtype in _DOUBLES):  # noqa: SIM102
            if not dynamo_is_tracing():
                return tables.on_numpy(Table(self.op, self.count, self.start), np.asarray(z))
        return _checked_call(self.op, self.count, self.start, z)


def all_orders(f: Callable[..., Any], count: SupportsIndex, start: SupportsFloat = 0) -> AllOrders:
    """A function of z that gives f at the orders start, start + 1 and so on, as an array of shape (count, *z.shape).

    f is one of jv, jn, yv, yn, jve, yve, iv, ive, kv, kve, hankel1, hankel2, hankel1e, hankel2e and the four spherical
    functions. The entries have f's types and error bounds, and cost far less than calls of f do. The count is at most
    10^6, and every order must be one that f takes, from -10^6 to 10^6.

    PyTorch and JAX can differentiate it by z any number of times. `tvmops.jit`, `grad` and `vmap` cannot trace it.
    """
    if not (isinstance(f, Function) and f.mode == "value" and f.op in FUNCTIONS):
        raise TypeError(f"all_orders takes one of tvmops' functions {', '.join(FUNCTIONS)}; not {f!r}")
    if dynamo_is_tracing():  # the call makes the checks
        return AllOrders(FUNCTIONS[f.op], count, start)  # type: ignore[arg-type]
    return AllOrders(*_checked(FUNCTIONS[f.op], count, start))


def _checked(op: str, count: Any, start: Any) -> Table:
    try:
        count = operator.index(count)
    except TypeError:
        raise TypeError(f"count must be an integer, not {type(count).__name__}") from None
    if not 0 <= count <= MOST_ORDERS:
        raise ValueError(f"count must be from 0 to {MOST_ORDERS:,}, not {count}")
    if not isinstance(start, numbers.Real) and type(start).__name__ not in ("SymInt", "SymFloat"):
        raise TypeError(f"start must be a real Python or NumPy number, not {type(start).__name__}")
    orders = _orders_of(op)
    if not (orders.has(start) and orders.has(start + max(count - 1, 0))):
        raise ValueError(f"each order of all_orders({op}) must be {orders}, but {count} are asked for from {start}")
    return Table(op, count, float(start))


@functools.cache
def _orders_of(op: str) -> Orders:
    own = OPERATORS[op].signature.orders
    assert own
    return Orders(max(own.lowest, -HIGHEST_ORDER), min(own.highest, HIGHEST_ORDER), own.are_whole)


@dynamo_node
def _checked_call(op: str, count: int, start: float, z: Any) -> Any:
    return tabulate(_checked(op, count, start), z)


def tabulate(table: Table, z: Any) -> Any:
    """The table for any library's z."""
    if isinstance(z, Traced):
        raise TypeError(
            "all_orders adds an axis, which tvmops.jit, grad, vjp, vmap and export cannot trace. Call it outside and "
            "pass the table in, differentiate it with PyTorch or JAX, or call the function on an array of orders"
        )
    library = library_of(z)
    return _on_numpy(table, z) if library is NUMPY else library.take_over_table(table, z)


def types_of(library: Library, table: Table, z: Any) -> tuple[str, list[str]]:
    """The type that z is converted to, and those that the kernel's result then goes through, as for the function."""
    kernel = task_of(library, z, table.op, "value", (0, z))[0].kernel
    (dtype,) = kernel.result_dtypes
    narrowing = ["float32", dtype] if dtype in HALVES else [] if dtype in ("float64", "complex128") else [dtype]
    return "complex128" if kernel.dtype in COMPLEX else "float64", narrowing


def _on_numpy(table: Table, z: Any) -> np.ndarray:
    z = np.asarray(z if type(z) is complex else float(z)) if type(z) in NUMBERS else NUMPY.accept(z, None)
    wide, narrowing = types_of(NUMPY, table, z)
    result = tables.on_numpy(table, np.asarray(z, wide))
    result = narrowed(result, narrowing) if narrowing else result
    if type(z) is not np.ndarray and np.ma.isMA(z):
        return np.ma.array(result, mask=np.broadcast_to(np.ma.getmaskarray(z), result.shape).copy())
    return result
