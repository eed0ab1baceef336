"""Decides how many threads a call takes, and shares its pieces among them. Kernels are serial and release the GIL.

The caller works too, and waits only for helpers that have begun. So a call finishes even if no helper ever
comes: when all are busy with other callers, when none can be started, and while the interpreter shuts down.
"""

import contextlib
import functools
import math
import operator
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from queue import SimpleQueue
from typing import SupportsIndex

from ..abi.errors import TvmopsError
from .cores import usable_cores

# Up to these sizes, work goes straight to its kernel, untimed. A fused kernel does more for each element.
ONE_THREAD_BYTES = 1 << 20
ONE_THREAD_PLACES = 1 << 15
_PIECE_BYTES = 16 << 20  # between pieces, Ctrl-C is noticed and a slow thread's share passes to the others
_SECONDS_PER_THREAD = 60e-6  # waking a thread, passing it the GIL and waiting for it take up to half of this
_CACHE_SECONDS_PER_BYTE = 0.02e-9
_TYPICAL_BYTES_PER_THREAD = 512 << 10  # what a Bessel function of order 0 gets through in a thread's least time

_limit: int | None = None
_in_task = ContextVar("in_task", default=False)


def set_num_threads(count: SupportsIndex | None) -> None:
    """Set the most threads that one call on the CPU may use. None restores the default. Results never change."""
    global _limit
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {count}")
    _limit = None if count is None else operator.index(count)


class as_task:
    """Marks work that a scheduler runs beside other work, having shared out the cores itself."""

    def __enter__(self) -> None:
        self._token = _in_task.set(True)

    def __exit__(self, *_: object) -> None:
        _in_task.reset(self._token)


def _in_dask_worker() -> bool:
    if get_worker := getattr(sys.modules.get("distributed"), "get_worker", None):
        with contextlib.suppress(ValueError):
            return get_worker() is not None
    return False


def get_num_threads() -> int:
    """The most threads that one call may use: by default TVMOPS_NUM_THREADS, or else the process's cores.

    A container's CPU quota limits those cores. In a Dask task, one thread takes their place.
    """
    if _limit is not None:
        return _limit
    setting = os.environ.get("TVMOPS_NUM_THREADS", "").strip()
    if not setting:
        return 1 if _in_task.get() or _in_dask_worker() else usable_cores()
    if not setting.isdecimal() or int(setting) < 1:
        raise TvmopsError(f"TVMOPS_NUM_THREADS must be a positive integer, not {setting!r}")
    return int(setting)


class Pace:
    """How fast one kind of work goes. Kernels differ a hundredfold, so no one size says when threads pay."""

    def __init__(self) -> None:
        self._seconds_per_byte: float | None = None

    def record(self, nbytes: int, seconds: float) -> None:
        # The best time is kept, because a busy machine is no reason for more threads.
        self._seconds_per_byte = min(seconds / nbytes, self._seconds_per_byte or math.inf)

    def threads_for(self, nbytes: int) -> int:
        """Work that has not been timed yet is taken to be as quick as a copy within the cache."""
        worthwhile = int(nbytes * (self._seconds_per_byte or _CACHE_SECONDS_PER_BYTE) / _SECONDS_PER_THREAD)
        return min(worthwhile, get_num_threads()) if worthwhile > 1 else 1

    def split(self, size: int, itemsize: int) -> tuple[int, int]:
        """How many threads should share so many elements, and the most elements for one piece."""
        threads = self.threads_for(size * itemsize)
        return threads, min(math.ceil(size / threads), _PIECE_BYTES // itemsize)

    def share(self, work: Callable[[int], None], pieces: int, threads: int, nbytes: int) -> None:
        """As the function `share`, and learns from the time that the pieces take."""
        seconds: list[float] = []

        def timed(piece: int) -> None:
            start = time.perf_counter()
            work(piece)
            seconds.append(time.perf_counter() - start)

        share(timed, pieces, threads)
        self.record(nbytes, sum(seconds))


@functools.cache
def pace_of(kind_of_work: Hashable) -> Pace:
    return Pace()


def threads_in_advance(nbytes: int, limit: int) -> int:
    """For work that cannot be timed, because its number of threads is compiled into a framework's program."""
    return min(limit, math.ceil(nbytes / _TYPICAL_BYTES_PER_THREAD)) if nbytes > ONE_THREAD_BYTES else 1


class _Job:
    def __init__(self, work: Callable[[int], None], pieces: int, helpers: int) -> None:
        self.work: Callable[[int], None] | None = work
        self.unclaimed = deque(range(pieces))  # unlike an iterator, it is safe to share without the GIL
        self.error: BaseException | None = None
        # Each helper holds its lock while it works. They are re-entrant so that an interrupted wait can be repeated.
        self.locks = [threading.RLock() for _ in range(helpers)]

    def drain(self) -> None:
        while work := self.work:
            try:
                piece = self.unclaimed.popleft()
            except IndexError:
                return
            work(piece)

    def assist(self, place: int) -> None:
        if self.locks[place].acquire(blocking=False):
            try:
                self.drain()
            except BaseException as error:
                self.work, self.error = None, error
            finally:
                self.locks[place].release()

    def close(self) -> None:
        """Let no further piece begin, let go of the arrays, and wait for the pieces under way."""
        self.work = None
        for lock in self.locks:
            lock.acquire()


class _Pool:
    def __init__(self) -> None:
        self.requests: SimpleQueue[tuple[_Job, int]] = SimpleQueue()
        self.size = 0
        self._growing = threading.RLock()  # a signal handler may make a call too

    def invite(self, job: _Job) -> None:
        # Starting a thread raises at the system's limit and at exit, and hangs in the last stage of the exit.
        if self.size < len(job.locks) and not sys.is_finalizing():
            with contextlib.suppress(RuntimeError), self._growing:
                while self.size < len(job.locks):
                    threading.Thread(target=self._serve, name="tvmops", daemon=True).start()
                    self.size += 1
        for place in range(min(len(job.locks), self.size)):
            self.requests.put((job, place))

    def _serve(self) -> None:
        while True:
            _Job.assist(*self.requests.get())


_pool = _Pool()


def _forget_parents_threads() -> None:
    global _pool
    _pool = _Pool()


os.register_at_fork(after_in_child=_forget_parents_threads)


def share(work: Callable[[int], None], pieces: int, threads: int) -> None:
    """Call `work` on each piece's number. Whether this returns or raises, no thread is still at it."""
    if min(threads, pieces) == 1:
        for piece in range(pieces):
            work(piece)
        return
    job = _Job(work, pieces, min(threads, pieces) - 1)
    try:
        _pool.invite(job)
        job.drain()
        job.close()
    except BaseException:
        job.close()
        raise
    if job.error:
        raise job.error
