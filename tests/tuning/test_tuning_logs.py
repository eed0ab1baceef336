"""The log format, and how records become modules: by device, by content, and never by running what a file says."""

import errno
import json
import sys

import pytest
from programs import ROOT, run, run_python
from tuning_helpers import (
    ELSEWHERE,
    HERE,
    SPACE,
    SQRT,
    TARGET,
    TRIL,
    made_up,
    next_process_schedule,
    own_home,  # noqa: F401
    user_records,
    won,
    written,
)

from tvmops import TvmopsError, tuning
from tvmops.abi.digests import PACKAGE
from tvmops.abi.kernels import Kernel, catalogue
from tvmops.abi.manifest import FILE_NAME, Manifest, home, user_modules
from tvmops.abi.targets import TARGETS
from tvmops.cli import main
from tvmops.compiler import toolchain
from tvmops.runtime import modules
from tvmops.runtime.host import this_host
from tvmops.schedules import cpu
from tvmops.tuning import migration, records, renew, store
from tvmops.tuning.build import build
from tvmops.tuning.history import History, chosen, why_stale
from tvmops.tuning.records import Device
from tvmops.tuning.search import first_candidates
from tvmops.tuning.space import kernel_content, space_of

FAST, OTHER = SPACE.points[1], SPACE.points[4]
H100 = Device("NVIDIA H100 80GB HBM3 (sm_90)", "cuda")
# As the first release wrote it. Every later release must read this line.
FORMAT_1 = (
    b'{"format":1,"kind":"trial","device":{"name":"A CPU","target":"avx2"},"kernel":"j0.vjp.float64","content":"ab",'
    b'"tvm":"0.27.0","time":5.5,"decisions":{"lanes":8,"unroll":2},'
    b'"timings":{"small":{"shape":[500],"seconds":[2e-06,1e-06],"default_seconds":[3e-06,4e-06]}},"error":null}'
)


def edited(**changes):
    return json.dumps(json.loads(FORMAT_1) | changes).encode()


def timed(**changes):
    return edited(timings={"small": json.loads(FORMAT_1)["timings"]["small"] | changes})


DAMAGE = {
    "not a line of JSON": FORMAT_1[:100],
    "in UTF-8": b"\x80\x04pickle",
    "JSON in": b"[" * 100_000,
    "no format": b"[1]",
    "format 2": edited(format=2),
    "kernel '../../x'": edited(kernel="../../x"),
    "target '../x'": edited(device={"name": "A", "target": "../x"}),
    "device is not a short line": edited(device={"name": "\x1b[2J", "target": "avx2"}),
    "decision is not": edited(decisions={"lanes": ["Split", 8]}),
    "its decision": edited(decisions={"unroll": True}),
    "time is not": edited(time=float("nan")),
    "seconds are not positive": timed(seconds=[0]),
    "default_seconds are not": timed(default_seconds=[float("inf")]),
    "shape are not": timed(shape=[]),
    "unknown size": edited(timings={"narrow": json.loads(FORMAT_1)["timings"]["small"]}),
    "default is of the wrong type": timed(default=[8]),
    "sample is not": edited(sample=7),
    "timings or an error": edited(timings={}),
}


def test_the_first_format_is_read_and_written():
    record = records.parse(FORMAT_1)
    assert (record.kernel, record.decisions) == (Kernel("j0", "vjp", "float64"), {"lanes": 8, "unroll": 2})
    assert record.timings["small"].speedup == pytest.approx(3)
    assert record.line().encode() == FORMAT_1


def test_records_of_a_triangles_second_derivative_are_passed_over(tmp_path):
    retired = json.dumps(json.loads(FORMAT_1) | {"kernel": "tril.grad2.float16"}, separators=(",", ":"))
    (path := tmp_path / "log.jsonl").write_bytes(b"\n".join([retired.encode(), FORMAT_1]))
    assert records.read(path) == ([records.parse(FORMAT_1)], [])


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_damaged_line_is_named_and_the_others_are_read(tmp_path, fault):
    (path := tmp_path / "log.jsonl").write_bytes(b"\n".join([FORMAT_1, DAMAGE[fault], FORMAT_1]))
    log = records.read(path)
    assert len(log.records) == 2
    assert len(log.damage) == 1
    assert log.damage[0].startswith(f"{path}, line 2: ")
    assert fault in log.damage[0]


