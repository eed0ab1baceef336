"""The kernels behind `all_orders`, and how each is called.

    kernel(z, table, function, start, count, negatives, columns, z_parts, table_parts, first, last)

z and the table are C-contiguous and not empty, and are viewed as one axis of float64. An element has 1 part if it is
real, and 2 if it is complex. The table has `count` rows of `columns` elements, of which those from `first` up to `last`
are written. Its first `negatives` rows have a negative order. `function` is a place in the family's `functions`.
"""

import math
from typing import NamedTuple

from ..ops.bessel.tables import complex as of_complex
from ..ops.bessel.tables import real_ik, real_jy
from ..ops.bessel.tables.recurrence import Family

FAMILIES = (real_jy.FAMILY, real_ik.FAMILY, of_complex.FAMILY)
"""A real z takes the first that has its function."""
FUNCTIONS = {name: name for name in of_complex.FAMILY.functions} | {"jn": "jv", "yn": "yv"}
"""For each operator that has a table, the `Table.op` that serves it."""
_SAME_IF_REAL = {"jve": "jv", "yve": "yv"}


def symbol_of(family: Family) -> str:
    return f"all_orders_{family.name}"


class Table(NamedTuple):
    """An operator at the orders start, start + 1 and so on."""

    op: str
    count: int  # type: ignore[assignment]
    start: float

    def gives_complex(self, z_is_complex: bool) -> bool:
        return z_is_complex or self.op.startswith("hankel")

    def launch(self, z_is_complex: bool, columns: int) -> tuple[str, tuple[int | float, ...]]:
        """The kernel's symbol, and its arguments from `function` to `table_parts`."""
        name = self.op if z_is_complex else _SAME_IF_REAL.get(self.op, self.op)
        family = of_complex.FAMILY if z_is_complex else next(each for each in FAMILIES if name in each.functions)
        negatives = min(max(math.ceil(-self.start), 0), self.count)
        parts = 1 + z_is_complex, 1 + self.gives_complex(z_is_complex)
        return symbol_of(family), (family.functions.index(name), self.start, self.count, negatives, columns, *parts)
