"""SciPy's Bessel functions that have no kernels of their own: derivatives by count, `kn`, and lists of zeros."""

import math
import operator
import warnings
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np

from ..graph.operations import whole_order
from ..graph.promotion import REAL
from ..graph.tracing import NUMBERS, RECORDING, Traced, weakened
from ..scalar.formats import COMPLEX, FLOATS
from .dynamo import dynamo_node
from .eager import as_type
from .higher_derivatives import FAMILIES, MOST_TIMES, PRECISIONS, derivative
from .libraries import library_for, library_of, with_numbers
from .operators import function
from .recording.recorder import as_array
from .recording.stand_ins import Number, StandIn

_DOUBLES = frozenset((int, float, complex, np.float64, np.complex128))
_DOUBLE_DTYPES = frozenset(map(np.dtype, ("float64", "complex128")))


@dynamo_node
def jvp(v: Any, z: Any, n: SupportsIndex = 1) -> Any:
    """The n-th derivative of `jv(v, z)` in z."""
    return _derivative(jvp, "jv", v, z, n)


@dynamo_node
def yvp(v: Any, z: Any, n: SupportsIndex = 1) -> Any:
    """The n-th derivative of `yv(v, z)` in z."""
    return _derivative(yvp, "yv", v, z, n)


@dynamo_node
def ivp(v: Any, z: Any, n: SupportsIndex = 1) -> Any:
    """The n-th derivative of `iv(v, z)` in z."""
    return _derivative(ivp, "iv", v, z, n)


@dynamo_node
def kvp(v: Any, z: Any, n: SupportsIndex = 1) -> Any:
    """The n-th derivative of `kv(v, z)` in z."""
    return _derivative(kvp, "kv", v, z, n)


@dynamo_node
def h1vp(v: Any, z: Any, n: SupportsIndex = 1) -> Any:
    """The n-th derivative of `hankel1(v, z)` in z."""
    return _derivative(h1vp, "hankel1", v, z, n)


@dynamo_node
def h2vp(v: Any, z: Any, n: SupportsIndex = 1) -> Any:
    """The n-th derivative of `hankel2(v, z)` in z."""
    return _derivative(h2vp, "hankel2", v, z, n)


DERIVATIVES = {jvp: "jv", yvp: "yv", ivp: "iv", kvp: "kv", h1vp: "hankel1", h2vp: "hankel2"}


def _derivative(public: Callable[..., Any], op: str, v: Any, z: Any, n: SupportsIndex) -> Any:
    try:
        times = operator.index(n)
    except TypeError:
        raise TypeError(f"n must be a non-negative integer, not {type(n).__name__}") from None
    if not 0 <= times <= MOST_TIMES:
        raise ValueError(f"n must be a non-negative integer up to {MOST_TIMES}, not {times}")
    if times < 2:
        return function(op, "grad" if times else "value")(v, z)
    if _is_double(v) and _is_double(z):
        return _higher(op, v, z, times, 64)
    if isinstance(v, Traced) or isinstance(z, Traced):
        v, z = (x if type(x) in NUMBERS or isinstance(x, Traced) else as_array(x) for x in (v, z))
    else:
        library, leader = library_for((v, z))
        if (taken := library.take_over_function(public, op, (v, z), (times,))) is not NotImplemented:
            return taken
        v, z = with_numbers((v, z))
        v, z = (x if type(x) in NUMBERS or hasattr(x, "dtype") else library.accept(x, leader) for x in (v, z))
    # The work is done in the widest type, and rounded once.
    bits = _widest_bits(v, z)
    wide_v, wide_z = _widened(v, bits), _widened(z, bits)
    if wide_v is None or wide_z is None:
        return function(op, "grad")(v, z)  # which refuses the type
    if bits == 32 and isinstance(v, float):
        wide_v = np.float32(v)  # so that the order is shifted in the precision in which the kernel reads it
    total = _higher(op, wide_v, wide_z, times, bits)
    with np.errstate(all="ignore"):
        return total if wide_v is v and wide_z is z else _converted(total, _dtype_of(function(op, "grad")(v, z)))


