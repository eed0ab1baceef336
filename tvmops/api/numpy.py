"""NumPy arrays and their subclasses, and whatever NumPy turns into an array."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..abi.dlpack import HOST_ARRAY_TYPES
from ..abi.dtypes import dtype_name, dtype_named
from ..runtime import cpu
from ..runtime.layout import Layout
from ..runtime.library import Library
from ..runtime.task import Task

_MOST_AXES = 64
_BARE = frozenset((np.ndarray, float, int))
_PLAIN = frozenset((np.ndarray, type(None)))
_OPERATORS = ("__add__", "__sub__", "__mul__", "__truediv__", "__pow__", "__neg__", "__lt__", "__eq__", "sum", "mean")


def _is_masked(kind: type) -> bool:
    return "numpy.ma" in sys.modules and issubclass(kind, np.ma.MaskedArray)


def subclass_disagreement(traits: Any, kind: type) -> str | None:
    """`Binding.disagreement` for a subclass of ndarray."""
    if _is_masked(kind):
        # Masked arithmetic also promotes in its own way. That matters only if the function could run without a graph.
        differs = traits.divides or (traits.has_arithmetic and not traits.is_transformed)
        return "take masked arrays, whose / and ** mask more elements; use x.filled()" if differs else None
    overrides = any(getattr(kind, name) is not getattr(np.ndarray, name) for name in _OPERATORS)
    if overrides and (traits.has_arithmetic or traits.has_methods or traits.has_axes):
        return f"take a {kind.__name__}, which has operators of its own; use np.asarray(x)"
    return None


def from_list(items: Sequence[Any]) -> np.ndarray:
    """As np.asarray, but masks are kept, and arrays are refused whose tangents or laziness would be lost."""
    from .libraries import library_of_class

    level, is_masked = items, False
    for _ in range(_MOST_AXES):
        kinds = set(map(type, level))
        for kind in kinds:
            if not (own := library_of_class(kind)).survives_in_list():
                raise TypeError(f"a list of {own.name} arrays would become a NumPy array; stack them in {own.name}")
            is_masked |= _is_masked(kind)
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            break
        nested = {id(item): item for item in level if isinstance(item, list | tuple)}
        level = [inner for item in nested.values() for inner in item]
    if is_masked:
        return np.ma.stack([from_list(item) if isinstance(item, list | tuple) else item for item in items])
    return np.asarray(items)


class NumPyLike(Library):
    """The types and promotion that NumPy and CuPy share."""

    def dtype_of(self, array: Any) -> str:
        return dtype_name(array.dtype)

    def default_float(self) -> str:
        return "float64"

    def snapshot(self, array: Any, earlier: Any) -> Any:
        if type(array) is not np.ndarray:
            return array.copy() if hasattr(array, "copy") else array
        if earlier is not None and earlier.shape == array.shape and earlier.tobytes() == array.tobytes():
            return earlier
        # An element that broadcasting repeats is copied only once.
        stored = array[tuple(slice(None if stride else 1) for stride in array.strides)] if 0 in array.strides else array
        return array.copy("K") if stored is array else np.broadcast_to(stored.copy("K"), array.shape)

    def product_type(self, dtype: str, x: Any, dy: Any) -> str:
        # np.promote_types has no answer for bfloat16 with float16 or int32 before ml_dtypes 0.7.
        return dtype_name(np.multiply.resolve_dtypes((dtype_named(dtype), dy.dtype, None))[-1])


class NumPy(NumPyLike):
    name = "NumPy"
    precedence = 0
    array_type = np.ndarray

    def take_over_graph(self, graph: Any, operands: Sequence[Any]) -> list[Any]:
        from ..runtime.graph_on_numpy import run_on_numpy
        from .running.masked import run_masked

        arrays = [x if type(x) in (bool, int, float) else self.accept(x, None) for x in operands]
        subclassed = [x for x in arrays if isinstance(x, np.ndarray) and type(x) is not np.ndarray]
        if any(_is_masked(type(array)) for array in subclassed):
            return [result if result.ndim else result[()] for result in run_masked(graph, arrays)]
        results = run_on_numpy(graph, [np.asarray(x) if isinstance(x, np.ndarray) else x for x in arrays])
        return [_wrapped(result, subclassed) if subclassed and result.ndim else result for result in results]

    def disagreement(self, traits: Any, operands: Sequence[Any]) -> str | None:
        for kind in set(map(type, operands)) - _BARE:
            if reason := issubclass(kind, np.ndarray) and subclass_disagreement(traits, kind):
                return reason
        return None

    def transposed(self, array: Any, shape: tuple[int, ...], axes: Sequence[int]) -> Any:
        if _is_masked(type(array)) and array.shape != shape:
            array = np.ma.array(np.broadcast_to(array.data, shape), mask=np.broadcast_to(array.mask, shape))
        return super().transposed(array, shape, axes)

    def accept(self, value: Any, leader: Any) -> np.ndarray:
        kind = type(value)
        if kind is np.ndarray:
            return value
        if isinstance(value, np.ndarray):
            if kind.__array_ufunc__ is not np.ndarray.__array_ufunc__:
                raise TypeError(
                    f"{kind.__name__} gives NumPy's functions a meaning of its own (__array_ufunc__), which "
                    "tvmops would ignore; pass np.asarray(x) to compute on its bare numbers"
                )
            return value
        if isinstance(value, list | tuple):
            return from_list(value)
        if hasattr(kind, "__cuda_array_interface__") or (
            hasattr(kind, "__dlpack_device__") and value.__dlpack_device__()[0] not in HOST_ARRAY_TYPES
        ):
            raise TypeError(
                f"a {kind.__name__} on a GPU is not supported, and tvmops never copies to the host; "
                "pass a view of it from torch.from_dlpack or cupy.asarray"
            )
        if hasattr(kind, "__dask_graph__"):
            raise TypeError(
                f"a lazy {kind.__name__} would be computed whole; pass a Dask array, or use its map_partitions"
            )
        if hasattr(kind, "__dlpack__") and not hasattr(kind, "__array__"):
            return np.from_dlpack(value)
        return np.asanyarray(value)

    def constant(self, number: complex, dtype: str, beside: Any) -> np.ndarray:
        return np.array(float(number) if isinstance(number, int) else number, dtype_named(dtype))

    def layout_of(self, array: np.ndarray) -> Layout:
        return cpu.layout_of(array)

    def overlaps_itself(self, out: np.ndarray) -> bool:
        return not out.flags.forc and super().overlaps_itself(out)

    def check_out(self, out: np.ndarray) -> None:
        if not out.flags.writeable:
            raise ValueError("out is read-only")

    def run(self, task: Task, inputs: Sequence[np.ndarray], outs: Sequence[np.ndarray | None]) -> list[Any]:
        if not _PLAIN.issuperset(map(type, inputs)) or not _PLAIN.issuperset(map(type, outs)):
            return _run_on_subclasses(task, inputs, outs)
        results = _filled(task, inputs, outs)
        return results if task.shape else list(map(_returned, results, outs))


def _filled(task: Task, inputs: Sequence[np.ndarray], outs: Sequence[np.ndarray | None]) -> list[np.ndarray]:
    results, are_new = [], True
    for at, dtype in enumerate(task.kernel.result_dtypes):
        if (out := outs[at]) is not None:
            are_new = False
        elif (model := cpu.layout_model(task.shape, inputs)) is not None:
            out = np.empty_like(model, dtype_named(dtype))
        results.append(np.empty(task.shape, dtype_named(dtype)) if out is None else out)
    cpu.run(task, inputs, results, are_new)
    return results


def _run_on_subclasses(task: Task, inputs: Sequence[np.ndarray], outs: Sequence[np.ndarray | None]) -> list[Any]:
    """Where an input or an out belongs to a subclass."""
    subclassed = [array for array in inputs if type(array) is not np.ndarray]
    masked = [array for array in subclassed if _is_masked(type(array))]
    if masked and not all(out is None or _is_masked(type(out)) for out in outs):
        raise TypeError("out must be a masked array, or the input's mask would be lost")
    results = _filled(task, list(map(np.asarray, inputs)), [None if out is None else np.asarray(out) for out in outs])
    return [_returned(result, outs[at], subclassed, masked) for at, result in enumerate(results)]


def _returned(result: np.ndarray, out: Any, subclassed: Sequence[Any] = (), masked: Sequence[Any] = ()) -> Any:
    """A result as a ufunc would return it: in `out`, as a scalar, or in the inputs' subclass and with their masks."""
    if out is not None:
        if _is_masked(type(out)):
            _mask_like(out, masked)
        return out
    if not subclassed:
        return result if result.shape else result[()]
    wrapped = _wrapped(result, masked or subclassed)
    if masked:
        _mask_like(wrapped, masked)
        return np.ma.masked if not result.shape and np.ma.is_masked(wrapped) else wrapped
    return wrapped


def _wrapped(result: np.ndarray, subclassed: Sequence[np.ndarray]) -> Any:
    return max(subclassed, key=lambda array: array.__array_priority__).__array_wrap__(result)


def _mask_like(result: Any, masked: Sequence[np.ndarray]) -> None:
    """Mask what is masked in any input, and nothing else."""
    mask: Any = np.ma.nomask
    for array in masked:
        mask = mask | np.ma.getmask(array)
    if mask is not np.ma.nomask or result.mask is not np.ma.nomask:
        result.mask = np.broadcast_to(mask, result.shape)


LIBRARY: Library = NumPy()
