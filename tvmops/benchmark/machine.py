"""Holding the process to a number of cores, and describing where the figures come from."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tvmops

from ..abi.errors import TvmopsError
from ..runtime.identity import cpu_model
from ..runtime.modules import chosen_modules
from ..tooling.libraries import Library


def _physical_cores_first() -> list[int]:
    """The CPUs that this process may use, with second hyperthreads last."""
    allowed = sorted(os.sched_getaffinity(0))
    firsts: dict[str, int] = {}
    for cpu in allowed:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        firsts.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    return sorted(allowed, key=lambda cpu: cpu not in firsts.values())


def pin(threads: int) -> None:
    """Call before importing a peer, since JAX sizes its thread pool by the CPUs that it finds."""
    cpus = _physical_cores_first()
    if threads > len(cpus):
        raise TvmopsError(f"--threads {threads} is more than the {len(cpus)} CPUs that this process may use")
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(threads)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of a GPU's memory from the others
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), cpus[:threads])


def describe(carrier: Library, peers: Sequence[Library], threads: int) -> dict[str, Any]:
    return {
        "cpu": cpu_model(),
        "gpu": carrier.gpu_name(),
        "modules": list(dict.fromkeys(module.manifest.target for module in chosen_modules(carrier.device).modules)),
        "threads": threads,
        "arrays": carrier.name,
        "versions": {"tvmops": tvmops.__version__} | {peer.name: peer.module.__version__ for peer in peers},
    }
