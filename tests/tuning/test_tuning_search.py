"""The search spaces, the cost model and the rules of a confirmation. Timings here are scripted, not measured."""

import math
import random
import sys

import numpy as np
import pytest
import tvm_ffi
from tuning_helpers import HERE, OTHERS, SPACE, SQRT, TARGET, TRIL, made_up, own_home  # noqa: F401
from tvm import tirx

from tvmops.abi.kernels import Kernel
from tvmops.abi.targets import TARGETS
from tvmops.tuning import sizes, study
from tvmops.tuning.candidates import compile_candidates
from tvmops.tuning.history import History, chosen
from tvmops.tuning.measurer import CONFIRMATION_ROUNDS, Measurer, beats
from tvmops.tuning.records import key_of
from tvmops.tuning.search import Search, Searcher
from tvmops.tuning.space import KernelSpace, space_of
from tvmops.tuning.worker import Candidate, CandidateFailed, Worker

DEFAULT, (FIRST, SECOND) = SPACE.default, OTHERS[:2]


@pytest.mark.parametrize("name", ["j0.vjp.float16", "selu.value.int8", "triu.value.complex128", "tril.vjp.float32"])
def test_points_across_the_space_give_the_defaults_bits(tmp_path, name):
    space = space_of(Kernel(*name.split(".")), TARGET)
    points = [space.default, space.points[-1], *random.Random(0).sample(space.points[1:-1], 3)]
    programs = compile_candidates(HERE, {key_of(point): space.function(point) for point in points}, tmp_path)
    with Worker("cpu") as worker:
        (seconds,) = worker.time_in_turns(space.problem, list(programs.values()), [space.shapes["small"]], rounds=1)
    assert len(set(programs.values())) == len(seconds) == 5


class OnlyTheDefaultWrites(KernelSpace):
    def function(self, decisions):
        def never(loop):
            return tirx.For(loop.loop_var, loop.min, loop.min, tirx.ForKind.SERIAL, loop.body)

        function = super().function(self.default)
        return function if decisions == self.default else tvm_ffi.structural_map(function, (tirx.For, never))


