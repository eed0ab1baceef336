"""Checks and times compiled candidates. It runs as a process of its own, because a candidate may crash or hang.

From worker.py it reads pickles: its settings, and then jobs. It answers each job with a line of JSON.
"""

import functools
import json
import os
import pickle
import resource
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..abi.dtypes import dtype_named
from ..accuracy.floats import differing
from .devices import Hardware, Local, Turn
from .gpu import Gpu
from .problems import KernelArguments, Problem
from .samples import Sample
from .sizes import Shape
from .worker import Candidate, Fleet

_UNWRITTEN = 0x5A


class Harness:
    """One kernel's arrays on the device, and the results of the first candidate that it checks: a default schedule."""

    def __init__(self, hardware: Hardware, problem: Problem, sample: Sample | None) -> None:
        self.hardware, self.problem, self.sample = hardware, problem, sample
        self._checks = [(call, self._sent(call)) for call in problem.checked(hardware.device, sample)]
        self._expected: list[np.ndarray] = []
        self._checked: set[Candidate] = set()
        self._arguments: dict[tuple[Shape, str | None], list[list[Any]]] = {}
        self._turns: dict[tuple[Candidate, Shape, str | None], list[Turn]] = {}

    def _unwritten(self, like: np.ndarray) -> Any:
        output = np.empty_like(like)
        output.view(np.uint8).fill(_UNWRITTEN)
        return self.hardware.send(output)

    def _sent(self, call: KernelArguments) -> list[Any]:
        return [self.hardware.send(each) if isinstance(each, np.ndarray) else each for each in call.arguments]

    def _results(self, candidate: Candidate) -> list[np.ndarray]:
        results = []
        for call, arguments in self._checks:
            for place in call.results:
                arguments[place] = self._unwritten(call.arguments[place])
            self.hardware.run(candidate, arguments)
            for place, dtype in call.results.items():
                results.append(self.hardware.fetch(arguments[place]).view(dtype_named(dtype)))
        return results

    def check(self, candidate: Candidate) -> None:
        if candidate in self._checked:
            return
        results = self._results(candidate)
        self._expected = self._expected or results
        for result, expected in zip(results, self._expected, strict=True):
            if result.tobytes() != expected.tobytes() and differing(result, expected).any():
                raise ValueError("its results differ from the default schedule's")
        self._checked.add(candidate)

    def time_in_turns(
        self, compiled: Sequence[Candidate], shape: Shape, rounds: int, copy_bytes: int = 0, ordering: str | None = None
    ) -> list[list[float]]:
        """Each one's seconds in every round. Every other round runs backward, so that a drift favours none."""
        if (shape, ordering) not in self._arguments:
            calls = self.problem.timed(shape, self.sample, ordering)
            self._arguments[shape, ordering] = list(map(self._sent, calls))
        for candidate in compiled:
            if (key := (candidate, shape, ordering)) not in self._turns:
                self._turns[key] = [self.hardware.turn(candidate, each) for each in self._arguments[shape, ordering]]
        distinct = list(dict.fromkeys(compiled))  # one candidate under two names must not seem to differ from itself
        turns = [self._turns[candidate, shape, ordering] for candidate in distinct]
        if copy_bytes and isinstance(self.hardware, Local):
            # They need a name, because a GPU's arrays are freed with their last reference.
            arrays = [self._unwritten(np.empty(copy_bytes, np.uint8)) for _ in range(2)]
            turns.append([self.hardware.copying_turn(compiled[0], *arrays)])
        seconds: list[list[float]] = [[] for _ in turns]
        for number in range(rounds):
            for parts, samples in list(zip(turns, seconds, strict=True))[:: -1 if number % 2 else 1]:
                samples.append(float(f"{sum(turn() for turn in parts):.4g}"))
        return [seconds[distinct.index(candidate)] for candidate in compiled] + seconds[len(distinct) :]


@functools.cache
def _local_hardware(device: str) -> Hardware:
    return Gpu() if device == "cuda" else Local()


def _harnesses(device: str, timeout: float, fleet: Fleet | None, sample: Sample | None) -> Callable[[Problem], Harness]:
    if fleet is None:
        return functools.lru_cache(1)(lambda problem: Harness(_local_hardware(device), problem, sample))
    from .remote import Remote

    # A server is borrowed for one job, so that the others fill in for one that a candidate has brought down.
    return lambda problem: Harness(Remote(fleet, device, timeout), problem, sample)


def _work(harness: Harness, compiled: Sequence[Candidate], shapes: Sequence[Shape], **options: Any) -> list[Any]:
    for candidate in compiled:
        harness.check(candidate)
    return [harness.time_in_turns(compiled, shape, **options) for shape in shapes]


def _received() -> Any:
    try:
        return pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):  # the tuner has gone
        sys.exit()


def serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # if the tuner was killed, end quietly
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    device, timeout, fleet, sample = _received()
    harness_for = _harnesses(device, timeout, fleet, sample)
    while job := _received():
        # The signal's default action ends even native code, and needs no living parent.
        signal.setitimer(signal.ITIMER_REAL, timeout)
        try:
            answer: dict[str, Any] = {"seconds": _work(harness_for(job.pop("problem")), **job)}
        except Exception as error:
            answer = {"error": str(error) or type(error).__name__}
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(json.dumps(answer), file=answers, flush=True)