def test_a_record_keeps_its_default_and_its_sample():
    record = made_up("winner", FAST, {"small": 2}, sample="0a1b")
    assert records.parse(record.line().encode()) == record
    assert record.timings["small"].default == SPACE.defaults["small"]


def test_a_log_that_windows_saved_is_read(tmp_path):
    (path := tmp_path / "log.txt").write_bytes(b"\xef\xbb\xbf" + FORMAT_1 + b"\r\n\r\n" + FORMAT_1 + b"\r\n")
    assert records.read(path) == ([records.parse(FORMAT_1)] * 2, [])


def test_a_line_cut_short_does_not_spoil_the_next(tmp_path):
    (path := tmp_path / "log.jsonl").write_bytes(FORMAT_1[:50])
    assert records.read(written(path, won(FAST))).records == won(FAST)


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "log.jsonl").open("wb") as file:
        file.truncate(records.LARGEST_FILE + 1)
    with pytest.raises(TvmopsError, match="larger than a log may be"):
        tuning.import_logs(file.name)


def test_a_full_disk_leaves_the_log_as_it_was(tmp_path):
    path = written(tmp_path / "log.jsonl", won(FAST))
    before = path.read_bytes()
    program = f"""
import pathlib, resource, sys
from tvmops.tuning import records
resource.setrlimit(resource.RLIMIT_FSIZE, ({len(before) + 100},) * 2)
records.append(path := pathlib.Path(sys.argv[1]), records.read(path).records)
"""
    assert "What it held is kept" in run(sys.executable, "-c", program, path, check=False).stderr
    assert path.read_bytes() == before


def test_a_full_disk_leaves_the_module_as_it_was(tmp_path, monkeypatch):
    tuning.import_logs(written(tmp_path / "first.jsonl", won(FAST)))
    before = {path: path.read_bytes() for path in (user_modules() / TARGET.name).iterdir()}

    def link_in_part(target, objects, output):
        output.write_bytes(b"\x7fELF")
        raise OSError(errno.ENOSPC, "No space left on device")

    second = written(tmp_path / "second.jsonl", won(OTHER, time=2000.0))
    with monkeypatch.context() as patch, pytest.raises(TvmopsError, match=r"records are saved.*No space"):
        patch.setattr(toolchain, "link", link_in_part)
        tuning.import_logs(second)
    assert {path: path.read_bytes() for path in (user_modules() / TARGET.name).iterdir()} == before
    assert tuning.import_logs(second)["added"] == 0
    assert next_process_schedule()["decisions"]["cache"] == OTHER


def test_a_devices_name_never_becomes_a_path(tmp_path):
    tuning.import_logs(written(tmp_path / "log.jsonl", won(FAST, device=Device("../../../$(x) /y", TARGET.name))))
    (file,) = records.files_of(home())
    assert file.parent.parent == store.user_logs()
    assert file.parent.name.replace("-", "").isalnum()


@pytest.mark.parametrize(
    ("decisions", "changes", "reason"),
    [
        (FAST, {"content": "0" * 24}, "the formula has changed"),
        (FAST, {"tvm": "0.1"}, "made with TVM 0.1"),
        (FAST | {"lanes": 10**9}, {}, "outside the search space"),
        (FAST | {"lanes": "__import__('os').abort()"}, {}, "outside the search space"),
        (FAST | {"unknown": 1}, {}, "outside the search space"),
    ],
)
def test_stale_records_are_kept_and_reported_but_never_built(tmp_path, capsys, decisions, changes, reason):
    stale = won(decisions, **changes)
    assert tuning.import_logs(written(tmp_path / "log.jsonl", stale))["modules"] == []
    assert f"4 records are kept but not used: {reason}" in capsys.readouterr().err
    assert user_records() == stale
    assert tuning.status()["logs"][0]["stale"] == {reason: 4}
    assert "tuned" not in build([TARGET], [SQRT], user_modules())[0].manifest.kernels[SQRT.name]


