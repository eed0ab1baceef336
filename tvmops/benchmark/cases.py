"""What is timed: a kernel, a shape, a distribution of inputs and a layout in memory."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..abi.dtypes import dtype_named
from ..abi.kernels import Kernel
from ..accuracy.floats import limits, rounded
from ..ops import OPERATORS, Elementwise, OfOrder, Triangle
from ..tooling.libraries import Library, own_function

Shape = tuple[int, ...]


class _Draw:
    """Each public method is a distribution, and gives float64 magnitudes."""

    def __init__(self, operator: Elementwise | OfOrder, dtype: str, size: int) -> None:
        self._operator, self._limits, self._size = operator, limits(dtype), size
        self._rng = np.random.default_rng(0)
        self._typical = (0.1, 100.0) if isinstance(operator, OfOrder) else (0.0, 30.0)

    def _between(self, low: float, high: float) -> np.ndarray:
        return np.exp(self._rng.uniform(math.log(low), math.log(high), self._size))

    def uniform(self) -> np.ndarray:
        return self._rng.uniform(*self._typical, self._size)

    def log_uniform(self) -> np.ndarray:
        return self._between(0.001, 80)

    def smooth(self) -> np.ndarray:
        """Each pixel's distance from the centre of a square image, in the range of `uniform`."""
        side = math.isqrt(self._size - 1) + 1
        across, (low, high) = np.linspace(-1, 1, side), self._typical
        return low + (high - low) / math.sqrt(2) * np.hypot(across[:, None], across).ravel()[: self._size]

    def huge(self) -> np.ndarray:
        return self._between(math.sqrt(self._limits.largest), self._limits.largest / 2)

    def tiny(self) -> np.ndarray:
        return self._between(self._limits.smallest, math.sqrt(self._limits.smallest_normal))

    def zeros(self) -> np.ndarray:
        if isinstance(self._operator, OfOrder) or not self._operator.oscillates:
            return np.zeros(self._size)
        value, slope = (own_function(self._operator.name, mode) for mode in ("value", "grad"))
        x = np.linspace(2, 100, 200)
        for _ in range(10):
            x = abs(x - np.arctan(value(x) / slope(x)))
        return self._rng.choice(x, self._size)

    def nans(self) -> np.ndarray:
        return np.where(self._rng.random(self._size) < 0.5, np.nan, self.uniform())

    def sorted(self) -> np.ndarray:
        return np.sort(self.log_uniform())

    def mixed(self) -> np.ndarray:
        x = self.log_uniform()
        kinds = self._rng.integers(5, size=self._size)
        for kind, draw in enumerate((self.huge, self.tiny, self.zeros, self.nans)):
            np.copyto(x, draw(), where=kinds == kind)
        return x


OF_ORDERS = ("one-order", "large-orders")
"""Only for functions of an order, which otherwise get orders that are uniform in (0, 50)."""
DISTRIBUTIONS = (*(name.replace("_", "-") for name in vars(_Draw) if not name.startswith("_")), *OF_ORDERS)


class _Layout(NamedTuple):
    store: Callable[[np.ndarray], np.ndarray]  # the elements as they lie in memory
    view: Callable[[Any], Any]  # and, in any library, the array that holds them in their first order


LAYOUTS = {
    "contiguous": _Layout(lambda x: x, lambda x: x),
    "strided": _Layout(lambda x: np.repeat(x, 2, axis=-1), lambda x: x[..., ::2]),
    "transposed": _Layout(lambda x: x.swapaxes(-1, -2).copy(), lambda x: x.swapaxes(-1, -2)),
}


class Case(NamedTuple):
    kernel: Kernel
    shape: Shape
    distribution: str
    layout: str

    def values(self) -> np.ndarray:
        operator, dtype = self.kernel.operator, self.kernel.dtype
        rng = np.random.default_rng(1)
        if isinstance(operator, Triangle) or dtype.startswith("int"):
            return rng.integers(-100, 100, self.shape, np.int8).astype(dtype_named(dtype))
        name = "uniform" if self.distribution in OF_ORDERS else self.distribution.replace("-", "_")
        x = getattr(_Draw(operator, dtype, math.prod(self.shape)), name)()
        # Each sign has its own formula, if the domain has room for both.
        if isinstance(operator, Elementwise) and operator.symmetry == "none" and operator.lowest == -math.inf:
            x = x - 15 if name == "smooth" else x * rng.choice(np.array([-1, 1], np.int8), x.size)
            x = np.sort(x) if self.distribution == "sorted" else x
        return rounded(x, dtype).reshape(self.shape)

    def arguments(self) -> list[Any]:
        """What the operator is called with: (x,) or (v, x)."""
        operator, dtype, x = self.kernel.operator, self.kernel.dtype, self.values()
        if not isinstance(operator, OfOrder):
            return [x]
        if self.distribution in ("one-order", "smooth"):
            return [12 if operator.integer_order else 12.25, x]
        rng = np.random.default_rng(2)
        if self.distribution == "large-orders":
            v = np.exp(rng.uniform(math.log(50), math.log(1e4), self.shape))
            x = rounded(v * rng.uniform(0.5, 2, self.shape), dtype)
        else:
            v = rng.uniform(0, 50, self.shape)
        return [rounded(np.floor(v) if operator.integer_order else v, dtype), x]

    def laid_out(self, values: np.ndarray | float, library: Library) -> Any:
        if not isinstance(values, np.ndarray):
            return values
        layout = LAYOUTS[self.layout]
        return layout.view(library.send(layout.store(values)))


def _near_square(size: int) -> Shape:
    rows = next(rows for rows in range(math.isqrt(size), 0, -1) if size % rows == 0)
    return rows, size // rows


def cases(
    kernels: Sequence[Kernel],
    sizes: Sequence[int],
    shapes: Sequence[Shape],
    distributions: Sequence[str],
    layouts: Sequence[str],
) -> Iterator[Case]:
    """Elementwise kernels take the sizes, and triangles the shapes. Distributions are of floats."""
    for kernel, layout in itertools.product(kernels, layouts):
        if isinstance(OPERATORS[kernel.op], Triangle):
            yield from (Case(kernel, shape, "integers", layout) for shape in shapes)
            continue
        fitting = [name for name in distributions if kernel.takes_order or name not in OF_ORDERS]
        for size, distribution in itertools.product(sizes, fitting if "float" in kernel.dtype else ["integers"]):
            yield Case(kernel, _near_square(size) if layout == "transposed" else (size,), distribution, layout)
