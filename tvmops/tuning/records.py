"""The format of logs and results files: JSON Lines, one self-contained record to a line, only ever appended to.

A record holds a schedule's decisions and never its trace, so nothing in a file is run or applied as it stands.
"""

import json
import math
import os
import re
import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel, catalogue
from ..abi.targets import TARGETS
from . import sizes

FORMAT = 1
LARGEST_FILE = 256 << 20
LONGEST_TEXT = 300
NOISY = 0.1  # a relative spread that hides all but large gains
_DAMAGE_SHOWN = 5
_KERNELS = {kernel.name: kernel for kernel in catalogue()}
_RETIRED = re.compile(rb'"kernel": ?"tri[lu]\.grad2\.')
"""Earlier releases tuned these kernels, which only wrote zeros. Their records are not damage."""

Decisions: TypeAlias = dict[str, int | str]


def key_of(decisions: Decisions) -> str:
    return " ".join(f"{name}={value}" for name, value in sorted(decisions.items()))


class Fused(NamedTuple):
    """A kernel of a jitted function, as a record names it."""

    name: str
    """Its symbol, which is a digest of its formula."""

    @property
    def op(self) -> str:
        """Like an operator, it has a log file of its own."""
        return self.name


class Device(NamedTuple):
    name: str
    target: str

    def __str__(self) -> str:
        return f"{self.name}, {self.target}"

    @property
    def architectures(self) -> tuple[str, ...]:
        """The one that a GPU's name ends in."""
        return tuple(re.findall(r"\((sm_\d+)\)$", self.name)) if self.target == "cuda" else ()


def quartiles(seconds: Sequence[float]) -> list[float]:
    return statistics.quantiles(seconds, n=4, method="inclusive") if seconds[1:] else [*seconds] * 3


def relative_spread(seconds: Sequence[float]) -> float:
    """Half the interquartile range, as a share of the median."""
    low, middle, high = quartiles(seconds)
    return (high - low) / 2 / middle


class Timing(NamedTuple):
    """The seconds that a call took in each round, and those of the default schedule, which alternated with it."""

    shape: sizes.Shape
    seconds: list[float]
    default_seconds: list[float]
    default: Decisions | None = None
    """What the default schedule was. Releases up to 0.2.0 did not record it."""

    @property
    def speedup(self) -> float:
        return min(self.default_seconds) / min(self.seconds)

    @property
    def is_default(self) -> bool:
        """The default is timed only once, so its two lists are then the same."""
        return self.seconds == self.default_seconds

    @property
    def noise(self) -> float:
        return max(relative_spread(self.seconds), relative_spread(self.default_seconds))

    def fields(self) -> dict[str, Any]:
        fields = self._asdict()
        default = fields.pop("default")
        return fields if default is None else fields | {"default": dict(sorted(default.items()))}


class Record(NamedTuple):
    kind: str
    """A "trial" at every size, or the "winner" of a confirmation at one."""
    device: Device
    kernel: Kernel | Fused
    content: str
    tvm: str
    time: float
    decisions: Decisions
    timings: dict[str, Timing]
    error: str | None = None
    """Why a trial has no timings."""
    sample: str | None = None
    """A digest of the user's data that it was timed on. None for typical values."""

    def line(self) -> str:
        fields = self._asdict() | {"device": self.device._asdict(), "kernel": self.kernel.name}
        fields["decisions"] = dict(sorted(self.decisions.items()))  # equal records make equal lines
        in_order = (*sizes.NAMES, sizes.EXAMPLE)
        fields["timings"] = {size: self.timings[size].fields() for size in in_order if size in self.timings}
        if self.sample is None:
            del fields["sample"]
        return json.dumps({"format": FORMAT, **fields}, separators=(",", ":"))


def _field(fields: Any, name: str, *kinds: type) -> Any:
    if type(fields) is not dict or name not in fields:
        raise ValueError(f"it has no {name}")
    if type(fields[name]) not in kinds:
        raise ValueError(f"its {name} is of the wrong type")
    return fields[name]


def _text(value: Any, what: str) -> str:
    if type(value) is not str or not 0 < len(value) <= LONGEST_TEXT or not value.isprintable():
        raise ValueError(f"its {what} is not a short line of text")
    return value


def checked_device(name: str, target: str) -> Device:
    """A device whose name a user typed, and that its records could be read back with."""
    try:
        return Device(_text(name.strip(), "name"), target)
    except ValueError as fault:
        raise TvmopsError(f"bad device: {fault}") from None


def _name(fields: Any, name: str, valid: Iterable[str]) -> str:
    if (value := _field(fields, name, str)) not in valid:
        raise ValueError(f"its {name} {value[:40]!r} is unknown to this tvmops")
    return value


