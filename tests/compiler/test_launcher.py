"""The route to a GPU, from NVRTC to the driver's launch, against the fake driver. Also that driver's own strictness."""

import ctypes
import json
import os
import re
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_int, c_size_t, c_uint64, c_void_p

import fake_gpu
import numpy as np
import pytest
import tvm_ffi
from any_target import as_if_on_gpu
from kernel_hosts import module_of
from programs import required, run, run_python

import tvmops
from tvmops import TvmopsError
from tvmops.abi.kernels import Kernel
from tvmops.abi.manifest import home
from tvmops.abi.targets import TARGETS
from tvmops.compiler.cuda import nvrtc
from tvmops.runtime import driver
from tvmops.runtime import fused_kernels as libraries
from tvmops.runtime.driver import ask, call
from tvmops.sass.listing import images_of
from tvmops.tuning.build import plan

X = np.linspace(0.1, 40, 1001, dtype="float32")


@pytest.fixture
def j0(tmp_path):
    """Launches from a copy of the shipped module, which has therefore loaded nothing yet."""
    library, manifest = module_of("cuda")
    symbol = manifest.kernels[Kernel("j0", "value", "float32").name]["symbol"]
    kernel = tvm_ffi.load_module(shutil.copy(library, tmp_path)).get_function(symbol)

    def launch(device=0, stream=0):
        y = np.zeros_like(X)
        with tvm_ffi.use_raw_stream(tvm_ffi.device("cuda", device), stream):
            kernel(as_if_on_gpu(X, device), as_if_on_gpu(y, device))
        return y

    return launch


@pytest.mark.parametrize(
    ("gpu", "image"),
    [("7.5", "compute_75"), ("8.0", "sm_80"), ("8.9", "sm_80"), ("9.0", "sm_90"), ("12.0", "compute_75")],
)
def test_each_gpu_gets_the_best_image_under_a_driver_for_cuda_12_0(gpu, image, j0, driver_log, monkeypatch):
    monkeypatch.setenv("FAKE_GPUS", gpu)
    assert np.array_equal(j0(), tvmops.j0(X))
    assert [launch.image for launch in driver_log.launches] == [image]


def test_a_later_launch_makes_two_calls(j0, driver_log):
    with fake_gpu.context():
        j0(), driver_log.clear(), j0()
        assert driver_log.calls == ["cuCtxGetDevice", "cuLaunchKernel"]


def test_threads_with_no_context_launch_and_keep_none(j0):
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda _: (j0(), ask(c_void_p, "cuCtxGetCurrent").value), range(16)))
    assert all(np.array_equal(y, tvmops.j0(X)) and context is None for y, context in outcomes)


def test_another_gpu_gets_its_own_image_and_stream_and_the_current_one_stays(j0, driver_log, monkeypatch):
    monkeypatch.setenv("FAKE_GPUS", "8.9,9.0")
    stream = fake_gpu.new_stream(1)
    with fake_gpu.context(0):
        j0(), j0(1, stream)
        assert ask(c_int, "cuCtxGetDevice").value == 0
    assert [launch[1:] for launch in driver_log.launches] == [("sm_80", 0, 0), ("sm_90", 1, stream)]


def test_the_first_launch_can_be_captured(j0):
    with fake_gpu.capture(stream := fake_gpu.new_stream()) as replay:
        y = j0(0, stream)
    assert not y.any()
    replay()
    assert np.array_equal(y, tvmops.j0(X))


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("FAKE_GPUS", "7.0", "GPU 0 is sm_70, and the code is for sm_90, sm_80, sm_75 and later"),
        ("FAKE_GPUS", "", "cuInit returned CUDA_ERROR_NO_DEVICE"),
        ("FAKE_FAILURE", "cuLaunchKernel 700", "cuLaunchKernel returned CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("FAKE_FAILURE", "cuLibraryLoadData 2", "cuLibraryLoadData returned CUDA_ERROR_OUT_OF_MEMORY"),
        ("FAKE_FAILURE", "cuLibraryLoadData 222", "driver is too old"),
        ("FAKE_FAILURE", "cuDevicePrimaryCtxRetain 12345", "returned an error (12345"),
    ],
)
def test_a_failure_names_its_cause_and_a_later_launch_works(variable, value, cause, j0, monkeypatch):
    with monkeypatch.context() as broken, pytest.raises(RuntimeError, match=re.escape(cause)) as caught:
        broken.setenv(variable, value)
        j0()
    assert ("too old" in str(caught.value)) == ("too old" in cause)
    assert np.array_equal(j0(), tvmops.j0(X))


