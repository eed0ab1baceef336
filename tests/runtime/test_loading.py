"""Choosing, checking and loading modules, and what `tvmops info` says of it."""

import dataclasses
import json

import pytest
from runtime_helpers import run_python

from tvmops import TvmopsError
from tvmops.abi.digests import file_digest
from tvmops.abi.kernels import Kernel, catalogue
from tvmops.abi.manifest import FILE_NAME, Manifest
from tvmops.abi.targets import TARGETS
from tvmops.cli import main
from tvmops.runtime import modules
from tvmops.runtime.host import this_host

J0, K0 = Kernel("j0", "value", "float32"), Kernel("k0", "value", "float32")
X86 = ["avx512", "avx2", "x86-64"]


class Installation:
    """Folders of modules for an imagined x86 host. All hold the one library that this machine can load."""

    def __init__(self, root):
        self.user, self.shipped = root / "home" / "modules", root / "shipped"
        self.real = modules.chosen_modules("cpu").holder(J0)
        features = frozenset(TARGETS["avx512"].features)
        self.host = this_host()._replace(machine="x86_64", features=features, forced_target=None)

    def add(self, root, name, only=None):
        folder, manifest = root / name, self.real.manifest
        folder.mkdir(parents=True)
        (folder / manifest.library).symlink_to(self.real.folder / manifest.library)
        kernels = {kernel.name: manifest.kernels[kernel.name] for kernel in only} if only else manifest.kernels
        dataclasses.replace(manifest, target=name, machine="x86_64", kernels=kernels).write(folder)
        return folder

    def choose(self, device="cpu", **facts):
        return modules.choose(device, self.host._replace(**facts), self.user, self.shipped)


@pytest.fixture
def site(tmp_path):
    return Installation(tmp_path)


@pytest.fixture
def installed(site, monkeypatch):
    """The process takes the folders of `site` for its own."""
    monkeypatch.setenv("TVMOPS_HOME", str(site.user.parent))
    monkeypatch.setattr(modules, "SHIPPED_MODULES", site.shipped)
    monkeypatch.setattr(modules, "this_host", lambda: site.host)
    modules.chosen_modules.cache_clear()
    modules.load_kernel.cache_clear()
    yield site
    modules.chosen_modules.cache_clear()
    modules.load_kernel.cache_clear()


def edit(**changes):
    return lambda folder: dataclasses.replace(Manifest.read(folder), **changes).write(folder)


def replace_library(content, mend_digest=False):
    def damage(folder):
        library = folder / Manifest.read(folder).library
        before = library.read_bytes()
        library.unlink()
        if content:
            library.write_bytes(content(before))
        if mend_digest:
            edit(library_digest=file_digest(library))(folder)

    return damage


FAULTS = {
    "format": (edit(format=99), "format 99"),
    "target": (edit(target="avx2"), "built for avx2"),
    "machine": (edit(machine="aarch64"), "built for aarch64"),
    "sources": (edit(source_digest="0"), "other sources"),
    "newer ffi series": (edit(ffi_version="0.2.0"), "needs apache-tvm-ffi 0.2.0"),
    "older ffi series": (edit(ffi_version="0.0.1"), "needs apache-tvm-ffi 0.0.1"),
    "truncated library": (replace_library(lambda data: data[:5000]), "is damaged"),
    "flipped bit": (replace_library(lambda data: data[:-1] + bytes([data[-1] ^ 1])), "is damaged"),
    "no library": (replace_library(None), "cannot be read"),
    "not a library": (replace_library(lambda _: b"text", mend_digest=True), "does not load"),
    "wrong symbol": (edit(kernels={J0.name: {"symbol": "absent"}}), "lacks j0.value.float32"),
    "kernels not listed": (edit(kernels=[]), "manifest.json is damaged"),
    "field of a wrong type": (edit(library=None), "manifest.json is damaged"),
    "no manifest": (lambda folder: (folder / FILE_NAME).unlink(), "cannot be read"),
    "cut manifest": (lambda folder: (folder / FILE_NAME).write_text('{"format": 1'), "manifest.json is damaged"),
    "other json": (lambda folder: (folder / FILE_NAME).write_text("[]"), "manifest.json is damaged"),
}


def reasons(choice):
    return {passed.folder or passed.target: passed.reason for passed in choice.passed_over}


@pytest.mark.parametrize("best", X86)
def test_the_best_target_that_the_cpu_runs(site, best):
    for name in X86:
        site.add(site.shipped, name)
    choice = site.choose(features=frozenset(TARGETS[best].features))
    assert [module.folder for module in choice.modules] == [site.shipped / best]
    assert all("this CPU lacks" in reasons(choice)[name] for name in X86[: X86.index(best)])
    assert "this machine is x86_64" in reasons(choice)["aarch64"]


