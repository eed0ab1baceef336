"""What `tvmops.te.compile` promises: accurate sums, the same bits on every target, arrays' kinds, clear errors."""

import math
import platform
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import torch
import tvm_ffi
from any_target import library_of
from cupy_helpers import cupy, from_cupy, to_cupy  # noqa: F401
from kernel_calls import KernelCall
from kernel_hosts import OLDEST_CPUS, Runner, driver_for, emulator
from te_graphs import arrays, axis, c, convolution, matmul, placeholders
from tvm import te, tirx, topi

import tvmops.te as ops
from tvmops.abi.kernels import Kernel
from tvmops.abi.targets import TARGETS
from tvmops.compiler.programs import loops
from tvmops.programs.executable import Executable
from tvmops.runtime.host import this_host
from tvmops.runtime.modules import why_cannot_run


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sums_are_accurate_along_either_axis(dtype):
    (A,) = placeholders(["mn"], "int32", dtype)
    program = ops.compile([A], [topi.sum(A), topi.sum(A, 0), topi.sum(A, 1)])
    for shape in [(3, 100_001), (20_001, 35)]:
        a = np.random.default_rng(0).standard_normal(shape).astype(dtype)
        a[:2, :2] = [[1e6, -1e6], [-1e6, 1e6]]
        for total, lines in zip(program(a), ([a.ravel()], a.T, a), strict=True):
            np.testing.assert_array_max_ulp(total.ravel()[:40], np.array([math.fsum(x) for x in lines[:40]], dtype), 1)


def test_reductions_of_special_values_and_of_nothing():
    (A,) = placeholders(["mn"], "int64")
    program = ops.compile([A], [topi.sum(A, 1), topi.max(A, 1), topi.min(A, 1), topi.prod(A, 1)])
    a = np.array([[1, np.inf], [-np.inf, -np.inf], [np.nan, 2], [2, np.nan], [-np.inf, np.inf], [1e308, 1e308], [2, 3]])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(program(a), [a.sum(1), a.max(1), a.min(1), a.prod(1)])
    np.testing.assert_array_equal(program(np.empty((1, 0))), [[0], [-np.inf], [np.inf], [1]])
    assert program(np.empty((0, 3)))[0].shape == (0,)


