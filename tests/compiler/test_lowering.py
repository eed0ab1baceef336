"""Each test fails without one of the compiler's remedies for TVM's or LLVM's habits."""

import numpy as np
import pytest
from any_target import default_schedule
from tvm import te, tirx

import tvmops.te as ops
from tvmops.abi.kernels import Kernel
from tvmops.abi.targets import TARGETS
from tvmops.compiler.lower import build_module, cuda_parts
from tvmops.compiler.workload import seal, workload
from tvmops.scalar.value import parameter
from tvmops.te.formula import wrap

SIZE = 131  # whole vectors and a tail


def run(function, *values, dtype="float32"):
    n = te.var("n", "int64")
    tensors = [te.placeholder((n,), dtype, f"x{i}") for i in range(len(values))]
    stage = te.compute((n,), lambda i: function(*(tensor(i) for tensor in tensors)))
    (result,) = ops.compile(tensors, [stage])(*(np.full(SIZE, value, dtype) for value in values))
    np.testing.assert_array_equal(result, result[0])
    return result[0]


def test_floats_are_not_treated_as_reals():
    assert run(lambda x, big: (x + big) - big, 1.0, 1e10) == 0
    assert np.isnan(run(lambda x: x - x, np.inf))
    assert run(lambda x: tirx.Select(tirx.NE(x, x), x - x < 0, x < 0).astype("float32") + 1, np.nan) == 1
    assert run(lambda x: tirx.Not(x < 1).astype("float32"), np.nan) == 1


def test_a_product_is_rounded_before_it_is_added():
    assert run(lambda x, y: x * x - y, 1 + 2.0**-12, 1 + 2.0**-11) == 0


@pytest.mark.parametrize("extreme", [te.max, te.min])
def test_nan_passes_through_max_and_min(extreme):
    assert np.isnan(run(extreme, np.nan, 0.0))
    assert np.isnan(run(extreme, 0.0, np.nan))


def test_unsigned_arithmetic_wraps():
    top_bit = (parameter(0, "uint64") + 0xE000_0000_0000_0000) >> 63
    assert run(lambda x: wrap(top_bit, [x], "uint64"), 2**62, dtype="uint64") == 0


def test_cuda_parts_keeps_every_bit_of_a_float64():
    X = te.placeholder((te.var("n", "int64"),), "float64", "X")
    function = seal([X], [te.compute(X.shape, lambda i: X[i] + tirx.const(-4.4e-18, "float64"))])
    source = cuda_parts({"tiny": default_schedule(function, TARGETS["cuda"]).mod["main"]}).source
    assert (-4.4e-18).hex() in source
    assert "__restrict__" not in source  # the output may be an input


@pytest.mark.parametrize(("target", "register"), [("avx512", "%zmm"), ("avx2", "%ymm"), ("aarch64", ".4s")])
def test_a_symbolic_length_is_vectorised_in_registers(target, register):
    scheduled = default_schedule(workload(Kernel("k0", "value", "float32")), TARGETS[target]).mod["main"]
    assembly = build_module({"k0": scheduled}, TARGETS[target]).inspect_source("s")
    assert any(register in line for line in assembly.splitlines() if "sqrt" in line)
    assert "TVMBackendAllocWorkspace" not in assembly


def test_broadcasts_padding_and_32_bit_sizes():
    m, n = te.var("m"), te.var("n")
    A, v = te.placeholder((m, n), "float32", "A"), te.placeholder((m,), "float32", "v")
    scaled = te.compute((m, n), lambda i, j: A[i, j] * v[i] + j.astype("float32"))
    padded = te.compute((m, n + 2), lambda i, j: tirx.if_then_else(tirx.all(j > 0, j <= n), scaled[i, j - 1], 7.0))
    a, factors = np.arange(210, dtype="float32").reshape(3, 70), np.array([1, 2, 3], "float32")
    (result,) = ops.compile([A, v], [padded])(a, factors)
    np.testing.assert_array_equal(
        result, np.pad(a * factors[:, None] + np.arange(70), [(0, 0), (1, 1)], constant_values=7)
    )


def test_static_and_empty_shapes():
    X, s = te.placeholder((128,), "float64", "X"), te.placeholder((), "float64", "s")
    root = ops.sqrt(s)
    y, r = ops.compile([X, s], [te.compute((128,), lambda i: X[i] * root()), root])(np.arange(128.0), np.float64(4))
    assert (y.tolist(), r.tolist()) == (list(range(0, 256, 2)), 2)


def test_a_program_names_what_is_wrong():
    n = te.var("n", "int64")
    X, Z = te.placeholder((n,), "float32", "X"), te.placeholder((n,), "float32", "Z")
    Y = te.compute((n,), lambda i: X[i] + Z[i])
    with pytest.raises(ValueError, match="Z is needed"):
        ops.compile([X], [Y])
    with pytest.raises(ValueError, match="not 'tpu'"):
        ops.compile([X, Z], [Y], target="tpu")
    program, x = ops.compile([X, Z], [Y]), np.ones(3, "float32")
    with pytest.raises(TypeError, match="expected 2 arrays"):
        program(x)
    with pytest.raises(TypeError, match="Z must be 1-d float32, not 1-d float64"):
        program(x, np.ones(3))
    with pytest.raises(ValueError, match=r"Z must have shape \(3,\)"):
        program(x, x[:2])
    with pytest.raises(TypeError, match="plain NumPy array"):
        program(x, np.ma.array(x))
