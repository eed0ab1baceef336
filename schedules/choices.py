"""What a schedule may know of a block, and how it states a choice."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import tvm

from ..scalar.formats import width
from ..scalar.intervals import without_intervals
from ..scalar.value import Value, cached_by_digest, expand
from ..te.formula import Expr, is_very_long, operations_in, stores_of, together, unwrap, working_bytes

_Option = TypeVar("_Option")
LONG_FORMULA = 10


class Choose(Protocol):
    def __call__(self, schedule: Any, name: str, options: Sequence[Any], /, **by_size: Any) -> Any:
        """One of the options. The first is the default, unless a size has its own, as in `memory="sort"`.

        A number may come back as a sampled variable, so a schedule can branch only on a choice between words.
        """


def take_default(schedule: Any, name: str, options: Sequence[Any], /, **by_size: Any) -> Any:
    return options[0]


def preferring(default: _Option, options: Sequence[_Option]) -> list[_Option]:
    return [default, *(option for option in options if option != default)]


def formulas_of(block: Any) -> tuple[list[Value], list[Expr]]:
    """One for each component of a block's results, and the leaves that they share."""
    unwrapped = [unwrap(store.value) for store in stores_of(block)]
    return [formula for formula, _ in unwrapped], unwrapped[0][1]


def is_plain(block: Any) -> bool:
    """Whether it has one real result, and no complex input."""
    arrays = [leaf.source for leaf in formulas_of(block)[1] if isinstance(leaf, tvm.ir.TensorLoad)]
    return len(stores_of(block)) == 1 and not any(is_interleaved(array, block) for array in arrays)


def is_interleaved(array: Any, block: Any) -> bool:
    """Whether an array holds complex numbers, so that it has two floats for each turn of the block's loop."""
    return len(array.shape) == 1 and any(
        tvm.sym.Analyzer().can_prove_equal(array.shape[0] // 2, axis.dom.extent) for axis in block.iter_vars
    )


@cached_by_digest
def length_of(results: Value) -> tuple[int, bool]:
    """How many operations formulas take `together`, and whether that is very long."""
    expanded = without_intervals(expand(results)).args
    return operations_in(*expanded), is_very_long(*expanded)


class Facts(NamedTuple):
    element_bytes: int
    """Of the narrowest real array, or part of a complex one."""
    working_bytes: int
    operations: int
    is_very_long: bool

    @classmethod
    def of(cls, schedule: Any, block: Any) -> "Facts":
        block = schedule.get(block)
        formulas, _ = formulas_of(block)
        narrowest = min(width(str(region.source.dtype)) for region in (*block.reads, *block.writes))
        return cls(narrowest // 8, working_bytes(*formulas), *length_of(together(formulas)))

    @property
    def is_long(self) -> bool:
        return self.operations >= LONG_FORMULA

    @property
    def unrollings(self) -> list[int]:
        """More copies of a long formula only take longer to compile."""
        return [1] if self.is_very_long else [1, 2] if self.is_long else [1, 2, 4]
