"""Checks and times compiled programs. It runs as a process of its own, because a candidate may crash or hang.

Each line on its input is a job, and it answers each with a line. See worker.py for the other end.
"""

import functools
import json
import os
import resource
import signal
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..abi.dtypes import dtype_named
from ..abi.kernels import Kernel
from ..accuracy.floats import differing
from . import problems
from .devices import Hardware, Local, Turn
from .gpu import Gpu
from .problems import Call
from .samples import Sample
from .sizes import Shape
from .worker import Example, Fleet, Program

_UNWRITTEN = 0x5A


class Stage:
    """One kernel's arrays on the device, and the results of the first program that it checks: a default schedule."""

    def __init__(self, hardware: Hardware, kernel: Kernel | Example, sample_file: str | None) -> None:
        self.hardware, self.kernel, self.sample = hardware, kernel, Sample.load(sample_file) if sample_file else None
        calls = problems.awkward_calls(kernel, hardware.device, self.sample)
        self._checks = [(call, self._sent(call)) for call in calls]
        self._expected: list[np.ndarray] = []
        self._checked: set[Program] = set()
        self._arguments: dict[tuple[Shape, str | None], list[list[Any]]] = {}
        self._turns: dict[tuple[Program, Shape, str | None], list[Turn]] = {}

    def _unwritten(self, like: np.ndarray) -> Any:
        output = np.empty_like(like)
        output.view(np.uint8).fill(_UNWRITTEN)
        return self.hardware.send(output)

    def _sent(self, call: Call) -> list[Any]:
        return [self.hardware.send(each) if isinstance(each, np.ndarray) else each for each in call.arguments]

    def _results(self, program: Program) -> list[np.ndarray]:
        results = []
        for call, arguments in self._checks:
            for place in call.results:
                arguments[place] = self._unwritten(call.arguments[place])
            self.hardware.run(program, arguments)
            results += [
                self.hardware.fetch(arguments[at]).view(dtype_named(dtype)) for at, dtype in call.results.items()
            ]
        return results

    def check(self, program: Program) -> None:
        if program in self._checked:
            return
        results = self._results(program)
        self._expected = self._expected or results
        for result, expected in zip(results, self._expected, strict=True):
            if result.tobytes() != expected.tobytes() and differing(result, expected).any():
                raise ValueError("its results differ from the default schedule's")
        self._checked.add(program)

    def _copied(self, shape: Shape) -> list[Any]:
        """The source and the destination of a copy: a kernel's own arrays, or as many bytes as a fused one moves."""
        if isinstance(self.kernel, Kernel):
            return [self._arguments[shape, None][0][place] for place in (0, self.kernel.inputs)]
        half = np.empty(problems.traffic(problems.typical_calls(self.kernel, shape)) // 2, np.uint8)
        return [self._unwritten(half), self._unwritten(half)]

    def race(
        self, programs: Sequence[Program], shape: Shape, rounds: int, with_copy: bool, half: str | None = None
    ) -> list[list[float]]:
        """Each one's seconds in every round. The order turns about, so that a drift favours none."""
        if (shape, half) not in self._arguments:
            calls = problems.typical_calls(self.kernel, shape, self.sample, half)
            self._arguments[shape, half] = list(map(self._sent, calls))
        for program in programs:
            if (key := (program, shape, half)) not in self._turns:
                self._turns[key] = [self.hardware.turn(program, each) for each in self._arguments[shape, half]]
        distinct = list(dict.fromkeys(programs))  # one program under two names must not seem to differ from itself
        turns = [self._turns[program, shape, half] for program in distinct]
        if with_copy and isinstance(self.hardware, Local):
            arrays = self._copied(shape)  # a GPU's are freed with their last reference
            turns.append([self.hardware.copying_turn(programs[0], *arrays)])
        seconds: list[list[float]] = [[] for _ in turns]
        for number in range(rounds):
            for parts, samples in list(zip(turns, seconds, strict=True))[:: -1 if number % 2 else 1]:
                samples.append(float(f"{sum(turn() for turn in parts):.4g}"))
        return [seconds[distinct.index(program)] for program in programs] + seconds[len(distinct) :]


@functools.cache
def _local_hardware(device: str) -> Hardware:
    return Gpu() if device == "cuda" else Local()


@functools.lru_cache(1)
def _local_stage(device: str, kernel: Kernel | Example, sample_file: str | None) -> Stage:
    return Stage(_local_hardware(device), kernel, sample_file)


def _work(job: dict[str, Any]) -> list[list[list[float]]]:
    programs = [Program(*program) for program in job["programs"]]
    if "Example" in job:
        name, folder, shape = job["Example"]
        kernel: Kernel | Example = Example(name, folder, tuple(shape))
    else:
        kernel = Kernel(*job["Kernel"])
    if job["fleet"]:
        from .remote import Remote

        # A server is borrowed for one job, so that the others fill in for one that a candidate has brought down.
        stage = Stage(Remote(Fleet(*job["fleet"]), job["device"], job["timeout"]), kernel, job["sample"])
    else:
        stage = _local_stage(job["device"], kernel, job["sample"])
    for program in programs:
        stage.check(program)
    return [stage.race(programs, tuple(shape), job["rounds"], job["with_copy"], job["half"]) for shape in job["shapes"]]


def serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # if the tuner was killed, go without a word
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for job in map(json.loads, sys.stdin):
        # The signal's default action ends even native code, and needs no living parent.
        signal.setitimer(signal.ITIMER_REAL, job["timeout"])
        try:
            answer: dict[str, Any] = {"seconds": _work(job)}
        except Exception as error:
            answer = {"error": str(error) or type(error).__name__}
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(json.dumps(answer), file=answers, flush=True)
