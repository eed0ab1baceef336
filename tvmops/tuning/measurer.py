"""Times one kernel's candidates and picks the winners. Local tuning, fleets and kits all follow these rules.

A *trial* is a short timing of one candidate. The *confirmation* times the best trials again, at length, beside the
*incumbent*, which is the schedule that has won before.
"""

import itertools
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..abi.kernels import Kernel
from ..abi.targets import TARGETS
from .problems import ORDERINGS, Problem
from .records import Decisions, Device, Fused, Record, Timing, key_of, trials, winners
from .sizes import Shape
from .worker import Candidate, CandidateFailed, Worker

TRIAL_ROUNDS = 3
CONFIRMATION_ROUNDS = 15
MARGIN = 1.03  # the same code at another address can differ by a percent or two in every round
_BEST_TRIALS = 2


def beats(candidate: Sequence[float], incumbent: Sequence[float]) -> bool:
    """Whether it is faster by the margin in three rounds of four, and also in its best time."""
    leads = [theirs / ours for ours, theirs in zip(candidate, incumbent, strict=True)]
    return min(statistics.quantiles(leads, n=4)[0], min(incumbent) / min(candidate)) > MARGIN


def needs_confirmation(records: Sequence[Record], sizes: Mapping[str, Shape]) -> bool:
    return not records or records[-1].kind != "winner" or winners(records).keys() != sizes.keys()


@dataclass
class Measurer:
    device: Device
    kernel: Kernel | Fused
    problem: Problem
    content: str
    tvm: str
    defaults: Mapping[str, Decisions]
    """By size."""
    incumbents: Mapping[str, Decisions]
    """By size, where one has won before."""
    compiled: dict[str, Candidate] = field(default_factory=dict)
    """By the key of their decisions."""
    sample: str | None = None
    """The digest of the data on which the worker times it."""

    @property
    def shapes(self) -> dict[str, Shape]:
        return self.problem.shapes(TARGETS[self.device.target].device)

    def owns(self, record: Record) -> bool:
        theirs = (record.device, record.kernel, record.content, record.tvm, record.sample)
        return theirs == (self.device, self.kernel, self.content, self.tvm, self.sample) and all(
            timing.default == self.defaults.get(size) for size, timing in record.timings.items()
        )

    def _record(self, kind: str, decisions: Decisions, timings: dict[str, Timing], error: str | None = None) -> Record:
        subject = (self.device, self.kernel, self.content, self.tvm)
        return Record(kind, *subject, time.time(), decisions, timings, error, self.sample)

    def _time(
        self, worker: Worker, schedules: Sequence[Decisions], shapes: Sequence[Shape], rounds: int
    ) -> list[list[list[float]]]:
        return worker.time_in_turns(
            self.problem, [self.compiled[key_of(decisions)] for decisions in schedules], shapes, rounds
        )

    def trial(self, worker: Worker, decisions: Decisions) -> Record:
        """The default runs beside it, so that trials compare across busy moments and the machines of a fleet."""
        timings = {}
        for _, alike in itertools.groupby(self.shapes, lambda size: key_of(self.defaults[size])):
            shapes = {size: self.shapes[size] for size in alike}
            default = self.defaults[next(iter(shapes))]
            try:
                timed = self._time(worker, [default, decisions], list(shapes.values()), TRIAL_ROUNDS)
            except CandidateFailed as failure:
                return self._record("trial", decisions, {}, str(failure))
            for (size, shape), (default_seconds, seconds) in zip(shapes.items(), timed, strict=True):
                timings[size] = Timing(shape, seconds, default_seconds, default)
        return self._record("trial", decisions, timings)

    def finalists(self, records: Sequence[Record], size: str) -> list[Decisions]:
        """The default, then the incumbent and the most promising trials."""
        timed = [trial for trial in trials(records) if size in trial.timings and trial.timings[size].speedup > MARGIN]
        best = sorted(timed, key=lambda trial: -trial.timings[size].speedup)[:_BEST_TRIALS]
        default = self.defaults[size]
        everyone = [default, self.incumbents.get(size, default), *(trial.decisions for trial in best)]
        return list({key_of(decisions): decisions for decisions in everyone}.values())

    def _is_sound(self, worker: Worker, decisions: Decisions, size: str) -> bool:
        if key_of(decisions) not in self.compiled:
            return False
        try:
            self._time(worker, [self.defaults[size], decisions], [], 0)
        except CandidateFailed:
            return False
        return True

    def _pick_winner(self, worker: Worker, finalists: list[Decisions], size: str) -> tuple[Record, bool]:
        """The winner, and whether it is a new one. The default comes first among the finalists."""
        shape, incumbent = self.shapes[size], self.incumbents.get(size, finalists[0])
        (seconds,) = self._time(worker, finalists, [shape], CONFIRMATION_ROUNDS if finalists[1:] else TRIAL_ROUNDS)
        current = finalists.index(incumbent) if incumbent in finalists else 0
        better = [place for place, samples in enumerate(seconds) if beats(samples, seconds[current])]
        winner = min(better, key=lambda place: statistics.median(seconds[place]), default=current)
        timing = Timing(shape, seconds[winner], seconds[0], finalists[0])
        return self._record("winner", finalists[winner], {size: timing}), bool(better)

    def _loses_on_one_ordering(self, worker: Worker, decisions: Decisions, size: str) -> bool:
        """Another loop structure may gain on smooth input what it loses on shuffled. Only a sample can justify that."""
        default = self.defaults[size]
        if self.sample or not any(isinstance(value, str) for _, value in decisions.items() - default.items()):
            return False
        compiled = [self.compiled[key_of(each)] for each in (default, decisions)]
        timed = (
            worker.time_in_turns(self.problem, compiled, [self.shapes[size]], CONFIRMATION_ROUNDS, ordering=ordering)
            for ordering in ORDERINGS
        )
        return any(beats(*seconds) for (seconds,) in timed)

    def confirm(self, worker: Worker, records: Sequence[Record]) -> list[Record]:
        """A winner for each size, from fresh timings: the best of many trials is partly just the luckiest."""
        results, changed = {}, {}
        for size in self.shapes:
            default, *others = self.finalists(records, size)
            finalists = [default, *(decisions for decisions in others if self._is_sound(worker, decisions, size))]
            results[size], is_new = self._pick_winner(worker, finalists, size)
            while is_new and self._loses_on_one_ordering(worker, results[size].decisions, size):
                finalists.remove(results[size].decisions)
                results[size], is_new = self._pick_winner(worker, finalists, size)
            if is_new:
                wanted = (default, self.incumbents.get(size), results[size].decisions)
                changed[size] = [decisions for decisions in finalists if decisions in wanted]
        # A kernel can run at half its speed for the life of one process, and not in the next.
        if changed and self.device.target != "cuda":
            worker.restart()
            results |= {size: self._pick_winner(worker, finalists, size)[0] for size, finalists in changed.items()}
        return list(results.values())
