"""The counts of the installed CUDA kernels, in their default schedules."""

import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel
from ..runtime.cores import usable_cores
from ..runtime.modules import chosen_modules
from .counts import Counts, count
from .listing import Function, images_of, machine_code
from .paths import is_wide

_BATCH = 32  # cubins for one run of the disassembler


class Counted(NamedTuple):
    architecture: str
    by_size: list[Counts]
    """For each schedule that the kernel picks by its arrays' size. The last serves the largest."""


def _in_launch_order(functions: Mapping[str, Function], name: str) -> list[Function]:
    """TVM numbers a host function's later kernels from 1."""
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
    return [functions[each] for each in itertools.takewhile(functions.__contains__, names)]


def _is_in_vectors(kernel: Kernel, function: Function) -> bool:
    """Triangles and functions of one real variable must be, and those of an order never are. Others may be."""
    if kernel.signature.core_axes or kernel.spec.one_variable:
        return True
    return not kernel.takes_order and any(is_wide(each, "STG") for each in function.instructions)


def static_counts(kernels: Sequence[Kernel], architecture: str | None = None) -> dict[Kernel, Counted]:
    """For one architecture, by default the newest in each kernel's module."""
    choice = chosen_modules("cuda")
    found: dict[Kernel, Counted] = {}
    if missing := [kernel for kernel in kernels if choice.holder(kernel) is None]:
        raise TvmopsError(choice.why_missing(missing[0]))
    for module in choice.modules:
        entries, built = module.manifest.kernels, module.manifest.architectures
        names = {each: f"{entries[each.name]['symbol']}_kernel" for each in kernels if choice.holder(each) is module}
        if not names:
            continue
        chosen = architecture or built[-1]
        if chosen not in built:
            raise TvmopsError(f"the module in {module.folder} is built for {', '.join(built)}, not for {chosen}")
        images = list({images_of(Path(module.path), name)[chosen] for name in names.values()})
        batches = [images[start : start + _BATCH] for start in range(0, len(images), _BATCH)]
        with ThreadPoolExecutor(usable_cores()) as pool:
            listings = pool.map(machine_code, batches, itertools.repeat(chosen))
            functions = {name: code for listing in listings for name, code in listing.items()}
        for kernel, name in names.items():
            counts = [
                count(each, kernel.result_dtypes, _is_in_vectors(kernel, each))
                for each in _in_launch_order(functions, name)
            ]
            found[kernel] = Counted(chosen, counts)
    return {kernel: found[kernel] for kernel in kernels}
