"""Between NumPy's types and the names that tvmops knows them by."""

import functools

import numpy as np

from .forks import fork_waits


@functools.lru_cache(maxsize=256)
def dtype_name(dtype: np.dtype) -> str:
    """Cached, because NumPy takes microseconds to spell it. Byte order is no part of it."""
    if dtype.type is np.longdouble:
        return f"long double ({dtype.name})"
    return f"string ({dtype})" if dtype.kind in "SUT" else dtype.name


@functools.cache
def dtype_named(name: str) -> np.dtype:
    if name == "bfloat16":
        with fork_waits():
            import ml_dtypes  # late, because it is slow to import

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name)
