"""What a check found."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..abi.kernels import Kernel, mode_of
from ..ops import Bound, Elementwise, OfOrder
from ..scalar.formats import FLOATS
from .floats import rounded, widened


def ordered_mode(op: str, order: int) -> str:
    """The mode that gives an elementwise operator's derivative of that order."""
    mode = mode_of(op, (order,))
    assert mode is not None
    return mode


@dataclass
class Result:
    """The worst error of one kernel so far."""

    op: str
    mode: str
    dtype: str
    points: int = 0
    error: float = 0.0
    x: str | None = None
    """The worst input; a float is in the form of `float.hex`, and an order comes first, before a comma."""
    differing: int | None = None
    """On a GPU, how many results did not have the CPU's bits."""

    @property
    def kernel(self) -> Kernel:
        return Kernel(self.op, self.mode, self.dtype)

    @property
    def order(self) -> int:
        return sum(self.kernel.multi_index)

    @property
    def bound(self) -> Bound:
        operator = self.kernel.operator
        if isinstance(operator, Elementwise) and self.dtype in FLOATS:
            return operator.bound(self.dtype, self.order)
        if isinstance(operator, OfOrder):
            return Bound(operator.measure_of(self.kernel.multi_index).limit(self.dtype))
        return Bound(0)

    @property
    def unit(self) -> str:
        operator = self.kernel.operator
        return operator.measure_of(self.kernel.multi_index).unit if isinstance(operator, OfOrder) else "ULP"

    @property
    def passed(self) -> bool:
        return self.error <= self.bound.ulps and not self.differing

    def note(self, x: np.ndarray, errors: np.ndarray) -> None:
        """Keep the worst of these, if it is the worst yet."""
        if errors.size and (self.x is None or errors.max() > self.error):
            worst = x[[errors.argmax()]]
            self.error = float(errors.max())
            self.x = str(worst[0]) if x.dtype.kind == "i" else float(widened(worst)[0]).hex()

    def as_json(self) -> dict[str, Any]:
        bound = {"bound": self.bound.ulps, "local": self.bound.local, "unit": self.unit}
        return vars(self) | bound | {"passed": self.passed}


def readable_error(ulps: float) -> str:
    if 0 < ulps < 1e-3:
        return f"{ulps:.1e}"
    return f"{ulps:.3f}" if ulps < 10 else f"{ulps:.0f}" if ulps < 1e4 else f"{ulps:.1e}"


def readable_input(x: str | None, dtype: str) -> str:
    """A float as the shortest decimal that is read back as it."""
    if x is None or dtype not in FLOATS or x.startswith("shape"):
        return x or ""
    if ", " in x:
        return ", ".join(readable_input(part, dtype) for part in x.split(", "))
    value = float.fromhex(x)
    decimals = (f"{value:.{digits}g}" for digits in range(1, 18))
    return next((repr(float(text)) for text in decimals if float(rounded(float(text), dtype)) == value), x)


def readable_peers(errors: dict[str, float | str]) -> str:
    return ", ".join(f"{name} {readable_error(float(error))}" for name, error in errors.items())
