"""What a function of an order and an argument declares, as `registry.py` does for those of one number."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..scalar.fits import Ball
from ..scalar.formats import FLOATS
from ..scalar.value import Primitive
from .registry import Operator
from .signature import Array, Orders, Overload, Signature


class Measure(NamedTuple):
    """How an error is counted, and the most that is allowed in float32 and in float64."""

    single: float
    double: float
    in_ulps: bool = False
    """Otherwise it is relative."""
    at_least_order: bool = False
    """Whether it is counted against max(1, |value|, |v|), as suits a logarithm."""
    note: str = ""
    """For the docstring."""

    def limit(self, dtype: str) -> float:
        return self.double if dtype == "float64" else self.single

    @property
    def unit(self) -> str:
        return ("ULP" if self.in_ulps else "relative") + " of max(1, abs(value), abs(v))" * self.at_least_order


RELATIVE = Measure(1e-5, 1e-12)
EXPONENTIAL = Measure(4.7e-7, 7.1e-15, note="Beyond |v| = 10^6, it is 1e-12 in float64.")  # 4 and 32 ULP
ULPS = Measure(16, 16, in_ulps=True)
LOGARITHMIC = Measure(16, 16, in_ulps=True, at_least_order=True)
OF_DERIVATIVES = Measure(1e-4, 1e-9)


@dataclass(frozen=True)
class OfOrder(Operator):
    """A function of (v, x), broadcast together. Halves are computed by the float32 formula, and rounded once."""

    name: str
    summary: str
    primitive: Primitive
    """Its rules are (by v or None, by x). The formula itself gives NaN for an order outside the domain."""
    exact: Callable[[Ball, Ball], tuple[Ball, Ball, Ball]]
    """The value and its first two derivatives in x, at an order of the domain and a finite x > 0."""
    measure: Measure
    orders: tuple[float, float]
    """The lowest and the highest order of the domain."""
    integer_order: bool = False
    envelope: Callable[[Ball, Ball], Ball] | None = None
    """Where the function has zeros, the size that errors are counted against instead; elsewhere 0."""
    order_edges: tuple[float, ...] = ()
    """The orders at which the formulas change method, for the accuracy checks to aim at."""
    edges: Callable[[float], Iterable[float]] = lambda v: ()
    """The x at which they do, for an order."""
    complex: Overload | None = None

    @functools.cached_property
    def signature(self) -> Signature:  # type: ignore[override]
        # Beside so long a formula, converting a half costs little.
        real = Overload((self.primitive,), kernel_dtypes=("float32", "float64"))
        return Signature((Array("v", Orders(*self.orders, self.integer_order)), Array("x")), real, self.complex)

    @property
    def dtypes(self) -> tuple[str, ...]:
        return FLOATS

    @property
    def has_order_rule(self) -> bool:
        return isinstance(self.primitive.derivative, tuple) and self.primitive.derivative[0] is not None

    @property
    def domain(self) -> str:
        """The orders, in words."""
        return str(self.signature.orders)

    def check_order(self, v: object) -> None:
        """Refuses a Python number outside the domain. An array gives NaN there, and NaN gives NaN."""
        assert self.signature.orders
        self.signature.orders.check(self.name, v)

    def measure_of(self, orders: tuple[int, ...]) -> Measure:
        """For the derivative that is taken so many times by v and by x."""
        return OF_DERIVATIVES if any(orders) else self.measure
