"""Turns a caller's options into kernels and a device, or says what is wrong with them."""

from collections.abc import Collection, Sequence

from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel, catalogue
from ..abi.targets import TARGETS, Target
from ..compiler import toolchain
from ..compiler.cuda import nvrtc
from ..runtime.host import this_host
from ..runtime.identity import device_name
from ..runtime.modules import best_target, why_cannot_run
from .records import Device

Names = str | Collection[str] | None
_LARGEST_ARRAY = 1 << 30  # bytes


def word(text: object) -> str:
    return str(text).strip().lower()


def names_in(names: str | Collection[str]) -> list[str]:
    return list(dict.fromkeys(map(word, names.replace(",", " ").split() if isinstance(names, str) else names)))


def select_kernels(ops: Names, dtypes: Names, modes: Names) -> list[Kernel]:
    kernels = everything = catalogue()
    for field, names in (("op", ops), ("dtype", dtypes), ("mode", modes)):
        if names is not None:
            wanted = set(names_in(names))
            valid = dict.fromkeys(getattr(kernel, field) for kernel in everything)
            if unknown := sorted(wanted - valid.keys()):
                raise TvmopsError(f"unknown {field}: {', '.join(unknown)} (choose from {', '.join(valid)})")
            if field == "dtype":  # a kernel may serve a type that is not its own
                serving = set(catalogue(dtypes=wanted))
                kernels = [kernel for kernel in kernels if kernel in serving]
            else:
                kernels = [kernel for kernel in kernels if getattr(kernel, field) in wanted]
    if not kernels:
        raise TvmopsError("the operators, types and modes leave no kernel")
    return kernels


def targets_of(device: str) -> list[Target]:
    if word(device) not in ("cpu", "cuda"):
        raise TvmopsError(f"the target must be 'cpu' or 'cuda', not {device!r}")
    return [target for target in TARGETS.values() if target.device == word(device)]


def select_target(device: str, isa: str | None = None) -> Target:
    """The one asked for, or else the one that calls on this machine use."""
    targets = {target.name: target for target in targets_of(device)}
    if not isa:
        return best_target(word(device))
    if word(isa) not in targets:
        raise TvmopsError(f"the instruction set must be one of {', '.join(targets)}, not {isa!r}")
    return targets[word(isa)]


def local_device(target: Target) -> Device:
    if reason := why_cannot_run(target, this_host()):
        raise TvmopsError(f"cannot measure {target.name} here: {reason}")
    return Device(device_name(target.device), target.name)


def check_tools(target: Target) -> None:
    """Before the work, or a missing tool would seem to be the fault of a schedule."""
    toolchain.linker(target)
    if target.device == "cuda":
        nvrtc.require()


def check_positive(**numbers: float) -> None:
    for name, number in numbers.items():
        if not 0 < number < 1e9:
            raise TvmopsError(f"{name} must be a positive number below 1e9, not {number}")


def check_sizes(elements: Sequence[int], element_bytes: int) -> None:
    check_positive(elements=min([1, *elements]))
    if max(elements, default=0) * element_bytes > _LARGEST_ARRAY:
        raise TvmopsError(f"an array may have at most {_LARGEST_ARRAY >> 30} GiB")
