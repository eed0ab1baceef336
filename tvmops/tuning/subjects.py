"""What `tune` and `compare` work on: some operators' precompiled kernels, or a function's fused kernels."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from . import sizes
from .fused_space import Space
from .history import distinct
from .jitted import FusedKernels
from .selection import Names, check_sizes, select_kernels, select_target
from .space import space_of
from .upkeep import install


class OperatorKernels:
    def __init__(
        self,
        target: str = "cpu",
        ops: Names = None,
        dtypes: Names = None,
        *,
        modes: Names = None,
        isa: str | None = None,
        sample: Any = None,
        elements: Sequence[int] = (),
    ) -> None:
        self.kernels, self.target = select_kernels(ops, dtypes, modes), select_target(target, isa)
        self.sample, self.elements = sample, elements
        check_sizes(elements, max(map(sizes.element_bytes, self.kernels)))

    def spaces(self, scratch: Path) -> list[Space]:
        return [space_of(kernel, self.target) for kernel in distinct(self.kernels)]

    def shapes_to_compare(self, space: Any) -> Iterable[sizes.Shape]:
        return [sizes.shape_of(space.kernel, count) for count in self.elements] or space.shapes.values()

    def build(self, spaces: Sequence[Space]) -> Path | None:
        """Compiles the winners for later calls, and returns their folder."""
        return install(self.target)


def is_function(args: Sequence[Any]) -> bool:
    return bool(args) and callable(args[0])


def subject_of(*args: Any, default_modes: Names = None, **options: Any) -> OperatorKernels | FusedKernels:
    """From a device and the names of operators, or from a function and example arguments."""
    if not is_function(args):
        options.setdefault("modes", default_modes)
        return OperatorKernels(*args, **options)
    fused = FusedKernels(*args, **options)
    return OperatorKernels(**fused.operators) if fused.operators else fused