@pytest.fixture
def gains_a_decision(monkeypatch):
    """Puts a choice before the CPU schedule's others. Records that lack it did as its option "old" does."""
    real = cpu.schedule

    def gain(options, **by_size):
        def schedule(sch, target, choose):
            choose(sch, "new", options, **by_size)
            real(sch, target, choose)

        monkeypatch.setattr(cpu, "schedule", schedule)
        monkeypatch.setitem(migration._BEFORE_IT_WAS_A_DECISION, "new", "old")
        space_of.cache_clear()

    yield gain
    space_of.cache_clear()


def test_a_winner_is_still_built_when_its_space_gains_a_decision(tmp_path, gains_a_decision):
    log = written(tmp_path / "log.jsonl", earlier := won(FAST))
    gains_a_decision(["old", "other"])
    tuning.import_logs(log)
    assert tuning.status()["logs"][0]["stale"] == {}
    assert next_process_schedule()["decisions"]["cache"] == FAST | {"new": "old"}
    assert user_records() == earlier


def test_a_winner_over_an_older_default_is_tried_first_and_shown_but_not_built(tmp_path, gains_a_decision, capsys):
    log = written(tmp_path / "log.jsonl", won(FAST))
    gains_a_decision(["old", "other"], memory="other")
    tuning.import_logs(log)
    assert "2 records are kept but not used: the default has changed" in capsys.readouterr().err
    assert list(next_process_schedule()["decisions"]) == ["small", "cache"]
    rows = tuning.compare(ops="sqrt", dtypes="float32", recorded=True)["results"]
    assert [row["stale"] for row in rows] == [None, None, "the default has changed"]
    assert [row["speedup"] for row in rows] == pytest.approx([1.25] * 3)

    result = tuning.tune(ops="sqrt", dtypes="float32", modes="value", trials=1)["kernels"][SQRT.name]
    trial = user_records()[4]
    assert (trial.kind, trial.decisions) == ("trial", FAST | {"new": "old"})
    assert [timing.default["new"] for timing in trial.timings.values()] == ["old", "old", "other"]
    assert list(result["decisions"]) == ["small", "cache", "memory"]


def test_a_record_must_have_raced_the_default_of_its_own_cpu():
    """On Intel's, the default refines a root from an estimate."""
    epyc, xeon = Device("AMD EPYC (family 26, model 2)", "avx512"), Device("INTEL(R) XEON(R) (family 6)", "avx512")
    usual = made_up("winner", space_of(SQRT, TARGETS["avx512"]).default, {"cache": 1}, device=epyc)
    assert [why_stale(usual._replace(device=device)) for device in (epyc, xeon)] == [None, "the default has changed"]
    assert why_stale(made_up("winner", usual.decisions, {"cache": 1.1}, device=xeon)) is None


def test_a_stale_winner_leads_to_the_closest_candidate_and_this_devices_comes_first():
    theirs, ours = won(OTHER, device=ELSEWHERE), won(FAST | {"gone": 3}, content="0" * 24)
    first = first_candidates(SPACE, [History(theirs + ours)], HERE)
    assert first[:6] == [FAST] * 3 + [OTHER] * 3


def variant_on(device, monkeypatch, shipped):
    monkeypatch.setattr(modules, "known_device_name", lambda kind: device.name)
    return modules.choose("cpu", this_host(), user_modules(), shipped).holder(SQRT).variant(SQRT)


def test_a_wheel_carries_shipped_winners_for_their_own_device_only(tmp_path, monkeypatch):
    store.add(store.SHIPPED_LOGS, won(FAST, device=ELSEWHERE))
    store.add(store.user_logs(), won(OTHER))
    build([TARGET], [SQRT], wheel := tmp_path / "wheel")
    here, there = (variant_on(device, monkeypatch, wheel) for device in (HERE, ELSEWHERE))
    assert here["schedule"] == {"origin": "default"}
    assert [there["schedule"][key] for key in ("origin", "device", "trials")] == ["shipped", ELSEWHERE.name, 1]
    assert here["symbol"] != there["symbol"]


