"""Checks and times compiled candidates. It runs as a process of its own, because a candidate may crash or hang.

It reads pickled jobs from the tuner, and answers each with a line of JSON. See worker.py for the other end.
"""

import functools
import json
import os
import pickle
import resource
import signal
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..abi.dtypes import dtype_named
from ..accuracy.floats import differing
from .devices import Hardware, Local, Turn
from .gpu import Gpu
from .problems import KernelArguments, Problem
from .samples import Sample
from .sizes import Shape
from .worker import Candidate

_UNWRITTEN = 0x5A


class Harness:
    """One kernel's arrays on the device, and the results of the first candidate that it checks: a default schedule."""

    def __init__(self, hardware: Hardware, problem: Problem, sample_file: str | None) -> None:
        self.hardware, self.problem = hardware, problem
        self.sample = Sample.load(sample_file) if sample_file else None
        calls = problem.checked(hardware.device, self.sample)
        self._checks = [(call, self._sent(call)) for call in calls]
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
            results += [
                self.hardware.fetch(arguments[at]).view(dtype_named(dtype)) for at, dtype in call.results.items()
            ]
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


@functools.lru_cache(1)
def _local_harness(device: str, problem: Problem, sample_file: str | None) -> Harness:
    return Harness(_local_hardware(device), problem, sample_file)


def _work(job: dict[str, Any]) -> list[list[list[float]]]:
    compiled, problem = job["compiled"], job["problem"]
    if job["fleet"]:
        from .remote import Remote

        # A server is borrowed for one job, so that the others fill in for one that a candidate has brought down.
        harness = Harness(Remote(job["fleet"], job["device"], job["timeout"]), problem, job["sample"])
    else:
        harness = _local_harness(job["device"], problem, job["sample"])
    for candidate in compiled:
        harness.check(candidate)
    options = job["rounds"], job["copy_bytes"], job["ordering"]
    return [harness.time_in_turns(compiled, shape, *options) for shape in job["shapes"]]


def serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # if the tuner was killed, end quietly
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        job = pickle.load(sys.stdin.buffer)
        # The signal's default action ends even native code, and needs no living parent.
        signal.setitimer(signal.ITIMER_REAL, job["timeout"])
        try:
            answer: dict[str, Any] = {"seconds": _work(job)}
        except Exception as error:
            answer = {"error": str(error) or type(error).__name__}
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(json.dumps(answer), file=answers, flush=True)
