"""The classes of arrays that get a schedule each, and the shape on which each is measured."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from ..abi.kernels import Kernel
from ..scalar.formats import width

Shape: TypeAlias = tuple[int, ...]


class Bytes(NamedTuple):
    """For each size, the bytes of the array that is measured, and the limit below which an array belongs to it."""

    small: int
    small_below: int
    cache: int
    cache_below: int
    memory: int


BYTES = {
    "cpu": Bytes(small=4000, small_below=32 << 10, cache=500_000, cache_below=4 << 20, memory=32 << 20),
    "cuda": Bytes(small=64_000, small_below=1 << 20, cache=8_000_000, cache_below=32 << 20, memory=128 << 20),
}
NAMES = ("small", "cache", "memory", "narrow")
EXAMPLE = "example"
"""A fused kernel has one schedule for all sizes, measured on its function's example arguments."""
NARROW_BELOW = 128  # columns; what suits long rows wastes most of each vector on short ones
_NARROW_SIDE = 20
_FILLS_A_GPU = 1_000_000  # elements


def element_bytes(kernel: Kernel) -> int:
    """Of its last input. A triangle sees a complex128 as two elements."""
    return width(kernel.storage if kernel.signature.core_axes else kernel.dtype) // 8


def shape_of(kernel: Kernel, elements: int) -> Shape:
    """A vector, or one square matrix of about as many elements."""
    return (1, math.isqrt(elements), math.isqrt(elements)) if kernel.signature.core_axes else (elements,)


def measured_shapes(kernel: Kernel, device: str) -> dict[str, Shape]:
    if kernel.takes_order:  # its arithmetic takes far longer than any memory, so one schedule suits all sizes
        return {"cache": (BYTES[device].cache // element_bytes(kernel),)}
    elements = {name: getattr(BYTES[device], name) // element_bytes(kernel) for name in NAMES[:3]}
    shapes = {name: shape_of(kernel, count) for name, count in elements.items()}
    if kernel.signature.core_axes:
        shapes["narrow"] = (elements["cache"] // _NARROW_SIDE**2, _NARROW_SIDE, _NARROW_SIDE)
    return shapes


def size_tests(kernel: Kernel, device: str, shape: Sequence[Any]) -> dict[str, Any]:
    """By size. A shape, which may be symbolic, belongs to the first whose test holds."""
    if kernel.takes_order:
        return {"cache": True}
    nbytes, small_below = math.prod(shape) * element_bytes(kernel), BYTES[device].small_below
    if device == "cuda" and not kernel.signature.core_axes:
        # Sorting and tables pay on a GPU once there are elements for all its warps, whatever their type.
        small_below = _FILLS_A_GPU * element_bytes(kernel)
    narrow = {"narrow": shape[-1] < NARROW_BELOW} if kernel.signature.core_axes else {}
    return {"small": nbytes < small_below, **narrow, "cache": nbytes < BYTES[device].cache_below, "memory": True}


def size_class(kernel: Kernel, device: str, shape: Shape) -> str:
    return next(size for size, holds in size_tests(kernel, device, shape).items() if holds)
