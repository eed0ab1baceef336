"""Where logs are kept: a folder for each device, and in it a file for each operator."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from ..manifest import PACKAGE, home
from . import records
from .records import Device, Record

SHIPPED_LOGS = PACKAGE / "tuning_logs"


def user_logs() -> Path:
    return home() / "tuning_logs"


def log_folders() -> dict[str, Path]:
    """By origin, and in order of precedence."""
    return {"user": user_logs(), "shipped": SHIPPED_LOGS}


def folder_name(device: Device) -> str:
    """Names come from other people's files, so only their letters and digits reach the path."""
    words = "-".join(re.findall(r"[a-z0-9]+", device.name.lower()))[:60]
    return f"{device.target}-{words}-{hashlib.sha256(device.name.encode()).hexdigest()[:6]}"


def log_path(folder: Path, device: Device, op: str) -> Path:
    return folder / folder_name(device) / f"{op}.jsonl"


def lock(name: str) -> FileLock:
    return FileLock(home() / "locks" / f"{name}.lock")


def add(folder: Path, new: Iterable[Record]) -> None:
    by_file = defaultdict(list)
    for record in new:
        by_file[log_path(folder, record.device, record.kernel.op)].append(record)
    with lock("logs"):
        for path, members in by_file.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            records.append(path, members)
