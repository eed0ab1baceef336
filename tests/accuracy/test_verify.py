"""`tvmops verify` passes right kernels, and finds wrong ones."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tvmops.abi.kernels import catalogue
from tvmops.accuracy import runner
from tvmops.accuracy.floats import to_bits
from tvmops.accuracy.search import search
from tvmops.accuracy.sweep import sweep
from tvmops.cli import main
from tvmops.ops import OPERATORS
from tvmops.tooling import libraries
from tvmops.tooling.libraries import Library, own_function

RUNTIME_ONLY = """
import sys
sys.modules.update(dict.fromkeys(["tvm", "flint", "scipy", "torch", "jax", "mpmath", "matplotlib"]))
from tvmops.cli import main
sys.exit(main(sys.argv[1:]))
"""


def with_runtime_only(*arguments):
    return subprocess.run([sys.executable, "-c", RUNTIME_ONLY, *arguments], capture_output=True, text=True)


def verify(capsys, *arguments):
    status = main(["verify", "--json", *arguments])
    return status, json.loads(capsys.readouterr().out)["results"]


@pytest.fixture
def spoil(monkeypatch):
    """Makes the kernels of one mode wrong by some floats, at the inputs that `where` picks."""

    def install(mode, where, steps=20):
        def spoiled(op, wanted):
            def call(*arrays, **options):
                y = own_function(op, wanted)(*arrays, **options)
                if wanted == mode:
                    with np.errstate(invalid="ignore"):
                        to_bits(y)[where(arrays[0])] += steps
                return y

            return call

        monkeypatch.setattr(runner, "own_function", spoiled)

    return install


def test_every_kernel_is_checked_with_only_the_runtime():
    done = with_runtime_only("verify", "--json")
    assert done.returncode == 0, done.stderr
    checked = [(result["op"], result["mode"], result["dtype"]) for result in json.loads(done.stdout)["results"]]
    assert sorted(checked) == sorted(catalogue())


def test_fresh_points_say_what_they_need():
    done = with_runtime_only("verify", "--samples", "10")
    assert done.returncode == 1
    assert "pip install python-flint" in done.stderr


def test_an_empty_selection_is_not_a_pass(capsys):
    assert main(["verify", "--ops", "j0", "--dtypes", "int8"]) == 1
    assert "no kernel" in capsys.readouterr().err


@pytest.mark.parametrize(
    "kernel",
    [
        "j0.value.float32",
        "y1.grad2.bfloat16",
        "k1.grad.float64",
        "i0e.vjp.float16",
        "selu.value.int64",
        "tril.value.uint8",
    ],
)
def test_a_wrong_kernel_fails_by_name(kernel, spoil, capsys):
    op, mode, dtype = kernel.split(".")
    spoil(mode, lambda x: (x > 3) & (x < 9))
    assert main(["verify", "--ops", op, "--dtypes", dtype]) == 1
    assert capsys.readouterr().out.endswith(f"FAILED: {kernel}\n")


@pytest.mark.parametrize(
    ("op", "mode", "x"),
    [
        ("j0", "value", 5.5200782),
        ("j1", "value", -700.25),
        ("y0", "grad", 3.3e25),
        ("k1e", "grad2", 700.5),
        ("k0", "value", 101.0),
        ("k0", "value", 5000.0),
        ("cosh", "value", 1e10),
        ("selu", "grad", -1.5),
        ("sqrt", "value", 1e-42),
    ],
)
def test_the_sweep_finds_a_single_wrong_float32(op, mode, x, spoil):
    x = np.float32(x)
    spoil(mode, lambda inputs: inputs == x, steps=100)
    exponent = int(np.frexp(x)[1])
    results = sweep(OPERATORS[op], "float32", Library(), range(exponent, exponent + 1))
    assert [(result.mode, result.x) for result in results if not result.passed] == [(mode, float(x).hex())]


def test_the_search_finds_a_narrow_fault(spoil):
    spoil("value", lambda x: (x > 17.0) & (x < 17.1))
    value, slope, second = search(OPERATORS["cosh"], Library(), 20_000)
    assert 17.0 < float.fromhex(value.x) < 17.1
    assert (value.passed, slope.passed, second.passed) == (False, True, True)


def test_an_exhaustive_run_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TVMOPS_HOME", str(tmp_path))
    arguments = "--exhaustive", "--ops", "k0,tril", "--dtypes", "float16", "--jobs", "1"
    status, results = verify(capsys, *arguments)
    assert (status, [result["points"] for result in results]) == (0, [2**16] * 3)

    slope, second, _ = sorted((tmp_path / "exhaustive").iterdir())
    slope.write_text(json.dumps(json.loads(slope.read_text()) | {"error": 9.0}))
    second.unlink()
    status, resumed = verify(capsys, *arguments)
    assert (status, resumed[1]["error"], resumed[::2]) == (1, 9.0, results[::2])
    assert verify(capsys, *arguments, "--restart") == (0, results)


def test_peers_are_measured_alike(capsys, monkeypatch):
    monkeypatch.setattr(libraries, "installed", lambda device, names=(): [libraries.SciPy(), libraries.PyTorch()])
    _, (value, _, slope, _) = verify(capsys, "--ops", "i0e", "--dtypes", "float32", "--samples", "50", "--peers")
    assert 0.4 < value["peers"]["SciPy"] < 20
    assert list(slope["peers"]) == ["PyTorch"]


class OnMockGpu(np.ndarray):
    pass


class MockGpu(Library):
    def send(self, x):
        return x.copy().view(OnMockGpu)


@pytest.mark.parametrize("faulty", [False, True])
def test_a_gpu_must_give_the_bits_of_the_cpu(faulty, monkeypatch, capsys):
    def mock_function(op, mode):
        def call(*arrays, **options):
            y = own_function(op, mode)(*map(np.asarray, arrays), **options)
            misaligned = isinstance(arrays[0], OnMockGpu) and arrays[0].ctypes.data % 16
            if faulty and misaligned and (op, mode) == ("k1e", "vjp"):
                to_bits(y)[np.isfinite(y).nonzero()[0][-1]] ^= 1
            return y

        return call

    monkeypatch.setattr(runner, "own_function", mock_function)
    monkeypatch.setattr(libraries, "carrier", MockGpu)
    status, results = verify(capsys, "--target", "cuda", "--ops", "k1e,triu", "--dtypes", "float32")
    assert status == faulty
    expected = {(op, mode): faulty and (op, mode) == ("k1e", "vjp") for op, mode, _ in catalogue(["k1e", "triu"])}
    assert {(result["op"], result["mode"]): result["differing"] for result in results} == expected


def test_cuda_without_an_array_library_is_explained():
    done = with_runtime_only("verify", "--target", "cuda")
    if done.returncode == 0:
        pytest.skip("this machine has CuPy and a GPU")
    assert "needs a GPU" in done.stderr
