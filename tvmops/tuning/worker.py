"""The process that measures, seen from outside: starts it, gives it jobs, and tells why it died."""

import contextlib
import json
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

from ..abi.errors import TvmopsError
from .problems import Problem
from .records import LONGEST_TEXT
from .samples import Sample
from .sizes import Shape

TIMEOUT = 60.0
_LIFETIME = 30.0  # seconds; a process never unloads a library, so it is replaced now and then
# It sees the packages that this process does. Hiding torch spares the second that tvm-ffi takes to import it.
_START = """
import sys
sys.path[:], sys.modules["torch"] = sys.argv[1:], None
from tvmops.tuning.worker_process import serve
serve()
"""


class Candidate(NamedTuple):
    """A candidate's function in a library."""

    library: str
    symbol: str


class Fleet(NamedTuple):
    """The RPC servers, all with one kind of device, that a tracker knows under a key."""

    host: str
    port: int
    key: str


class CandidateFailed(TvmopsError):
    """A candidate crashed, hung or gave other bits, on a device where the default schedule runs."""


class Worker(contextlib.AbstractContextManager["Worker"]):
    def __init__(
        self, device: str, timeout: float = TIMEOUT, fleet: Fleet | None = None, sample: Sample | None = None
    ) -> None:
        self.device, self.timeout, self.fleet, self.sample = device, timeout, fleet, sample
        self._process: subprocess.Popen[bytes] | None = None
        self._started, self._closed = 0.0, False

    def __exit__(self, *exception: object) -> None:
        self._closed = True
        self.restart()

    def restart(self) -> None:
        """End the process. The next job starts another."""
        process, self._process = self._process, None
        if process:
            process.kill()
            with contextlib.suppress(BrokenPipeError), process:
                pass

    def _ask(self, **job: object) -> list[list[list[float]]] | str:
        """The seconds, or why there are none."""
        if time.monotonic() - self._started > _LIFETIME:
            self.restart()
        if self._closed:
            return "the measuring was stopped"
        messages: list[object] = [job]
        if self._process is None:
            messages.insert(0, (self.device, self.timeout, self.fleet, self.sample))
            # In a session of its own, Ctrl-C does not look like a candidate's crash.
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            command = [sys.executable, "-c", _START, *sys.path]
            self._process = subprocess.Popen(command, start_new_session=True, **pipes)  # type: ignore[call-overload]
            self._started = time.monotonic()
        process = self._process
        assert process and process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):
            process.stdin.writelines(map(pickle.dumps, messages))
            process.stdin.flush()
        line = process.stdout.readline()
        answer = json.loads(line) if line else {"error": self._cause_of_death(process.wait())}
        if "seconds" in answer:
            return answer["seconds"]
        self.restart()  # a GPU stays in error until its process ends
        return "".join(filter(str.isprintable, " ".join(answer["error"].split())))[-LONGEST_TEXT:]

    def _cause_of_death(self, status: int) -> str:
        if status == -signal.SIGALRM:
            return f"it did not finish in {self.timeout:g} s"
        return f"it crashed ({signal.strsignal(-status) if status < 0 else f'exit status {status}'})"

    def time_in_turns(
        self,
        problem: Problem,
        compiled: Sequence[Candidate],
        shapes: Sequence[Shape],
        rounds: int,
        copy_bytes: int = 0,
        ordering: str | None = None,
    ) -> list[list[list[float]]]:
        """Seconds by shape, candidate and round. All must give the bits of the first, the default schedule.

        With `copy_bytes`, a copy of that many is timed too, and comes last.
        """
        job = {"problem": problem, "shapes": shapes, "rounds": rounds, "copy_bytes": copy_bytes, "ordering": ordering}
        answer = self._ask(compiled=compiled, **job)
        if not isinstance(answer, str):
            return answer
        # A lost server or a lack of memory must not go on record as a candidate's fault.
        control = self._ask(compiled=compiled[:1], **job | {"rounds": 1}) if len(compiled) > 1 else answer
        if isinstance(control, str):
            raise TvmopsError(f"cannot measure even the default schedule of {problem.name}: {control}")
        raise CandidateFailed(answer)
