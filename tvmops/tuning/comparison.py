"""Times schedules side by side, or reads what logs recorded of them."""

import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tqdm import tqdm
from tvm import s_tir

from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel
from ..abi.targets import Target
from ..compiler.lower import build_module, cuda_parts
from ..compiler.workload import workload
from ..runtime.identity import known_device_name
from . import figures, records, samples, sizes, store
from .candidates import compile_programs
from .fused_space import AnySpace, FusedSpace
from .history import History, chosen, distinct, report_stale
from .points import nearest, options_in
from .records import NOISY, Decisions, Device, Timing
from .samples import Sample
from .selection import Names, check_positive, check_tools, local_device, select_kernels, select_target, word
from .space import space_of
from .worker import TIMEOUT, CandidateFailed, Example, Program, Worker

OwnSchedule: TypeAlias = Callable[[Any, Target], object] | Decisions
"""Given an unscheduled `tvm.s_tir.Schedule` whose one block is "out", and the target, transforms it in place.

Or it is the decisions that differ from the default's, which is the only form for a fused kernel.
"""

_LARGEST_ARRAY = 1 << 30  # bytes


class Contender(NamedTuple):
    name: str
    function: Any
    schedules: dict[str, Any]
    """By size."""
    decisions: dict[str, Decisions]
    """By size, if it lies in the search space."""


class _Sources(NamedTuple):
    """Where schedules come from, beside the naive and the default."""

    installed: dict[str, History]
    given: dict[str, History]
    own: Mapping[str, OwnSchedule]

    @property
    def logs(self) -> dict[str, History]:
        return self.installed | self.given


def _from_decisions(name: str, space: AnySpace, winners: Mapping[str, Decisions]) -> Contender:
    whole = {size: winners.get(size, default) for size, default in space.defaults.items()}
    return Contender(name, space.by_size(whole), {size: space.schedule(each) for size, each in whole.items()}, whole)


def _from_schedule(name: str, space: AnySpace, sch: Any) -> Contender:
    return Contender(name, sch.mod["main"], dict.fromkeys(space.shapes, sch), {})


def _from_own(name: str, space: AnySpace, own: OwnSchedule) -> Contender:
    if isinstance(own, dict):
        points = {size: nearest(space.designs, own, default) for size, default in space.defaults.items()}
        if all(own.items() <= point.items() for point in points.values()):
            return _from_decisions(name, space, points)
    if isinstance(own, dict) or isinstance(space, FusedSpace):
        raise TvmopsError(
            f"the schedule {name} must be a dict of decisions for {space.kernel.name}, from {options_in(space.designs)}"
        )
    sch = s_tir.Schedule(workload(space.kernel))
    try:
        own(sch, space.target)
    except Exception as error:
        raise TvmopsError(f"the schedule {name} failed on {space.kernel.name}: {error!r}") from error
    return _from_schedule(name, space, sch)


def _contenders(space: AnySpace, here: Device | None, sources: _Sources) -> list[Contender]:
    """The default comes first."""
    contenders = [
        _from_decisions("default", space, {}),
        _from_own("naive", space, space.naive())
        if isinstance(space, FusedSpace)
        else _from_schedule("naive", space, space.naive()),
    ]
    for name, history in sources.logs.items():
        for device, known in history.by_device(space.kernel).items():
            if device.target == space.target.name and (device == here or name in sources.given):
                label = name if device == here else f"{name}, tuned on {device.name}"
                if winners := chosen(record for record in known if record.decisions in space.points):
                    contenders.append(_from_decisions(label, space, winners))
    return contenders + [_from_own(name, space, own) for name, own in sources.own.items()]


def _subject(space: AnySpace) -> Kernel | Example:
    return space.example if isinstance(space, FusedSpace) else space.kernel


def _sound_programs(
    space: AnySpace, here: Device, contenders: Sequence[Contender], worker: Worker, scratch: Path
) -> tuple[dict[str, Program], dict[str, str]]:
    """The programs that give the default's bits, and what is wrong with the others."""
    programs = compile_programs(here, {each.name: each.function for each in contenders}, scratch)
    if "default" not in programs:
        raise TvmopsError(f"even the default schedule of {space.kernel.name} does not compile")
    faults = {each.name: "it does not compile" for each in contenders if each.name not in programs}
    for name, program in list(programs.items())[1:]:
        try:
            worker.race(_subject(space), [programs["default"], program], [], 0)
        except CandidateFailed as failure:
            faults[name] = str(failure)
    return {name: program for name, program in programs.items() if name not in faults}, faults


