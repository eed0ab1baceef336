"""Chooses the modules for a device, checks them, and loads their kernels."""

import contextlib
import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from ..abi import ffi
from ..abi.digests import file_digest
from ..abi.errors import NoHomeError, TvmopsError
from ..abi.forks import fork_waits
from ..abi.kernels import Kernel, catalogue
from ..abi.manifest import FILE_NAME, FORMAT, SHIPPED_MODULES, Manifest, user_modules
from ..abi.memory_files import memory_file
from ..abi.targets import TARGETS, Target
from ..abi.versions import release
from .host import Host, this_host
from .identity import has_slow_divider, known_device_name

Compiled: TypeAlias = Callable[..., None]
"""A loaded kernel. `tvmops.abi.kernels` says how to call it."""
_OTHER_SYMBOLS = {"slow_divider", "single_lane"}


class Module(NamedTuple):
    origin: str  # "user" or "shipped"
    folder: Path
    manifest: Manifest
    library: Any  # a tvm_ffi.Module
    path: str
    """What the library was loaded from."""

    def variant(self, kernel: Kernel) -> dict[str, Any]:
        """The "symbol" and "schedule" for this machine: as tuned on a device of its name, or else the default."""
        entry, device = self.manifest.kernels[kernel.name], TARGETS[self.manifest.target].device
        fitting = (
            tuned for tuned in entry.get("tuned", ()) if tuned["schedule"]["device"] == known_device_name(device)
        )
        refines = "slow_divider" in entry and has_slow_divider()
        return next(fitting, entry | {"symbol": entry["slow_divider"]} if refines else entry)


class PassedOver(NamedTuple):
    target: str
    folder: Path | None  # None where the reason holds for the whole target
    reason: str


@dataclass
class Choice:
    device: str
    modules: list[Module] = field(default_factory=list)
    """Best first. A kernel comes from the first that holds it."""
    passed_over: list[PassedOver] = field(default_factory=list)
    refused: PassedOver | None = None
    """A shipped module that failed its checks. A slower one is then not used in its place."""

    def holder(self, kernel: Kernel) -> Module | None:
        return next((module for module in self.modules if kernel.name in module.manifest.kernels), None)

    def why_missing(self, kernel: Kernel) -> str:
        if self.refused:
            cause = f"the module in {self.refused.folder} is refused: {self.refused.reason}"
        else:
            reasons = [f"{module.folder}: built without it" for module in self.modules]
            reasons += [f"{passed.folder or passed.target}: {passed.reason}" for passed in self.passed_over]
            cause = f"no {self.device.upper()} module holds {kernel.name} ({'; '.join(reasons)})"
        needs = f"the extra tvmops[{'cuda' if self.device == 'cuda' else 'compiler'}]"
        return f"{cause}. Rebuild with `tvmops build --target {self.device}`, which needs {needs}."


class _Unusable(Exception):
    """Why a module that exists cannot be used."""


def why_cannot_run(target: Target, host: Host) -> str | None:
    if target.machine not in (None, host.machine):
        return f"it is for {target.machine}, and this machine is {host.machine}"
    if lacking := [feature for feature in target.features if feature not in host.features]:
        return f"this CPU lacks {', '.join(lacking)}"
    return None


def runnable_targets(device: str, host: Host) -> list[Target]:
    """Those of "cpu" or "cuda" that the host can run, best first."""
    return [target for target in TARGETS.values() if target.device == device and not why_cannot_run(target, host)]


def best_target(device: str) -> Target:
    """The one that this process compiles for."""
    host = this_host()
    if device == "cpu" and host.forced_target:
        _check_forced({name: target for name, target in TARGETS.items() if target.device == device}, host)
        return TARGETS[host.forced_target]
    return runnable_targets(device, host)[0]


def ffi_serves(installed: str, built: str) -> bool:
    """Kernels use only the C interface, which is the same throughout a series, so any release of it serves."""
    return release(installed)[:2] == release(built)[:2]


def _checked_manifest(folder: Path, target: Target, host: Host) -> Manifest:
    try:
        manifest = Manifest.read(folder)
        if manifest.format != FORMAT:
            raise _Unusable(f"its manifest has format {manifest.format}, not {FORMAT}")
        if manifest.target != target.name:
            raise _Unusable(f"it was built for {manifest.target}, not {target.name}")
        if manifest.machine != host.machine:
            raise _Unusable(f"it was built for {manifest.machine}, and this machine is {host.machine}")
        if manifest.source_digest != host.source_digest:
            raise _Unusable("it was built from other sources than this tvmops")
        if not ffi_serves(host.ffi_version, manifest.ffi_version):
            raise _Unusable(f"it needs apache-tvm-ffi {manifest.ffi_version}, and {host.ffi_version} is installed")
        if file_digest(folder / manifest.library) != manifest.library_digest:
            raise _Unusable(f"{manifest.library} is damaged: its digest is not the manifest's")
    except OSError as error:
        raise _Unusable(f"it cannot be read: {error}") from error
    except (ValueError, TypeError) as error:
        raise _Unusable(f"{FILE_NAME} is damaged: {error}") from error
    return manifest


