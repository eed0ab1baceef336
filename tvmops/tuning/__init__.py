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
    with importing_compiler():
        match name:
            case "tune" | "compare" | "listings":
                from .api import compare, listings, tune

                return {"tune": tune, "compare": compare, "listings": listings}[name]
            case "import_logs" | "export_logs" | "reset" | "status":
                from .upkeep import export_logs, import_logs, reset, status

                return {"import_logs": import_logs, "export_logs": export_logs, "reset": reset, "status": status}[name]
            case "pack_kit":
                from .packing import pack_kit

                return pack_kit
            case "run_kit":
                from .kit import run_kit

                return run_kit
            case "Fleet":
                from .worker import Fleet

                return Fleet
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
