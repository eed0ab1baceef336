"""The catalogue of precompiled kernels, and how each is called.

    kernel(*arrays, *results, *whole numbers)        "vjp" has dy after the arrays

Arrays are C-contiguous, not empty, and viewed as their `storage_dtype`, so a complex one is twice as many floats. They
have one axis before the operator's core axes: a triangle's are (batch, rows, columns), where -rows <= k <= columns.
A result may be exactly an input of its type, but must not otherwise overlap one, or another result. CPU kernels take
any address; CUDA kernels need elements aligned.

An order has as many elements as x, or else one, which must lie outside `out`. On CUDA it may also be passed by
value: as an array with no elements, whose address holds the order's bits.
"""

import functools
from array import array
from collections.abc import Collection
from typing import NamedTuple

from ..ops import OPERATORS, Operator
from ..ops.signature import MultiIndex, Signature
from ..ops.spec import Spec
from ..scalar.formats import COMPLEX, FLOATS, FORMATS, HALVES, real_dtype, width

SCALAR_SLOT_BYTES = 16
"""On scalars, each input and then each result lies in a slot of this size. See compiler/scalar_calls.c."""
_LONG_INTEGERS = ("int32", "int64", "uint32", "uint64")
_IN_USE = (mode for op in OPERATORS.values() for dtype in op.signature.dtypes for mode in op.signature.modes(dtype))
MODES = tuple(dict.fromkeys(["value", "vjp", "grad", "grad2", "grad_order", *_IN_USE]))


def modes_of(op: str, dtype: str = "float64") -> dict[str, MultiIndex]:
    return OPERATORS[op].signature.modes(dtype)


def mode_of(op: str, multi_index: MultiIndex, dtype: str = "float64") -> str | None:
    """The mode that gives this partial derivative at each element, if it is precompiled."""
    return next((mode for mode, own in modes_of(op, dtype).items() if own == multi_index and mode != "vjp"), None)


@functools.cache
def dtypes_of(op: str, mode: str) -> tuple[str, ...]:
    """The types of arrays that a mode keeps."""
    signature = OPERATORS[op].signature
    return tuple(
        dtype
        for dtype in signature.dtypes
        if mode in signature.modes(dtype) and (mode == "value" or dtype in FLOATS or signature.is_complex(dtype))
    )


@functools.cache
def kernel_dtype(op: str, dtype: str) -> str:
    return OPERATORS[op].signature.kernel_dtype(dtype)


@functools.lru_cache(256)
def is_float32(number: float) -> bool:
    return not (type(number) is int and number.bit_length() > 128) and array("f", [number])[0] == number


def computing_dtype(op: str, dtype: str, order: str | float) -> str:
    """The type of the kernel for a result's type. The order, a number or an array's type, is never rounded for it."""
    if not isinstance(order, str):
        fits_float32 = is_float32(order)
    elif order in _LONG_INTEGERS:
        # An integer that float32 would round is outside a domain this small, before and after.
        orders = OPERATORS[op].signature.orders
        fits_float32 = orders is not None and max(-orders.lowest, orders.highest) < 2 ** FORMATS["float32"].precision
    else:
        fits_float32 = order != "float64"
    return kernel_dtype(op, dtype) if fits_float32 else "complex128" if dtype in COMPLEX else "float64"


def storage_dtype(dtype: str) -> str:
    """Halves travel as their bits, because NumPy cannot export bfloat16 through DLPack."""
    return "uint16" if dtype in HALVES else real_dtype(dtype)


class Kernel(NamedTuple):
    op: str
    mode: str
    dtype: str
    """Of its arrays. An order has the type of their real part."""

    @property
    def name(self) -> str:
        return ".".join(self)

    @property
    def operator(self) -> Operator:
        return OPERATORS[self.op]

    @property
    def signature(self) -> Signature:
        return OPERATORS[self.op].signature

    @property
    def spec(self) -> Spec:
        return self.signature.spec(self.dtype)

    @property
    def multi_index(self) -> MultiIndex:
        return self.signature.modes(self.dtype)[self.mode]

    @property
    @functools.cache  # noqa: B019 - there are few kernels
    def input_dtypes(self) -> tuple[str, ...]:
        own = (real_dtype(self.dtype) if array.orders else self.dtype for array in self.signature.arrays)
        return (*own, *[self.dtype] * (self.mode == "vjp"))

    @property
    @functools.cache  # noqa: B019
    def result_dtypes(self) -> tuple[str, ...]:
        return tuple(result.dtype(self.dtype) for result in self.signature.results)

    @property
    def inputs(self) -> int:
        """How many arrays it reads."""
        return len(self.signature.arrays) + (self.mode == "vjp")

    @property
    def takes_order(self) -> bool:
        return self.signature.orders is not None

    @property
    def storage(self) -> str:
        """The type that its last input is viewed as. A triangle only moves bits: a complex128 is two uint64 columns."""
        if self.signature.core_axes and self.mode == "value":
            return f"uint{min(width(self.dtype), 64)}"
        return storage_dtype(self.dtype)


def catalogue(ops: Collection[str] | None = None, dtypes: Collection[str] | None = None) -> list[Kernel]:
    """Every kernel, or those that serve the given operators and types."""
    serving = (
        Kernel(name, mode, kernel_dtype(name, dtype))
        for name in OPERATORS
        for mode in MODES
        for dtype in dtypes_of(name, mode)
        if (ops is None or name in ops) and (dtypes is None or dtype in dtypes)
    )
    return list(dict.fromkeys(serving))
