"""What a right result is, and where to look for a wrong one. `verify`, `bench`, `tune` and the docstrings read this."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from ..scalar.formats import HALVES, real_dtype

if TYPE_CHECKING:
    from .registry import Elementwise


@dataclass(frozen=True)
class Bound:
    """The largest allowed error. A local ULP of g at x is that of max(|g|, min(1, |x|) |g'|)."""

    ulps: float
    local: bool = False


class Measure(NamedTuple):
    """How an error is counted, and the most that is allowed in single and in double precision."""

    single: float
    double: float
    in_ulps: bool = False
    """Otherwise it is relative. Either way it is counted against the modulus of a complex result."""
    at_least_order: bool = False
    """Whether it is counted against max(1, |value|, |v|), as suits a logarithm."""
    note: str = ""
    """For the docstring."""
    reach: Callable[..., float] | None = None
    """Given the arguments' moduli. The error is counted against max(|f|, reach |f'|), which has no zeros."""
    growth: Callable[..., float] | None = None
    """Given the arguments' moduli, a factor of the bound."""

    def limit(self, dtype: str) -> float:
        return self.double if real_dtype(dtype) == "float64" else self.single

    @property
    def unit(self) -> str:
        return ("ULP" if self.in_ulps else "relative") + " of max(1, abs(value), abs(v))" * self.at_least_order


def ulps(count: float, local: bool = False) -> Measure:
    return Measure(count, count, in_ulps=True, reach=(lambda *sizes: min(1.0, sizes[-1])) if local else None)


BESSEL = Measure(
    1e-5,
    1e-12,
    note="It is relative to max(|f|, min(1, |z| / max(1, |v|)) |f'|), and |v| / 1000 times larger beyond |v| = 1000.",
    reach=lambda v, z: min(1.0, z / max(1.0, v)),
    growth=lambda v, z: max(1.0, v / 1000),
)
AIRY = Measure(
    1e-5,
    1e-12,
    note="It is relative to max(|f|, min(|z|, 1 / sqrt|z|) |f'|), for |z| up to 10^8.",
    reach=lambda z: z if z < 1 else z**-0.5,
)


@dataclass(frozen=True)
class Spec:
    """Belongs to one overload. Its functions of balls get an `arb` for a real array and an `acb` for a complex one.

    They return a ball, or a tuple with one for each result. They are called at finite inputs whose last is not 0, at
    ever higher precision until the ball is tight. Derivatives come from differences.
    """

    exact: Callable[..., Any]
    """None means NaN. So does an `acb` that is not real, where the result is real. A pole may be infinite."""
    measure: Measure
    derivative_measure: Measure | None = None
    """By default 8 local ULP (32 for the second), or a relative bound times 10 in single and 1000 in double."""
    derivatives: Callable[..., Any] | None = None
    """For one result: the value and two derivatives by the last array, where that is quicker than differences."""
    scale: Callable[..., Any] | None = None
    """The factor that makes `exact` a scaled function. The measure's f' is the unscaled derivative times it."""
    envelope: Callable[..., Any] | None = None
    """A size that errors are counted against wherever the result is smaller."""
    domain: tuple[float, float] = (-math.inf, math.inf)
    """Where the last array is checked. For a complex one, the second number is the largest modulus."""
    is_whole: bool = False
    """Whether the last array holds whole numbers, such as the index of a zero."""
    order_edges: tuple[float, ...] = ()
    """The orders at which the formulas change method."""
    edges: Callable[..., Iterable[complex]] = lambda *others: ()
    """Given the other arguments, the last ones at which they do. For complex arrays a float is a modulus."""
    typical: tuple[float, float] | None = None
    """What `bench` and `tune` draw from, if not (0.1, 100), or moduli in (0.1, 60). Orders are from (0, 50)."""
    one_variable: "Elementwise | None" = None
    """The entry of a function whose symmetry and limits are declared, so that every input can be checked."""

    def measure_of(self, times: int) -> Measure:
        """For the value (0), or for a derivative that is taken so many times."""
        if not times:
            return self.measure
        if self.derivative_measure:
            return self.derivative_measure
        if self.measure.in_ulps:
            return ulps(8 if times == 1 else 32, local=True)
        return self.measure._replace(single=10 * self.measure.single, double=1000 * self.measure.double)

    def bound(self, dtype: str, times: int) -> Bound:
        """In the units of `measure_of`, but in ULP for a half, which is computed in float32 and rounded once."""
        if self.one_variable:
            return self.one_variable.bound(dtype, times)
        measure = self.measure_of(times)
        limit = measure.limit(dtype)
        if dtype in HALVES:
            limit = 1 if times else 0.51
        return Bound(limit, local=measure.in_ulps and measure.reach is not None)

    def unit(self, dtype: str, times: int) -> str:
        return "ULP" if dtype in HALVES else self.measure_of(times).unit

    def notes(self, dtypes: Iterable[str], times: int) -> list[str]:
        """The lines of a docstring that state the bounds of the kernels of these types."""
        bounds = {dtype: self.bound(dtype, times) for dtype in dtypes}
        lines = [
            f"    {dtype}: {bound.ulps:g}{' local' * bound.local} {self.unit(dtype, times)}"
            for dtype, bound in bounds.items()
        ]
        if any(bound.local for bound in bounds.values()):
            lines.append("A local ULP of g is that of max(|g|, min(1, |x|) |g'|).")
        if self.envelope:
            lines.append("Where the function oscillates, it is relative to the envelope.")
        return ["The largest error:", *lines, *filter(None, [self.measure_of(times).note])]
