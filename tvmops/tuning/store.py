"""Where logs are kept: a folder for each device, and in it a file for each operator or fused kernel."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..abi.digests import PACKAGE
from ..abi.errors import TvmopsError
from ..abi.manifest import home
from ..abi.targets import Target
from ..runtime.identity import known_device_name
from . import records
from .records import Decisions, Device, Record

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


def fused_winner(target: Target, symbol: str) -> Decisions:
    """What last won on this machine's device, if anything. Calls ask this, so it needs no compiler and never fails."""
    try:
        if not any(user_logs().glob(f"{target.name}-*/{symbol}.jsonl")):
            return {}
        device = Device(known_device_name(target.device) or "", target.name)
        known = records.read(log_path(user_logs(), device, symbol)).records
    except (OSError, TvmopsError):
        return {}
    own = (record for record in known if (record.device, record.kernel.op) == (device, symbol))
    return next((winner.decisions for winner in records.winners(own).values()), {})


def lock(name: str) -> Any:
    from filelock import FileLock  # it comes with the compiler

    return FileLock(home() / "locks" / f"{name}.lock")


def add(folder: Path, new: Iterable[Record]) -> None:
    by_file = defaultdict(list)
    for record in new:
        by_file[log_path(folder, record.device, record.kernel.op)].append(record)
    with lock("logs"):
        for path, members in by_file.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            records.append(path, members)
