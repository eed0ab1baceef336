"""Tuning from end to end, on this CPU and over RPC, and what survives when it goes wrong."""

import json
import os
import signal
import socket
import subprocess
import time

import numpy as np
import psutil
import pytest
from programs import required, run
from tuning_helpers import (
    COMPILER,
    HERE,
    ONLY_SQRT,
    OTHERS,
    SPACE,
    SQRT,
    SQRT_OPTIONS,
    TARGET,
    command_line,
    made_up,
    next_process_schedule,
    own_home,  # noqa: F401
    user_records,
    won,
)
from tvm import rpc
from tvm.rpc.tracker import Tracker

import tvmops
from tvmops import TvmopsError, tuning
from tvmops.abi.manifest import user_modules
from tvmops.cli import main
from tvmops.compiler.objects import Unit
from tvmops.tuning import records, store, tuner
from tvmops.tuning.records import key_of
from tvmops.tuning.worker import Candidate, Worker

FAULTY = """
int __tvm_ffi_crashes(void) { return *(volatile int*)0; }
int __tvm_ffi_hangs(void) { for (;;) pause(); }
int __tvm_ffi_idles(void) { return 0; }
"""


def recorded_trials():
    return [record for record in user_records() if record.kind == "trial"]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_next_process_uses_the_winners_and_a_rerun_adds_only_what_is_missing(capsys):
    assert main(["tune", *SQRT_OPTIONS, "--trials", "6", "--json"]) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)["kernels"][SQRT.name]
    assert "6 trials; best: small" in printed.err
    assert (result["trials"], result["failed"], list(result["decisions"])) == (6, 0, ["small", "cache", "memory"])
    assert next_process_schedule() == {"origin": "user", "module": "user", "device": HERE.name, **result}

    before = user_records()
    assert main(["tune", *SQRT_OPTIONS, "--trials", "6"]) == 0
    assert "Over the default" in capsys.readouterr().out
    assert user_records() == before
    tuning.tune(**ONLY_SQRT, trials=7)
    assert len({key_of(trial.decisions) for trial in recorded_trials()}) == len(recorded_trials()) == 7


def test_backward_kernels_and_triangles_tune_into_a_given_folder(tmp_path):
    result = tuning.tune(ops=["triu"], dtypes=["bfloat16"], modes=["vjp", "grad"], trials=5, logs=tmp_path / "logs")
    assert [(kernel["failed"], len(kernel["decisions"])) for kernel in result["kernels"].values()] == [(0, 4)] * 2
    assert result["ended_early"] == {}
    assert len(records.read(tmp_path / "logs").records) == 2 * (5 + 4)
    assert not user_modules().exists()


def test_a_search_that_ends_early_says_why(capsys):
    store.add(store.user_logs(), [made_up("trial", point, {}, error="it crashed") for point in OTHERS[1:]])
    result = tuning.tune(**ONLY_SQRT, trials=10_000, search="random")
    reason = f"the search space has only {result['kernels'][SQRT.name]['trials']} candidates"
    assert result["ended_early"] == {SQRT.name: reason}
    assert reason in capsys.readouterr().err


@pytest.mark.parametrize(("seconds", "warnings"), [([1.0, 1.01, 1.02], 0), ([1.0, 2.0, 4.6], 1)])
def test_timings_that_spread_get_a_warning(monkeypatch, capsys, seconds, warnings):
    monkeypatch.setattr(
        Worker,
        "time_in_turns",
        lambda self, kernel, programs, shapes, *_, **__: [[seconds] * len(programs)] * len(shapes),
    )
    assert len(tuning.tune(**ONLY_SQRT, trials=1, logs="logs")["warnings"]) == warnings
    assert capsys.readouterr().err.count("45% for sqrt.value.float32") == warnings


def test_each_sample_has_its_own_trials_and_the_last_one_decides(tmp_path):
    np.save("smooth.npy", smooth := np.linspace(0, 30, 5000))
    store.add(store.user_logs(), won(SPACE.points[7]))
    assert main(["tune", *SQRT_OPTIONS, "--trials", "2", "--sample", "smooth.npy"]) == 0
    _, first, second = recorded_trials()
    assert first.decisions == SPACE.points[7]
    assert first.sample == second.sample == next_process_schedule()["sample"] is not None

    before = user_records()
    tvmops.tune(**ONLY_SQRT, trials=2, sample=smooth)
    assert user_records() == before
    assert tuning.tune(**ONLY_SQRT, trials=1)["kernels"][SQRT.name]["sample"] is None
    assert [(record.kind, record.sample) for record in user_records()[len(before) :]] == [("winner", None)] * 3


