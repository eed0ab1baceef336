"""Times a GPU's kernels through timer.c, on this machine or on a fleet's."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..abi.targets import Target
from ..compiler import toolchain

COPY = "copy_on_device"
_TURN_SECONDS = 0.002
_MOST_LAUNCHES = 500  # a longer CUDA graph only takes longer to build


def link(target: Target, objects: Sequence[Path], output: Path) -> None:
    """A library of candidates. A GPU's holds the timer too."""
    timer = [toolchain.object_of(Path(__file__).with_suffix(".c"), target)] if target.device == "cuda" else []
    toolchain.link(target, [*objects, *timer], output)


def graph_turn(library: Any, symbol: str, arguments: Sequence[Any]) -> Callable[[], float]:
    timed = functools.partial(library.get_function("time_in_graph"), symbol)
    launches = math.ceil(_TURN_SECONDS / max(timed(1, *arguments), _TURN_SECONDS / _MOST_LAUNCHES))
    return functools.partial(timed, launches, *arguments)
