"""Tuning, comparing and kits for a GPU, through the fake driver. On its clock a kernel takes 1 ms and a launch 3."""

import json
import platform
import random
from pathlib import Path

import pytest
from programs import run
from tuning_helpers import (
    COMPILER,
    FAKE_GPU,
    ONLY_SQRT,
    SQRT,
    TRIL,
    command_line,
    own_home,  # noqa: F401
    user_records,
    won,
)
from tvm import rpc

from tvmops import TvmopsError, tuning
from tvmops.abi.kernels import Kernel
from tvmops.abi.manifest import Manifest, user_modules
from tvmops.abi.targets import TARGETS
from tvmops.compiler.cuda import nvrtc
from tvmops.runtime import driver, identity
from tvmops.tuning import kit, records, remote, sizes, store, timer
from tvmops.tuning.candidates import compile_candidates
from tvmops.tuning.points import points_of
from tvmops.tuning.records import Device, key_of
from tvmops.tuning.space import space_of
from tvmops.tuning.worker import Candidate

CUDA = TARGETS["cuda"]


def all_seconds(known):
    return {each for record in known for timing in record.timings.values() for each in timing.seconds}


def spanning(space):
    """The first and the last point of each loop structure."""
    return [points_of([design])[place] for design in space.designs for place in (0, -1)]


def test_tuning_times_kernels_and_not_launches_and_builds_for_the_gpu_at_hand(driver_log, monkeypatch):
    monkeypatch.setenv("FAKE_GPUS", "7.5")
    driver.call("cuInit", 0)  # so the compiler's forked workers fail if they touch the driver
    result = tuning.tune("cuda", **ONLY_SQRT, trials=2)
    assert result["device"]["name"] == "Fake GPU 0 (sm_75)"
    assert (result["kernels"][SQRT.name]["trials"], result["kernels"][SQRT.name]["failed"]) == (2, 0)
    assert all_seconds(user_records()) == {1e-3}
    assert {launch.image for launch in driver_log.launches} == {"sm_75"}
    assert driver_log.calls.count("cuGraphInstantiateWithFlags") == driver_log.calls.count("cuGraphExecDestroy") > 0
    assert "sm_75" in Manifest.read(user_modules() / "cuda").architectures


def test_compare_times_each_schedule_and_the_copy_in_graphs():
    report = tuning.compare("cuda", **ONLY_SQRT, schedules={"wide": {"threads": 512}}, elements=[3000], rounds=2)
    assert [(row["schedule"], row["seconds"], row["share_of_copy"]) for row in report["results"]] == [
        (name, 1e-3, pytest.approx(1)) for name in ("default", "naive", "wide")
    ]


def test_a_fleets_server_runs_the_timer_without_tvmops(tmp_path):
    """TVM's own CUDA runtime cannot run on the fake driver, so the timer gets addresses, which it copies between."""
    space = space_of(SQRT, CUDA)
    (program,) = compile_candidates(FAKE_GPU, {"default": space.by_size({})}, tmp_path).values()
    server = rpc.Server("127.0.0.1", 29400, 29500, silent=True)
    try:
        hardware = object.__new__(remote.Remote)
        hardware.device, hardware._session, hardware._modules = "cuda", rpc.connect("127.0.0.1", server.port), {}
        assert hardware.turn(Candidate(program.library, timer.COPY), (0, 0, 0))() == 1e-3
    finally:
        server.terminate()


def test_a_drivers_failure_is_named_and_blamed_on_no_candidate(monkeypatch):
    monkeypatch.setenv("FAKE_FAILURE", "cuGraphInstantiateWithFlags 2")
    with pytest.raises(TvmopsError, match=r"even the default.*cuGraphInstantiateWithFlags: CUDA_ERROR_OUT_OF_MEMORY"):
        tuning.tune("cuda", **ONLY_SQRT, trials=1)
    assert user_records() == []


