"""Functions that run as graphs, on every kind of array but PyTorch's. NumPy's results are the reference."""

import numpy as np
import pytest
from runtime_helpers import BFLOAT16, assert_same_bits, sample

import tvmops

jax = pytest.importorskip("jax")
da = pytest.importorskip("dask.array")
pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")
xp = pytest.importorskip("array_api_strict")
jnp = jax.numpy
check_grads = pytest.importorskip("jax.test_util").check_grads

X, W = sample((6, 8), "float64"), sample(8, "float64", 1)


@tvmops.jit
def scaled(x, w):
    return tvmops.sqrt(x) * w, x > w


@tvmops.jit
def centred(x, w):
    """Has a mean that later work needs, a triangle, a transpose, and sums along different axes."""
    y = tvmops.tril(x * w - tvmops.mean(x, 0), 1)
    return y.T, tvmops.sum(y * y, 1), tvmops.mean(y)


@tvmops.jit
def spread(x, w):
    return tvmops.mean(x * x * w)


GRADIENT = tvmops.grad(spread, (0, 1))
MAPPED = tvmops.vmap(spread, (1, None))


@pytest.fixture(autouse=True)
def _x64_on_the_cpu():
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        yield


def assert_close(results, expected):
    for result, wanted in zip(jax.tree.leaves(results), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(np.asarray(result), wanted, 1e-12, 1e-12, strict=True)


@pytest.mark.parametrize("rows", [6, 1, 0])
@pytest.mark.parametrize("f", [scaled, centred, GRADIENT])
def test_jax_has_numpys_bits(f, rows):
    for call in (f, jax.jit(f)):
        for result, expected in zip(call(jnp.asarray(X[:rows]), W), f(X[:rows], W), strict=True):
            assert isinstance(result, jax.Array)
            assert np.array_equal(result, expected, equal_nan=True) and result.dtype == expected.dtype


def test_jax_without_x64():
    x = sample((3, 4), BFLOAT16)
    with jax.enable_x64(False):
        for f in (tvmops.sum, lambda x: tvmops.mean(x, 0, True), lambda x: tvmops.where(x > 4, x, 0.1)):
            assert_same_bits(f(jnp.asarray(x)), np.asarray(f(x)))
        assert tvmops.maximum(jnp.arange(3), 1.5).dtype == tvmops.minimum(jnp.ones(8), W).dtype == jnp.float32
        assert jax.grad(lambda x: tvmops.sum(tvmops.maximum(x, W)))(jnp.full(8, 9.0)).tolist() == [1] * 8


def test_jax_differentiates_and_maps_a_graph():
    check_grads(jax.jit(spread), (X, W), 2)
    assert_close(jax.grad(spread, (0, 1))(X, W), GRADIENT(X, W))
    assert_close(jax.grad(lambda x: scaled(x, W)[0].sum())(X), W / 2 / np.sqrt(X))
    assert_close(jax.hessian(spread)(W, W), np.diag(W / 4))
    assert_close(jax.vmap(spread, (1, None))(X, 2.0), MAPPED(X, 2.0))
    assert_close(MAPPED(jnp.asarray(X), 2.0), MAPPED(X, 2.0))
    assert_close(jax.vmap(jax.grad(spread, 1), (0, None))(X, W), X * X / 8)
    assert_close(jax.grad(lambda w: jax.vmap(spread, (0, None))(X, w).sum())(W), (X * X).sum(0) / 8)
    assert_close(jax.vmap(lambda x: GRADIENT(x, 2.0)[1])(X), (X * X).mean(1))
    assert_close(jax.linear_transpose(tvmops.mean, W)(2.0), np.full(8, 0.25))


def test_jax_transposes_only_what_is_linear():
    linear = tvmops.jit(lambda x, w: tvmops.where(w > 3, x / w, -x) * 2)
    assert_close(jax.linear_transpose(lambda x: linear(x, W), W)(W), linear(W, W))
    for f in (lambda x: spread(x, W), lambda x: linear(W, x), lambda x: tvmops.maximum(x, 1.0)):
        with pytest.raises(TypeError, match="not linear"):
            jax.linear_transpose(f, W)(f(W))


def test_jax_takes_a_third_derivative():
    third = jax.grad(jax.grad(jax.grad(tvmops.sqrt)))(4.0)
    assert third == pytest.approx(3 / 8 * 4**-2.5, rel=1e-14)


def test_jax_threads_share_a_large_sum():
    x = sample((700, 900))
    tvmops.set_num_threads(3)
    try:
        for axis in (None, 0, 1):
            assert_same_bits(tvmops.sum(jnp.asarray(x), axis), np.asarray(tvmops.sum(x, axis)))
    finally:
        tvmops.set_num_threads(None)


@pytest.mark.parametrize(
    "f", [scaled, centred, GRADIENT, lambda x, w: MAPPED(x, 2.0), tvmops.vmap(tvmops.jn, (0, None))]
)
def test_dask_agrees_whatever_the_chunks(f):
    x = np.round(X)
    results = f(da.from_array(x, ((1, 0, 5), 3)), da.from_array(W, 5))
    assert all(isinstance(result, da.Array) for result in jax.tree.leaves(results))
    assert_close(results, f(x, W))


def test_dask_keeps_chunks_where_no_operand_is_read():
    x = da.ones((10**5, 10**5), chunks=10**4)
    assert tvmops.grad(tvmops.mean)(x).chunks == x.chunks
    assert tvmops.grad(tvmops.sum)(x).npartitions > 1


def test_dask_says_what_it_cannot_sum():
    x = da.from_array(W, 3)
    assert_close(scaled(x[x > 3], 2.0), scaled(W[W > 3], 2.0))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        tvmops.sum(x[x > 3])
    masked = da.ma.masked_greater(x, 3)
    assert scaled(masked, 2.0)[0].compute().mask.tolist() == (W > 3).tolist()
    with pytest.raises(TypeError, match="masked chunks"):
        tvmops.sum(masked)


def test_masks_spread_and_sums_leave_them_out():
    x, w = np.ma.masked_greater(X, 7), np.ma.masked_less(W, 2)
    x[2] = np.ma.masked
    x.data[x.mask] = np.nan
    assert scaled(x, w)[0].tolist() == (np.sqrt(x) * w).tolist()
    for result, expected in [(tvmops.mean(x, 1), x.mean(1)), (MAPPED(x.T, 2.0), (2 * x * x).mean(1))]:
        assert result.mask.tolist() == expected.mask.tolist()
        assert_close(result.compressed(), expected.compressed())
    assert tvmops.mean(x[2]) is np.ma.masked
    assert_close(GRADIENT(x, W)[1].data, (x * x).sum(0).data / x.count())


@pytest.mark.parametrize("kind", [jnp.asarray, pd.Series, da.from_array])
def test_an_array_from_outside_may_stand_on_the_left(kind):
    w = kind(W)
    result = tvmops.jit(lambda x: w * x)(w)
    assert type(result) is type(w)
    assert_same_bits(result, W * W)


def test_a_tracer_of_jaxs_from_outside_is_not_kept():
    outside = {}
    f = tvmops.jit(lambda x: outside["w"] * x)

    def total(w):
        outside["w"] = w
        return f(W).sum()

    assert_close([jax.grad(total)(W), jax.grad(total)(2 * W)], [W, W])


def test_a_subclass_stays_one():
    class Labelled(np.ndarray):
        pass

    assert type(tvmops.maximum(X.view(Labelled), 2.0)) is Labelled


def test_dlpack_arrays_stay_their_kind():
    results = centred(xp.asarray(X), xp.asarray(W))
    assert all(result.__array_namespace__() is xp for result in results)
    assert_close([np.from_dlpack(result) for result in results], centred(X, W))


def test_pandas_labels_follow_their_axes():
    x = pd.DataFrame(X, list("abcdef"), list("stuvwxyz"))
    w = pd.Series(W, x.columns, name="w")
    turned, rows, mean = centred(x, w[::-1].sort_index())
    expected = centred(X, W)
    pd.testing.assert_frame_equal(turned, pd.DataFrame(expected[0], x.columns, x.index))
    pd.testing.assert_series_equal(rows, pd.Series(expected[1], x.index))
    assert mean == expected[2]
    pd.testing.assert_series_equal(tvmops.maximum(w[:5], w[:2:-1] + 1), np.maximum(w[:5], w[:2:-1] + 1))
    holed = x.astype("Float64").mask(x > 7)
    pd.testing.assert_frame_equal(tvmops.minimum(holed, 3), holed.clip(upper=3))
    pd.testing.assert_series_equal(tvmops.mean(holed, 1), holed.mean(axis=1))
    assert tvmops.mean(pd.Series([None], dtype="Float64")) is pd.NA


@pytest.fixture
def keeping_attrs():
    with xr.set_options(keep_attrs=True):  # an older xarray's arithmetic drops them by default
        yield


def test_xarray_dimensions_follow_their_axes(keeping_attrs):
    x = xr.DataArray(X, {"y": np.arange(6), "x": np.arange(8), "when": 3}, ["y", "x"], "r", {"source": "survey"})
    w = x.isel(y=0, drop=True).copy(data=W)
    turned, rows, mean = centred(x, w)
    expected = centred(X, W)
    xr.testing.assert_identical(turned, x.T.copy(data=expected[0]))
    xr.testing.assert_identical(rows, x.isel(x=0, drop=True).copy(data=expected[1]))
    assert (mean.dims, mean.item()) == ((), expected[2])
    xr.testing.assert_allclose(scaled(x.T, w[1:])[0], np.sqrt(x.T) * w[1:])
    xr.testing.assert_allclose(GRADIENT(x.T, w)[1], (x * x).sum("y") / x.size)
    xr.testing.assert_allclose(tvmops.sum(x, 0, keepdims=True), x.sum("y", keepdims=True))
    xr.testing.assert_allclose(tvmops.maximum(x.to_dataset(), w), np.maximum(x.to_dataset(), w))
    xr.testing.assert_allclose(tvmops.mean(x.variable, 1), x.variable.mean("x"))
    assert tvmops.maximum(xr.DataArray(pd.array([1, None]), dims="x"), 2).data.tolist() == [2, pd.NA]
    assert isinstance(centred(x.chunk(2), w)[1].data, da.Array)
    xr.testing.assert_identical(tvmops.jit(lambda x: x + x.T)(x), x + x.T)


def test_jax_takes_a_third_derivative_at_a_python_number():
    with jax.enable_x64(False):
        assert np.isclose(jax.grad(jax.grad(jax.grad(tvmops.exp)))(1.0), np.e)


def test_a_custom_rule_of_jaxs_may_be_given_a_python_number():
    floored = jax.custom_vjp(lambda x: x)
    floored.defvjp(lambda x: (x, tvmops.maximum(x, 2) * tvmops.jit(lambda x: x + x)(x)), lambda kept, dy: (kept * dy,))
    with jax.enable_x64(False):
        assert jax.grad(floored)(1.5) == 6
