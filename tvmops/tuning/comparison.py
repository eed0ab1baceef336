"""Times schedules side by side, or reads what logs recorded of them."""

import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from ..abi.errors import TvmopsError
from ..abi.targets import Target
from ..compiler.lower import build_module, cuda_parts
from ..runtime.identity import known_device_name
from ..tooling.output import progress
from . import figures, records, samples, sizes, store
from .candidates import compile_candidates
from .fused_space import Space
from .history import History, chosen, report_stale
from .points import nearest, options_in
from .records import NOISY, Decisions, Device, Timing
from .selection import check_positive, check_tools, local_device, word
from .subjects import is_function, subject_of
from .worker import TIMEOUT, Candidate, CandidateFailed, Worker

OwnSchedule: TypeAlias = Callable[[Any, Target], object] | Decisions
"""Given an unscheduled `tvm.s_tir.Schedule` whose one block is "out", and the target, transforms it in place.

Or it is the decisions that differ from the default's, which is the only form for a fused kernel.
"""


class Compared(NamedTuple):
    """One of the schedules in a comparison."""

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


def _from_decisions(name: str, space: Space, winners: Mapping[str, Decisions]) -> Compared:
    whole = {size: winners.get(size, default) for size, default in space.defaults.items()}
    return Compared(name, space.by_size(whole), {size: space.schedule(each) for size, each in whole.items()}, whole)


def _from_schedule(name: str, space: Space, sch: Any) -> Compared:
    return Compared(name, sch.mod["main"], dict.fromkeys(space.shapes, sch), {})


def _from_own(name: str, space: Space, own: OwnSchedule) -> Compared:
    if isinstance(own, dict):
        points = {size: nearest(space.designs, own, default) for size, default in space.defaults.items()}
        if all(own.items() <= point.items() for point in points.values()):
            return _from_decisions(name, space, points)
    if isinstance(own, dict) or (sch := space.unscheduled()) is None:
        raise TvmopsError(
            f"the schedule {name} must be a dict of decisions for {space.name}, from {options_in(space.designs)}"
        )
    try:
        own(sch, space.target)
    except Exception as error:
        raise TvmopsError(f"the schedule {name} failed on {space.name}: {error!r}") from error
    return _from_schedule(name, space, sch)


def _schedules_to_compare(space: Space, here: Device | None, sources: _Sources) -> list[Compared]:
    """The default comes first."""
    naive = space.naive()
    compared = [
        _from_decisions("default", space, {}),
        (_from_own if isinstance(naive, dict) else _from_schedule)("naive", space, naive),
    ]
    for name, history in sources.logs.items():
        for device, known in history.by_device(space.kernel).items():
            if device.target == space.target.name and (device == here or name in sources.given):
                label = name if device == here else f"{name}, tuned on {device.name}"
                if winners := chosen(record for record in known if record.decisions in space.points):
                    compared.append(_from_decisions(label, space, winners))
    return compared + [_from_own(name, space, own) for name, own in sources.own.items()]


def _sound_candidates(
    space: Space, here: Device, compared: Sequence[Compared], worker: Worker, scratch: Path
) -> tuple[dict[str, Candidate], dict[str, str]]:
    """The candidates that give the default's bits, and what is wrong with the others."""
    compiled = compile_candidates(here, {each.name: each.function for each in compared}, scratch)
    if "default" not in compiled:
        raise TvmopsError(f"even the default schedule of {space.name} does not compile")
    faults = {each.name: "it does not compile" for each in compared if each.name not in compiled}
    for name, candidate in list(compiled.items())[1:]:
        try:
            worker.time_in_turns(space.problem, [compiled["default"], candidate], [], 0)
        except CandidateFailed as failure:
            faults[name] = str(failure)
    return {name: candidate for name, candidate in compiled.items() if name not in faults}, faults


def _timed_rows(
    space: Space, compared: Sequence[Compared], shape: sizes.Shape, seconds: dict[str, list[float]], copy: float
) -> Iterator[dict[str, Any]]:
    copy_rate = space.traffic(shape) / copy / 1e9
    for one in compared:
        if one.name in seconds:
            row = figures.row_of(space, one.name, Timing(shape, seconds[one.name], seconds["default"]))
            yield row | {
                "share_of_copy": row["gigabytes_per_second"] / copy_rate,
                "differences": figures.differences(one.decisions.get(row["size"]), space.defaults[row["size"]]),
            }


def _add_records(report: dict[str, Any], space: Space, here: Device | None, sources: _Sources) -> None:
    """Add other devices' recorded figures: from the logs that the caller named, or from all if nothing is timed."""
    for name, history in sources.logs.items():
        is_asked_for = here is None or name in sources.given
        for device, known in history.as_recorded(space.kernel, space.target.device).items():
            if is_asked_for or device == here:
                rows = figures.recorded_rows(space, name, known)
                report["results"] += (row for row in rows if is_asked_for and (device != here or row["stale"]))
                report["curves"] += (c for c in figures.curves(space, name, known) if is_asked_for or not c["stale"])


