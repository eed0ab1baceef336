"""The worst float64 inputs that a large sample finds, and then a hill climb from them."""

from collections.abc import Sequence

import numpy as np

from ..ops import Elementwise
from ..scalar.formats import FORMATS
from ..tooling.libraries import Library
from .conventions import DERIVATIVES
from .floats import to_bits
from .judge import Judge
from .piecewise import PiecewiseReference
from .results import Result
from .samples import around, generator, random_inputs, sample

_DTYPE = "float64"
_BATCH = 1_000_000
_KEPT = 64
_REACHES = (50, 48, 46, 44, 40, 32, 24, 12)  # of each round of the climb, as log2 of a count of floats
_CLIMB_SHARE = 0.2  # of the sample's size, spent in addition


class _Worst:
    """The inputs with the largest errors so far."""

    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.x, self._errors = np.empty(0), np.empty(0)

    def add(self, x: np.ndarray, reference: np.ndarray) -> None:
        errors = np.append(self._errors, self.judge.consider(x, self.judge.run(x), reference))
        x, first = np.unique(np.append(self.x, x), return_index=True)
        kept = np.argsort(errors[first])[-_KEPT:]
        self.x, self._errors = x[kept], errors[first][kept]

    def neighbours(self, count: int, rng: np.random.Generator, reach: int) -> np.ndarray:
        bits = to_bits(self.x) & (FORMATS[_DTYPE].sign_mask - 1)
        sizes = around(bits.astype(np.int64), _DTYPE, count, rng, reach)
        return sizes * rng.choice([-1, 1], count) if self.judge.operator.symmetry == "none" else sizes


def search(
    operator: Elementwise, library: Library, count: int, seed: int = 0, derivatives: Sequence[int] = DERIVATIVES
) -> list[Result]:
    """The worst errors found in these derivatives."""
    reference_at = PiecewiseReference(operator, _DTYPE)
    rng = generator(operator, _DTYPE, seed + 1)
    searches = [_Worst(Judge(operator, _DTYPE, derivative, library)) for derivative in derivatives]
    for done in range(0, count, _BATCH):
        size = min(_BATCH, count - done)
        x = random_inputs(operator, _DTYPE, size, rng) if done else sample(operator, _DTYPE, size, seed)
        reference = reference_at(x)
        for worst in searches:
            worst.add(x, reference)
    for worst in searches:
        rng = generator(operator, _DTYPE, seed + 2)  # afresh, so that no derivative's result depends on another's
        for reach in _REACHES:
            x = worst.neighbours(1 + int(count * _CLIMB_SHARE) // len(_REACHES), rng, reach)
            worst.add(x, reference_at(x))
    return [worst.judge.result for worst in searches]
