"""Running a kernel through its public call."""

import numpy as np

from ..benchmark.libraries import Library, own_function
from .floats import differing
from .results import Result


class Runner:
    """Returns what the CPU computes. Given a GPU's array library, it also counts the GPU's results that differ."""

    def __init__(self, result: Result, library: Library) -> None:
        self.result, self._library = result, library
        self._function = own_function(result.op, result.mode)

    def __call__(self, *arrays: np.ndarray, **options: int) -> np.ndarray:
        y = self._function(*arrays, **options)
        self.result.points += y.size
        if self._library.device != "cpu":
            sent = [self._library.send(array) for array in arrays]
            # Without the first row, the pointers are misaligned and the tail has another length.
            for start in (0, 1):
                found = self._library.fetch(self._function(*(array[start:] for array in sent), **options))
                self.result.differing = (self.result.differing or 0) + int(differing(found, y[start:]).sum())
        return y
