"""The one JAX primitive for every operator and mode. Its operands broadcast, and may have any real type."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad, batching

from ...abi.dtypes import dtype_named
from ...abi.kernels import mode_of, modes_of
from ...api.transforms import partial_derivative
from ...ops import Triangle
from ...runtime.blocks import Blocks
from ...runtime.modules import load_kernel
from ...runtime.task import Task
from ...scalar.formats import width
from . import shards
from .conversions import converted
from .launch import Argument, Callee, View, attributes, launch, published, threads_for
from .primitive import Lowering, as_cotangent, bind, define, mesh_axes_of, result_type


def apply(task: Task, operands: Sequence[Any], weak: bool) -> Any:
    """The task's shape is left out, since vmap and sharding change it."""
    return bind(_PRIMITIVE, operands, task=task._replace(shape=()), weak=weak)[0]


def _result_types(*operands: Any, task: Task, weak: bool) -> list[Any]:
    shape = jnp.broadcast_shapes(*(x.shape for x in operands))
    mesh_axes = [
        {mesh_axes_of(x)[axis] for x in operands if x.ndim >= -axis} - {None} for axis in range(-len(shape), 0)
    ]
    return [result_type(operands, shape, mesh_axes, dtype_named(task.kernel.dtype), weak)]


def _arguments(task: Task, block: Sequence[slice], is_whole: Sequence[bool]) -> list[Argument]:
    """For a block of the buffers, or for all of those that hold one element."""
    part, kernel = task.part(block), task.computing
    start = int(np.ravel_multi_index([span.start for span in block], task.shape)) * width(kernel.dtype) // 8
    *outer, _ = part.argument_shape
    shape = (*outer, math.prod(part.shape) * width(kernel.dtype) // width(kernel.storage) // math.prod(outer))
    views = [
        View(number, kernel.storage, (1,)) if whole else View(number, kernel.storage, shape, start)
        for number, whole in enumerate(is_whole)
    ]
    return [*views, *part.scalars]


def _on_block(
    task: Task, callee: Callee, limit: int, start: tuple[int, ...], shape: tuple[int, ...], *operands: Any
) -> list[Any]:
    dtype, size = dtype_named(task.computing.dtype), math.prod(shape)
    task = task.part(
        [slice(first, first + length) for first, length in zip(start, shape, strict=True)] or [slice(0, 1)]
    )
    is_whole = [task.kernel.takes_order and place == 0 and x.size == 1 for place, x in enumerate(operands)]
    inputs = [converted(x, dtype) for x in operands]
    inputs = [x if whole else jnp.broadcast_to(x, shape) for x, whole in zip(inputs, is_whole, strict=True)]
    threads = threads_for(size * dtype.itemsize, callee.device, limit)
    blocks = Blocks(task.shape, math.ceil(size / threads))
    pieces = [_arguments(task, blocks[number], [*is_whole, False]) for number in range(len(blocks))]
    (result,) = launch(attributes(callee, pieces, threads), inputs, [(shape, dtype)])
    return [converted(result, dtype_named(task.kernel.dtype))]


def _body(lowering: Lowering, *operands: Any, task: Task, weak: bool) -> Sequence[Any]:
    shape, kernel = jnp.broadcast_shapes(*(x.shape for x in operands)), task.computing
    if not math.prod(shape):
        return [jnp.zeros(shape, dtype_named(task.kernel.dtype))]
    callee = published(kernel.name, lowering.device, load_kernel(kernel, lowering.device))
    placed = () if not task.whole_numbers else (len(shape) - 2, len(shape) - 1)
    work = shards.Work(shape, functools.partial(_on_block, task, callee, lowering.threads), [()], [False], placed)
    return shards.run(work, operands, lowering.in_shards)


def _in_mode(task: Task, mode: str) -> Task:
    return task._replace(kernel=task.kernel._replace(mode=mode))


def _slope(task: Task, arguments: Sequence[Any], position: int, weak: bool) -> Any:
    """The derivative of what the task computes, without dy, by one argument."""
    kernel = task.kernel
    orders = tuple(count + (place == position) for place, count in enumerate(kernel.multi_index))
    if kernel.takes_order and position == 0 and not any(own[0] for own in modes_of(kernel.op).values()):
        raise TypeError(f"{kernel.op} has no derivative by its order; pass an integer, or use jax.lax.stop_gradient")
    if mode := mode_of(kernel.op, orders):
        return apply(_in_mode(task, mode), arguments, weak)
    # An order that was a Python number must stay in float64.
    with jax.enable_x64(jax.config.jax_enable_x64 or task.computing.dtype == "float64"):
        # Where the user passed a Python number, JAX gives a rule one too.
        arrays = [converted(jnp.asarray(x), task.computing.dtype) for x in arguments]
        return partial_derivative(kernel.op, orders)(*arrays)


def _is_linear(task: Task) -> bool:
    """Whether it is linear in its last operand. It is then its own transpose."""
    return task.kernel.mode == "vjp" or (bool(task.whole_numbers) and task.kernel.mode == "value")


def _jvp(operands: Sequence[Any], tangents: Sequence[Any], *, task: Task, weak: bool) -> tuple[list[Any], list[Any]]:
    kernel, result, terms = task.kernel, apply(task, operands, weak), []
    for position, tangent in enumerate(tangents):
        if type(tangent) is ad.Zero:
            continue
        if _is_linear(task) and position == len(operands) - 1:
            terms.append(apply(task, [*operands[:-1], tangent], weak))
        elif isinstance(kernel.operator, Triangle):
            continue
        elif kernel.mode == "value" and "vjp" in modes_of(kernel.op):
            terms.append(apply(_in_mode(task, "vjp"), [*operands, tangent], weak))
        else:
            arguments, dy = operands[: len(kernel.multi_index)], operands[len(kernel.multi_index) :]
            factors = [_slope(task, arguments, position, weak), *dy, tangent]
            terms.append(functools.reduce(operator.mul, [converted(x, result.dtype) for x in factors]))
    return [result], [functools.reduce(operator.add, terms) if terms else ad.Zero(jax.typeof(result).to_tangent_aval())]


def _transpose(cotangents: Sequence[Any], *operands: Any, task: Task, weak: bool) -> list[Any]:
    (cotangent,), (*fixed, linear) = cotangents, operands
    if not _is_linear(task) or any(map(ad.is_undefined_primal, fixed)):
        raise TypeError(f"{task.kernel.op} is not linear, so it has no transpose")
    if type(cotangent) is ad.Zero:
        return [None] * len(operands)
    return [*(None for _ in fixed), as_cotangent(apply(task, [*fixed, cotangent], weak), linear.aval)]


def _batch(
    operands: Sequence[Any], axes: Sequence[int | None], *, task: Task, weak: bool
) -> tuple[list[Any], list[int]]:
    layouts = {(np.ndim(x), axis) for x, axis in zip(operands, axes, strict=True) if np.ndim(x)}
    rank, axis = layouts.pop()
    if not layouts and axis is not None and (not task.whole_numbers or axis < rank - 2):
        return [apply(task, operands, weak)], [axis]
    rank = max(np.ndim(x) - (axis is not None) for x, axis in zip(operands, axes, strict=True))
    moved = [
        x if axis is None else jnp.expand_dims(jnp.moveaxis(x, axis, 0), range(1, rank - x.ndim + 2))
        for x, axis in zip(operands, axes, strict=True)
    ]
    return [apply(task, moved, weak)], [0]


_PRIMITIVE = define("tvmops_operator", _result_types, _body)
ad.primitive_jvps[_PRIMITIVE] = _jvp
ad.primitive_transposes[_PRIMITIVE] = _transpose
batching.primitive_batchers[_PRIMITIVE] = _batch
