"""A sample of the user's own data, on which kernels are timed in place of typical values."""

import hashlib
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel
from ..accuracy.floats import widened
from ..api.libraries import library_of
from ..scalar.formats import FORMATS
from ..tooling.libraries import CuPy, PyTorch

MOST_KEPT = 1 << 20  # elements
_RUNS, _SHORTEST_RUN = 16, 256
_FETCHERS = {library.name: library for library in (PyTorch, CuPy)}


def on_host(operand: Any) -> np.ndarray:
    """With its axes in the same order in memory, which decides how a kernel walks them."""
    library = library_of(operand)
    if library.name not in _FETCHERS:
        is_foreign = hasattr(operand, "__dlpack__") and not hasattr(operand, "__array__")
        return np.from_dlpack(operand, device="cpu") if is_foreign else np.asarray(operand)
    shape, strides = tuple(operand.shape), library.layout_of(operand).strides
    order = sorted(range(len(shape)), key=lambda axis: -abs(strides[axis]))
    flat = _FETCHERS[library.name]().fetch(library.transposed(operand, shape, order).reshape(-1))
    return flat.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def digest_of(operands: Iterable[Any]) -> str:
    """Names the data in a record, which holds none of it."""
    digest = hashlib.sha256()
    for x in map(np.asarray, operands):
        digest.update(repr((x.dtype.name, x.shape, x.strides)).encode())
        digest.update(x.ravel("K").view(np.uint8).data)
    return digest.hexdigest()[:12]


def in_runs(length: int, count: int) -> np.ndarray:
    """`count` positions among `length`, in runs that are spread evenly, so that smooth data stays smooth."""
    if count >= length:
        return np.arange(length)
    runs = max(min(_RUNS, count // _SHORTEST_RUN), 1)
    run = math.ceil(count / runs)
    starts = (2 * np.arange(runs) + 1) * max(length - runs * run, 0) // (2 * runs) + np.arange(runs) * run
    return (starts[:, None] + np.arange(run)).ravel()[:count]


class Sample(NamedTuple):
    """Vectors of float64, or of complex128 for x, with the elements as they lay in memory."""

    x: np.ndarray
    order: np.ndarray
    """The first of two arrays: one element for each x, or one for all. If it is empty, typical values stand in."""

    def suits(self, kernel: Kernel) -> bool:
        """A real sample is for real kernels, and a complex one for complex. A triangle's time ignores the values."""
        is_complex = self.x.dtype.kind == "c"
        return not kernel.signature.core_axes and kernel.signature.is_complex(kernel.dtype) == is_complex

    @property
    def digest(self) -> str:
        return digest_of(self)


def _read(path: Path) -> np.ndarray:
    """Mapped, so that a huge file costs only what is taken from it. Nothing in it is unpickled."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, "r"))
    except OSError as error:
        raise TvmopsError(f"cannot read the sample {path}: {error.strerror}") from error
    except Exception as error:  # NumPy's parser of headers raises errors of many kinds
        raise TvmopsError(
            f"the sample {path} is not a whole .npy file of numbers, as numpy.save writes one: {error}"
        ) from error


def arguments_in(sample: Any) -> list[Any]:
    """A tuple has one part for each argument. A part is an array, a number, or the path of a .npy file."""
    parts = sample if isinstance(sample, tuple) else (sample,)
    return [_read(Path(part).expanduser()) if isinstance(part, str | os.PathLike) else part for part in parts]


def _numbers(part: Any) -> np.ndarray:
    try:
        x = on_host(part)
    except (TypeError, ValueError) as error:
        raise TvmopsError(f"the sample is not an array of numbers: {error}") from error
    if x.dtype.kind not in "iufc" and x.dtype.name not in FORMATS:
        advice = ". A .npy file does not keep bfloat16, so save it as float32" * (x.dtype == "V2")
        raise TvmopsError(f"a sample must hold numbers, not {x.dtype}{advice}")
    if not x.size:
        raise TvmopsError("the sample has no elements")
    return x


def for_operators(sample: Any) -> Sample | None:
    """From x, or from (order, x)."""
    if sample is None:
        return None
    arrays = list(map(_numbers, arguments_in(sample)))
    if len(arrays) not in (1, 2):
        raise TvmopsError(f"a sample for operators is x, or an order and x, and not {len(arrays)} arguments")
    if arrays[1:] and arrays[0].dtype.kind == "c":
        raise TvmopsError("a sample's order must hold real numbers")
    try:
        *orders, x = np.broadcast_arrays(*map(np.atleast_1d, arrays))
    except ValueError:
        raise TvmopsError(f"the sample's order {arrays[0].shape} and x {arrays[1].shape} do not broadcast") from None
    axes = sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]) or -math.inf)
    places = in_runs(x.size, MOST_KEPT)
    with np.errstate(all="ignore"):
        *orders, x = (widened(each.transpose(axes).flat[places]) for each in (*orders, x))
    return Sample(x, orders[0][: 1 if arrays[0].size == 1 else None] if orders else np.empty(0))
