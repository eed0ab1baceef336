"""Proposes candidates with MetaSchedule: its evolutionary search over the schedule function, ranked by XGBoost.

Measuring happens elsewhere and maybe days later, so `ask` gives candidates and `tell` takes their results.
"""

import itertools
import logging
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import s_tir
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir.meta_schedule.cost_model.xgb_model import XGBConfig, XGBModel

from ..compiler.lower import tvm_target
from .fused_space import Space
from .history import History, in_todays_space
from .points import Design, contains, other_structures
from .records import Decisions, Device, Record, key_of, winners
from .sizes import Shape

_WARM_UP = 4  # trials at random, before the model has anything to say
_POPULATION = 64
_MOST_CHOICES = 32  # the model's columns: one for each numeric choice, and one for each option that is a string
_LOG = ms.logging.get_logging_func(logging.getLogger(__name__))


def _sampled(function: Any, space: Space, design: Design, decisions: Decisions | None = None) -> Any:
    """A schedule whose trace samples its numbers. The root block is annotated with the sampled values."""
    sch = s_tir.Schedule(function)
    root = sch.get_sblock("root")

    def choose(sch: Any, name: str, options: Sequence[Any], /, **by_size: Any) -> Any:
        value = design[name][0]
        if not isinstance(value, str):
            place = None if decisions is None else options.index(decisions[name])
            value = sch.sample_categorical(options, [1 / len(options)] * len(options), place)
        sch.annotate(root, name, value)
        return value

    return space.apply(sch, choose)


def _decisions_of(candidate: Any) -> Decisions:
    marks = candidate.sch.mod["main"].body.block.annotations
    return {str(name): str(value) if isinstance(value, str) else int(value) for name, value in marks.items()}


@derived_object
class _Features(ms.feature_extractor.PyFeatureExtractor):
    """TVM's own features count a block's arithmetic, and cannot see into a formula, which is one opaque call."""

    def __init__(self, facts: dict[str, tuple[list[float], Decisions]]) -> None:
        self.facts, self.columns = facts, dict[Any, int]()

    def extract_from(self, context: Any, candidates: Sequence[Any]) -> list[Any]:
        facts, default = self.facts[context.task_name]
        rows = np.zeros((len(candidates), 1, _MOST_CHOICES + len(facts)))
        rows[..., _MOST_CHOICES:] = facts
        for row, candidate in zip(rows, candidates, strict=True):
            for name, value in _decisions_of(candidate).items():
                # Relative to the default, so that what is learnt on one type carries over to another.
                column, feature = (
                    ((name, value), 1.0)
                    if isinstance(value, str)
                    else (name, math.log2(max(value, 0.5) / max(int(default.get(name, 1)), 0.5)))
                )
                row[0, self.columns.setdefault(column, len(self.columns))] = feature
        return [tvm.runtime.tensor(row) for row in rows]


class Searcher:
    """One cost model, which learns from every kernel of a run. Without `guided` the search is at random."""

    def __init__(self, seed: int = 0, guided: bool = True) -> None:
        self.random, self.guided, self.trials = random.Random(seed), guided, 0
        self.facts: dict[str, tuple[list[float], Decisions]] = {}
        self.database = ms.database.MemoryDatabase()
        self.model = XGBModel(
            extractor=_Features(self.facts),
            config=XGBConfig(max_depth=6, eta=0.3, seed=seed, nthread=1),  # threads would not survive the next fork
            num_warmup_samples=0,
            early_stopping_rounds=3,
        )


