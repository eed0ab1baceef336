"""pandas objects. Operands are aligned as in pandas' own arithmetic, and missing values travel as a mask."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from ..abi.dtypes import dtype_name
from ..api.libraries import library_of
from ..api.running.by_stage import Labels
from ..graph.graph import Graph
from ..graph.traits import Traits
from ..scalar.formats import HALVES
from .wrapper import OperatorCall, Wrapper, keeps_shape, run_unwrapped, sole_array

_LABELLED = (pd.Series, pd.DataFrame)
_VECTORS = (pd.Series, pd.Index, ExtensionArray)


def _dtypes(operand: Any) -> set[Any]:
    if isinstance(operand, pd.DataFrame):
        return set(operand.dtypes)
    return {operand.dtype} if isinstance(operand, _VECTORS) else set()


def _is_nullable(operand: Any) -> bool:
    return any(hasattr(dtype, "numpy_dtype") and dtype.na_value is pd.NA for dtype in _dtypes(operand))


def _common_type(operand: Any) -> np.dtype:
    dtypes = [getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)) for dtype in _dtypes(operand)]
    return np.result_type(*[dtype if isinstance(dtype, np.dtype) else object for dtype in dtypes] or [float])


def _bare(operand: Any) -> Any:
    if _is_nullable(operand):
        # Beside a nullable column, NaN in a NumPy one is missing too.
        return np.ma.array(operand.to_numpy(_common_type(operand), na_value=0), mask=np.asarray(operand.isna()))
    if isinstance(operand, pd.DataFrame):
        return operand.to_numpy(_common_type(operand))
    return operand.to_numpy() if isinstance(operand, _VECTORS) else operand


def _column(result: Any, operands: Sequence[Any]) -> Any:
    """A masked vector as a nullable one, in the operands' kind of storage."""
    if not np.ma.isMA(result):
        return result
    is_narrow = result.dtype.name in HALVES  # pandas has no nullable type for these
    column = pd.array(result.data.astype("float32") if is_narrow else np.ascontiguousarray(result.data), copy=False)
    column[np.ma.getmaskarray(result)] = pd.NA
    in_arrow = any(isinstance(dtype, pd.ArrowDtype) for each in operands for dtype in _dtypes(each))
    return column.astype(f"{column.dtype.numpy_dtype}[pyarrow]") if in_arrow else column


def _labelled(result: Any, operands: Sequence[Any]) -> Any:
    """The result of a call on vectors. It gets the index of the first Series, and the name that all share."""
    vectors = [each for each in operands if isinstance(each, _VECTORS)]
    if np.shape(result) != vectors[0].shape:
        return result
    names = {each.name for each in vectors if hasattr(each, "name")}
    column, name = _column(result, operands), names.pop() if len(names) == 1 else None
    for series in vectors:
        if isinstance(series, pd.Series):
            labelled = _like(series, column)
            labelled.name = name
            return labelled
    if any(isinstance(each, pd.Index) for each in vectors):
        return pd.Index(column, name=name)
    return pd.array(column, copy=False)


def _columns_of(operand: Any, shape: tuple[int, int]) -> Any:
    """What an operand holds for each of a frame's columns. A vector lies along a row."""
    if isinstance(operand, pd.DataFrame):
        return (column for _, column in operand.items())
    if np.isscalar(operand):
        return itertools.repeat(operand, shape[1])
    if _is_nullable(operand):
        return (pd.array(operand).take([place]) for place in range(shape[1]))
    array = np.asanyarray(operand)
    spread = np.broadcast_to(array, shape)
    return (np.ma.array(spread, mask=np.broadcast_to(array.mask, shape)) if np.ma.isMA(array) else spread).T


def _is_one_block(operand: Any) -> bool:
    """Whether one NumPy array holds it with no change of type."""
    if not isinstance(operand, pd.DataFrame):
        return not _is_nullable(operand)
    dtypes = _dtypes(operand)
    return len(dtypes) <= 1 and all(isinstance(dtype, np.dtype) for dtype in dtypes)


def _on_frames(call: OperatorCall, operands: Sequence[Any], frame: pd.DataFrame) -> list[Any]:
    if all(map(_is_one_block, operands)) or not frame.shape[1]:
        results = call.results(*map(_bare, operands))
    else:
        by_column = []
        for place, parts in enumerate(zip(*(_columns_of(each, frame.shape) for each in operands), strict=True)):
            upright = [part if np.isscalar(part) else _bare(part)[:, None] for part in parts]
            by_column.append([_column(result[:, 0], parts) for result in call.at((0, place)).results(*upright)])
        results = [pd.DataFrame(dict(enumerate(columns)), copy=False) for columns in zip(*by_column, strict=True)]
    return [_framed(result, frame.axes, frame) if np.shape(result) == frame.shape else result for result in results]


def _framed(result: Any, axes: Sequence[pd.Index], model: Any) -> pd.DataFrame:
    if np.ma.isMA(result):
        result = pd.DataFrame({place: _column(column, []) for place, column in enumerate(result.T)}, range(len(result)))
    make = model._constructor if model.ndim == 2 else model._constructor_expanddim
    return make(result, copy=False).set_axis(axes[0]).set_axis(axes[1], axis=1).__finalize__(model)


