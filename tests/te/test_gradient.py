import numpy as np
import pytest
import torch
from te_graphs import axis, c
from tvm import te, tirx, topi

import tvmops
import tvmops.te as ops
from tvmops.ops import OPERATORS, Elementwise

rng = np.random.default_rng(0)
AT_LEAST_ZERO = te.comm_reducer(lambda a, b: te.max(a, b), lambda dtype: c(0, dtype))


def vector(name, dtype="float64", n=None):
    return te.placeholder((te.var("n", "int64") if n is None else n,), dtype, name)


def elementwise(function, *tensors):
    return te.compute(tensors[0].shape, lambda *at: function(*(tensor(*at) for tensor in tensors)))


def slope_of(function, x):
    X = vector("X")
    return ops.compile([X], ops.gradient(elementwise(function, X), [X]))(np.array(x, float))[0]


def test_product_with_a_special_function():
    X = vector("X")
    dY = vector("dY", n=X.shape[0])
    Y = te.compute(X.shape, lambda i: ops.k0(X[i]) * X[i])
    run = ops.compile([X, dY], [Y, *ops.gradient(Y, [X], head=dY)])
    for size in (0, 1, 7, 100):
        x, dy = rng.uniform(0.1, 9, (2, size))
        y, dx = run(x, dy)
        np.testing.assert_array_equal(y, tvmops.k0(x) * x)
        np.testing.assert_allclose(dx, dy * (tvmops.k0(x) - x * tvmops.k1(x)), rtol=1e-12)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("name", ["i1e", "y0", "selu"])
def test_gives_the_bits_of_the_shipped_kernels(name, dtype):
    X = vector("X", dtype)
    dY = vector("dY", dtype, X.shape[0])
    Y = getattr(ops, name)(X)
    x, dy = rng.uniform(0.1, 20, (2, 301)).astype(dtype)
    y, dx = ops.compile([X, dY], [Y, *ops.gradient(Y, X, dY)])(x, dy)
    np.testing.assert_array_equal(y, getattr(tvmops, name)(x))
    np.testing.assert_array_equal(dx, tvmops.vjp(getattr(tvmops, name))(x, dy))


def test_stages_that_share_and_transpose_against_finite_differences():
    m, n = te.var("m", "int64"), te.var("n", "int64")
    A, B = te.placeholder((m, n), "float64", "A"), te.placeholder((n, m), "float64", "B")
    P = te.compute((m, n), lambda i, j: ops.j1(A[i, j]) / (B[j, i] + c(2.0)) - te.abs(A[i, j] - c(1.5)))
    Q = ops.tril(elementwise(lambda p, a: te.max(p * p, a * c(0.3)) + te.sqrt(a), P, A), 1)
    Y = te.compute((n, m), lambda j, i: Q[i, j] * ops.cosh(P[i, j]))
    a, b = rng.uniform(0.5, 3, (3, 5)), rng.uniform(0.5, 3, (5, 3))
    forward, step = ops.compile([A, B], [Y]), 1e-6
    da, db = ops.compile([A, B], ops.gradient(Y, [A, B]))(a, b)
    np.testing.assert_allclose(da.T, (forward(a + step, b)[0] - forward(a - step, b)[0]) / (2 * step), atol=1e-7)
    np.testing.assert_allclose(db, (forward(a, b + step)[0] - forward(a, b - step)[0]) / (2 * step), atol=1e-7)


def test_an_intermediate_stage_can_be_an_input():
    X = vector("X")
    P = elementwise(lambda x: x * c(3.0), X)
    Y = elementwise(lambda p, x: p * p + x, P, X)
    dP, dX, dY = ops.compile([X], ops.gradient(Y, [P, X, Y]))(np.array([1.0, 2.0]))
    assert (dP.tolist(), dX.tolist(), dY.tolist()) == ([6, 12], [19, 37], [1, 1])


def test_an_unused_input_has_zero_gradient():
    X = vector("X")
    Z = vector("Z", n=X.shape[0])
    (dZ,) = ops.compile([X, Z], ops.gradient(ops.j0(X), [Z]))(np.ones(3), np.ones(3))
    assert dZ.tolist() == [0, 0, 0]


def test_a_gradient_can_be_differentiated_again():
    X = vector("X")
    (first,) = ops.gradient(ops.j0(X), [X])
    x = np.array([0.0, 1.0, 50.0])
    (second,) = ops.compile([X], ops.gradient(first, [X]))(x)
    np.testing.assert_array_equal(second, -tvmops.grad(tvmops.j1)(x))


@pytest.mark.parametrize("choose", [tirx.Select, tirx.if_then_else])
def test_the_branch_not_taken_adds_no_nan(choose):
    assert slope_of(lambda x: choose(x > c(0.0), ops.sqrt(x), x * c(2.0)), [-1, 0, 4]).tolist() == [2, 2, 0.25]