class _Task:
    """MetaSchedule tunes static shapes, so each size of a kernel is a task."""

    def __init__(self, searcher: Searcher, space: Space, size: str, shape: Shape) -> None:
        self.searcher, self.space, self.size = searcher, space, size
        name, (function, facts) = f"{space.name} {size}", space.task(shape)
        self.module = tvm.IRModule({"main": function})
        searcher.facts[name] = facts, space.defaults[size]
        self.population = min(_POPULATION, 2 * len(space.points))
        generator = ms.space_generator.ScheduleFn(
            lambda _: [_sampled(self.module, space, design) for design in space.designs], [], [], {}
        )
        # The spaces are small enough for one generation: fresh samples, and the best records so far.
        strategy = ms.search_strategy.EvolutionarySearch(
            population_size=self.population, init_min_unmeasured=1, genetic_num_iters=0, eps_greedy=0.0
        )
        # TuneContext's Python constructor first spends over ten seconds on parsing tensor intrinsics.
        seed = searcher.random.randrange(1, 2**31)
        target = tvm_target(space.target)
        self.context = ms._ffi_api.TuneContext(self.module, target, generator, strategy, name, 1, seed, _LOG)
        ms._ffi_api.TuneContextInitialize(self.context)

    def tell(self, trials: Sequence[Record]) -> None:
        database, candidates, results = self.searcher.database, [], []
        for trial in trials:
            design = next(each for each in self.space.designs if contains(each, trial.decisions))
            sch = _sampled(self.module, self.space, design, trial.decisions)
            cost = [1 / trial.timings[self.size].speedup] if self.size in trial.timings else None
            if cost:
                record = ms.database.TuningRecord(sch.trace, database.commit_workload(self.module), cost)
                database.commit_tuning_record(record)
            candidates.append(ms.MeasureCandidate(sch, []))
            results.append(ms.runner.RunnerResult(cost, trial.error))
        self.searcher.model.update(self.context, candidates, results)

    def ranking(self) -> Iterator[Decisions]:
        """The most promising first."""
        self.context.pre_tuning(self.population, self.population, None, self.searcher.database, self.searcher.model)
        candidates = self.context.generate_measure_candidates() or []
        self.context.post_tuning()
        yield from map(_decisions_of, candidates)


def first_candidates(space: Space, histories: Iterable[History], device: Device | None) -> list[Decisions]:
    """What has won before, stale or not, and this device's first. Then the defaults in other loop structures."""
    found = [
        (where != device, -winner.timings[size].speedup, size, winner)
        for history in histories
        for where, known in history.as_recorded(space.kernel, space.target.device).items()
        if where.target == space.target.name
        for size, winner in winners(known).items()
    ]
    earlier = [(size, in_todays_space(winner).decisions) for *_, size, winner in sorted(found, key=lambda f: f[:2])]
    return [
        *(decisions for size, decisions in earlier if decisions != space.defaults[size] and decisions in space.points),
        *(each for default in space.defaults.values() for each in other_structures(space.designs, default)),
    ]


class Search:
    """The search of one kernel's space."""

    def __init__(self, searcher: Searcher, space: Space) -> None:
        self.searcher, self.space = searcher, space
        defaults = set(map(key_of, space.defaults.values()))
        self.seen = defaults if len(defaults) == 1 else set()  # one size's default is a candidate for the others
        self._tasks = [_Task(searcher, space, *size) for size in space.shapes.items() if searcher.guided]
        self._untold: list[Record] = []
        self.exhausted = f"the search space has only {len(space.points) - len(self.seen)} candidates"
        """Why it may propose fewer than it is asked for."""

    def tell(self, trials: Iterable[Record]) -> None:
        self._untold += trials
        self.seen |= {key_of(trial.decisions) for trial in self._untold}

    def train(self) -> None:
        for task in self._tasks:
            task.tell(self._untold)
        self.searcher.trials += len(self._untold)
        self._untold = []

    def ask(self, count: int, first: Iterable[Decisions] = ()) -> list[Decisions]:
        """Untried decisions, fewer only if the space runs out. The sizes take turns to propose, after `first`."""
        self.train()
        self._tasks = self._tasks[1:] + self._tasks[:1]
        rankings = [task.ranking() for task in self._tasks if self.searcher.trials >= _WARM_UP]
        at_random = iter(self.searcher.random.sample(self.space.points, len(self.space.points)))
        given, chosen = iter(first), []
        for ranking in itertools.islice(itertools.cycle(rankings or [at_random]), count):
            untried = (each for each in itertools.chain(given, ranking, at_random) if key_of(each) not in self.seen)
            if (decisions := next(untried, None)) is not None:
                chosen.append(decisions)
                self.seen.add(key_of(decisions))
        return chosen
