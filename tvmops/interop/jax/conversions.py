"""Conversions between types that keep subnormals. XLA's own conversions flush them to zero on a CPU."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...abi.dtypes import dtype_name
from ...scalar.formats import COMPLEX, real_dtype

_SIGN = np.uint32(1 << 31)
_LEAST_NORMAL_BITS, _SUBNORMAL_STEP = 1 << 23, 2.0**-149


def _widened(x: Any) -> Any:
    bits = x.view(np.uint32)
    steps = bits & ~_SIGN
    small = steps.astype(np.float64) * _SUBNORMAL_STEP
    return jnp.where(steps < _LEAST_NORMAL_BITS, jnp.where(bits >= _SIGN, -small, small), x.astype(np.float64))


def _narrowed(x: Any) -> Any:
    steps = jnp.round(jnp.abs(x) / _SUBNORMAL_STEP)
    small = steps.astype(np.uint32) | jnp.where(jnp.signbit(x), _SIGN, np.uint32(0))
    return jnp.where(steps <= _LEAST_NORMAL_BITS, small, x.astype(np.float32).view(np.uint32)).view(np.float32)


@jax.custom_jvp
def _other_width(x: Any) -> Any:
    """From single to double precision, or back."""
    convert = _narrowed if x.dtype in (np.float64, np.complex128) else _widened
    with jax.enable_x64(True):
        return jax.lax.complex(convert(x.real), convert(x.imag)) if jnp.iscomplexobj(x) else convert(x)


@_other_width.defjvp
def _other_width_jvp(primals: Any, tangents: Any) -> Any:
    result = _other_width(*primals)
    with jax.enable_x64(True):
        return result, tangents[0].astype(result.dtype)


def converted(x: Any, dtype: Any) -> Any:
    """Between float64 and a half, it goes through float32."""
    source, target = dtype_name(jax.typeof(x).dtype), dtype_name(jnp.dtype(dtype))
    if source == target:
        return x
    if source in COMPLEX and target in COMPLEX:
        return _other_width(jnp.asarray(x))
    if target in COMPLEX:
        x = converted(x, real_dtype(target))
    if target == "float64" and source in ("float32", "bfloat16"):
        return _other_width(jnp.astype(x, np.float32))
    if source == "float64" and target in ("float32", "bfloat16", "float16"):
        x = _other_width(jnp.asarray(x))
    with jax.enable_x64(True):
        return jnp.astype(x, dtype)
