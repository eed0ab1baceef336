"""What the primitives for operators and for graphs share: their results' types, and how they run and are lowered."""

import functools
from collections.abc import Callable, Sequence, Set
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.dispatch import prim_requires_devices_during_lowering
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ...runtime.threads import get_num_threads
from .conversions import converted
from .shards import without_mesh

_Rule = Callable[..., Any]


class Lowering(NamedTuple):
    """What a primitive is being lowered for."""

    device: str
    threads: int
    in_shards: bool
    """Whether XLA may spread the arrays over several devices."""


def _lower(body: Callable[..., Any], device: str, context: Any, *values: Any, **params: Any) -> Any:
    axes = context.module_context.axis_context
    # XLA's partitioner knows no mesh under shard_map, where the operands are shards already.
    in_shards = isinstance(axes, mlir.ShardingContext) and axes.num_devices > 1
    lowering = Lowering(device, get_num_threads(), in_shards)
    plain = [jax.core.ShapedArray(aval.shape, aval.dtype) for aval in context.avals_in]
    with jax.enable_x64(True), without_mesh():
        return mlir.lower_fun(functools.partial(body, lowering))(context.replace(avals_in=plain), *values, **params)


@functools.lru_cache(1024)
def _compiled(primitive: Primitive, threads: int, **params: Any) -> Any:
    return jax.jit(lambda *operands: primitive.bind(*operands, **params))


def _run(primitive: Primitive, *operands: Any, **params: Any) -> Any:
    with jax.disable_jit(False):
        return _compiled(primitive, get_num_threads(), **params)(*operands)


def define(name: str, result_types: _Rule, body: _Rule, jvp: _Rule, transpose: _Rule, batch: _Rule) -> Primitive:
    """A primitive with a list of results, which `body(lowering, *operands, **params)` makes from launches."""
    primitive = Primitive(name)
    primitive.multiple_results = True
    primitive.def_abstract_eval(result_types)
    primitive.def_impl(functools.partial(_run, primitive))
    ad.primitive_jvps[primitive], ad.primitive_transposes[primitive] = jvp, transpose
    batching.primitive_batchers[primitive] = batch
    prim_requires_devices_during_lowering.add(primitive)
    for device in ("cpu", "cuda"):
        mlir.register_lowering(primitive, functools.partial(_lower, body, device), platform=device)
    return primitive


def bind(primitive: Primitive, operands: Sequence[Any], **params: Any) -> list[Any]:
    """Under shard_map, every operand is first marked as varying wherever one does, so that gradients are summed."""
    # A NumPy constant never varies, and asking JAX for its type is slow.
    varying: list[Any] = [
        frozenset() if type(x) is np.ndarray else jax.typeof(x).manual_axis_type.varying for x in operands
    ]
    if everywhere := frozenset().union(*varying):
        operands = [
            jax.lax.pcast(x, tuple(sorted(everywhere - own)), to="varying") if everywhere - own else x
            for x, own in zip(operands, varying, strict=True)
        ]
    return primitive.bind(*operands, **params)


def mesh_axes_of(aval: Any) -> tuple[Any, ...]:
    """For each axis, the explicit axes of the mesh that it is sharded over, or None."""
    return tuple(aval.sharding.spec.update(reduced=frozenset(), unreduced=frozenset()))


def result_type(
    operands: Sequence[Any], shape: Sequence[int], mesh_axes: Sequence[Set[Any]], dtype: Any, weak: bool
) -> Any:
    """`mesh_axes` has, for each axis of the result, the set of the operands' `mesh_axes_of` along it."""
    model = next((aval for aval in operands if not aval.sharding.mesh.empty), None)
    if model is None:
        return jax.core.ShapedArray(shape, dtype, weak)
    if any(len(own) > 1 for own in mesh_axes):
        raise TypeError(f"the operands are sharded in ways that do not broadcast: {', '.join(map(str, operands))}")
    sharding = model.sharding.update(spec=jax.P(*(next(iter(own), None) for own in mesh_axes)))
    return model.update(shape=shape, dtype=dtype, weak_type=weak, sharding=sharding)


def unrounded(operand: Any) -> Any:
    """A NumPy array keeps its 64 bits even where JAX's types have 32."""
    if isinstance(operand, jax.Array) or operand.dtype == jax.dtypes.canonicalize_dtype(operand.dtype):
        return operand
    with jax.enable_x64(True):
        return jnp.asarray(operand)


def zero_tangent(value: Any) -> Any:
    return ad.Zero(jax.typeof(value).to_tangent_aval())


def as_cotangent(value: Any, aval: Any) -> Any:
    """Summed down to the shape of an operand that was broadcast, and with its type."""
    extra = value.ndim - aval.ndim
    broadcast = tuple(axis for axis, length in enumerate(aval.shape) if length != value.shape[extra + axis])
    value = jnp.sum(value, tuple(range(extra))) if extra else value
    value = jnp.sum(value, broadcast, keepdims=True) if broadcast else value
    if jax.typeof(value).sharding.spec != aval.sharding.spec:
        with jax.sharding.use_abstract_mesh(jax.typeof(value).sharding.mesh):
            value = jax.sharding.reshard(value, aval.sharding.spec)
    return converted(value, aval.dtype)
