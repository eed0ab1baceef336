"""Gets machine code out of LLVM, which ends the process if a write of its own fails."""

import errno
import os
import re
import resource
from typing import Any

from ..abi.memory_files import memory_file


def _check_size_limit(module: Any) -> None:
    """`ulimit -f` holds for a file in memory too. Only the assembly text can be had without writing one."""
    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    if limit != resource.RLIM_INFINITY:
        text = module.inspect_source("s")
        # The densest lines give 32 bytes, with their relocation, for ten characters. A run of zeros gives any number.
        most = 4096 + 4 * len(text) + sum(map(int, re.findall(r"\.zero\s+(\d+)", text)))
        if most > limit:
            raise OSError(errno.EFBIG, f"compiling needs files of up to {most} bytes, and `ulimit -f` allows {limit}")


def object_code(module: Any) -> bytes:
    """The object file of an LLVM module. It is written to memory, so a full disk is Python's to report."""
    _check_size_limit(module)
    descriptor, path = memory_file()
    with os.fdopen(descriptor, "rb") as file:
        module.write_to_file(path, "o")
        return file.read()
