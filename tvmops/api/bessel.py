"""SciPy's Bessel functions that have no kernels of their own: derivatives by count, `kn`, and lists of zeros."""

import functools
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
from .eager import as_type, where
from .libraries import library_for, library_of, with_numbers
from .operators import function
from .recording.recorder import as_array
from .recording.stand_ins import Number, StandIn

# 2 f'(v) = a f(v - 1) + b f(v + 1), with these signs a and b (DLMF 10.6.1 and 10.29.1).
SIGNS = {"jv": (1, -1), "yv": (1, -1), "hankel1": (1, -1), "hankel2": (1, -1), "iv": (1, 1), "kv": (-1, -1)}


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
    if times < 0:
        raise ValueError(f"n must be a non-negative integer, not {times}")
    if times < 2:
        return function(op, "grad" if times else "value")(v, z)
    if isinstance(v, Traced) or isinstance(z, Traced):
        v, z = (x if type(x) in NUMBERS or isinstance(x, Traced) else as_array(x) for x in (v, z))
    else:
        library, leader = library_for((v, z))
        if (taken := library.take_over_function(public, op, (v, z), (times,))) is not NotImplemented:
            return taken
        v, z = with_numbers((v, z))
        v, z = (x if type(x) in NUMBERS or hasattr(x, "dtype") else library.accept(x, leader) for x in (v, z))
    # Shifting a narrow order would round it, so the sum is taken in the widest type and rounded once.
    wide_v, wide_z = _widened(v), _widened(z)
    with np.errstate(all="ignore"):
        total = _sum_over_orders(op, wide_v, wide_z, times)
        return total if wide_v is v and wide_z is z else _converted(total, _dtype_of(function(op, "grad")(v, z)))


def _sum_over_orders(op: str, v: Any, z: Any, times: int) -> Any:
    """The recurrence of `SIGNS`, applied times - 1 times to the first derivative.

    Its terms cancel only near a turning point, |z| = |v|, by about |v|^(1/3) for each application. Starting from the
    derivative's own kernel saves one of those. The differential equation would instead cancel at small z.
    """
    (below, above), steps, slope = SIGNS[op], times - 1, function(op, "grad")
    slopes = [slope(v + (2 * up - steps), z) for up in range(times)]
    signed = [each if below ** (steps - up) * above**up > 0 else -each for up, each in enumerate(slopes)]
    total = functools.reduce(operator.add, (math.comb(steps, up) / 2**steps * each for up, each in enumerate(signed)))
    if isinstance(total, np.generic | Number) and total == total:  # a Number makes jit run on the numbers themselves
        return total
    if type(total) is np.ndarray and not np.isnan(total).any():
        return total
    # A weight times a complex infinity has a NaN part, so such terms are added without their weights.
    unweighted = functools.reduce(operator.add, signed)
    # Near z = 0 several terms may overflow with opposite signs. The one with the strongest pole then decides.
    lowest, highest = signed[0], signed[-1]
    strongest = lowest if op in ("jv", "iv") else where(v < 0, where(abs(lowest) > 0, lowest, highest), highest)
    return weakened(where(total != total, where(unweighted != unweighted, strongest, unweighted), total), v, z)


def _dtype_of(x: Any) -> str:
    return RECORDING.get().dtype_of(x) if type(x) is StandIn else library_of(x).operand_type(x)[0]


def _converted(x: Any, dtype: str) -> Any:
    if type(x) is StandIn:
        return x if _dtype_of(x) == dtype else x.astype(dtype)
    return as_type(x, dtype)


def _widened(x: Any) -> Any:
    """A number as it is, and an array in double precision, if its library has that."""
    if type(x) in NUMBERS or (isinstance(x, Traced) and type(x) is not StandIn):
        return x
    if (dtype := _dtype_of(x)) not in (*REAL, *COMPLEX):
        return x  # for the operator to refuse
    _, _, bits, _ = RECORDING.get().promotion() if type(x) is StandIn else library_of(x).promotion()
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
