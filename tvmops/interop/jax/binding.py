"""JAX arrays and tracers. Every call is a primitive, which XLA runs as a custom call."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...abi.dtypes import dtype_name, dtype_named
from ...abi.tables import Table
from ...api import dispatch
from ...api.libraries import library_of
from ...api.numpy import LIBRARY as NUMPY
from ...runtime.layout import Layout
from ...runtime.library import Library
from ...runtime.task import Task
from ...runtime.threads import get_num_threads
from . import graphs, operators, tables
from .conversions import converted
from .primitive import unrounded

_IMMUTABLE = "JAX arrays are immutable, so out cannot be one"


@functools.lru_cache(1024)
def _compiled(op: str, mode: str, whole_numbers: tuple[int, ...], threads: int) -> Any:
    """A whole call behind jit's cache, which checks the operands' types and shapes faster than Python can."""

    def call(*operands: jax.Array) -> Any:
        task, inputs = dispatch.prepare(LIBRARY, operands[0], op, mode, operands, whole_numbers)
        return dispatch.packed(LIBRARY.run(task, inputs, ()))

    call.__name__ = op
    return jax.jit(call)


@functools.lru_cache(1024)
def _compiled_graph(graph: Any, own: tuple[bool, ...], threads: int) -> Any:
    """`own` says which operands the caller gave as JAX arrays. Only they decide whether the results are weak."""

    def tvmops_graph(*operands: jax.Array) -> list[jax.Array]:
        weak = all(jax.typeof(x).weak_type for x in itertools.compress(operands, own))
        results = graphs.BoundGraph(graph, weak)(*operands)
        return [converted(result, jax.dtypes.canonicalize_dtype(result.dtype)) for result in results]

    return jax.jit(tvmops_graph, inline=True)


@functools.lru_cache(64)
def _is_concrete(kind: type) -> bool:
    return issubclass(kind, jax.Array) and not issubclass(kind, jax.core.Tracer)


def _unmasked(value: Any) -> Any:
    if np.ma.isMA(value):
        raise TypeError("cannot mix JAX and masked arrays in one call: the mask would be lost")
    return NUMPY.accept(value, value) if isinstance(value, np.ndarray) else value


class Jax(Library):
    name = "JAX"
    array_type = jax.Array

    def take_over(self, op: str, mode: str, operands: Sequence[Any], out: Any, whole_numbers: tuple[Any, ...]) -> Any:
        for x in operands:
            if not _is_concrete(x.__class__):
                return NotImplemented
        return _compiled(op, mode, whole_numbers, get_num_threads())(*operands) if out is None else NotImplemented

    def take_over_graph(self, graph: Any, operands: Sequence[Any]) -> list[Any]:
        own = tuple([library_of(x) is self for x in operands])
        arrays = [
            x if is_own else unrounded(np.asarray(_unmasked(x), dtype_named(operand.dtype)))
            for x, is_own, operand in zip(operands, own, graph.operands, strict=True)
        ]
        return _compiled_graph(graph, own, get_num_threads())(*arrays)

    def take_over_table(self, table: Table, z: jax.Array) -> jax.Array:
        task, _ = dispatch.task_of(self, z, table.op, "value", (0, z))
        return tables.apply(table, converted(z, dtype_named(task.kernel.dtype)))

    def operand_type(self, array: jax.Array) -> tuple[str, bool]:
        aval = array.aval
        return self.dtype_of(aval), aval.weak_type

    def promotion(self) -> tuple[str, bool, int, bool]:
        dtype = self.default_float()
        return dtype, False, 64 if dtype == "float64" else 32, True

    def takes_as_number(self, scalar: np.generic) -> bool:
        return scalar.dtype != jax.dtypes.canonicalize_dtype(scalar.dtype)

    def converted(self, array: Any, dtype: str) -> jax.Array:
        return converted(jnp.asarray(unrounded(array)), dtype_named(dtype))

    def transposed(self, array: Any, shape: tuple[int, ...], axes: Sequence[int]) -> jax.Array:
        return jnp.transpose(jnp.broadcast_to(array, shape), axes)

    def accept(self, value: Any, leader: jax.Array) -> jax.Array:
        if isinstance(value, jax.Array):
            return value
        return jnp.asarray(_unmasked(value))

    def constant(self, number: complex, dtype: str, beside: jax.Array) -> np.ndarray:
        return NUMPY.constant(number, dtype, None)

    def dtype_of(self, array: jax.Array) -> str:
        return dtype_name(array.dtype) if isinstance(array.dtype, np.dtype) else str(array.dtype)

    def default_float(self) -> str:
        return dtype_name(jax.dtypes.canonicalize_dtype(np.float64))

    def product_type(self, dtype: str, x: jax.Array, dy: jax.Array) -> str:
        return dtype_name(jnp.result_type(x if self.dtype_of(x) == dtype else dtype_named(dtype), dy))

    def layout_of(self, array: jax.Array) -> Layout:
        raise TypeError(_IMMUTABLE)

    def check_out(self, out: jax.Array) -> None:
        raise TypeError(_IMMUTABLE)

    def run(self, task: Task, inputs: Sequence[Any], outs: Sequence[None]) -> list[jax.Array]:
        weak = all(x.aval.weak_type for x in inputs if isinstance(x, jax.Array))
        return operators.apply(task, [unrounded(x) for x in inputs], weak)


LIBRARY = Jax()
