"""`export_c`: Python's bits from C, on a CPU and on the fake GPU, and what it refuses."""

import ctypes
import ctypes.util
import functools
import os
import platform
import re
from concurrent.futures import ThreadPoolExecutor

import fake_gpu
import numpy as np
import pytest
from c_library import CLibrary
from kernel_hosts import emulator
from programs import required, run

import tvmops
from tvmops.abi.dtypes import dtype_named
from tvmops.abi.launch_table import partial_sums
from tvmops.api import trees
from tvmops.api.export import request
from tvmops.compiler.fused.segments import cut
from tvmops.compiler.plain_c.names import parameter_names
from tvmops.graph.any_length import N
from tvmops.runtime.modules import best_target
from tvmops.scalar.value import in_order

HERE = best_target("cpu").name
LENGTHS = (0, 1, 2, 63, 64, 65, 129, 1025, 2048, 2049, 2085, 140_001)
SCALE, SHIFT = np.array(1.1, np.float32), np.array([0.5 - 2j], np.complex64)


def centred(x, scale: float):
    y = x * scale
    return y - tvmops.mean(y), tvmops.sum((y - tvmops.mean(y)) ** 2, axis=-1)


def loss(x, sigma=1.5):
    return tvmops.mean(tvmops.i0e(x / sigma) * SCALE)


def rotated(z, turn: "complex"):
    return {"moved": z * turn + SHIFT, "total": tvmops.sum(z), "nothing": None}


def counted(k, step=3):
    return k + step, tvmops.sum(k), k > 2


def stepped(x, k: int):
    return x * k


def damped(x, rate: float):
    return x * (1 - rate * rate)


# By name: the function, the types to export, and the numbers that follow its one array.
CASES = {
    "centred": (centred, "float64", (0.3,)),
    "slopes": (tvmops.value_and_grad(loss, (0, 1)), "float32", (0.7,)),
    "j0": (tvmops.j0, "float16", ()),
    "total": (lambda x: tvmops.sum(x), "bfloat16", ()),
    "mapped": (tvmops.vmap(lambda x: x * x), "float32", ()),
    "rotated": (rotated, "complex64", (0.6 + 0.8j,)),
    "counted": (counted, ("int8", int), (5,)),
    "stepped": (stepped, "float64", (2**53 + 1,)),
    "damped": (damped, "float32", (0.1,)),
}
ON_GPU = ("centred", "rotated", "damped")


def symbol(name):
    return f"{name}_{dtypes if type(dtypes := CASES[name][1]) is str else 'int8_int'}"


def arguments(name, n):
    _, dtype, numbers = CASES[name]
    real, imag = np.random.default_rng(n).normal(1, 5, (2, n))
    dtype = dtype_named(dtype if type(dtype) is str else dtype[0])
    return (real + 1j * imag if dtype.kind == "c" else real).astype(dtype), *numbers


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    @functools.cache
    def exported(name):
        path, (f, dtypes, _) = tmp_path_factory.mktemp("c") / "out" / "model", CASES[name]
        gpu = {"targets": [HERE, "cuda"], "architectures": "sm_89"} if name in ON_GPU else {"targets": HERE}
        tvmops.export_c(path, {name: f}, [dtypes], **gpu)
        return CLibrary(path)

    return exported


def bits(arrays):
    return [(x.dtype, x.tobytes()) for x in arrays]


@functools.cache
def from_python(name, n):
    return bits(trees.flatten(tvmops.jit(CASES[name][0])(*arguments(name, n)))[0])


@pytest.mark.parametrize("name", CASES)
def test_every_length_gives_pythons_bits(library, name):
    for n in LENGTHS:
        assert bits(library(name).call(symbol(name), *arguments(name, n), n=n)) == from_python(name, n), n


def test_the_backward_pass_of_an_operator_with_two_results(tmp_path):
    tvmops.export_c(tmp_path / "two", {"back": (back := tvmops.vjp(tvmops.sincos))}, "float32", HERE)
    x, dy = np.random.default_rng(0).normal(size=(2, 70)).astype(np.float32)
    assert bits(CLibrary(tmp_path / "two").call("back_float32", x, dy, n=70)) == bits([back(x, dy)])


def test_arithmetic_among_numbers_is_done_once_and_not_for_each_element():
    traced = request.trace_of(request.as_recorded(damped), [{"name": "x"}, {"name": "rate"}], ["float32", "float"])
    once, for_each = cut(traced.graph.program.stages[0].fusion, False).segments
    assert once.depends and "float64" not in {node.dtype for node in in_order(for_each.formulas)}


