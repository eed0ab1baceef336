"""Concrete JAX arrays on the CPU."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..runtime import cpu
from ..runtime.layout import Layout
from ..runtime.task import Task
from .library import Library
from .numpy import dtype_name, dtype_named


class Jax(Library):
    name = "JAX"
    array_type = jax.Array

    def accept(self, value: Any, leader: jax.Array) -> jax.Array:
        if not isinstance(value, jax.Array):
            value = jnp.asarray(value)
        if isinstance(value, jax.core.Tracer):
            raise TypeError(
                "tvmops operators take concrete JAX arrays, not the tracers of jax.jit, jax.grad or jax.vmap; "
                "call them outside the transformation, and take gradients from tvmops.vjp or tvmops.grad"
            )
        if (platform := next(iter(value.devices())).platform) != "cpu":
            raise TypeError(
                f"JAX arrays on a {platform} are not supported, and tvmops never copies to the host; "
                "pass a view from torch.from_dlpack or cupy.from_dlpack"
            )
        return value

    def constant(self, number: float, dtype: str, beside: jax.Array) -> np.ndarray:
        return np.array(float(number), dtype_named(dtype))

    def dtype_of(self, array: jax.Array) -> str:
        return dtype_name(array.dtype) if isinstance(array.dtype, np.dtype) else str(array.dtype)

    def default_float(self) -> str:
        return dtype_name(jax.dtypes.canonicalize_dtype(np.float64))

    def product_type(self, dtype: str, x: jax.Array, dy: jax.Array) -> str:
        return dtype_name(jnp.result_type(x if self.dtype_of(x) == dtype else dtype_named(dtype), dy))

    def layout_of(self, array: jax.Array) -> Layout:
        return cpu.layout_of(np.asarray(array))

    def check_out(self, out: jax.Array, x: jax.Array) -> None:
        raise TypeError("JAX arrays are immutable, so out cannot be one")

    def run(self, task: Task, inputs: Sequence[jax.Array], out: None) -> jax.Array:
        # JAX adopts host memory without a copy if it is C-contiguous and starts on a cache line.
        result = cpu.empty_aligned(task.shape, dtype_named(task.kernel.dtype))
        cpu.run(task, [np.asarray(array) for array in inputs], result)
        # As with JAX's own operators, the result is committed to devices only if an input is.
        committed = [array for array in inputs if isinstance(array, jax.Array) and array.committed]
        placements = (array.sharding for array in committed if array.shape == task.shape or len(array.devices()) == 1)
        return jax.device_put(result, next(placements, None))


LIBRARY = Jax()