def test_the_users_winners_come_first_until_a_reset(tmp_path, capsys):
    store.add(store.SHIPPED_LOGS, won(FAST))
    tril = won(space_of(TRIL, TARGET).points[1], kernel=TRIL)
    tuning.import_logs(written(tmp_path / "log.jsonl", won(OTHER) + tril))
    schedule = next_process_schedule()
    assert (schedule["origin"], schedule["device"], schedule["decisions"]["small"]) == ("user", HERE.name, OTHER)

    log = store.log_path(store.user_logs(), HERE, "sqrt")
    log.write_bytes(log.read_bytes() + edited(format=2))
    assert main(["tune", "--reset", "--ops", "sqrt", "--json"]) == 0
    schedule = next_process_schedule()
    assert (schedule["origin"], schedule["decisions"]["small"]) == ("shipped", FAST)
    assert records.read(store.user_logs()).records == tril
    assert log.read_bytes() == edited(format=2)
    assert tuning.import_logs(json.loads(capsys.readouterr().out)["backup"])["added"] == 4


def test_kernels_with_one_content_share_their_records(tmp_path):
    tuning.import_logs(written(tmp_path / "log.jsonl", won(space_of(TRIL, TARGET).points[1], kernel=TRIL)))
    assert Manifest.read(user_modules() / TARGET.name).kernels["tril.value.float64"]["tuned"]
    assert tuning.reset(dtypes="float64")["records"] == 4


def test_logs_pass_to_another_machine(tmp_path, monkeypatch):
    store.add(store.user_logs(), won(FAST, device=ELSEWHERE))
    assert main(["tune", "--export", "mine.jsonl"]) == 0
    assert main(["tune", "--export", "mine.jsonl"]) == 1
    tuning.reset()
    assert main(["tune", "--import", "mine.jsonl", "mine.jsonl"]) == 0
    assert user_records() == won(FAST, device=ELSEWHERE)
    schedule = next_process_schedule()
    assert (schedule["origin"], schedule["reason"]) == ("default", "no tuning logs for this device")
    assert variant_on(ELSEWHERE, monkeypatch, tmp_path)["schedule"]["origin"] == "user"


def test_an_older_winner_does_not_displace_a_newer(tmp_path):
    store.add(store.user_logs(), [*won(FAST, time=9.0), made_up("winner", OTHER, {"small": 2}, time=8.0)])
    assert chosen(History(user_records()).of(SQRT, HERE))["small"] == FAST


@pytest.mark.parametrize("tuned", [[{"symbol": "absent", "schedule": {"device": HERE.name}}], [{}], 7, ["x"]])
def test_a_damaged_tuned_module_never_stops_inference(tmp_path, tuned):
    tuning.import_logs(written(tmp_path / "log.jsonl", won(FAST)))
    manifest = json.loads((path := user_modules() / TARGET.name / FILE_NAME).read_text())
    manifest["kernels"][SQRT.name]["tuned"] = tuned
    path.write_text(json.dumps(manifest))
    assert next_process_schedule()["module"] == "shipped"
    assert tuning.reset()["records"] == 4


def test_status_names_damage(capsys):
    store.add(store.user_logs(), won(FAST))
    log = store.log_path(store.user_logs(), HERE, "sqrt")
    log.write_bytes(b"oops\n" + log.read_bytes())
    assert main(["tune", "--status"]) == 0
    text = capsys.readouterr().out
    assert HERE.name in text
    assert f"{log}, line 1" in text


@pytest.mark.parametrize(("content", "named"), [(None, "does not exist"), (b"", "empty"), (b"a,b\n", "line 1")])
def test_a_file_without_records_stops_the_whole_import(tmp_path, content, named):
    if content is not None:
        (tmp_path / "bad").write_bytes(content)
    with pytest.raises(TvmopsError, match=named):
        tuning.import_logs(written(tmp_path / "good.jsonl", won(FAST)), tmp_path / "bad")
    assert user_records() == []


@pytest.fixture(scope="module")
def shipped():
    log = records.read(PACKAGE / "tuning_logs")
    assert log.damage == []
    assert sum(path.stat().st_size for path in records.files_of(PACKAGE / "tuning_logs")) < 4e6
    return log.records