def _kernel_and_sizes(fields: Any) -> tuple[Kernel | Fused, Iterable[str]]:
    if re.fullmatch("fused_[0-9a-f]{24}", name := _field(fields, "kernel", str)):
        return Fused(name), [sizes.EXAMPLE]
    kernel = _KERNELS[_name(fields, "kernel", _KERNELS)]
    return kernel, sizes.measured_shapes(kernel, "cpu")


def _positives(fields: Any, name: str, *kinds: type) -> list[Any]:
    numbers = _field(fields, name, list)
    if not numbers or not all(type(number) in kinds and 1e-12 < number < 1e12 for number in numbers):
        raise ValueError(f"its {name} are not positive numbers")
    return numbers


def _decisions(fields: Any, name: str) -> Decisions:
    return {
        _text(name, "decision"): value if type(value) is int else _text(value, "decision")
        for name, value in _field(fields, name, dict).items()
    }


def _timing(fields: Any) -> Timing:
    seconds, default_seconds = (_positives(fields, name, float, int) for name in ("seconds", "default_seconds"))
    if len(shape := _positives(fields, "shape", int)) > 3:
        raise ValueError("its shape has too many dimensions")
    return Timing(
        tuple(shape), seconds, default_seconds, _decisions(fields, "default") if "default" in fields else None
    )


def parse(line: bytes) -> Record:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        raise ValueError("it is not a line of JSON in UTF-8") from None
    if (version := _field(fields, "format", int)) != FORMAT:
        raise ValueError(f"it has format {version}, and this tvmops reads format {FORMAT}")
    device, (kernel, known_sizes) = _field(fields, "device", dict), _kernel_and_sizes(fields)
    record = Record(
        kind=_name(fields, "kind", ("trial", "winner")),
        device=Device(_text(device.get("name"), "device"), _name(device, "target", TARGETS)),
        kernel=kernel,
        content=_text(fields.get("content"), "content"),
        tvm=_text(fields.get("tvm"), "tvm"),
        time=_field(fields, "time", float, int),
        decisions=_decisions(fields, "decisions"),
        timings={size: _timing(timing) for size, timing in _field(fields, "timings", dict).items()},
        error=None if fields.get("error") is None else _text(fields["error"], "error"),
        sample=None if fields.get("sample") is None else _text(fields["sample"], "sample"),
    )
    if not 0 <= record.time < math.inf:
        raise ValueError("its time is not a date")
    if not record.timings.keys() <= set(known_sizes):
        raise ValueError("it names an unknown size")
    if bool(record.timings) == bool(record.error):
        raise ValueError("it must have either timings or an error")
    return record


class Log(NamedTuple):
    records: list[Record]
    damage: list[str]
    """Each unreadable line, by file and number. Such lines stay in their files."""

    def warn(self) -> list[Record]:
        for line in self.damage[:_DAMAGE_SHOWN]:
            print(f"tvmops: skipped {line}", file=sys.stderr)
        if len(self.damage) > _DAMAGE_SHOWN:
            print(f"tvmops: and {len(self.damage) - _DAMAGE_SHOWN} more damaged lines", file=sys.stderr)
        return self.records


def files_of(path: Path) -> list[Path]:
    return sorted(path.rglob("*.jsonl")) if path.is_dir() else [path] * path.exists()


def read(path: Path) -> Log:
    """A file, or all the logs in a folder. Records come oldest first."""
    log = Log([], [])
    for file in files_of(path):
        if file.stat().st_size > LARGEST_FILE:
            raise TvmopsError(f"{file} is larger than a log may be ({LARGEST_FILE >> 20} MiB)")
        for number, line in enumerate(file.read_bytes().splitlines(), 1):
            try:
                if line.strip() and not _RETIRED.search(line):
                    log.records.append(parse(line))
            except ValueError as fault:
                log.damage.append(f"{file}, line {number}: {fault}")
    log.records.sort(key=lambda record: record.time)
    return log


def read_given(path: Path) -> list[Record]:
    """What a user named. It must hold a record."""
    log = read(path)
    if not log.records:
        cause = log.damage[0] if log.damage else "it is empty" if path.exists() else "it does not exist"
        raise TvmopsError(f"{path} holds no tuning records: {cause}")
    return log.warn()


def append(path: Path, records: Sequence[Record]) -> None:
    """On return the records are on the disk. After an error the file is as it was."""
    data = "".join(record.line() + "\n" for record in records).encode()
    with path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            data = b"\n" + data  # a line that was cut short must not spoil the next
        try:
            while data:
                data = data[file.write(data) :]
            os.fsync(file.fileno())
        except OSError as error:
            file.truncate(size)
            raise TvmopsError(f"cannot add to {path}: {error.strerror}. What it held is kept.") from error


def winners(records: Iterable[Record]) -> dict[str, Record]:
    """The latest for each size."""
    return {size: record for record in records if record.kind == "winner" for size in record.timings}


def trials(records: Iterable[Record]) -> list[Record]:
    """The latest for each set of decisions, in the order that they were first tried."""
    return list({key_of(record.decisions): record for record in records if record.kind == "trial"}.values())
