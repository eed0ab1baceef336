"""Where (v, x) lies, which decides the method for I and K."""

from typing import NamedTuple

from ....scalar.formats import Grade
from ....scalar.intervals import between
from ....scalar.value import Value
from .debye_point import FAR_RADIUS, PRECISE_FROM
from .parts import DOUBLE, RADIUS, Quantity, is_within

HIGHEST_ORDER = 1e6  # of the logarithms and the ratio


class Place(NamedTuple):
    small: Value
    """Whether hypot(v, x) is too small for Debye's expansion."""
    near: Value
    """Whether it is too small for the shorter expansion that serves far out."""

    @classmethod
    def of(cls, quantity: Quantity, v: Value, x: Value, grade: Grade) -> "Place":
        small = is_within(RADIUS[grade], v, x)
        return cls(small, is_within(FAR_RADIUS, v, x) if quantity.is_precise(grade) else small)

    def intervals(self, has_plain_order: Value, x: Value) -> list[Value]:
        """Debye's expansion with nothing to reflect, scale or refine; and the rest of it."""
        return [has_plain_order & between(x, 2.0**-100, 2.0**100) & ~self.near, ~self.small]


def highest_plain_order(quantity: Quantity, grade: Grade) -> float:
    return PRECISE_FROM if quantity.is_exponential and grade == DOUBLE else HIGHEST_ORDER
