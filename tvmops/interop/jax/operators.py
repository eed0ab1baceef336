"""The one JAX primitive for every operator and mode. Its operands broadcast, and are converted to the kernel's types.

Only forward mode has a rule. JAX transposes that for reverse mode, which also gives its convention for complex numbers.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad

from ...abi.dtypes import dtype_named
from ...abi.kernels import mode_of
from ...api.dispatch import unpacked
from ...api.jacobians import Differentiable, jacobian_by
from ...api.transforms import partial_derivative
from ...ops.signature import MultiIndex
from ...runtime.blocks import Blocks
from ...runtime.modules import load_kernel
from ...runtime.task import Task
from ...scalar.formats import real_dtype, width
from . import shards
from .conversions import converted
from .launch import Argument, BufferView, Callee, attributes, launch, published, threads_for
from .primitive import Lowering, as_cotangent, bind, define, mesh_axes_of, result_type, zero_tangent


def apply(task: Task, operands: Sequence[Any], weak: bool) -> list[Any]:
    """The task's shape is left out, since vmap and sharding change it."""
    return bind(_PRIMITIVE, operands, task=task._replace(shape=()), weak=weak)


def _result_types(*operands: Any, task: Task, weak: bool) -> list[Any]:
    shape = jnp.broadcast_shapes(*(x.shape for x in operands))
    axes = range(-len(shape), 0)
    mesh_axes = [{mesh_axes_of(x)[axis] for x in operands if x.ndim >= -axis} - {None} for axis in axes]
    return [result_type(operands, shape, mesh_axes, dtype_named(dtype), weak) for dtype in task.kernel.result_dtypes]


