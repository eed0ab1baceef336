"""Compiles scheduled functions into libraries that a worker can load."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..abi.targets import TARGETS
from ..compiler.objects import Unit, content_of
from . import timer
from .build import compile_units
from .records import Device
from .worker import Candidate


def symbol_of(function: Any) -> str:
    return f"candidate_{content_of(function)}"


def _fault_in(units: Sequence[Unit]) -> str | None:
    try:
        compile_units(units, show_progress=False)
    except OSError:
        raise  # the disk's fault, not a schedule's
    except Exception as fault:  # TVM raises errors of many kinds
        return str(fault).strip() or repr(fault)
    return None


def compile_candidates(device: Device, functions: Mapping[str, Any], folder: Path) -> dict[str, Candidate]:
    """By the functions' labels. One that breaks the compiler is reported and left out."""
    target, compiled = TARGETS[device.target], {}
    units = {label: Unit(target, {symbol_of(each): each}, device.architectures) for label, each in functions.items()}
    some_are_broken = _fault_in(list({unit.path: unit for unit in units.values()}.values()))
    for label, unit in units.items():
        if some_are_broken and (fault := _fault_in([unit])):
            print(f"tvmops: {label} does not compile: {fault}", file=sys.stderr)
            continue
        if not (library := folder / f"{unit.path.stem}.so").exists():
            timer.link(target, [unit.path], library)
        compiled[label] = Candidate(str(library), *unit.functions)
    return compiled
