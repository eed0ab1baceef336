"""The name of this machine's CPU or GPU. A tuned schedule is used only on a device with the name it was tuned on."""

import functools
import itertools
import platform
from pathlib import Path

from ..abi.errors import TvmopsError
from .driver import gpus

# Virtual machines give many generations one model name, so these numbers are added to the name.
_CPU_NUMBERS = ("cpu family", "model", "CPU implementer", "CPU part")


def _cpu_facts() -> dict[str, str]:
    with Path("/proc/cpuinfo").open(errors="replace") as lines:
        first_core = (line.partition(":") for line in itertools.takewhile(str.strip, lines))
        return {key.strip(): " ".join(value.split()) for key, _, value in first_core}


def cpu_model() -> str:
    return _cpu_facts().get("model name", platform.machine())


@functools.cache
def cpu_flags() -> frozenset[str]:
    return frozenset(_cpu_facts().get("flags", "").split())


def has_slow_divider(name: str | None = None) -> bool:
    """Whether this CPU, or the named one, takes much longer over a 512-bit square root than to refine an estimate."""
    return "intel" in (name or known_device_name("cpu") or "").lower()


def gpu_name(model: str, capability: str) -> str:
    return f"{model} (sm_{capability.replace('.', '')})"


def device_name(device: str) -> str:
    """The name of this machine's "cpu" or "cuda" device."""
    if device == "cpu":
        facts = _cpu_facts()
        numbers = ", ".join(f"{key.split()[-1]} {facts[key]}" for key in _CPU_NUMBERS if key in facts)
        return f"{cpu_model()} ({numbers})"
    names = sorted({gpu_name(*gpu) for gpu in gpus()})
    if len(names) != 1:
        raise TvmopsError(f"tuning needs GPUs of one model, not {names}: choose with CUDA_VISIBLE_DEVICES")
    return names[0]


@functools.cache
def known_device_name(device: str) -> str | None:
    """None where it cannot be told, and so no tuned schedule applies."""
    try:
        return device_name(device)
    except (TvmopsError, OSError):
        return None
