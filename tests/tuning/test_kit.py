"""Pack, run and import. The CPU is the device."""

import io
import json
import zipfile

import numpy as np
import pytest
from programs import run
from tuning_helpers import (
    COMPILER,
    HERE,
    ONLY_SQRT,
    OTHERS,
    SQRT_OPTIONS,
    command_line,
    made_up,
    next_process_schedule,
    own_home,  # noqa: F401
    user_records,
)

from tvmops import TvmopsError, tuning
from tvmops.cli import main
from tvmops.tuning import kit, samples, selection, store
from tvmops.tuning.records import key_of


def candidates_in(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(kit.INDEX))["kernels"][0]["candidates"]


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_a_kit_runs_without_the_compiler_and_its_results_guide_the_next(tmp_path):
    assert main(["tune", "--pack", "first.zip", *SQRT_OPTIONS, "--trials", "4"]) == 0
    run(*command_line("tune", "--run", "first.zip", hidden=COMPILER), TVMOPS_HOME=tmp_path / "there", PATH="")
    assert not (tmp_path / "there").exists()
    assert tuning.import_logs("first.jsonl")["added"] == 4 + 3
    schedule = next_process_schedule()
    assert (schedule["origin"], schedule["device"], schedule["trials"]) == ("user", HERE.name, 4)

    assert tuning.pack_kit("second.zip", **ONLY_SQRT, trials=3)["earlier_trials"] == 4
    assert len(set(map(key_of, candidates_in("first.zip") + candidates_in("second.zip")))) == 7


def test_a_kit_that_is_cut_off_keeps_its_results_and_resumes(tmp_path, capsys):
    tuning.pack_kit("kit.zip", **ONLY_SQRT, trials=3)
    tuning.run_kit("kit.zip", results := tmp_path / "results.jsonl")
    first, second, *_ = results.read_bytes().splitlines(keepends=True)
    results.write_bytes(first + second[:70])
    assert tuning.import_logs(results)["added"] == 1
    assert f"{results}, line 2" in capsys.readouterr().err

    assert [tuning.run_kit("kit.zip", results)["measured_now"] for _ in range(2)] == [1, 0]
    assert results.read_bytes().startswith(first)
    tuning.import_logs(results)
    assert [record.kind for record in user_records()] == ["trial"] * 3 + ["winner"] * 3


def test_bad_kits_and_bad_places_are_refused(tmp_path, monkeypatch):
    tuning.pack_kit(good := tmp_path / "good.zip", **ONLY_SQRT, trials=1)
    data = good.read_bytes()
    with zipfile.ZipFile(good) as archive:
        index = archive.read(kit.INDEX)
    for content, named in [
        (data[:-40], "not a kit"),
        (data[:500] + bytes([data[500] ^ 1]) + data[501:], "damaged"),
        (zipped({kit.INDEX: '{"format": 1}'}), "format 1.*pack it again"),
        (zipped({kit.INDEX: index}), "no item named '0.so'"),
        (zipped({kit.INDEX: index.replace(b"sqrt", b"cbrt"), "0.so": ""}), "has no cbrt"),
    ]:
        (tmp_path / "bad.zip").write_bytes(content)
        with pytest.raises(TvmopsError, match=named):
            tuning.run_kit("bad.zip")
    with pytest.raises(TvmopsError, match="holds no tuning records"):
        tuning.run_kit(good, results=good)
    with pytest.raises(TvmopsError, match="exists already"):
        tuning.pack_kit(good, **ONLY_SQRT)
    assert good.read_bytes() == data

    monkeypatch.setattr(kit, "LARGEST", 1000)
    with pytest.raises(TvmopsError, match="larger than a kit may be"):
        tuning.run_kit(good)
    with pytest.raises(TvmopsError, match="pack fewer"):
        tuning.pack_kit("large.zip", **ONLY_SQRT, trials=1)
    assert not (tmp_path / "large.zip").exists()


def test_a_kit_carries_its_sample(tmp_path):
    sample = np.linspace(0, 30, 5000)
    tuning.pack_kit("kit.zip", **ONLY_SQRT, trials=1, sample=sample)
    tuning.import_logs(tuning.run_kit("kit.zip")["results"])
    assert {record.sample for record in user_records()} == {samples.for_operators(sample).digest}
    assert tuning.pack_kit("same.zip", **ONLY_SQRT, trials=1, sample=sample)["earlier_trials"] == 1
    assert tuning.pack_kit("typical.zip", **ONLY_SQRT, trials=1)["earlier_trials"] == 0


@pytest.mark.parametrize("name", ["AMD EPYC", "Intel Xeon"])
def test_a_kit_and_a_tuner_race_the_default_of_the_cpu_that_they_run_on(monkeypatch, name):
    tuning.pack_kit("kit.zip", **ONLY_SQRT, trials=1)
    monkeypatch.setattr(selection, "device_name", lambda kind: name)
    tuning.import_logs(tuning.run_kit("kit.zip")["results"])
    tuning.tune(**ONLY_SQRT, trials=2, search="random")
    assert [(log["device"]["name"], log["trials"], log["stale"]) for log in tuning.status()["logs"]] == [(name, 2, {})]


def test_a_kit_with_fewer_candidates_says_why(capsys):
    store.add(store.user_logs(), [made_up("trial", point, {}, error="it crashed") for point in OTHERS[1:]])
    assert main(["tune", "--pack", "kit.zip", *SQRT_OPTIONS]) == 0
    assert "since the search space has only" in capsys.readouterr().out
