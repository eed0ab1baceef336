"""xarray's labelled arrays. Operands are matched by dimension and coordinate, as for a ufunc."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..abi.dtypes import dtype_name
from ..api.dispatch import unpacked
from ..api.libraries import library_of
from ..api.running.by_stage import Labels
from ..graph.graph import Graph
from ..graph.traits import Traits
from .wrapper import OperatorCall, Wrapper, keeps_shape, run_unwrapped, sole_array

_ARRAYS = (xr.DataArray, xr.Variable)


def _unless_pandas(operand: Any) -> Any:
    """A pandas operand is paired by position, as in xarray. apply_ufunc would take a Series for a Dataset."""
    return np.asarray(operand) if library_of(operand).name == "pandas" else operand


def _attrs_rule() -> Any:
    """Which attributes a result keeps, as in xarray's arithmetic."""
    return "drop" if xr.get_options()["keep_attrs"] is False else "drop_conflicts"


def _apply_ufunc(function: Any, operands: Sequence[Any], **options: Any) -> Any:
    join = xr.get_options()["arithmetic_join"]
    return xr.apply_ufunc(
        function,
        *map(_unless_pandas, operands),
        join=join,
        dataset_join=join,
        dataset_fill_value=np.nan,
        keep_attrs=_attrs_rule(),
        dask="allowed",
        **options,
    )


def _kept_attrs(sources: Sequence[Any]) -> dict[Any, Any]:
    if len(sources) == 1:
        return {} if _attrs_rule() == "drop" else dict(sources[0].attrs)
    return xr.merge([xr.Dataset(attrs=each.attrs) for each in sources], combine_attrs=_attrs_rule()).attrs


def _laid_out(operand: Any, dims: Sequence[Any] | None) -> tuple[Any, list[Any]]:
    """Its array and the names of its axes: as they are, or in the order of `dims` with a nameless one for each gap."""
    if not isinstance(operand, _ARRAYS):
        return _unless_pandas(operand), [None] * np.ndim(operand)
    if dims is None:
        return operand.data, list(operand.dims)
    names = [dim if dim in operand.dims else None for dim in dims]
    data = operand.transpose(*(name for name in names if name is not None)).data
    index = tuple(None if name is None else slice(None) for name in names)
    return data[(*index, ...)] if None in names else data, names


def _pairs_by_name(graph: Graph, arrays: Sequence[Any], labels: Labels) -> bool:
    try:
        graph.result_shapes([np.shape(array) for array in arrays])
    except (ValueError, IndexError):
        return False
    return all(len(names) <= 1 for stage in graph.program.stages for names in labels(stage.domain).values())


def _run_graph(graph: Graph, operands: Sequence[Any]) -> list[Any]:
    """Operands keep their own axes, as `axis` counts them, unless that would pair dimensions of different names."""
    labelled = [each for each in operands if isinstance(each, xr.DataArray)]
    labelled = list(xr.align(*labelled, join=xr.get_options()["arithmetic_join"], copy=False))
    remaining = iter(labelled)
    operands = [next(remaining) if isinstance(each, xr.DataArray) else each for each in operands]
    named = [each for each in operands if isinstance(each, _ARRAYS)]
    dims = list(dict.fromkeys(dim for each in named for dim in each.dims))
    for order in [dims] if graph.is_pointwise else [None, dims]:
        arrays, names = zip(*(_laid_out(each, order) for each in operands), strict=True)
        if _pairs_by_name(graph, arrays, labels := Labels(names)):
            break
    else:
        graph.result_shapes([np.shape(array) for array in arrays])
        raise ValueError("the function pairs dimensions of different names; a sum may need keepdims=True")
    coords = xr.merge([each.coords.to_dataset() for each in labelled], compat="minimal", join="exact")
    name = labelled[0].name if len({each.name for each in labelled}) == 1 else None

    def wrapped(result: Any, found: Sequence[frozenset[Any]]) -> Any:
        known = [name for own in found for name in own]
        gaps = [order is not None and not own and n == 1 for own, n in zip(found, np.shape(result), strict=True)]
        # A dimension that keepdims left keeps its name, but not its coordinates.
        spare = [dim if dim not in known and len(found) == len(dims) else None for dim in (*dims, *[None] * len(found))]
        own_dims = [next(iter(own), spare[axis] or f"dim_{axis}") for axis, own in enumerate(found) if not gaps[axis]]
        if len(set(own_dims)) < len(own_dims):
            raise ValueError(f"the result would have a dimension twice: {own_dims}")
        data = result[tuple(0 if gap else slice(None) for gap in gaps)] if any(gaps) else result
        variable = xr.Variable(own_dims, data, _kept_attrs(named))
        kept = coords.drop_dims([dim for dim in coords.dims if dim not in known]).coords
        return xr.DataArray(variable, kept, name=name) if labelled else variable

    return list(map(wrapped, run_unwrapped(graph, *arrays), labels.of_results(graph)))


