"""What a schedule may know of a block, and how it states a choice."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..scalar.formats import width
from ..scalar.value import expand, in_order
from ..te.formula import unwrap, working_bytes

Choose: TypeAlias = Callable[[Any, str, Sequence[int]], Any]
"""Given the schedule, the choice's name and its options, returns a number or a sampled variable."""


def take_default(schedule: Any, name: str, options: Sequence[int]) -> int:
    return options[0]


def preferring(default: int, options: Sequence[int]) -> list[int]:
    return [default, *(option for option in options if option != default)]


class Facts(NamedTuple):
    element_bytes: int
    working_bytes: int
    operations: int

    @classmethod
    def of(cls, schedule: Any, block: Any) -> "Facts":
        store = schedule.get(block).body
        formula, _ = unwrap(store.value)
        operations = sum(bool(node.args) for node in in_order([expand(formula)]))
        return cls(width(str(store.buffer.dtype)) // 8, working_bytes(formula), operations)
