"""Loops, lazy branches and primitives of several arguments."""

import numpy as np
import pytest
from tvm import te

import tvmops.te
from tvmops.scalar.reverse import Adjoint, adjoints
from tvmops.scalar.value import Primitive, constant, fma, lazily, parameter, repeat
from tvmops.te.formula import wrap

X, Y = parameter(0, "float64"), parameter(1, "float64")


def evaluate(formula, *arrays):
    n = te.var("n", "int64")
    inputs = [te.placeholder((n,), "float64") for _ in arrays]
    output = te.compute((n,), lambda i: wrap(formula, [tensor[i] for tensor in inputs], "float64"))
    return tvmops.te.compile(inputs, [output])(*arrays)[0]


def power(x, n):
    return repeat("power", 20, [x.like(1.0), n], lambda _, left: left > 0.0, lambda p, left: (p * x, left - 1.0))[0]


def test_each_lane_of_a_loop_stops_by_itself_or_at_the_limit():
    n = np.arange(101.0) % 25
    assert np.array_equal(evaluate(power(X + 1.0, Y), np.ones(101), n), 2 ** np.minimum(n, 20))


def test_loops_follow_one_another_nest_and_lie_in_branches():
    def step(total, k):
        return total + power(X, k), k - 1.0

    series = repeat("series", 9, [X.like(0.0), Y], lambda _, k: k > 0.0, step)[0]
    formula = lazily(Y > 2.0, power(power(X, Y), Y.like(2.0)) + series, X)
    n = np.repeat(np.arange(6.0), 45)
    assert np.array_equal(evaluate(formula, np.full(n.size, 2.0), n), np.where(n > 2, 4**n + 2 ** (n + 1) - 2, 2))


def test_only_an_argument_that_is_differentiated_needs_a_rule():
    product = Primitive("product", lambda a, b, grade: a * b, (None, lambda a, b: a))
    head = Adjoint(constant(1.0, "float64"))
    assert adjoints(product(X, Y), head, {1})[1].value.digest == X.digest
    with pytest.raises(NotImplementedError, match="product has no derivative rule for its argument 0"):
        adjoints(product(X, Y), head, {0})


def test_a_derivative_rule_may_use_fma():
    slopes = adjoints(fma(X, Y, X), Adjoint(X.like(1.0)), {0, 1})
    x, y = np.array([2.0, -3.0]), np.array([5.0, 0.5])
    assert evaluate(slopes[0].masked(), x, y).tolist() == [6.0, 1.5]
    assert evaluate(slopes[1].masked(), x, y).tolist() == [2.0, -3.0]
