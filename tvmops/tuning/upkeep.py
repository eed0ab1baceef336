"""The user's records outside a search: building them into a module, importing, exporting, listing and resetting."""

import contextlib
import dataclasses
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..abi.drafts import draft_of
from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel, catalogue
from ..abi.manifest import Manifest, home, user_modules
from ..abi.targets import CUDA_ARCHITECTURES, TARGETS, Target
from ..compiler.cuda.nvrtc import known_architectures
from ..runtime.graph_launch import reload_kernels
from . import records, store
from .build import LOCK_NAME, build
from .history import History, chosen, grouped, identity_of, report_stale
from .records import Fused, Record
from .selection import Names, select_kernels, targets_of


def _architectures(history: History) -> list[str]:
    """The usual ones, those of the tuned GPUs, and those that the user's module has already."""
    names = {*CUDA_ARCHITECTURES, *(name for record in history.records for name in record.device.architectures)}
    with contextlib.suppress(OSError, ValueError, TypeError):
        names |= set(Manifest.read(user_modules() / "cuda").architectures)
    return [name for name in known_architectures() if name in names]


def install(target: Target) -> Path | None:
    """Rebuild the user's module with every kernel that has winners. None if there is no such kernel."""
    history = History(r for r in records.read(store.user_logs()).records if r.device.target == target.name)
    ops = {record.kernel.op for record in history.records}
    kernels = [kernel for kernel in catalogue(ops) if any(map(chosen, history.by_device(kernel).values()))]
    if not kernels:
        return None
    try:
        architectures = _architectures(history) if target.device == "cuda" else []
        return build([target], kernels, user_modules(), architectures)[0].folder
    except (RuntimeError, OSError) as error:
        raise TvmopsError(f"the records are saved, but the {target.name} module was not rebuilt: {error}") from error


def _reload_fused(changed: Iterable[Record]) -> None:
    """Jitted functions in this process take the new schedules. An operator's name matches none of their kernels."""
    reload_kernels({record.kernel.op for record in changed})


def import_logs(*paths: str | Path) -> dict[str, Any]:
    """Add results files or other machines' logs to the user's, and build the winners for the devices they name."""
    given = {record.line(): record for path in paths for record in records.read_given(Path(path))}
    present = {record.line() for record in records.read(store.user_logs()).warn()}
    store.add(store.user_logs(), new := [record for line, record in given.items() if line not in present])
    report_stale(given.values(), {record.kernel for record in given.values()})
    _reload_fused(new)
    devices = sorted({record.device for record in given.values()})
    folders = [install(TARGETS[name]) for name in sorted({device.target for device in devices})]
    return {
        "added": len(new),
        "already_present": len(given) - len(new),
        "devices": [device._asdict() for device in devices],
        "modules": [str(folder) for folder in folders if folder],
    }


class _Selection:
    """Which records a caller's options select: those of the named kernels, and of others that share them."""

    def __init__(self, target: str | None, ops: Names, dtypes: Names, modes: Names) -> None:
        self.kernels = select_kernels(ops, dtypes, modes)
        self.is_everything = ops is None and dtypes is None and modes is None
        self.targets = [each.name for each in targets_of(target)] if target else list(TARGETS)

    def __contains__(self, record: Record) -> bool:
        return record.device.target in self.targets and (self.is_everything or self.shares_with(record.kernel))

    def shares_with(self, kernel: Kernel | Fused) -> bool:
        siblings = (other for other in self.kernels if other[:2] == kernel[:2])  # of its operator and mode
        return kernel in self.kernels or identity_of(kernel) in map(identity_of, siblings)


def export_logs(
    path: str | Path, target: str | None = None, ops: Names = None, dtypes: Names = None, modes: Names = None
) -> dict[str, Any]:
    """Write the user's records to one new file, for `import_logs` or `compare` elsewhere."""
    selection = _Selection(target, ops, dtypes, modes)
    selected = [record for record in records.read(store.user_logs()).warn() if record in selection]
    if not selected:
        raise TvmopsError(f"{store.user_logs()} holds no such records")
    if Path(path).exists():
        raise TvmopsError(f"{path} exists already")
    records.append(Path(path), selected)
    return {"records": len(selected), "file": str(path)}


def remove_lines(file: Path, unwanted: set[str]) -> None:
    def stays(line: bytes) -> bool:
        try:
            return records.parse(line).line() not in unwanted
        except ValueError:
            return True  # it may be a later release's

    if not (kept := list(filter(stays, file.read_bytes().splitlines(keepends=True)))):
        file.unlink()
        return
    with draft_of(file) as draft:
        draft.write_bytes(b"".join(kept))


def _forget_winners(folder: Path, selection: _Selection) -> None:
    """The library holds the default and shipped schedules too, so the manifest is all that has to change."""
    try:
        manifest = Manifest.read(folder)
        kernels = dict(manifest.kernels)
        for kernel in catalogue():
            if "tuned" in kernels.get(kernel.name, {}) and selection.shares_with(kernel):
                others = [each for each in kernels[kernel.name]["tuned"] if each["schedule"]["origin"] != "user"]
                kernels[kernel.name] = kernels[kernel.name] | {"tuned": others}
    except (OSError, ValueError, TypeError, KeyError):
        return  # the runtime passes such a module over
    dataclasses.replace(manifest, kernels=kernels).write(folder)


def reset(target: str | None = None, ops: Names = None, dtypes: Names = None, modes: Names = None) -> dict[str, Any]:
    """Go back to the shipped or default schedules. The records move to a file from which they can be imported."""
    selection, backup = _Selection(target, ops, dtypes, modes), home() / "reset" / f"{time.time_ns()}.jsonl"
    with store.lock("logs"):
        selected = [record for record in records.read(store.user_logs()).warn() if record in selection]
        if selected:
            backup.parent.mkdir(exist_ok=True)
            records.append(backup, selected)
            for file in records.files_of(store.user_logs()):
                remove_lines(file, {record.line() for record in selected})
    with FileLock(user_modules() / LOCK_NAME):
        for name in selection.targets:
            _forget_winners(user_modules() / name, selection)
    _reload_fused(selected)
    return {"records": len(selected), "backup": str(backup) if selected else None}


def status(target: str | None = None, ops: Names = None, dtypes: Names = None, modes: Names = None) -> dict[str, Any]:
    """What the user's and the shipped logs hold for each device, what of it is stale, and every damaged line."""
    selection = _Selection(target, ops, dtypes, modes)
    logs = {origin: records.read(folder) for origin, folder in store.log_folders().items()}
    rows = [
        {
            "origin": origin,
            "device": device._asdict(),
            "kernels": len({record.kernel for record in members}),
            "trials": sum(record.kind == "trial" for record in members),
            "failed": sum(bool(record.error) for record in members),
            "stale": dict(History(members).stale()),
        }
        for origin, log in logs.items()
        for device, members in grouped(record for record in log.records if record in selection).items()
    ]
    return {"logs": rows, "damage": [line for log in logs.values() for line in log.damage]}
