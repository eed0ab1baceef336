"""Where the kernels of jitted functions are kept, and the limit on their size."""

import contextlib
import os
import time
from pathlib import Path

from .errors import TvmopsError
from .manifest import home
from .targets import Target

_DEFAULT_MB = 512
_BLOCK = 4096  # a file counts as at least so many bytes
_IN_USE = 3600  # seconds for which a draft or a lock may still be another process's


def cache_folder(target: Target) -> Path:
    return home() / "fused" / target.name


def object_folder(target: Target) -> Path:
    return home() / "objects" / "fused" / target.name


def size_limit() -> int:
    setting = os.environ.get("TVMOPS_CACHE_MB", "").strip() or str(_DEFAULT_MB)
    if not setting.isdecimal():
        raise TvmopsError(f"TVMOPS_CACHE_MB must be a whole number of megabytes, not {setting!r}")
    return int(setting) * 10**6


def mark_used(path: Path) -> Path:
    with contextlib.suppress(OSError):  # a cache that is read-only still serves
        os.utime(path)
    return path


def prune(newest: Path, limit: int) -> None:
    """Delete what was used longest ago, until all fits. Objects go first, since a library serves without its own."""
    files = []
    for is_library, root in enumerate((home() / "objects" / "fused", home() / "fused")):
        for path in root.glob("*/*"):
            with contextlib.suppress(OSError):  # another process is pruning too
                status = path.stat()
                is_busy = path.suffix in ("", ".draft", ".lock") and status.st_mtime > time.time() - _IN_USE
                if path.is_file() and not is_busy:
                    files.append((is_library, status.st_mtime, max(status.st_size, _BLOCK), path))
    excess = sum(size for *_, size, _ in files) - limit
    for *_, size, path in sorted(files):
        if excess > 0 and path != newest:
            with contextlib.suppress(OSError):
                path.unlink()
                path.with_name(f"{path.stem.rpartition('-')[0]}.lock").unlink(missing_ok=True)
            excess -= size
