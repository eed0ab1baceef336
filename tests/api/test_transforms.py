"""grad, vjp, value_and_grad and vmap, alone and together."""

import numpy as np
import pytest
from graph_helpers import assert_same_bits, compiling_nothing, numeric_gradient, positive, rician

import tvmops
from tvmops import grad, jit, value_and_grad, vjp, vmap
from tvmops.accuracy.floats import rounded
from tvmops.api.functions.base import run_graph
from tvmops.api.operators import function
from tvmops.graph.graph import from_text


def close(found, expected, rtol=1e-6):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=1e-7)


def test_broadcast_dimensions_are_summed_out_by_one_kernel():
    both = jit(value_and_grad(rician, (0, 1, 2)))
    both(positive(3), positive(3), positive(3))
    for shapes in [
        ((4,), (4,), (4,)),
        ((2, 70), (70,), (2, 1)),
        ((3,), (), (1,)),
        ((2, 1, 3), (4, 1), ()),
        ((0,), (1,), ()),
    ]:
        args = [positive(*shape, seed=seed) for seed, shape in enumerate(shapes)]
        with compiling_nothing():
            value, slopes = both(*args)
        assert_same_bits(value, rician(*args))
        for position, slope in enumerate(slopes):
            close(slope, numeric_gradient(rician, args, position))


def test_a_likelihood_and_its_gradient_are_one_launch():
    f = jit(value_and_grad(lambda x, nu, sigma: tvmops.mean(rician(x, nu, sigma)), (1, 2)))
    x = positive(500, dtype="f")
    value, (by_nu, by_sigma) = f(x, 1.5, 2)
    assert value.dtype == by_nu.dtype == by_sigma.dtype == np.float32
    close(by_sigma, numeric_gradient(rician, [x.astype(float), 1.5, 2.0], 2) / 500, 1e-5)
    assert len(f.prepare((x, 1.5, 2), {})[0].graph.program.stages) == 1


def softmax_loss(x, w):
    e = tvmops.exp(tvmops.tril(x[:, None] * w.T, 1))
    return tvmops.sum(e / tvmops.sum(e, -1, keepdims=True) * x[:, None], 0) ** 3


def test_gradients_pass_through_sums_views_and_triangles():
    args = [positive(4), positive(3, 4)]
    for position, slope in enumerate(grad(softmax_loss, (0, 1))(*args)):
        close(slope, numeric_gradient(softmax_loss, args, position), 1e-5)


def test_second_and_mixed_derivatives():
    args, first = [positive(5), 1.2, 0.8], grad(jit(rician), 1)
    for position, slope in enumerate(grad(first, (0, 1, 2))(*args)):
        close(slope, numeric_gradient(first, args, position), 1e-5)


def test_higher_derivatives_of_an_operator_are_compiled_on_demand():
    x, third = np.array([0.0, 0.5, 3, 20]), grad(grad(grad(tvmops.j1)))
    close(third(x), numeric_gradient(grad(grad(tvmops.j1)), [x], 0))
    assert third(0.0) == -3 / 8


def test_vjp_takes_a_cotangent_for_each_result():
    def f(x, a):
        return x * a, {"total": tvmops.sum(x * x), "mask": x > a}

    x, dy = positive(4), positive(4, seed=1)
    by_x, by_a = vjp(f, (0, 1))(x, 2.0, (dy, {"total": 3.0, "mask": None}))
    close(by_x, 2 * dy + 6 * x)
    close(by_a, dy @ x)
    with pytest.raises(ValueError, match="dy has 3 items"):
        vjp(f)(x, 2.0, (dy, dy, dy))


def test_an_argument_is_told_from_an_equal_value():
    assert jit(lambda x: grad(lambda y: x * y * y)(x))(3.0) == 18
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(3.0) == 1
    assert jit(lambda x: grad(lambda a, b: a * b * b, (0, 1))(x, x))(3.0) == (9, 18)
    assert grad(lambda p: p["a"] * p["b"][0])({"a": 2.0, "b": (5.0, 1.0)}) == {"a": 5, "b": (2, 0)}


