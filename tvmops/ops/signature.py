"""What an operator takes and gives. Dispatch, kernels, bindings and the tools read this, never an operator's class.

Formulas know only real numbers. A complex array or result is two *components* to them: its real and imaginary parts.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from ..scalar.formats import COMPLEX, FLOATS, complex_dtype, real_dtype, width
from ..scalar.value import Primitive, Value
from .spec import Spec

MultiIndex: TypeAlias = tuple[int, ...]
"""How many times a function is differentiated by each component of its arrays."""


class Orders(NamedTuple):
    """The orders that a function takes. Its formula gives NaN for any other."""

    lowest: float
    highest: float
    are_whole: bool = False

    def __str__(self) -> str:
        kind = "an integer" if self.are_whole else "a real number"
        return f"{kind} from {self.lowest:,.0f} to {self.highest:,.0f}" if math.isfinite(self.highest) else kind

    def has(self, v: float) -> bool:
        return self.lowest <= v <= self.highest and not (self.are_whole and v % 1)

    def check(self, op: str, v: object) -> None:
        """Refuses a Python number that is not among them. NaN passes."""
        if type(v) is not int and type(v) is not float:
            return
        if v < self.lowest or v > self.highest or (self.are_whole and v >= self.lowest and v > math.floor(v)):
            raise ValueError(f"the order of {op} must be {self}, not {v}")


class Array(NamedTuple):
    name: str
    orders: Orders | None = None
    """Given for an order, which is the first array. It is always real, and is never rounded to the others' type."""


class Result(NamedTuple):
    name: str = "y"
    kind: Literal["like", "real", "complex"] = "like"
    """Whether it is complex where the arrays are, never, or always. It has their precision."""

    def dtype(self, of_arrays: str) -> str:
        if self.kind == "like":
            return of_arrays
        return real_dtype(of_arrays) if self.kind == "real" else complex_dtype(of_arrays)


@dataclass(frozen=True)
class Overload:
    """An operator on real arrays, or on complex ones."""

    primitives: tuple[Primitive, ...]
    """One for each component of the results. Each takes the components of the arrays. Equal work is done once."""
    dtypes: tuple[str, ...] = FLOATS
    """The types that are kept. Any other real type becomes the library's default float."""
    kernel_dtypes: tuple[str, ...] | None = None
    """If not all have kernels, those that do, from the narrowest. Any other type uses the first that is as wide."""
    derivatives: int = 2
    """How many of those by the last array are precompiled. With 0, those by the other arrays are not either."""
    is_holomorphic: bool = True
    """On complex arrays, whether the derivative by the imaginary part is i times that by the real part."""
    spec: Spec | None = None
    """Its exact values and error bounds. Only an operator that merely moves elements has none."""
    integer_formula: Callable[[Value], Value] | None = None
    """What takes the primitive's place for the integer types among `dtypes`."""


@dataclass(frozen=True)
class Signature:
    """The arrays broadcast together, and every result has their shape."""

    arrays: tuple[Array, ...]
    real: Overload
    complex: Overload | None = None
    results: tuple[Result, ...] = (Result(),)
    whole_numbers: tuple[str, ...] = ()
    """The names of Python integers that follow the arrays. Each is 0 by default."""
    core_axes: int = 0
    """How many of the last axes a result's element depends on its place in: 2 for a triangle."""
    keeps: Callable[[Any, Any], Any] | None = None
    """For a triangle: whether an element stays, from its diagonal (column - row) and k."""

    @property
    def orders(self) -> Orders | None:
        return self.arrays[0].orders

    @property
    def dtypes(self) -> tuple[str, ...]:
        return self.real.dtypes + (self.complex.dtypes if self.complex else ())

    def is_complex(self, dtype: str) -> bool:
        """Whether arrays of this type come as two components. A triangle moves complex numbers whole."""
        return self.complex is not None and dtype in COMPLEX

    def overload(self, dtype: str) -> Overload:
        return self.complex if self.complex and dtype in COMPLEX else self.real

    def spec(self, dtype: str) -> Spec:
        if (spec := self.overload(dtype).spec) is None:
            raise TypeError(f"the operator's overload for {dtype} declares no spec")
        return spec

    def kernel_dtype(self, dtype: str) -> str:
        """The type of the kernel that serves arrays of a type."""
        own = self.overload(dtype).kernel_dtypes or (dtype,)
        return dtype if dtype in own else next(wider for wider in own if width(wider) >= width(dtype))

    def modes(self, dtype: str) -> dict[str, MultiIndex]:
        """What is precompiled for arrays of a type. "vjp" also takes dy, and multiplies by it."""
        return self._complex_modes if self.is_complex(dtype) else self._real_modes

    @functools.cached_property
    def _real_modes(self) -> dict[str, MultiIndex]:
        *others, _ = self.arrays
        modes = {"value": (0,) * len(self.arrays)}
        has_one_real_result = [result.dtype("float64") for result in self.results] == ["float64"]
        if not others and has_one_real_result and self.real.derivatives:
            modes["vjp"] = (1,)
        for times, mode in enumerate(("grad", "grad2")[: self.real.derivatives], start=1):
            modes[mode] = (*(0,) * len(others), times)
        for at, array in enumerate(others):
            first = self.real.primitives[0]
            if self.real.derivatives and isinstance(first.derivative, tuple) and first.rules(len(self.arrays))[at]:
                name = "order" if array.orders else array.name
                modes[f"grad_{name}"] = tuple(int(i == at) for i in range(len(self.arrays)))
        return modes

    @functools.cached_property
    def _complex_modes(self) -> dict[str, MultiIndex]:
        """Only the last array may be complex. "grad" is by its real part, so it is f' if f is holomorphic."""
        assert self.complex
        others = (0,) * (len(self.arrays) - 1)
        modes = {"value": (*others, 0, 0), "grad": (*others, 1, 0)}
        return modes if self.complex.is_holomorphic else modes | {"grad_imag": (*others, 0, 1)}
