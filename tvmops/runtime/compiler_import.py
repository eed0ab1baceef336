"""The way in which the runtime reaches for the compiler, which may not be installed."""

import contextlib
import sys
from collections.abc import Iterator

from ..abi.errors import compiler_missing
from ..abi.forks import fork_waits


@contextlib.contextmanager
def importing_compiler() -> Iterator[None]:
    """For import statements that bring in TVM."""
    hook = sys.excepthook  # TVM's own would kill the caller's child processes at any uncaught exception
    try:
        with fork_waits():
            yield
    except ImportError as error:
        raise compiler_missing(str(error.name)) from error
    finally:
        sys.excepthook = hook