def test_a_kit_needs_only_nvrtc_and_a_c_compiler():
    points = spanning(space_of(TRIL, CUDA))[1:]
    for number, point in enumerate(points):
        store.add(store.SHIPPED_LOGS, won(point, kernel=TRIL, device=Device(f"GPU {number} (sm_80)", "cuda")))
    tuning.pack_kit("kit.zip", "cuda", "tril", "int64", trials=len(points))
    start = "import tvmops.tuning.sizes as s; s.BYTES['cuda'] = s.Bytes(*{}); ".format(tuple(sizes.BYTES["cuda"]))
    python, option, program, *words = command_line("tune", "--run", "kit.zip", "--json", hidden=COMPILER)
    printed = run(python, option, start + program, *words, PATH="/usr/bin:/bin", CUDA_HOME="").stdout
    assert json.loads(printed)["device"] == FAKE_GPU._asdict()
    results = records.read_given(Path("kit.jsonl"))
    assert [(trial.decisions, trial.error) for trial in records.trials(results)] == [(point, None) for point in points]
    assert all_seconds(results) == {1e-3}


def test_what_a_kit_lacks_is_named(monkeypatch):
    tuning.pack_kit("kit.zip", "cuda", **ONLY_SQRT, trials=1)
    for change, named in [
        (lambda patch: patch.setattr(platform, "machine", lambda: "riscv64"), "pack it on one that is riscv64"),
        (lambda patch: patch.setattr(kit, "source_digest", str), "another release"),
        (lambda patch: patch.setenv("CC", "absent"), "needs a C compiler"),
    ]:
        with monkeypatch.context() as patch, pytest.raises(TvmopsError, match=named):
            change(patch)
            tuning.run_kit("kit.zip")


@pytest.mark.parametrize("call", [tuning.tune, tuning.compare])
def test_without_nvrtc_the_extra_is_named(monkeypatch, call):
    monkeypatch.setattr(nvrtc, "nvrtc_version", lambda: None)
    with pytest.raises(TvmopsError, match=r"tvmops\[cuda\]"):
        call("cuda", **ONLY_SQRT)


def test_gpus_of_two_models_are_not_taken_for_one(monkeypatch):
    monkeypatch.setenv("FAKE_GPUS", "8.9,8.9")
    with pytest.raises(TvmopsError, match="CUDA_VISIBLE_DEVICES"):
        identity.device_name("cuda")
    with pytest.raises(TvmopsError, match="cuInit failed: CUDA_ERROR_INVALID_VALUE"):
        driver.call("cuInit", 1)


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setattr(driver, "LIBRARY", "libabsent.so")
    driver._library.cache_clear()
    with pytest.raises(TvmopsError, match="no NVIDIA driver"):
        tuning.tune("cuda", **ONLY_SQRT)


def test_nvrtc_compiles_cuda_candidates(tmp_path):
    space = space_of(Kernel("i0e", "vjp", "bfloat16"), CUDA)
    points = [*spanning(space)[2:3], random.Random(0).choice(space.points)]
    assert len(compile_candidates(FAKE_GPU, {key_of(point): space.function(point) for point in points}, tmp_path)) == 2


def test_a_gpus_winners_are_built_for_it_on_a_machine_without_one(tmp_path):
    space = space_of(TRIL, CUDA)
    winners = [won(point, kernel=TRIL, device=FAKE_GPU)[i] for i, point in enumerate(spanning(space)[1::2], 1)]
    records.append(tmp_path / "results.jsonl", winners)
    tuning.import_logs("results.jsonl")
    manifest = Manifest.read(user_modules() / "cuda")
    (tuned,) = manifest.kernels[TRIL.name]["tuned"]
    assert manifest.architectures == ["sm_80", "sm_89", "sm_90"]
    assert [each["walk"] for each in tuned["schedule"]["decisions"].values()] == ["blocks", "grid-stride", "tiles"]
