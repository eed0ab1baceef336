"""What is timed: a kernel, a shape, a distribution of inputs and a layout in memory."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..abi.dtypes import dtype_named
from ..abi.kernels import Kernel
from ..accuracy.floats import limits, rounded
from ..scalar.formats import COMPLEX, FLOATS, real_dtype
from ..tooling.libraries import Library, own_function

Shape = tuple[int, ...]


class _Draw:
    """Each public method is a distribution of float64 numbers, which are a complex array's moduli."""

    def __init__(self, kernel: Kernel, size: int, seed: int = 0) -> None:
        self._kernel, self._limits, self._size = kernel, limits(real_dtype(kernel.dtype)), size
        self._rng = np.random.default_rng(seed)
        self._typical = kernel.spec.typical or (0.1, 60.0 if kernel.dtype in COMPLEX else 100.0)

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
        entry = self._kernel.spec.one_variable
        if not (entry and entry.oscillates):
            return np.zeros(self._size)
        value, slope = (own_function(entry.name, mode) for mode in ("value", "grad"))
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


_ONE_ORDER = {"one-order": 12.25, "smooth": 12.25, "order-0": 0, "order-1": 1}
OF_ORDERS = ("one-order", "order-0", "order-1", "large-orders")
"""Only for functions of an order, which otherwise get orders that are uniform in (0, 50)."""
DISTRIBUTIONS = (*(name.replace("_", "-") for name in vars(_Draw) if not name.startswith("_")), *OF_ORDERS)


class _Layout(NamedTuple):
    store: Callable[[np.ndarray], np.ndarray]  # rearranges the elements in memory
    view: Callable[[Any], Any]  # gives the original array back as a view of that, in any library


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

    def values(self, seed: int = 0) -> np.ndarray:
        """An array that is not an order."""
        kernel, dtype, rng = self.kernel, self.kernel.dtype, np.random.default_rng(seed + 1)
        if kernel.signature.core_axes or dtype.startswith("int"):
            return rng.integers(-100, 100, self.shape, np.int8).astype(dtype_named(dtype))
        name = "uniform" if self.distribution in OF_ORDERS else self.distribution.replace("-", "_")
        x = getattr(_Draw(kernel, math.prod(self.shape), seed), name)()
        entry = kernel.spec.one_variable
        if dtype in COMPLEX:
            angles = np.linspace(-np.pi, np.pi, x.size) if name == "smooth" else rng.uniform(-np.pi, np.pi, x.size)
            x = x * np.exp(1j * angles)
        elif entry and entry.symmetry == "none" and entry.lowest == -math.inf:  # each sign has its own formula
            x = x - 15 if name == "smooth" else x * rng.choice(np.array([-1, 1], np.int8), x.size)
            x = np.sort(x) if self.distribution == "sorted" else x
        return rounded(np.ceil(x) if kernel.spec.is_whole else x, dtype).reshape(self.shape)

    def arguments(self) -> list[Any]:
        """What the operator is called with."""
        signature, dtype = self.kernel.signature, self.kernel.dtype
        arrays = [self.values(seed) for seed, array in enumerate(reversed(signature.arrays)) if not array.orders][::-1]
        if not signature.orders:
            return arrays
        if (number := _ONE_ORDER.get(self.distribution)) is not None:
            return [int(number) if signature.orders.are_whole else number, *arrays]
        rng = np.random.default_rng(2)
        if self.distribution == "large-orders":
            v = np.exp(rng.uniform(math.log(50), math.log(1e4), self.shape))
            arrays[-1] = rounded(v * rng.uniform(0.5, 2, self.shape) * arrays[-1] / abs(arrays[-1]), dtype)
        else:
            v = rng.uniform(0, 50, self.shape)
        return [rounded(np.floor(v) if signature.orders.are_whole else v, real_dtype(dtype)), *arrays]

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
    """Elementwise kernels take the sizes, and triangles the shapes. Integers have only one distribution."""
    for kernel, layout in itertools.product(kernels, layouts):
        if kernel.signature.core_axes:
            yield from (Case(kernel, shape, "integers", layout) for shape in shapes)
            continue
        fitting = [name for name in distributions if kernel.takes_order or name not in OF_ORDERS]
        is_inexact = kernel.dtype in FLOATS + COMPLEX
        for size, distribution in itertools.product(sizes, fitting if is_inexact else ["integers"]):
            yield Case(kernel, _near_square(size) if layout == "transposed" else (size,), distribution, layout)
