"""Makes a fork wait for the set-up that other threads are in the middle of.

A child inherits every lock, but not the thread that holds it. So it would wait for ever to import a module that the
parent was importing, or to compile what the parent was compiling.
"""

# These two take locks before a fork. Handlers run in reverse order, so ours waits before theirs have taken them.
import concurrent.futures.thread  # noqa: F401
import contextlib
import functools
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator
from typing import Any, TypeVar

_Value = TypeVar("_Value")
_LONGEST_WAIT = 60  # seconds, in case the set-up is itself waiting for the thread that forks

_changed = threading.Condition()
_busy: list[int] = []


@contextlib.contextmanager
def fork_waits() -> Iterator[None]:
    """A block or a function that imports, loads or compiles. It nests, and keeps no other thread out.

    Take any FileLock outside it: filelock stops its threads while a fork is pending.
    """
    thread = threading.get_ident()
    with _changed:
        _busy.append(thread)
    try:
        yield
    finally:
        with _changed:
            _busy.remove(thread)
            _changed.notify_all()


class cached_property(functools.cached_property[_Value]):
    """Without the lock that Python 3.11 holds, for all instances, while one computes its value."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


def _before_fork() -> None:
    _changed.acquire()
    _changed.wait_for(lambda: set(_busy) <= {threading.get_ident()}, _LONGEST_WAIT)


def _in_child() -> None:
    _busy[:] = [thread for thread in _busy if thread == threading.get_ident()]
    _changed.release()


os.register_at_fork(before=_before_fork, after_in_parent=_changed.release, after_in_child=_in_child)
