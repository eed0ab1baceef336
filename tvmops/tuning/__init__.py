"""Tuning schedules for a device, and comparing them. All but `run_kit` and `Fleet` need the extra `compiler`."""

from typing import Any

from ..runtime.compiler_import import importing_compiler

__all__ = [
    "Fleet",
    "compare",
    "export_logs",
    "import_logs",
    "listings",
    "pack_kit",
    "reset",
    "run_kit",
    "status",
    "tune",
]


def __getattr__(name: str) -> Any:
    """Each is imported on first use, because a kit runs where there is no TVM."""
    module: Any
    with importing_compiler():
        match name:
            case "tune":
                from . import tuner as module
            case "compare" | "listings":
                from . import comparison as module
            case "import_logs" | "export_logs" | "reset" | "status":
                from . import upkeep as module
            case "pack_kit":
                from . import packing as module
            case "run_kit":
                from . import kit as module
            case "Fleet":
                from . import worker as module
            case _:
                raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(module, name)
