"""The facts about this process that decide which modules it can use."""

import os
import platform
from typing import NamedTuple

from numpy._core._multiarray_umath import __cpu_features__

from ..manifest import source_digest


class Host(NamedTuple):
    machine: str
    features: frozenset[str]
    ffi_version: str
    source_digest: str
    forced_target: str | None = None
    """The only CPU target to consider."""


def this_host() -> Host:
    from importlib.metadata import version

    return Host(
        machine=platform.machine(),
        features=frozenset(name for name, present in __cpu_features__.items() if present),
        ffi_version=version("apache-tvm-ffi"),
        source_digest=source_digest(),
        forced_target=os.environ.get("TVMOPS_ISA", "").strip().lower() or None,
    )
