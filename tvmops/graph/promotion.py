"""The types of results, by the rules of the caller's array library."""

import functools
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..abi.dtypes import dtype_name, dtype_named
from ..scalar.formats import COMPLEX, FLOATS, HALVES, SIGNED, UNSIGNED, complex_dtype, real_dtype, width

INTEGERS = ("bool", *SIGNED, *UNSIGNED)
REAL = (*FLOATS, *INTEGERS)
INEXACT = (*FLOATS, *COMPLEX)
"""The types that have gradients."""


def as_number(number: Any, dtype: str) -> Any:
    """A Python number in the place of an array of that type. What a kernel cannot take by value is a NumPy scalar."""
    if dtype in COMPLEX:
        return np.dtype(dtype).type(number)
    if dtype in FLOATS or dtype == "bool":
        return float(number) if dtype in FLOATS else number != 0
    number, bits = operator.index(number), width(dtype)
    if not 0 <= number + (0 if dtype in UNSIGNED else 1 << bits - 1) < 1 << bits:
        raise OverflowError(f"the Python integer {number} is out of bounds for {dtype}")
    return number if number < 2**63 else np.uint64(number)


class Promotion(NamedTuple):
    default_float: str = "float64"
    integers_widen: bool = True
    """Whether int32 with float32 is float64, as in NumPy, or float32, as in PyTorch and JAX."""
    integer_bits: int = 64
    """Of the default integer type, which is also the widest. JAX has 32 unless x64 is enabled."""
    sums_unsigned: bool = True
    """Whether a sum of unsigned integers is unsigned. In PyTorch it is not."""

    def of(self, dtypes: Iterable[str]) -> str:
        return functools.reduce(self._of_pair, dtypes)

    def _of_pair(self, a: str, b: str) -> str:
        if a == b:
            return a
        if a in COMPLEX or b in COMPLEX:
            return complex_dtype(self._of_pair(real_dtype(a), real_dtype(b)))
        if a in HALVES and b in HALVES:
            return "float32"
        if (a in FLOATS) != (b in FLOATS) and not self.integers_widen:
            return a if a in FLOATS else b
        dtype = dtype_name(np.multiply.resolve_dtypes((dtype_named(a), dtype_named(b), None))[-1])
        return self.default_int if dtype == "int64" and dtype not in (a, b) else dtype

    @property
    def default_int(self) -> str:
        return f"int{self.integer_bits}"

    def of_sum(self, dtype: str) -> str:
        if dtype in INEXACT:
            return dtype
        bits = max(self.integer_bits, width(dtype))
        return f"uint{bits}" if dtype in UNSIGNED and self.sums_unsigned else f"int{bits}"

    def floating(self, dtype: str) -> str:
        return dtype if dtype in INEXACT else self.default_float

    def of_mixed(self, strong: list[str], weak: list[str]) -> str:
        """A weak operand, such as a Python number, decides only the kind of the result, not its precision."""
        if not strong or not weak:
            return self.of(strong or weak)
        dtype = self.of(strong)
        if any(other in COMPLEX for other in weak):
            return complex_dtype(self.floating(dtype))
        if any(other in FLOATS for other in weak):
            return self.floating(dtype)
        return self.of(weak) if dtype == "bool" else dtype
