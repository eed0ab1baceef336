"""The tuning loop: ask, compile, measure, record; then a confirmation, and the winners built into the user's module."""

import contextlib
import queue
import sys
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tvm

from ..abi.errors import TvmopsError
from ..abi.targets import Target
from ..runtime.cores import usable_cores
from . import records, remote, samples, store
from .candidates import compile_candidates
from .fused_space import Space
from .history import History, chosen, measured_on, outcome, report_stale
from .measurer import Measurer, needs_confirmation
from .progress import Progress
from .records import Decisions, Device, Record, key_of
from .search import Search, Searcher, first_candidates
from .selection import check_positive, check_tools, local_device, word
from .subjects import is_function, subject_of
from .worker import TIMEOUT, Fleet, Worker

_SMALLEST_BATCH, _LARGEST_BATCH = 4, 16  # the model learns between batches, and cores idle within a small one


@dataclass
class Session:
    """Tunes kernels on one device into one folder of logs."""

    device: Device
    workers: Sequence[Worker]
    searcher: Searcher
    logs: Path
    earlier: Sequence[History]
    """All that was on record at the start, in order of precedence."""
    progress: Progress
    ended_early: dict[str, str] = field(default_factory=dict)
    """Why, for each kernel that has fewer trials than were asked for."""

    def tune(self, space: Space, trials: int) -> list[Record]:
        """Bring its kernel's records on the workers' data up to so many trials and a confirmation."""
        # Two tuners on one device would spoil each other's timings. The second finds the first's work done.
        with store.lock(store.folder_name(self.device)), tempfile.TemporaryDirectory() as scratch:
            known = self._search(space, trials, Path(scratch))
        self.progress.show_winners(space.name, known, self.ended_early.get(space.name))
        return known

    def _search(self, space: Space, trials: int, scratch: Path) -> list[Record]:
        kernel, sample = space.kernel, space.sample_digest(self.workers[0].sample)
        log = History(records.read(store.log_path(self.logs, self.device, kernel.op)).records)
        # What won on other data must beat the default again.
        known, *others = (
            [record for record in measured_on(sample, each.of(kernel, self.device)) if record.decisions in space.points]
            for each in (log, *self.earlier[1:])
        )
        incumbents = next(filter(None, map(chosen, (known, *others))), {})
        subject = (self.device, kernel, space.problem, space.content_of(kernel), tvm.__version__)
        measurer = Measurer(*subject, space.defaults, incumbents, sample=sample)
        search, first = Search(self.searcher, space), first_candidates(space, self.earlier, self.device)
        search.tell(records.trials(known))
        batch = max(min(usable_cores(), _LARGEST_BATCH), _SMALLEST_BATCH, len(self.workers))
        left, broken = trials - len(records.trials(known)), 0
        while left > 0 and (proposed := search.ask(min(batch, left), first)):
            compiled = self._compile(space, measurer, proposed, scratch)
            left, broken = left - len(proposed), broken + len(proposed) - len(compiled)
            search.tell(self._try(measurer, compiled, known))
        search.train()
        reasons = [search.exhausted] * (left > 0)
        if reasons := reasons + [f"{broken} of the candidates did not compile"] * (broken > 0):
            self.ended_early[space.name] = ", and ".join(reasons)
        if needs_confirmation(known, space.shapes):
            finalists = [each for size in space.shapes for each in measurer.finalists(known, size)]
            self._compile(space, measurer, finalists, scratch)
            store.add(self.logs, winners := measurer.confirm(self.workers[0], known))
            known += winners
        return known

    def _compile(self, space: Space, measurer: Measurer, wanted: Sequence[Decisions], scratch: Path) -> list[Decisions]:
        """Those that compiled."""
        everyone = {key_of(each): each for each in (*space.defaults.values(), *wanted)}
        functions = {key: space.function(each) for key, each in everyone.items() if key not in measurer.compiled}
        measurer.compiled |= compile_candidates(self.device, functions, scratch)
        if any(key_of(default) not in measurer.compiled for default in space.defaults.values()):
            raise TvmopsError(f"even the default schedule of {measurer.problem.name} does not compile")
        return [decisions for decisions in wanted if key_of(decisions) in measurer.compiled]

    def _try(self, measurer: Measurer, candidates: Iterable[Decisions], known: list[Record]) -> list[Record]:
        """Each trial is on the disk before its worker takes another."""
        idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in self.workers:
            idle.put(worker)

        def attempt(decisions: Decisions) -> Record:
            worker = idle.get()
            try:
                store.add(self.logs, [trial := measurer.trial(worker, decisions)])
            finally:
                idle.put(worker)
            known.append(trial)
            if trial.error:
                self.progress.write(f"tvmops: {measurer.problem.name}, {key_of(decisions)}: {trial.error}", sys.stderr)
            self.progress.show_trials(measurer.problem.name, known)
            return trial

        pool = ThreadPoolExecutor(len(self.workers))
        try:
            return list(pool.map(attempt, candidates))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a candidate that hangs


