"""The choices in a fused kernel's loops, each with its default first. None of them changes a result."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..abi.targets import Target
from ..scalar.formats import real_dtype, width
from ..scalar.intervals import without_intervals
from ..scalar.specialise import statements
from ..scalar.value import Value, cached_by_digest, constant, expansion, in_order
from ..te.formula import is_very_long, operations_in, together
from .choices import LONG_FORMULA, preferring
from .cpu import INTERLEAVE, arrangements
from .cuda import has_intervals

LONGEST_TILE = 2048
# In operations for each element:
_CHEAP = 48  # up to which memory is the limit
_COPIED = 1000  # up to which a GPU's kernel may hold a second copy
_WORTH_SORTING = 130


def interleaving(formula: Value, registers: int) -> int:
    """How many registers one segment takes at a time, given that choice."""
    if is_very_long(formula):  # each register is another copy to compile
        return min(registers, 2)
    return registers if operations_in(formula) >= 2 * LONG_FORMULA else 1


def expanded_call(node: Value) -> Value:
    """A primitive's formula, on placeholders."""
    return expansion(node.payload.formula, node.payload.half, node.dtype, len(node.args))


def _operations(expanded: Value) -> int:
    return operations_in(without_intervals(expanded))


@cached_by_digest
def _states_intervals(expanded: Value) -> bool:
    """Working out a very long formula's cases takes seconds, and is done later for its whole segment."""
    return bool(statements(expanded)) if is_very_long(expanded) else has_intervals(expanded)


def is_piecewise(node: Value) -> bool:
    """Whether it calls a function that has intervals."""
    return node.op == "primitive" and _states_intervals(expanded_call(node))


class _FusionFacts(NamedTuple):
    """About a fusion's work for each element, leaving out what depends only on single numbers."""

    operations: int
    """Not counting those in very long functions."""
    is_very_long: bool
    with_intervals: list[Value]
    """Each function that has them, expanded."""
    sizes: list[int]
    """The bytes in an element of each array: the reads, and then the results."""
    arrays_read: int

    @classmethod
    def of(cls, fusion: Value) -> "_FusionFacts":
        varying, operations, expansions, stated = set[str](), 0, list[Value](), list[Value]()
        for node in in_order(part for result in fusion.args for part in result.args):
            is_array = node.op == "parameter" and not fusion.payload[node.payload].is_number
            if is_array or any(arg.digest in varying for arg in node.args):
                varying.add(node.digest)
                operations += bool(node.args)
                if node.op == "primitive":
                    expansions.append(expanded_call(node))
                    stated += expansions[-1:] * is_piecewise(node)
        short = [each for each in expansions if not is_very_long(each)]
        read = [width(kind) // 8 for kind, is_number, _ in fusion.payload if kind != "index" and not is_number]
        sizes = read + [width(real_dtype(result.dtype)) // 8 for result in fusion.args]
        return cls(operations + sum(map(_operations, short)), len(short) < len(expansions), stated, sizes, len(read))

    @property
    def is_cheap(self) -> bool:
        return self.operations <= _CHEAP and not self.is_very_long and not self.with_intervals


def _cuda_choices(fusion: Value) -> dict[str, list[Any]]:
    facts, sums = _FusionFacts.of(fusion), any(result.payload != "store" for result in fusion.args)
    if facts.is_cheap:
        # A thread that sums has a long way to go, and needs many loads under way at once.
        crowded = facts.arrays_read + (min(facts.sizes) < 4)  # a narrow element takes a whole register
        batch = preferring((8 if crowded <= 1 else 4 if crowded == 2 else 2) if sums else 2, [1, 2, 4, 8])
    else:
        batch = [2, 1] if facts.operations <= _COPIED // 4 and min(facts.sizes) >= 4 else [1]
    found: dict[str, list[Any]] = {
        "threads": [64, 128] if facts.is_very_long else [128, 64, 256],
        "steps": [4, 1, 2, 8],
        "batch": batch,
        "fill": preferring(1 << 15 if facts.is_cheap else 1 << 17, [1 << 17, 1 << 15, 32]),
    }
    if any(map(is_very_long, facts.with_intervals)):
        found["intervals"] = ["sort", "all"]
    elif facts.with_intervals and not facts.is_very_long:
        pays = any(each.dtype == "float64" or _operations(each) > _WORTH_SORTING for each in facts.with_intervals)
        found["intervals"] = ["sort", "lean", "vote", "all"] if pays else ["lean", "sort", "vote", "all"]
    return found


def _cpu_choices(fusion: Value, target: Target) -> dict[str, list[Any]]:
    functions = _FusionFacts.of(fusion).with_intervals
    intervals = ["all"]
    if functions:
        # To be sorted, a function takes a pass of its own over the tile, which costs about as much as one more result.
        costliest = max(functions, key=_operations)
        intervals = arrangements(together([costliest, constant(0, costliest.dtype)]), target)
    found: dict[str, list[Any]] = {
        "interleave": preferring(4 if intervals[0] == "sort" else INTERLEAVE[target.name], [1, 2, 4]),
        "tile": [1024, 256, 512, LONGEST_TILE],
    }
    return found | ({"intervals": intervals} if len(intervals) > 1 else {})


def choices(fusion: Value, target: Target) -> dict[str, list[Any]]:
    return _cuda_choices(fusion) if target.device == "cuda" else _cpu_choices(fusion, target)


def separates_intervals(target: Target, decisions: Mapping[str, Any]) -> bool:
    """Whether a function with intervals gets a segment to itself. On a GPU that costs nothing."""
    intervals = decisions.get("intervals", "all")
    return intervals != "all" if target.device == "cuda" else intervals == "sort"


def arranging(target: Target, formulas: Sequence[Value], intervals: str) -> str:
    """One segment's arrangement on a CPU, given that choice."""
    options = arrangements(together(formulas), target)
    return intervals if intervals in options else options[0]


class Sweep(NamedTuple):
    """One way for a GPU's threads to go through the places."""

    threads: int
    lanes: int
    """Neighbouring places in a vector."""
    batch: int
    """Vectors that a thread holds at once, for each of which the formula is written out."""
    steps: int
    """The most batches that a thread takes, unless it sums."""
    fill: int
    """So many threads keep a GPU busy. Only beyond that does each get more work."""
    intervals: str


def sweeps(fusion: Value, decisions: Mapping[str, Any]) -> tuple[Sweep | None, Sweep]:
    """The fast sweep, if the formula is short enough to copy, and the general one, which serves any call."""
    facts = _FusionFacts.of(fusion)
    intervals = decisions.get("intervals", "all" if facts.is_cheap else "lean")  # which also sets rare paths aside
    threads, batch, steps, fill = (decisions[name] for name in ("threads", "batch", "steps", "fill"))
    general = Sweep(threads, 1, max(batch, 4) if facts.is_cheap else 1, steps * 2, fill, "all")
    if facts.is_very_long:
        sorts = intervals == "sort" and facts.operations <= _COPIED // 4
        return Sweep(threads, 1, 8, 1, fill, intervals) if sorts else None, general
    if facts.operations > _COPIED:
        return None, general
    lanes = min(16 // min(facts.sizes), 64 // max(facts.sizes), 16 if facts.is_cheap else 8)
    if intervals == "sort":
        # Longer queues spread the cost of the round that is partly empty, but all else waits in registers meanwhile.
        batch, steps = (16 if facts.arrays_read * max(facts.sizes) <= 8 else 8) // lanes, max(steps // 4, 1)
    return Sweep(threads, lanes, batch if lanes <= 8 else 1, steps, fill, intervals), general