def _by_variable(function: Callable[[list[Any]], list[Any]], operands: Sequence[Any], count: int) -> list[xr.Dataset]:
    """A Dataset for each of the function's `count` results, with the variables that all the operands' have."""
    datasets = [each for each in operands if isinstance(each, xr.Dataset)]
    results = {
        name: function([each[name] if isinstance(each, xr.Dataset) else each for each in operands])
        for name in datasets[0].data_vars
        if all(name in dataset for dataset in datasets)
    }
    used = {dim for each in datasets for variable in each.data_vars.values() for dim in variable.dims}
    # These are on no variable, so no result has brought them along.
    spare = {name: c for each in datasets for name, c in each.coords.items() if c.dims and used.isdisjoint(c.dims)}
    return [
        xr.Dataset({name: own[place] for name, own in results.items()}, spare, _kept_attrs(datasets))
        for place in range(count)
    ]


def _is_plain(operand: Any) -> bool:
    return type(operand) is xr.DataArray and type(operand.data) is np.ndarray


def _like(array: xr.DataArray, result: Any) -> xr.DataArray:
    labelled = array.copy(deep=False, data=result)
    labelled.variable.attrs, labelled.variable.encoding = _kept_attrs([array]), {}
    return labelled


class Xarray(Wrapper):
    name = "xarray"
    precedence = 4

    def apply(self, call: OperatorCall, operands: Sequence[Any]) -> Sequence[Any]:
        if _is_plain(x := sole_array(operands)):
            return [_like(x, y) for y in call.results(*[x.data if each is x else each for each in operands])]
        apply = functools.partial(_apply_ufunc, call, output_core_dims=[()] * len(call.signature.results))
        if any(isinstance(each, xr.DataTree) for each in operands):  # an older apply_ufunc takes one for a Dataset
            return unpacked(xr.map_over_datasets(lambda *datasets: apply(datasets), *operands))
        if call.signature.core_axes and hasattr(operands[0], "dims"):
            # xarray would put such a dimension last, where it would be taken for the columns.
            extra = [dim for each in operands for dim in getattr(each, "dims", ()) if dim not in operands[0].dims]
            if extra:
                raise ValueError(f"dy has the dimension {extra[0]!r}, which the input of {call.op} lacks")
        return unpacked(apply(operands))

    def disagreement(self, traits: Traits, operands: Sequence[Any]) -> str | None:
        own = [each for each in operands if library_of(each) is self]
        if traits.has_methods:
            return "use the sum and mean of xarray, which skip NaN; use tvmops.sum and tvmops.mean"
        indexes: dict[Any, Any] = {}
        for name, index in (pair for each in own if len(own) > 1 for pair in getattr(each, "xindexes", {}).items()):
            if not indexes.setdefault(name, index).equals(index):
                return "take xarray objects whose coordinates differ; use xarray.align first"
        arrays = [x for each in own for x in (each.data_vars.values() if isinstance(each, xr.Dataset) else [each])]
        longest, *others = sorted({each.dims for each in arrays} or [()], key=len, reverse=True)
        if not traits.is_transformed:
            is_simple = not others and all(isinstance(each, _ARRAYS) for each in own)
            if not is_simple or traits.has_axes or (len(own) > 1 and traits.has_several_results):
                return "pair dimensions by name"
        is_by_position = all(dims == longest[len(longest) - len(dims) :] for dims in others)
        has_bare = any(np.ndim(each) for each in operands if library_of(each) is not self)
        if (traits.has_axes and len(longest) > 1) or (
            not is_by_position and (traits.has_axes or traits.is_mapped or has_bare)
        ):
            return "take axes by position where xarray pairs them by name; use to_numpy()"
        return super().disagreement(traits, operands)

    def take_over_graph(self, graph: Graph, operands: Sequence[Any]) -> list[Any]:
        if _is_plain(x := sole_array(operands)) and keeps_shape(graph, operands, x):
            return [_like(x, y) for y in run_unwrapped(graph, *[x.data if each is x else each for each in operands])]
        if not any(isinstance(each, xr.Dataset) for each in operands):
            return _run_graph(graph, operands)
        return _by_variable(functools.partial(_run_graph, graph), operands, len(graph.results))

    def in_parts(self, function: Callable[..., Any], operands: Sequence[Any], is_elementwise: bool) -> Any:
        if not any(isinstance(each, xr.Dataset) for each in operands):
            return NotImplemented
        return _by_variable(lambda parts: [function(*parts)], operands, 1)[0]

    def operand_type(self, array: Any) -> tuple[str, bool]:
        if isinstance(array, xr.DataArray) and isinstance(array.dtype, np.dtype):
            return dtype_name(array.dtype), False
        arrays = array.data_vars.values() if isinstance(array, xr.Dataset) else [array]
        dtypes = [getattr(each.dtype, "numpy_dtype", each.dtype) for each in arrays]
        return dtype_name(np.result_type(*dtypes or [float])), False

    def aligned(self, operands: Sequence[Any]) -> Sequence[Any]:
        if any(isinstance(each, xr.Dataset | xr.DataTree) for each in operands):
            raise TypeError("out takes one array, and a Dataset or DataTree has many")
        unwrapped: list[Any] = []

        def note(*arrays: Any) -> Any:
            unwrapped.extend(arrays)
            return np.broadcast_to(0, np.broadcast_shapes(*map(np.shape, arrays)))

        _apply_ufunc(note, operands)
        return [each if np.isscalar(each) else np.asanyarray(each) for each in unwrapped]


LIBRARY = Xarray()
