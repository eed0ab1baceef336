"""tvmops as a guest in someone else's process: its limits, its forks and its other packages."""

import os
import threading

import pytest
from runtime_helpers import run_python

import tvmops
from tvmops.abi.forks import fork_waits
from tvmops.abi.targets import TARGETS
from tvmops.runtime import cores, host
from tvmops.runtime.modules import best_target

V1 = "4:memory:/other\n2:cpu,cpuacct:/docker/abc\n0::/\n"


def v1(folder, quota):
    return {f"cpu/{folder}cpu.cfs_quota_us": f"{quota}\n", f"cpu/{folder}cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "125000 50000\n"}, 3),
        ("0::/\n", {"cpu.max": "9000000 100000\n"}, 64),
        ("0::/pod/a:b\n", {"pod/cpu.max": "400000 100000\n", "pod/a:b/cpu.max": "max 100000\n"}, 4),
        ("0::/pod/app\n", {"pod/cpu.max": "400000 100000\n", "pod/app/cpu.max": "300000 100000\n"}, 3),
        (V1, v1("", 500000), 5),
        (V1, v1("", -1) | v1("docker/abc/", 150000) | v1("other/", 100000), 2),
        (V1, v1("", -1), 64),
        (None, {}, 64),
    ],
)
def test_threads_follow_the_cpu_quota(membership, files, expected, tmp_path, monkeypatch):
    for name, text in (files | ({"membership": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    monkeypatch.setattr(cores, "_quota_during", cores._quota_during.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert tvmops.get_num_threads() == expected


@pytest.mark.parametrize("name", ["avx512", "avx2", "x86-64"])
def test_the_cpu_check_covers_all_that_llvm_may_use(name):
    from tvm.target.codegen import llvm_get_cpu_features

    from tvmops.compiler.lower import tvm_target

    used, baseline = (set(llvm_get_cpu_features(tvm_target(TARGETS[each]))) for each in (name, "x86-64"))
    spelled = {"FMA3": "fma", "LAHF": "sahf", "SSE41": "sse4.1", "SSE42": "sse4.2"}
    checked = {spelled.get(feature, feature.lower()) for feature in TARGETS[name].features}
    implied = {"crc32", "xsave", "evex512"}  # by SSE4.2, AVX and AVX512F
    tuning = ("fast-", "slow-", "false-deps", "tuning-", "prefer-", "allow-light")
    assert {feature for feature in used - baseline - implied if not feature.startswith(tuning)} == checked


def test_linux_tells_of_the_features_that_an_older_numpy_leaves_out(monkeypatch):
    monkeypatch.setattr(host, "__cpu_features__", {"AVX2": True, "AVX512F": False})
    monkeypatch.setattr(host, "cpu_flags", lambda: {"bmi1", "abm", "avx512f"})
    assert host.this_host().features == {"AVX2", "BMI", "LZCNT"}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_waits_for_other_threads_but_not_for_its_own():
    entered, finished = threading.Event(), []

    @fork_waits()
    def set_up():
        entered.set()
        threading.Event().wait(0.2)
        finished.append(True)

    threading.Thread(target=set_up).start()
    entered.wait()
    with fork_waits():
        if not (child := os.fork()):
            os._exit(0 if finished else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_tvm_ffi_serves_pytorch_as_if_tvmops_had_not_loaded_it():
    pytest.importorskip("torch")
    code = """
import tvm_ffi
from tvm_ffi import use_torch_stream
echo = tvm_ffi.convert(lambda value: value)
print(echo(range(2).start), echo(tvm_ffi.dtype("int8")), type(use_torch_stream()).__name__)
import torch
def attempt(f, *arguments):
    try:
        return f(*arguments)
    except Exception as error:
        return type(error).__name__
types = [value for _, value in sorted(vars(torch).items()) if isinstance(value, torch.dtype)]
print([str(attempt(f, each)) for each in types for f in (echo, tvm_ffi.convert)])
print(type(echo(torch.ones(2))), echo(torch.ones(2)), torch.Tensor.__dlpack_c_exchange_api__ is not None)
torch.cuda.current_stream = lambda: type("Stream", (), {"device": "cuda:1", "cuda_stream": 7})
with use_torch_stream():
    print(tvm_ffi.get_raw_stream(tvm_ffi.device("cuda:1")))
"""
    first = "import tvmops\ntvmops.j0([1.0]), tvmops.sum([1.0])\nassert 'torch' not in sys.modules\n"
    assert run_python(first + code) == run_python(code)


def test_another_thread_gets_the_real_pytorch_while_tvm_ffi_loads():
    pytest.importorskip("torch")
    code = """
import importlib, threading, tvmops
def meanwhile(event, arguments):
    if event == "ctypes.dlopen" and "libtvm_ffi" in str(arguments[0]):
        other = threading.Thread(target=lambda: print(type(importlib.import_module("torch")).__name__))
        other.start(), other.join()
sys.addaudithook(meanwhile)
tvmops.j0(1.0)
import torch, tvm_ffi
print(tvm_ffi.convert(torch.float16), tvmops.j0(torch.zeros(1)).item())
"""
    assert run_python(code).split() == ["module", "float16", "1.0"]


@pytest.mark.parametrize(
    "framework",
    [
        "unittest.mock.MagicMock()",
        "types.ModuleType(name)",
        "types.SimpleNamespace(__version__='99.0', Tensor=type('Tensor', (), {}))",
        "None",
    ],
)
def test_no_framework_stops_the_import_or_a_numpy_call(framework):
    code = f"""
import types, unittest.mock, tvm_ffi
for name in ("torch", "jax", "cupy", "pandas", "xarray"):
    sys.modules[name] = {framework}
import tvmops
print(tvmops.j0([0.0]))
"""
    assert run_python("sys.modules['torch'] = None\n" + code) == "[1.]"


def test_a_pytorch_that_fails_to_import_stops_no_numpy_call(tmp_path):
    (tmp_path / "torch.py").write_text("raise OSError('libcudnn.so.9: cannot open shared object file')")
    (tmp_path / "torch-2.4.0.dist-info").mkdir()
    (tmp_path / "torch-2.4.0.dist-info" / "METADATA").write_text("Name: torch\nVersion: 2.4.0\n")
    assert run_python(f"sys.path.insert(0, {str(tmp_path)!r}); import tvmops; print(tvmops.j0([0.0]))") == "[1.]"


@pytest.mark.parametrize(
    ("package", "version", "needed"), [("torch", "2.9.1+cu128", "PyTorch 2.10"), ("jax", "0.9.2", "JAX 0.10")]
)
def test_an_old_framework_is_named_when_its_array_arrives(package, version, needed):
    code = f"""
import types
class Array: ...
sys.modules[{package!r}] = types.SimpleNamespace(__version__={version!r}, Tensor=Array, Array=Array)
import tvmops
try:
    tvmops.j0(Array())
except tvmops.TvmopsError as error:
    print(error)
"""
    assert run_python(code) == f"tvmops needs {needed} or later, and {version} is installed"


def test_shipped_kernels_run_with_no_home_folder():
    code = """
import os, pwd
for name in ("HOME", "TVMOPS_HOME", "XDG_CACHE_HOME"):
    os.environ.pop(name, None)
pwd.getpwuid = {}.__getitem__
import contextlib, io, numpy as np, tvmops, tvmops.cli
x = np.zeros(2)
print(tvmops.j0(x), tvmops.sum(x + 1), tvmops.grad(tvmops.exp)(x))
with contextlib.redirect_stdout(io.StringIO()):
    assert tvmops.cli.main(["info", "--ops", "j0"]) == tvmops.cli.main(["verify", "--ops", "sqrt"]) == 0
try:
    tvmops.jit(lambda x: x * x + 3)(x)
except tvmops.TvmopsError as error:
    print("set TVMOPS_HOME" in str(error))
"""
    assert run_python(code) == "[1. 1.] 2.0 [1. 1.]\nTrue"


def test_a_write_that_fails_raises_and_leaves_nothing_damaged(tmp_path):
    code = f"""
import os, resource, numpy as np, tvmops
os.environ["TVMOPS_HOME"], hook = {str(tmp_path)!r}, sys.excepthook
x, f = np.ones(3), tvmops.jit(lambda x: x * x + 7)
def program():
    from tvm import te
    from tvmops.te import compile
    a = te.placeholder((3,), "float64")
    return compile([a], [te.compute((3,), lambda i: a[i] * 2)], "CPU")(x)[0]
def exported():
    tvmops.export({str(tmp_path / "f")!r}, {{"f": lambda x: x * x + 8}}, "float64", this_target, gradients=False)
    return tvmops.load({str(tmp_path / "f")!r}).f(x)
this_target = tvmops.runtime.modules.best_target("cpu").name
for limit in (0, 2000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    for work in (lambda: f(x), exported, program):
        try:
            print(work())
        except (tvmops.TvmopsError, OSError):
            pass
resource.setrlimit(resource.RLIMIT_FSIZE, (10**8, -1))
print(f(x), exported(), program(), sys.excepthook is hook)
"""
    assert run_python(code) == "[8. 8. 8.] [9. 9. 9.] [2. 2. 2.] True"


FIRST_CALLS = {
    "an operator": "tvmops.j0(x), tvmops.kv(2.5, x[::2]), tvmops.j0(np.ones(1 << 21))",
    "a shipped graph": "tvmops.sum(np.broadcast_to(x, (2, 3))), tvmops.grad(tvmops.kve, (0, 1))(x, x)",
    "jit": "tvmops.value_and_grad(lambda x: tvmops.sum(x * tvmops.j0(x)))(x)",
    "export and load": "tvmops.export('f', {'f': lambda x: x * x}, 'float64', isa), tvmops.load('f').f(x)",
    "PyTorch": "tvmops.j0(torch.ones(2, 4)[:, ::2].bfloat16()), tvmops.sum(torch.ones(3))",
}


@pytest.mark.parametrize("kind", FIRST_CALLS)
def test_a_first_call_imports_only_while_forks_wait(kind, tmp_path):
    if kind == "PyTorch":
        pytest.importorskip("torch")
    code = f"""
import os, numpy as np, tvmops
from tvmops.abi import forks
{"import torch" if kind == "PyTorch" else ""}
os.chdir({str(tmp_path)!r})
os.environ["TVMOPS_HOME"], x, isa = "home", np.ones(3), {best_target("cpu").name!r}
class Watch:
    def find_spec(self, name, *_):
        if not forks._busy:
            print(name)
sys.meta_path.insert(0, Watch())
{FIRST_CALLS[kind]}
"""
    assert run_python(code) == ""


def test_children_forked_throughout_a_first_call_can_make_it(tmp_path):
    code = f"""
import os, signal, threading, numpy as np, tvmops
os.environ["TVMOPS_HOME"] = {str(tmp_path)!r}
def call():
    x = np.zeros(3)
    return tvmops.sum(tvmops.j0(x)) + tvmops.jit(lambda x: x * x + 2)(x)[0]
(first := threading.Thread(target=call)).start()
children = []
while first.is_alive() and len(children) < 6:
    if not (child := os.fork()):
        signal.alarm(50)
        os._exit(int(call()))
    children.append(child)
    first.join(0.01)
print({{os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children}})
"""
    assert run_python(code) == "{5}"