@pytest.mark.parametrize("size", sizes.NAMES)
def test_a_tuned_kernel_picks_its_schedule_by_size(tmp_path, size):
    space, limits = OnlyTheDefaultWrites(TRIL, TARGET), sizes.BYTES["cpu"]
    (program,) = compile_candidates(HERE, {size: space.by_size({size: space.points[1]})}, tmp_path).values()
    kernel = tvm_ffi.load_module(program.library).get_function(program.symbol)
    edges = [(1, 1, limit // 8 + step) for limit in (limits.small_below, limits.cache_below) for step in (-1, 0)]
    shapes = [*space.shapes.values(), *edges, (9, 9, sizes.NARROW_BELOW - 1), (9, 9, sizes.NARROW_BELOW)]
    skipped = []
    for shape in shapes:
        kernel(np.ones(shape, "uint64"), out := np.zeros(shape, "uint64"), 0)
        skipped.append(not out.any())
    assert any(skipped)
    assert skipped == [sizes.size_class(TRIL, "cpu", shape) == size for shape in shapes]


@pytest.mark.parametrize("name", ["j0.value.float16", "j0.value.float64", "tril.value.bool", "kv.value.float32"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_size_is_measured_on_a_shape_that_it_serves(monkeypatch, name, device):
    monkeypatch.undo()
    shapes = sizes.measured_shapes(kernel := Kernel(*name.split(".")), device)
    assert [sizes.size_class(kernel, device, shape) for shape in shapes.values()] == list(shapes)


def landscape(space, decisions):
    """Speed falls away on every side of one peak."""
    peak = {"threads": 512, "lanes": 8, "unroll": 2}
    distance = sum(abs(math.log2(decisions[name] / best)) for name, best in peak.items())
    return made_up("trial", decisions, dict.fromkeys(space.shapes, 4 / (1 + distance)), kernel=space.kernel)


def later_proposals(guided, seed=0):
    space = space_of(SQRT, TARGETS["cuda"])
    search, trials = Search(Searcher(seed, guided), space), []
    for count in (24, 12):
        search.tell(trials := [landscape(space, decisions) for decisions in search.ask(count)])
    return trials


def test_the_cost_model_leads_to_faster_candidates_than_chance():
    guided, chance = ([trial.timings["cache"].speedup for trial in later_proposals(g)] for g in (True, False))
    assert np.mean(guided) > 1.5 * np.mean(chance)
    assert max(guided) == pytest.approx(4)


def test_a_seed_repeats_its_search_without_the_slow_import():
    assert later_proposals(True, seed=3) == later_proposals(True, seed=3)
    assert "tvm.s_tir.tensor_intrin" not in sys.modules


def test_a_search_proposes_every_point_once_even_after_failures():
    search, proposed = Search(Searcher(), SPACE), []
    while batch := search.ask(8, first=[SECOND]):
        search.tell(made_up("trial", decisions, {}, error="it crashed") for decisions in batch)
        proposed += batch
    assert proposed[0] == SECOND
    assert sorted(map(key_of, proposed)) == sorted(map(key_of, OTHERS))


@pytest.mark.parametrize("noise", [0.002, 0.03, 0.3])
def test_noise_alone_almost_never_wins_a_confirmation(noise):
    samples = 1 + np.random.default_rng(0).exponential(noise, (500, 2, CONFIRMATION_ROUNDS))
    assert sum(beats(*pair) for pair in samples.tolist()) <= 3
    assert sum(beats(ours, [seconds * (1.05 + 3 * noise) for seconds in theirs]) for ours, theirs in samples) > 490


class Scripted:
    """A worker on which each schedule always takes the same time, or fails if it has none."""

    def __init__(self, seconds, after_restart=None):
        self.seconds, self.after_restart = seconds, after_restart or seconds

    def restart(self):
        self.seconds = self.after_restart

    def time_in_turns(self, kernel, programs, shapes, rounds, ordering=None):
        if None in (times := [self.seconds[int(program.symbol)] for program in programs]):
            raise CandidateFailed("it crashed")
        return [[[seconds] * rounds for seconds in times] for _ in shapes]


def confirmation_on(worker):
    """FIRST is the incumbent at one size, where SECOND had a good trial."""
    programs = {key_of(decisions): Candidate("", str(place)) for place, decisions in enumerate([DEFAULT, *OTHERS])}
    measurer = Measurer(
        HERE, SQRT, SPACE.problem, "content", "tvm", dict.fromkeys(SPACE.shapes, DEFAULT), {"cache": FIRST}, programs
    )
    return chosen(measurer.confirm(worker, [made_up("trial", SECOND, {"cache": 2.0, "small": 0.9})]))


@pytest.mark.parametrize(
    ("seconds", "winner"),
    [
        ([1.0, 0.8, 0.7], SECOND),
        ([1.0, 0.8, 0.79], FIRST),  # within the margin
        ([1.0, 0.8, 1.5], FIRST),  # its trial was luck
        ([1.0, 1.2, 1.5], DEFAULT),
        ([1.0, None, 1.5], DEFAULT),
        ([1.0, 0.8, None], FIRST),
    ],
)
def test_only_a_clear_lead_in_the_confirmation_replaces_the_incumbent(seconds, winner):
    assert confirmation_on(Scripted(seconds)) == {"small": DEFAULT, "cache": winner, "memory": DEFAULT}


def test_a_lead_that_another_process_does_not_repeat_replaces_nothing():
    assert confirmation_on(Scripted([1.0, 1.6, 0.9], after_restart=[1.0, 0.8, 0.9]))["cache"] == FIRST


@pytest.mark.parametrize(
    ("shuffled", "sample", "winner"), [(1.0, None, "other"), (1.2, None, "next"), (1.2, "0a1b", "other")]
)
def test_without_a_sample_a_winner_may_not_lose_on_shuffled_input(shuffled, sample, winner):
    seconds = {"default": 1.0, "other": 0.7, "next": 0.9}

    class Uneven(Scripted):
        def time_in_turns(self, kernel, programs, shapes, rounds, ordering=None):
            times = seconds | {"other": shuffled} if ordering == "shuffled" else seconds
            return [[[times[program.symbol]] * rounds for program in programs] for _ in shapes]

    programs = {f"walk={name}": Candidate("", name) for name in seconds}
    defaults = {size: {"walk": "default"} for size in SPACE.shapes}
    measurer = Measurer(HERE, SQRT, SPACE.problem, "content", "tvm", defaults, {}, programs, sample=sample)
    trials = [made_up("trial", {"walk": name}, {"cache": 1 / each}) for name, each in seconds.items()]
    assert chosen(measurer.confirm(Uneven(None), trials))["cache"] == {"walk": winner}


def test_the_study_reports_gains_and_where_there_are_none():
    winners = [made_up("winner", FIRST, {"small": 1.5}), made_up("winner", DEFAULT, {"cache": 1.0})]
    rows = [[cell.strip() for cell in line.split("|")[1:5]] for line in study.gains(History(winners)).splitlines()[-2:]]
    assert rows == [["elementary", "small", "0 of 1", "1.50x"], ["elementary", "cache", "1 of 1", "1.00x"]]
    flat = [made_up("trial", point, dict.fromkeys(SPACE.shapes, 2.0)) for point in OTHERS]
    text = study.model_against_chance([flat], seeds=2)
    assert "alone has 50.0%" in text
    assert text.count("100.0% ± 0.0%") == 6
