"""Tells XLA that each device can work on its own shard, so that it gathers nothing."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental.custom_partitioning import custom_partitioning

from .conversions import converted

Shape = tuple[int, ...]


class Work(NamedTuple):
    """A computation that can be split into blocks.

    Its operands broadcast to `shape`. A result has that shape too, with length 1 along the axes that it is summed over.
    """

    shape: Shape
    on_block: Callable[..., Sequence[Any]]
    """Takes a block's first index, its shape and its part of each operand. Gives its results, or partial sums."""
    summed: Sequence[tuple[int, ...]]
    """For each result, the axes that it is summed over."""
    means: Sequence[bool]
    """For each result, whether that sum is a mean."""
    indexed: tuple[int, ...]
    """The axes along which an element depends on its index, as in a triangle."""


@contextlib.contextmanager
def without_mesh() -> Iterator[None]:
    """Under an explicit mesh JAX would mark each value with a sharding, which XLA cannot run within a shard."""
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):
        yield


def _names(entry: Any) -> tuple[str, ...]:
    return () if entry is None else (entry,) if isinstance(entry, str) else tuple(entry)


def _axes_of(shape: Shape, work: Work) -> list[int | None]:
    """For each dimension of an array, the axis of the work that it runs along."""
    return [None if length == 1 else axis for axis, length in enumerate(shape, len(work.shape) - len(shape))]


def _rule(work: Work, mesh: Any, operands: Sequence[Any], results: Sequence[Any]) -> str:
    """In Shardy's notation, which is like einsum's."""
    spare = itertools.count()

    def factors(array: Any) -> str:
        return " ".join(f"one{next(spare)}" if axis is None else f"axis{axis}" for axis in _axes_of(array.shape, work))

    return f"{', '.join(map(factors, operands))} -> {', '.join(map(factors, results))}"


def _mesh_axes(work: Work, mesh: Any, arrays: Sequence[Any]) -> list[tuple[str, ...]]:
    """For each axis of the work, the axes of the mesh that it is sharded over. Larger arrays take precedence."""
    sharded_over: list[tuple[str, ...]] = [()] * len(work.shape)
    for array in sorted(arrays, key=lambda array: -math.prod(array.shape)):
        for axis, entry in zip(_axes_of(array.shape, work), getattr(array.sharding, "spec", ()), strict=False):
            names = _names(entry)
            if axis is None or sharded_over[axis] or set(names) & set(itertools.chain(*sharded_over)):
                continue
            # XLA pads uneven shards with arbitrary values, which would spoil a sum.
            is_even = work.shape[axis] % math.prod(mesh.shape[name] for name in names) == 0
            if is_even or not any(axis in summed for summed in work.summed):
                sharded_over[axis] = names
    return sharded_over


def _partition(work: Work, mesh: Any, operands: Sequence[Any], results: Sequence[Any]) -> tuple[Any, ...]:
    sharded_over = _mesh_axes(work, mesh, [*operands, *results])
    counts = [math.prod(mesh.shape[name] for name in names) for names in sharded_over]
    block = tuple(math.ceil(length / count) for length, count in zip(work.shape, counts, strict=True))

    @without_mesh()
    def on_shard(*parts: Any) -> tuple[Any, ...]:
        # A launch has its block's start as a constant, so each start needs a branch of its own.
        starts = [range(0, n, block[axis]) if axis in work.indexed else [0] for axis, n in enumerate(work.shape)]
        branch = 0
        for names, own in zip(sharded_over, starts, strict=True):
            branch = branch * len(own) + (jnp.minimum(jax.lax.axis_index(names), len(own) - 1) if len(own) > 1 else 0)
        with jax.enable_x64(True):
            branches = [functools.partial(work.on_block, start, block) for start in itertools.product(*starts)]
            terms = jax.lax.switch(branch, branches, *parts)
            return tuple(map(total, terms, work.summed, work.means))

    def total(term: Any, summed: tuple[int, ...], is_mean: bool) -> Any:
        names = tuple(name for axis in summed for name in sharded_over[axis])
        combine = jax.lax.pmean if is_mean else jax.lax.psum
        wide = jnp.promote_types(term.dtype, "float64") if jnp.issubdtype(term.dtype, jnp.inexact) else term.dtype
        return converted(combine(converted(term, wide), names), term.dtype) if names else term

    def sharding(array: Any) -> Any:
        entries = [None if axis is None else sharded_over[axis] or None for axis in _axes_of(array.shape, work)]
        return jax.NamedSharding(mesh, jax.P(*entries))

    return mesh, on_shard, tuple(map(sharding, results)), tuple(map(sharding, operands))


def run(work: Work, operands: Sequence[Any], in_shards: bool) -> Sequence[Any]:
    def whole(*arrays: Any) -> tuple[Any, ...]:
        return tuple(work.on_block((0,) * len(work.shape), work.shape, *arrays))

    if not in_shards or math.prod(work.shape) <= 1 or not operands:
        return whole(*operands)
    partitioned = custom_partitioning(whole)
    partitioned.def_partition(
        functools.partial(_partition, work),
        infer_sharding_from_operands=lambda *shapes: _partition(work, *shapes)[2],  # where Shardy is turned off
        sharding_rule=functools.partial(_rule, work),
    )
    return partitioned(*operands)
