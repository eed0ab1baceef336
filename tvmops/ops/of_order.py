"""What a function of an order and an argument declares, as `registry.py` does for those of one number."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..scalar.fits import Ball
from ..scalar.value import Primitive
from .registry import Operator
from .signature import Array, Orders, Overload, Signature
from .spec import Measure, Spec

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
        spec = Spec(
            lambda v, x: self.exact(v, x)[0],
            self.measure,
            OF_DERIVATIVES,
            derivatives=self.exact,
            envelope=self.envelope,
            domain=(0.0, math.inf),
            order_edges=self.order_edges,
            edges=self.edges,
        )
        # Beside so long a formula, converting a half costs little.
        real = Overload((self.primitive,), kernel_dtypes=("float32", "float64"), spec=spec)
        return Signature((Array("v", Orders(*self.orders, self.integer_order)), Array("x")), real, self.complex)