def _implements(library: Any, entry: dict[str, Any]) -> bool:
    tuned = entry.get("tuned", ())
    symbols = {variant["symbol"] for variant in (entry, *tuned)} | {entry[key] for key in _OTHER_SYMBOLS & {*entry}}
    return all(map(library.implements_function, symbols)) and all(variant["schedule"]["device"] for variant in tuned)


def _unpacked(library: Path) -> str:
    """The path of a compressed library's content. That is in memory, since the process may have nowhere to write."""
    import zstandard

    descriptor, path = memory_file()  # never closed, so that no later library gets its path
    with library.open("rb") as source, os.fdopen(descriptor, "wb", closefd=False) as destination:
        zstandard.ZstdDecompressor().copy_stream(source, destination)
    return path


def _open_module(origin: str, folder: Path, target: Target, host: Host) -> Module:
    manifest = _checked_manifest(folder, target, host)
    try:
        path = _unpacked(file) if (file := folder / manifest.library).suffix == ".zst" else str(file)
        library = ffi.tvm_ffi.get_global_func("ffi.Module.load_from_file.so")(path, "so")  # whatever the path ends in
    except (OSError, RuntimeError) as error:
        raise _Unusable(f"{manifest.library} does not load: {error}") from error
    try:
        absent = [name for name, entry in manifest.kernels.items() if not _implements(library, entry)]
    except (AttributeError, KeyError, TypeError) as error:
        raise _Unusable(f"{FILE_NAME} is damaged: its kernels are not listed properly") from error
    if absent:
        raise _Unusable(f"{manifest.library} lacks {absent[0]}, which its manifest lists")
    return Module(origin, folder, manifest, library, path)


def _check_forced(targets: Mapping[str, Target], host: Host) -> None:
    if host.forced_target is None:
        return
    if host.forced_target not in targets:
        raise TvmopsError(f"TVMOPS_ISA must be one of {', '.join(targets)}, not {host.forced_target!r}")
    if reason := why_cannot_run(targets[host.forced_target], host):
        raise TvmopsError(f"cannot use the instruction set {host.forced_target} (see TVMOPS_ISA): {reason}")


def choose(device: str, host: Host, user: Path | None, shipped: Path) -> Choice:
    """The modules for "cpu" or "cuda". It depends on nothing but the host's facts and what the two folders hold."""
    targets = {name: target for name, target in TARGETS.items() if target.device == device}
    if not targets:
        raise ValueError(f"device must be 'cpu' or 'cuda', not {device!r}")
    if device == "cuda":
        host = host._replace(forced_target=None)
    _check_forced(targets, host)

    choice, wanted = Choice(device), {kernel.name for kernel in catalogue()}
    roots = {"user": user, "shipped": shipped} if user else {"shipped": shipped}
    for name, target in targets.items():
        reason = why_cannot_run(target, host)
        if not reason and host.forced_target not in (None, name):
            reason = f"TVMOPS_ISA asks for {host.forced_target}"
        if not reason and (choice.refused or not wanted):
            reason = "a better instruction set comes first"
        if reason:
            choice.passed_over.append(PassedOver(name, None, reason))
            continue
        for origin, root in roots.items():
            folder = root / name
            if not wanted:
                choice.passed_over.append(PassedOver(name, folder, "the user's modules hold every kernel"))
            elif not os.path.isdir(folder):  # noqa: PTH112 - Path.is_dir raises if a parent is unreadable
                choice.passed_over.append(PassedOver(name, folder, "not built"))
            else:
                try:
                    choice.modules.append(_open_module(origin, folder, target, host))
                    wanted -= choice.modules[-1].manifest.kernels.keys()
                except _Unusable as fault:
                    choice.passed_over.append(PassedOver(name, folder, str(fault)))
                    if origin == "shipped":
                        choice.refused = choice.passed_over[-1]
    return choice


@functools.cache
@fork_waits()
def chosen_modules(device: str, target: str | None = None) -> Choice:
    """What this process uses on a device, or would use if limited to one target. Decided once, at first use."""
    host, user = this_host(), None
    with contextlib.suppress(NoHomeError):
        user = user_modules()
    return choose(device, host._replace(forced_target=target or host.forced_target), user, SHIPPED_MODULES)


@functools.cache
def load_kernel(kernel: Kernel, target: str = "cpu") -> Compiled:
    """A kernel for a device ("cpu", "cuda"), as public calls get it, or for one CPU target ("avx2")."""
    choice = chosen_modules(target) if target in ("cpu", "cuda") else chosen_modules("cpu", target)
    module = choice.holder(kernel)
    if module is None:
        raise TvmopsError(choice.why_missing(kernel))
    return module.library.get_function(module.variant(kernel)["symbol"])
