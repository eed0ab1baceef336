"""What kernels of two arguments need of the lowering: loops, lazy branches, and an input that may be one number."""

import platform

import numpy as np
import pytest
from any_target import default_schedule, function_in, library_of
from kernel_calls import KernelCall
from kernel_hosts import OLDEST_CPUS, Runner, driver_for, emulator
from tvm import te

from tvmops.abi.kernels import Kernel
from tvmops.abi.targets import TARGETS
from tvmops.compiler.lower import build_module, cuda_parts
from tvmops.compiler.objects import Unit
from tvmops.compiler.workload import seal
from tvmops.scalar.value import fma, lazily, parameter, rarely, repeat, square_root
from tvmops.te.formula import one_or_each, wrap

V, X = parameter(0, "float32"), parameter(1, "float32")
SHORT = rarely(X > 90.0, V, lazily(V > 2.0, square_root(X) * V, X))
POWER, _ = repeat("power", 5, [X.like(1.0), V], lambda _, left: left > 0.0, lambda p, left: (fma(p, X, 0.0), left - 1))
LOOPING = rarely(X > 90.0, V, lazily(V > 2.0, square_root(X) * POWER, X))
EXPECTED = {
    "short": lambda v, x: np.where(x > 90, v, np.where(v > 2, np.sqrt(x) * v, x)),
    "looping": lambda v, x: np.where(x > 90, v, np.where(v > 2, np.sqrt(x) * np.float32(x ** np.minimum(v, 5.0)), x)),
}


def scheduled(formula, target):
    v, x = (te.placeholder((te.var(f"{name}_size", "int64"),), "float32", name) for name in "vx")
    stage = te.compute(x.shape, lambda i: wrap(formula, [one_or_each(v, i), x[i]], "float32"))
    return default_schedule(seal([v, x], [stage]), TARGETS[target]).mod["main"]


def unit_for(target):
    functions = {"short": scheduled(SHORT, target), "looping": scheduled(LOOPING, target)}
    return Unit(TARGETS[target], functions, ("sm_80",) if target == "cuda" else ())


def arguments(size):
    v, x = np.random.default_rng(size).integers(0, 9, (2, size)).astype("float32")
    x[200::77] = 100
    return v, x


@pytest.mark.parametrize("target", ["avx512", "avx2", "x86-64", "cuda"])
def test_one_number_or_an_array_on_each_path(target):
    unit = unit_for(target)
    for symbol, expected in EXPECTED.items():
        kernel = function_in(unit, symbol)
        for size in (1, 2, 7, 64, 1500):
            v, x = arguments(size)
            for given in (v, np.float32([0, 4])[1:]):
                out = np.full(size + 1, -1, "float32")
                kernel(given, x, out[:size])
                np.testing.assert_array_equal(out, [*expected(given, x), -1])


def test_loops_and_branches_on_aarch64():
    prefix = [] if platform.machine() == "aarch64" else emulator("aarch64", OLDEST_CPUS["aarch64"])
    manifest = type("Manifest", (), {"target": "aarch64"})
    runner, inputs = Runner([*prefix, driver_for("aarch64")], library_of(unit_for("aarch64")), manifest), arguments(301)
    work = [
        (name, KernelCall(Kernel("j0", "vjp", "float32"), inputs, [rule(*inputs)])) for name, rule in EXPECTED.items()
    ]
    assert not list(runner._faults_in(work))


def test_an_input_that_may_be_one_number_is_still_vectorised():
    assembly = build_module({"f": scheduled(SHORT, "avx2")}, TARGETS["avx2"]).inspect_source("s")
    assert "vsqrtps" in assembly
    assert "vsqrtss" not in assembly
    assert "v_lanes" in cuda_parts({"f": scheduled(SHORT, "cuda")}).source


def test_a_very_long_formula_is_written_out_once():
    formula = X
    for _ in range(400):
        formula = formula * X + V
    assert cuda_parts({"f": scheduled(square_root(formula), "cuda")}).source.count("sqrtf(") == 1
    assert (
        build_module({"f": scheduled(square_root(formula), "avx2")}, TARGETS["avx2"])
        .inspect_source("s")
        .count("vsqrtps")
        == 2
    )