def _arguments(task: Task, block: Sequence[slice], has_lone_order: bool) -> list[Argument]:
    """The kernel's arguments for one block of the buffers."""
    first = int(np.ravel_multi_index([span.start for span in block], task.shape))
    offsets = [first * width(dtype) // 8 for dtype in task.computing.input_dtypes + task.computing.result_dtypes]
    if has_lone_order:
        offsets[0] = 0
    slots: list[Any] = task.part(block).slots(has_lone_order)
    views = [BufferView(at, slots[at].dtype, slots[at].shape, offset) for at, offset in enumerate(offsets)]
    return [*views, *slots[len(views) :]]


def _on_block(
    task: Task, callee: Callee, limit: int, start: tuple[int, ...], shape: tuple[int, ...], *operands: Any
) -> list[Any]:
    kernel, size = task.computing, math.prod(shape)
    block = [slice(first, first + length) for first, length in zip(start, shape, strict=True)]
    task = task.part(block or [slice(0, 1)])
    has_lone_order = kernel.takes_order and operands[0].size == 1
    inputs = [converted(x, dtype) for x, dtype in zip(operands, kernel.input_dtypes, strict=True)]
    inputs[has_lone_order:] = [jnp.broadcast_to(x, shape) for x in inputs[has_lone_order:]]
    threads = threads_for(size * width(kernel.dtype) // 8, callee.device, limit)
    blocks = Blocks(task.shape, math.ceil(size / threads))
    pieces = [_arguments(task, blocks[number], has_lone_order) for number in range(len(blocks))]
    outputs = [(shape, dtype_named(dtype)) for dtype in kernel.result_dtypes]
    return _as_results(task, launch(attributes(callee, pieces, threads), inputs, outputs))


def _as_results(task: Task, computed: Sequence[Any]) -> list[Any]:
    return [converted(y, dtype) for y, dtype in zip(computed, task.kernel.result_dtypes, strict=True)]


def _body(lowering: Lowering, *operands: Any, task: Task, weak: bool) -> Sequence[Any]:
    shape, kernel = jnp.broadcast_shapes(*(x.shape for x in operands)), task.computing
    if not math.prod(shape):
        return [jnp.zeros(shape, dtype_named(dtype)) for dtype in task.kernel.result_dtypes]
    callee = published(kernel.name, lowering.device, load_kernel(kernel, lowering.device))
    on_block, count = functools.partial(_on_block, task, callee, lowering.threads), len(kernel.result_dtypes)
    core_axes = tuple(range(len(shape) - kernel.signature.core_axes, len(shape)))
    work = shards.Work(shape, on_block, [()] * count, [False] * count, core_axes)
    return shards.run(work, operands, lowering.in_shards)


class _Derivatives(Differentiable):
    def __init__(self, task: Task, weak: bool) -> None:
        self.op, self.mode, self._task, self._weak = task.kernel.op, task.kernel.mode, task, weak

    def is_complex(self, operands: Sequence[Any]) -> bool:
        return self._task.kernel.signature.is_complex(self._task.kernel.dtype)

    def call(self, mode: str, operands: Sequence[Any]) -> list[Any]:
        return apply(self._task._replace(kernel=self._task.kernel._replace(mode=mode)), operands, self._weak)

    def partial(self, multi_index: MultiIndex, arrays: Sequence[Any]) -> list[Any]:
        kernel = self._task.computing
        if mode := mode_of(self.op, multi_index, kernel.dtype):
            return self.call(mode, arrays)
        # An order that was a Python number must stay in float64.
        with jax.enable_x64(jax.config.jax_enable_x64 or real_dtype(kernel.dtype) == "float64"):
            # Where the user passed a Python number, JAX gives a rule one too.
            inputs = [converted(jnp.asarray(x), dtype) for x, dtype in zip(arrays, kernel.input_dtypes, strict=False)]
            slopes = unpacked(partial_derivative(self.op, multi_index)(*inputs))
        return _as_results(self._task, slopes)

    def product(self, slope: Any, dy: Sequence[Any], weight: Any) -> Any:
        return functools.reduce(operator.mul, [converted(x, slope.dtype) for x in (slope, *dy, weight)])


def _jvp(operands: Sequence[Any], tangents: Sequence[Any], *, task: Task, weak: bool) -> tuple[list[Any], list[Any]]:
    results = apply(task, operands, weak)
    found = _Derivatives(task, weak).tangents(operands, [None if type(dx) is ad.Zero else dx for dx in tangents])
    return results, found or [zero_tangent(y) for y in results]


def _transpose(cotangents: Sequence[Any], *operands: Any, task: Task, weak: bool) -> list[Any]:
    """A call that is its own derivative by its last operand is linear in it, and is its own transpose too."""
    (op, mode, dtype), (*fixed, linear) = task.kernel, operands
    is_linear = jacobian_by(op, mode, task.kernel.signature.is_complex(dtype), len(fixed)).mode == mode
    if not is_linear or any(map(ad.is_undefined_primal, fixed)):
        raise TypeError(f"{op} is not linear, so it has no transpose")
    if type(cotangents[0]) is ad.Zero:
        return [None] * len(operands)
    return [*(None for _ in fixed), as_cotangent(apply(task, [*fixed, *cotangents], weak)[0], linear.aval)]


def _batch(
    operands: Sequence[Any], axes: Sequence[int | None], *, task: Task, weak: bool
) -> tuple[list[Any], list[int]]:
    layouts = {(np.ndim(x), axis) for x, axis in zip(operands, axes, strict=True) if np.ndim(x)}
    ndim, batch_axis = layouts.pop()
    if layouts or batch_axis is None or batch_axis >= ndim - task.kernel.signature.core_axes:
        ndim, batch_axis = max(np.ndim(x) - (axis is not None) for x, axis in zip(operands, axes, strict=True)), 0
        operands = [
            x if axis is None else jnp.expand_dims(jnp.moveaxis(x, axis, 0), range(1, ndim - x.ndim + 2))
            for x, axis in zip(operands, axes, strict=True)
        ]
    results = apply(task, operands, weak)
    return results, [batch_axis] * len(results)


_PRIMITIVE = define("tvmops_operator", _result_types, _body, _jvp, _transpose, _batch)
