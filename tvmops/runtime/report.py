"""Describes a device, the modules chosen for it, and each kernel's schedule."""

import shutil
import subprocess
from collections.abc import Iterable
from typing import Any

from ..abi.errors import NoHomeError
from ..abi.kernels import Kernel
from ..abi.manifest import home
from .host import this_host
from .identity import cpu_model, known_device_name
from .modules import Choice, chosen_modules
from .threads import get_num_threads


def gpu_names() -> list[str]:
    """One line for each GPU that the NVIDIA driver reports; none without a driver."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    rows = (line.rsplit(", ", 2) for line in answer.stdout.splitlines() if answer.returncode == 0)
    return [f"{name} (compute capability {capability}, driver {driver})" for name, capability, driver in rows]


def report(device: str, kernels: Iterable[Kernel]) -> dict[str, Any]:
    """Plain data, ready for JSON. "error" is set if one of the kernels cannot be loaded."""
    choice, host = chosen_modules(device), this_host()
    entries = {kernel: _kernel_entry(choice, kernel) for kernel in kernels}
    return {
        "device": device,
        "hardware": [cpu_model()] if device == "cpu" else gpu_names(),
        "tuning_device": known_device_name(device),
        "machine": host.machine,
        "threads": get_num_threads(),
        "ffi_version": host.ffi_version,
        "home": _home(),
        "modules": [
            {
                "target": module.manifest.target,
                "origin": module.origin,
                "folder": str(module.folder),
                "kernels": len(module.manifest.kernels),
                "architectures": module.manifest.architectures,
                "reason": _why_chosen(choice, place, host.forced_target),
            }
            for place, module in enumerate(choice.modules)
        ],
        "passed_over": [
            {"target": target, "folder": folder and str(folder), "reason": reason}
            for target, folder, reason in choice.passed_over
        ],
        "kernels": {kernel.name: entry for kernel, entry in entries.items()},
        "error": next((choice.why_missing(kernel) for kernel, entry in entries.items() if entry is None), None),
    }


def _home() -> str | None:
    try:
        return str(home())
    except NoHomeError:
        return None


def _why_chosen(choice: Choice, place: int, forced_target: str | None) -> str:
    if place:
        return "it serves the kernels that those before it lack"
    if choice.device == "cuda":
        return "the first usable CUDA module"
    return "TVMOPS_ISA asks for it" if forced_target else "the best instruction set that is built and this CPU runs"


def _kernel_entry(choice: Choice, kernel: Kernel) -> dict[str, Any] | None:
    module = choice.holder(kernel)
    if module is None:
        return None
    schedule = module.variant(kernel).get("schedule", {})
    if schedule.get("origin") == "default":
        schedule = schedule | {"device": None, "trials": 0, "reason": "no tuning logs for this device"}
    return {"target": module.manifest.target, "module": module.origin, "schedule": schedule}