def _timed_rows(
    space: AnySpace, contenders: Sequence[Contender], shape: sizes.Shape, seconds: dict[str, list[float]], copy: float
) -> Iterator[dict[str, Any]]:
    copy_rate = space.copy_traffic(shape) / copy / 1e9
    for contender in contenders:
        if contender.name in seconds:
            row = figures.row_of(space, contender.name, Timing(shape, seconds[contender.name], seconds["default"]))
            yield row | {
                "share_of_copy": row["gigabytes_per_second"] / copy_rate,
                "differences": figures.differences(contender.decisions.get(row["size"]), space.defaults[row["size"]]),
            }


def _add_records(report: dict[str, Any], space: AnySpace, here: Device | None, sources: _Sources) -> None:
    """What was not timed here is added as recorded, if nothing was timed or the caller named its log."""
    for name, history in sources.logs.items():
        is_asked_for = here is None or name in sources.given
        for device, known in history.as_recorded(space.kernel, space.target.device).items():
            if is_asked_for or device == here:
                rows = figures.recorded_rows(space, name, known)
                report["results"] += (row for row in rows if is_asked_for and (device != here or row["stale"]))
                report["curves"] += (c for c in figures.curves(space, name, known) if is_asked_for or not c["stale"])


def _warnings(rows: Sequence[dict[str, Any]]) -> list[str]:
    """Printed too."""
    if not (noisy := [row for row in rows if row["noisy"]]):
        return []
    worst = max(noisy, key=lambda row: row["spread"] / row["seconds"])
    warning = (
        f"{len(noisy)} of {len(rows)} figures rest on timings that spread by over {NOISY:.0%} "
        f"({worst['spread'] / worst['seconds']:.0%} for {worst['kernel']}, {worst['schedule']}): "
        "the machine was busy, so their speed-ups mean little"
    )
    print(f"tvmops: {warning}", file=sys.stderr)
    return [warning]


def _listings(space: AnySpace, contender: Contender, show: str) -> Iterator[dict[str, Any]]:
    if show == "trace":
        texts: dict[str, list[str]] = {}
        for size, sch in contender.schedules.items():
            texts.setdefault(str(sch.trace), []).append(size)
    elif space.target.device == "cuda":
        texts = {cuda_parts({"kernel": contender.function}).source: list(space.shapes)}
    else:
        texts = {build_module({"kernel": contender.function}, space.target).inspect_source("asm"): list(space.shapes)}
    for text, served in texts.items():
        yield {"kernel": space.kernel.name, "schedule": contender.name, "sizes": served, "text": text}


def _gather(spaces: Sequence[AnySpace], logs: Sequence[str | Path], own: Mapping[str, OwnSchedule]) -> _Sources:
    installed = {origin: History(records.read(folder).warn()) for origin, folder in store.log_folders().items()}
    given = {f"log {path}": History(records.read_given(Path(path))) for path in logs}
    if taken := own.keys() & {"default", "naive", *installed, *given}:
        raise TvmopsError(f"a schedule of your own cannot be called {taken.pop()}")
    for history in (installed["user"], *given.values()):
        own_target = (record for record in history.records if record.device.target == spaces[0].target.name)
        report_stale(own_target, {space.kernel for space in spaces})
    return _Sources(dict(reversed(installed.items())), given, own)


def list_spaces(
    show: str, spaces: Sequence[AnySpace], logs: Sequence[str | Path], schedules: Mapping[str, OwnSchedule] | None
) -> list[dict[str, Any]]:
    if (show := word(show)) not in ("trace", "source"):
        raise TvmopsError(f"what to show must be 'trace' or 'source', not {show!r}")
    sources, name = _gather(spaces, logs, schedules or {}), known_device_name(spaces[0].target.device)
    here = Device(name, spaces[0].target.name) if name else None
    spaces = [space.on(here) if here else space for space in spaces]
    try:
        return [
            listing
            for space in spaces
            for contender in _contenders(space, here, sources)
            for listing in _listings(space, contender, show)
        ]
    except NotImplementedError as error:
        raise TvmopsError(f"a schedule does not compile: {error}") from error