def _fleet_device(fleet: Fleet, target: Target, name: str | None, timeout: float) -> Device:
    if target.device == "cuda":
        return Device(remote.Remote(fleet, "cuda", timeout).gpu_name(), target.name)
    if not name:
        raise TvmopsError('RPC does not tell a CPU\'s name: give --device, as "tuned as" in `tvmops info` on a server')
    return records.checked_device(name, target.name)


def tune(
    *args: Any,
    trials: int = 64,
    seed: int = 0,
    search: str = "model",
    timeout: float = TIMEOUT,
    fleet: Fleet | None = None,
    device: str | None = None,
    logs: str | Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Search for faster schedules on this machine. Later calls use the winners, and results never change.

        tune(f, *example_arguments, kwargs=None, dtypes=None, target=None, trials=64)
        tune(target="cpu", ops=None, dtypes=None, trials=64, *, modes=None, fleet=None, device=None)

    The first is for a function from `tvmops.jit`, `grad` and the like, and is measured where its arguments are.
    With none, it gets typical arrays of each of `dtypes`, or of float32. The second is for operators.
    Both take `sample`, your own data to time on: an array or a .npy file, or a tuple with one for each argument.
    With `fleet` its servers measure, and `device` names their CPU. With `logs` the records go to that folder instead
    of TVMOPS_HOME, and nothing is built. docs/reference/tuning.md describes the other options.
    """
    if not is_function(args) and len(args) == 4:  # `trials` by position
        args, trials = args[:-1], args[-1]
    check_positive(trials=trials, timeout=timeout)
    if word(search) not in ("model", "random"):
        raise TvmopsError(f"search must be 'model' or 'random', not {search!r}")
    if fleet and is_function(args):
        raise TvmopsError("a fleet measures only operators: a function is tuned on this machine")
    if device and not fleet:
        raise TvmopsError("a device is named only for a fleet or a kit: this machine's own name is known")
    subject = subject_of(*args, **options, elements=())
    target, sample = subject.target, samples.for_operators(subject.sample)
    servers = remote.count_servers(fleet) if fleet else 1
    measured = _fleet_device(fleet, target, device, timeout) if fleet else local_device(target)
    check_tools(target)

    folders = [Path(logs)] if logs else list(store.log_folders().values())
    earlier = [History(records.read(folder).warn()) for folder in folders]
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        spaces = [space.on(measured) for space in subject.spaces(scratch)]
        report_stale((r for r in earlier[0].records if r.device == measured), {space.kernel for space in spaces})
        workers = [stack.enter_context(Worker(target.device, timeout, fleet, sample)) for _ in range(servers)]
        searcher, progress = Searcher(seed, word(search) == "model"), stack.enter_context(Progress(len(spaces)))
        session = Session(measured, workers, searcher, folders[0], earlier, progress)
        results = {space.name: outcome(session.tune(space, trials)) for space in spaces}
        warnings = progress.warnings()
    return {
        "device": measured._asdict(),
        "logs": str(folders[0] / store.folder_name(measured)),
        "kernels": results,
        "ended_early": session.ended_early,
        "warnings": warnings,
        "module": None if logs else str(subject.build(spaces)),
    }
