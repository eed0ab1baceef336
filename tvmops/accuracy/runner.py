"""Running a kernel through its public call."""

from typing import Any

import numpy as np

from ..tooling.libraries import Library, own_function
from .floats import differing
from .results import Result


def _listed(answer: Any) -> list[Any]:
    return list(answer) if isinstance(answer, tuple) else [answer]


class Runner:
    """Returns what the CPU computes. Given a GPU's array library, it also counts the GPU's results that differ."""

    def __init__(self, result: Result, library: Library) -> None:
        self.result, self._library = result, library
        self._function = own_function(result.op, result.mode)

    def __call__(self, *arrays: np.ndarray, **options: int) -> np.ndarray:
        (y,) = self.all_results(*arrays, **options)
        return y

    def all_results(self, *arrays: np.ndarray, **options: int) -> list[np.ndarray]:
        ys = _listed(self._function(*arrays, **options))
        self.result.points += sum(y.size for y in ys)
        if self._library.device != "cpu":
            sent = [self._library.send(array) for array in arrays]
            # Without the first row, the pointers are misaligned and the tail has another length.
            for start in (0, 1):
                on_gpu = _listed(self._function(*(array[start:] for array in sent), **options))
                unlike = (differing(self._library.fetch(found), y[start:]) for found, y in zip(on_gpu, ys, strict=True))
                self.result.differing = (self.result.differing or 0) + sum(int(each.sum()) for each in unlike)
        return ys
