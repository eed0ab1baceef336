"""pandas and xarray objects keep their labels and missing values, and align as in their own library."""

import numpy as np
import pytest
from runtime_helpers import assert_same_bits, sample

import tvmops
from tvmops import grad, j0, vjp
from tvmops.abi.versions import release

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")
da = pytest.importorskip("dask.array")


def series(labels, seed=0, name="r", dtype="float64"):
    return pd.Series(sample(len(labels), "float64", seed), list(labels), name=name).astype(dtype)


def frame(rows, columns, seed=0):
    return pd.DataFrame(sample((len(rows), len(columns)), "float64", seed), list(rows), list(columns))


def test_a_series_keeps_its_labels_and_class():
    class Radii(pd.Series):
        _constructor = property(lambda self: Radii)

    x = Radii(series("abc", dtype="float32"))
    x.attrs["source"] = "survey"
    result = j0(x)
    assert (type(result), result.name, list(result.index), result.attrs) == (Radii, "r", list("abc"), x.attrs)
    assert_same_bits(result, j0(x.to_numpy()))


def test_an_index_and_a_bare_column():
    pd.testing.assert_index_equal(j0(pd.RangeIndex(3, name="n")), pd.Index(j0(np.arange(3)), name="n"))
    pd.testing.assert_extension_array_equal(j0(pd.array([1, None])), pd.array([j0(1), None], "Float64"))


@pytest.mark.parametrize(
    ("x", "dy"),
    [
        (series("abc"), series("cbd", 1)),
        (series("aab"), series("abb", 1, name="other")),
        (series("abc", dtype="Float32"), series("dcb", 1)),
        (series("abc"), sample(3, "float64")),
        (sample(3, "float64"), series("abc")),
        (series("abc", dtype="float32"), 2.0),
        (frame("abc", "xy"), frame("cbd", "zy", 1)),
        (frame("abc", "xy"), series("yz", 1)),
        (series("yz", 1), frame("abc", "xy")),
        (frame("abc", "xy").astype({"x": "Float64"}), frame("cba", "yx", 1)),
        (frame("abc", "xy").astype({"x": "float32"}), sample((3, 1), "float32")),
        (frame("abc", "xy").astype("Float64"), series("yz", 1, dtype="Float64")),
    ],
)
def test_two_operands_align_as_in_a_product(x, dy):
    expected = grad(j0)(x) * dy
    check = pd.testing.assert_frame_equal if expected.ndim == 2 else pd.testing.assert_series_equal
    if release(pd.__version__) < (3,) and expected.ndim == 2 and all(expected.dtypes.iloc[:2] == "Float64"):
        expected = expected.astype("Float64")  # pandas 2 leaves a column that aligning added as float64
    check(vjp(j0)(x, dy), expected, rtol=1e-5)


@pytest.mark.parametrize(("dtype", "expected"), [("Float32", "Float32"), ("Int8", "Float64"), ("boolean", "Float64")])
def test_missing_values_stay_missing(dtype, expected):
    x = pd.Series([1, None, 0], dtype=dtype)
    plain = j0(np.array([1, 0], expected.lower()))
    pd.testing.assert_series_equal(j0(x), pd.Series([plain[0], None, plain[1]], dtype=expected), check_exact=True)
    assert x.isna().tolist() == [False, True, False]


def test_nan_in_a_nullable_result_is_as_from_a_ufunc():
    x = pd.Series([4, -1, None], dtype="Float64")
    pd.testing.assert_series_equal(tvmops.sqrt(x), pd.Series([2, None, None], dtype="Float64"))
    if release(pd.__version__) >= (3,):  # before it, a ufunc's NaN stood beside the missing values
        with np.errstate(invalid="ignore"):
            pd.testing.assert_series_equal(tvmops.sqrt(x), np.sqrt(x))


def test_each_column_keeps_its_own_type():
    x = pd.DataFrame({"a": np.float32([1, 2, 3]), "b": [4, 5, 6], "c": pd.array([7, None, 9])}).set_axis(
        list("aac"), axis=1
    )
    assert [str(dtype) for dtype in j0(x).dtypes] == ["float32", "float64", "Float64"]
    assert_same_bits(j0(x).iloc[:, 0], j0(np.float32([1, 2, 3])))
    upper = tvmops.triu(x, 1)
    assert (list(upper.dtypes), list(upper.columns)) == (list(x.dtypes), list("aac"))
    assert upper.fillna(-1).to_numpy().tolist() == [[0, 4, 7], [0, 0, -1], [0, 0, 0]]
    assert j0(x.iloc[:0]).shape == (0, 3)
    assert j0(x.iloc[:, :0]).shape == (3, 0)


@pytest.mark.parametrize(
    "x", [pd.Series(["a"]), pd.Series(["a"], dtype="string"), pd.DataFrame({"a": [1], "b": ["c"]})]
)
def test_text_is_refused(x):
    with pytest.raises(TypeError, match="does not support the type"):
        j0(x)


