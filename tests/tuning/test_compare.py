"""`tvmops compare`: who takes part, how figures relate, and what is marked as recorded."""

import json

import numpy as np
import pytest
from tuning_helpers import ELSEWHERE, SPACE, SQRT, SQRT_OPTIONS, made_up, own_home, won, written  # noqa: F401

from tvmops import TvmopsError, tuning
from tvmops.abi.targets import TARGETS
from tvmops.cli import main
from tvmops.tuning import plot, store
from tvmops.tuning.records import Device
from tvmops.tuning.space import space_of
from tvmops.tuning.worker import Worker

OWN = """
def eights(sch, target):
    _, lane = sch.split(sch.get_loops(sch.get_sblock("out"))[-1], [None, 8])
    sch.vectorize(lane)

def threaded(sch, target):
    sch.parallel(sch.get_loops(sch.get_sblock("out"))[0])

def mistaken(sch, target):
    sch.get_sblock("absent")
"""
COMPARE = ["compare", *SQRT_OPTIONS, "--rounds", "3"]


@pytest.fixture(autouse=True)
def own_schedules(tmp_path):
    (tmp_path / "own.py").write_text(OWN)


def test_every_source_of_schedules_is_timed_and_plotted(tmp_path, capsys):
    store.add(store.SHIPPED_LOGS, won(SPACE.points[1]))
    store.add(store.user_logs(), won(SPACE.points[2]))
    written(tmp_path / "theirs.jsonl", won(SPACE.points[3], device=ELSEWHERE))
    assert main([*COMPARE, "--json", "--logs", "theirs.jsonl", "--schedule", "own.py:eights", "--plot", "p.svg"]) == 0
    results = json.loads(capsys.readouterr().out)["results"]
    timed = {row["schedule"]: row for row in results if row["size"] == "cache" and not row["recorded_on"]}
    theirs = f"log theirs.jsonl, tuned on {ELSEWHERE.name}"
    assert list(timed) == ["default", "naive", "shipped", "user", theirs, "own.py:eights"]
    differing = dict(SPACE.points[2].items() - SPACE.default.items())
    assert [timed[name]["differences"] for name in ("default", "naive", "user")] == [{}, None, differing]
    assert differing["unroll"] == 4
    for row in timed.values():
        assert row["speedup"] == pytest.approx(timed["default"]["seconds"] / row["seconds"])
        assert row["share_of_copy"] == pytest.approx(timed["default"]["share_of_copy"] * row["speedup"])
        assert row["gigabytes_per_second"] == pytest.approx(8 * row["shape"][0] / row["seconds"] / 1e9)
    recorded = [(row["recorded_on"], row["speedup"]) for row in results if row["recorded_on"]]
    assert recorded == [(str(ELSEWHERE), pytest.approx(1.25))] * 3
    assert all(words in (tmp_path / "p.svg").read_text() for words in ("as recorded on", "GB/s", "trials"))


def test_the_curve_ends_where_the_table_does(monkeypatch):
    """A lucky trial that lost its confirmation is a dot, and the line stays down."""
    lucky, real = SPACE.points[1:3]
    trials = [
        made_up("trial", lucky, {"small": 1.27, "cache": 1.27}),
        made_up("trial", real, {"small": 1, "cache": 1.2}),
    ]
    winners = [made_up("winner", SPACE.default, {"small": 1}), made_up("winner", real, {"cache": 1.1})]
    store.add(store.user_logs(), trials + winners)
    store.add(store.SHIPPED_LOGS, winners[:1])
    report = tuning.compare(ops="sqrt", dtypes="float32", recorded=True)
    assert [row["speedup"] for row in report["results"]] == [curve["speedup"] for curve in report["curves"]]

    drawn = []
    monkeypatch.setattr(plot.Figure, "savefig", lambda figure, *_, **__: drawn.extend(figure.axes))
    plot.draw(report, "unwritten.png")
    speeds, *sizes = drawn
    assert len({bar.get_x() for bar in speeds.patches}) == 3
    assert sum(getattr(each, "has_yerr", False) for each in speeds.containers) == 3
    small, cache = ([line for line in axes.lines if line.get_drawstyle() == "steps-post"] for axes in sizes)
    assert [list(line.get_ydata()) for line in small] == [[1, 1, 1]] * 2
    assert small[0].get_linewidth() > small[1].get_linewidth()
    assert cache[0].get_xydata()[1].tolist() == pytest.approx([2, 1.1])