def test_a_shipped_winner_is_the_first_candidate():
    store.add(store.SHIPPED_LOGS, won(SPACE.points[7]))
    tuning.tune(**ONLY_SQRT, trials=1)
    assert [trial.decisions for trial in recorded_trials()] == [SPACE.points[7]]


@pytest.fixture
def replace_programs(tmp_path, monkeypatch):
    """Puts faulty programs in the place of the first candidates, or of the default."""
    (source := tmp_path / "faulty.c").write_text("#include <unistd.h>\n" + FAULTY)
    run(required("cc"), "-shared", "-fPIC", source, "-o", library := tmp_path / "faulty.so")

    def replace(*symbols, default=False):
        waiting, real = list(symbols), tuner.compile_candidates

        def compile_candidates(*arguments):
            programs = real(*arguments)
            for key in programs:
                if waiting and (key == key_of(SPACE.default)) == default:
                    programs[key] = Candidate(str(library), waiting.pop(0))
            return programs

        monkeypatch.setattr(tuner, "compile_candidates", compile_candidates)

    return replace


def test_candidates_that_crash_hang_or_give_other_bits_cost_only_their_own_trials(replace_programs):
    replace_programs("crashes", "hangs", "idles")
    result = tuning.tune(**ONLY_SQRT, trials=4, timeout=5)["kernels"][SQRT.name]
    *failed, good = recorded_trials()
    assert [trial.error for trial in failed] == [
        "it crashed (Segmentation fault)",
        "it did not finish in 5 s",
        "its results differ from the default schedule's",
    ]
    assert all(decisions in (SPACE.default, good.decisions) for decisions in result["decisions"].values())


def test_a_broken_device_is_not_blamed_on_the_candidates(replace_programs):
    replace_programs("crashes", default=True)
    with pytest.raises(TvmopsError, match=r"even the default schedule of sqrt.*crashed"):
        tuning.tune(**ONLY_SQRT, trials=2)
    assert user_records() == []


