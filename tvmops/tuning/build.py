"""Builds modules: schedules each kernel, compiles what the cache lacks, links, and writes the manifest."""

import ctypes
import multiprocessing
import platform
import shutil
import signal
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, NamedTuple

import tvm_ffi
import zstandard
from filelock import FileLock
from tqdm import tqdm

from ..abi.digests import PACKAGE, file_digest, source_digest
from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel, catalogue
from ..abi.manifest import FORMAT, Manifest, user_modules
from ..abi.targets import CUDA_ARCHITECTURES, PTX, TARGETS, Target
from ..compiler import fused, tables, toolchain
from ..compiler.cuda import nvrtc
from ..compiler.objects import Unit, content_of
from ..compiler.single_lane import single_lane_unit
from ..compiler.xla_handler import handler_objects
from ..graph.graph import fusions_of
from ..graph.promotion import INEXACT, INTEGERS
from ..graph.shipped import CONVERSIONS, conversion, shipped_graphs
from ..runtime.cores import usable_cores
from . import records, store
from .history import History, outcome
from .space import kernel_content, space_of

LOCK_NAME = "build.lock"
_BINDER = PACKAGE / "compiler" / "binder.c"
_SCALAR_CALLS = PACKAGE / "compiler" / "scalar_calls.c"
_DRAFT_PREFIX = "draft-"
_PR_SET_PDEATHSIG = 1
# A wheel's own compression misses what kernels have in common. Unpacking takes time and memory at the first call, so
# the targets that most CPUs run are left alone.
_COMPRESSIBLE = ("cuda", "x86-64")


class Contents(NamedTuple):
    """What one module will hold."""

    target: Target
    architectures: tuple[str, ...]
    entries: dict[str, dict[str, Any]]
    units: list[Unit]


class Built(NamedTuple):
    folder: Path
    manifest: Manifest
    compiled: int
    reused: int


def native_targets() -> list[Target]:
    """Every instruction set of this machine's CPU family."""
    return [target for target in TARGETS.values() if target.machine == platform.machine()]


def _tuned(kernel: Kernel, target: Target, histories: Mapping[str, History]) -> list[tuple[Any, dict[str, Any]]]:
    """A function for each device that has winners on record, and where it came from."""
    return [
        (
            space_of(kernel, target).on(device).by_size(result["decisions"]),
            {"origin": origin, "device": device.name, **result},
        )
        for origin, history in histories.items()
        for device, known in history.by_device(kernel).items()
        if (result := outcome(known))["decisions"]
    ]


def _eager_units(target: Target, architectures: Sequence[str]) -> list[Unit]:
    """The kernels that are no operator's: those of all_orders, and the fused ones of where, sum and the like."""
    graphs = [graph for dtype in (*INEXACT, *INTEGERS) for graph in shipped_graphs(dtype)]
    if target.device == "cuda":
        graphs += [conversion(*pair) for pair in sorted(CONVERSIONS)]
    units = [fused.unit_of({symbol: each}, target, None, architectures) for symbol, each in fusions_of(graphs).items()]
    return [*units, *tables.units(target, architectures)]


def plan(
    target: Target,
    kernels: Sequence[Kernel],
    architectures: Sequence[str] = CUDA_ARCHITECTURES,
    origins: Sequence[str] = ("shipped",),
) -> Contents:
    """Each kernel in its default schedule, and beside it as tuned in the logs of `origins`, for the runtime to pick.

    So a module does not depend on the machine that builds it.
    """
    logs = {origin: records.read(store.log_folders()[origin]).warn() for origin in origins}
    histories = {origin: History(r for r in log if r.device.target == target.name) for origin, log in logs.items()}
    on_gpu = target.device == "cuda"
    chosen = tuple(nvrtc.checked_architectures(architectures)) if on_gpu else ()
    entries: dict[str, dict[str, Any]] = {}
    functions: dict[str, Any] = {}
    symbols: dict[str, str] = {}
    single_lanes: dict[str, Unit] = {}
    for kernel in kernels:
        content = kernel_content(kernel)
        # Kernels that are the same, such as those of jv and jve, are built once.
        symbol = symbols.setdefault(content, f"{kernel.op}_{kernel.mode}_{content[:12]}")
        entries[kernel.name] = {"symbol": symbol, "content": content, "schedule": {"origin": "default"}}
        functions[symbol] = default = space_of(kernel, target).by_size({})
        if (refining := space_of(kernel, target, slow_divider=True)).defaults != space_of(kernel, target).defaults:
            entries[kernel.name]["slow_divider"] = own = f"{symbol}_slow_divider"
            functions[own] = refining.by_size({})
        if unit := single_lane_unit(kernel, content, target):
            (entries[kernel.name]["single_lane"],) = single_lanes.setdefault(content, unit).functions
        for function, schedule in _tuned(kernel, target, histories):
            own = symbol
            if content_of(function) != content_of(default):
                own = f"{symbol}_{content_of(function)[:12]}"
                functions[own] = function
            entries[kernel.name].setdefault("tuned", []).append({"symbol": own, "schedule": schedule})
    images = (*chosen, PTX) if on_gpu else ()
    units = [Unit(target, {symbol: function}, images) for symbol, function in functions.items()]
    return Contents(target, chosen, entries, [*units, *single_lanes.values(), *_eager_units(target, images)])