def test_a_target_that_is_not_built_is_passed_over(site):
    folder = site.add(site.shipped, "x86-64")
    choice = site.choose()
    assert choice.holder(J0).folder == folder
    assert reasons(choice)[site.shipped / "avx512"] == "not built"


def test_a_target_can_be_forced(site, monkeypatch):
    for name in X86:
        site.add(site.shipped, name)
    monkeypatch.setenv("TVMOPS_ISA", "AVX2")
    choice = site.choose(forced_target=this_host().forced_target)
    assert [module.manifest.target for module in choice.modules] == ["avx2"]
    assert "TVMOPS_ISA" in reasons(choice)["avx512"]


@pytest.mark.parametrize(
    ("name", "named"), [("avx2", "lacks AVX"), ("aarch64", "is for aarch64"), ("sse", "one of"), ("cuda", "one of")]
)
def test_a_target_that_cannot_run_is_not_forced(site, name, named):
    with pytest.raises(TvmopsError, match=f"TVMOPS_ISA.*{named}"):
        site.choose(forced_target=name, features=frozenset())


def test_forcing_a_cpu_target_leaves_cuda_alone(site):
    folder = site.add(site.shipped, "cuda")
    assert site.choose("cuda", forced_target="avx2").holder(J0).folder == folder


@pytest.mark.parametrize("version", ["0.1.11", "0.1.999rc1"])
def test_any_ffi_of_the_series_serves(site, version):
    site.add(site.shipped, "avx512")
    assert site.choose(ffi_version=version).holder(J0)


def test_a_users_module_overrides_kernel_by_kernel(site):
    site.add(site.shipped, "avx512")
    site.add(site.user, "avx512", only=[J0])
    choice = site.choose()
    assert (choice.holder(J0).origin, choice.holder(K0).origin) == ("user", "shipped")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_shipped_module_is_refused_until_rebuilt(installed, fault):
    damage, named = FAULTS[fault]
    damage(installed.add(installed.shipped, "avx512"))
    installed.add(installed.shipped, "avx2")
    with pytest.raises(TvmopsError, match=f"(?s){named}.*tvmops build"):
        modules.load_kernel(J0)
    installed.add(installed.user, "avx512", only=[J0])
    assert installed.choose().holder(J0).origin == "user"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_users_module_never_stops_inference(site, fault):
    damage, named = FAULTS[fault]
    site.add(site.shipped, "avx512")
    damage(folder := site.add(site.user, "avx512"))
    choice = site.choose()
    assert choice.holder(J0).origin == "shipped"
    assert named in reasons(choice)[folder]


def test_a_kernel_loads_by_target(installed):
    installed.add(installed.shipped, "avx2", only=[J0])
    assert callable(modules.load_kernel(J0, "avx2"))
    with pytest.raises(TvmopsError, match=r"x86-64: not built"):
        modules.load_kernel(J0, "x86-64")
    with pytest.raises(TvmopsError, match=r"k0\.value\.float32.*built without it"):
        modules.load_kernel(K0, "avx2")


def test_no_cuda_module_says_how_to_build_one(installed):
    with pytest.raises(TvmopsError, match=r"no CUDA module.*tvmops build --target cuda.*tvmops\[cuda\]"):
        modules.load_kernel(J0, "cuda")


def test_a_home_that_is_a_file_is_harmless(site):
    site.add(site.shipped, "avx512")
    site.user.parent.write_text("")
    assert site.choose().holder(J0).origin == "shipped"


def test_info_gives_the_choice_and_each_schedule(installed, capsys):
    installed.add(installed.shipped, "avx2")
    installed.add(installed.user, "avx2", only=[J0])
    edit(source_digest="0")(stale := installed.add(installed.user, "avx512"))

    assert main(["info", "--json", "--ops", "j0,k0", "--dtypes", "float32"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert list(facts["kernels"]) == [kernel.name for kernel in catalogue(["j0", "k0"], ["float32"])]
    assert [facts["kernels"][kernel.name]["module"] for kernel in (J0, K0)] == ["user", "shipped"]
    assert all(entry["schedule"]["origin"] for entry in facts["kernels"].values())

    assert main(["info"]) == 0
    text = capsys.readouterr().out
    assert f"{stale}: it was built from other sources" in text
    assert "avx2, user" in text


def test_info_without_a_module_explains_and_fails(installed, capsys):
    assert main(["info", "--target", "cuda", "--json"]) == 1
    printed = capsys.readouterr()
    assert json.loads(printed.out)["modules"] == []
    assert "tvmops build --target cuda" in printed.err


def test_inference_imports_no_compiler_and_no_framework():
    code = """
        import tvmops
        assert "tvm_ffi" not in sys.modules
        tvmops.vjp(tvmops.j0)([1.0], 2), tvmops.tril([[1]])
        unwanted = "tvm tvmops.compiler tvmops.te tvmops.schedules scipy flint jax cupy".split()
        print([name for name in unwanted if name in sys.modules])
    """
    assert run_python(code) == "[]"
