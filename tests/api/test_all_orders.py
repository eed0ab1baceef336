"""The call `all_orders`: its types, shapes and errors, on every library's arrays but those of the frameworks."""

import pickle

import numpy as np
import pytest
from cupy_helpers import cupy, from_cupy, launches, to_cupy  # noqa: F401
from runtime_helpers import BFLOAT16, assert_same_bits
from table_checks import complex_points, orders_of, real_points

import tvmops
from tvmops import all_orders, jv

Z = np.linspace(0.5, 30, 24).reshape(4, 6)


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", ">f8", "c8", "c16", "i4", bool])
@pytest.mark.parametrize("f", [jv, tvmops.hankel1, tvmops.ive, tvmops.spherical_in])
def test_types_are_those_of_the_function(f, dtype, no_compiler):
    z = Z.astype(dtype).T[::-1]
    found, expected = all_orders(f, 5, 1)(z), np.stack([f(n, z) for n in range(1, 6)])
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found.astype(complex), expected.astype(complex), 1e-2 if z.itemsize < 4 else 1e-5, 1e-6)


@pytest.mark.parametrize("z", [2, 2.0, 2 + 0j, np.float64(2), np.array(2.0), [2, 2], np.broadcast_to(2.0, (3, 1))])
def test_numbers_and_lists(z):
    found = all_orders(tvmops.yn, np.int64(3), np.float32(-0.5))(z)
    np.testing.assert_allclose(found, tvmops.yv(orders_of(3, -0.5, z), z), 1e-13, strict=True)


def test_empty_tables_masks_and_pickles():
    assert all_orders(jv, 0)(Z).shape == (0, 4, 6) and all_orders(jv, 3)(Z[:0]).shape == (3, 0, 6)
    f = pickle.loads(pickle.dumps(all_orders(jv, 3, 0.5)))
    masked = f(np.ma.masked_greater(Z, 20))
    assert (masked.mask == (Z > 20)).all()
    assert_same_bits(masked.data, f(Z))


def test_threads_change_no_bit():
    f, z = all_orders(tvmops.yv, 100), np.linspace(1, 90, 20_003)
    try:
        tvmops.set_num_threads(3)
        found = [f(z) for _ in range(2)]  # the first call measures the pace
    finally:
        tvmops.set_num_threads(None)
    assert_same_bits(found[1], np.concatenate([f(part) for part in np.array_split(z, 40)], 1))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((tvmops.j0, 3), TypeError, "takes one of"),
        ((np.sin, 3), TypeError, "takes one of"),
        ((tvmops.grad(jv, 1), 3), TypeError, "takes one of"),
        ((jv, 3.0), TypeError, "count must be an integer"),
        ((jv, -1), ValueError, "count must be from 0 to 1,000,000"),
        ((jv, 10**6 + 1), ValueError, "count must be from 0 to 1,000,000"),
        ((jv, 3, 1j), TypeError, "start must be a real"),
        ((jv, 3, np.zeros(2)), TypeError, "start must be a real"),
        ((jv, 3, np.nan), ValueError, "each order"),
        ((tvmops.iv, 3, 999_999), ValueError, "each order"),
        ((tvmops.spherical_jn, 3, -1), ValueError, "an integer from 0"),
        ((tvmops.spherical_kn, 3, 0.5), ValueError, "an integer from 0"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        all_orders(*arguments)


def test_what_cannot_be_tabulated_is_refused():
    f = all_orders(jv, 3)
    for z in ("x", np.ones(2, np.longdouble), None):
        with pytest.raises(TypeError, match="does not support the type"):
            f(z)
    for transformed in (tvmops.jit(f), tvmops.grad(lambda z: tvmops.sum(f(z))), tvmops.vmap(f)):
        with pytest.raises(TypeError, match="all_orders adds an axis"):
            transformed(Z)
    for labelled in (pytest.importorskip("pandas").DataFrame(Z), pytest.importorskip("xarray").DataArray(Z)):
        with pytest.raises(TypeError, match="pass the array that it holds"):
            f(labelled)


def test_dask_arrays_stay_lazy():
    da, f = pytest.importorskip("dask.array"), all_orders(tvmops.hankel2, 7)
    for z in (Z.astype("f4"), np.array(2.0)):
        lazy = f(da.from_array(z, 3))
        assert isinstance(lazy, da.Array) and lazy.chunks[0] == (7,) and lazy.dtype == f(z).dtype
        assert_same_bits(lazy.compute(), f(z))


@pytest.mark.parametrize(("f", "points"), [(tvmops.yv, real_points), (tvmops.ive, real_points), (jv, complex_points)])
def test_cuda_gives_the_same_bits_in_one_launch(f, points, cupy, launches):
    z, table = points(np.random.default_rng(0), 20), all_orders(f, 140, -5.3)
    assert_same_bits(from_cupy(table(to_cupy(z))), table(z))
    assert len(launches()) == 1


def test_cupy_arrays_of_any_layout_and_type(cupy, launches):
    table = all_orders(tvmops.hankel1, 4)
    assert_same_bits(from_cupy(table(to_cupy(Z).T)), table(Z.T))
    assert_same_bits(from_cupy(table(to_cupy(Z.astype("i4")))), table(Z.astype("i4")))
