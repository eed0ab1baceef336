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
    distinct = {symbol_of(function): function for function in functions.values()}
    units = [
        Unit(TARGETS[device.target], {symbol: function}, device.architectures) for symbol, function in distinct.items()
    ]
    faults = {symbol: _fault_in([unit]) for unit in units for symbol in unit.functions} if _fault_in(units) else {}
    compiled: dict[str, Candidate] = {}
    for unit in units:
        if unit.path.exists():
            timer.link(unit.target, [unit.path], library := folder / f"{unit.path.stem}.so")
            compiled |= {symbol: Candidate(str(library), symbol) for symbol in unit.functions}
    symbols = {label: symbol_of(function) for label, function in functions.items()}
    for label, symbol in symbols.items():
        if faults.get(symbol):
            print(f"tvmops: {label} does not compile: {faults[symbol]}", file=sys.stderr)
    return {label: compiled[symbol] for label, symbol in symbols.items() if symbol in compiled}
