"""The sdist and the wheel, built by the real hook and run with the runtime's dependencies alone. No network is used."""

import importlib.metadata
import json
import platform
import re
import shutil
import sys
import tarfile
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement
from programs import ROOT, run

import tvmops
from tvmops.abi.kernels import catalogue
from tvmops.abi.targets import TARGETS
from tvmops.accuracy.table import FILE_NAME as REFERENCES

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CPU_TARGETS = {name for name, target in TARGETS.items() if target.machine == platform.machine()}
FEW_KERNELS = "--ops sqrt --dtypes float32"


def package(source, kind, folder, **variables):
    """The archive, and what the build printed."""
    done = run(sys.executable, "-m", "build", "--no-isolation", f"--{kind}", "--outdir", folder, source, **variables)
    (archive,) = folder.iterdir()
    return archive, done.stdout + done.stderr


def modules_in(wheel):
    return {path.name for path in zipfile.Path(wheel, "tvmops/_modules/").iterdir()}


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    return package(ROOT, "sdist", tmp_path_factory.mktemp("sdist"))[0]


@pytest.fixture(scope="module")
def wheel(sdist, tmp_path_factory):
    return package(sdist, "wheel", tmp_path_factory.mktemp("wheel"))[0]


@pytest.fixture
def checkout(tmp_path):
    """A copy with its links, and with a module left from some earlier build."""
    unwanted = shutil.ignore_patterns(".*", "_modules", "__pycache__", "dist")
    copy = shutil.copytree(ROOT, tmp_path / "checkout", symlinks=True, ignore=unwanted)
    (copy / "tvmops" / "_modules" / "cuda").mkdir(parents=True)
    (copy / "tvmops" / "_modules" / "cuda" / "manifest.json").write_text("stale")
    return copy


def link_dependencies(requirements, site):
    for requirement in map(Requirement, requirements):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            found = importlib.metadata.distribution(requirement.name)
            for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(found.locate_file(name))
            link_dependencies(found.requires or [], site)


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """Runs a program of a new environment that holds the wheel and what it requires, from another folder."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(sys.executable, "-m", "pip", "--python", folder, "install", "--no-deps", "--no-index", wheel, PYTHONPATH="")
    link_dependencies(PROJECT["dependencies"], next(folder.glob("lib/python*/site-packages")))

    def call(program, *arguments, check=True):
        return run(
            folder / "bin" / program, *arguments, check=check, cwd=folder, PYTHONPATH="", TVMOPS_HOME=folder / "home"
        )

    return call


def test_the_sdist_holds_sources_and_no_binary(sdist):
    with tarfile.open(sdist) as archive:
        assert all(member.isfile() for member in archive)
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert {"hatch_build.py", "LICENSE", "tvmops/schedules/cpu.py", "tvmops/scalar/coefficients.json"} <= names
    assert not [name for name in names if "_modules" in name]


def test_the_wheel_holds_this_familys_modules_and_the_schedules_and_logs(wheel):
    assert wheel.name == f"tvmops-{tvmops.__version__}-py3-none-manylinux_2_28_{platform.machine()}.whl"
    assert modules_in(wheel) == {*CPU_TARGETS, REFERENCES, "cuda"}
    names = set(zipfile.ZipFile(wheel).namelist())
    outside = [path for folder in ("schedules", "tuning_logs") for path in (ROOT / folder).rglob("*")]
    files = [path.relative_to(ROOT) for path in outside if path.is_file() and path.suffix != ".pyc"]
    assert {"tvmops/py.typed", *(f"tvmops/{file}" for file in files)} <= names
    assert {name.partition("/")[0] for name in names} == {"tvmops", f"tvmops-{tvmops.__version__}.dist-info"}


def test_the_wheel_is_under_40_mib(wheel):
    assert wheel.stat().st_size < 40 << 20


@pytest.mark.parametrize("target", CPU_TARGETS & {"x86-64"})
def test_a_compressed_module_serves_arrays_and_numbers(installed, target):
    program = (
        f"import os; os.environ['TVMOPS_ISA'] = {target!r}; import tvmops; print(tvmops.j0(2.5), *tvmops.j0([2.5]))"
    )
    assert installed("python", "-c", program).stdout.split() == [str(tvmops.j0(2.5))] * 2


def test_auditwheel_confirms_the_tag(wheel):
    said = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).stdout.split())
    tag = re.search(rf'consistent with the following platform tag: "manylinux_2_(\d+)_{platform.machine()}"', said)
    assert tag and int(tag[1]) <= 28, said


def test_the_wheel_computes_without_the_compiler(installed):
    program = "import importlib.util, tvmops; print(tvmops.grad(tvmops.y1)(2.5), importlib.util.find_spec('tvm'))"
    assert installed("python", "-c", program).stdout.split() == [str(tvmops.grad(tvmops.y1)(2.5)), "None"]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_wheel_ships_every_kernel(installed, device):
    facts = json.loads(installed("tvmops", "info", "--target", device, "--json").stdout)
    assert {name: entry["module"] for name, entry in facts["kernels"].items()} == {
        kernel.name: "shipped" for kernel in catalogue()
    }


def test_the_wheel_verifies_and_benchmarks_itself(installed):
    assert json.loads(installed("tvmops", "verify", "--json").stdout)["passed"]
    timed = installed("tvmops", "bench", "--ops", "sqrt", "--sizes", "2k", "--rounds", "1", "--json")
    assert {result["fastest_peer"].lower() for result in json.loads(timed.stdout)["results"]} == {"numpy"}


def test_building_without_the_compiler_names_the_extra(installed):
    done = installed("tvmops", "build", check=False)
    assert done.returncode == 1
    assert "tvmops[compiler]" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_wheel_for_the_cpu_takes_no_stale_module(checkout, tmp_path):
    wheel, _ = package(checkout, "wheel", tmp_path / "dist", TVMOPS_BUILD_OPTIONS=f"--target cpu {FEW_KERNELS}")
    assert modules_in(wheel) == {*CPU_TARGETS, REFERENCES}
    assert "tvmops/schedules/cpu.py" in zipfile.ZipFile(wheel).namelist()


def test_an_editable_install_builds_in_place(checkout, tmp_path):
    program = f"import hatchling.build; hatchling.build.build_editable({str(tmp_path)!r})"
    run(sys.executable, "-c", program, cwd=checkout, TVMOPS_BUILD_OPTIONS=f"--target cpu {FEW_KERNELS}")
    assert {path.parent.name for path in checkout.glob("tvmops/_modules/*/*.so")} == CPU_TARGETS
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        (pointer,) = (name for name in wheel.namelist() if ".dist-info/" not in name)
        assert wheel.read(pointer).decode().split() == [str(checkout)]


def test_the_build_environment_pins_the_compiler():
    program = "import hatchling.build; print(*hatchling.build.get_requires_for_build_wheel())"
    wanted = run(sys.executable, "-c", program, cwd=ROOT).stdout.split()
    assert {"apache-tvm==0.27.0.post1", "apache-tvm-ffi==0.1.14.post1"} <= set(wanted)
    assert any(name.startswith("nvidia-cuda-nvrtc-cu12") for name in wanted)