def test_what_the_output_does_not_depend_on_adds_no_nan_across_stages():
    X, k = vector("X"), axis(2)
    roots = ops.sqrt(ops.sqrt(X))
    pairs = te.compute((X.shape[0] // 2,), lambda i: te.sum(roots[2 * i + k], axis=k))
    chosen = te.compute(pairs.shape, lambda i: tirx.Select(X[2 * i] > c(0), pairs[i], c(0)))
    masked = te.compute((), lambda: te.sum(roots[k], axis=k, where=X[k] > c(0)))
    sliced = te.compute((2,), lambda i: roots[i + 2])
    (first,) = ops.gradient(chosen, X)
    outputs = [first, *(ops.gradient(Y, X)[0] for Y in (first, masked, sliced))]
    results = ops.compile([X], outputs)(np.array([-1.0, 1, 1, 1, 0, np.nan, -4]))
    expected = [[0, 0, 4, 4, 0, 0, 0], [0, 0, -3, -3, 0, 0, 0], [0, 4, 0, 0, 0, 0, 0], [0, 0, 4, 4, 0, 0, 0]]
    np.testing.assert_array_equal(results, np.array(expected) / 16)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_ties_share_the_gradient_of_an_extreme(dtype):
    A = te.placeholder((te.var("m"), te.var("n")), dtype, "A")
    a = np.array([[1, 3, 3, 0], [2, 2, 2, 2], [0, np.nan, 1, 2], [-np.inf, -np.inf, 0, np.inf]], dtype)
    results = ops.compile([A], [ops.gradient(extreme(A, 1), A)[0] for extreme in (topi.max, topi.min)])(a)
    for result, extreme in zip(results, (torch.amax, torch.amin), strict=True):
        tensor = torch.tensor(a, requires_grad=True)
        np.testing.assert_array_equal(result, torch.autograd.grad(extreme(tensor, 1).sum(), tensor)[0], strict=True)


def test_a_gradient_is_as_little_work_as_the_forward_pass():
    """With a Jacobian, or with loops over all pairs, this would take 10^12 steps."""
    X, W = vector("X"), vector("W")
    k, x = axis(W.shape[0]), np.ones(10**6)
    Y = te.compute(((X.shape[0] - W.shape[0]) // 2 + 1,), lambda i: te.sum(X[2 * i + k] * W[k], axis=k))
    program = ops.compile([X, W], ops.gradient(Y, [X, W]))
    for taps in (4, 10**6 - 2):
        dx, dw = program(x, x[:taps])
        assert dx.sum() == dw.sum() == taps * ((10**6 - taps) // 2 + 1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tanh_sigmoid_and_their_slopes_keep_their_digits(dtype):
    X = vector("X", dtype)
    outputs = [topi.tanh(X), topi.sigmoid(X)]
    x = np.concatenate([rng.uniform(-40, 40, 99), rng.uniform(-1, 1, 99), [1e-30, np.inf, -np.inf]]).astype(dtype)
    results = ops.compile([X], [*outputs, *(ops.gradient(Y, X)[0] for Y in outputs)])(x)
    x = x.astype(np.longdouble)
    for got, exact in zip(
        results, [np.tanh(x), 1 / (1 + np.exp(-x)), np.cosh(x) ** -2, np.cosh(x / 2) ** -2 / 4], strict=True
    ):
        np.testing.assert_array_max_ulp(got, exact.astype(dtype), 4)


def test_a_let_and_the_kink_of_abs():
    X, shared = vector("X"), tirx.Var("shared", "float64")
    (first,) = ops.gradient(elementwise(lambda x: tirx.Let(shared, x * c(2), te.abs(shared) + shared * shared), X), X)
    results = ops.compile([X], [first, *ops.gradient(first, X)])(np.array([-1.0, 0, 1]))
    np.testing.assert_array_equal(results, [[-10, 0, 10], [8, 8, 8]])


def test_triangle_gradient_selects():
    A = te.placeholder((te.var("m", "int64"), te.var("n", "int64")), "float32", "A")
    dY = te.placeholder(A.shape, "float32", "dY")
    dy = np.full((3, 4), np.nan, "float32")
    (dA,) = ops.compile([A, dY], ops.gradient(ops.triu(A, 1), [A], dY))(np.ones((3, 4), "float32"), dy)
    np.testing.assert_array_equal(dA, np.triu(dy, 1))


def test_every_elementwise_operator_has_a_rule():
    X = vector("X", "float32")
    for name in (name for name, operator in OPERATORS.items() if isinstance(operator, Elementwise)):
        (dX,) = ops.gradient(getattr(ops, name)(X), [X])
        assert list(dX.op.input_tensors) == [X]


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (lambda X: te.compute((2,), lambda i: X[i * i]), "reads X at an index that is not affine"),
        (lambda X: te.compute((2, 2), lambda i, j: X[i * j]), "not affine"),
        (lambda X: te.compute((4,), lambda i: X[i ^ 1]), "not affine"),
        (lambda X: te.compute((4,), lambda i: X[X[i].astype("int32")]), "read from a tensor"),
        (lambda X: te.compute((4,), lambda i: te.erf(X[i])), "erf is not supported"),
        (topi.prod, "a product over an axis"),
        (lambda X: topi.argmax(X).astype("float64") * X, "one result"),
        (lambda X: te.compute((), lambda: te.sum(X[(k := axis(4))], axis=k, init=X[0])), "has an init"),
        (
            lambda X: te.compute((), lambda: AT_LEAST_ZERO(X[(k := axis(4))], k)),
            "combiner",
        ),
    ],
)
def test_what_has_no_rule_raises(stage, message):
    X = vector("X", n=4)
    with pytest.raises(NotImplementedError, match=message):
        ops.gradient(stage(X), [X])


def test_bad_arguments_are_named():
    X = vector("X", n=4)
    with pytest.raises(ValueError, match="head has shape"):
        ops.gradient(ops.j0(X), [X], head=vector("dY", n=5))
    with pytest.raises(TypeError, match="N is int32"):
        ops.gradient(ops.j0(X), [vector("N", "int32")])
    with pytest.raises(TypeError, match="not int32"):
        ops.j0(vector("N", "int32"))