def test_timings_that_spread_get_a_warning(monkeypatch, capsys):
    def time_in_turns(self, kernel, programs, shapes, rounds, copy_bytes=False):
        return [[[1, 1, 1], [1, 2, 4.6], [1, 1, 1]] for _ in shapes]

    monkeypatch.setattr(Worker, "time_in_turns", time_in_turns)
    assert main([*COMPARE, "--sizes", "1k"]) == 0
    printed = capsys.readouterr()
    assert [("naive" in line) for line in printed.out.splitlines() if "noisy" in line] == [True]
    assert "45% for sqrt.value.float32, naive" in printed.err


def test_a_sample_and_a_dict_of_decisions_are_taken(capsys):
    np.save("x.npy", np.linspace(1, 2, 3000, dtype="float32"))
    options = {"elements": [2000], "rounds": 1, "schedules": {"twice": {"unroll": 2}}}
    rows = tuning.compare(ops="sqrt", dtypes="float32", sample="x.npy", **options)["results"]
    assert [(row["schedule"], row["differences"]["unroll"]) for row in rows[2:]] == [("twice", 2)]
    assert main(["compare", "--ops", "jn", "--sample", "3", "x.npy", "--sizes", "1k", "--rounds", "1"]) == 0
    assert "jn.value.float32" in capsys.readouterr().out


def test_a_schedule_that_does_not_compile_is_reported_beside_the_others(capsys):
    assert main([*COMPARE, "--sizes", "100,2k", "--schedule", "own.py:threaded"]) == 1
    printed = capsys.readouterr()
    assert "may not use parallel()" in printed.err
    assert "own.py:threaded was not timed" in printed.out
    assert printed.out.count("small (2000)") == 2


def test_a_gpus_log_is_compared_as_recorded_without_a_gpu(tmp_path, capsys):
    winner = space_of(SQRT, TARGETS["cuda"]).default | {"threads": 512}
    written(tmp_path / "gpu.jsonl", won(winner, device=Device("Some GPU (sm_90)", "cuda")))
    assert main([*COMPARE, "--target", "cuda", "--recorded", "--logs", "gpu.jsonl"]) == 0
    row = capsys.readouterr().out.strip().splitlines()[-1]
    assert all(words in row for words in ("as recorded on Some GPU", "1.25x", "threads=512"))


@pytest.mark.parametrize(
    ("target", "show", "words"),
    [("cpu", "trace", "sch.vectorize("), ("cpu", "source", "sqrt"), ("cuda", "source", "__global__")],
)
def test_traces_and_sources_are_printed(capsys, target, show, words):
    assert main([*COMPARE, "--target", target, "--show", show]) == 0
    assert words in capsys.readouterr().out.partition("default (small, cache, memory)")[2]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--schedule", "own.py"], "FILE.py:FUNCTION"),
        (["--schedule", "own.py:absent"], "no function absent"),
        (["--schedule", "own.py:mistaken"], "own.py:mistaken failed on sqrt"),
        (["--logs", "own.py"], "own.py, line 2"),
        (["--sizes", "5e8"], "at most 1 GiB"),
        (["--plot", "p.txt"], ".png"),
        (["--recorded"], "no log holds"),
        (["--sample", "own.py"], "own.py is not a whole .npy file"),
        (["--sample", "1.5", "--recorded"], "no meaning"),
        (["--sample", "1.5", "--show", "trace"], "no meaning"),
    ],
)
def test_bad_options_are_refused(capsys, options, named):
    assert main([*COMPARE, *options]) == 1
    assert named in capsys.readouterr().err


def test_the_defaults_name_is_taken():
    with pytest.raises(TvmopsError, match="cannot be called default"):
        tuning.compare(ops="sqrt", schedules={"default": print})
