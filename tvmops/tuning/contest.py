"""Trials and rematches of one kernel's compiled candidates. Local tuning, fleets and kits all judge by these rules."""

import itertools
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..abi.kernels import Kernel
from ..abi.targets import TARGETS
from .records import Decisions, Device, Fused, Record, Timing, key_of, trials, winners
from .sizes import EXAMPLE, Shape, measured_shapes
from .worker import HALVES, CandidateFailed, Example, Program, Worker

TRIAL_ROUNDS = 3
REMATCH_ROUNDS = 15
MARGIN = 1.03  # the same code at another address can differ by a percent or two in every round
_CHALLENGERS = 2


def beats(challenger: Sequence[float], incumbent: Sequence[float]) -> bool:
    """Whether it leads by the margin in three rounds of four, and also in its best time."""
    leads = [theirs / ours for ours, theirs in zip(challenger, incumbent, strict=True)]
    return min(statistics.quantiles(leads, n=4)[0], min(incumbent) / min(challenger)) > MARGIN


def needs_rematch(records: Sequence[Record], sizes: Mapping[str, Shape]) -> bool:
    return not records or records[-1].kind != "winner" or winners(records).keys() != sizes.keys()


@dataclass
class Contest:
    device: Device
    kernel: Kernel | Fused
    content: str
    tvm: str
    defaults: Mapping[str, Decisions]
    """By size."""
    incumbents: Mapping[str, Decisions]
    """By size, where one has won before."""
    programs: dict[str, Program] = field(default_factory=dict)
    """By the key of their decisions."""
    example: Example | None = None
    """For a fused kernel."""
    sample: str | None = None
    """The digest of the data on which the worker times it."""

    @property
    def _subject(self) -> Kernel | Example:
        subject = self.example or self.kernel
        assert not isinstance(subject, Fused)
        return subject

    @property
    def shapes(self) -> dict[str, Shape]:
        if isinstance(self._subject, Example):
            return {EXAMPLE: self._subject.shape}
        return measured_shapes(self._subject, TARGETS[self.device.target].device)

    def owns(self, record: Record) -> bool:
        theirs = (record.device, record.kernel, record.content, record.tvm, record.sample)
        return theirs == (self.device, self.kernel, self.content, self.tvm, self.sample) and all(
            timing.default == self.defaults.get(size) for size, timing in record.timings.items()
        )

    def _record(self, kind: str, decisions: Decisions, timings: dict[str, Timing], error: str | None = None) -> Record:
        subject = (self.device, self.kernel, self.content, self.tvm)
        return Record(kind, *subject, time.time(), decisions, timings, error, self.sample)

    def _race(
        self, worker: Worker, entrants: Sequence[Decisions], shapes: Sequence[Shape], rounds: int
    ) -> list[list[list[float]]]:
        return worker.race(self._subject, [self.programs[key_of(decisions)] for decisions in entrants], shapes, rounds)

    def trial(self, worker: Worker, decisions: Decisions) -> Record:
        """The default runs beside it, so that trials compare across busy moments and the machines of a fleet."""
        timings = {}
        for _, alike in itertools.groupby(self.shapes, lambda size: key_of(self.defaults[size])):
            shapes = {size: self.shapes[size] for size in alike}
            default = self.defaults[next(iter(shapes))]
            try:
                races = self._race(worker, [default, decisions], list(shapes.values()), TRIAL_ROUNDS)
            except CandidateFailed as failure:
                return self._record("trial", decisions, {}, str(failure))
            for (size, shape), (default_seconds, seconds) in zip(shapes.items(), races, strict=True):
                timings[size] = Timing(shape, seconds, default_seconds, default)
        return self._record("trial", decisions, timings)

    def finalists(self, records: Sequence[Record], size: str) -> list[Decisions]:
        """The default, then the incumbent and the most promising trials."""
        timed = [trial for trial in trials(records) if size in trial.timings and trial.timings[size].speedup > MARGIN]
        best = sorted(timed, key=lambda trial: -trial.timings[size].speedup)[:_CHALLENGERS]
        default = self.defaults[size]
        everyone = [default, self.incumbents.get(size, default), *(trial.decisions for trial in best)]
        return list({key_of(decisions): decisions for decisions in everyone}.values())

    def _is_sound(self, worker: Worker, decisions: Decisions, size: str) -> bool:
        if key_of(decisions) not in self.programs:
            return False
        try:
            self._race(worker, [self.defaults[size], decisions], [], 0)
        except CandidateFailed:
            return False
        return True

    def _match(self, worker: Worker, finalists: list[Decisions], size: str) -> tuple[Record, bool]:
        """The winner, and whether it is a new one. The default comes first among the finalists."""
        shape, incumbent = self.shapes[size], self.incumbents.get(size, finalists[0])
        (seconds,) = self._race(worker, finalists, [shape], REMATCH_ROUNDS if finalists[1:] else TRIAL_ROUNDS)
        holder = finalists.index(incumbent) if incumbent in finalists else 0
        better = [place for place, samples in enumerate(seconds) if beats(samples, seconds[holder])]
        winner = min(better, key=lambda place: statistics.median(seconds[place]), default=holder)
        timing = Timing(shape, seconds[winner], seconds[0], finalists[0])
        return self._record("winner", finalists[winner], {size: timing}), bool(better)

    def _loses_on_a_half(self, worker: Worker, decisions: Decisions, size: str) -> bool:
        """Another loop structure may gain on smooth input what it loses on shuffled. Only a sample can justify that."""
        default = self.defaults[size]
        if self.sample or not any(isinstance(value, str) for _, value in decisions.items() - default.items()):
            return False
        programs = [self.programs[key_of(each)] for each in (default, decisions)]
        races = (
            worker.race(self._subject, programs, [self.shapes[size]], REMATCH_ROUNDS, half=half) for half in HALVES
        )
        return any(beats(*seconds) for (seconds,) in races)

    def rematch(self, worker: Worker, records: Sequence[Record]) -> list[Record]:
        """A winner for each size, from fresh timings: the best of many trials is partly just the luckiest."""
        results, upsets = {}, {}
        for size in self.shapes:
            default, *others = self.finalists(records, size)
            finalists = [default, *(decisions for decisions in others if self._is_sound(worker, decisions, size))]
            results[size], is_new = self._match(worker, finalists, size)
            while is_new and self._loses_on_a_half(worker, results[size].decisions, size):
                finalists.remove(results[size].decisions)
                results[size], is_new = self._match(worker, finalists, size)
            if is_new:
                wanted = (default, self.incumbents.get(size), results[size].decisions)
                upsets[size] = [decisions for decisions in finalists if decisions in wanted]
        # A kernel can run at half its speed for the life of one process, and not in the next.
        if upsets and self.device.target != "cuda":
            worker.restart()
            results |= {size: self._match(worker, finalists, size)[0] for size, finalists in upsets.items()}
        return list(results.values())
