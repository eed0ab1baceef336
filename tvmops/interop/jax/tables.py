"""The JAX primitive of `all_orders`. As for operators, only forward mode has a rule."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NoReturn

import jax.numpy as jnp

from ...abi.dtypes import dtype_name, dtype_named
from ...abi.tables import Table
from ...api.table_slopes import slopes
from ...runtime.tables import column_ranges, table_kernel
from ...scalar.formats import HALVES, complex_dtype, real_dtype
from . import shards
from .conversions import converted
from .launch import BufferView, attributes, launch, published, threads_for
from .primitive import Lowering, bind, define, mesh_axes_of, result_type


def apply(table: Table, z: Any) -> Any:
    """For a z of a type that the function keeps."""
    return bind(_PRIMITIVE, [z], table=table)[0]


def _result_dtype(table: Table, z: Any) -> Any:
    return dtype_named(complex_dtype(dtype_name(z.dtype))) if table.gives_complex(False) else z.dtype


def _result_types(z: Any, *, table: Table) -> list[Any]:
    mesh_axes = [set(), *({axis} - {None} for axis in mesh_axes_of(z))]
    return [result_type([z], (table.count, *z.shape), mesh_axes, _result_dtype(table, z), z.weak_type)]


def _on_block(table: Table, lowering: Lowering, start: tuple[int, ...], shape: tuple[int, ...], z: Any) -> list[Any]:
    table, is_complex = Table(table.op, shape[0], table.start + start[0]), jnp.iscomplexobj(z)
    symbol, numbers = table.launch(is_complex, z.size)
    callee = published(symbol, lowering.device, table_kernel(symbol, lowering.device))
    floats = int(z.size * numbers[-2]), int(math.prod(shape) * numbers[-1])
    threads = threads_for(8 * floats[1], callee.device, lowering.threads)
    views = [BufferView(at, "float64", (length,)) for at, length in enumerate(floats)]
    pieces = [[*views, *numbers, *ends] for ends in column_ranges(z.size, math.ceil(z.size / threads))]
    wide = converted(z, "complex128" if is_complex else "float64")
    (result,) = launch(attributes(callee, pieces, threads), [wide], [(shape, _result_dtype(table, wide))])
    return [converted(result, _result_dtype(table, z))]


def _body(lowering: Lowering, z: Any, *, table: Table) -> Sequence[Any]:
    if not math.prod(shape := (table.count, *z.shape)):
        return [jnp.zeros(shape, _result_dtype(table, z))]
    work = shards.Work(shape, functools.partial(_on_block, table, lowering), [()], [False], (0,))
    return shards.run(work, [z], lowering.in_shards)


def _jvp(operands: Sequence[Any], tangents: Sequence[Any], *, table: Table) -> tuple[list[Any], list[Any]]:
    z, dz = jnp.asarray(operands[0]), tangents[0]
    result = apply(table, z)
    if dtype_name(z.dtype) in HALVES:  # the rows would cancel
        z, dz = converted(z, "float32"), converted(dz, "float32")
    rows = jnp.arange(table.count, dtype=real_dtype(dtype_name(z.dtype)))
    return [result], [converted(slopes(jnp, apply, table, z, rows).tangent(dz), result.dtype)]


def _batch(operands: Sequence[Any], axes: Sequence[int], *, table: Table) -> tuple[list[Any], list[int]]:
    return [apply(table, operands[0])], [axes[0] + 1]


def _transpose(*_: Any, table: Table) -> NoReturn:
    raise TypeError(f"all_orders({table.op}) is not linear, so it has no transpose")


_PRIMITIVE = define("tvmops_all_orders", _result_types, _body, _jvp, _transpose, _batch)
