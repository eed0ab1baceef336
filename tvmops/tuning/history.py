"""Sorts records into those that apply to today's kernels and those that do not."""

import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ..abi.kernels import Kernel
from ..abi.targets import TARGETS
from .fused_space import FusedSpace, Space
from .records import Decisions, Device, Fused, Record, trials, winners
from .space import KernelSpace

_SPACES: dict[type, type[Space]] = {Kernel: KernelSpace, Fused: FusedSpace}


def why_stale(record: Record) -> str | None:
    """A stale record's figures say nothing of today's kernel beside today's default, so its winner is not built."""
    return _SPACES[type(record.kernel)].why_stale(record)


def in_todays_space(record: Record) -> Record:
    return record._replace(decisions=_SPACES[type(record.kernel)].decisions_today(record))


def identity_of(kernel: Kernel | Fused) -> tuple[str, str]:
    """Kernels with one identity, such as tril in int32 and in float32, share their records."""
    return kernel.op, _SPACES[type(kernel)].content_of(kernel)


def grouped(records: Iterable[Record]) -> dict[Device, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[record.device].append(record)
    return groups


class History:
    """Records, oldest first. A kernel's are checked when it is asked for, which needs its formula built."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.records = list(records)
        self._by_op: dict[str, list[Record]] = defaultdict(list)
        for record in self.records:
            self._by_op[record.kernel.op].append(record)

    def by_device(self, kernel: Kernel | Fused) -> dict[Device, list[Record]]:
        """The kernel's current records."""
        own = (record for record in self._by_op[kernel.op] if (kernel.op, record.content) == identity_of(kernel))
        return grouped(in_todays_space(record) for record in own if not why_stale(record))

    def of(self, kernel: Kernel | Fused, device: Device) -> list[Record]:
        return self.by_device(kernel).get(device, [])

    def as_recorded(self, kernel: Kernel | Fused, device: str) -> dict[Device, list[Record]]:
        """All its records for "cpu" or "cuda", the stale ones first."""
        alike = (record for record in self._by_op[kernel.op] if TARGETS[record.device.target].device == device)
        own = (record for record in alike if identity_of(record.kernel) == identity_of(kernel))
        return grouped(sorted(own, key=lambda record: not why_stale(record)))

    def stale(self) -> Counter[str]:
        return Counter(filter(None, map(why_stale, self.records)))


def chosen(records: Iterable[Record]) -> dict[str, Decisions]:
    return {size: record.decisions for size, record in winners(records).items()}


def measured_on(sample: str | None, records: Sequence[Record]) -> list[Record]:
    """The trials on this data, and its winners unless others have replaced them."""
    latest = list(winners(records).values())
    return [record for record in records if record.sample == sample and (record.kind == "trial" or record in latest)]


def outcome(records: list[Record]) -> dict[str, Any]:
    """What the latest tuning came to for one kernel on one device, as plain data."""
    best = winners(records)
    sample = max(best.values(), key=lambda record: record.time).sample if best else None
    tried = trials(record for record in records if record.sample == sample)
    return {
        "trials": len(tried),
        "failed": sum(bool(trial.error) for trial in tried),
        "decisions": chosen(records),
        "speedup": {size: round(record.timings[size].speedup, 3) for size, record in best.items()},
        "sample": sample,
    }


def distinct(kernels: Iterable[Kernel]) -> list[Kernel]:
    """One kernel of each set that shares its records."""
    firsts: dict[tuple[str, str], Kernel] = {}
    for kernel in kernels:
        firsts.setdefault(identity_of(kernel), kernel)
    return list(firsts.values())


def report_stale(records: Iterable[Record], kernels: Collection[Kernel | Fused]) -> None:
    for reason, count in History(record for record in records if record.kernel in kernels).stale().items():
        print(f"tvmops: {count} records are kept but not used: {reason}", file=sys.stderr)