def check_sizes(elements: Sequence[int], element_bytes: int) -> None:
    check_positive(elements=min([1, *elements]))
    if max(elements, default=0) * element_bytes > _LARGEST_ARRAY:
        raise TvmopsError(f"an array may have at most {_LARGEST_ARRAY >> 30} GiB")


def compare_spaces(
    spaces: Sequence[AnySpace],
    shapes: Sequence[Iterable[sizes.Shape]],
    logs: Sequence[str | Path],
    schedules: Mapping[str, OwnSchedule] | None,
    rounds: int,
    timeout: float,
    recorded: bool,
    sample: Sample | None = None,
) -> dict[str, Any]:
    """`shapes` has, for each space, those to time."""
    check_positive(rounds=rounds, timeout=timeout)
    if recorded and sample:
        raise TvmopsError("a sample has no meaning where nothing is timed")
    sources, here = _gather(spaces, logs, schedules or {}), None if recorded else local_device(spaces[0].target)
    if here:
        check_tools(spaces[0].target)
        spaces = [space.on(here) for space in spaces]
    report: dict[str, Any] = {"device": here and here._asdict(), "results": [], "failures": [], "curves": []}
    with Worker(spaces[0].target.device, timeout, sample=sample) as worker, tempfile.TemporaryDirectory() as scratch:
        for space, timed in zip(
            tqdm(spaces, "comparing", unit="kernel", leave=False, disable=None), shapes, strict=True
        ):
            if here:
                contenders = _contenders(space, here, sources)
                programs, faults = _sound_programs(space, here, contenders, worker, Path(scratch))
                report["failures"] += [
                    {"kernel": space.kernel.name, "schedule": name, "error": fault} for name, fault in faults.items()
                ]
                for shape in timed:
                    ((*each, copy),) = worker.race(
                        _subject(space), list(programs.values()), [shape], rounds, with_copy=True
                    )
                    seconds = dict(zip(programs, each, strict=True))
                    report["results"] += _timed_rows(space, contenders, shape, seconds, statistics.median(copy))
            _add_records(report, space, here, sources)
    return report | {"warnings": _warnings(report["results"])}


def list_operators(
    show: str,
    target: str = "cpu",
    ops: Names = None,
    dtypes: Names = None,
    *,
    modes: Names = "value",
    isa: str | None = None,
    logs: Sequence[str | Path] = (),
    schedules: Mapping[str, OwnSchedule] | None = None,
) -> list[dict[str, Any]]:
    """The "trace" or the "source" (CUDA, or a CPU's assembly) of each schedule that `compare` would time."""
    kernels, chosen_target = distinct(select_kernels(ops, dtypes, modes)), select_target(target, isa)
    return list_spaces(show, [space_of(kernel, chosen_target) for kernel in kernels], logs, schedules)


def compare_operators(
    target: str = "cpu",
    ops: Names = None,
    dtypes: Names = None,
    *,
    modes: Names = "value",
    isa: str | None = None,
    logs: Sequence[str | Path] = (),
    schedules: Mapping[str, OwnSchedule] | None = None,
    sample: Any = None,
    elements: Sequence[int] = (),
    rounds: int = 9,
    timeout: float = TIMEOUT,
    recorded: bool = False,
) -> dict[str, Any]:
    """Time the naive, default, shipped and user's schedules, the winners in `logs`, and one's own `schedules`.

    `sample` is the data to time them on: x or (order, x), each an array or a .npy file.
    What `logs` measured on other devices is added as recorded. With `recorded` that is all: every log, and no timing.
    """
    kernels, chosen_target = distinct(select_kernels(ops, dtypes, modes)), select_target(target, isa)
    check_sizes(elements, max(map(sizes.element_bytes, kernels)))
    spaces = [space_of(kernel, chosen_target) for kernel in kernels]
    shapes = [[sizes.shape_of(space.kernel, count) for count in elements] or space.shapes.values() for space in spaces]
    return compare_spaces(spaces, shapes, logs, schedules, rounds, timeout, recorded, samples.for_operators(sample))
