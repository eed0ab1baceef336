"""Tuning and comparing jitted functions. Where a test needs a certain winner, the clock is made up."""

import json
import sys

import numpy as np
import pytest
from cupy_helpers import cupy, from_cupy, launches, to_cupy  # noqa: F401
from graph_helpers import assert_same_bits, positive
from programs import run_python
from tuning_helpers import COMPILER, ELSEWHERE, FAKE_GPU, HERE, TARGET, own_home, user_records  # noqa: F401

import tvmops
from tvmops import TvmopsError, tuning
from tvmops.abi.targets import TARGETS
from tvmops.cli import main
from tvmops.compiler import fused
from tvmops.graph.stages import symbol_of
from tvmops.runtime import fused_kernels as libraries
from tvmops.runtime.identity import known_device_name
from tvmops.tuning import examples, records, samples, store
from tvmops.tuning.fused_space import FusedSpace
from tvmops.tuning.subjects import subject_of
from tvmops.tuning.worker import Worker

SOURCE = """
import numpy as np, tvmops

@tvmops.jit
def damped(x, rate=0.25):
    return x * x / (1 + rate * x)

example = (np.linspace(1, 2, 3001, dtype="float32"),)
"""
X = np.linspace(1, 2, 3001, dtype="float32")


@pytest.fixture(autouse=True)
def damped(tmp_path, monkeypatch):
    """As in a new process."""
    (tmp_path / "model.py").write_text(SOURCE)
    monkeypatch.setattr(libraries, "_loaded", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    exec(SOURCE, names := {})
    names["damped"].prepare((X,), {})[0].graph.cache.pop("runners", None)
    return names["damped"]


@pytest.fixture
def lead(monkeypatch):
    """Programs run and are checked, but every candidate seems `lead[0]` times as fast as the default."""
    factor, real = [2.0], Worker.time_in_turns

    def time_in_turns(self, kernel, programs, shapes, rounds, **options):
        timed = real(self, kernel, programs, shapes, min(rounds, 1), **options)
        return [[[1e-3 / factor[0] if place else 1e-3] * rounds for place in range(len(each))] for each in timed]

    monkeypatch.setattr(Worker, "time_in_turns", time_in_turns)
    return factor


@pytest.fixture
def loaded(monkeypatch):
    """The decisions of each library that calls load."""
    found, real = [], libraries._cached_library
    monkeypatch.setattr(libraries, "_cached_library", lambda *args: found.append(args[-1]) or real(*args))
    return found


def winner_of(result):
    (kernel,) = result["kernels"].values()
    return kernel["decisions"]["example"]


def loaded_without_the_compiler():
    program = f"""
import sys
sys.modules.update(dict.fromkeys({("torch", *COMPILER)}))
import json, model
from tvmops.runtime import fused_kernels as libraries
real, found = libraries._cached_library, []
libraries._cached_library = lambda *args: (real(*args), found.append(args[-1]))[0]
print(json.dumps([found, model.damped(*model.example).tobytes().hex()]))
"""
    return json.loads(run_python("-c", program).stdout)


def test_later_calls_take_the_winner_until_a_reset_and_again_after_an_import(damped, lead, loaded, monkeypatch):
    before = [damped(X), damped(X)][1]
    winner = winner_of(tvmops.tune(damped, X, trials=2))
    assert winner in [trial.decisions for trial in records.trials(user_records())]
    assert loaded == [{}, winner]
    assert damped._shortcuts.popitem()[1].runner.kernels == list(libraries._loaded.values())
    assert_same_bits(damped(X), before)
    assert loaded_without_the_compiler() == [[winner], before.tobytes().hex()]

    assert [(row["kernels"], row["trials"], row["stale"]) for row in tuning.status()["logs"]] == [(1, 2, {})]
    assert tuning.reset(ops="sqrt")["records"] == 0
    assert tuning.export_logs("mine.jsonl")["records"] == tuning.reset()["records"] == 3
    assert loaded[-1] == {}
    assert loaded_without_the_compiler() == [[{}], before.tobytes().hex()]
    tuning.import_logs("mine.jsonl")
    assert loaded[-1] == winner

    built, real = [], fused.build_library
    monkeypatch.setattr(fused, "build_library", lambda *args: built.append(args[3]) or real(*args))
    tvmops.export("model.tvmops", {"damped": lambda x: damped(x)}, ["float32"], [TARGET.name], gradients=False)
    assert list(built[0].values()) == [winner]


def test_a_rerun_resumes_and_on_other_shapes_a_winner_must_win_again(damped, lead):
    winner = winner_of(tvmops.tune(damped, X, trials=1))
    before = user_records()
    assert winner_of(tvmops.tune(damped, X, trials=1)) == winner
    assert user_records() == before
    lead[0] = 1.02
    default = winner_of(tvmops.tune(damped, X[:500], trials=1))
    assert [record.decisions for record in user_records()[2:]] == [winner, default] != [winner, winner]
    assert default["tile"] == 1024


def test_a_sample_is_the_example_and_other_values_are_measured_anew(damped, lead):
    np.save("x.npy", X)
    digest = tvmops.tune(damped, X, trials=1)["kernels"]["damped"]["sample"]
    before = user_records()
    assert main(["tune", "--function", "model.py:damped", "--sample", "x.npy", "--trials", "1"]) == 0
    assert user_records() == before
    assert tvmops.tune(damped, sample=X[::-1].copy(), trials=1)["kernels"]["damped"]["sample"] != digest
    assert len(records.read(store.user_logs()).records) == 2 * len(before)


def test_a_lone_operator_is_timed_on_its_example():
    for f, args, order in [
        (tvmops.j0, (X,), []),
        (tvmops.vjp(tvmops.j0), (X, -X), []),
        (tvmops.kv, (1.5, X), [1.5]),
        (tvmops.grad(tvmops.kv, argnums=1), (2 * X, X), (2 * X).tolist()),
    ]:
        assert [each.tolist() for each in samples.for_operators(subject_of(f, *args).sample)] == [X.tolist(), order]
    assert subject_of(tvmops.tril, np.ones((3, 3))).sample is None


def test_damaged_foreign_and_edited_records_never_break_a_call(damped, lead):
    winner = winner_of(tvmops.tune(damped, X, trials=1))
    (file,), last = records.files_of(store.user_logs()), user_records()[-1]
    good, expected = file.read_text(), damped(X).tobytes().hex()
    foreign = last._replace(device=ELSEWHERE, decisions={"tile": 512})
    for text, used in [(f"[]\n{good}{foreign.line()}\n{good[:50]}", winner), ("\0{", {})]:
        file.write_text(text)
        assert store.fused_winner(TARGET, last.kernel.op) == used
        assert tuning.status()["damage"]
    file.write_text(last._replace(decisions={"tile": 7, "interleave": "all"}).line())
    assert loaded_without_the_compiler() == [[{}], expected]
    libraries._loaded.clear()
    assert tvmops.jit(damped)(X[1:]).tobytes().hex() == expected[8:]
    file.write_text(last._replace(content="earlier").line())
    assert tuning.status()["logs"][0]["stale"] == {"fused by another release of tvmops": 1}


def test_a_candidate_that_gives_other_bits_is_refused(damped, lead, monkeypatch):
    other = tvmops.jit(lambda x, rate=0.25: x * (x / (1 + rate * x))).prepare((X,), {})[0].graph.program.stages[0]
    real = FusedSpace.function

    def function(space, decisions):
        wrong = FusedSpace(space.kernel, other.fusion, space.target, space.problem, space.traffics)
        return real(space if decisions == space.default else wrong, decisions)

    monkeypatch.setattr(FusedSpace, "function", function)
    assert tvmops.tune(damped, X, trials=1)["kernels"]["damped"]["speedup"] == {"example": 1.0}
    assert user_records()[0].error == "its results differ from the default schedule's"


@tvmops.jit(static_argnames="axis")
def normalised(x, weights, axis):
    return x * weights / tvmops.sum(x * weights, axis, keepdims=True)


def test_each_stage_is_tuned_on_what_it_really_gets(lead):
    x, weights = positive(40, 66, dtype="float16").T[::-2], positive(80, dtype="float16")[::2]
    before = normalised(x, weights, axis=1)
    given = examples.given_arguments(normalised, (x, weights), {"axis": 1})
    (last,) = list(examples.calls_of(given).values())[-1]
    libraries.kernels_of(given.graph.program.stages, "cpu")[-1](*last.arguments)
    assert_same_bits(np.sort(last.arguments[min(last.results)].view("float16")), np.sort(before, None))

    result = tvmops.tune(normalised, x, weights, kwargs={"axis": 1}, trials=1)["kernels"]
    assert {name: each["speedup"]["example"] for name, each in result.items()} == {
        "normalised.stage1": 2.0,
        "normalised.stage2": 2.0,
    }
    assert_same_bits(normalised(x, weights, axis=1), before)


def test_the_commands_tune_compare_and_plot(tmp_path, capsys):
    assert main(["tune", "--function", "model.py:damped", "--trials", "5", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["device"] == HERE._asdict()
    assert [(name, each["trials"], each["failed"]) for name, each in result["kernels"].items()] == [
        ("damped.float32", 5, 0)
    ]
    (tmp_path / "own.py").write_text("short = {'tile': 256}\nsame = {'tile': 1024}")
    compare = ["compare", "--function", "model:damped", "--rounds", "2"]
    assert (
        main(
            [
                *compare,
                "--sizes",
                "1k,4k",
                "--schedule",
                "own.py:same",
                "--schedule",
                "own.py:short",
                "--json",
                "--plot",
                "p.svg",
            ]
        )
        == 0
    )
    sys.modules.pop("model")
    rows = json.loads(capsys.readouterr().out)["results"]
    assert [(row["schedule"], *row["shape"]) for row in rows] == [
        (name, size) for size in (1000, 4000) for name in ("default", "naive", "user", "own.py:same", "own.py:short")
    ]
    assert all(row["speedup"] == 1 for row in rows if not row["differences"])
    assert rows[-1]["differences"] == {"tile": 256}
    assert rows[-1]["gigabytes_per_second"] == pytest.approx(8 * 4000 / rows[-1]["seconds"] / 1e9)
    assert "as fresh timings confirmed" in (tmp_path / "p.svg").read_text()
    assert main(["compare", "--function", "model.py:damped", "--example", "model.py:example", "--recorded"]) == 0
    assert f"as recorded on {HERE}" in capsys.readouterr().out


def test_transforms_are_taken_and_typical_arrays_have_the_axes_that_a_function_needs(damped):
    for f in (tvmops.grad(damped), tvmops.value_and_grad(damped), tvmops.vmap(tvmops.vmap(damped)), tvmops.vjp(damped)):
        assert '"tile"' in tuning.listings("trace", f)[0]["text"]
    assert "__global__" in tuning.listings("source", damped, X, target="cuda")[0]["text"]
    assert (
        examples.typical_arguments(tvmops.jit(lambda a: tvmops.tril(a) + 1), {}, "float16", 100).operands[0].ndim == 2
    )


def test_one_operator_stands_for_its_precompiled_kernels():
    for f, names in [
        (tvmops.sqrt, {"sqrt.value.float64"}),
        (tvmops.grad(tvmops.sqrt), {"sqrt.grad.float64"}),
        (tvmops.vmap(tvmops.sqrt), {"sqrt.value.float64"}),
        (tvmops.grad(tvmops.jit(lambda x: tvmops.sqrt(x))), {"sqrt.vjp.float64", "sqrt.grad.float64"}),
    ]:
        assert {each["kernel"] for each in tuning.listings("trace", f, np.ones(3))} == names


def test_pytorchs_tensors_keep_their_layout_and_bits():
    torch = pytest.importorskip("torch")
    x = torch.arange(24.0, requires_grad=True).to(torch.bfloat16).reshape(2, 3, 4).permute(2, 0, 1)
    found = examples.given_arguments(tvmops.jit(lambda x, y: x * y), (x, x[0, 0, 1]), {})
    assert [each.astype("f").tolist() for each in found.operands] == [x.tolist(), 4.0]
    assert (found.operands[0].strides, found.device) == ((2, 24, 8), "cpu")


def test_arguments_on_a_gpu_are_measured_there(cupy, monkeypatch):
    monkeypatch.setenv("FAKE_GPUS", "8.9")
    cupy.asnumpy, f = from_cupy, tvmops.jit(lambda x, y: tvmops.sum(x * y, 0))
    x = positive(70, 9, dtype="float32")
    known_device_name.cache_clear()
    try:
        result = tvmops.tune(f, to_cupy(x), to_cupy(x[0]), trials=1)
        symbol = symbol_of(f.prepare((x, x[0]), {})[0].graph.program.stages[0].fusion)
        assert libraries.tuned_decisions(TARGETS["cuda"], symbol) == winner_of(result)
    finally:
        known_device_name.cache_clear()
    assert result["device"] == FAKE_GPU._asdict()
    assert [record.error for record in user_records()] == [None] * 2
    assert max(user_records()[0].timings["example"].seconds) < 3e-3  # what one launch takes on the fake clock


def test_bad_calls_are_refused(damped):
    tvmops.export("model.tvmops", {"shifted": lambda x: x + 3.5}, ["float32"], [TARGET.name], gradients=False)
    for call, named in [
        (lambda: tvmops.tune(damped, X, trials=0), "trials must be"),
        (lambda: tvmops.tune(damped, X, dtypes="float64"), "without example arguments"),
        (lambda: tvmops.tune(damped, X, fleet=tuning.Fleet("127.0.0.1", 1, "unused")), "only operators"),
        (lambda: tvmops.tune(damped, X, sample=X), "not both"),
        (lambda: tvmops.tune(damped, dtypes="int8"), "dtypes must be"),
        (lambda: tvmops.tune(damped, X[:0]), "no elements"),
        (lambda: tvmops.tune(normalised), "give it example arguments"),
        (lambda: tvmops.compare(damped, elements=[10**12]), "elements must be|at most 1 GiB"),
        (lambda: tvmops.compare(damped, X, schedules={"mine": print}), "dict of decisions"),
        (lambda: tvmops.compare(damped, X, schedules={"mine": {"tile": 3}}), "dict of decisions"),
        (lambda: tvmops.tune(tvmops.load("model.tvmops").shifted, X), "before its export"),
    ]:
        with pytest.raises(TvmopsError, match=named):
            call()


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("tune --function model.py", "FILE.py:FUNCTION"),
        ("tune --function absent.module:f", "No module named"),
        ("tune --function model.py:example", "no function example"),
        ("tune --function model.py:damped --example model.py:damped", "tuple of arguments"),
        ("tune --function model.py:damped --ops j0", "--ops has no meaning"),
        ("tune --function model.py:damped --reset", "--function has no meaning"),
        ("tune --example model.py:example", "without --function"),
        ("compare --function model.py:damped --modes vjp", "no meaning"),
    ],
)
def test_bad_commands_are_refused(words, named, capsys):
    assert main(words.split()) == 1
    assert named in capsys.readouterr().err


def test_a_function_of_complex_arrays_is_compared_and_an_operator_on_them_is_its_complex_kernel():
    z = np.linspace(1, 9, 600) * (1 + 0.3j)
    report = tvmops.compare(tvmops.jit(lambda z, k: z * k + 0.25j), z[::2], 1 + 2j, rounds=1)
    assert report["failures"] == [] and [row["schedule"] for row in report["results"]] == ["default", "naive"]
    assert {each["kernel"] for each in tuning.listings("trace", tvmops.abs, z)} == {"abs.value.complex128"}