_pending: list[Unit] = []  # forked workers inherit these; TVM's functions would lose their formulas in a pickle


def _compile_pending(index: int) -> None:
    _pending[index].compile()


def _die_with_parent() -> None:
    """An orphan would wait for work for ever, and hold the locks that it inherited. Ctrl-C ends it without a word."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def compile_units(units: Sequence[Unit], show_progress: bool = True) -> None:
    """Compile those that are not cached, on every core."""
    missing = {unit.path: unit for unit in units if not unit.path.exists()}  # two targets may share a unit
    _pending[:] = sorted(missing.values(), key=lambda unit: -len(unit.functions))
    if not _pending:
        return
    cores, hidden = min(usable_cores(), len(_pending)), None if show_progress else True
    pool = ProcessPoolExecutor(cores, multiprocessing.get_context("fork"), _die_with_parent)
    try:
        jobs = [pool.submit(_compile_pending, index) for index in range(len(_pending))]
        for job in tqdm(as_completed(jobs), total=len(jobs), desc="compiling", unit="file", disable=hidden):
            job.result()
    except BrokenProcessPool as error:
        raise TvmopsError("the compiler crashed or was killed: is the disk or the memory full?") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _compressed(library: Path) -> Path:
    settings = zstandard.ZstdCompressionParameters.from_level(16, enable_ldm=True, window_log=26, threads=-1)
    path = library.with_suffix(".so.zst")
    path.write_bytes(zstandard.ZstdCompressor(compression_params=settings).compress(library.read_bytes()))
    return path


def install(module: Contents, folder: Path, compress: bool = False) -> Manifest:
    """Link a compiled plan into `folder`. A reader sees the old module or the new one, never a part."""
    folder.mkdir(parents=True, exist_ok=True)
    for abandoned in folder.glob(f"{_DRAFT_PREFIX}*"):
        shutil.rmtree(abandoned)
    with tempfile.TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=folder) as scratch:
        draft = Path(scratch, "kernels.so")
        glue = [toolchain.object_of(_BINDER, module.target), *handler_objects(module.target)]
        if module.target.device == "cpu":
            glue.append(toolchain.object_of(_SCALAR_CALLS, module.target))
        toolchain.link(module.target, [*(unit.path for unit in module.units), *glue], draft)
        if compress and module.target.name in _COMPRESSIBLE:
            draft = _compressed(draft)
        library_digest = file_digest(draft)
        # A path that has been loaded is never loaded again, so each library has a name of its own.
        library = draft.replace(folder / draft.name.replace("kernels", f"kernels-{library_digest[:12]}"))
    manifest = Manifest(
        format=FORMAT,
        target=module.target.name,
        machine=module.target.machine or platform.machine(),
        source_digest=source_digest(),
        ffi_version=tvm_ffi.__version__,
        library=library.name,
        library_digest=library_digest,
        architectures=list(module.architectures),
        kernels=module.entries,
    )
    manifest.write(folder)
    for old in set(folder.glob("kernels-*.so*")) - {library}:
        old.unlink()
    return manifest


def _with_earlier(kernels: Sequence[Kernel], folder: Path) -> list[Kernel]:
    """A partial build adds to the module that is there."""
    try:
        earlier = set(Manifest.read(folder).kernels)
    except (OSError, ValueError, TypeError):
        earlier = set()
    return [kernel for kernel in catalogue() if kernel in kernels or kernel.name in earlier]


def build(
    targets: Sequence[Target],
    kernels: Sequence[Kernel],
    root: Path,
    architectures: Sequence[str] = CUDA_ARCHITECTURES,
    compress: bool = False,
) -> list[Built]:
    """Write one module for each target under `root`. The user's logs go only into the user's own modules."""
    origins = list(store.log_folders()) if root.resolve() == user_modules().resolve() else ["shipped"]
    for target in targets:
        toolchain.linker(target)  # fail before the work, not after
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / LOCK_NAME):
        plans = [plan(target, _with_earlier(kernels, root / target.name), architectures, origins) for target in targets]
        missing = [sum(not unit.path.exists() for unit in module.units) for module in plans]
        compile_units([unit for module in plans for unit in module.units])
        built = []
        for module, new in zip(plans, missing, strict=True):
            folder = root / module.target.name
            built.append(Built(folder, install(module, folder, compress), new, len(module.units) - new))
        return built
