"""The JAX primitive for graphs. vmap only adds leading axes to its operands, so it needs no new kernels."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad, batching

from ...abi.dtypes import dtype_name, dtype_named
from ...abi.kernels import storage_dtype
from ...abi.launch_table import FINISH
from ...api.running.by_stage import Labels, Lengths, Step, run_in_steps
from ...graph.graph import Graph
from ...graph.plan import Launch, plan_of
from ...graph.promotion import INEXACT
from ...graph.stages import symbol_of
from ...runtime.fused_kernels import kernels_of
from . import shards
from .launch import Argument, BufferView, Callee, attributes, launch, published, threads_for
from .primitive import Lowering, as_cotangent, bind, define, mesh_axes_of, result_type, zero_tangent


@dataclass(frozen=True, repr=False)  # not a tuple, since JAX takes a weak reference to a parameter that can be called
class BoundGraph:
    """The primitive's parameter. Calling it binds the primitive."""

    graph: Graph
    weak: bool
    outer: int = 0
    """How many of every operand's first axes are batches that vmap added. An operand that lacks one has length 1."""
    along: tuple[int, ...] = ()
    """If not empty, the call is the graph's jvp by these operands. Its transpose is then the graph's own vjp."""

    def __call__(self, *operands: Any) -> list[Any]:
        return bind(_PRIMITIVE, operands, call=self)

    def __repr__(self) -> str:
        return "tangents" if self.along else "values"

    def plain(self) -> "BoundGraph":
        """The same call, with any jvp written out as a graph."""
        return replace(self, graph=self.graph.jvp(self.along), along=()) if self.along else self


def _result_types(*operands: Any, call: BoundGraph) -> list[Any]:
    graph, lengths = call.graph, Lengths([x.shape for x in operands], call.outer)
    graph.program.check(lengths)
    mesh_axes = Labels([mesh_axes_of(x) for x in operands], call.outer).of_results(graph)
    return [
        result_type(operands, shape, own, dtype_named(dtype), call.weak)
        for shape, own, dtype in zip(lengths.of_results(graph), mesh_axes, graph.result_dtypes, strict=True)
        if dtype in INEXACT or not call.along
    ]


def _launched(each: Launch, callee: Callee, limit: int, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    dtypes = [*(dtype_name(x.dtype) for x in inputs), *(buffer.dtype for buffer in outputs)]
    views = iter(BufferView(number, storage_dtype(dtype), ()) for number, dtype in enumerate(dtypes))
    arguments: list[Argument] = [None if slot is None else next(views) for slot in (*each.reads, *each.writes)]
    threads = threads_for(each.places * 4, callee.device, limit)
    pieces = list(each.pieces(math.ceil(each.places / threads), threads)) if threads > 1 else [()]
    finish = [FINISH] if threads > 1 and each.writes[-1] is not None else []
    calls = [[[each.table + piece, *arguments] for piece in own] for own in (pieces, finish)]
    call = attributes(callee, calls[0], threads, then=calls[1])
    return launch(call, inputs, [(buffer.shape, dtype_named(buffer.dtype)) for buffer in outputs])


def _on_block(
    step: Step, callee: Callee, limit: int, start: tuple[int, ...], shape: tuple[int, ...], *operands: Any
) -> list[Any]:
    plan = plan_of(step.on_block(start, shape).program, [(x.shape, None) for x in operands])
    buffers = dict(enumerate(plan.buffers, len(operands)))
    values = dict(enumerate(operands))
    for each in plan.launches:
        writes = [slot for slot in each.writes if slot is not None]
        inputs, outputs = [values[slot] for slot in each.reads], [buffers[slot] for slot in writes]
        values.update(zip(writes, _launched(each, callee, limit, inputs, outputs), strict=True))
    return [
        jnp.transpose(
            values[slot] if slot in values else jnp.zeros(buffers[slot].shape, dtype_named(buffers[slot].dtype)),
            axes or range(len(shape)),
        )
        for slot, axes in plan.results
    ]


def _body(lowering: Lowering, *operands: Any, call: BoundGraph) -> Sequence[Any]:
    graph = call.plain().graph
    kernels = kernels_of(graph.program.stages, lowering.device)

    def run(step: Step, inputs: list[Any]) -> Sequence[Any]:
        callee = published(symbol_of(step.stage.fusion), lowering.device, kernels[step.number])
        on_block = functools.partial(_on_block, step, callee, lowering.threads)
        work = shards.Work(step.shape, on_block, step.summed, step.means, step.placed)
        return shards.run(work, inputs, lowering.in_shards)

    return run_in_steps(graph, operands, run, call.outer)


def _jvp(operands: Sequence[Any], tangents: Sequence[Any], *, call: BoundGraph) -> tuple[list[Any], list[Any]]:
    results = call(*operands)
    along = tuple(place for place, tangent in enumerate(tangents) if type(tangent) is not ad.Zero)
    plain, given = call.plain(), [tangents[place] for place in along]
    places = [at for at, y in enumerate(results) if dtype_name(y.dtype) in INEXACT]
    found = dict(zip(places, replace(plain, along=along)(*operands, *given), strict=True)) if places else {}
    return results, [found[at] if at in found else zero_tangent(y) for at, y in enumerate(results)]


def _conjugate(x: Any) -> Any:
    return jax.lax.conj(x) if jnp.iscomplexobj(x) else x


def _transpose(cotangents: Sequence[Any], *operands: Any, call: BoundGraph) -> list[Any]:
    linear, count = [place for place, x in enumerate(operands) if ad.is_undefined_primal(x)], len(call.graph.operands)
    if call.along and min(linear) >= count:
        graph, point, wanted = call.graph, operands[:count], [call.along[place - count] for place in linear]
    else:
        # The backward pass of a linear function is its transpose, at any point.
        graph, wanted = call.plain().graph, linear
        if not graph.is_linear_in(linear):
            raise TypeError("the tvmops function is not linear in these arguments, so it has no transpose")
        point = tuple(ad.zeros_like_aval(x.aval) if place in linear else x for place, x in enumerate(operands))
    dys = dict(zip(graph.inexact if call.along else range(len(cotangents)), cotangents, strict=True))
    if not (used := [at for at in graph.inexact if type(dys[at]) is not ad.Zero]):
        return [None] * len(operands)
    backward, taken, numbers = graph.vjp_through(used, wanted)
    # A graph's cotangent of a complex number is the conjugate of JAX's.
    conjugates = [_conjugate(ad.instantiate_zeros(dys[at])) for at in taken]
    switches = [jnp.full((1,) * call.outer, number, "float32") for number in numbers]
    gradients = map(_conjugate, BoundGraph(backward, call.weak, call.outer)(*point, *conjugates, *switches))
    found = {place: as_cotangent(dx, operands[place].aval) for place, dx in zip(linear, gradients, strict=True)}
    return [found.get(place) for place in range(len(operands))]


def _batch(operands: Sequence[Any], axes: Sequence[int | None], *, call: BoundGraph) -> tuple[list[Any], list[int]]:
    moved = [batching.bdim_at_front(x, axis, 1) for x, axis in zip(operands, axes, strict=True)]
    results = replace(call, outer=call.outer + 1)(*moved)
    return results, [0] * len(results)


_PRIMITIVE = define("tvmops_graph", _result_types, _body, _jvp, _transpose, _batch)