def test_the_shipped_logs_are_current_and_cover_every_real_value_of_their_operators(shipped):
    """A GPU's may be stale, since most machines cannot renew them."""
    history = History(record for record in shipped if record.device.target != "cuda")
    assert not history.stale(), "run python -m tvmops.tuning.renew"
    for device in {record.device for record in history.records}:
        tuned = {file.stem for file in (PACKAGE / "tuning_logs" / store.folder_name(device)).iterdir()}
        assert len(tuned) >= 36, "an operator has lost its log"
        values = [k for k in catalogue(tuned) if k.mode == "value" and not k.signature.is_complex(k.dtype)]
        sizes = {kernel: space_of(kernel, TARGET).shapes.keys() for kernel in values}
        assert [kernel.name for kernel in sizes if chosen(history.of(kernel, device)).keys() != sizes[kernel]] == []


def test_renewing_drops_only_this_devices_stale_records(monkeypatch):
    theirs = won(OTHER, device=ELSEWHERE, content="0" * 24)
    store.add(store.SHIPPED_LOGS, won(OTHER, content="0" * 24) + theirs)
    only_sqrt = {"ops": "sqrt", "dtypes": "float32", "modes": "value", "trials": 1}
    monkeypatch.setattr(renew, "tune", lambda **options: tuning.tune(**options | only_sqrt))
    renew.main()
    kept = records.read(store.SHIPPED_LOGS).records
    assert [record for record in kept if why_stale(record)] == theirs
    assert [record.decisions for record in records.trials(History(kept).of(SQRT, HERE))] == [OTHER]


def test_the_defaults_of_earlier_releases_are_known(shipped):
    """Where the default won, a record of 0.2.0 shows what it was."""
    earlier = shipped + records.read_given(ROOT / "tests" / "cases" / "tuning_log_0.2.0.jsonl")
    unchanged = (each for each in earlier if each.kind == "winner" and each.content == kernel_content(each.kernel))
    known = [(each, timing) for each in unchanged for timing in each.timings.values() if timing.is_default]
    assert {record.device.target for record, timing in known if timing.default is None} == {"cuda", "avx512"}
    for record, timing in known:
        assert migration.default_of(space_of(record.kernel, TARGETS[record.device.target]), timing) == record.decisions


def test_a_log_of_the_last_release_opens_whole(tmp_path):
    path = ROOT / "tests" / "cases" / "tuning_log_0.2.0.jsonl"
    assert tuning.import_logs(path)["added"] == len(lines := path.read_text().splitlines())
    tuning.export_logs(tmp_path / "again.jsonl")
    assert sorted((tmp_path / "again.jsonl").read_text().splitlines()) == sorted(lines)
    rows = tuning.compare(ops="sqrt,k1e,kv,tril", dtypes="float32", recorded=True)["results"]
    assert len(rows) == sum('"winner"' in line for line in lines)


def test_the_h100s_winners_are_shown_and_lead_the_next_search(shipped, monkeypatch):
    monkeypatch.setattr(store, "SHIPPED_LOGS", PACKAGE / "tuning_logs")
    kernel = Kernel("k1", "value", "float64")
    (winner,) = (r for r in shipped if (r.kernel, r.kind, r.device, *r.timings) == (kernel, "winner", H100, "memory"))
    small, _, memory = tuning.compare("cuda", "k1", "float64", recorded=True)["results"]
    assert (memory["recorded_on"], round(memory["speedup"], 2), memory["stale"]) == (str(H100), 1.06, why_stale(winner))
    assert (small["times_launches"], memory["times_launches"]) == (True, False)
    first = first_candidates(space_of(kernel, TARGETS["cuda"]), [History(shipped)], H100)[0]
    assert (first["threads"], first["lanes"]) == (128, 4)


def test_reading_a_log_needs_no_compiler():
    program = "import sys, tvmops.tuning.records, tvmops.cli; tvmops.cli.build_parser(); print('tvm' in sys.modules)"
    assert run_python("-c", program).stdout.strip() == "False"
