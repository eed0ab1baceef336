"""What measuring needs of a device, and this machine's CPU as one."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from ..abi.ffi import tvm_ffi
from ..benchmark.timing import Contender
from ..tooling.libraries import Library
from .worker import Candidate

Turn: TypeAlias = Callable[[], float]
"""Runs something for about two milliseconds, and returns the seconds that one call took."""


class Hardware(Protocol):
    device: str

    def send(self, x: np.ndarray) -> Any: ...
    def fetch(self, x: Any) -> np.ndarray: ...
    def run(self, candidate: Candidate, arguments: Sequence[Any]) -> None: ...
    def turn(self, candidate: Candidate, arguments: Sequence[Any]) -> Turn: ...


class Local(Library):
    """The CPU. A local GPU differs in its arrays and its clock."""

    def _bound(self, candidate: Candidate, arguments: Sequence[Any]) -> Callable[[], Any]:
        function = tvm_ffi.load_module(candidate.library).get_function(candidate.symbol)
        return functools.partial(function, *map(tvm_ffi.convert, arguments))

    def _turn(self, call: Callable[[], Any]) -> Turn:
        contender = Contender(self, call, threads=1)

        def turn() -> float:
            contender.best = math.inf  # the spread matters here, and not only the best
            contender.take_turn()
            return contender.best

        turn()
        if contender.calls > 1:
            turn()  # the first turn ran cold, so it chose too few calls for each turn
        return turn

    def run(self, candidate: Candidate, arguments: Sequence[Any]) -> None:
        self._bound(candidate, arguments)()

    def turn(self, candidate: Candidate, arguments: Sequence[Any]) -> Turn:
        return self._turn(self._bound(candidate, arguments))

    def copying_turn(self, beside: Candidate, source: Any, destination: Any) -> Turn:
        return self._turn(functools.partial(np.copyto, destination, source))