def test_a_plain_function_sees_what_has_changed_and_compiles_once():
    scale, slope = 1.1, grad(lambda x: x * x * scale)
    assert slope(1.0) == 2.2
    scale = 1.3
    with compiling_nothing():
        assert slope(1.0) == 2.6


def test_the_branch_not_taken_adds_nothing():
    def guarded(x):
        direct = tvmops.where(x > 0, tvmops.sqrt(x) * tvmops.log(x), x * x)
        return direct + tvmops.where(x > 9, tvmops.sum(tvmops.sqrt(x)), 0) + tvmops.maximum(tvmops.sqrt(x * x), 5)

    x = np.array([-1.0, 0, 1])
    assert grad(guarded)(x).tolist() == [-2, 0, 1]
    assert grad(grad(guarded))(x).tolist() == [2, 2, 0]
    lower = grad(lambda a: tvmops.tril(tvmops.sqrt(a)))(np.array([[1.0, -1], [4, 1]]))
    assert lower.tolist() == [[0.5, 0], [0.25, 0.5]]
    assert grad(tvmops.maximum, (0, 1))(2.0, 2.0) == (0.5, 0.5)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_single_operators_need_no_compiler(dtype):
    x, selu, tril = rounded(positive(10, 5, 7) - 2, dtype), tvmops.selu, tvmops.tril
    slope, bend = grad(selu)(x), grad(grad(selu))(x)
    with compiling_nothing():
        assert_same_bits(vmap(selu)(x), selu(x))
        assert_same_bits(vmap(selu, 1, -1)(x), np.moveaxis(selu(x), 1, -1))
        assert_same_bits(vmap(vmap(grad(selu), 1), 2, 1)(x), slope.transpose(1, 2, 0))
        assert_same_bits(grad(vmap(selu, 2))(x), slope)
        assert_same_bits(grad(grad(vmap(selu, 1)))(x), bend)
        assert_same_bits(vmap(vjp(selu), (0, None))(x, x[0]), vjp(selu)(x, x[0]))
        assert_same_bits(vjp(grad(selu))(x, x), x * bend)
        assert_same_bits(grad(vjp(selu))(x, x), x * bend)
        assert_same_bits(np.stack(value_and_grad(selu)(x)), np.stack([selu(x), slope]))
        assert_same_bits(vmap(tril, 1)(x, -1), tril(x.swapaxes(0, 1), -1))
        assert_same_bits(vmap(lambda a: tril(a, 1), 2, 2)(x), np.moveaxis(tril(np.moveaxis(x, 2, 0), 1), 0, 2))
        assert_same_bits(vmap(grad(tril))(x, k=1), grad(tril)(x, 1))
        assert_same_bits(grad(grad(tril))(x), np.zeros_like(x))
        assert_same_bits(vmap(tvmops.sum, 1)(x), tvmops.sum(x, (0, 2)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_of_an_order_need_no_compiler(dtype):
    n, x = np.arange(4), positive(3, dtype=dtype)
    slope, bend = (function("jn", mode)(2, x) for mode in ("grad", "grad2"))
    with compiling_nothing():
        assert_same_bits(grad(tvmops.jn, 1)(2, x), slope)
        assert_same_bits(vjp(tvmops.jn, 1)(2, x, x), x * slope)
        assert_same_bits(grad(grad(tvmops.jn, 1), 1)(2, x), bend)
        assert_same_bits(value_and_grad(tvmops.iv, (0, 1))(2.3, x)[0], tvmops.iv(2.3, x))
        assert grad(tvmops.iv)(2.3, x) == pytest.approx(function("iv", "grad_order")(2.3, x).sum(), rel=1e-6)
    slopes = np.stack([grad(tvmops.jn, 1)(int(each), x) for each in n])
    with compiling_nothing():
        assert_same_bits(vmap(tvmops.jn, (0, None))(n, x), tvmops.jn(n[:, None], x))
        assert_same_bits(grad(tvmops.jn, 1)(n[:, None], x), tvmops.sum(slopes, 0))
        assert grad(grad(tvmops.jn, 1), 1)(0, 0.0) == -0.5
    with pytest.raises(NotImplementedError, match="jn has no derivative by its order"):
        grad(tvmops.jn)(2.0, x)


def test_vmap_is_a_loop_and_takes_the_kernel_of_one_turn():
    f = jit(lambda x, w: tvmops.sum(tvmops.j0(x * w), -1))
    x, w = positive(4, 6, 70), positive(2, 1, 70)
    expected = np.stack([f(x[:, i], w) for i in range(6)], -1)
    with compiling_nothing():
        assert_same_bits(vmap(f, (1, None), -1)(x, w), expected)
        outer = vmap(vmap(f, (None, 0)), (0, None))(x, w)
    assert_same_bits(outer, np.array([[f(a, b) for b in w] for a in x]))


def test_vmap_and_grad_compose_either_way():
    x, w = positive(5, 4), positive(3, 4)
    each = vmap(grad(softmax_loss, 1), (0, None))(x, w)
    close(each, np.stack([grad(softmax_loss, (0, 1))(row, w)[1] for row in x]), 1e-12)
    close(jit(grad(vmap(softmax_loss, (0, None), 1), 1))(x, w), each.sum(0), 1e-12)
    slope = jit(grad(softmax_loss, 1)).prepare((x[0], w), {})[0].graph
    close(run_graph(slope.batched([0, None]), [x, w])[0], each, 1e-12)
    assert vmap(grad(lambda a, row: a * row), (None, 0))(2.0, np.eye(2) * 3).tolist() == [3, 3]


def test_vmap_spreads_what_does_not_vary():
    x = positive(3, 2)
    spread, whole = vmap(lambda row, a: (a * 2, a * 3), (0, None), (0, None))(x, x[0])
    assert_same_bits(spread, np.tile(x[0] * 2, (3, 1)))
    assert_same_bits(whole, x[0] * 3)
    assert vmap(tvmops.j0)(np.empty((0, 2))).shape == (0, 2)


def test_a_graph_has_forward_mode_and_a_backward_pass():
    x, w, tangent = positive(4), positive(3, 4), positive(4, seed=3)
    graph = from_text(jit(softmax_loss).prepare((x, w), {})[0].graph.text)
    assert graph.result_shapes([(4,), (3, 4)]) == [(3,)]
    (pushed,) = run_graph(graph.jvp([0]), [x, w, tangent])
    close(pushed, (softmax_loss(x + 1e-6 * tangent, w) - softmax_loss(x - 1e-6 * tangent, w)) / 2e-6, 1e-5)
    (pulled,) = run_graph(graph.vjp([0]), [x, w, np.ones(3)])
    close(pulled @ tangent, pushed.sum(), 1e-10)
    (mapped,) = run_graph(graph.batched([1, None]), [np.stack([x, tangent], 1), w])
    close(mapped[1], softmax_loss(tangent, w), 1e-12)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: grad(3), TypeError, "takes a function"),
        (lambda x: grad(tvmops.j0, 1), ValueError, "argnums must be below 1"),
        (lambda x: grad(rician, "nu"), TypeError, "argnums must be an integer"),
        (lambda x: grad(rician, 2)(x, x, sigma=x), TypeError, "by position"),
        (lambda x: grad(lambda n: n * 2.0)(np.arange(3)), TypeError, "only floats have gradients"),
        (lambda x: vmap(rician)(x, x[:1], x), ValueError, "different lengths"),
        (lambda x: vmap(tvmops.vjp(tvmops.j0))(x, x[:1]), ValueError, "different lengths"),
        (lambda x: vmap(tvmops.j0, 1)(x), np.exceptions.AxisError, "in_axes: axis 1 is out of bounds"),
        (lambda x: vmap(tvmops.j0, 0, 1)(x), np.exceptions.AxisError, "out_axes"),
        (lambda x: vmap(tvmops.j0, None)(x), ValueError, "at least one array"),
        (lambda x: vmap(tvmops.j0, (0, 0))(x), ValueError, "in_axes has 2 items"),
        (lambda x: vmap(tvmops.j0, 0, None)(x), ValueError, "depends on the mapped axis"),
        (lambda x: vmap(tvmops.tril)(x[:, None]), ValueError, "two or more dimensions"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(positive(3))


def test_the_gradient_through_many_sums_has_few_stages():
    def centred(x, turns):
        for _ in range(turns):
            x = x - tvmops.mean(x * x, 0) * 0.1
        return x

    x, slope = positive(2, 3), jit(grad(centred), static_argnums=1)
    assert len(slope.prepare((x, 40), {})[0].graph.program.stages) < 10 * 40
    close(slope(x, 6), numeric_gradient(centred, (x, 6), 0))


def test_the_gradient_through_many_choices_compiles():
    def folded(x):
        for _ in range(40):
            x = tvmops.where(x > 1, x * 0.5, x + 0.75)
        return x

    x, slope = positive(5), 1.0
    for _ in range(40):
        x, slope = np.where(x > 1, x * 0.5, x + 0.75), np.where(x > 1, slope * 0.5, slope)
    assert_same_bits(grad(folded)(positive(5)), slope)


@pytest.mark.parametrize("library", ["numpy", "torch", "jax.numpy"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_any_vmap_runs_without_a_compiler(no_compiler, library, dtype):
    def f(a, w):
        lower = tvmops.tril(tvmops.where(a > 1, tvmops.i0e(a), a**1.5), -1) / w
        return tvmops.mean(lower, 0) + tvmops.maximum(w, 2), (a > 2) * 3, a.T

    array, a, w = pytest.importorskip(library).asarray, positive(3, 4, 3, dtype=dtype), positive(3, dtype=dtype)
    looped = zip(*(f(each.astype("f"), w.astype("f")) for each in a.swapaxes(0, 1)), strict=True)
    for found, expected in zip(vmap(f, (1, None))(array(a), array(w)), looped, strict=True):
        assert type(found) is type(array(a))
        close(np.asarray(found), np.stack(expected), 1e-3 if dtype == "float16" else 1e-6)


def test_what_else_runs_without_a_compiler(no_compiler):
    n, x = np.int16([[-3, 100, 32767]]), positive(2, 3)
    assert_same_bits(vmap(tvmops.selu)(n), tvmops.selu(n))
    assert_same_bits(grad(tvmops.mean)(x), np.full_like(x, 1 / 6))
    assert grad(tvmops.minimum)(np.array([1.0, 2, 3]), 2.0).tolist() == [1, 0.5, 0]
    assert_same_bits(vmap(lambda x: tvmops.maximum(1.25, x) * 9)(x), np.maximum(1.25, x) * 9)
    close(vmap(grad(lambda x: tvmops.sum(tvmops.j0(x)) * 7))(x), -7 * tvmops.j1(x))
    for f in (jit(lambda x: x * x / 77), vmap(grad(grad(grad(tvmops.k1e))))):
        with pytest.raises(tvmops.TvmopsError, match="no compiler"):
            f(x)


def test_a_triangles_backward_pass_is_the_eager_one():
    a, dy = np.ones((2, 1), "int8"), positive(2, 2, dtype="f")
    assert_same_bits(jit(vjp(tvmops.tril))(a, dy), vjp(tvmops.tril)(a, dy))


@pytest.mark.parametrize("shape", [(3, 1), (1, 3), (1, 1)])
def test_a_triangle_is_cut_before_it_is_broadcast(shape):
    a, w = positive(*shape), positive(3, 3)
    for f in (lambda a, w: tvmops.tril(a) * w, lambda a, w: tvmops.triu(a) * w):
        close(grad(f)(a, w), numeric_gradient(f, (a, w), 0))