def _warnings(rows: Sequence[dict[str, Any]]) -> list[str]:
    """They are printed too."""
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


def _listings(space: Space, one: Compared, show: str) -> Iterator[dict[str, Any]]:
    if show == "trace":
        texts: dict[str, list[str]] = {}
        for size, sch in one.schedules.items():
            texts.setdefault(str(sch.trace), []).append(size)
    elif space.target.device == "cuda":
        texts = {cuda_parts({"kernel": one.function}).source: list(space.shapes)}
    else:
        texts = {build_module({"kernel": one.function}, space.target).inspect_source("asm"): list(space.shapes)}
    for text, served in texts.items():
        yield {"kernel": space.name, "schedule": one.name, "sizes": served, "text": text}


def _gather(spaces: Sequence[Space], logs: Sequence[str | Path], own: Mapping[str, OwnSchedule]) -> _Sources:
    installed = {origin: History(records.read(folder).warn()) for origin, folder in store.log_folders().items()}
    given = {f"log {path}": History(records.read_given(Path(path))) for path in logs}
    if taken := own.keys() & {"default", "naive", *installed, *given}:
        raise TvmopsError(f"a schedule of your own cannot be called {taken.pop()}")
    for history in (installed["user"], *given.values()):
        own_target = (record for record in history.records if record.device.target == spaces[0].target.name)
        report_stale(own_target, {space.kernel for space in spaces})
    return _Sources(dict(reversed(installed.items())), given, own)


def listings(
    show: str,
    *args: Any,
    logs: Sequence[str | Path] = (),
    schedules: Mapping[str, OwnSchedule] | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """The "trace" or the "source" (CUDA, or a CPU's assembly) of each schedule that `compare` would time."""
    if (show := word(show)) not in ("trace", "source"):
        raise TvmopsError(f"what to show must be 'trace' or 'source', not {show!r}")
    subject = subject_of(*args, **options, default_modes="value", sample=None, elements=())
    name = known_device_name(subject.target.device)
    here = Device(name, subject.target.name) if name else None
    with tempfile.TemporaryDirectory() as scratch:
        spaces = [space.on(here) if here else space for space in subject.spaces(Path(scratch))]
    sources = _gather(spaces, logs, schedules or {})
    try:
        return [
            listing
            for space in spaces
            for one in _schedules_to_compare(space, here, sources)
            for listing in _listings(space, one, show)
        ]
    except NotImplementedError as error:
        raise TvmopsError(f"a schedule does not compile: {error}") from error


def compare(
    *args: Any,
    logs: Sequence[str | Path] = (),
    schedules: Mapping[str, OwnSchedule] | None = None,
    rounds: int = 9,
    timeout: float = TIMEOUT,
    recorded: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Time the naive, default and tuned schedules side by side, with the winners in `logs` and one's own `schedules`.

        compare(f, *example_arguments, kwargs=None, dtypes=None, target=None)
        compare(target="cpu", ops=None, dtypes=None, *, modes="value")

    The two forms are those of `tune`. Both take `sample`, `isa`, `logs`, `schedules`, `elements`, `rounds`, `timeout`
    and `recorded`, which docs/reference/tuning.md describes.
    What `logs` measured on other devices is added as recorded. With `recorded` that is all: every log, and no timing.
    """
    check_positive(rounds=rounds, timeout=timeout)
    subject = subject_of(*args, **options, default_modes="value")
    sample, here = samples.for_operators(subject.sample), None if recorded else local_device(subject.target)
    if here:
        check_tools(subject.target)
    elif sample and not is_function(args):
        raise TvmopsError("a sample has no meaning where nothing is timed")
    report: dict[str, Any] = {"device": here and here._asdict(), "results": [], "failures": [], "curves": []}
    with Worker(subject.target.device, timeout, sample=sample) as worker, tempfile.TemporaryDirectory() as scratch:
        spaces = [space.on(here) if here else space for space in subject.spaces(Path(scratch))]
        sources = _gather(spaces, logs, schedules or {})
        for space in progress(spaces, "comparing", unit="kernel"):
            if here:
                compared = _schedules_to_compare(space, here, sources)
                compiled, faults = _sound_candidates(space, here, compared, worker, Path(scratch))
                report["failures"] += [
                    {"kernel": space.name, "schedule": name, "error": fault} for name, fault in faults.items()
                ]
                for shape in subject.shapes_to_compare(space):
                    ((*each, copy),) = worker.time_in_turns(
                        space.problem, list(compiled.values()), [shape], rounds, space.traffic(shape) // 2
                    )
                    seconds = dict(zip(compiled, each, strict=True))
                    report["results"] += _timed_rows(space, compared, shape, seconds, statistics.median(copy))
            _add_records(report, space, here, sources)
    return report | {"warnings": _warnings(report["results"])}
