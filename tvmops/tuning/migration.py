"""What earlier releases' records leave out: decisions that came later, and the default that they ran beside."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .points import nearest
from .records import Decisions, Timing

if TYPE_CHECKING:
    from .space import KernelSpace

_BEFORE_IT_WAS_A_DECISION: Decisions = {"intervals": "all", "divide": "hardware"}
"""What schedules did where a record lacks the decision. Add an entry whenever a space gains one."""
_LAUNCH_SECONDS = 6e-6  # at most, from Python
_FIRST_INTERLEAVE = {"avx512": 4, "avx2": 2, "x86-64": 4, "aarch64": 2}


def closest_point(space: KernelSpace, decisions: Decisions) -> Decisions:
    """The point of today's space that is most like a recorded schedule."""
    return nearest(space.designs, decisions, space.default | _BEFORE_IT_WAS_A_DECISION)


def same_point(space: KernelSpace, decisions: Decisions) -> Decisions | None:
    """The point that is the recorded schedule, if the space still has it."""
    point = closest_point(space, decisions)
    meant = {name: value for name, value in _BEFORE_IT_WAS_A_DECISION.items() if name in point} | decisions
    return point if meant.items() <= point.items() else None


def default_of(space: KernelSpace, timing: Timing) -> Decisions:
    """Up to release 0.2.0 a record did not state it, and it was this at every size. The formula must be unchanged."""
    if timing.default is not None:
        return timing.default
    facts, target = space.facts, space.target
    if target.device == "cuda":
        threads, lanes = (64, 1) if facts.is_very_long else (256, 16 // facts.element_bytes)
        return {"walk": "blocks", "threads": threads, "lanes": lanes, "unroll": 1, "steps": 1}
    interleave = 2 if facts.is_very_long else _FIRST_INTERLEAVE[target.name] if facts.is_long else 1
    rows: Decisions = {"tile_rows": 1} if len(timing.shape) > 1 else {}
    return {"lanes": target.vector_bytes // facts.working_bytes * interleave, "unroll": 1, **rows}


def timed_launches(target: str, timing: Timing) -> bool:
    """Up to release 0.2.0 the host launched each call on a GPU, which took longer than a small kernel does."""
    return target == "cuda" and timing.default is None and min(timing.seconds) < _LAUNCH_SECONDS
