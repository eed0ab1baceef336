"""What a check found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..abi.kernels import Kernel
from ..ops import Bound
from ..scalar.formats import COMPLEX, FLOATS, real_dtype
from .floats import rounded, widened


def _written(x: np.ndarray) -> str:
    """An array's one element."""
    return str(x[0]) if x.dtype.kind == "i" else ", ".join(map(float.hex, widened(x).view(np.float64).tolist()))


@dataclass
class Result:
    """The worst error of one kernel so far."""

    op: str
    mode: str
    dtype: str
    points: int = 0
    error: float = 0.0
    x: str | None = None
    """The worst input: its components, between commas. A float is in the form of `float.hex`."""
    differing: int | None = None
    """On a GPU, how many results did not have the CPU's bits."""

    @property
    def kernel(self) -> Kernel:
        return Kernel(self.op, self.mode, self.dtype)

    @property
    def derivative(self) -> int:
        return sum(self.kernel.multi_index)

    @property
    def bound(self) -> Bound:
        return Bound(0) if self._is_exact else self.kernel.spec.bound(self.dtype, self.derivative)

    @property
    def unit(self) -> str:
        return "ULP" if self._is_exact else self.kernel.spec.unit(self.dtype, self.derivative)

    @property
    def _is_exact(self) -> bool:
        return bool(self.kernel.signature.core_axes) or self.dtype not in FLOATS + COMPLEX

    @property
    def passed(self) -> bool:
        return self.error <= self.bound.ulps and not self.differing

    def note(self, arrays: Sequence[np.ndarray], errors: np.ndarray) -> None:
        """Keep the worst of these, if it is the worst yet."""
        if errors.size and (self.x is None or errors.max() > self.error):
            self.error = float(errors.max())
            self.x = ", ".join(_written(x[[errors.argmax()]]) for x in arrays)

    def as_json(self) -> dict[str, Any]:
        bound = {"bound": self.bound.ulps, "local": self.bound.local, "unit": self.unit}
        return vars(self) | bound | {"passed": self.passed}


def readable_error(ulps: float) -> str:
    if 0 < ulps < 1e-3:
        return f"{ulps:.1e}"
    return f"{ulps:.3f}" if ulps < 10 else f"{ulps:.0f}" if ulps < 1e4 else f"{ulps:.1e}"


def readable_input(x: str | None, dtype: str) -> str:
    """A float as the shortest decimal that is read back as it."""
    dtype = real_dtype(dtype)
    if x is None or dtype not in FLOATS or x.startswith("shape"):
        return x or ""
    if ", " in x:
        return ", ".join(readable_input(part, dtype) for part in x.split(", "))
    value = float.fromhex(x)
    decimals = (f"{value:.{digits}g}" for digits in range(1, 18))
    return next((repr(float(text)) for text in decimals if float(rounded(float(text), dtype)) == value), x)


def readable_peers(errors: dict[str, float | str]) -> str:
    return ", ".join(f"{name} {readable_error(float(error))}" for name, error in errors.items())
