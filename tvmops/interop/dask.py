"""Dask arrays. A call adds a task for each chunk, and computes nothing."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from ..abi.dtypes import dtype_named
from ..abi.tables import Table
from ..api.all_orders import tabulate
from ..api.libraries import library_of
from ..api.running.by_stage import Labels, Step, run_in_steps
from ..graph.graph import Graph
from ..runtime.library import Binding
from ..runtime.threads import as_task
from ..scalar.formats import COMPLEX, FLOATS
from .wrapper import OperatorCall, Wrapper, run_unwrapped


def _task(function: Callable[..., Any], *chunks: Any) -> Any:
    with as_task():
        return function(*chunks)


def _placed_task(function: Callable[..., Any], edges: Sequence[Sequence[int]], *chunks: Any, block_id: Any) -> Any:
    start = [own[place] for own, place in zip(edges, block_id, strict=True)]
    shape = [own[place + 1] - own[place] for own, place in zip(edges, block_id, strict=True)]
    return _task(function, start, shape, *chunks)


def _triangle(call: OperatorCall, start: Sequence[int], shape: Sequence[int], *chunks: Any) -> Any:
    return call.at(start)(*chunks)


def _sum_dtype(dtype: str) -> str:
    """The type in which the blocks' sums are added."""
    return "float64" if dtype in FLOATS else "complex128" if dtype in COMPLEX else dtype


def _step(step: Step, start: Sequence[int], shape: Sequence[int], model: Any, *chunks: Any) -> list[Any]:
    """A stage's results on one block. A block's mean is weighted by its share of the elements."""
    graph, library = step.on_block(start, shape), library_of(model)
    results = library.take_over_graph(graph, chunks)
    for place, (summed, is_mean) in enumerate(zip(step.summed, step.means, strict=True)):
        if summed:
            count, total = (math.prod(own[axis] for axis in summed) for own in (shape, step.shape))
            results[place] = results[place].astype(_sum_dtype(step.dtypes[place]))
            if is_mean and total:
                results[place] = results[place] * (count / total) if count else np.zeros_like(results[place])
    return results


def _axes(ndim: int) -> tuple[int, ...]:
    """Names for an array's axes, counted from the last, as broadcasting pairs them."""
    return tuple(range(-ndim, 0))


def _indexed(operands: Sequence[Any]) -> list[Any]:
    return [item for each in operands for item in (each, _axes(each.ndim) if isinstance(each, da.Array) else None)]


def _known(shape: Sequence[Any]) -> list[int]:
    return [1 if math.isnan(length) else length for length in shape]


def _edges(chunks: Sequence[Sequence[int]]) -> list[list[int]]:
    return [[0, *itertools.accumulate(lengths)] for lengths in chunks]


def _check_sizes(is_known: bool, subject: str) -> None:
    if not is_known:
        raise ValueError(f"{subject} must know where each chunk lies; call compute_chunk_sizes() on the array first")


def _meta(operands: Sequence[Any], ndim: int, dtype: Any) -> Any:
    """An empty array of the kind that the chunks of a result are."""
    metas = [da.utils.meta_from_array(each) for each in operands if isinstance(each, da.Array)]
    model = max(metas or [np.empty(0)], key=lambda meta: (library_of(meta).precedence, np.ma.isMA(meta)))
    return da.utils.meta_from_array(model, ndim, dtype)


def _pointwise(function: Any, name: str, operands: Sequence[Any], meta: Any) -> da.Array:
    task = functools.partial(_task, function)
    return da.blockwise(task, _axes(np.ndim(meta)), *_indexed(operands), meta=meta, token=name)


def _by_place(call: OperatorCall, operands: Sequence[Any], meta: Any) -> da.Array:
    """For a triangle, whose tasks must know where their chunk lies."""
    arrays = [each for each in operands if isinstance(each, da.Array)]
    spread = iter(da.broadcast_arrays(*arrays, subok=True) if len(arrays) > 1 else arrays)
    operands = [next(spread) if isinstance(each, da.Array) else each for each in operands]
    edges = _edges(operands[0].chunks)
    _check_sizes(not any(math.isnan(own[-2]) for own in edges[-2:]), call.op)
    task = functools.partial(_placed_task, functools.partial(_triangle, call), edges)
    return da.map_blocks(task, *operands, meta=meta, token=call.name)


def _taken(lists: da.Array, place: int, dtype: Any, summed: Sequence[int] = ()) -> da.Array:
    """One result, from an array whose tasks each give a sequence of results."""
    chunks = [(1,) * len(own) if axis in summed else own for axis, own in enumerate(lists.chunks)]
    return lists.map_blocks(operator.itemgetter(place), chunks=tuple(chunks), meta=_meta([lists], lists.ndim, dtype))