def test_a_candidate_that_crashes_the_compiler_is_left_out(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("TVMOPS_HOME", str(tmp_path / "without a cache"))
    store.add(logs := tmp_path / "logs", won(SPACE.points[1])[1:2])
    doomed, real = SPACE.function(SPACE.points[1]).script(), Unit.compile

    def compile_or_die(unit):
        if doomed in (function.script() for function in unit.functions.values()):
            os.kill(os.getpid(), signal.SIGKILL)
        return real(unit)

    monkeypatch.setattr(Unit, "compile", compile_or_die)
    result = tuning.tune(**ONLY_SQRT, trials=3, logs=logs)
    assert result["kernels"][SQRT.name]["trials"] == 2
    assert result["ended_early"] == {SQRT.name: "1 of the candidates did not compile"}
    assert f"{key_of(SPACE.points[1])} does not compile" in capsys.readouterr().err


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_an_interrupted_run_loses_no_trial_and_resumes(sent, status):
    process = subprocess.Popen(command_line("tune", *SQRT_OPTIONS), stderr=subprocess.PIPE, start_new_session=True)
    wait_until(lambda: records.read(store.user_logs()).records)
    children = psutil.Process(process.pid).children(recursive=True)
    (os.killpg if sent == signal.SIGINT else os.kill)(process.pid, sent)
    assert b"Traceback" not in process.communicate(timeout=120)[1]  # the pipe closes once its children are gone too
    assert (process.returncode, bool(children)) == (status, True)
    finished = recorded_trials()
    assert not any(trial.error for trial in finished)
    assert not user_modules().exists()

    tuning.tune(**ONLY_SQRT, trials=len(finished) + 1)
    assert recorded_trials()[:-1] == finished
    assert next_process_schedule()["trials"] == len(finished) + 1


def test_two_tuners_at_once_share_the_work():
    commands = [command_line("tune", *SQRT_OPTIONS, "--trials", trials) for trials in (2, 3)]
    assert [process.wait(120) for process in list(map(subprocess.Popen, commands))] == [0, 0]
    assert len({key_of(trial.decisions) for trial in recorded_trials()}) == len(recorded_trials()) == 3
    assert next_process_schedule()["trials"] == 3


@pytest.fixture(scope="module")
def tracker():
    """With two servers under the key "cpus", all on loopback."""
    tracker = Tracker("127.0.0.1", port=29190, port_end=29290, silent=True)
    address = ("127.0.0.1", tracker.port)
    servers = [rpc.Server("127.0.0.1", 29300, 29400, tracker_addr=address, key="cpus", silent=True) for _ in range(2)]
    try:
        wait_until(lambda: len(rpc.connect_tracker(*address).summary()["server_info"]) == 2)
        yield tracker
    finally:
        for process in (*servers, tracker):
            process.terminate()


def test_a_fleet_measures_on_after_a_crash_and_tvmops_opens_no_port(tracker, replace_programs, monkeypatch):
    replace_programs("crashes")
    listening, real = [], store.add

    def add(*arguments):
        ours = [psutil.Process(), *(c for c in psutil.Process().children() if "tvmops.tuning" in str(c.cmdline()))]
        listening.append([c for process in ours for c in process.net_connections() if c.status == psutil.CONN_LISTEN])
        real(*arguments)

    monkeypatch.setattr(store, "add", add)
    fleet = ["--fleet", f"127.0.0.1:{tracker.port}/cpus", "--device", HERE.name]
    assert main(["tune", *SQRT_OPTIONS, "--trials", "3", *fleet]) == 0
    assert listening == [[]] * 4
    schedule = next_process_schedule()
    assert (schedule["origin"], schedule["trials"], schedule["failed"]) == ("user", 3, 1)


def test_a_fleet_that_cannot_serve_is_explained(tracker):
    fleet = tuning.Fleet("127.0.0.1", tracker.port, "cpus")
    with pytest.raises(TvmopsError, match=r"no server with the key 'gpus'.*cpus"):
        tuning.tune(**ONLY_SQRT, fleet=fleet._replace(key="gpus"))
    with pytest.raises(TvmopsError, match="give --device"):
        tuning.tune(**ONLY_SQRT, fleet=fleet)
    with pytest.raises(TvmopsError, match="server has no GPU"):
        tuning.tune("cuda", **ONLY_SQRT, fleet=fleet)
    with socket.socket() as deaf, pytest.raises(TvmopsError, match="no RPC tracker answers"):
        deaf.bind(("127.0.0.1", 0))
        tuning.tune(**ONLY_SQRT, fleet=fleet._replace(port=deaf.getsockname()[1]))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"ops": "j2"}, "unknown op: j2"),
        ({"ops": "j0", "dtypes": "int8"}, "leave no kernel"),
        ({"target": "tpu"}, "'cpu' or 'cuda'"),
        ({"trials": 0}, "trials must be"),
        ({"timeout": float("nan")}, "timeout must be"),
        ({"isa": "cuda"}, "instruction set"),
        ({"search": "best"}, "search must be"),
        ({"device": "mine"}, "only for a fleet"),
    ],
)
def test_bad_options_are_refused(options, named):
    with pytest.raises(TvmopsError, match=named):
        tuning.tune(**options)


def test_words_ignore_case():
    words = {"modes": "GRAD", "isa": TARGET.name.upper(), "search": "Random"}
    result = tuning.tune("CPU", "TRIL", ["Float32"], 1, **words, logs="x")
    assert {name: each["trials"] for name, each in result["kernels"].items()} == {"tril.grad.float32": 1}


def test_an_option_that_an_action_would_ignore_is_refused(capsys):
    assert main(["tune", "--reset", "--logs", "elsewhere"]) == 1
    assert "--logs has no meaning" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["tune", "compare"])
def test_without_the_compiler_the_extra_is_named(command):
    assert "tvmops[compiler]" in run(*command_line(command, hidden=COMPILER), check=False).stderr


@pytest.mark.parametrize(("op", "dtype"), [("hypot", "float32"), ("sincos", "float32"), ("sqrt", "complex128")])
def test_an_operator_of_any_signature_is_tuned(op, dtype, tmp_path):
    (result,) = tuning.tune(ops=op, dtypes=dtype, modes="value", trials=1, logs=tmp_path / "logs")["kernels"].values()
    assert (result["trials"], result["failed"], list(result["decisions"])) == (1, 0, ["small", "cache", "memory"])
