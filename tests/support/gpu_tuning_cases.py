"""Tuning, comparing and a kit on a real GPU. test_gpu.py imports these."""

import numpy as np
import pytest

import tvmops
from tvmops import tuning
from tvmops.abi.manifest import Manifest, home, user_modules
from tvmops.runtime.driver import architectures
from tvmops.tuning import records

K1E = {"ops": "k1e", "dtypes": "float32", "modes": "value"}


@pytest.fixture
def tuning_home(tmp_path, monkeypatch):
    (tmp_path / "objects").symlink_to(home() / "objects")
    monkeypatch.setenv("TVMOPS_HOME", str(tmp_path))
    return tmp_path


def outcomes(result):
    return [(kernel["trials"], kernel["failed"]) for kernel in result["kernels"].values()]


def test_tune_builds_its_winners_for_this_gpu(tuning_home):
    assert outcomes(tuning.tune("cuda", **K1E, trials=6, sample=np.linspace(0.1, 30, 1 << 16))) == [(6, 0)]
    manifest = Manifest.read(user_modules() / "cuda")
    assert manifest.kernels["k1e.value.float32"]["tuned"][0]["schedule"]["origin"] == "user"
    assert set(architectures()) <= set(manifest.architectures)


def test_compare_times_every_schedule_and_a_copy(tuning_home):
    report = tuning.compare("cuda", **K1E, schedules={"wide": {"threads": 512}})
    assert report["failures"] == []
    assert [row["schedule"] for row in report["results"]].count("wide") == 3
    assert all(row["share_of_copy"] > 0 for row in report["results"])


def test_a_jitted_function_is_tuned(tuning_home):
    f = tvmops.jit(lambda x, y: tvmops.sum(tvmops.j0(x) * y, 0))
    x = np.linspace(0, 30, 200 * 300, dtype="float32").reshape(200, 300)
    assert set(outcomes(tvmops.tune(f, x, x[0], target="cuda", trials=2))) == {(2, 0)}


def test_a_kit_is_packed_run_and_imported(tuning_home):
    tuning.pack_kit(kit := tuning_home / "kit.zip", "cuda", "tril", "int64", trials=4)
    tuning.run_kit(kit, results := tuning_home / "results.jsonl")
    assert [trial.error for trial in records.trials(records.read_given(results))] == [None] * 4
    assert tuning.import_logs(results)["modules"] == [str(user_modules() / "cuda")]