def test_integers_bools_and_halves():
    m, n = te.var("m"), te.var("n")
    N, H, B = (te.placeholder((m, n), dtype) for dtype in ("int16", "float16", "bfloat16"))
    large = te.compute((m, n), lambda i, j: N[i, j] > 97)
    outputs = [
        topi.sum(N, 0),
        topi.max(N, 1),
        topi.any(large, 1),
        topi.all(large),
        large,
        topi.sum(H, 1),
        topi.max(B, 0),
    ]
    whole = np.random.default_rng(0).integers(-100, 100, (40, 50)).astype("int16")
    h, b = (whole / 7).astype("float16"), whole.astype(ml_dtypes.bfloat16)
    expected = [whole.sum(0, "int16"), whole.max(1), (whole > 97).any(1), np.False_, whole > 97]
    expected += [h.sum(1, "float64").astype("float16"), b.max(0)]
    for got, wanted in zip(ops.compile([N, H, B], outputs)(whole, h, b), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_inlining_rounds_as_a_stored_stage_would():
    (X,) = placeholders(["n"], "int32", "float16")
    third = te.compute(X.shape, lambda i: X[i] / c(3, "float16"))
    program = ops.compile([X], [te.compute(X.shape, lambda i: third[i] * c(3, "float16") - X[i])])
    x = np.arange(100, dtype="float16")
    assert len(program.unit.functions) == 1
    np.testing.assert_array_equal(program(x)[0], (x / 3).astype("float32") * 3 - x)


@pytest.mark.usefixtures("cupy")
def test_every_target_gives_the_same_bits():
    shapes = ["bchw", "fcrs", "mk", "kn"]
    inputs = [*placeholders(shapes[:2], "int32", "float32"), *placeholders(shapes[2:], "int64", "float64")]
    image, scores = convolution(*inputs[:2], dilation=1), topi.nn.softmax(matmul(*inputs[2:]))
    outputs = [image, scores, *ops.gradient(image, inputs[:1]), *ops.gradient(topi.max(scores), inputs[2:3])]
    sizes = [
        dict(zip("bchwfrsmkn", each, strict=True))
        for each in ([2, 3, 7, 70, 5, 3, 2, 9, 40, 37], [1, 2, 4, 3, 1, 1, 3, 300, 2, 1])
    ]
    # Terms that cancel far beyond the precision of the sums would show any change of order.
    cases = [[*arrays(shapes[:2], each, "float32"), *arrays(shapes[2:], each)] for each in sizes]
    cases[0][0][:, 0], cases[0][0][:, 2], cases[0][1][:, 2] = 1e20, -1e20, cases[0][1][:, 0]
    on_gpu = ops.compile(inputs, outputs, "cuda")
    on_gpu.library = tvm_ffi.load_module(library_of(on_gpu.unit))
    expected = [list(map(from_cupy, on_gpu(*(to_cupy(x.T).transpose() for x in case)))) for case in cases]
    assert np.isfinite(expected[0][1]).all()
    for name, target in TARGETS.items():
        if target.device == "cpu" and not why_cannot_run(target, this_host()):
            program = ops.compile(inputs, outputs, name)
            for case, wanted in zip(cases, expected, strict=True):
                assert [x.tobytes() for x in program(*case)] == [x.tobytes() for x in wanted], name
    with pytest.raises(TypeError, match="compiled for cuda, and these NumPy arrays are on the device cpu"):
        on_gpu(*cases[0])


@pytest.mark.parametrize("transposed", [False, True])
def test_aarch64_gives_the_same_bits(transposed):
    A, B = placeholders(["nn", "nn"], {"n": 37}, "float32")
    product, values = topi.nn.dense(A, B) if transposed else matmul(A, B), arrays(["nn", "nn"], {"n": 37}, "float32")
    unit = Executable([A, B], [product], TARGETS["aarch64"]).unit
    prefix = [] if platform.machine() == "aarch64" else emulator("aarch64", OLDEST_CPUS["aarch64"])
    runner = Runner([*prefix, driver_for("aarch64")], library_of(unit), SimpleNamespace(target="aarch64"))
    call = KernelCall(
        Kernel("j0", "vjp", "float32"), [x.ravel() for x in values], [ops.compile([A, B], product)(*values)[0].ravel()]
    )
    assert not list(runner._faults_in([(*unit.functions, call)]))


def test_results_are_of_the_kind_of_the_inputs():
    import jax

    A, B = placeholders(["mk", "kn"], "int32", "float32")
    program = ops.compile([A, B], [matmul(A, B)])
    a, b = np.arange(6, dtype="float32").reshape(2, 3), np.ones((4, 3), "float32")
    for convert, kind in ((np.asarray, np.ndarray), (torch.tensor, torch.Tensor), (jax.numpy.asarray, jax.Array)):
        (result,) = program(convert(a), convert(b).T)
        assert isinstance(result, kind)
        np.testing.assert_array_equal(result, a @ b.T)
    assert program(torch.ones(2, 0), torch.ones(0, 1))[0].tolist() == [[0], [0]]
    with pytest.raises(TypeError, match="gradient"):
        program(torch.ones(2, 3, requires_grad=True), torch.ones(3, 1))
    assert program(torch._neg_view(torch.ones(1, 3)), torch.ones(3, 1))[0].item() == -3
    with pytest.raises(TypeError, match="concrete JAX array"):
        jax.jit(program)(a, b.T)


def test_an_equal_graph_is_not_generated_again(monkeypatch):
    def program():
        A, B = placeholders(["mk", "kn"], "int32")
        return ops.compile([A, B], ops.gradient(ops.sin(matmul(A, B)), [A]))

    first = program()
    monkeypatch.delattr(loops, "_Writer")
    assert program().unit.path == first.unit.path


def test_sizes_come_from_shapes_or_from_arguments():
    n, k = te.var("n"), te.var("k")
    A = te.placeholder((2 * n + 1, 3), "float64", "A")
    Y = ops.tril(te.compute((n, 3), lambda i, j: A[2 * i + 1, j]), k)
    a, program = np.arange(21.0).reshape(7, 3), ops.compile([A, k], [Y])
    np.testing.assert_array_equal(program(a, -1)[0], np.tril(a[1::2], -1))
    with pytest.raises(ValueError, match=r"A must have shape \(5, 3\), not \(6, 3\)"):
        program(a[:6], 0)
    with pytest.raises(TypeError, match="k must be an integer"):
        program(a, 0.5)
    with pytest.raises(ValueError, match="tril depends on k"):
        ops.compile([A], [Y])(a)
    with pytest.raises(ValueError, match="divides an index by a size of -2"):
        ops.compile([A, k], [te.compute((3,), lambda i: A[0, i % k + 1])])(a, -2)


@pytest.mark.parametrize(
    ("element", "stray"),
    [
        (lambda X, i, k: X[i + k], 10**6),
        (lambda X, i, k: X[i - 1], -1),
        (lambda X, i, k: tirx.if_then_else(i + k <= X.shape[0], X[i + k], c(0)), 10**6),
        (lambda X, i, k: tirx.if_then_else(i % 2 == 0, X[i // 2 * 3], c(0)), 10**6 + 2),
    ],
)
def test_a_load_out_of_bounds_is_refused(element, stray):
    X, k = te.placeholder((te.var("n"),), "float64", "X"), axis(2)
    Y = te.compute(X.shape, lambda i: te.sum(element(X, i, k), axis=k), "Y")
    with pytest.raises(IndexError, match=rf"Y reads X, of shape \(1000000,\), at index {stray} of axis 0"):
        ops.compile([X], [Y])(np.empty(10**6))


@pytest.mark.parametrize("choose", [tirx.Select, tirx.if_then_else])
def test_a_condition_on_indices_guards_the_rest_of_the_condition(choose):
    (X,) = placeholders(["n"], "int32")
    Y = te.compute(X.shape, lambda i: choose(tirx.all(i > 0, X[i - 1] > c(0)), X[i - 1], c(9)))
    assert ops.compile([X], [Y])(np.array([1.0, -1, 2]))[0].tolist() == [9, 1, 9]


def test_a_deep_expression_and_a_long_chain_of_stages():
    (X,) = placeholders(["n"], "int32")
    Y = te.compute(X.shape, lambda i: sum([X[i]] * 1200, c(0)))
    for _ in range(60):
        Y = topi.add(Y, X)
    assert [x.tolist() for x in ops.compile([X], [Y, *ops.gradient(Y, X)])(np.array([2.0]))] == [[2520], [1260]]
