"""Arguments for any operator of the registry, made from its signature."""

import functools
from typing import NamedTuple

import numpy as np

from tvmops.api.operators import function
from tvmops.ops import OPERATORS


class Case(NamedTuple):
    """An operator on real arrays, or on complex ones."""

    op: str
    dtype: str = "float64"

    def __str__(self):
        return f"{self.op}-{self.dtype}"

    @property
    def signature(self):
        return OPERATORS[self.op].signature

    @property
    def modes(self):
        return self.signature.modes(self.dtype)

    def function(self, mode="value"):
        """Of the arrays alone."""
        return lambda *arrays: function(self.op, mode)(*arrays, *self.whole_numbers)

    @property
    def whole_numbers(self):
        return [1] * len(self.signature.whole_numbers)

    def arrays(self, mode="value"):
        """They broadcast to (2, 3), and keep away from branch cuts and from the real axis's kinks."""
        random = np.random.default_rng(0)
        last = random.uniform(0.5, 2.5, (2, 3))
        if self.signature.is_complex(self.dtype):
            last = last + 1j * random.uniform(0.3, 1.5, (2, 3)) * [[1], [-1]]
        others = [
            np.array([[1.0], [2.0]]) + (0 if array.orders and array.orders.are_whole else 0.3)
            for array in self.signature.arrays[:-1]
        ]
        dy = [random.uniform(0.5, 2.5, 3)] * (mode == "vjp")
        last = last.astype(self.dtype)
        return [*(x.astype(last.real.dtype) for x in others), last, *dy]

    @property
    def numbers(self):
        """Python numbers for all arrays but the last. If they need not be whole, float32 would round them."""
        return [2 if array.orders and array.orders.are_whole else 1.1 for array in self.signature.arrays[:-1]]

    def of_last(self, mode="value"):
        """As a function of its last array, and any dy."""
        return functools.partial(self.function(mode), *self.numbers)

    @property
    def differentiable(self):
        """The positions of the arrays that have a derivative."""
        last = len(self.signature.arrays) - 1
        return [*(at for at in range(last) if any(index[at] for index in self.modes.values())), last]

    @property
    def kind(self):
        """Operators of one kind take the same ways through a binding."""
        signature = self.signature
        arrays, results = [bool(x.orders) for x in signature.arrays], [y.kind for y in signature.results]
        is_widened = signature.kernel_dtype(self.single.dtype) == self.dtype
        return self.dtype, *arrays, *results, "grad_imag" in self.modes, signature.core_axes, is_widened

    @property
    def single(self):
        return self._replace(dtype="complex64" if self.dtype == "complex128" else "float32")


REAL = [Case(op) for op in OPERATORS]
COMPLEX = [Case(op, "complex128") for op, operator in OPERATORS.items() if operator.signature.complex]
CASES = [case for case in REAL + COMPLEX if "grad" in case.modes]
"""Those that have a derivative by their last array."""
ONE_OF_EACH_KIND = list({case.kind: case for case in reversed(CASES)}.values())[::-1]
TWICE_DIFFERENTIATED = [case for case in CASES if "grad2" in case.modes or case in ONE_OF_EACH_KIND]
"""A second derivative that is not precompiled takes seconds to compile, so only one of each kind is tried."""
SEVERAL_RESULTS = [case for case in ONE_OF_EACH_KIND if len(case.signature.results) > 1]
