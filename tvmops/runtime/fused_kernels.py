"""Finds fused kernels: in an exported file that was loaded, in the shipped module, in TVMOPS_HOME, or by compiling."""

import contextlib
import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ..abi import ffi
from ..abi.digests import digest, file_digest
from ..abi.disk_cache import cache_folder, mark_used, prune, size_limit
from ..abi.errors import TvmopsError
from ..abi.forks import fork_waits
from ..abi.manifest import home
from ..abi.targets import CUDA_ARCHITECTURES, PTX, Target, nvrtc_version
from ..abi.versions import release
from ..graph.stages import Stage, symbol_of
from ..scalar.value import Value
from . import driver
from .compiler_import import importing_compiler
from .host import this_host
from .modules import Compiled, best_target, chosen_modules

exported: dict[tuple[str, str], Any] = {}
"""By device and symbol, a function that gives the library of a loaded file."""
_loaded: dict[tuple[str, str], Compiled] = {}


@fork_waits()
def tuned_decisions(target: Target, symbol: str) -> dict[str, Any]:
    from ..tuning.store import fused_winner

    return fused_winner(target, symbol)


def forget(symbols: Collection[str]) -> None:
    """So that these kernels are looked up again, after tuning."""
    for key in [key for key in list(_loaded) if key[1] in symbols]:
        _loaded.pop(key, None)


def _exported(symbol: str, device: str) -> Compiled | None:
    return exported[device, symbol]().get_function(symbol) if (device, symbol) in exported else None


def shipped_kernel(symbol: str, device: str) -> Compiled | None:
    for module in chosen_modules(device).modules:
        if module.library.implements_function(symbol):
            return module.library.get_function(symbol)
    return None


def _intact(folder: Path, key: str) -> Path | None:
    """The cached library, if it matches the digest in its name. Loading a damaged one can crash."""
    for path in folder.glob(f"{key}-*.so"):
        with contextlib.suppress(FileNotFoundError):  # another process has pruned it
            if path.stem.endswith(file_digest(path)[:16]):
                return mark_used(path)
    return None


def _compile(
    fusions: dict[str, Value], decisions: dict[str, Any], target: Target, gpus: Sequence[str], key: str
) -> Path:
    try:
        with importing_compiler():
            from filelock import FileLock

            from ..compiler.fused import build_library
    except TvmopsError as error:
        raise TvmopsError(
            f"{error}. This function is not in {home()} yet; "
            "to run it without a compiler, tvmops.export it where there is one, and tvmops.load it here"
        ) from error
    folder, limit = cache_folder(target), size_limit()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f"{key}.lock"), fork_waits():
            if path := _intact(folder, key):
                return path
            build_library(fusions, target, draft := folder / f"{key}.draft", decisions, gpus)
            path = draft.replace(folder / f"{key}-{file_digest(draft)[:16]}.so")
        prune(path, limit)
        return path
    except OSError as error:
        raise TvmopsError(f"cannot keep a compiled function in {folder}: {error}. Set TVMOPS_HOME elsewhere") from error


def _library_path(fusions: dict[str, Value], target: Target, tuned: dict[str, Any]) -> Path:
    decisions = dict.fromkeys(fusions, tuned)
    gpus = (driver.architectures() or (*CUDA_ARCHITECTURES, PTX)) if target.device == "cuda" else ()
    key = digest(json.dumps(decisions, sort_keys=True), gpus, release(this_host().ffi_version)[:2])
    if gpus and (version := nvrtc_version()):  # a process without NVRTC takes what any release of it compiled
        key += f"-nvrtc{version}"
    return _intact(cache_folder(target), key) or _compile(fusions, decisions, target, gpus, key)


def _cached_library(fusions: dict[str, Value], device: str, tuned: dict[str, Any]) -> Any:
    path = _library_path(fusions, best_target(device), tuned)
    try:
        return ffi.tvm_ffi.load_module(path)
    except RuntimeError as error:
        raise TvmopsError(f"the compiled function in {path} does not load: {error}") from error


def _unshipped(stages: Sequence[Stage], device: str) -> dict[str, Value]:
    """The kernels to compile into one library. It ignores what is loaded or tuned, so all processes share that."""
    fusions = {symbol_of(stage.fusion): stage.fusion for stage in stages if isinstance(stage.fusion, Value)}
    return {symbol: fusion for symbol, fusion in fusions.items() if not shipped_kernel(symbol, device)}


def _tuned(symbol: str, fusion: Value | str, device: str) -> Compiled | None:
    """A tuned kernel has its own library. If that cannot be built, the default schedule gives the same bits."""
    if isinstance(fusion, Value) and (tuned := tuned_decisions(best_target(device), symbol)):
        with contextlib.suppress(TvmopsError):
            return _cached_library({symbol: fusion}, device, tuned).get_function(symbol)
    return None


def compile_ahead(stages: Sequence[Stage], target: Target) -> None:
    """Cache the default and the tuned kernels, so that a process with no compiler finds either."""
    if fusions := _unshipped(stages, target.device):
        _library_path(fusions, target, {})
    for stage in stages:
        if isinstance(stage.fusion, Value) and (tuned := tuned_decisions(target, symbol_of(stage.fusion))):
            _library_path({symbol_of(stage.fusion): stage.fusion}, target, tuned)


def kernels_of(stages: Sequence[Stage], device: str) -> list[Compiled]:
    """One for each stage, for "cpu" or "cuda"."""
    symbols, missing = [symbol_of(stage.fusion) for stage in stages], []
    for symbol, stage in zip(symbols, stages, strict=True):
        if (device, symbol) in _loaded:
            continue
        tuned = _tuned(symbol, stage.fusion, device)
        if kernel := tuned or _exported(symbol, device) or shipped_kernel(symbol, device):
            _loaded[device, symbol] = kernel
        elif isinstance(stage.fusion, Value):
            missing.append(symbol)
        else:
            raise TvmopsError(
                f"this function was exported, and no file that this process has loaded holds it for {device}; "
                f'export it with "{device}" among the targets, and tvmops.load that file'
            )
    if missing:
        library = _cached_library(_unshipped(stages, device), device, {})
        _loaded.update({(device, symbol): library.get_function(symbol) for symbol in missing})
    return [_loaded[device, symbol] for symbol in symbols]
