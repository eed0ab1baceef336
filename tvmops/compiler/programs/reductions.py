"""The arithmetic of reductions. A sum of floats is carried in about twice their precision, and rounded at the end."""

import operator
from collections.abc import Callable, Sequence

from ...scalar.formats import FORMATS
from ...scalar.value import Value, constant
from ...te.formula import maximum, minimum
from ...te.stages import neutral_element
from ..summation import corrected, plus

_COMBINE: dict[str, Callable[[Value, Value], Value]] = {
    "sum": operator.add,
    "product": operator.mul,
    "max": maximum,
    "min": minimum,
}


class Reducer:
    """For terms of one type. A partial result is a list of values."""

    def __init__(self, reduction: str, dtype: str) -> None:
        self.dtype, self.combine = dtype, _COMBINE[reduction]
        self.neutral = neutral_element(reduction, dtype)
        widens = dtype in FORMATS and reduction in ("sum", "product")
        self.start = [constant(self.neutral, "float64" if widens else "uint8" if dtype == "bool" else dtype)]
        if reduction == "sum" and dtype == "float64":
            self.start.append(constant(0.0, dtype))  # for the rounding errors

    def added(self, partial: Sequence[Value], term: Value) -> list[Value]:
        return self.joined(partial, [term.astype(partial[0].dtype)])

    def joined(self, partial: Sequence[Value], other: Sequence[Value]) -> list[Value]:
        if len(partial) == 1:
            return [self.combine(partial[0], other[0])]
        total, error = plus(partial, other[0])
        return [total, sum(other[1:], error)]

    def result(self, partial: Sequence[Value]) -> Value:
        if len(partial) == 1:
            return ~partial[0].equals(0) if self.dtype == "bool" else partial[0].astype(self.dtype)
        return corrected(*partial)
