"""The objects that users call: one for each operator in the registry, and one for each of its gradients."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np
from numpy import empty, ndarray

from ..abi.dtypes import dtype_name
from ..abi.kernels import Kernel, computing_dtype, dtypes_of, kernel_dtype
from ..graph.tracing import Traced, WeakFloat, weakened
from ..ops import OPERATORS, Elementwise, OfOrder
from ..runtime.cpu import ONE_THREAD_BYTES, PLAIN, alone, storage_of
from ..runtime.modules import Compiled, load_kernel
from .dispatch import call
from .docstrings import describe

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_DOUBLE_SCALARS = frozenset((float, int, np.float64, np.int64, WeakFloat))
_PLAIN_KINDS = _DOUBLE_SCALARS | {ndarray}
_FEW = 4096  # elements, which are quicker copied whole than staged


class Function:
    """An operator or one of its gradients."""

    def __init__(self, op: str, mode: str) -> None:
        self.op, self.mode = op, mode
        self.__name__ = self.__qualname__ = op if mode == "value" else f"{mode}({op})"
        self.__module__ = "tvmops"
        self.__doc__ = describe(OPERATORS[op], mode, f"{self.__name__}{_plain_signature(type(self).__call__)}")
        self._ready: dict[np.dtype, Compiled] = {}
        """The CPU kernels that have served a NumPy type with no conversion, for the short way round `call`."""

    def __repr__(self) -> str:
        return f"<tvmops function {self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return function, (self.op, self.mode)

    def _remember(self, dtype: np.dtype) -> Compiled | None:
        kernel = Kernel(self.op, self.mode, dtype_name(dtype))
        if not dtype.isnative or kernel.dtype not in dtypes_of(self.op, self.mode):
            return None
        if kernel_dtype(self.op, kernel.dtype) != kernel.dtype:
            return None
        compiled, storage = load_kernel(kernel), storage_of(kernel)
        self._ready[dtype] = (
            compiled if storage == dtype else lambda *arrays: compiled(*[a.view(storage) for a in arrays])
        )
        return self._ready[dtype]


class ElementwiseFunction(Function):
    def __call__(self, x: Any, *, out: Any = None) -> Any:
        # The commonest calls have a microsecond to spend, so they are written out flat.
        if type(x) is ndarray and x.flags.num & PLAIN == PLAIN and (nbytes := x.nbytes) and x.ndim:
            dtype = x.dtype
            compiled = self._ready.get(dtype) or self._remember(dtype)
            if nbytes > ONE_THREAD_BYTES and compiled:
                compiled = alone(Kernel(self.op, self.mode, dtype_name(dtype)), compiled, nbytes)
            if compiled and (out is None or _suits(out, x)):
                y = empty(x.shape, dtype) if out is None else out
                if x.ndim == 1:
                    compiled(x, y)
                else:
                    compiled(x.ravel(), y.ravel())
                return y
        elif (type(x) is float or type(x) is WeakFloat) and out is None:
            return weakened(self(np.array([x]))[0])
        return call(self.op, self.mode, (x,), out)


class ElementwiseVjp(Function):
    def __call__(self, x: Any, dy: Any, *, out: Any = None) -> Any:
        if type(x) is type(dy) is ndarray and out is None and x.flags.num & dy.flags.num & PLAIN == PLAIN:
            dtype, shape = x.dtype, x.shape
            alike = dy.dtype == dtype and dy.shape == shape and shape and (nbytes := x.nbytes)
            compiled = (self._ready.get(dtype) or self._remember(dtype)) if alike else None
            if compiled and nbytes > ONE_THREAD_BYTES:
                compiled = alone(Kernel(self.op, self.mode, dtype_name(dtype)), compiled, nbytes)
            if compiled:
                dx = empty(shape, dtype)
                compiled(x.ravel(), dy.ravel(), dx.ravel())
                return dx
        return call(self.op, self.mode, (x, dy), out)


class OrderFunction(Function):
    def __init__(self, operator: OfOrder, mode: str) -> None:
        super().__init__(operator.name, mode)
        self._operator = operator

    def __call__(self, v: Any, x: Any, *, out: Any = None) -> Any:
        self._operator.check_order(v)
        if out is None and type(x) in _PLAIN_KINDS and (y := self._of_plain(v, x)) is not None:
            return y
        return call(self.op, self.mode, (v, x), out)

    def _of_plain(self, v: Any, x: Any) -> Any:
        """The short way round `call`, for numbers and small NumPy arrays that need no broadcast. Otherwise None."""
        if type(x) is not ndarray:
            if type(v) in _DOUBLE_SCALARS:
                return weakened(self._of_plain(v, np.array([x], _FLOAT64))[0], v, x)
            is_double = type(v) is ndarray and (v.dtype == _FLOAT64 or v.dtype.kind == "i")
            return self._of_plain(v, np.full(v.shape, x, _FLOAT64)) if is_double and v.size <= _FEW else None
        dtype, shape = x.dtype, x.shape
        if not (shape and x.flags.num & PLAIN == PLAIN and 0 < x.nbytes <= ONE_THREAD_BYTES):
            return None
        if type(v) is ndarray:
            if v.shape != shape or not (v.dtype == dtype or (dtype == _FLOAT64 and v.dtype.kind == "i")):
                return None
            order = (v if v.dtype == dtype and v.flags.num & PLAIN == PLAIN else v.astype(dtype)).ravel()
        elif dtype == _FLOAT32 and type(v) in (float, int):
            if computing_dtype(self.op, "float32", v) == "float64":
                return _narrowed(self._of_plain(v, x.astype(_FLOAT64))) if x.size <= _FEW else None
            order = np.array([v], dtype)
        elif dtype == _FLOAT64 and type(v) in _DOUBLE_SCALARS:
            order = np.array([v], dtype)
        else:
            return None
        if not (compiled := self._ready.get(dtype) or self._remember(dtype)):
            return None
        y = empty(shape, dtype)
        compiled(order, x.ravel(), y.ravel())
        return y


@np.errstate(all="ignore")
def _narrowed(y: ndarray) -> ndarray:
    return y.astype(_FLOAT32)


class TriangleFunction(Function):
    def __call__(self, a: Any, k: SupportsIndex = 0, *, out: Any = None) -> Any:
        return call(self.op, self.mode, (a,), out, k if type(k) is int else _diagonal(k))


class TriangleVjp(Function):
    def __call__(self, a: Any, dy: Any, k: SupportsIndex = 0, *, out: Any = None) -> Any:
        return call(self.op, self.mode, (a, dy), out, _diagonal(k))


def _suits(out: Any, x: ndarray) -> bool:
    """Whether a kernel can write to `out` as it is. If not, `call` finds a way or says what is wrong."""
    alike = type(out) is ndarray and out.flags.carray and out.shape == x.shape and out.dtype == x.dtype
    return alike and (out is x or not np.may_share_memory(x, out))


def _diagonal(k: Any) -> Any:
    # operator.index would fix a length that PyTorch keeps symbolic.
    if type(k) is int or type(k).__name__ == "SymInt" or isinstance(k, Traced):
        return k
    try:
        return operator.index(k)
    except TypeError:
        raise TypeError(f"k must be an integer, not {type(k).__name__}") from None


@functools.cache
def _plain_signature(method: Callable[..., Any]) -> inspect.Signature:
    _, *parameters = inspect.signature(method).parameters.values()
    return inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])


@functools.cache
def function(op: str, mode: str) -> Any:
    """The one object for an operator of the registry in a mode: "value", "vjp" or "grad"."""
    if isinstance(declared := OPERATORS[op], OfOrder):
        return OrderFunction(declared, mode)
    if isinstance(OPERATORS[op], Elementwise):
        return (ElementwiseVjp if mode == "vjp" else ElementwiseFunction)(op, mode)
    return (TriangleVjp if mode == "vjp" else TriangleFunction)(op, mode)
