"""A kit: a zip file of candidates that times itself with only the runtime, and for a GPU NVRTC and a C compiler.

It holds `kit.json`, and for each kernel one file named by its position: a library for a CPU, or CUDA's `Parts`.
It may hold a sample to time them on.
"""

import io
import json
import lzma
import platform
import tempfile
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..abi.digests import source_digest
from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel, catalogue
from ..abi.targets import TARGETS
from ..compiler.cuda.assembly import Parts, write_object
from ..runtime.cores import usable_cores
from ..runtime.identity import has_slow_divider
from . import records, timer
from .measurer import Measurer, needs_confirmation
from .problems import OperatorProblem
from .progress import Progress
from .records import Decisions, Device, Record
from .samples import Sample
from .selection import check_positive, check_tools, local_device
from .worker import TIMEOUT, Candidate, Worker

FORMAT = 2
INDEX, SAMPLE = "kit.json", "sample.npz"
LARGEST = 40 << 20
_LARGEST_UNPACKED = 4 << 30


class Entry(NamedTuple):
    kernel: Kernel
    content: str
    sample: str | None
    defaults: dict[str, Decisions]
    slow_divider_defaults: dict[str, Decisions]
    """Both by size."""
    candidates: list[Decisions]
    incumbents: dict[str, dict[str, Decisions]]
    """By device name and size."""
    symbols: dict[str, str]
    """Of all of these, by the key of their decisions."""


def member_name(position: int, target: str) -> str:
    return f"{position}.{'json' if target == 'cuda' else 'so'}"


def packed_parts(parts: Parts) -> bytes:
    return json.dumps([parts.source, parts.parameters, parts.host.hex()]).encode()


def origin() -> dict[str, str]:
    """A GPU's kit is compiled where it runs, with that tvmops's prelude and launcher, and holds host code."""
    return {"machine": platform.machine(), "sources": source_digest()}


def _check_origin(path: Path, index: dict[str, Any]) -> None:
    if index["machine"] != platform.machine():
        raise TvmopsError(f"{path} is for {index['machine']} hosts: pack it on one that is {platform.machine()}")
    if index["sources"] != source_digest():
        raise TvmopsError(f"{path} was packed by another release of tvmops: pack it again with this one")


def _read_index(path: Path) -> tuple[str, str, list[Entry], Sample | None]:
    if path.stat().st_size > LARGEST:
        raise TvmopsError(f"{path} is larger than a kit may be ({LARGEST >> 20} MiB)")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST_UNPACKED:
                raise ValueError("it unpacks to more than any kit does")
            index = json.loads(archive.read(INDEX))
            if index["format"] != FORMAT:
                raise TvmopsError(f"{path} has format {index['format']}, not {FORMAT}: pack it again with this tvmops")
            if index["target"] == "cuda":
                _check_origin(path, index)
            if damaged := archive.testzip():
                raise ValueError(f"{damaged} fails its checksum")
            entries = [Entry(**fields | {"kernel": Kernel(*fields["kernel"])}) for fields in index["kernels"]]
            for position in range(len(entries)):
                archive.getinfo(member_name(position, index["target"]))
            sample = Sample(**np.load(io.BytesIO(archive.read(SAMPLE)))) if SAMPLE in archive.namelist() else None
        if unknown := {entry.kernel for entry in entries} - set(catalogue()):
            raise TvmopsError(f"{path} is for another release of tvmops: this one has no {unknown.pop().name}")
        return TARGETS[index["target"]].name, index["tvm"], entries, sample
    except (zipfile.BadZipFile, lzma.LZMAError, EOFError, KeyError, TypeError, ValueError) as error:
        raise TvmopsError(f"{path} is not a kit, or is damaged: {error}") from error


def _library(kit: Path, position: int, device: Device, scratch: Path) -> Path:
    file = scratch / member_name(position, device.target)
    with zipfile.ZipFile(kit) as archive:
        file.write_bytes(archive.read(file.name))
    if device.target == "cuda":
        source, parameters, host = json.loads(file.read_bytes())
        parts = Parts(source, parameters, bytes.fromhex(host))
        write_object(parts, device.architectures, file.with_suffix(".o"), scratch)
        timer.link(TARGETS["cuda"], [file.with_suffix(".o")], file.with_suffix(".so"))
    return file.with_suffix(".so")


def _untried(entry: Entry, known: Sequence[Record]) -> list[Decisions]:
    tried = [trial.decisions for trial in records.trials(known)]
    return [decisions for decisions in entry.candidates if decisions not in tried]


def _earlier_results(results: Path) -> list[Record]:
    """A file that is something else is refused, not added to."""
    return records.read_given(results) if results.exists() and results.stat().st_size else []


def run_kit(kit: str | Path, results: str | Path | None = None, timeout: float = TIMEOUT) -> dict[str, Any]:
    """Time a kit's candidates here, adding each result to a file as it comes. Run again, it resumes."""
    kit, results = Path(kit), Path(results or Path(kit).with_suffix(".jsonl").name)
    check_positive(timeout=timeout)
    target, tvm, entries, sample = _read_index(kit)
    device, earlier = local_device(TARGETS[target]), _earlier_results(results)
    records.append(results, [])  # fail before the work, not after
    if target == "cuda":
        check_tools(TARGETS[target])

    todo = []
    for position, entry in enumerate(entries):
        incumbents = entry.incumbents.get(device.name, {})
        defaults = entry.slow_divider_defaults if has_slow_divider(device.name) else entry.defaults
        subject = (device, entry.kernel, OperatorProblem(entry.kernel), entry.content, tvm)
        measurer = Measurer(*subject, defaults, incumbents, sample=entry.sample)
        known = [record for record in earlier if measurer.owns(record)]
        if _untried(entry, known) or needs_confirmation(known, measurer.shapes):
            todo.append((position, entry, measurer, known))

    # NVRTC works ahead of the GPU, and leaves a core for the timing.
    builders = ThreadPoolExecutor(max(usable_cores() - 1, 1))
    with (
        tempfile.TemporaryDirectory() as scratch,
        Worker(TARGETS[target].device, timeout, sample=sample) as worker,
        Progress(len(todo)) as progress,
    ):
        # Unpacking ahead would disturb a CPU's timings.
        each = builders.map if target == "cuda" else map
        try:
            libraries = each(lambda work: _library(kit, work[0], device, Path(scratch)), todo)
            for (_, entry, measurer, known), library in zip(todo, libraries, strict=True):
                measurer.compiled = {key: Candidate(str(library), symbol) for key, symbol in entry.symbols.items()}
                for decisions in _untried(entry, known):
                    known.append(measurer.trial(worker, decisions))
                    records.append(results, known[-1:])
                    progress.show_trials(entry.kernel.name, known)
                records.append(results, winners := measurer.confirm(worker, known))
                progress.show_winners(entry.kernel.name, known + winners)
        finally:
            builders.shutdown(cancel_futures=True)
        warnings = progress.warnings()
    counts = {"kernels": len(entries), "measured_now": len(todo)}
    return {"device": device._asdict(), "results": str(results), **counts, "warnings": warnings}