def test_the_symbolic_partial_sums_are_the_planners():
    expressions = [compile(str(each).replace("/", "//"), "C", "eval") for each in partial_sums(N)]
    for n in (*range(2, 4200), 2**40 + 7):
        accumulators = min(1 << ((n - 1) // 64).bit_length(), 32)
        rounds, rest = divmod(n, accumulators * 64)
        expected = accumulators, rounds * accumulators + min(rest, accumulators)
        assert tuple(eval(each, {"n": n}) for each in expressions) == partial_sums(n) == expected
    with pytest.raises(NotImplementedError, match="depends on n"):
        min(N, 5)


def test_bad_arguments_are_statuses(library):
    model, (x, y), total = library("centred"), np.ones((2, 4)), np.ones(1)
    for status, given in [
        ("BAD_LENGTH", (x, 1.0, y, total, -1)),
        ("BAD_LENGTH", (x, 1.0, y, total, 2**62)),
        ("NULL_POINTER", (None, 1.0, y, total, 4)),
        ("NULL_POINTER", (x, 1.0, None, total, 4)),
        ("NULL_POINTER", (x, 1.0, y, None, 0)),
        ("MISALIGNED", (x.ctypes.data + 1, 1.0, y, total, 3)),
        ("OVERLAP", (x, 1.0, y, y[3:], 4)),
    ]:
        assert model.raw("centred_float64", *given) == model.status(status) > 0
    assert y.all() and total[0] == 1
    assert model.raw("centred_float64", None, 1.0, None, total, 0) == 0 and total[0] == 0
    assert model.text("status_message", model.status("NULL_POINTER")) == "a pointer is null"
    assert {model.text("status_message", status) for status in (-1, 10)} == {"unknown status"}


def test_a_number_that_python_refuses_is_a_status(library, tmp_path):
    k, model = np.zeros(1, np.int8), library("counted")
    results = np.zeros(1, np.int8), np.zeros(1, np.int64), np.zeros(1, bool)
    statuses = [model.raw("counted_int8_int", k, step, *results, 1) for step in (-129, -128, 127, 128)]
    assert statuses == [bad := model.status("BAD_NUMBER"), 0, 0, bad]
    tvmops.export_c(tmp_path / "orders", {"k": lambda n, x: tvmops.spherical_kn(n, x)}, [(float, "float64")], HERE)
    x, y, model = np.float64([2.5]), np.zeros(1), CLibrary(tmp_path / "orders")
    statuses = [model.raw("k_float_float64", v, x, y, 1) for v in (-1, 0.5, np.inf, np.nan, 3)]
    assert statuses == [bad, bad, bad, 0, 0] and y == tvmops.spherical_kn(3, x)


@pytest.mark.parametrize("place", [(), (0, None)], ids=["cpu", "cuda"])
@pytest.mark.parametrize("shift", [0, 1])
def test_a_result_may_overlap_an_input(library, shift, place):
    (x, scale), total = arguments("centred", 2085), np.zeros(1)
    memory, name = np.append(x, 0), "centred_float64" + "_cuda" * bool(place)
    assert library("centred").raw(name, memory, scale, y := memory[shift:][:2085], total, 2085, *place) == 0
    assert bits([y, total]) == from_python("centred", 2085)


def test_many_threads_call_at_once(library):
    model, lengths = library("centred"), LENGTHS * 4

    def call(n):
        return bits(model.call("centred_float64", *arguments("centred", n), n=n))

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(call, lengths)) == [from_python("centred", n) for n in lengths]


@pytest.mark.parametrize("name", ["centred", "stepped"])
def test_the_threads_rounding_mode_changes_nothing_and_is_kept(library, name):
    libm, upward = ctypes.CDLL(ctypes.util.find_library("m")), 0x800 if platform.machine() == "x86_64" else 0x400000
    model, given, expected, tiny = library(name), arguments(name, 129), from_python(name, 129), 1e-300
    assert libm.fesetround(upward) == 0
    try:
        results, is_still_upward = model.call(symbol(name), *given, n=129), 1 + tiny > 1
    finally:
        libm.fesetround(0)
    assert bits(results) == expected and is_still_upward


@pytest.mark.parametrize("name", ["slopes", "centred"])
def test_it_needs_only_libc_and_exports_only_its_header(library, name):
    model = library(name)
    assert set(re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", model.path).stdout)) <= {"libc.so.6"}
    defined = run("nm", "-D", "--defined-only", "--format=just-symbols", model.path).stdout.split()
    assert sorted(defined) == sorted(re.findall(r"(model_\w+)\(", model.header))
    assert "TVM" not in run("nm", "-D", model.path).stdout


PROGRAM = """
#include <stdio.h>
#include "any.h"
int main(void) {
  float x[] = {1, 2, 3}, y = 0;
  int status = any_squares_float32(x, &y, 3);
  printf("%s %s %g", any_instruction_set() ? any_instruction_set() : "none", any_status_message(status), y);
  return 0;
}
"""


def program_for(folder, targets, compiler="cc"):
    tvmops.export_c(folder / "any", {"squares": lambda x: tvmops.sum(x * x)}, "float32", targets)
    (folder / "main.c").write_text(PROGRAM)
    run(required(compiler), "main.c", "-L.", "-lany", "-Wl,-rpath,$ORIGIN", "-o", "main", cwd=folder)
    return folder / "main"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="this CPU lacks x86-64")
def test_the_instruction_set_is_picked_at_load(tmp_path):
    program = program_for(tmp_path, "cpu")
    assert run(program).stdout == f"{HERE} success 14"
    lacking = {f"Haswell,-{feature}": "x86-64" for feature in ("fma", "movbe", "xsave", "bmi2", "abm", "f16c")}
    for cpu, target in {"Haswell": "avx2", "qemu64,-sse3": "x86-64", **lacking}.items():
        assert run(*emulator("x86_64", cpu), program).stdout == f"{target} success 14", cpu
    printed = run(*emulator("x86_64", "Haswell"), program_for(tmp_path, "avx512")).stdout
    assert printed == "none this CPU has none of the library's instruction sets 0"


def test_aarch64(tmp_path):
    program = program_for(tmp_path, "aarch64", "aarch64-linux-gnu-gcc")
    assert run(*emulator("aarch64", "cortex-a53"), program).stdout == "aarch64 success 14"


@pytest.mark.parametrize("name", ON_GPU)
def test_cuda_gives_pythons_bits_on_the_callers_device_and_stream(library, name, monkeypatch, driver_log):
    monkeypatch.setenv("FAKE_GPUS", "8.9,9.0")
    model, stream = library(name), fake_gpu.new_stream(1)
    for n in LENGTHS[:-1]:
        results = model.call(f"{symbol(name)}_cuda", *arguments(name, n), n=n, place=(1, stream))
        assert bits(results) == from_python(name, n), n
    assert {launch[1:] for launch in driver_log.launches} == {("compute_75", 1, stream)}
    calls = driver_log.calls
    assert calls.count("cuMemAllocAsync") == calls.count("cuMemFreeAsync")
    assert ("cuMemAllocAsync" in calls) == (name != "damped")  # only sums and further stages need memory
    assert calls.count("cuCtxPushCurrent_v2") == calls.count("cuCtxPopCurrent_v2")
    assert not [call for call in calls if "Synchronize" in call]


def test_cuda_can_be_captured_in_a_graph(library):
    (x, scale), y, total, stream = arguments("centred", 129), np.zeros(129), np.zeros(1), fake_gpu.new_stream()
    model = library("centred")
    with fake_gpu.capture(stream) as replay:
        assert model.raw("centred_float64_cuda", x, scale, y, total, 129, 0, stream) == 0
    assert not y.any()
    replay()
    assert bits([y, total]) == from_python("centred", 129)


@pytest.mark.parametrize(
    ("failure", "device", "status", "text"),
    [
        ("cuMemAllocAsync 2", 0, "OUT_OF_MEMORY", "cuMemAllocAsync returned CUDA_ERROR_OUT_OF_MEMORY"),
        ("cuLaunchKernel 700", 0, "CUDA_ERROR", "cuLaunchKernel returned CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("", 5, "CUDA_ERROR", "CUDA_ERROR_INVALID_DEVICE"),
        ("", -1, "CUDA_ERROR", "GPUs are numbered from 0"),
    ],
)
def test_cudas_failures_are_statuses(library, monkeypatch, driver_log, failure, device, status, text):
    model, (x, y) = library("centred"), np.ones((2, 100))
    monkeypatch.setenv("FAKE_FAILURE", failure)
    assert model.raw("centred_float64_cuda", x, 1.0, y, np.ones(1), 100, device, None) == model.status(status)
    assert text in model.text("cuda_error")
    assert driver_log.calls.count("cuMemFreeAsync") == ("Launch" in failure)
    assert driver_log.calls.count("cuCtxPushCurrent_v2") == driver_log.calls.count("cuCtxPopCurrent_v2")


def test_a_c_program_links_with_the_cuda_form(library, tmp_path):
    model = library("centred")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "model.h"
        int main(void) {
          double x[] = {1, 2, 6}, y[3], total = 0;
          int status = model_centred_float64_cuda(x, 1, y, &total, 3, 0, NULL);
          printf("%d %g %s", status, total, model_cuda_error());
        }""")
    folder = model.path.parent
    run("cc", f"-I{folder}", "main.c", f"-L{folder}", "-lmodel", f"-Wl,-rpath,{folder}", "-o", "main", cwd=tmp_path)
    assert run(tmp_path / "main").stdout == "0 14 "
    assert re.match("8 0 .*NO_DEVICE", run(tmp_path / "main", FAKE_GPUS="").stdout)


def test_names_become_identifiers_of_c_and_cpp(tmp_path):
    def f(n, result, double, σ: float, new: int, I, NULL, _A, n_, int64_t: float, *, errno: complex):  # noqa: E741
        return {"*/ #error": n, "ok": result, 7: double, "??/": [I]}

    tvmops.export_c(tmp_path / "my-model.v2", {"größe": f, "int": lambda x: x}, ["float32", "f4"], HERE)
    header = (tmp_path / "my-model.v2.h").read_text("ascii")
    assert "int my_model_v2_int_float32(const float* x, float* result, int64_t n);" in header
    declared = re.search(r"my_model_v2_gru00f6u00dfe_float32\((.*)\);", header)[1]
    assert " ".join(each.split()[-1] for each in declared.split(", ")) == (
        "n_ result double_ u03c3 new_ I_ NULL_ arg_A n__ int64_t_ errno_real errno_imag "
        "result_0 result_ok result_2 result_3_0 n"
    )
    includes = [f"-include{name}" for name in ("stdio.h", "errno.h", "complex.h", "my-model.v2.h")]
    for command in (["cc", "-xc", "-std=c99"], [required("g++"), "-xc++", "-std=c++11"]):
        run(*command, "-pedantic", "-Wall", "-Werror", "-fsyntax-only", *includes, "my-model.v2.h", cwd=tmp_path)
    assert parameter_names(["result", "result", "stream"], ["stream"]) == ["result", "result_", "stream_"]


WEIGHTS = np.arange(3.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"functions": {"f": lambda x: tvmops.sum(x[:, None] * x, -1)}}, "cannot export f to C.*works on 2 axes"),
        ({"functions": {"f": lambda x: x[:, None]}}, "2 axes"),
        ({"functions": {"f": lambda x: tvmops.sum(x, 1)}}, "needs another axis"),
        ({"functions": {"f": tvmops.vmap(lambda x, y: x + y, (0, None))}}, "2 axes"),
        ({"functions": {"f": tvmops.tril}}, "triangle"),
        ({"functions": {"f": lambda x: x * WEIGHTS}}, r"fixed shape \(3,\)"),
        ({"functions": {"f": lambda x: (x, "text")}}, "returns a str"),
        ({"functions": {"f": lambda x: None}}, "returns no array"),
        ({"functions": {"é": tvmops.j0, "u00e9": tvmops.j1}}, "both be called model_u00e9_float32"),
        ({"functions": {"a */ b": tvmops.j0}}, "must be an identifier"),
        *[({"path": stem}, "must be an ASCII letter") for stem in ("3d", "modèle", "a b", "out/", "a*", "_x")],
        ({"path": "model.so"}, "no ending"),
        ({"path": "stdint"}, "hide the system's"),
        ({"targets": ["x86-64", "aarch64"]}, "one family of CPUs"),
        ({"dtypes": []}, "at least one type"),
    ],
)
def test_what_c_cannot_express_is_refused_and_nothing_is_written(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        tvmops.export_c(**{"path": "out/model", "functions": {"f": tvmops.j0}} | options)
    assert not list(tmp_path.iterdir())


def test_a_failed_export_leaves_both_old_files(tmp_path, monkeypatch):
    for name in ("any.h", "libany.so"):
        (tmp_path / name).write_text("old")
    written = []

    def fills_up(descriptor):
        if written:
            raise OSError("No space left on device")
        written.append(descriptor)

    monkeypatch.setattr(os, "fsync", fills_up)
    with pytest.raises(OSError, match="No space"):
        tvmops.export_c(tmp_path / "any", {"squares": lambda x: tvmops.sum(x * x)}, "float32", HERE)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old", "old"]