def _of_graph(result: Any, sources: Sequence[frozenset[tuple[int, int]]], operands: Sequence[Any]) -> Any:
    """A graph's result, labelled. `sources` has the (operand, axis) pairs that each of its axes comes from."""
    found = [[(operands[place], dimension) for place, dimension in sorted(own)] for own in sources]
    if result is np.ma.masked:
        return pd.NA
    if len(found) == 1 and found[0] and all(each.ndim == 1 for each, _ in found[0]):
        return _labelled(result, [each for each, _ in found[0]])
    firsts = [next(((each, axis) for each, axis in own if isinstance(each, _LABELLED)), None) for own in found]
    if len(found) > 2 or not any(firsts):
        return result
    model, _ = next(filter(None, firsts))
    axes = [
        first[0].axes[first[1]] if first else pd.RangeIndex(n) for first, n in zip(firsts, result.shape, strict=True)
    ]
    if len(axes) == 2:
        return _framed(result, axes, model)
    return pd.Series(_column(result, []), axes[0], copy=False).__finalize__(model).rename(None)


def _is_plain(operand: Any) -> bool:
    return isinstance(operand, pd.Series) and isinstance(operand.dtype, np.dtype)


def _like(series: pd.Series, result: Any) -> pd.Series:
    return series._constructor(result, index=series.index, copy=False).__finalize__(series)


def _gained_nan(operand: Any, aligned: Any) -> bool:
    """Whether aligning put NaN among integers or booleans, which a graph that was traced for them cannot take."""
    is_integer = isinstance(operand, _LABELLED) and _common_type(operand).kind in "biu"
    return is_integer and _dtypes(operand) != _dtypes(aligned)


def _nullable(operand: Any) -> Any:
    return operand.astype(pd.array(np.empty(0, _common_type(operand))).dtype)


class Pandas(Wrapper):
    name = "pandas"
    precedence = 3

    def aligned(self, operands: Sequence[Any]) -> Sequence[Any]:
        operands = list(operands)
        labelled = [place for place, each in enumerate(operands) if isinstance(each, _LABELLED)]
        first, *others = sorted(labelled, key=lambda place: -operands[place].ndim) or [0]
        # The first gathers every label, and then passes them to those that came before the last.
        for other in [*others, *others[:-1]]:
            axis = 1 if operands[first].ndim > operands[other].ndim else None
            operands[first], operands[other] = operands[first].align(operands[other], axis=axis)
        return operands

    def apply(self, call: OperatorCall, operands: Sequence[Any]) -> list[Any]:
        if _is_plain(x := sole_array(operands)):
            return [_like(x, y) for y in call.results(*[x.values if each is x else each for each in operands])]
        self.check_holds(operands)
        operands = self.aligned(operands)
        for frame in operands:
            if isinstance(frame, pd.DataFrame):
                return _on_frames(call, operands, frame)
        return [_labelled(result, operands) for result in call.results(*map(_bare, operands))]

    def in_parts(self, function: Callable[..., Any], operands: Sequence[Any], is_elementwise: bool) -> Any:
        if not is_elementwise or all(len(_dtypes(each)) <= 1 for each in operands):
            return NotImplemented
        self.check_holds(operands)
        operands = self.aligned(operands)
        frame = next(each for each in operands if isinstance(each, pd.DataFrame))
        columns = map(function, *(_columns_of(each, frame.shape) for each in operands))
        result = pd.DataFrame({place: column.array for place, column in enumerate(columns)}, copy=False)
        return _framed(result, frame.axes, frame)

    def disagreement(self, traits: Traits, operands: Sequence[Any]) -> str | None:
        own = [each for each in operands if library_of(each) is self]
        labelled = sorted((each for each in own if isinstance(each, _LABELLED)), key=lambda each: -each.ndim)
        if traits.has_methods:
            return "use the sum and mean of pandas, which skip NaN; use tvmops.sum and tvmops.mean"
        for each in labelled[1:]:
            if not all(a.equals(b) for a, b in zip(each.axes[::-1], labelled[0].axes[::-1], strict=False)):
                return "take pandas objects whose labels differ; align them first"
        if traits.has_axes and (not traits.is_transformed or any(each.ndim > 1 for each in own)):
            return "pair the axes of a DataFrame by position, as pandas would not; use to_numpy()"
        is_bare = all(map(_is_one_block, own)) and not any(map(np.ma.isMA, operands))
        if not is_bare and (traits.divides or not traits.is_transformed):
            return "divide columns of nullable or mixed types; use astype(float)"
        return super().disagreement(traits, operands)

    def take_over_graph(self, graph: Graph, operands: Sequence[Any]) -> list[Any]:
        if _is_plain(x := sole_array(operands)) and keeps_shape(graph, operands, x):
            return [_like(x, y) for y in run_unwrapped(graph, *[x.values if each is x else each for each in operands])]
        self.check_holds(operands)
        given, operands = operands, self.aligned(operands)
        if any(map(_gained_nan, given, operands)):
            nullable = [_nullable(x) if _gained_nan(x, y) else x for x, y in zip(given, operands, strict=True)]
            operands = self.aligned(nullable)
        arrays = [_bare(each) for each in operands]
        labels = Labels([
            [(place, axis) if library_of(each) is self else None for axis in range(np.ndim(each))]
            for place, each in enumerate(operands)
        ])  # fmt: skip
        results = zip(run_unwrapped(graph, *arrays), labels.of_results(graph), strict=True)
        return [_of_graph(result, sources, operands) for result, sources in results]

    def bare(self, array: Any, out: np.ndarray) -> np.ndarray:
        return _bare(array) if np.ma.isMA(out) else super().bare(array, out)

    def operand_type(self, array: Any) -> tuple[str, bool]:
        return dtype_name(array.dtype if _is_plain(array) else _common_type(array)), False


LIBRARY = Pandas()