def field(dims="yx", seed=0, **coords):
    shape = [len(coords.setdefault(dim, [0, 1, 2])) for dim in dims]
    return xr.DataArray(sample(shape, "float64", seed), coords, list(dims), "r", {"source": "survey"})


def test_xarray_objects_keep_their_labels():
    x = field()
    expected = x.copy(data=j0(x.values))
    xr.testing.assert_identical(j0(x), expected)
    xr.testing.assert_identical(j0(x.variable), expected.variable)
    xr.testing.assert_identical(j0(x.to_dataset()), expected.to_dataset())
    xr.testing.assert_identical(j0(xr.DataTree(x.to_dataset())), xr.DataTree(expected.to_dataset()))
    xr.testing.assert_identical(j0(x[0, 0]), expected[0, 0])
    xr.testing.assert_identical(tvmops.tril(x, -1), x.copy(data=np.tril(x.values, -1)))
    with xr.set_options(keep_attrs=False):
        assert not j0(x).attrs


@pytest.mark.parametrize("join", ["inner", "outer"])
@pytest.mark.parametrize(
    "dy", [field("xy", 1), field("xz", 1, x=[2, 1, 7]), field("x", 1).to_dataset(), 2.0, np.arange(3)]
)
def test_xarray_operands_align_as_in_a_product(dy, join):
    with xr.set_options(arithmetic_join=join):
        xr.testing.assert_allclose(vjp(j0)(field(), dy), np.multiply(grad(j0)(field()), dy))


def test_a_series_beside_xarray_goes_by_position():
    xr.testing.assert_identical(vjp(j0)(field(), series("abc")), vjp(j0)(field(), series("abc").to_numpy()))


def test_a_triangle_is_of_the_inputs_last_two_dimensions():
    dy = field("xy", 1)
    assert_same_bits(vjp(tvmops.tril)(field(), dy), np.tril(dy.values.T))
    with pytest.raises(ValueError, match="dimension 'z'"):
        vjp(tvmops.tril)(field(), field("z"))


def test_xarray_over_dask_stays_lazy():
    result = tvmops.triu(j0(field().chunk(x=2, y=1)))
    assert isinstance(result.data, da.Array)
    assert_same_bits(result, np.triu(j0(field().values)))


def test_out_takes_the_aligned_numbers():
    for x, dy in [(series("abc"), series("cba", 1)), (field(), field("xy", 1))]:
        out = np.empty(x.shape)
        assert vjp(j0)(x, dy, out=out) is out
        assert_same_bits(vjp(j0)(x, dy), out)
        with pytest.raises(TypeError, match="out must be a NumPy array"):
            j0(x, out=x)


def test_a_label_that_integers_or_booleans_lack_is_missing():
    x = series("abc")
    chosen = tvmops.where(x[:2] > 0, x, 0)
    pd.testing.assert_series_equal(chosen, x[:2].astype("Float64").reindex(x.index))
    counts = pd.Series([2, 3], list("ab"), name="r")
    pd.testing.assert_series_equal(tvmops.jit(lambda n, x: n * x)(counts, x), counts * x)


def test_missing_values_reach_a_masked_out():
    assert j0(pd.Series([1.0, None], dtype="Float64"), out=np.ma.zeros(2)).mask.tolist() == [False, True]


@pytest.mark.parametrize("f", [tvmops.iv, tvmops.maximum])
def test_attributes_combine_as_in_arithmetic(f):
    v, x = (xr.DataArray([1.0], attrs={"units": units, name: 1}) for units, name in [("m", "a"), ("s", "b")])
    assert f(v, x).attrs == {"a": 1, "b": 1}
    if release(xr.__version__) >= (2025, 11):  # before it, arithmetic dropped them all
        assert f(v, x).attrs == (v * x).attrs


def test_a_dataset_keeps_coordinates_that_no_variable_has():
    data = xr.Dataset({"a": ("x", [1.0, 2.0])}, {"x": [3, 4], "z": [5, 6, 7]})
    xr.testing.assert_identical(tvmops.maximum(data, 0), data)


@pytest.mark.parametrize("f", [j0, lambda x: tvmops.maximum(x, 0)])
def test_lists_lose_no_mask_and_compute_no_dask_array(f):
    x = np.ma.array([1.0, 2.0], mask=[False, True])
    assert f([[x], [[3.0, 4.0]]]).mask.tolist() == [[[False, True]], [[False, False]]]
    with pytest.raises(TypeError, match="list of Dask arrays"):
        f([da.ones(2), da.ones(2)])


@pytest.mark.parametrize("f", [j0, lambda x: tvmops.maximum(x, 1.0)])
def test_a_result_shares_no_labels_that_can_change(f):
    x = xr.DataArray([1.0, 2.0], {"r": [3, 4], "run": 7}, ["r"], "wave", {"units": "m"})
    x.encoding["scale_factor"] = 0.1
    before, result = x.copy(deep=True), f(x)
    xr.testing.assert_identical(result, x.copy(data=f(x.data)))
    assert not result.encoding
    del result.coords["run"], result.attrs["units"]
    xr.testing.assert_identical(x, before)
    assert x.encoding