@np.errstate(all="ignore")
def _higher(op: str, v: Any, z: Any, times: int, bits: int) -> Any:
    total = derivative(FAMILIES[op], function(op, "value"), function(op, "grad"), v, z, times, PRECISIONS[bits])
    return weakened(total, v, z)


def _is_double(x: Any) -> bool:
    return type(x) in _DOUBLES or (type(x) is np.ndarray and x.dtype in _DOUBLE_DTYPES)


def _widest_bits(v: Any, z: Any) -> int:
    """64, unless the library has no double precision."""
    _, _, bits, _ = RECORDING.get().promotion() if StandIn in (type(v), type(z)) else library_for((v, z))[0].promotion()
    return bits


def _dtype_of(x: Any) -> str:
    return RECORDING.get().dtype_of(x) if type(x) is StandIn else library_of(x).operand_type(x)[0]


def _converted(x: Any, dtype: str) -> Any:
    if type(x) is StandIn:
        return x if _dtype_of(x) == dtype else x.astype(dtype)
    return as_type(x, dtype)


def _widened(x: Any, bits: int) -> Any:
    """A number as it is, an array of numbers as floats of so many bits, and None for any other array."""
    if type(x) in NUMBERS or (isinstance(x, Traced) and type(x) is not StandIn):
        return x
    if (dtype := _dtype_of(x)) not in (*REAL, *COMPLEX):
        return None
    return _converted(x, f"complex{2 * bits}" if dtype in COMPLEX else f"float{bits}")


def _truncated(n: Any) -> Any:
    """An order of kn without its fraction. What is no real number is left for kv to refuse."""
    if type(n) is StandIn:
        return RECORDING.get().add(whole_order, (), n)
    if type(n) is Number:
        return whole_order(n)
    if isinstance(n, list | tuple):
        return list(map(_truncated, n))
    if not (math.isfinite(n) if isinstance(n, float) else _dtype_of(as_array(n)) in FLOATS):
        return n
    with np.errstate(invalid="ignore"):
        whole = whole_order(n if isinstance(n, float) else as_array(n))
    # Another library's array may be lazy, or on a GPU, so its values are not read.
    if isinstance(n, float | np.ndarray | np.generic) and np.any(whole < np.abs(n)):
        warnings.warn("floating point number truncated to an integer", RuntimeWarning, stacklevel=4)
    return whole


@dynamo_node
def kn(n: Any, x: Any, out: Any = None) -> Any:
    """`kv(n, x)` for a whole order. As in SciPy, any other order is truncated, with a RuntimeWarning in NumPy."""
    if type(n) not in (int, np.int64) and not (type(n) in (float, np.float64) and n.is_integer()):
        n = _truncated(n)
    kv = function("kv", "value")
    return kv(n, x) if out is None else kv(n, x, out)  # only the first form is served in C


def jn_zeros(n: float, nt: int) -> np.ndarray:
    """The first nt positive zeros of `jv(n, x)`, as a NumPy array. The order n need not be whole."""
    return _zeros("jn_zero", n, nt)


def yn_zeros(n: float, nt: int) -> np.ndarray:
    """The first nt positive zeros of `yv(n, x)`, as a NumPy array. The order n need not be whole."""
    return _zeros("yn_zero", n, nt)


def jnp_zeros(n: float, nt: int) -> np.ndarray:
    """The first nt positive zeros of `jvp(n, x)`, as a NumPy array. The order n need not be whole."""
    return _zeros("jnp_zero", n, nt)


def ynp_zeros(n: float, nt: int) -> np.ndarray:
    """The first nt positive zeros of `yvp(n, x)`, as a NumPy array. The order n need not be whole."""
    return _zeros("ynp_zero", n, nt)


def _zeros(op: str, n: float, nt: int) -> np.ndarray:
    if not all(map(np.isscalar, (n, nt))):
        raise ValueError(f"the arguments of {op}s must be scalars; {op}(v, index) takes arrays")
    if not (nt > 0 and nt % 1 == 0):
        raise ValueError(f"nt must be a positive integer, not {nt}")
    if not math.isfinite(n):
        raise ValueError(f"the order of {op}s must be finite, not {n}")
    order = abs(float(n)) if n % 1 == 0 else float(n)  # the sign of a whole order changes only the function's sign
    return function(op, "value")(order, np.arange(1.0, int(nt) + 1))
