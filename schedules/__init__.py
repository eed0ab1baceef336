"""Schedules for the CPU and CUDA. They know loops, not operators.

A schedule function states each choice once, with its default first, so it is both the default schedule and the
search space.
"""

from typing import Any

from tvm import s_tir

from ..abi.targets import Target
from . import cpu, cuda
from .choices import Choose, take_default


def apply_schedule(schedule: Any, target: Target, choose: Choose = take_default) -> Any:
    (cuda if target.device == "cuda" else cpu).schedule(schedule, target, choose)
    return schedule


def naive_schedule(function: Any, target: Target) -> Any:
    """What the tensor expression gives with no thought for speed."""
    schedule = s_tir.Schedule(function)
    if target.device == "cuda":
        cuda.naive(schedule)
    return schedule
