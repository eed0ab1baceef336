"""`tvmops build`. Its kernels come from the object cache, so little is compiled here."""

import json
import os
import platform
import shutil

import pytest
from kernel_hosts import module_of
from programs import ROOT, run_python

import tvmops
from tvmops.abi.manifest import Manifest, home
from tvmops.abi.targets import TARGETS
from tvmops.accuracy.table import FILE_NAME as REFERENCES
from tvmops.cli import main
from tvmops.runtime.modules import chosen_modules

SMALL = ["--ops", "sqrt", "--dtypes", "float32"]
WITHOUT_NVRTC = ("-c", "import tvmops.cli, tvmops.abi.targets; tvmops.abi.targets.NVRTC = 'absent'; tvmops.cli.main()")


@pytest.fixture
def best():
    return chosen_modules("cpu").modules[0].manifest.target


@pytest.fixture
def own_home(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "objects").symlink_to(home() / "objects")
    return tmp_path / "home"


def built(*options, start=("-m", "tvmops"), **variables):
    done = run_python(*start, "build", "--json", *options, **variables)
    return {module["target"]: module for module in json.loads(done.stdout)["modules"]}, done.stderr


def test_without_nvrtc_it_builds_for_this_cpu_and_says_so(own_home, best):
    modules, said = built(*SMALL, TVMOPS_HOME=own_home, start=WITHOUT_NVRTC)
    assert list(modules) == [best]
    assert "CPU only" in said
    assert modules[best]["folder"] == str(own_home / "modules" / best)
    assert (own_home / "modules" / REFERENCES).exists()

    again, _ = built("--target", "cpu", "--ops", "sqrt", "--dtypes", "float64", TVMOPS_HOME=own_home)
    assert (modules[best]["kernels"], again[best]["kernels"]) == (4, 8)
    assert again[best]["reused"] >= 3


def test_with_nvrtc_it_adds_cuda_for_the_architectures_asked_for(tmp_path, best):
    modules, said = built(*SMALL, "--arch", "8.9,sm_86", "--output", tmp_path)
    assert list(modules) == [best, "cuda"]
    assert "CPU only" not in said
    assert Manifest.read(tmp_path / "cuda").architectures == ["sm_86", "sm_89"]


def test_it_builds_the_target_that_the_runtime_is_held_to(tmp_path):
    least = [name for name, target in TARGETS.items() if target.machine == platform.machine()][-1]
    modules, _ = built(*SMALL, "--target", "cpu", "--output", tmp_path, TVMOPS_ISA=least)
    assert list(modules) == [least]


def test_it_mends_a_refused_module(own_home, best, tmp_path):
    shutil.copytree(ROOT / "tvmops", tmp_path / "tvmops")
    os.truncate(tmp_path / module_of(best)[0].relative_to(ROOT), 1000)
    damaged = {"PYTHONPATH": tmp_path, "cwd": tmp_path, "TVMOPS_HOME": own_home}
    call = ["-c", "import sys; sys.modules['torch'] = None; import tvmops; print(tvmops.k1(2.0))"]

    advice = run_python(*call, check=False, **damaged).stderr.split("`")[-2].split()
    assert advice == ["tvmops", "build", "--target", "cpu"]
    run_python("-m", *advice, **damaged)
    assert float(run_python(*call, **damaged).stdout) == tvmops.k1(2.0)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--target", "cuda"], "tvmops[cuda]"),
        (["--arch", "sm_89"], "tvmops[cuda]"),
        (["--target", "cpu", "--arch", "sm_89"], "--arch is for CUDA"),
        (["--target", "cuda", "--isa", "avx2"], "--isa avx2 contradicts --target cuda"),
        (["--ops", "j0", "--dtypes", "int8"], "none of these operators has a kernel"),
    ],
)
def test_a_build_that_cannot_be_done_says_why_and_writes_nothing(options, named, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tvmops.abi.targets.NVRTC", "absent")
    assert main(["build", "--output", str(tmp_path / "modules"), *options]) == 1
    assert named in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
