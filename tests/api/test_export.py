"""Exported files: what they run, and what is refused."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from graph_helpers import assert_same_bits, compiling_nothing, positive, rician
from programs import run_python

import tvmops
from tvmops.api.export import writing
from tvmops.api.functions.base import run_graph
from tvmops.compiler.fused import build_library
from tvmops.graph.graph import from_text
from tvmops.graph.plan import plan_of
from tvmops.graph.stages import program_of
from tvmops.runtime.modules import best_target

WEIGHTS = np.float32([1, 2, 3])
HERE = best_target("cpu").name


def summary(a, scale=2.0, *, k=0):
    lower = tvmops.tril(a * WEIGHTS, k) * scale
    return {"rows": tvmops.mean(lower, -1), "both": (lower, None)}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "a model.tvmops"
    tvmops.export(path, {"nll": rician, "summary": summary, "slope": tvmops.grad(tvmops.j0)}, "Float32", HERE)
    return path


def rewritten(path, folder, change):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(folder / "changed", "w") as target:
        manifest = json.loads(source.read("manifest.json"))
        change(manifest)
        for name in source.namelist():
            target.writestr(name, json.dumps(manifest) if name == "manifest.json" else source.read(name))
    return folder / "changed"


def test_it_gives_the_bits_of_jit_on_any_shape(path):
    model, x = tvmops.load(path), positive(4, 5, 3, dtype="f")
    assert list(model) == ["nll", "summary", "slope"] and model["nll"] is model.nll
    for args in [(x, 1.5, 0.7), (x.T, x[0, :, :1], 2), (x[0, 0], x, x), (x[:0], 1.0, 1.0)] * 2:
        assert_same_bits(model.nll(*args), tvmops.jit(rician)(*args))
    assert_same_bits(model.nll(x, sigma=0.7, nu=1.5), model.nll(x, 1.5, 0.7))
    assert model.nll(1.0, 1.0, 1.0).dtype == np.float32
    assert_same_bits(model.slope(x), tvmops.grad(tvmops.j0)(x))
    for options in ({}, {"scale": 0.3, "k": -1}):
        found, expected = model.summary(x, **options), summary(x, **options)
        assert_same_bits(found["rows"], expected["rows"])
        assert_same_bits(found["both"][0], expected["both"][0])
        assert found["both"][1] is None


def test_it_maps_and_has_a_backward_pass_without_compiling_and_fuses_with_it(path):
    nll, x = tvmops.load(path).nll, positive(4, 3, dtype="f")
    graph = nll.prepare((x, 1.0, 1.0), {})[0].graph
    with compiling_nothing():
        assert_same_bits(tvmops.vmap(nll, (1, None, None))(x, x[:, 0], x[:, 1]), nll(x.T, x[:, 0], x[:, 1]))
        (by_sigma,) = run_graph(graph.vjp([2]), [x, 1.5, 0.5, np.ones_like(x)])
    assert by_sigma == pytest.approx(tvmops.grad(nll, 2)(x, 1.5, 0.5), rel=1e-6)
    assert by_sigma == pytest.approx(tvmops.grad(rician, 2)(x, 1.5, 0.5), rel=1e-6)


def test_it_needs_only_the_runtime_and_travels_in_a_pickle(path, tmp_path):
    (tmp_path / "nll").write_bytes(pickle.dumps(tvmops.load(path).nll))
    start = "import sys, pickle; sys.modules.update(tvm=None, torch=None, filelock=None); import tvmops; "
    for getting in ("tvmops.load(sys.argv[1]).nll", "pickle.load(open(sys.argv[2], 'rb'))"):
        done = run_python(
            "-c", f"{start}print({getting}(1.0, 2.0, 3.0))", path, tmp_path / "nll", TVMOPS_HOME=tmp_path / "none"
        )
        assert float(done.stdout) == pytest.approx(rician(1.0, 2.0, 3.0), rel=1e-6)
    assert not (tmp_path / "none").exists()


def test_a_file_of_format_1_still_runs(tmp_path):
    """The manifest is as that format was first written, and is never renewed. Only its library is built here."""
    manifest = json.loads((Path(__file__).parents[1] / "cases" / "export_format1.json").read_text())
    (signature,) = manifest["functions"]["f"]["signatures"]
    graph = from_text(signature["graph"])
    fusions = {
        stored.fusion: fresh.fusion
        for each in (graph, graph.stored_vjp)
        for stored, fresh in zip(each.program.stages, program_of(each.results).stages, strict=True)
    }
    build_library(fusions, best_target("cpu"), tmp_path / "library.so", {}, ())
    manifest["libraries"] = {HERE: {"file": "library.so", "machine": best_target("cpu").machine, "architectures": []}}
    with zipfile.ZipFile(tmp_path / "old.tvmops", "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        archive.write(tmp_path / "library.so", "library.so")

    f, x = tvmops.load(tmp_path / "old.tvmops").f, positive(4, 5, 3)
    assert_same_bits(f(x, 2.0), tvmops.mean(tvmops.tril(tvmops.sqrt(x)) * 2.0, -2).T)
    assert run_graph(graph.vjp([1]), [x, 2.0, np.ones((3, 4))])[0] == pytest.approx(f(x, 1.0).sum())
    assert tvmops.grad(f, 1)(x, 2.0) == pytest.approx(f(x, 1.0).sum())
    # A stored library reads its table as it did when it was built.
    (launch,) = plan_of(graph.program, [(x.shape, None), ((), None)]).launches
    assert launch.table == (4, 5, 3, 1, 1, 2, 0, 3, 3, 1, 5, -1, 4, 0, 1, 60, 1, 0)


def test_bad_calls_name_their_cause(path):
    model, x = tvmops.load(path), positive(3, 3, dtype="f")
    with pytest.raises(TypeError, match=r"for \(float32, float32, float32\) or .*, not for \(float64, float, int\)"):
        model.nll(x.astype(float), 1.0, 1)
    with pytest.raises(TypeError, match="missing a required argument: 'sigma'"):
        model.nll(x, x)
    with pytest.raises(TypeError, match="must be an integer"):
        model.summary(x, k=0.5)
    with pytest.raises(AttributeError, match="no function 'other', only nll, summary, slope"):
        model.other  # noqa: B018


def test_a_damaged_file_is_refused(path, tmp_path):
    whole, damaged = path.read_bytes(), tmp_path / "damaged"
    middle = len(whole) // 2
    for content in (
        b"",
        b"text",
        whole[:100],
        whole[:middle],
        whole[:-1],
        whole[:middle] + b"\0" * 9 + whole[middle + 9 :],
    ):
        damaged.write_bytes(content)
        with pytest.raises(tvmops.TvmopsError, match="truncated or damaged"):
            tvmops.load(damaged)
    with pytest.raises(FileNotFoundError):
        tvmops.load(tmp_path / "absent")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format=2), "has format 2"),
        (lambda manifest: manifest.update(ffi_version="9.0.0"), "needs apache-tvm-ffi 9.0.0"),
        (lambda manifest: manifest["libraries"][HERE].update(machine="riscv64"), "another device.*it is for riscv64"),
        (lambda manifest: manifest.pop("functions"), "manifest.json is damaged"),
    ],
)
def test_a_file_for_something_else_is_refused(path, tmp_path, change, message):
    with pytest.raises(tvmops.TvmopsError, match=message):
        tvmops.load(rewritten(path, tmp_path, change))


def test_a_file_for_cuda_alone_is_refused_without_a_gpu(tmp_path, monkeypatch):
    tvmops.export(tmp_path / "gpu", {"twice": lambda x: 2 * x}, ["float32"], ["cuda"], gradients=False)
    monkeypatch.setattr("tvmops.runtime.driver.architectures", tuple)
    with pytest.raises(tvmops.TvmopsError, match=r"another device \(cuda: this machine has no NVIDIA GPU"):
        tvmops.load(tmp_path / "gpu")


def test_a_failed_export_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "model").write_bytes(b"old")

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(writing.os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        tvmops.export(path, {"twice": lambda x: 2 * x}, "float32", HERE)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"functions": {"a b": rician}}, "must be an identifier"),
        ({"dtypes": ["float33"]}, "cannot export for the type"),
        ({"dtypes": [("float32",)]}, "takes 3 arguments"),
        ({"targets": ["gpu"]}, "targets must be some of cpu"),
    ],
)
def test_bad_options_name_their_cause(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        tvmops.export(tmp_path / "model", **{"functions": {"nll": rician}} | options)


def test_numbers_stay_numbers_beside_halves_and_under_vmap(tmp_path):
    def scaled(x, is_on=True, *, scale):
        return x * scale

    functions = {"scaled": scaled, "mapped": tvmops.vmap(lambda x, s=0.3: tvmops.sum(x) * s), "lower": tvmops.tril}
    tvmops.export(tmp_path / "halves", functions, ["float16"], HERE, gradients=False)
    model, x = tvmops.load(tmp_path / "halves"), positive(9, 9, dtype="float16")
    for scale in (0.3, 1e5 / 3, x):
        assert_same_bits(model.scaled(x, scale=scale), tvmops.jit(scaled)(x, scale=scale))
    for args in [(x,), (x, 0.7), (x, x[0])]:
        assert_same_bits(model.mapped(*args), tvmops.jit(functions["mapped"])(*args))
    assert_same_bits(model.lower(x, np.int64(-1)), np.tril(x, -1))
