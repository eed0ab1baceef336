"""Every kernel of the registry keeps its bound."""

import functools

import numpy as np
import pytest

import tvmops
from tvmops.abi.kernels import catalogue
from tvmops.accuracy.checks import check
from tvmops.accuracy.conventions import DERIVATIVES
from tvmops.accuracy.floats import differing, rounded, widened
from tvmops.accuracy.judge import Judge
from tvmops.accuracy.piecewise import PiecewiseReference
from tvmops.accuracy.samples import generator
from tvmops.accuracy.sweep import sweep
from tvmops.accuracy.table import exact_points
from tvmops.accuracy.ulp import ulp
from tvmops.ops import OPERATORS
from tvmops.scalar.formats import FLOATS, HALVES
from tvmops.tooling.libraries import Library

CPU = Library()
OF_ONE_VARIABLE = [name for name, op in OPERATORS.items() if (spec := op.signature.real.spec) and spec.one_variable]


@functools.cache
def points(operator, dtype):
    return exact_points(operator, dtype, 2000 if operator.signature.spec(dtype).one_variable else 300, seed=2)


@pytest.mark.parametrize("kernel", catalogue(), ids=lambda kernel: kernel.name)
def test_special_values_landmarks_and_the_whole_range(kernel):
    result = check(kernel, points, CPU)
    assert result.passed, result


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("op", OF_ONE_VARIABLE)
def test_every_half(op, dtype):
    for result in sweep(OPERATORS[op], dtype, CPU):
        assert result.points == 2**16
        assert result.passed, result


@pytest.mark.parametrize("op", OF_ONE_VARIABLE)
def test_every_float32_from_a_half_to_eight(op):
    for result in sweep(OPERATORS[op], "float32", CPU, exponents=range(4)):
        assert result.passed, result


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", OF_ONE_VARIABLE)
def test_dense_sample(op, dtype):
    """All of the float32 range, and as much of float64; the rest is sampled above."""
    operator = OPERATORS[op]
    rng = generator(operator, dtype, 3)
    exponents = np.concatenate([rng.uniform(-149, 128, 100_000), rng.uniform(-6, 10, 100_000)])
    x = rounded(np.exp2(exponents) * rng.choice([-1, 1, 1], exponents.size), dtype)
    reference = PiecewiseReference(operator, dtype)(x)
    for order in DERIVATIVES:
        judge = Judge(operator, dtype, order, CPU)
        judge.consider(x, judge.run(x), reference)
        assert judge.result.passed, judge.result


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", OF_ONE_VARIABLE)
def test_vjp_is_the_derivative_times_any_dy(op, dtype):
    rng = np.random.default_rng(4)
    x, dy = rounded(rng.uniform(0.5, 6, 1000), dtype), rounded(rng.normal(size=1000), dtype)
    function = getattr(tvmops, op)
    found = tvmops.vjp(function)(x, dy)
    product = widened(tvmops.grad(function)(x)) * widened(dy)
    # Each side has its own rounding, and that of a subnormal derivative grows with dy.
    tolerance = 2 * ulp(abs(product), dtype) + abs(widened(dy)) * ulp(np.zeros(1), dtype)
    assert np.all(abs(widened(found) - product) <= tolerance)
    assert not differing(tvmops.vjp(function)(x, np.ones_like(x)), tvmops.grad(function)(x)).any()
