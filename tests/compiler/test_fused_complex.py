"""Fused kernels read the parts of complex arrays, write complex results, and do the parts' common work once."""

import numpy as np
import pytest
from any_target import as_if_on_gpu, library_of

from tvmops.abi.ffi import tvm_ffi
from tvmops.abi.launch_table import STORE
from tvmops.abi.targets import TARGETS
from tvmops.compiler import fused
from tvmops.compiler.fused.segments import cut
from tvmops.compiler.lower import cuda_parts
from tvmops.graph.stages import ReadKind
from tvmops.runtime.host import this_host
from tvmops.runtime.modules import why_cannot_run
from tvmops.scalar.complex import Complex, ComplexPrimitive
from tvmops.scalar.intervals import piecewise
from tvmops.scalar.value import Value, parameter, repeat, select, square_root


def _formula(z, grade):
    _, y = repeat("wait", 2, [z.real, z.imag], lambda x, _: x > 3.0, lambda x, y: (x - 1.0, y))
    root = square_root(abs(y))
    return Complex(*piecewise((z.real < 5.0, (root + 1.0, root + 2.0)), otherwise=(z.imag, z.real - 5.0)))


FUNCTION = ComplexPrimitive("test_function", _formula, lambda z: z)


def expected(z):
    root = np.sqrt(abs(z.imag))
    return np.where(z.real < 5, root + 1 + 1j * (root + 2), z.imag + 1j * (z.real - 5))


def fusion_of(times, dtype="complex128"):
    real = np.empty(0, dtype).real.dtype.name
    z = Complex(parameter(0, real), parameter(1, real))
    for _ in range(times):
        z = FUNCTION(z)
    parts = (z.real, z.imag) if times else (z.imag, select(z.real > 0.0, z.real, 0.0))
    return Value("fusion", "void", [Value("result", dtype, parts, "store")], (ReadKind(real, False),) * 2)


@pytest.mark.parametrize("name", ["avx2", "cuda"])
@pytest.mark.parametrize(("times", "dtype"), [(0, "complex64"), (1, "complex128"), (9, "complex128")])
def test_a_complex_result_is_written_interleaved(name, times, dtype):
    if why_cannot_run(TARGETS[name], this_host()):
        pytest.skip(f"this CPU lacks {name}")
    unit = fused.unit_of({"f": fusion_of(times, dtype)}, TARGETS[name], {"f": {"fill": 32}}, ["sm_80"])
    kernel = tvm_ffi.load_module(library_of(unit)).get_function("f")
    tensor = as_if_on_gpu if name == "cuda" else tvm_ffi.from_dlpack
    for size, stride in [(1, 2), (16, 2), (2051, 2), (2051, 1)]:
        z = np.random.default_rng(size).uniform(0, 9, 2 * size).view("complex128").astype(dtype)
        floats, out = z.view(z.real.dtype), np.full(size + 1, -1, dtype)
        parts = (floats, floats[1:]) if stride == 2 else (z.real.copy(), z.imag.copy())
        table = [size, 1, 1, 1, 1, STORE, *[1, size, stride] * 2]
        kernel(table, *map(tensor, (*parts, out.view(floats.dtype))), None)
        for _ in range(times):
            z = expected(z)
        np.testing.assert_array_equal(out, [*(z if times else z.imag + 1j * z.real), -1])


@pytest.mark.parametrize("times", [1, 9])
def test_the_parts_of_a_function_stay_in_one_segment(times):
    calls = [x.formulas for x in cut(fusion_of(times), True).segments if x.formulas[0].op == "primitive"]
    assert [len(formulas) for formulas in calls] == [2] * times


def test_a_long_graph_shares_one_function_for_both_parts():
    function = fused.function_of(fusion_of(9), TARGETS["cuda"], {"intervals": "all"})
    assert cuda_parts({"f": function}).source.count("sqrt(") == 1
