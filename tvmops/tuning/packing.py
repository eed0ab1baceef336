"""Packs the next round of candidates into a kit."""

import io
import json
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import tvm

from ..abi.drafts import draft_of
from ..abi.errors import TvmopsError
from ..abi.targets import Target
from ..compiler import toolchain
from ..compiler.lower import cuda_parts
from ..compiler.objects import Unit
from ..tooling.output import progress
from . import kit, records, samples, store
from .build import compile_units
from .candidates import symbol_of
from .history import History, chosen, distinct, measured_on
from .records import Device, key_of
from .samples import Sample
from .search import Search, Searcher, first_candidates
from .selection import Names, check_positive, select_kernels, select_target
from .space import KernelSpace, kernel_content, space_of


def _intended_device(history: History, target: Target, name: str | None) -> Device | None:
    """Whose earlier rounds guide this one: by default the device that was measured last."""
    devices = [record.device for record in history.records if record.device.target == target.name]
    if name is None:
        return devices[-1] if devices else None
    return records.checked_device(name, target.name)


def _entry(
    search: Search, trials: int, histories: Sequence[History], intended: Device | None, sample: Sample | None
) -> tuple[kit.Entry, dict[str, Any]]:
    """A kernel's entry, and its functions by symbol."""
    space = cast(KernelSpace, search.space)
    digest = space.sample_digest(sample)
    incumbents = {
        device.name: winners
        for history in reversed(histories)
        for device, known in history.by_device(space.kernel).items()
        if device.target == space.target.name and (winners := chosen(measured_on(digest, known)))
    }
    candidates = search.ask(trials, first_candidates(space, histories, intended))
    defaults = [space_of(space.kernel, space.target, slow_divider=is_slow).defaults for is_slow in (False, True)]
    everyone = [*candidates, *(each for sizes in (*defaults, *incumbents.values()) for each in sizes.values())]
    functions = {key_of(decisions): space.function(decisions) for decisions in everyone}
    symbols = {key: symbol_of(function) for key, function in functions.items()}
    entry = kit.Entry(
        space.kernel, kernel_content(space.kernel), digest, defaults[0], defaults[1], candidates, incumbents, symbols
    )
    return entry, {symbols[key]: function for key, function in functions.items()}


def _member(target: Target, functions: dict[str, Any], scratch: Path) -> bytes:
    if target.device == "cuda":
        return kit.packed_parts(cuda_parts(functions))
    units = [Unit(target, {symbol: function}) for symbol, function in functions.items()]
    compile_units(units, show_progress=False)
    toolchain.link(target, [unit.path for unit in units], scratch / "library.so")
    return (scratch / "library.so").read_bytes()


def _searches(
    spaces: Sequence[KernelSpace], history: History, device: Device | None, sample: Sample | None, seed: int
) -> list[Search]:
    """The model learns from all the kernels before it proposes for any."""
    searcher = Searcher(seed)
    searches = [Search(searcher, space) for space in spaces]
    for search in searches:
        known = history.of(search.space.kernel, device) if device else []
        search.tell(records.trials(measured_on(search.space.sample_digest(sample), known)))
        search.train()
    return searches


def pack_kit(
    path: str | Path,
    target: str = "cpu",
    ops: Names = None,
    dtypes: Names = None,
    trials: int = 12,
    *,
    modes: Names = None,
    sample: Any = None,
    isa: str | None = None,
    seed: int = 0,
    device: str | None = None,
) -> dict[str, Any]:
    """Write a kit with up to `trials` candidates for each kernel that `device` has not tried yet, and any `sample`."""
    path, kernels, chosen_target = Path(path), distinct(select_kernels(ops, dtypes, modes)), select_target(target, isa)
    check_positive(trials=trials)
    if path.exists():
        raise TvmopsError(f"{path} exists already")
    if not path.parent.is_dir():
        raise TvmopsError(f"cannot write into {path.parent}, which is not a folder")
    spaces, data = [space_of(kernel, chosen_target) for kernel in kernels], samples.for_operators(sample)
    ended_early: dict[str, str] = {}
    histories = [History(records.read(folder).warn()) for folder in store.log_folders().values()]
    intended = _intended_device(histories[0], chosen_target, device)
    spaces = [space.on(intended) if intended else space for space in spaces]
    searches, entries = _searches(spaces, histories[0], intended, data, seed), []

    with draft_of(path) as draft, tempfile.TemporaryDirectory() as scratch:
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_LZMA) as archive:
            for position, search in enumerate(progress(searches, "packing", unit="kernel")):
                entry, functions = _entry(search, trials, histories, intended, data)
                entries.append(entry)
                if len(entry.candidates) < trials:
                    ended_early[entry.kernel.name] = search.exhausted
                member = _member(chosen_target, functions, Path(scratch))
                archive.writestr(kit.member_name(position, chosen_target.name), member)
                _check_size(draft)
            if data:
                np.savez(saved := io.BytesIO(), x=data.x, order=data.order)
                archive.writestr(kit.SAMPLE, saved.getvalue(), zipfile.ZIP_DEFLATED)
            index = {"format": kit.FORMAT, "target": chosen_target.name, "tvm": tvm.__version__, **kit.origin()}
            archive.writestr(kit.INDEX, json.dumps(index | {"kernels": [entry._asdict() for entry in entries]}))
        _check_size(draft)
    return {
        "kit": str(path),
        "bytes": path.stat().st_size,
        "target": chosen_target.name,
        "kernels": len(entries),
        "candidates": sum(len(entry.candidates) for entry in entries),
        "earlier_trials": searches[0].searcher.trials,
        "ended_early": ended_early,
    }


def _check_size(draft: Path) -> None:
    if draft.stat().st_size > kit.LARGEST:
        raise TvmopsError(f"the kit would pass {kit.LARGEST >> 20} MiB: pack fewer kernels or fewer trials")