def _run_step(labels: Labels, model: Any, step: Step, operands: list[Any]) -> list[da.Array]:
    """Each axis takes the finest chunks of the operands that it comes from."""
    chunks = tuple(
        max(sorted(own), key=len, default=(length,))
        for own, length in zip(labels.in_order(step.stage.domain), step.shape, strict=True)
    )
    blocks = da.broadcast_to(da.from_array(np.zeros_like(model, shape=())), step.shape, chunks)
    operands = [
        each.rechunk([own if length != 1 else (1,) for own, length in zip(chunks, each.shape, strict=True)])
        if getattr(each, "ndim", 0)
        else each
        for each in operands
    ]
    task = functools.partial(_placed_task, functools.partial(_step, step), _edges(chunks))
    lists = da.map_blocks(
        task, blocks, *operands, chunks=chunks, meta=_meta([blocks], len(chunks), bool), token="tvmops"
    )
    return [
        _taken(lists, place, _sum_dtype(dtype), summed).sum(summed, keepdims=True).astype(dtype_named(dtype))
        if summed
        else _taken(lists, place, dtype_named(dtype))
        for place, (summed, dtype) in enumerate(zip(step.summed, step.dtypes, strict=True))
    ]


class Dask(Wrapper):
    name = "Dask"
    precedence = 2
    has_views = True

    def _lazy(self, operands: Sequence[Any]) -> list[Any]:
        self.check_holds(operands, "CuPy")
        # Numbers stay as they are, because they promote by rules of their own.
        return [each if np.isscalar(each) else da.asanyarray(each) for each in operands]

    def apply(self, call: OperatorCall, operands: Sequence[Any]) -> list[da.Array]:
        operands = self._lazy(operands)
        np.broadcast_shapes(*(_known(np.shape(each)) for each in operands))
        # A call on empty chunks gives the result's type, and raises now for what every task would refuse.
        metas = call.results(*(da.utils.meta_from_array(x) if isinstance(x, da.Array) else x for x in operands))
        if call.signature.core_axes:
            return [_by_place(call, operands, *metas)]
        whole = _pointwise(call, call.name, operands, metas[0])
        return [whole] if len(metas) == 1 else [_taken(whole, at, meta.dtype) for at, meta in enumerate(metas)]

    def take_over_graph(self, graph: Graph, operands: Sequence[Any]) -> list[Any]:
        operands = self._lazy(operands)
        shapes = [np.shape(each) for each in operands]
        lengths = [[-1 if math.isnan(length) else length for length in own] for own in shapes]
        result, *others = set(graph.result_shapes(lengths))
        if graph.is_pointwise and not others and _spans(result, shapes):
            meta = _meta(operands, len(result), bool)
            lists = _pointwise(functools.partial(run_unwrapped, graph), "tvmops", operands, meta)
            return [_taken(lists, place, dtype_named(dtype)) for place, dtype in enumerate(graph.result_dtypes)]
        _check_sizes(not any(map(math.isnan, itertools.chain(*shapes))), "a function that sums or rearranges axes")
        if np.ma.isMA(model := _meta(operands, 1, bool)):
            raise TypeError("a function that sums or rearranges axes takes no masked chunks; use dask.array.ma.filled")
        labels = Labels([[None if sum(own) == 1 else own for own in getattr(each, "chunks", ())] for each in operands])
        return run_in_steps(graph, operands, functools.partial(_run_step, labels, model))

    def take_over_table(self, table: Table, z: da.Array) -> da.Array:
        meta = da.utils.meta_from_array(tabulate(table, da.utils.meta_from_array(z, 1)), z.ndim + 1)
        task, axes = functools.partial(_task, functools.partial(tabulate, table)), _axes(z.ndim + 1)
        return da.blockwise(task, axes, z, axes[1:], new_axes={axes[0]: table.count}, meta=meta, token="all_orders")

    def survives_in_list(self) -> bool:
        return False

    converted = Binding.converted

    def constant(self, number: complex, dtype: str, beside: Any) -> da.Array:
        return da.from_array(np.full_like(da.utils.meta_from_array(beside), number, dtype_named(dtype), shape=()))

    def transposed(self, array: Any, shape: tuple[int, ...], axes: Sequence[int]) -> da.Array:
        array = da.asanyarray(array)
        if array.shape != shape:
            kept = [own if sum(own) == length else "auto" for own, length in zip(array.chunks, shape, strict=True)]
            array = da.broadcast_to(array, shape, da.core.normalize_chunks(tuple(kept), shape, dtype=array.dtype))
        return array.transpose(tuple(axes))


def _spans(result: Sequence[int], shapes: Sequence[Sequence[Any]]) -> bool:
    """Whether every operand broadcasts to the result's shape. One that the function never reads need not."""
    return all(
        len(own) <= len(result) and all(n in (1, result[axis]) for axis, n in enumerate(_known(own), -len(own)))
        for own in shapes
    )


LIBRARY = Dask()