def test_a_gpu_that_does_not_exist_is_refused(j0):
    for device, cause in ((1, "CUDA_ERROR_INVALID_DEVICE"), (64, "from 0 to 63")):
        with pytest.raises(RuntimeError, match=cause):
            j0(device)


LAUNCH = """
import numpy as np
from any_target import as_if_on_gpu
from tvmops.abi.kernels import Kernel
from tvmops.runtime.modules import load_kernel

def launch():
    try:
        load_kernel(Kernel("j0", "value", "float32"), "cuda")(*[as_if_on_gpu(np.ones(3, "f"))] * 2)
    except RuntimeError as error:
        print(error, flush=True)
"""


def test_a_forked_child_is_told_why_it_cannot_launch():
    program = f"{LAUNCH}\nimport os\nlaunch()\nos.wait() if os.fork() else launch()"
    assert "forked after CUDA started" in run_python("-c", program, cwd=fake_gpu.HERE.parent).stdout


@pytest.mark.parametrize(("content", "cause"), [(None, "no NVIDIA driver was found"), ("", "lacks cuInit")])
def test_a_missing_or_old_driver_is_named(content, cause, tmp_path):
    (library := tmp_path / driver.LIBRARY).write_text("not a library")
    if content is not None:
        run(required("cc"), "-shared", "-x", "c", os.devnull, "-o", library)
    assert cause in run_python("-c", f"{LAUNCH}\nlaunch()", cwd=fake_gpu.HERE.parent, LD_LIBRARY_PATH=tmp_path).stdout


def test_the_module_needs_no_other_library_and_no_release_of_glibc():
    table = run(required("readelf"), "--wide", "--dynamic", "--dyn-syms", module_of("cuda")[0]).stdout
    assert "NEEDED" not in table
    imported = {name for name in re.findall(r"GLOBAL +DEFAULT +UND (\S+)", table) if not name.startswith("TVMFFI")}
    assert imported <= {
        "dlopen",
        "dlsym",
        "dlerror",
        "snprintf",
        "__snprintf_chk",
        "__stack_chk_fail",
        "__stack_chk_guard",
        "malloc",
        "free",
        "memcpy",
        "memset",
    }


def test_compiling_never_touches_a_driver_that_is_present(tmp_path, driver_log):
    program = """
import os, tvm, tvmops
from tvmops import te
from tvmops.cli import main
assert tvm.get_global_func("ffi.Module.create.cuda"), "TVM has found the driver"
assert main(["build", "--target", "cuda", "--ops", "abs", "--dtypes", "float32"]) == 0
tvmops.export("f.tvmops", {"f": lambda x: x + 1}, "float32", "cuda", gradients=False)
x = tvm.te.placeholder([4], "float32")
te.compile([x], [te.abs(x)], "cuda")
assert "TVM_COMPILE_FORCE_FALLBACK" not in os.environ
"""
    # A build has hundreds of files for sum, where and the like. All but one come from the cache.
    (cache := tmp_path / "objects" / "cuda").mkdir(parents=True)
    for unit in plan(TARGETS["cuda"], []).units[1:]:
        (cache / unit.path.name).symlink_to(unit.path)
    references = next((home() / "objects").glob("*.npz"))
    (tmp_path / "objects" / references.name).symlink_to(references)
    path = os.pathsep.join([os.environ["LD_LIBRARY_PATH"], str(fake_gpu.CUDA / "lib")])
    run_python("-c", program, cwd=tmp_path, TVMOPS_HOME=tmp_path, LD_LIBRARY_PATH=path)
    assert driver_log.calls == []


