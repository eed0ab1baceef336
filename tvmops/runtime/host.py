"""The facts about this process that decide which modules it can use."""

import contextlib
import os
import platform
from typing import NamedTuple

from numpy._core._multiarray_umath import __cpu_features__

from ..abi.digests import source_digest
from ..abi.forks import fork_waits
from .identity import cpu_flags

# NumPy asks the processor itself, but reports these only from release 2.4.
_LINUX_FLAGS = {"BMI": "bmi1", "BMI2": "bmi2", "CX16": "cx16", "LAHF": "lahf_lm", "LZCNT": "abm", "MOVBE": "movbe"}


class Host(NamedTuple):
    machine: str
    features: frozenset[str]
    ffi_version: str
    source_digest: str
    forced_target: str | None = None
    """The only CPU target to consider."""


def _features() -> frozenset[str]:
    known = dict(__cpu_features__)
    if not known.keys() >= _LINUX_FLAGS.keys():
        with contextlib.suppress(OSError):
            known = {name: flag in cpu_flags() for name, flag in _LINUX_FLAGS.items()} | known
    return frozenset(name for name, present in known.items() if present)


@fork_waits()
def this_host() -> Host:
    from importlib.metadata import version

    return Host(
        machine=platform.machine(),
        features=_features(),
        ffi_version=version("apache-tvm-ffi"),
        source_digest=source_digest(),
        forced_target=os.environ.get("TVMOPS_ISA", "").strip().lower() or None,
    )
