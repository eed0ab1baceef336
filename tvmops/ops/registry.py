"""What an operator declares. Kernels, gradients, public functions, tests and benchmarks all follow from it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any, Literal, TypeAlias, TypeVar

from ..scalar.fits import Ball
from ..scalar.formats import COMPLEX, FLOATS, HALVES, SIGNED, UNSIGNED
from ..scalar.value import Primitive, Value
from .signature import Array, Overload, Result, Signature
from .spec import Bound, Spec, ulps


class Operator:
    """What every operator has. The classes below differ only in how their entries are written."""

    name: str
    summary: str
    signature: Signature


OPERATORS: dict[str, Operator] = {}
_Kind = TypeVar("_Kind", bound=Operator)


def register(operator: _Kind) -> _Kind:
    OPERATORS[operator.name] = operator
    return operator


@dataclass(frozen=True)
class General(Operator):
    """Any function that is applied to every element."""

    name: str
    summary: str
    signature: Signature


Limit: TypeAlias = tuple[float, float, float]
"""The value and the first two derivatives at a special input."""


@dataclass(frozen=True)
class Elementwise(Operator):
    """A function of one real number, applied to every element."""

    name: str
    summary: str
    primitive: Primitive
    exact: Callable[[Ball], tuple[Ball, Ball, Ball, Ball]]
    """The value and its first three derivatives at a finite x != 0. Negative x only where symmetry is "none"."""
    symmetry: Literal["even", "odd", "none", "undefined"]
    """What holds for x < 0; "undefined" is NaN."""
    at_zero: Limit
    """At +0. Where the limits of a derivative from the two sides are opposite, it is 0."""
    at_infinity: Limit
    """NaN where there is no limit."""
    ulps: float
    """The bound in float32 and float64."""
    at_negative_zero: float | None = None
    """The value at -0, where it is neither that at +0 nor follows from odd symmetry."""
    at_negative_infinity: Limit | None = None
    """Only where symmetry is "none"."""
    lowest: float = -inf
    """Only where symmetry is "none": a negative x below which all is NaN."""
    at_lowest: Limit | None = None
    oscillates: bool = False
    """Whether the function has zeros without end. Its float64 bound is then local, unless `relative_at_zeros`."""
    relative_at_zeros: bool = False
    edges: tuple[float, ...] = ()
    """Where the formulas change method, for the accuracy checks to aim at."""
    integer_formula: Callable[[Value], Value] | None = None
    """If given, signed integers keep their type."""
    complex: Overload | None = None
    result: Result = Result()  # noqa: RUF009 - it is immutable
    """Its kind is "real" if it is so even for a complex argument."""

    @functools.cached_property
    def signature(self) -> Signature:  # type: ignore[override]
        spec = Spec(lambda x: self.exact(x)[0], ulps(self.ulps), typical=(0.0, 30.0), one_variable=self)
        real = Overload((self.primitive,), self.dtypes, spec=spec, integer_formula=self.integer_formula)
        return Signature((Array("x"),), real, self.complex, (self.result,))

    @property
    def dtypes(self) -> tuple[str, ...]:
        return FLOATS + SIGNED if self.integer_formula else FLOATS

    def bound(self, dtype: str, order: int) -> Bound:
        """The bound on the value (0), or on the first or second derivative."""
        if order:
            return Bound(1 if dtype in HALVES else {1: 8, 2: 32}[order], local=True)
        if dtype in HALVES:
            return Bound(min(self.ulps, 0.51))
        return Bound(self.ulps, local=self.oscillates and not self.relative_at_zeros and dtype == "float64")


@dataclass(frozen=True)
class Triangle(Operator):
    """Keeps one side of the k-th diagonal of each matrix, and zeroes the other."""

    name: str
    summary: str
    keeps: Callable[[Any, Any], Any]
    """Whether an element stays, from its diagonal (column - row) and k."""

    @functools.cached_property
    def signature(self) -> Signature:  # type: ignore[override]
        real = Overload((), self.dtypes, derivatives=1)  # it is linear, so any later derivative is zero
        return Signature((Array("a"),), real, whole_numbers=("k",), core_axes=2, keeps=self.keeps)

    @property
    def dtypes(self) -> tuple[str, ...]:
        return ("bool", *SIGNED, *UNSIGNED, *FLOATS, *COMPLEX)