def cached_library(monkeypatch, gpus):
    monkeypatch.setenv("FAKE_GPUS", gpus)
    monkeypatch.setattr(driver, "architectures", driver.architectures.__wrapped__)
    graph = tvmops.jit(lambda x: x * x + x).prepare((X,), {})[0].graph
    path = libraries._library_path(libraries._unshipped(graph.program.stages, "cuda"), TARGETS["cuda"], {})
    monkeypatch.undo()
    return path


def test_jit_compiles_for_the_gpus_at_hand_and_keeps_each_apart(monkeypatch):
    for gpus, listed in (("7.5", b"sm_75\0"), ("8.6,9.0", b"sm_90, sm_86\0"), ("25.0", b"sm_75 and later\0")):
        assert b"\0" + listed in cached_library(monkeypatch, gpus).read_bytes()


def test_another_release_of_nvrtc_compiles_again_and_none_takes_what_is_there(monkeypatch):
    first = cached_library(monkeypatch, "8.0")
    monkeypatch.setattr(libraries, "nvrtc_version", lambda: None)
    assert cached_library(monkeypatch, "8.0") == first
    monkeypatch.setattr(libraries, "nvrtc_version", lambda: "12.99")
    assert cached_library(monkeypatch, "8.0") != first


def test_export_takes_architectures(tmp_path):
    path, functions = tmp_path / "f.tvmops", {"f": lambda x: x + 1}
    tvmops.export(path, functions, "float32", "cuda", gradients=False, architectures="SM_89, 7.5")
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("manifest.json"))["libraries"]["cuda"]["architectures"] == ["sm_75", "sm_89"]
        assert b"sm_89, sm_75, sm_75 and later" in archive.read("cuda.so")
    with pytest.raises(TvmopsError, match=r"not for \['sm_61'\]"):
        tvmops.export(path, functions, targets="cuda", architectures=["sm_61"])
    with pytest.raises(ValueError, match='"cuda" must be among the targets'):
        tvmops.export(path, functions, architectures="sm_89")


def test_nvrtcs_complaint_is_passed_on():
    with pytest.raises(TvmopsError, match="nonsense"):
        nvrtc.compile_source("nonsense here;", "sm_80")


def test_the_fake_driver_needs_a_context_and_a_kernels_own_parameters():
    library, manifest = module_of("cuda")
    name = manifest.kernels["sqrt.value.float32"]["symbol"] + "_kernel"
    call("cuInit", 0)
    loaded = ask(c_void_p, "cuLibraryLoadData", images_of(library, name)["sm_80"], None, None, 0, None, None, 0)
    kernel, y = ask(c_void_p, "cuLibraryGetKernel", loaded, name.encode()), X[:1].copy()
    taken = images_of(library, name)["compute_75"].count(b".param .u64")
    values = [c_uint64(each) for each in (*[y.ctypes.data] * (taken - 1), 1, 0)]  # in place, on one element

    def launch(count=taken, threads=32):
        arguments = (c_void_p * (taken + 2))(*map(ctypes.addressof, values[:count]))
        call("cuLaunchKernel", kernel, 1, 1, 1, threads, 1, 1, 0, None, arguments, None)

    with ThreadPoolExecutor(1) as pool, pytest.raises(TvmopsError, match="INVALID_CONTEXT"):
        pool.submit(launch).result()
    with fake_gpu.context():
        for wrong in ({"count": taken - 1}, {"count": taken + 1}, {"threads": 1024}):
            with pytest.raises(TvmopsError, match="INVALID_VALUE"):
                launch(**wrong)
        launch()
    assert y[0] == np.sqrt(X[0])


@pytest.mark.parametrize("name", ["cuCtxSynchronize", "cuStreamSynchronize", "cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2"])
def test_the_fake_drivers_capture_forbids_waiting(name):
    stream, memory = fake_gpu.new_stream(), ctypes.create_string_buffer(8)
    arguments = [c_void_p(stream)] if "Synchronize" in name else [memory, memory, c_size_t(0)]
    with (
        pytest.raises(TvmopsError, match="CAPTURE_INVALIDATED"),
        fake_gpu.capture(stream),
        pytest.raises(TvmopsError, match="CAPTURE_UNSUPPORTED"),
    ):
        call(name, *arguments)
