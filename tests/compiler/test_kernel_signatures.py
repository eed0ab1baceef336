"""Kernels follow from the signature: any number of arrays and results, real or complex, on every target."""

import numpy as np
import pytest
from any_target import default_schedule, function_in
from tvm import te

from tvmops.abi.targets import TARGETS
from tvmops.compiler.lower import build_module, cuda_parts
from tvmops.compiler.objects import Unit
from tvmops.compiler.workload import seal
from tvmops.ops.signature import Array, Overload, Signature
from tvmops.scalar.intervals import piecewise
from tvmops.scalar.value import Primitive, fma, lazily, parameter, rarely, repeat, square_root
from tvmops.schedules import naive_schedule
from tvmops.te.formula import wrap

V, X, Y = (parameter(i, "float64") for i in range(3))


def three_results(root):
    """Each takes the same costly branch, and the same rare one."""
    near = tuple(lazily(Y > 4.0, root * factor, V) for factor in (1.0, 2.0, 3.0))
    return [rarely(X > 90.0, V, each) for each in piecewise((X < 5.0, near), otherwise=(X + V, Y + V, X * Y))]


def expected(v, z):
    x, y = z.real, z.imag
    parts = [
        np.where(x > 90, v, np.where(x < 5, np.where(y > 4, np.sqrt(y) * factor, v), far))
        for factor, far in zip((1, 2, 3), (x + v, y + v, x * y), strict=True)
    ]
    return parts[0] + 1j * parts[1], parts[2]


_, SAME_Y = repeat("same", 2, [X, Y], lambda x, _: x > 3.0, lambda x, y: (x - 1.0, fma(y, 1.0, 0.0)))
FORMULAS = {"short": three_results(square_root(Y)), "looping": three_results(square_root(SAME_Y))}


def scheduled(formulas, target, schedule=default_schedule):
    """Of (an order, a complex array) to (a complex array, a real one)."""
    shape = [te.var("floats", "int64") // 2]
    v, x, y = (te.placeholder(shape, "float64", name) for name in "vxy")
    stages = [te.compute(shape, lambda i: wrap(each, [v[i], x[i], y[i]], "float64")) for each in formulas]  # noqa: B023
    return schedule(seal([v, (x, y)], [tuple(stages[:2]), stages[2]], order=v), TARGETS[target]).mod["main"]


@pytest.mark.parametrize("target", ["avx512", "avx2", "x86-64", "cuda"])
def test_interleaved_arrays_and_several_results_with_tails_and_in_place(target):
    functions = {name: scheduled(formulas, target) for name, formulas in FORMULAS.items()}
    functions["naive"] = scheduled(FORMULAS["short"], target, naive_schedule)
    unit = Unit(TARGETS[target], functions, ("sm_80",) if target == "cuda" else ())
    for kernel in (function_in(unit, symbol) for symbol in functions):
        for size in (1, 2, 7, 64, 2500):
            v, x, y = np.random.default_rng(size).integers(0, 9, (3, size)).astype("float64")
            x[200::77] = 100
            for order in (v, np.float64([4])):
                z, real = np.append(x + 1j * y, -1), np.full(size + 1, -1.0)
                kernel(order, z[:size].view("float64"), z[:size].view("float64"), real[:size])
                for actual, wanted in zip((z, real), expected(order, x + 1j * y), strict=True):
                    np.testing.assert_array_equal(actual, [*wanted, -1])


def test_results_share_the_work_in_a_branch_and_an_interval_is_written_once():
    assert cuda_parts({"f": scheduled(FORMULAS["looping"], "cuda")}).source.count("sqrt(") == 1
    assembly = build_module({"f": scheduled(FORMULAS["looping"], "avx2")}, TARGETS["avx2"]).inspect_source("s")
    assert assembly.count("vsqrtpd") == 2  # for two registers at a time


@pytest.mark.parametrize(("rules", "by_others"), [(1, []), (2, ["grad_b"]), (3, ["grad_a", "grad_b"])])
def test_fewer_rules_than_arrays_belong_to_the_last_arrays(rules, by_others):
    total = Primitive("total", lambda a, b, c, _: a + b + c, (lambda a, b, c: a.like(1.0),) * rules)
    signature = Signature(tuple(map(Array, "abc")), Overload((total,), derivatives=1))
    assert list(signature.modes("float64")) == ["value", "grad", *by_others]
