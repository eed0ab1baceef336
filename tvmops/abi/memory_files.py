"""Files that lie in memory, for code that insists on a path."""

import ctypes
import os

_CLOSE_ON_EXEC = 1


def memory_file() -> tuple[int, str]:
    """A new one's descriptor, and its path while that is open."""
    # Portable builds of Python lack os.memfd_create.
    if (descriptor := ctypes.CDLL(None, use_errno=True).memfd_create(b"tvmops", _CLOSE_ON_EXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor, f"/proc/self/fd/{descriptor}"
